"""Finding a bundle by its path or, for a shipped one, by its name."""

import shutil
from pathlib import Path
from typing import Any

from custom_nets.bundle.migrations.format_2_metadata import migrate_metadata
from custom_nets.errors import InputError
from custom_nets.io.atomic_files import read_versioned_json, wrap_read_errors

BUNDLE_FORMAT = 3
PACKAGE_DIRECTORY = Path(__file__).resolve().parents[1]
SHIPPED_BUNDLES_DIRECTORY = (
    PACKAGE_DIRECTORY / "bundles" if (PACKAGE_DIRECTORY / "bundles").is_dir() else PACKAGE_DIRECTORY.parent / "bundles"
)
"""Inside the package in a wheel, and beside it in a checkout."""


def find_bundle(name: str | Path) -> Path:
    for root in (Path(name), SHIPPED_BUNDLES_DIRECTORY / name):
        if (root / "configs/inference.json").is_file():
            if not get_weights_path(root).is_file():
                raise InputError(f"{root} has no models/model.pt. If it is an unfinished run, resume it first.")
            read_metadata(root)
            return root
    shipped_names = ", ".join(sorted(path.name for path in SHIPPED_BUNDLES_DIRECTORY.glob("*/")))
    raise InputError(f"'{name}' is not a bundle. Pass a run directory, or one of: {shipped_names}.")


def get_weights_path(root: Path) -> Path:
    return root / "models/model.pt"


def read_metadata(root: Path) -> dict[str, Any]:
    """Return the metadata with the current format's keys. Its `format_version` remains that of the configs."""
    metadata = read_versioned_json(path := root / "configs/metadata.json", BUNDLE_FORMAT)
    with wrap_read_errors(path, "a bundle's metadata"):
        return metadata if metadata["format_version"] == BUNDLE_FORMAT else migrate_metadata(metadata, root)


def copy_code(root: Path) -> None:
    """Copy this package into the bundle at `root`, replacing any existing copy."""
    if (root / PACKAGE_DIRECTORY.name).resolve() != PACKAGE_DIRECTORY:
        shutil.rmtree(root / PACKAGE_DIRECTORY.name, ignore_errors=True)
        shutil.copytree(
            PACKAGE_DIRECTORY, root / PACKAGE_DIRECTORY.name, ignore=shutil.ignore_patterns("__pycache__", "bundles")
        )
