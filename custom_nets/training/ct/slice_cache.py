"""Each training CT, decompressed and transformed once into a file from which single slices can be read."""

import atexit
import hashlib
import shutil
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from custom_nets.cases.case import Case
from custom_nets.ct.segmentation.resampling import apply_window
from custom_nets.io.atomic_files import read_json, write_atomically, write_json
from custom_nets.training.ct.lesion_patches import describe_tumour
from custom_nets.transforms.ct.slices import AxialSlicesd, get_hu_slices
from custom_nets.transforms.load import LoadScand
from custom_nets.transforms.pipeline import apply_transforms

CACHE_FORMAT = 4


@dataclass(frozen=True, eq=False)
class CachedScan:
    path: Path
    """A (slices, 2, rows, columns) uint8 array of windowed intensity and class."""
    pixel_mm: list[float]
    field_mm: float
    """The height of a slice."""
    positions_mm: list[float]
    class_areas_mm2: list[list[float]]
    """For each slice, of kidney, tumour and cyst."""
    tumours: list[dict[str, float] | None]
    """For each slice, the result of `describe_tumour`."""

    def open_slices(self) -> np.ndarray:
        return np.load(self.path, mmap_mode="r")


class SliceCache:
    """The output of a user's own transforms is cached for this process alone, as their code may change."""

    def __init__(self, directory: Path, transforms: Sequence[Callable]) -> None:
        self.directory, self.transforms = directory, transforms
        self.settings = [vars(step) for step in transforms if isinstance(step, LoadScand | AxialSlicesd)]
        if len(self.settings) < len(transforms):
            directory.mkdir(parents=True, exist_ok=True)
            self.directory = Path(tempfile.mkdtemp(dir=directory))
            atexit.register(shutil.rmtree, self.directory, ignore_errors=True)

    def load_scan(self, case: Case) -> CachedScan:
        paths = [path for path in (*case.files, case.label) if path]
        files = [(str(path.resolve()), path.stat().st_size, path.stat().st_mtime_ns) for path in paths]
        key = hashlib.sha256(
            repr((CACHE_FORMAT, files, case.overrides, case.label_map, self.settings)).encode()
        ).hexdigest()[:24]
        path, description_path = self.directory / f"{key}.npy", self.directory / f"{key}.json"
        if not (path.exists() and description_path.exists()):
            write_json(description_path, self.write_slices(case, path))
        return CachedScan(path, **read_json(description_path))

    def write_slices(self, case: Case, path: Path) -> dict:
        """A case without a mask gets class 0 throughout."""
        data = apply_transforms(self.transforms, {"case": case} if case.label else {"scan": case.read()})
        hu, pixel_mm = get_hu_slices(data), data["scan"].grid.canonical_spacing_mm[1:]
        slices = np.empty((len(hu), 2, *hu.shape[1:]), dtype=np.uint8)
        for pair, plane, label in zip(slices, hu, np.asarray(data["label"]), strict=True):
            pair[0], pair[1] = np.rint(255 * apply_window(plane)), label
        with write_atomically(path) as partial_path:
            np.save(partial_path, slices)
        return {
            "pixel_mm": pixel_mm.tolist(),
            "field_mm": float(hu.shape[1] * pixel_mm[0]),
            "positions_mm": data["positions_mm"].tolist(),
            "class_areas_mm2": compute_class_areas_mm2(slices[:, 1], pixel_mm).tolist(),
            "tumours": [describe_tumour(intensity, label, float(pixel_mm[0])) for intensity, label in slices],
        }


def compute_class_areas_mm2(labels: np.ndarray, pixel_mm: Sequence[float] | np.ndarray) -> np.ndarray:
    """Return (slices, 3): of kidney, tumour and cyst."""
    return np.array([[np.count_nonzero(label == value) for value in (1, 2, 3)] for label in labels]) * np.prod(pixel_mm)
