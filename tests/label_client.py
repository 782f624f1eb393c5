"""The real MONAI Label server on 127.0.0.1, for tests and benchmarks."""

import json
import site
import socket
import subprocess
import sys
import time
import tomllib
from contextlib import contextmanager
from importlib.metadata import distributions, packages_distributions

import httpx
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from custom_nets.bundle.monai_label_server import SERVER_PACKAGES, WITHOUT_DEPENDENCIES, ensure_server_environment
from custom_nets.bundle.paths import PACKAGE_DIRECTORY


def resolve_requirements(requirements, search_path):
    """Return the names of the distributions that `requirements` install, transitively."""
    pending, visited = [Requirement(text) for text in requirements], set()
    while pending:
        requirement = pending.pop()
        for extra in {"", *requirement.extras}:
            if (key := (canonicalize_name(requirement.name), extra)) in visited:
                continue
            visited.add(key)
            for distribution in distributions(name=requirement.name, path=search_path):
                dependencies = map(Requirement, distribution.requires or [])
                pending += [item for item in dependencies if not item.marker or item.marker.evaluate({"extra": extra})]
    return {name for name, _ in visited}


def hide_undeclared_packages(app_directory, environment):
    """Make the server unable to import any package that only the test install has, as after `pip install .`."""
    ensure_server_environment(environment.resolve())
    project = tomllib.loads((PACKAGE_DIRECTORY.parent / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    search_path = [*map(str, environment.glob("[Ll]ib/**/site-packages")), *site.getsitepackages()]
    declared = resolve_requirements([*project["dependencies"], *SERVER_PACKAGES, "pip"], search_path)
    declared |= {canonicalize_name(Requirement(text).name) for text in WITHOUT_DEPENDENCIES}
    hidden_modules = [
        module
        for module, names in packages_distributions().items()
        if module != PACKAGE_DIRECTORY.name and declared.isdisjoint(map(canonicalize_name, names))
    ]
    app_directory.mkdir(parents=True)  # The server has it on PYTHONPATH.
    source = f"import sys\nsys.modules.update(dict.fromkeys({hidden_modules!r}))\n"
    (app_directory / "sitecustomize.py").write_text(source, encoding="utf-8")


@contextmanager
def start_label_server(directory, environment):
    """`directory` gets the studies, the app and the server's `log`."""
    (directory / "studies").mkdir(parents=True)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    options = ["--workspace", directory, "--environment", environment, "--port", str(port), "--view", "posterior"]
    command = [sys.executable, "-m", "custom_nets", "label", directory / "studies", *options]
    with (
        (directory / "log").open("w") as log,
        subprocess.Popen(command, cwd=PACKAGE_DIRECTORY.parent, stdout=log, stderr=log) as process,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=300, trust_env=False) as client,
    ):
        try:
            for _ in range(600):
                assert process.poll() is None, (directory / "log").read_text()
                try:
                    client.get("/info/")
                    break
                except httpx.ConnectError:
                    time.sleep(1)
            yield client
        finally:
            process.terminate()


def request_mask(client, model, path, **params):
    """The bytes of a .nii.gz file."""
    response = client.post(
        f"/infer/{model}?output=image",
        files={"file": (path.name, path.read_bytes())},
        data={"params": json.dumps(params | {"result_extension": ".nii.gz"})},
    )
    return response.raise_for_status().content
