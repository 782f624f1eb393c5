import pickle
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from monai.transforms import Compose
from torch.utils.data import default_collate

from custom_nets.training import CTCropDataset, HardNegativeMiner, PatientSplit
from custom_nets.transforms import AxialSlicesd, LoadScand
from tests.builders import write_kits_dataset


@pytest.fixture(scope="module")
def load_dataset(tmp_path_factory):
    directory, steps = tmp_path_factory.mktemp("crops"), [LoadScand("ct"), AxialSlicesd(3)]
    data = PatientSplit(modality="ct", dataset_dir=str(write_kits_dataset(directory / "kits", 4))).get_data_list(
        "train"
    )
    common = {"transform": Compose(steps), "deterministic_transforms": steps, "samples_per_epoch": 99, "seed": 0}

    def load_dataset(**settings):
        dataset = CTCropDataset(str(directory / "cache"), crop_sizes=[[32, 32]], data=data, **common, **settings)
        dataset.load_cases()
        return dataset

    return load_dataset


def test_slices_are_cached_once(load_dataset):
    first, second = (
        {path: path.stat().st_mtime_ns for path in load_dataset(pixel_mm=4).cache_dir.iterdir()} for _ in range(2)
    )
    assert first
    assert first == second


def test_strata_are_sampled_with_their_probabilities(load_dataset):
    dataset = load_dataset(pixel_mm=4, slice_probabilities=(0.1, 0.2, 0.7))
    areas_mm2 = np.array([source.scan.class_areas_mm2[source.index] for source in dataset.slices])
    strata = areas_mm2.any(axis=1).astype(int) + (areas_mm2[:, 1] > 0)
    probabilities = np.diff(dataset.distribution, prepend=0) / dataset.distribution[-1]
    assert np.bincount(strata, probabilities) == pytest.approx([0.1, 0.2, 0.7])


def test_labels_overlay_the_kidney_after_pickling(load_dataset):
    batch = default_collate(pickle.loads(pickle.dumps(load_dataset(pixel_mm=4))).__getitems__(range(40)))
    image, is_kidney = batch["image"].float(), batch["label"][:, :1] > 0.9
    assert image[is_kidney].mean() > 4 * image[~is_kidney].median() + 0.3


def test_mining_samples_a_false_positive_again(load_dataset):
    dataset = load_dataset(pixel_mm=2, slice_probabilities=(1, 0, 0))
    batch, logits, miner = (
        default_collate([dataset[0]]),
        torch.full((1, 3, 32, 32), -9.0),
        HardNegativeMiner(dataset, 1),
    )
    logits[0, 0, :9, :9] = 9
    index, point = int(batch["slice_index"]), (float(batch["crop_row"]), float(batch["crop_column"]))
    initial_probability = np.diff(dataset.distribution, prepend=0)[index]
    step = {"pred": logits, "label": batch["label"].float(), "loss_mask": batch["loss_mask"]}

    miner.record_batch(SimpleNamespace(state=SimpleNamespace(epoch=1, batch=batch), last_step=step))
    miner.merge_batches()
    dataset.update_distribution()

    assert np.diff(dataset.distribution, prepend=0)[index] > 1.5 * initial_probability
    crops = [dataset.sample_crop(index, np.random.default_rng(seed), (32, 32), 2) for seed in range(40)]
    assert np.mean([(crop["crop_row"], crop["crop_column"]) == point for crop in crops]) > 0.45


def test_mining_resumes_from_format_2(load_dataset):
    dataset = load_dataset(pixel_mm=2)
    HardNegativeMiner(dataset, 1).load_state_dict({"repeats": {3: 2.0, 4: 0.0}, "places": {3: [10.0, 20.0]}})
    assert dataset.hard_negatives == {3: [2.0, 10.0, 20.0]}
