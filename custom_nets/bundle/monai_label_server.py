"""Starting MONAI Label with our bundles.

MONAI Label cannot be imported with pydicom 3, so it runs in a separate virtual environment. That environment
inherits torch, MONAI and other packages from this one, and its own packages take precedence.
"""

import json
import os
import shutil
import site
import subprocess
import sys
import venv
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

from custom_nets.bundle.migrations.apply import upgrade_bundle
from custom_nets.bundle.pack import pack_bundle
from custom_nets.bundle.paths import copy_code, find_bundle, get_weights_path
from custom_nets.errors import InputError
from custom_nets.io.atomic_files import compute_checksum, read_json, write_json, write_text

SERVER_PACKAGES = (
    "uvicorn fastapi pydantic pydantic-settings python-dotenv python-multipart httpx schedule timeloop expiringdict "
    "expiring_dict cachetools watchdog pynrrd girder-client einops passlib pyjwt bcrypt shapely requests "
    "requests-toolbelt google-auth psutil jsonschema retrying scikit-image setuptools itk torchvision"
).split()
WITHOUT_DEPENDENCIES = (
    "monailabel==0.8.5 pydicom-seg==0.4.1 pydicom==2.4.4 dicomweb-client==0.59.1 pynetdicom==2.1.1 SimpleITK".split()
)


def get_torch_arguments() -> list[str]:
    """Return the pip arguments that select the torchvision build for the installed torch, and keep that torch."""
    torch_version = version("torch")
    build = torch_version.partition("+")[2]  # Such as "cpu" or "cu130". Builds from PyPI have no local version.
    index = ["--extra-index-url", f"https://download.pytorch.org/whl/{build}"] if build else []
    return [f"torch=={torch_version}", *index]


def ensure_server_environment(environment: Path) -> Path:
    """Create the virtual environment unless it is up to date, and return its interpreter."""
    python = environment / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    requirements = [*SERVER_PACKAGES, *get_torch_arguments()]
    stamp, expected_stamp = environment / "installed.txt", " ".join([sys.prefix, *requirements, *WITHOUT_DEPENDENCIES])
    if stamp.exists() and stamp.read_text(encoding="utf-8") == expected_stamp:
        return python
    print(f"Installing MONAI Label in {environment}", flush=True)
    venv.create(environment, with_pip=True, symlinks=os.name != "nt")
    # `addsitedir` also runs our own .pth files. That of setuptools supplies distutils, which MONAI Label imports.
    site_directives = "".join(f"import site; site.addsitedir({directory!r})\n" for directory in site.getsitepackages())
    write_text(next(environment.glob("[Ll]ib/**/site-packages")) / "kidneyseg.pth", site_directives)
    for packages in (requirements, ["--no-deps", *WITHOUT_DEPENDENCIES]):
        if subprocess.run([python, "-m", "pip", "install", "--quiet", *packages], check=False).returncode:
            raise InputError(f"pip could not install MONAI Label in {environment}. Its messages are above.")
    write_text(stamp, expected_stamp)
    return python


def prepare_app(app: Path, environment: Path, bundles: Sequence[str], view: str | None) -> list[str]:
    """Install `bundles` in `app` and return their names. An installed bundle retains its fine-tuned weights."""
    shutil.copytree(environment / "monailabel/sample-apps/monaibundle", app, dirs_exist_ok=True)
    names = []
    for bundle in bundles:
        root = app / "model" / find_bundle(bundle).resolve().name
        if not root.exists():
            pack_bundle(bundle, root.parent, archive=False)
        elif compute_checksum([get_weights_path(root)]) != compute_checksum([get_weights_path(find_bundle(bundle))]):
            print(f"{root.name}: using the weights in {root}, which differ from the original's.", flush=True)
        upgrade_bundle(root)
        copy_code(root)  # The first copy to be imported serves all bundles, so the copies must be identical.
        for name in ("train.json", "inference.json"):
            write_json(root / "configs" / name, read_json(root / "configs" / name) | {"view": view})
        names.append(root.name)
    return names


def run_label_server(
    studies: Path, workspace: Path, environment: Path, bundles: Sequence[str], view: str | None, port: int
) -> None:
    """Replace this process with the server, so that signals reach the server directly."""
    if not studies.is_dir():
        raise InputError(f"The studies directory {studies} does not exist.")
    environment, app = environment.resolve(), workspace.resolve() / "app"
    python = ensure_server_environment(environment)
    names = prepare_app(app, environment, bundles, view)
    for directory in ("lib", "logs", "bin"):
        (app / directory).mkdir(exist_ok=True)
    # `monailabel start_server` fails if origins are set, and without them any web page may read the studies.
    command = [str(python), "-m", "uvicorn", "monailabel.app:app", "--host", "127.0.0.1", "--port", str(port)]
    settings = {
        "PATH": f"{python.parent}{os.pathsep}{os.environ.get('PATH', '')}",
        "PYTHONPATH": str(app),
        "MONAI_LABEL_APP_DIR": str(app),
        "MONAI_LABEL_STUDIES": str(studies.resolve()),
        "MONAI_LABEL_APP_CONF": json.dumps({"models": ",".join(names), "zoo_source": "ngc", "sam2": "false"}),
        "MONAI_LABEL_SERVER_PORT": str(port),
        "MONAI_LABEL_CORS_ORIGINS": json.dumps([f"http://127.0.0.1:{port}"]),
        "MONAI_LABEL_TRACKING_ENABLED": "false",
    }
    os.chdir(app)
    print(f"Starting MONAI Label at http://127.0.0.1:{port}", flush=True)
    os.execve(python, command, os.environ | settings)
