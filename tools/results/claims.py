"""Each claim of the papers, beside its measurement."""

import timeit

import numpy as np
import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from custom_nets.analysis.comparison import Comparison, Method
from custom_nets.nets import TAMUNet
from custom_nets.nets.optimized.precision import get_autocast_dtype, use_precision
from custom_nets.report.comparison import format_with_interval

CPU = torch.device("cpu")


def describe_dice_gain(comparison: Comparison, name: str, other_name: str) -> str:
    methods = {method.name: method for method in comparison.methods}
    method, other = methods[name], methods[other_name]
    parts = []
    for score in comparison.scores:
        gain = method.estimate_difference(other, score)
        if method.is_within_noise(other, score):
            verdict = "within noise"
        else:
            winner = name if gain["value"] > 0 else other_name
            margin = abs(gain["value"]) / method.compute_seed_standard_error(other, score)
            verdict = f"{winner} wins" + (f" narrowly, by {margin:.1f} standard errors of seeds" if margin < 3 else "")
        parts.append(f"{score} {format_with_interval(gain, '+')}, {verdict}")
    return f"Against {other_name}: {'; '.join(parts)}."


def compute_network_size(network: nn.Module) -> np.ndarray:
    """Millions of parameters, and GMAC for an image of the paper's size."""
    with torch.no_grad(), use_precision(CPU, amp=False, exact=True), FlopCounterMode(display=False) as counter:
        network.eval()(torch.zeros(1, 1, 224, 224))
    return np.array([sum(part.numel() for part in network.parameters()) / 1e6, counter.get_total_flops() / 2e9])


def describe_separable_saving() -> str:
    dense = compute_network_size(TAMUNet(separable_decoder=False))
    parts = [
        f"At the paper's size, a dense TAMUNet has {dense[0]:.1f} million parameters and takes {dense[1]:.1f} GMAC."
    ]
    for name, network in (
        ("A separable decoder", TAMUNet()),
        ("Making the encoder separable too", TAMUNet(separable_encoder=True)),
    ):
        parameters, operations = 1 - compute_network_size(network) / dense
        parts.append(f"{name} saves {parameters:.0%} and {operations:.0%}.")
    return " ".join(parts)


def describe_freezing_saving(tamunet: Method) -> str:
    """The first epoch of each run has a frozen encoder."""
    seconds = np.array([[float(row["training_s"]) for row in run.history] for run in tamunet.runs])
    saved = 1 - np.median(seconds[:, 0]) / np.median(seconds[:, 1:])
    return f"A frozen epoch takes {saved:.0%} less time, so freezing half of the epochs saves {saved / 2:.0%}."


def describe_mixed_precision_saving() -> str:
    """bfloat16 is forced on, so that there is a figure on any CPU."""
    native = get_autocast_dtype(CPU) == torch.bfloat16
    network = TAMUNet(decoder_channels=(256, 128, 64, 32)).to(memory_format=torch.channels_last)
    images = torch.rand(16 if native else 2, 1, 64, 64)  # An emulated step can take a minute.

    def time_step_s(mixed: bool) -> float:
        def run_step() -> None:
            with torch.autocast("cpu", torch.bfloat16, enabled=mixed):
                logits = network(images)
            logits.float().mean().backward()

        return min(timeit.repeat(run_step, number=1, repeat=3))

    measured = (
        f"A step of {len(images)} images takes {time_step_s(True) / time_step_s(False):.2f} times as long in bfloat16."
    )
    if native:
        return measured
    return f"Untested with native bfloat16 or on a GPU. {measured} This CPU emulates it, so training leaves it off."


def evaluate_scintigraphy_claims(comparison: Comparison) -> dict[str, str]:
    return {
        "Attention improves the segmentation": describe_dice_gain(comparison, "tamunet", "tamunet_no_attention"),
        "TAMUNet beats a threshold": describe_dice_gain(comparison, "tamunet", "threshold"),
        "It beats U-Net": describe_dice_gain(comparison, "tamunet", "unet"),
        "It beats Attention U-Net": describe_dice_gain(comparison, "tamunet", "attention_unet"),
        "Separable convolutions save over 50% of resources, or about 70% of computation": describe_separable_saving(),
        "Freezing the encoder saves time": describe_freezing_saving(comparison.methods[0]),
        "Mixed precision trains 35 to 40% faster": describe_mixed_precision_saving(),
    }


def evaluate_ct_claims(comparison: Comparison) -> dict[str, str]:
    return {
        "GELU gains 0.011 in Dice": describe_dice_gain(comparison, "pst_unet", "ds_transunet"),
        "Fusion gains 0.0003": describe_dice_gain(comparison, "pst_unet", "pst_unet_no_fusion"),
        "PST-UNet beats convolutional networks": describe_dice_gain(comparison, "pst_unet", "unet_ct"),
    }
