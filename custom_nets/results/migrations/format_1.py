"""From result format 1 to 2."""

from pathlib import Path
from typing import Any

from custom_nets.io.atomic_files import compute_checksum

GENERATED_FILES = ("image.png", "segmentation.dcm", "summary.dcm")
REPORT_NAME, REPORT_SIGNATURE = "report.html", b"<p>kidneyseg "


def migrate_result(document: dict[str, Any], directory: Path) -> dict[str, Any]:
    """Format 1 lists no files, so they are identified by name."""
    paths = [path for name in GENERATED_FILES if (path := directory / name).is_file()]
    if (report := directory / REPORT_NAME).is_file() and REPORT_SIGNATURE in report.read_bytes():
        paths.append(report)
    return {"files": {path.name: compute_checksum([path]) for path in paths}} | document
