"""The model card's segmentation scores, on new simulated patients: python -m tools.measure_scintigraphy [BUNDLE]."""

import sys

import numpy as np
from tqdm import tqdm

from custom_nets.analysis.overlap_metrics import compute_confusion_matrix
from custom_nets.bundle.evaluate import FIRST_NEW_SEED
from custom_nets.bundle.model import Model
from custom_nets.cases.metric_accumulator import MetricAccumulator
from custom_nets.jobs.metric_reporting import format_scores
from custom_nets.nm.modality import SCINTIGRAPHY
from custom_nets.nm.simulation.study import simulate_study

PATIENT_COUNT = 500


def main(bundle: str = "tamunet_spect") -> None:
    model, entries = Model(bundle), []
    for number in tqdm(range(PATIENT_COUNT), disable=None):
        simulated = simulate_study(FIRST_NEW_SEED + number)
        mask, ground_truth = model.predict_mask(simulated.study), simulated.ground_truth
        uptakes = [uptake for uptake in ground_truth["uptake_over_trunk"].values() if uptake]
        entries.append((np.mean(uptakes), str(number), simulated.mask, mask))
    entries.sort(key=lambda entry: entry[0])
    for title, subset in (
        ("simulated", entries),
        ("simulated, the fifth with the poorest function", entries[: PATIENT_COUNT // 5]),
    ):
        accumulator = MetricAccumulator(SCINTIGRAPHY, title)
        for _, *pair in subset:
            accumulator.entries.append((pair[0], pair[0], compute_confusion_matrix(*pair[1:], classes=3)))
        print(format_scores(accumulator.compute_scores()))


if __name__ == "__main__":
    main(*sys.argv[1:])
