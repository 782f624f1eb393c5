import numpy as np
import pytest
import torch
from monai.data import list_data_collate
from monai.transforms import Compose, RandGaussianNoised

from custom_nets import transforms
from custom_nets.ct.segmentation.resampling import denormalise_to_hu, normalise_hu
from custom_nets.training.ct.lesion_patches import describe_tumour, extract_tumour_patch

ROWS, COLUMNS = 1.6 * np.indices((80, 80))
RADIUS_MM = np.hypot(ROWS - 64, COLUMNS - 48)
KIDNEY, SINUS = (RADIUS_MM < 29) & (RADIUS_MM >= 9), RADIUS_MM < 9
BONE, STOMACH = np.hypot(ROWS - 96, COLUMNS - 108) < 11, np.hypot(ROWS - 20, COLUMNS - 104) < 16
CROP_COUNT = 12


def make_crop(labels_cysts=True, labels_masses=True):
    hu = np.select([KIDNEY, SINUS, BONE, STOMACH], [180, 20, 304, 10], -79).astype(np.float32)
    label = np.stack([KIDNEY, 0 * KIDNEY, 0 * KIDNEY]).astype(np.float32)
    source = np.where(RADIUS_MM < 15, np.reshape([100, 2], (2, 1, 1)), np.reshape([170, 1], (2, 1, 1))).astype(np.uint8)
    return extract_tumour_patch(source, describe_tumour(*source, 1.6)) | {
        "image": normalise_hu(hu)[None],
        "label": label,
        "loss_mask": np.ones_like(label),
        "pixel_mm": 1.6,
        "labels_cysts": np.full((1, 1, 1), labels_cysts),
        "labels_masses": np.full((1, 1, 1), labels_masses),
    }


def augment_batch(transform, crop=None):
    """Return HU, label and loss mask of CROP_COUNT copies of `crop`."""
    result = transform.set_random_state(0)(list_data_collate([crop or make_crop()] * CROP_COUNT))
    return denormalise_to_hu(result["image"][:, 0].numpy()), result["label"].numpy(), result["loss_mask"].numpy() > 0


TRANSFORM_NAMES = [name for name in transforms.__all__ if "ct.augmentation" in getattr(transforms, name).__module__]


@pytest.mark.parametrize("name", TRANSFORM_NAMES)
def test_augmentation_is_seeded_and_leaves_its_input_unchanged(name):
    batch, transform = list_data_collate([make_crop(False, False)] * 4), getattr(transforms, name)(prob=1.0)
    original = {key: tensor.clone() for key, tensor in batch.items()}
    first, second = (transform.set_random_state(3)(batch) for _ in range(2))
    torch.testing.assert_close(first, second, rtol=0, atol=0)
    torch.testing.assert_close(batch, original, rtol=0, atol=0)
    assert not all(torch.equal(first[key], original[key]) for key in original)


def test_prob_applies_to_each_crop_of_a_batch():
    hu = augment_batch(transforms.RandUnenhancedd(prob=0.5))[0]
    assert 2 < (hu[:, KIDNEY].mean(axis=1) < 100).sum() < CROP_COUNT - 2


@pytest.mark.parametrize(
    ("transform", "channel", "expected_hu"),
    [(transforms.RandPasteTumourd(1), 1, (40, 110)), (transforms.RandDrawCystd(1), 2, (-10, 80))],
)
def test_synthetic_lesion_is_labelled_where_it_shows(transform, channel, expected_hu):
    for hu, label, _ in zip(*augment_batch(transform), strict=True):
        lesion = label[channel] > 0.9
        assert expected_hu[0] < np.median(hu[lesion]) < expected_hu[1]
        assert not label[3 - channel].any()
        assert (label[0] >= label[channel]).all()
        assert not (lesion & BONE).any()


def test_no_tumour_is_pasted_into_an_unenhanced_kidney():
    crop = make_crop()
    crop["image"][0, KIDNEY] = normalise_hu(np.array(35))
    assert not augment_batch(transforms.RandPasteTumourd(1), crop)[1][:, 1].any()


def test_removing_contrast_preserves_the_kidney_edge_and_bone():
    crop = make_crop()
    crop["image"][0, RADIUS_MM < 34] = normalise_hu(np.interp(RADIUS_MM, [28, 30], [180, -79]))[RADIUS_MM < 34]
    for hu in augment_batch(transforms.RandUnenhancedd(), crop)[0]:
        kidney_hu = hu[KIDNEY & (RADIUS_MM < 26)].mean()
        assert 18 < kidney_hu < 48
        assert np.median(hu[BONE]) > 290
        area_mm2 = 1.6**2 * ((hu > (kidney_hu - 79) / 2) & (RADIUS_MM < 34)).sum()
        assert area_mm2 == pytest.approx(np.pi * 29**2, rel=0.04)


def test_small_tumour_is_ignored_without_contrast():
    crop, tumour = make_crop(), np.hypot(ROWS - 64, COLUMNS - 28) < 6
    crop["label"][1, tumour] = 1
    loss_mask = augment_batch(transforms.RandUnenhancedd(), crop)[2]
    assert not loss_mask[:, 1, tumour].any()
    assert loss_mask[:, 0].all()


def test_excreted_contrast_appears_only_in_the_sinus():
    hu = augment_batch(transforms.RandLatePhased(urine_prob=1))[0].max(axis=0)
    assert (hu[SINUS] > 290).mean() > 0.5
    assert hu[(RADIUS_MM > 14) & ~BONE].max() < 250


def test_oral_contrast_fills_the_stomach_and_not_the_sinus():
    added_hu = augment_batch(transforms.RandFillOrgand())[0] - denormalise_to_hu(make_crop()["image"][0])
    assert added_hu[:, STOMACH].mean() > 25
    assert np.abs(added_hu[:, RADIUS_MM < 29]).max() < 0.01


@pytest.mark.parametrize("labels_cysts", [False, True])
def test_fluid_in_a_kidney_is_ignored_only_where_cysts_are_not_labelled(labels_cysts):
    crop = make_crop(labels_cysts)
    crop["label"][0, SINUS] = 1
    loss_mask = augment_batch(transforms.IgnoreUnlabelledClassesd(), crop)[2]
    assert loss_mask[:, :2].all()
    assert loss_mask[:, 2, RADIUS_MM > 16].all()
    assert loss_mask[:, 2, RADIUS_MM < 7].any() == labels_cysts


def test_augmentation_accepts_a_single_crop_after_a_stock_transform():
    noise = RandGaussianNoised("image", prob=1, std=20 / 383, sample_std=False)
    image = Compose([noise, transforms.RandEnhancementd()]).set_random_state(0)(make_crop())["image"][0]
    assert denormalise_to_hu(image.numpy())[STOMACH].std() == pytest.approx(20, rel=0.25)
