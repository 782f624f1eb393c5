"""A CT in the review page: three planes, in the radiological orientation."""

from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from custom_nets.analysis.prompt_regions import Prompt
from custom_nets.ct.io.masks import CLASSES
from custom_nets.ct.io.scan import CTScan
from custom_nets.ct.measurements.measure import CTMeasurements
from custom_nets.ct.prompt_segmentation import KIDNEY, segment_ct_prompt
from custom_nets.errors import InputError
from custom_nets.io.raster_images import PALETTE
from custom_nets.modality_interface import Record, ReviewLayout, Segmentation

WINDOWS_HU = {"Soft tissue": (-160, 260), "Kidney": (-50, 350), "Narrow": (-20, 120), "Bone": (-500, 1300)}
PANES = (
    {"title": "Axial", "axis": 0, "edges": "RLAP", "unit": "HU"},
    {"title": "Coronal", "axis": 1, "edges": "RLSI", "unit": "HU"},
    {"title": "Sagittal", "axis": 2, "edges": "APSI", "unit": "HU"},
)
VOLUME_TITLES = {"left_kidney": "Left kidney, ml", "right_kidney": "Right kidney, ml", "tumour": "Tumour, ml"}
MAX_ROWS_PER_KIND = 50


class CTReviewLayout(ReviewLayout[CTScan, CTMeasurements]):
    override_fields = {"confirmed": "Laterality confirmed"}
    reading_override_fields = {"orientation": "Orientation", "pixel_mm": "Pixel size, mm"}

    def to_display_orientation(self, scan: CTScan, array: np.ndarray) -> np.ndarray:
        return scan.grid.to_canonical(array)[::-1]

    def build_layout(self, scan: CTScan, segmentation: Segmentation) -> tuple[dict[str, Any], np.ndarray]:
        grid, hu = scan.grid, self.to_display_orientation(scan, scan.hu)
        labels = [
            {"title": name.title(), "layer": "mask", "value": value, "colour": PALETTE[value]}
            | {"parent": None if value == KIDNEY else KIDNEY}
            for value, name in enumerate(CLASSES.names[1:], start=1)
        ]
        # Slices are numbered by their index in the file, as in the report.
        first_numbers = np.array(grid.to_native_index(np.array([len(hu) - 1, 0, 0])))[grid.canonical_axes].tolist()
        panes = [
            pane | {"first_slice_number": number, "slice_number_step": -1 if number else 1}
            for pane, number in zip(PANES, first_numbers, strict=True)
        ]
        spacing_mm = grid.canonical_spacing_mm.tolist()
        return {
            "panes": panes if len(hu) > 1 else panes[:1],
            "labels": labels,
            "windows": WINDOWS_HU,
            "columns": ["Current"],
            "spacing_mm": spacing_mm,
            "pixel_size_mm": None if scan.is_raster_image else spacing_mm,
            "slice_positions_mm": grid.slice_positions_mm[::-1].tolist(),
            "brush_diameter_mm": 10,
            "uses_probabilities": True,
        }, hu

    def build_rows(self, scan: CTScan, record: Record) -> list[dict[str, Any]]:
        """Rows of one `group` are matched with their automatic values by `voxel` and `radius_mm`."""
        slice_count = len(scan.grid.slice_positions_mm)

        def build_row(title: str, value: float | None, structure: Record | None, **details: Any) -> dict[str, Any]:
            row = {"title": title, "values": [value], "digits": 1, **details}
            if not structure or "voxel" not in structure:
                return row | {"group": None}
            index, *in_plane = scan.grid.to_canonical_index(tuple(structure["voxel"]))
            return row | {"voxel": [slice_count - 1 - index, *in_plane]}

        volumes = record["volume_ml"]
        structures = {f"{side}_kidney": kidney for side, kidney in record.get("kidneys", {}).items()}
        structures["tumour"] = next(iter(record["tumours"]), None)
        rows = [
            build_row(title, volumes[name], structures.get(name))
            | {"reason": volumes.get("reason") if volumes[name] is None else None}
            for name, title in VOLUME_TITLES.items()
        ]
        for kind in ("tumour", "cyst"):
            for lesion in record.get(f"{kind}s", [])[:MAX_ROWS_PER_KIND]:
                diameter_mm, side = lesion["longest_diameter_mm"], lesion["side"] or "side unknown"
                title = f"{kind.title()} {lesion['lesion_id']}, {side}, {diameter_mm:.0f}\u00a0mm"
                details = {"group": "lesion", "radius_mm": diameter_mm / 2, "minor": True}
                rows.append(build_row(title, lesion["volume_ml"], lesion, **details))
        for candidate in record.get("candidates", [])[:MAX_ROWS_PER_KIND]:
            details = {"group": "candidate", "radius_mm": 0, "minor": True, "reason": candidate["doubt"]}
            details["candidate_label"] = CLASSES.names.index(candidate["kind"])
            title = f"Candidate {candidate['kind']}, not counted"
            rows.append(build_row(title, candidate["volume_ml"], candidate, **details))
        return rows

    def segment_prompt(
        self, images: np.ndarray, mask: np.ndarray, prompt: Prompt, get_probabilities: Callable[[], np.ndarray]
    ) -> np.ndarray:
        return segment_ct_prompt(images, mask, list(get_probabilities()), prompt)

    def check_reading_overrides(self, names: Collection[str], read_scan: Callable[[], CTScan]) -> None:
        if not {"pixel_mm", "orientation"} & set(names):
            return
        scan = read_scan()
        if "pixel_mm" in names and not scan.is_raster_image:
            raise InputError("Pixel size applies only to a PNG or JPEG slice. This scan has it in its header.")
        if "orientation" in names and (scan.sources or scan.is_raster_image):
            raise InputError("Orientation applies only to a volume file whose header lacks it.")
