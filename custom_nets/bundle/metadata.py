"""A bundle's metadata and licence."""

from importlib.metadata import version
from pathlib import Path
from typing import Any

import monai
import numpy as np
import torch

from custom_nets import __version__
from custom_nets.bundle.config_generation import build_evaluate_config, build_inference_config
from custom_nets.bundle.paths import BUNDLE_FORMAT
from custom_nets.cases.provenance import Provenance
from custom_nets.io.atomic_files import write_json, write_text
from custom_nets.modality_registry import MODALITIES

SCHEMA = "https://github.com/Project-MONAI/MONAI-extra-test-data/releases/download/0.8.1/meta_schema_20240725.json"
REQUIRED_PACKAGES = (
    "huggingface-hub",
    "safetensors",
    "pytorch-ignite",
    "fire",
    "jsonschema",
    "scipy",
    "pydicom",
    "nibabel",
    "SimpleITK",
    "pillow",
    "opencv-python-headless",
    "matplotlib",
    "jinja2",
    "tqdm",
    "filelock",
    "msgspec",
    "joblib",
    "psutil",
    "isal",
    "surface-distance",
    "tensorboard",
    "pylibjpeg",
    "pylibjpeg-libjpeg",
    "pylibjpeg-openjpeg",
)


def build_metadata(name: str, train: dict[str, Any], provenance: Provenance) -> dict[str, Any]:
    modality = MODALITIES[train["modality"]]
    network = modality.get_network_format(train)
    tensor = {
        "type": "image",
        "modality": modality.name.upper(),
        "spatial_shape": network.spatial_shape,
        "dtype": "float32",
        "is_patch_data": False,
    }
    return {
        "schema": SCHEMA,
        "format_version": BUNDLE_FORMAT,
        "name": name,
        "version": __version__,
        "changelog": {__version__: "First version of these weights."},
        "monai_version": monai.__version__,
        "pytorch_version": torch.__version__.split("+")[0],
        "numpy_version": np.__version__,
        "required_packages_version": {package: version(package) for package in REQUIRED_PACKAGES},
        "task": modality.task,
        "description": f"{modality.task}, by {train['method']}.",
        "intended_use": "Research, not diagnosis.",
        "authors": "The kidneyseg developers",
        "copyright": "See LICENSE.",
        **provenance.to_metadata(),
        "network_data_format": {
            "inputs": {
                "image": tensor
                | {"format": "magnitude", "num_channels": 1, "value_range": [0, 1], "channel_def": {"0": "image"}}
            },
            "outputs": {
                "pred": tensor
                | {
                    "format": "segmentation",
                    "num_channels": network.output_count,
                    "value_range": [],
                    "channel_def": {str(number): name for number, name in enumerate(network.class_names)},
                    "note": f"The network gives logits, {network.logit_description}. "
                    "Postprocessing turns them into these classes.",
                }
            },
        },
    }


def write_derived_files(
    root: Path, train: dict[str, Any], provenance: Provenance, preserve_configs: bool = False
) -> None:
    write_json(root / "configs/metadata.json", build_metadata(root.resolve().name, train, provenance))
    write_text(root / "LICENSE", provenance.format_licence_file())
    if not preserve_configs:
        write_json(root / "configs/evaluate.json", build_evaluate_config(train))
        write_json(root / "configs/inference.json", build_inference_config(train))
