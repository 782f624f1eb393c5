"""`kidneyseg pack`, `kidneyseg upgrade`, `kidneyseg export` and `kidneyseg label`."""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from custom_nets.cli import options
from custom_nets.errors import InputError

BundleName = Annotated[str, Argument(help="A training run, or a shipped bundle's name.")]
OutputDirectory = Annotated[Path, Option("--output", "-o", help="The directory to write in.")]


def pack(bundle: BundleName, output: OutputDirectory) -> None:
    """Write a bundle with its code inside, as a directory and a zip, without patient details or local paths."""
    from custom_nets.bundle.pack import pack_bundle

    root = pack_bundle(bundle, output)
    print(f"Wrote {root}, {root}.zip and its checksum.")


def upgrade(run: Annotated[Path, Argument(help="A training run or a packed bundle of an earlier release.")]) -> None:
    """Rewrite a bundle's configs in today's form, and keep a copy of the earlier ones."""
    from custom_nets.bundle.migrations.apply import upgrade_bundle

    kept = upgrade_bundle(run)
    print(f"Upgraded {run}. Its earlier files are in {kept}." if kept else f"{run} is up to date.")


def export(
    bundle: BundleName,
    output: OutputDirectory,
    size: Annotated[int | None, Option(min=16, help="The side of the input. For CT, 256 unless set.")] = None,
) -> None:
    """Save a bundle's network as TorchScript and ONNX."""
    if not all(map(find_spec, ("onnx", "onnxscript", "onnxruntime"))):
        raise InputError("Exporting needs the extra 'export'. In the checkout, run: pip install '.[export]'")
    from custom_nets.bundle.export import export_bundle

    for path, difference in export_bundle(bundle, output, size).items():
        print(f"Wrote {path}. Its logits differ from PyTorch's by at most {difference:.1g}.")


def label(
    studies: Annotated[Path, Argument(help="A directory of NIfTI scans. Labels are saved in it.")],
    bundle: Annotated[list[str] | None, Option(help="May be repeated. The default is both papers' bundles.")] = None,
    view: options.ViewOverride = None,
    port: int = 8000,
    workspace: Annotated[Path, Option(help="Keeps the weights that are trained in MONAI Label.")] = Path("monai-label"),
    environment: Annotated[
        Path | None, Option(help="Where to install the server. The default is in the workspace.")
    ] = None,
) -> None:
    """Install MONAI Label if need be, and serve the bundles to 3D Slicer on this computer alone."""
    from custom_nets.bundle.monai_label_server import run_label_server
    from custom_nets.modality_registry import MODALITIES

    run_label_server(
        studies,
        workspace,
        environment or workspace / "environment",
        bundle or [modality.default_bundle for modality in MODALITIES.values()],
        view,
        port,
    )
