"""A bundle with its code inside, for a machine without kidneyseg."""

import re
import shutil
import tempfile
import tomllib
from importlib.metadata import requires
from pathlib import Path
from typing import Any

from custom_nets.bundle.config_generation import CODE_KEY
from custom_nets.bundle.metadata import REQUIRED_PACKAGES, write_derived_files
from custom_nets.bundle.migrations.apply import apply_steps, read_config
from custom_nets.bundle.model import Model
from custom_nets.bundle.model_card import CARD_NAME, build_model_card
from custom_nets.bundle.paths import PACKAGE_DIRECTORY, SHIPPED_BUNDLES_DIRECTORY, copy_code, get_weights_path
from custom_nets.errors import InputError
from custom_nets.io.atomic_files import compute_checksum, read_json, write_json, write_text

# MONAI neither sets bundle_root nor puts the bundle on the path before `initialize`, and none of our code can
# run before that is done. So this expression finds the directory of the workflow that is on the call stack, and
# fails if there is none.
FIND_CODE_EXPRESSION = (
    "$sys.path.insert(1, @bundle_root or next((str(found.config_root_path.resolve().parent) for found in "
    "(entry.frame.f_locals.get('self') for entry in inspect.stack(0)) "
    "if isinstance(found, monai.bundle.ConfigWorkflow))))"
)
LOCAL_SETTINGS: dict[str, Any] = dict.fromkeys(("dataset_dir", "cases", "split", "label_map", "weights", "resume")) | {
    "output_dir": "runs",
    "unchecked": False,
}


def make_config_portable(train: dict[str, Any]) -> dict[str, Any]:
    train = train | LOCAL_SETTINGS | {"device": "$'cuda' if torch.cuda.is_available() else 'cpu'"}
    if "unlabelled_dir" in train:
        train["unlabelled_dir"] = None
    if "cache_dir" in train:
        train["cache_dir"] = "$str(@output_dir) + '/cache'"
    train["patients"] = {key: value for key, value in train["patients"].items() if not key.startswith("listed_")}
    train["initialize"][0]["_requires_"] = f"@{CODE_KEY}"
    imports = list(dict.fromkeys(["$import inspect", "$import sys", *train.get("imports", ())]))
    return {"imports": None, CODE_KEY: None} | train | {"imports": imports, CODE_KEY: FIND_CODE_EXPRESSION}


def read_requirements() -> list[str]:
    """Return a packed bundle's requirements, with the bounds that `pyproject.toml` sets on MONAI and PyTorch."""
    if SHIPPED_BUNDLES_DIRECTORY.parent == PACKAGE_DIRECTORY:  # Installed from a wheel.
        dependencies = requires("kidneyseg") or []
    else:
        project = tomllib.loads((PACKAGE_DIRECTORY.parent / "pyproject.toml").read_text(encoding="utf-8"))["project"]
        dependencies = project["dependencies"]
    return [*(entry for entry in dependencies if re.match("(monai|torch)[<>=]", entry)), *REQUIRED_PACKAGES]


def write_packed_bundle(model: Model, root: Path) -> None:
    """Copy an allowlist of files, which excludes the split, scores, resume state and examples."""
    train = make_config_portable(read_config(model.root / "configs", "train"))
    write_json(root / "configs/train.json", train)
    is_run = (model.root / "run.json").exists()
    generated_names = {"train.json", "inference.json", "evaluate.json", "metadata.json"}
    for path in (model.root / "configs").iterdir():
        if path.name == "logging.conf":
            shutil.copyfile(path, root / "configs" / path.name)
        elif not is_run and path.suffix == ".json" and path.name not in generated_names:
            write_json(root / "configs" / path.name, apply_steps(read_json(path), model.metadata["format_version"]))
    provenance = model.history.provenance.anonymise()
    write_derived_files(root, train, provenance)
    get_weights_path(root).parent.mkdir()
    shutil.copyfile(get_weights_path(model.root), get_weights_path(root))
    write_text(root / CARD_NAME, build_model_card(model.root, model.metadata["description"], provenance))
    write_text(root / "requirements.txt", "".join(f"{requirement}\n" for requirement in read_requirements()))
    copy_code(root)


def pack_bundle(bundle: str | Path, output: Path, archive: bool = True) -> Path:
    """Write `output/<name>/` and, beside it, a zip with its checksum."""
    model = Model(bundle)
    model.load()  # Fails if the weights do not match their config.
    root = output / model.root.resolve().name
    archive_path = output / f"{root.name}.zip"
    for path in (root, archive_path):
        if path.exists():
            raise InputError(f"{path} exists. Remove it, or choose another --output.")
    output.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=output) as directory:
        write_packed_bundle(model, Path(directory) / root.name)
        if archive:
            Path(shutil.make_archive(str(Path(directory) / "archive"), "zip", directory, root.name)).replace(
                archive_path
            )
            write_text(
                output / f"{archive_path.name}.sha256", f"{compute_checksum([archive_path])}  {archive_path.name}\n"
            )
        (Path(directory) / root.name).replace(root)
    return root
