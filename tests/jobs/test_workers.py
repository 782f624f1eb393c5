"""A cohort gives the same results however it is distributed."""

import subprocess
import sys
from types import SimpleNamespace

import pytest

from custom_nets.bundle.paths import PACKAGE_DIRECTORY
from custom_nets.io.csv_tables import read_table
from custom_nets.jobs import workers
from custom_nets.nm.simulation.export import save_study
from custom_nets.nm.simulation.study import simulate_study


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    directory = tmp_path_factory.mktemp("cohort")
    for seed in range(4):
        save_study(simulate_study(seed, name="paper", matrix=64, transplant=False), directory / f"study{seed}")
    (directory / "broken.nii").write_text("not a scan")
    return directory


def read_outcomes(output):
    rows = read_table(output / "results.csv", "case")
    return {row["case"]: row.get("error") or float(row["split_function_percent_left"]) for row in rows}


def test_workers_and_simultaneous_shards_give_the_results_of_one_process(cohort, tmp_path, kidneyseg):
    assert kidneyseg("renogram", cohort, "-o", tmp_path / "one", "--workers", 1, "--exact")[0] == 1
    command = [sys.executable, "-m", "custom_nets", "renogram", cohort, "-o", tmp_path / "shared", "--exact"]
    shards = [
        subprocess.Popen([*command, "--shard", f"{number}/2", "--workers", str(number)], cwd=PACKAGE_DIRECTORY.parent)
        for number in (1, 2)
    ]
    assert [shard.wait() for shard in shards] == [1, 0]
    expected = read_outcomes(tmp_path / "one")
    assert len(set(expected.values())) > 3
    assert read_outcomes(tmp_path / "shared") == pytest.approx(expected)
    assert all(name in (tmp_path / "shared/index.html").read_text(encoding="utf-8") for name in expected)


@pytest.mark.parametrize("shard", ["0/2", "3/2", "2", "a/b"])
def test_a_bad_shard_is_refused(cohort, tmp_path, kidneyseg, shard):
    exit_code, console_text = kidneyseg("renogram", cohort, "-o", tmp_path / "out", "--shard", shard)
    assert exit_code == 1
    assert "K from 1 to N" in console_text
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("cases", "cores", "free_gb", "expected"), [(20, 4, 64, 4), (20, 64, 7, 2), (20, 4, 1, 1), (2, 4, 64, 1)]
)
def test_workers_fit_the_cores_and_the_memory(monkeypatch, cases, cores, free_gb, expected):
    monkeypatch.setattr(workers.joblib, "cpu_count", lambda: cores)
    monkeypatch.setattr(workers.psutil, "virtual_memory", lambda: SimpleNamespace(available=free_gb * 1e9))
    assert workers.choose_worker_count([None] * cases, SimpleNamespace(overwrite=True)) == expected


def test_a_worker_exits_when_its_parent_has_ended():
    script = (
        "import sys, time; from custom_nets.jobs.workers import *; exit_with_process(int(sys.argv[1])); time.sleep(90)"
    )
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as parent:
        worker = subprocess.Popen(
            [sys.executable, "-c", script, str(parent.pid)], cwd=PACKAGE_DIRECTORY.parent, stderr=subprocess.PIPE
        )
        parent.kill()
    assert worker.communicate()[1] == b""
    assert worker.returncode == 1
