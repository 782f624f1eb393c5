"""Make a finished run the shipped bundle: python -m tools.ship_run RUN BUNDLE_NAME."""

import sys
from pathlib import Path

import torch

from custom_nets.bundle.config_generation import build_inference_config
from custom_nets.bundle.metadata import write_derived_files
from custom_nets.bundle.migrations.apply import read_training_config
from custom_nets.bundle.model import Model
from custom_nets.bundle.paths import SHIPPED_BUNDLES_DIRECTORY, get_weights_path
from custom_nets.cases.provenance import Provenance
from custom_nets.io.atomic_files import read_json
from custom_nets.nets.weights import save_weights


def ship_run(run: Path, name: str) -> None:
    model, root = Model(run), SHIPPED_BUNDLES_DIRECTORY / name
    train = read_json(root / "configs/train.json")
    if build_inference_config(train) != build_inference_config(read_training_config(run)):
        sys.exit(f"{run} has another network or preprocessing than {root}/configs/train.json. Update that first.")
    save_weights(model.pipeline.network, get_weights_path(root), torch.float16)
    provenance = Provenance.from_metadata(model.metadata)
    write_derived_files(root, train, provenance)


if __name__ == "__main__":
    ship_run(Path(sys.argv[1]), sys.argv[2])
