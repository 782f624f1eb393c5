"""CT's implementation of each role of `Modality`."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np

from custom_nets.analysis.result_types import SIDES
from custom_nets.ct import metrics
from custom_nets.ct.io.dicom import read_ct_dicom
from custom_nets.ct.io.masks import CLASSES, read_aligned_mask, read_ct_mask
from custom_nets.ct.io.scan import CTScan, create_ct_scan, read_ct_raster_image, read_ct_volume
from custom_nets.ct.io.series import add_slice_geometry, group_ct_studies
from custom_nets.ct.lesion_tracking import assign_lesion_ids
from custom_nets.ct.measurements.measure import CTMeasurements, measure_ct
from custom_nets.ct.report import exports, lesion_table
from custom_nets.ct.report.html_report import write_ct_report
from custom_nets.ct.review_layout import CTReviewLayout
from custom_nets.ct.segmentation.candidates import QCMetadata
from custom_nets.ct.segmentation.resampling import apply_window
from custom_nets.io.atomic_files import to_json_value
from custom_nets.io.metadata_overrides import MetadataOverrides
from custom_nets.io.nifti import write_nifti_mask
from custom_nets.io.raster_images import is_raster_image, write_palette_mask
from custom_nets.modality_interface import (
    Analysis,
    CaseOutput,
    CohortTable,
    Exporter,
    MaskFormat,
    Modality,
    NetworkFormat,
    Record,
    ScanReader,
    Scorer,
    Segmentation,
)
from custom_nets.report.html_rendering import format_number

CTOutput = CaseOutput[CTScan, CTMeasurements]


class CTReader(ScanReader[CTScan, MetadataOverrides]):
    extend_dicom_summary = staticmethod(add_slice_geometry)
    group_studies = staticmethod(group_ct_studies)

    def read_scan(self, files: tuple[Path, ...], overrides: MetadataOverrides, is_dicom: bool) -> CTScan:
        read_file = read_ct_raster_image if is_raster_image(files[0]) else read_ct_volume
        pass_number = int(overrides.pass_number) if overrides.pass_number else None
        scan = read_ct_dicom(files, pass_number) if is_dicom else read_file(files[0], overrides)
        return replace(scan, confirmed=bool(overrides.confirmed))

    def create_scan_from_volume(
        self, values: np.ndarray, header: nib.Nifti1Header, name: Path, overrides: MetadataOverrides
    ) -> CTScan:
        return replace(create_ct_scan(values, header, name, overrides), confirmed=bool(overrides.confirmed))


class CTMaskFormat(MaskFormat[CTScan]):
    read_mask = staticmethod(read_ct_mask)

    def read_segmentation(self, path: Path, scan: CTScan) -> Segmentation:
        mask, is_resampled = read_aligned_mask(path, scan)
        return Segmentation(mask, is_resampled=is_resampled)

    def get_mask_name(self, scan: CTScan) -> str:
        return "mask.png" if scan.is_raster_image else "mask.nii.gz"

    def write_mask(self, path: Path, mask: np.ndarray, scan: CTScan) -> None:
        if scan.is_raster_image:
            write_palette_mask(path, self.to_file_axes(mask, scan))
        else:
            write_nifti_mask(path, mask, scan.grid.header)

    def write_probabilities(self, directory: Path, probabilities: np.ndarray, scan: CTScan) -> None:
        write_nifti_mask(directory / "probabilities.nii.gz", probabilities, scan.grid.header, scale=1 / 255)

    def to_file_axes(self, mask: np.ndarray, scan: CTScan) -> np.ndarray:
        return mask[..., 0].T if scan.is_raster_image else mask

    def convert_mask_for_viewer(self, scan: CTScan, mask: np.ndarray, path: Path) -> tuple[np.ndarray, np.ndarray]:
        return np.ascontiguousarray(mask), scan.grid.affine


class CTScorer(Scorer[CTScan]):
    score_files = staticmethod(metrics.score_files)
    summarise_scores = staticmethod(metrics.summarise_scores)
    format_score_lines = staticmethod(metrics.format_score_lines)
    get_score_fractions = staticmethod(metrics.get_score_fractions)

    def score_case(self, scan: CTScan, label: np.ndarray, prediction: np.ndarray, surfaces: bool) -> metrics.CTScore:
        return metrics.score_on_grid(label, prediction, scan.grid, surfaces)

    def extract_example_planes(self, scan: CTScan, label: np.ndarray, prediction: np.ndarray) -> np.ndarray:
        """Use the slice with the most foreground, with extra weight on tumour."""
        hu, label, prediction = map(scan.grid.to_canonical, (scan.hu, label, prediction))
        index = ((label > 0).sum(axis=(1, 2)) + 10 * (label == 2).sum(axis=(1, 2))).argmax()
        return np.stack([255 * apply_window(hu[index]), label[index], prediction[index]])


class CTAnalysis(Analysis[CTScan, CTMeasurements]):
    measurement_type = CTMeasurements
    review_layout = CTReviewLayout()
    read_qc_metadata = staticmethod(QCMetadata.from_result)

    def measure_scan(self, scan: CTScan, segmentation: Segmentation, previous: Record | None = None) -> CTMeasurements:
        measurements = measure_ct(scan, segmentation.mask, segmentation.qc_metadata)
        return assign_lesion_ids(measurements, scan.grid, previous or {})

    def build_record(self, scan: CTScan, measurements: CTMeasurements) -> Record:
        grid = scan.grid
        study: Record = {"shape": grid.shape, "spacing_mm": None if scan.is_raster_image else grid.spacing_mm}
        if grid.positions is not None:  # A NIfTI mask has a uniform slice step, so it cannot hold these.
            study["slice_origins_ras_mm"] = grid.to_world_mm(np.arange(grid.shape[2])[:, None] * [0, 0, 1])
        values = {name: value for name, value in asdict(measurements).items() if name != "flags"}
        return to_json_value(values | {"study": study})

    def format_summary_line(self, record: Record) -> str:
        volumes_ml = {name.replace("_", " "): ml for name, ml in record["volume_ml"].items() if name != "reason"}
        if volumes_ml["tumour"] is None:
            return "segmented"
        return ", ".join(f"{name} {format_number(ml)} ml" for name, ml in volumes_ml.items())

    def write_report_files(self, output: CTOutput) -> None:
        write_ct_report(output.directory / "report.html", output.scan, output.mask, output.measurements, output.result)
        lesion_table.write_lesion_table(output.directory, [output.result])
        if output.scan.grid.positions is not None and exports.UNIFORM_MASK_NAME not in output.result.mask.others:
            exports.write_uniform_mask(output.directory, output.scan, output.mask)

    def get_exporters(self, path: Path, is_dicom: bool) -> Mapping[str, Exporter]:
        exporters: dict[str, Exporter] = (
            {} if is_raster_image(path) else {"mesh": export_meshes, "seg_nrrd": export_seg_nrrd}
        )
        return exporters | {"dicom": export_dicom} if is_dicom else exporters


def export_dicom(output: CTOutput) -> None:
    exports.write_ct_dicom(output.directory, output.scan, output.mask, output.measurements, output.result.is_manual)


def export_seg_nrrd(output: CTOutput) -> None:
    """A file that the user has edited is left in place, so that they can pass it to `--mask`."""
    if exports.SEG_NRRD_NAME not in output.result.mask.others:
        exports.write_seg_nrrd(output.directory, output.scan, output.mask)


def export_meshes(output: CTOutput) -> Record:
    return {"meshes": exports.write_meshes(output.directory, output.scan, output.mask)}


def get_network_format(config: Mapping[str, Any]) -> NetworkFormat:
    output_count = 3 if config["network_def"].get("out_channels") == 3 else 2
    class_names = CLASSES.names[: output_count + 1]
    description = f"of kidney with its masses and of {' and '.join(class_names[2:])}"
    return NetworkFormat([f"{config['size_multiple']}*n"] * 2, output_count, class_names, description)


CT = Modality[CTScan](
    name="ct",
    task="Kidneys and their masses in CT",
    classes=CLASSES,
    default_bundle="pst_unet_kits19",
    algorithm_versions={"reading": 1, "segmentation": 1, "measurement": 1, "report": 1},
    reader=CTReader(),
    masks=CTMaskFormat(),
    scorer=CTScorer(),
    analyses={"segment": CTAnalysis()},
    summary_columns={
        "volume_ml_left_kidney": "Left kidney, ml",
        "volume_ml_right_kidney": "Right kidney, ml",
        "volume_ml_tumour": "Tumour, ml",
    },
    column_keys={"kidneys": (*SIDES, "midline")},
    cohort_tables={
        lesion_table.LESIONS_NAME: CohortTable(lesion_table.COLUMNS, lesion_table.KEYS, lesion_table.build_lesion_rows)
    },
    get_network_format=get_network_format,
)
