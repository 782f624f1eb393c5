"""How many simulated studies of other organs get a split: python -m tools.measure_other_organs."""

from collections import Counter

from tqdm import trange

from custom_nets.bundle.evaluate import FIRST_NEW_SEED
from custom_nets.bundle.model import Model
from custom_nets.nm.renogram import measure_renogram
from custom_nets.nm.simulation.other_organs import ORGANS, simulate_non_renal_study

STUDY_COUNT = 100


def main() -> None:
    model, split_counts = Model("tamunet_spect"), Counter()
    for number in trange(STUDY_COUNT, disable=None):
        study = simulate_non_renal_study(FIRST_NEW_SEED + number, organ := ORGANS[number % len(ORGANS)])
        split_counts[organ] += (
            measure_renogram(study, model.predict_mask(study)).split_function_percent.left is not None
        )
    print(
        f"Of {STUDY_COUNT} simulated studies of other organs, without a header, these got a split: {dict(split_counts)}"
    )


if __name__ == "__main__":
    main()
