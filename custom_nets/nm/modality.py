"""Scintigraphy's implementation of each role of `Modality`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np

from custom_nets.analysis.overlap_metrics import compute_confusion_matrix
from custom_nets.io import nifti
from custom_nets.io.raster_images import is_raster_image, write_palette_mask
from custom_nets.io.volumes import is_volume, read_volume
from custom_nets.modality_interface import MaskFormat, Modality, NetworkFormat, ScanReader, Scorer
from custom_nets.nm import metrics
from custom_nets.nm.analyses import MaskAnalysis, RenogramAnalysis
from custom_nets.nm.io.dicom import read_nm_dicom
from custom_nets.nm.io.masks import CLASSES, align_mask_to_study, read_planar_mask
from custom_nets.nm.io.overrides import PlanarOverrides
from custom_nets.nm.io.series import add_study_kind, group_nm_studies
from custom_nets.nm.io.study import PlanarStudy, create_planar_study, read_planar_raster_image, read_planar_volume
from custom_nets.nm.key_frames import select_key_frames


class PlanarReader(ScanReader[PlanarStudy, PlanarOverrides]):
    extend_dicom_summary = staticmethod(add_study_kind)
    group_studies = staticmethod(group_nm_studies)

    def read_scan(self, files: tuple[Path, ...], overrides: PlanarOverrides, is_dicom: bool) -> PlanarStudy:
        read_file = read_planar_raster_image if is_raster_image(files[0]) else read_planar_volume
        study = read_nm_dicom(files, overrides) if is_dicom else read_file(files[0], overrides)
        return study.apply_overrides(overrides)

    def create_scan_from_volume(
        self, values: np.ndarray, header: nib.Nifti1Header, name: Path, overrides: PlanarOverrides
    ) -> PlanarStudy:
        return create_planar_study(values, header, name, overrides).apply_overrides(overrides)


class PlanarMaskFormat(MaskFormat[PlanarStudy]):
    read_mask = staticmethod(read_planar_mask)

    def check_mask(self, mask: np.ndarray, scan: PlanarStudy) -> None:
        align_mask_to_study(mask, None, scan, Path("The edited mask"))

    def get_mask_name(self, scan: PlanarStudy) -> str:
        return "mask.png"

    def write_mask(self, path: Path, mask: np.ndarray, scan: PlanarStudy) -> None:
        write_palette_mask(path, mask)

    def write_probabilities(self, directory: Path, probabilities: np.ndarray, scan: PlanarStudy) -> None:
        np.save(directory / "probabilities.npy", probabilities.astype(np.float32))

    def convert_mask_for_viewer(self, scan: PlanarStudy, mask: np.ndarray, path: Path) -> tuple[np.ndarray, np.ndarray]:
        """Repeat the mask for each frame."""
        row_mm, column_mm = scan.pixel_mm or (1, 1)
        affine = np.diag([-column_mm, -row_mm, 1.0, 1.0])
        if is_volume(path):
            affine = nifti.get_affine_mm(read_volume(path)[1], path, scan.metadata.orientation)
        return np.repeat(mask.T[..., None], len(scan.frames), axis=-1), affine


class PlanarScorer(Scorer[PlanarStudy]):
    score_files = staticmethod(metrics.score_files)
    summarise_scores = staticmethod(metrics.summarise_scores)
    format_score_lines = staticmethod(metrics.format_score_lines)
    get_score_fractions = staticmethod(metrics.get_score_fractions)

    def score_case(self, scan: PlanarStudy, label: np.ndarray, prediction: np.ndarray, surfaces: bool) -> np.ndarray:
        return compute_confusion_matrix(label, prediction, len(CLASSES.names))

    def extract_example_planes(self, scan: PlanarStudy, label: np.ndarray, prediction: np.ndarray) -> np.ndarray:
        image = select_key_frames(scan, 1)[0]
        return scan.to_canonical(np.stack([255 * (image / max(image.max(), 1e-9)) ** 0.6, label, prediction]))


def get_network_format(config: Mapping[str, Any]) -> NetworkFormat:
    return NetworkFormat([config["image_size"]] * 2, len(CLASSES.names), CLASSES.names, "one for each class")


def simulate_scan(seed: int) -> tuple[PlanarStudy, np.ndarray]:
    from custom_nets.nm.simulation.study import simulate_study

    patient = simulate_study(seed)
    return patient.study, patient.mask


SCINTIGRAPHY = Modality[PlanarStudy](
    name="nm",
    task="Left and right kidney in planar renal scintigraphy",
    classes=CLASSES,
    default_bundle="tamunet_spect",
    algorithm_versions={"reading": 1, "segmentation": 1, "measurement": 1, "report": 1},
    reader=PlanarReader(),
    masks=PlanarMaskFormat(),
    scorer=PlanarScorer(),
    analyses={"renogram": RenogramAnalysis(), "segment": MaskAnalysis()},
    summary_columns={"split_function_percent_left": "Left, %", "split_function_percent_right": "Right, %"},
    get_network_format=get_network_format,
    simulate_scan=simulate_scan,
)
