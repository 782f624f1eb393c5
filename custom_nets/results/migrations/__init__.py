"""Frozen steps from result format n to n + 1. A step uses no constant or type of the current format."""

from pathlib import Path
from typing import Any

from custom_nets.results.migrations import format_1, format_2

RESULT_FORMAT = 3
RESULT_STEPS = {1: format_1.migrate_result, 2: format_2.migrate_result}


def migrate_result(document: dict[str, Any], directory: Path) -> dict[str, Any]:
    """Return `document`, which was read from a `result.json` in `directory`, in the current format."""
    for version in range(document["format_version"], RESULT_FORMAT):
        document = RESULT_STEPS[version](document, directory) | {"format_version": version + 1}
    return document


def migrate_failure(document: dict[str, Any]) -> dict[str, Any]:
    """Failure records date from format 2, which gave them no `format_version`."""
    return document if "format_version" in document else format_2.migrate_failure(document)
