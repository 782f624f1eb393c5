"""Training images for scintigraphy: the key frames of the user's cases, or new simulated anatomies."""

import copy

import numpy as np
from tqdm import tqdm

from custom_nets.cases.simulated import SimulatedCase
from custom_nets.errors import InputError
from custom_nets.nm.io.study import PlanarStudy
from custom_nets.nm.simulation.training_images import sample_training_image
from custom_nets.training.random_dataset import RandomSampleDataset, Sample
from custom_nets.transforms.load import check_no_spatial_transform
from custom_nets.transforms.pipeline import apply_transforms


class PlanarDataset(RandomSampleDataset):
    """If the cases are simulated, each image is of a new patient instead.

    The random transforms get `image` as (1, size, size) in 0-1, and `label` with the left and the right kidney.
    """

    def load_cases(self) -> None:
        self.stored: list[Sample] = []
        real_cases = [case for case in self.cases if not isinstance(case, SimulatedCase)]
        for case in tqdm(real_cases, "Reading cases", disable=None, leave=False):
            data = apply_transforms(self.deterministic, {"case": case})
            check_no_spatial_transform(data["image"])
            self.stored += [{"image": image[None], "label": data["label"]} for image in data["image"]]
        if self.stored and not any(sample["label"].any() for sample in self.stored):
            raise InputError("Every training mask is empty, so there is nothing to learn.")

    def generate_samples(self, rng: np.random.Generator, count: int) -> list[Sample]:
        if self.stored:
            return [copy.deepcopy(self.stored[index]) for index in rng.integers(len(self.stored), size=count)]
        return [self.simulate_sample(rng) for _ in range(count)]

    def simulate_sample(self, rng: np.random.Generator) -> Sample:
        image, coverage = sample_training_image(rng)
        study = PlanarStudy(frames=image[None], view="posterior", left_on_left=True)
        return apply_transforms(self.deterministic, {"scan": study, "label": coverage})

    def finalise_sample(self, sample: Sample) -> Sample:
        image, kidneys = (np.asarray(sample[key], dtype=np.float32) for key in ("image", "label"))
        background = np.maximum(1 - kidneys.sum(axis=0, keepdims=True), 0)
        return {"image": image, "label": np.concatenate([background, kidneys])}
