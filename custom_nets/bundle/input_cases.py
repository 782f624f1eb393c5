"""From the `dataset_dir`, `datalist` or `dataset::data` of `inference.json` to cases."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from custom_nets.cases.case import Case
from custom_nets.cases.discovery import find_cases
from custom_nets.errors import InputError
from custom_nets.modality_registry import CaseOverrides
from custom_nets.training.data_split import Directories, parse_directories
from custom_nets.transforms.load import REQUEST_OVERRIDES

type DataItem = dict[str, Any]
CASE_KEY = "input_case"
"""The key that retains an item's `Case` after the preprocessing has replaced `image`."""


class CaseFinder:
    def __init__(self, cases: str | None, output_dir: str, **overrides: Any) -> None:
        """`cases` is the path of a CSV file of overrides. No scan is taken from `output_dir`."""
        self.overrides_csv, self.output_directory = Path(cases) if cases else None, Path(str(output_dir))
        self.overrides = CaseOverrides.parse(overrides)

    def find_cases(self, paths: Directories) -> list[Case]:
        if not (inputs := parse_directories(paths)):
            return []
        return find_cases(inputs, self.overrides, self.overrides_csv, skip=self.output_directory)

    def resolve_items(self, items: Sequence[Any]) -> list[DataItem]:
        """Return one item per case, with the `Case` as its `image`. A directory may contain several cases."""
        for item in items:
            if not isinstance(item, dict) or not isinstance(item.get("image"), str | Path | Case):
                raise InputError(f"Each entry of dataset::data must be like {{'image': PATH}}, but one is {item!r}.")
        resolved_items = [item for item in items if isinstance(item["image"], Case)]
        path_items = [item for item in items if not isinstance(item["image"], Case)]
        items_by_path = {Path(item["image"]).absolute(): item for item in path_items}
        for case in self.find_cases([str(path) for path in items_by_path]):
            item = next(
                items_by_path[path] for path in (case.files[0], *case.files[0].parents) if path in items_by_path
            )
            overrides = CaseOverrides.parse({name: item.get(name) for name in REQUEST_OVERRIDES})
            label = Path(item["label"]) if item.get("label") else None
            case = replace(case, overrides=overrides.merge_over(case.overrides), label=label)
            resolved_items.append({key: value for key, value in item.items() if key != "label"} | {"image": case})
        return resolved_items
