"""Parameter groups."""

from torch import nn


def build_parameter_groups(
    network: nn.Module, lr: float, encoder_lr_factor: float = 1.0, decay_all: bool = False
) -> list[dict]:
    """A pretrained encoder may learn more slowly. Biases and norms do not decay unless `decay_all`."""
    groups: dict[tuple[bool, bool], dict] = {}
    for name, parameter in network.named_parameters():
        encoder = name.startswith("encoder.")
        decays = decay_all or (parameter.ndim > 1 and "bias" not in name)
        settings = {"lr": lr * (encoder_lr_factor if encoder else 1.0)} | ({} if decays else {"weight_decay": 0.0})
        groups.setdefault((encoder, decays), {"params": [], **settings})["params"].append(parameter)
    return list(groups.values())
