"""The page's unsaved edits, one file for each browser tab. The server stores them without interpreting them."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any
from uuid import UUID

from custom_nets.errors import InputError
from custom_nets.io.atomic_files import read_json, write_text

DRAFTS_DIRECTORY = ".drafts"


def write_draft(case_directory: Path, draft_id: UUID, draft: dict[str, Any] | None) -> None:
    """A `draft` of None deletes the file."""
    path = case_directory / DRAFTS_DIRECTORY / f"{draft_id}.json"
    if draft is None:
        path.unlink(missing_ok=True)
    else:
        write_text(path, json.dumps(draft, separators=(",", ":")))


def read_drafts(case_directory: Path) -> list[dict[str, Any]]:
    drafts = []
    for path in (case_directory / DRAFTS_DIRECTORY).glob("[!.]*.json"):
        with suppress(InputError):  # Another tab may have deleted it.
            drafts.append(read_json(path))
    return drafts
