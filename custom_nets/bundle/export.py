"""A bundle's network as TorchScript and ONNX, each checked against PyTorch."""

import warnings
from pathlib import Path

import numpy as np
import onnxruntime
import torch

from custom_nets.bundle.model import Model
from custom_nets.errors import InputError
from custom_nets.io.atomic_files import write_atomically

TOLERANCE = 2e-3
"""The maximum absolute difference allowed in any logit."""


def get_input_size(model: Model, size: int | None) -> list[int]:
    config = model.config
    return list(config.get("patch_size") or [size or config.get("image_size", 256)] * 2)


def export_bundle(bundle: str | Path, output: Path, size: int | None = None) -> dict[Path, float]:
    """Return each written path with its maximum logit difference. The batch size is dynamic, the image size fixed."""
    model = Model(bundle)
    network = model.pipeline.network.cpu().eval()
    trace_input, test_input = (torch.rand(batch, 1, *get_input_size(model, size)) for batch in (2, 3))
    script_path, onnx_path = (output / f"{model.root.resolve().name}.{suffix}" for suffix in ("ts", "onnx"))
    for path in (script_path, onnx_path):
        if path.exists():
            raise InputError(f"{path} exists. Remove it, or choose another --output.")
    with (
        torch.no_grad(),
        warnings.catch_warnings(action="ignore"),
        write_atomically(script_path) as script,
        write_atomically(onnx_path) as graph,
    ):
        try:
            expected = network(test_input).numpy()
        except ValueError as error:
            raise InputError(str(error)) from error
        torch.jit.save(torch.jit.trace(network, trace_input, check_trace=False), script)
        torch.onnx.export(
            network,
            (trace_input,),
            graph,
            input_names=["image"],
            output_names=["pred"],
            dynamic_shapes=({0: "batch"},),
            external_data=False,
            verbose=False,
        )
        onnxruntime.disable_telemetry_events()
        session = onnxruntime.InferenceSession(graph, providers=["CPUExecutionProvider"])
        outputs = {
            script_path: torch.jit.load(script)(test_input).numpy(),
            onnx_path: session.run(None, {"image": test_input.numpy()})[0],
        }
        differences = {path: float(np.abs(actual - expected).max()) for path, actual in outputs.items()}
        if not max(differences.values()) <= TOLERANCE:
            raise InputError(
                f"The exported network differs from PyTorch's by {max(differences.values()):.2g}, so it was not saved."
            )
    return differences
