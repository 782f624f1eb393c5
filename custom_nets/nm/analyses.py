"""What `kidneyseg segment` and `kidneyseg renogram` measure and report for a planar study."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path

from custom_nets.analysis.result_types import SIDES, Flag
from custom_nets.io.atomic_files import to_json_value
from custom_nets.io.raster_images import write_greyscale_image
from custom_nets.modality_interface import Analysis, CaseOutput, Exporter, Record, Segmentation
from custom_nets.nm.flag_messages import FLAGS
from custom_nets.nm.io.study import PlanarStudy
from custom_nets.nm.key_frames import select_key_frames
from custom_nets.nm.renogram import Renogram, measure_renogram
from custom_nets.nm.report.html_report import write_planar_report
from custom_nets.nm.review_layout import PlanarReviewLayout


@dataclass(frozen=True)
class MaskMeasurements:
    """The result of `segment` for a planar study."""

    kidney_pixels: dict[str, int]
    flags: tuple[Flag, ...]


class MaskAnalysis(Analysis[PlanarStudy, MaskMeasurements]):
    measurement_type = MaskMeasurements
    review_layout = PlanarReviewLayout(is_renogram=False)

    def measure_scan(
        self, scan: PlanarStudy, segmentation: Segmentation, previous: Record | None = None
    ) -> MaskMeasurements:
        pixel_counts = {side: int((segmentation.mask == label).sum()) for side, label in SIDES.items()}
        missing_sides = [side for side, count in pixel_counts.items() if not count]
        flags = tuple(FLAGS.create_flag("side_not_found", cause="not_searched", side=side) for side in missing_sides)
        return MaskMeasurements(pixel_counts, (*scan.flags, *flags))

    def build_record(self, scan: PlanarStudy, measurements: MaskMeasurements) -> Record:
        return to_json_value({"kidney_pixels": measurements.kidney_pixels, "study": describe_study(scan)})

    def format_summary_line(self, record: Record) -> str:
        return "segmented"

    def write_report_files(self, output: CaseOutput[PlanarStudy, MaskMeasurements]) -> None:
        write_image_and_report(output, None)


class RenogramAnalysis(Analysis[PlanarStudy, Renogram]):
    measurement_type = Renogram
    review_layout = PlanarReviewLayout(is_renogram=True)

    def measure_scan(self, scan: PlanarStudy, segmentation: Segmentation, previous: Record | None = None) -> Renogram:
        return measure_renogram(scan, segmentation.mask, segmentation.regions)

    def build_record(self, scan: PlanarStudy, measurements: Renogram) -> Record:
        names = [field.name for field in fields(measurements) if field.repr and field.name != "flags"]
        curves = {f"{name}_cps": curve.cps for name, curve in measurements.curves.items()}
        times = {"time_s": next(iter(measurements.curves.values())).times_s} if curves else {}
        values = {name: getattr(measurements, name) for name in names}
        return to_json_value(values | {"curves": times | curves, "study": describe_study(scan)})

    def format_summary_line(self, record: Record) -> str:
        split = record["split_function_percent"]
        if "reason" in split:
            return f"no split function. {split['reason']}"
        limit_percent = record.get("missing_kidney_upper_limit_percent")
        limit = "" if limit_percent is None else f" (one kidney was not found: at most {limit_percent:.0f}%)"
        return f"left {split['left']:.1f}%, right {split['right']:.1f}%{limit}"

    def write_report_files(self, output: CaseOutput[PlanarStudy, Renogram]) -> None:
        write_image_and_report(output, output.measurements)

    def get_exporters(self, path: Path, is_dicom: bool) -> Mapping[str, Exporter]:
        return {"dicom": export_dicom} if is_dicom else {}


def describe_study(study: PlanarStudy) -> Record:
    return {
        "view": study.view,
        "frames": len(study.frames),
        "pixel_mm": study.pixel_mm,
        "tracer": study.metadata.tracer,
        "files_not_used": study.unused_files,
    }


def write_image_and_report(output: CaseOutput, renogram: Renogram | None) -> None:
    write_greyscale_image(output.directory / "image.png", select_key_frames(output.scan, 1)[0])
    write_planar_report(output.directory / "report.html", output.scan, output.mask, renogram, output.result)


def export_dicom(output: CaseOutput[PlanarStudy, Renogram]) -> None:
    # Matplotlib and highdicom are slow to import.
    from custom_nets.nm.report.dicom_exports import write_dicom_exports
    from custom_nets.nm.report.summary_document import SummaryDocument

    document = SummaryDocument(output.scan, output.mask, output.measurements, output.result.identifiers)
    write_dicom_exports(output.directory, document)
