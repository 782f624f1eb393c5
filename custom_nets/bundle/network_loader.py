"""The `network_def` of `inference.json`. MONAI and MONAI Label load weights non-strictly, so it loads them strictly."""

from pathlib import Path
from typing import Any

from monai.bundle import ConfigComponent
from torch import nn

from custom_nets.bundle.paths import get_weights_path
from custom_nets.nets.weights import load_weights


def load_network(architecture: str, bundle_root: str | None, **arguments: Any) -> nn.Module:
    """`architecture` is a `_target_`, and takes the other arguments. Without a `bundle_root`, nothing is loaded."""
    network = ConfigComponent({"_target_": architecture} | arguments).instantiate()
    assert isinstance(network, nn.Module)
    if bundle_root:
        load_weights(network, get_weights_path(Path(bundle_root)))
    return network
