"""The PlanarStudy type, and its readers for 2D images and volume files."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import ClassVar

import nibabel as nib
import numpy as np

from custom_nets.analysis.result_types import Flag
from custom_nets.errors import InputError
from custom_nets.io import nifti, raster_images
from custom_nets.io.size_limits import MAX_PLANAR_PIXELS
from custom_nets.io.volumes import read_volume
from custom_nets.nm.flag_messages import FLAGS
from custom_nets.nm.frame_timing import Arrival, detect_bolus_arrival
from custom_nets.nm.injection_site import find_injection_site
from custom_nets.nm.io import frame_order
from custom_nets.nm.io.overrides import PlanarOverrides, parse_durations

VIEW_OPTION_HINT = "Specify --view posterior or --view anterior."
OPPOSITE = {"posterior": "anterior", "anterior": "posterior"}


@dataclass(frozen=True)
class BodyPart:
    """The organs that a header names, by its tracer, body part and descriptions."""

    renal: bool = False
    other: str | None = None


@dataclass(frozen=True, kw_only=True)
class PlanarStudy:
    """One view's frames, (frames, rows, columns), as the file stores them."""

    modality: ClassVar[str] = "nm"
    frames: np.ndarray
    view: str
    left_on_left: bool
    """Whether the patient's left is on the left of the stored image."""
    head_up: bool = True
    starts_s: np.ndarray | None = None
    durations_s: np.ndarray | None = None
    pixel_mm: tuple[float, float] | None = None
    """Between rows, then between columns."""
    opposite: PlanarStudy | None = None
    """The opposite detector's view, where the study has one."""
    is_counts: bool = True
    """False for a PNG or JPEG, whose intensities need not be proportional to counts."""
    decay_corrected: bool = False
    metadata: PlanarOverrides = field(default_factory=PlanarOverrides)
    """Tracer, age and the like, from the header or the user."""
    affine: np.ndarray | None = None
    """Of columns, rows and frames, if a volume file specifies one."""
    sources: tuple[Path, ...] = ()
    """The DICOM files of this view, in order. The rest is from their headers."""
    body_part: BodyPart = BodyPart()
    activity_mbq: float | None = None
    energy_window_kev: tuple[float, float] | None = None
    is_late_view: bool = False
    """The series name indicates a post-void or upright image."""
    after_injection_s: float | None = None
    """The acquisition start, relative to the injection."""
    furosemide_after_start_s: float | None = None
    """On the frames' clock."""
    post_void: PlanarStudy | None = None
    """The last static image after a dynamic study, with its start on that study's clock."""
    other_views: tuple[tuple[str, np.ndarray], ...] = ()
    """A static study's obliques, each with its title and in detector orientation."""
    flags: tuple[Flag, ...] = ()
    """Raised while reading."""
    unused_files: tuple[str, ...] = ()

    @property
    def source(self) -> Path | None:
        return self.sources[0] if self.sources else None

    @cached_property
    def injection_site(self) -> np.ndarray:
        """On the study's grid. Empty for a static or untimed study."""
        if self.starts_s is None or self.durations_s is None or len(self.frames) == 1:
            return np.zeros(self.frames.shape[1:], bool)
        return find_injection_site(self.frames, self.starts_s, self.durations_s)

    @cached_property
    def arrival(self) -> Arrival:
        """The bolus arrival in the field of view without the injection site. The study must have frame times."""
        assert self.starts_s is not None and self.durations_s is not None
        frames = self.frames * ~self.injection_site if self.injection_site.any() else self.frames
        return detect_bolus_arrival(frames, self.starts_s, self.durations_s)

    def to_canonical(self, array: np.ndarray) -> np.ndarray:
        """Flip the last two axes so that the head is up and the patient's left is on the left, or back."""
        return array[..., :: 1 if self.head_up else -1, :: 1 if self.left_on_left else -1]

    @property
    def aspect(self) -> float:
        """A pixel's height over its width."""
        return self.pixel_mm[0] / self.pixel_mm[1] if self.pixel_mm else 1.0

    def apply_overrides(self, overrides: PlanarOverrides) -> PlanarStudy:
        study = replace(self, metadata=overrides.merge_over(self.metadata))
        if overrides.furosemide_min is not None:
            study = replace(study, furosemide_after_start_s=None)
        if overrides.tracer:
            study = replace(study, body_part=BodyPart(renal=True))
        if overrides.pixel_mm:
            study = replace(study, pixel_mm=(overrides.pixel_mm, overrides.pixel_mm))
        if overrides.frame_durations:
            durations_s = np.array(parse_durations(overrides.frame_durations, len(self.frames)))
            flags = tuple(flag for flag in self.flags if flag.code != "timing_gap")
            study = replace(study, durations_s=durations_s, starts_s=np.cumsum(durations_s) - durations_s, flags=flags)
        return study


def require_view(path: Path, overrides: PlanarOverrides) -> str:
    if overrides.view is None:
        raise InputError(f"{path} does not specify from which side it was acquired. {VIEW_OPTION_HINT}")
    return overrides.view


def read_planar_raster_image(path: Path, overrides: PlanarOverrides) -> PlanarStudy:
    view = require_view(path, overrides)
    intensities = raster_images.read_greyscale_image(path).astype(np.float32)
    # Most pixels of a scintigram are low, so a high median indicates an inverted colour map.
    if np.median(intensities) > (intensities.min() + intensities.max()) / 2 and np.median(
        intensities[:, [0, -1]]
    ) > np.mean(intensities):
        intensities = intensities.max() - intensities
    left_on_left = (view == "posterior") != bool(overrides.mirrored)
    return PlanarStudy(frames=intensities[None], view=view, left_on_left=left_on_left, is_counts=False)


def read_planar_volume(path: Path, overrides: PlanarOverrides) -> PlanarStudy:
    require_view(path, overrides)
    return create_planar_study(*read_volume(path, MAX_PLANAR_PIXELS), path, overrides)


def create_planar_study(
    data: np.ndarray, header: nib.Nifti1Header, path: Path, overrides: PlanarOverrides
) -> PlanarStudy:
    """The axes are columns, rows and frames. A coronal affine gives the directions; any other is ignored."""
    view = require_view(path, overrides)
    affine = nifti.get_affine_mm(header, path, overrides.orientation)
    column_mm, row_mm = nib.affines.voxel_sizes(affine)[:2].tolist()
    study = PlanarStudy(
        frames=np.clip(data.T, 0, None).astype(np.float32),
        view=view,
        left_on_left=(view == "posterior") != bool(overrides.mirrored),
        affine=affine if nifti.has_orientation(header) else None,
        pixel_mm=None if row_mm == column_mm == 1 else (row_mm, column_mm),
    )
    column_direction, row_direction = nib.aff2axcodes(affine)[:2]
    if column_direction in "SI":
        raise InputError(f"{path} has the head-to-foot direction on its first axis. Save it as columns, rows, frames.")
    has_directions = column_direction in "LR" and row_direction in "SI"
    if has_directions:
        if overrides.mirrored and (column_direction == "R") != study.left_on_left:
            raise InputError(f"mirrored is true, but the affine of {path} specifies an image that is not. Remove it.")
        study = replace(study, left_on_left=column_direction == "R", head_up=row_direction == "I")
    if frame_order.is_reversed(study.frames):
        frames = np.ascontiguousarray(study.frames[::-1])
        head_up = study.head_up if has_directions else frame_order.is_head_up(frames)
        flag = FLAGS.create_flag("frames_reversed", head_edge="top" if head_up else "bottom")
        study = replace(study, frames=frames, head_up=head_up, flags=(flag,))
    return study
