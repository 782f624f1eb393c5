import os
from pathlib import Path

import pytest

from custom_nets.cli.main import main
from custom_nets.nm.simulation.export import save_study
from custom_nets.nm.simulation.study import simulate_study
from tests.builders import write_kits_dataset
from tests.bundle_runner import TINY_PST, train_bundle


@pytest.fixture(scope="session")
def real_data():
    directory = Path(os.environ.get("KIDNEYSEG_TEST_DATA", "")).resolve()
    if not (directory / "nm-headers").is_dir():
        pytest.skip("KIDNEYSEG_TEST_DATA does not name the directory of real scans, which is not public")
    return directory


@pytest.fixture
def kidneyseg(capsys):
    """Runs the command line, and returns its exit code and its output."""

    def run_command(*arguments):
        with pytest.raises(SystemExit) as exit_info:
            main([str(argument) for argument in arguments])
        return exit_info.value.code, "".join(capsys.readouterr())

    return run_command


@pytest.fixture(scope="session")
def healthy():
    """A simulated MAG3 study with two normal kidneys."""
    return simulate_study(2_000_009, tracer="mag3", name="paper", matrix=128, transplant=False, two_heads=True)


@pytest.fixture(scope="session")
def tiny_ct_run(tmp_path_factory):
    directory = tmp_path_factory.mktemp("tiny_ct")
    return train_bundle("pst_unet_kits19", directory, dataset_dir=write_kits_dataset(directory / "kits", 3), **TINY_PST)


@pytest.fixture
def study_file(healthy, tmp_path):
    return save_study(healthy, tmp_path / "in" / "study")
