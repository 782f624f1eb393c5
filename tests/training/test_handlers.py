import torch

from tests.builders import write_kits_dataset
from tests.bundle_runner import TINY_PST, train_bundle


def test_batch_statistics_are_frozen_in_the_last_quarter_of_the_epochs(tmp_path):
    dataset_directory = write_kits_dataset(tmp_path / "kits", 3)
    settings = TINY_PST | {"dataset_dir": dataset_directory, "validation_share": 0, "epochs": 4}
    state = torch.load(train_bundle("pst_unet_kits19", tmp_path / "runs", **settings) / "models/model.pt")
    steps_per_epoch = settings["samples_per_epoch"] // settings["batch_size"]
    assert {int(count) for key, count in state.items() if key.endswith("num_batches_tracked")} == {3 * steps_per_epoch}
