"""Running the bundles' configs in this process, at a tiny size."""

import torch
from monai.bundle import run

from custom_nets.bundle.paths import SHIPPED_BUNDLES_DIRECTORY

TINY = {"pretrained": False, "epochs": 1, "samples_per_epoch": 8, "batch_size": 4, "workers": 0}
TINY_TAMUNET = TINY | {
    "simulated_patients": 5,
    "image_size": 32,
    "network_def#encoder_channels": [4, 4, 8, 8, 8],
    "network_def#decoder_channels": [8, 8, 4, 4],
}
TINY_PST = TINY | {"pixel_mm": 5.0, "slice_step_mm": 20.0, "crop_sizes": [[32, 32], [32, 64]], "mine_from_epoch": 1}
TINY_PST |= {
    f"network_def#{name}": value
    for name, value in {
        "fine_embed_dim": 8,
        "coarse_embed_dim": 8,
        "fine_depths": [2, 1, 1],
        "coarse_depths": [1, 1, 1],
        "fused_channels": [8, 8, 8],
        "full_resolution_channels": 4,
    }.items()
}


def run_config(run_id, bundle, *names, **settings):
    """`bundle` is a name or a path. Errors are re-raised without MONAI's wrapper exceptions."""
    files = [str(SHIPPED_BUNDLES_DIRECTORY / bundle / "configs" / f"{name}.json") for name in names]
    try:
        run(
            run_id,
            config_file=files,
            **{key: str(value) if hasattr(value, "parts") else value for key, value in settings.items()},
        )
    except RuntimeError as error:
        while error.__cause__ and type(error) is RuntimeError:
            error = error.__cause__
        raise error from None


def train_bundle(bundle, output, *overlays, **settings):
    """Train `bundle`, and return the new run directory."""
    existing_runs = set(output.glob("*/run.json"))
    run_config("training", bundle, "train", *overlays, output_dir=output, **settings)
    (status,) = set(output.glob("*/run.json")) - existing_runs
    return status.parent


def set_threshold_weights(run):
    """Make a tiny PST-UNet an intensity threshold, because a few training steps leave every mask empty."""
    state = torch.load(run / "models/model.pt")
    for name in ("full_resolution.full_skip", "full_resolution.full_merge.0", "head"):
        weight, _ = state[f"{name}.weight"].zero_(), state[f"{name}.bias"].zero_()
        weight[0, 0, weight.shape[2] // 2, weight.shape[3] // 2] = 2
    state["full_resolution.full_skip.bias"][0], state["head.bias"][:] = 2, -1
    state["head.weight"] *= 4
    state["head.bias"][0] = -16
    torch.save(state, run / "models/model.pt")
