"""Replacing a bundle's weights by those that MONAI Label has fine-tuned."""

import shutil
from datetime import datetime
from pathlib import Path

from custom_nets.bundle.metadata import write_derived_files
from custom_nets.bundle.migrations.apply import upgrade_bundle
from custom_nets.bundle.model import Model
from custom_nets.bundle.paths import get_weights_path
from custom_nets.cases.provenance import Provenance
from custom_nets.io.atomic_files import compute_checksum, read_json, write_atomically


def update_bundle(root: Path, run: Path) -> None:
    """Copy the weights of `run` into `root`. The previous weights are backed up where MONAI Label lists them."""
    upgrade_bundle(root)  # The metadata written below declares the current format.
    weights_path = get_weights_path(root)
    backup_path = weights_path.with_name(
        f"model_before_{datetime.now():%Y%m%d_%H%M%S}_{compute_checksum([weights_path])[:6]}.pt"
    )
    for source, target in ((weights_path, backup_path), (get_weights_path(run), weights_path)):
        with write_atomically(target) as temporary_path:
            shutil.copyfile(source, temporary_path)
    write_derived_files(
        root,
        read_json(root / "configs/train.json"),
        Provenance.from_metadata(Model(run).metadata),
        preserve_configs=True,
    )
