import numpy as np
import pytest

from custom_nets.nm.simulation.export import save_study
from custom_nets.nm.simulation.study import simulate_study
from tests.builders import find_dicom_errors, read_scan


def test_a_seed_gives_one_study():
    first, again, other = (simulate_study(seed, matrix=64).study.frames for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_patients_vary_and_left_is_the_patients_left():
    studies = [simulate_study(seed, name="static", matrix=64, transplant=False) for seed in range(60)]
    masks = [simulated.study.to_canonical(simulated.mask) for simulated in studies]
    both = [mask for mask in masks if mask.max() == 2 and (mask == 1).any()]
    assert 30 < len(both) < 55
    assert all(np.nonzero(mask == 1)[1].mean() < np.nonzero(mask == 2)[1].mean() for mask in both)
    for simulated in studies:
        for name in ("activity_share_percent", "detected_share_percent"):
            percents = simulated.ground_truth[name]
            assert sum(percents.values()) == pytest.approx(100)
            assert (percents["left"] > 0) == (simulated.mask == 1).any()


@pytest.mark.parametrize("protocol", ["paper", "static"])
def test_the_dicom_is_valid_and_reads_back(tmp_path, protocol):
    simulated = simulate_study(3, name=protocol, matrix=64, two_heads=True)
    path = save_study(simulated, tmp_path / "study")
    study = read_scan(path, view=simulated.study.view)
    assert np.array_equal(study.frames, simulated.study.frames)
    assert np.array_equal(study.opposite.frames, simulated.study.opposite.frames)
    assert np.array_equal(study.starts_s, simulated.study.starts_s)
    assert study.metadata.tracer == simulated.protocol.tracer
    assert find_dicom_errors(path) == []
