"""`lesions.csv`: one row for each tumour and cyst of some CT results."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from custom_nets.io.csv_tables import flatten_values, write_table
from custom_nets.results.annotations import TableKeys
from custom_nets.results.case_result import CaseResult

LESIONS_NAME = "lesions.csv"
COLUMNS = (
    "case kind number side volume_ml axial_diameter_mm longest_diameter_mm mean_hu sd_hu exophytic_percent "
    "sinus_distance_mm position_percent renal_score_total renal_score_radius renal_score_exophytic "
    "renal_score_nearness renal_score_anterior renal_score_location reason review case_id lesion_id"
).split()
KEYS = TableKeys(ids=("case_id", "lesion_id"), labels=("case", "kind", "number"))


def build_lesion_rows(results: Iterable[CaseResult]) -> list[dict[str, Any]]:
    return [
        flatten_values(lesion)
        | {"case": result.case, "case_id": result.case_id, "review": result.review_status}
        | {"kind": kind, "number": number}
        for result in results
        for kind in ("tumour", "cyst")
        for number, lesion in enumerate(result.measurements.get(f"{kind}s", ()), start=1)
    ]


def write_lesion_table(directory: Path, results: Iterable[CaseResult]) -> None:
    write_table(directory / LESIONS_NAME, build_lesion_rows(results), COLUMNS)
