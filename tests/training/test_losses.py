import pytest
import torch
from monai.losses import DeepSupervisionLoss
from monai.transforms import OneOf, RandAxisFlipd, RandSpatialCropSamplesd
from torch.nn import functional

from custom_nets.training.loss_mask import compose_with_loss_mask, mask_ignored_logits
from custom_nets.training.losses import StructureLoss
from custom_nets.transforms import RandMirrord


def test_structure_loss_equals_its_formula():
    torch.manual_seed(0)
    logits, label = torch.randn(2, 3, 2, 40, 48), (torch.rand(2, 2, 40, 48) > 0.7).float()
    weight = 1 + 5 * (functional.avg_pool2d(label, 31, 1, 15) - label).abs()
    expected = 0
    for head_weight, head in zip((0.6, 0.2, 0.2), logits.unbind(1), strict=True):
        entropy = (weight * functional.binary_cross_entropy_with_logits(head, label, reduction="none")).sum((2, 3))
        intersection, total = (
            (weight * head.sigmoid() * label).sum((2, 3)),
            (weight * (head.sigmoid() + label)).sum((2, 3)),
        )
        expected += (
            head_weight * (entropy / weight.sum((2, 3)) + 1 - (intersection + 1) / (total - intersection + 1)).mean()
        )
    torch.testing.assert_close(
        DeepSupervisionLoss(StructureLoss(), weights=[0.6, 0.2, 0.2])(logits.unbind(1), label), expected
    )


def test_a_missed_small_lesion_counts_beside_a_large_one_that_was_found():
    label = torch.zeros(2, 1, 64, 64)
    label[0, :, :50, :50], label[1, :, :4, :4] = 1, 1
    missed = 12 * (label * torch.tensor([1.0, 0]).view(2, 1, 1, 1) - 0.5)
    pooled, per_image = (StructureLoss(pool_batch=True, per_image_weight=weight) for weight in (0, 1))
    gains = [float(loss(missed, label) - loss(12 * (label - 0.5), label)) for loss in (pooled, per_image)]
    assert gains[1] > gains[0] + 0.2


def test_ignored_pixels_give_no_gradient():
    torch.manual_seed(0)
    logits, (label, noise) = torch.randn(2, 3, 8, 8, requires_grad=True), torch.rand(2, 2, 3, 8, 8)
    is_ignored = noise < 0.5
    StructureLoss()(mask_ignored_logits(logits, is_ignored), label * ~is_ignored).backward()
    assert torch.equal(logits.grad == 0, is_ignored)


@pytest.mark.parametrize(
    "transform",
    [OneOf([RandAxisFlipd(["image", "label"], prob=1)]), RandSpatialCropSamplesd(["image", "label"], (4, 4), 2)],
)
def test_loss_mask_follows_a_stock_transform_of_the_label(transform):
    label = torch.rand(3, 8, 8, generator=torch.Generator().manual_seed(0))
    compose = compose_with_loss_mask([transform], channel_axis=0).set_random_state(0)
    for result in compose([{"image": label[:1], "label": label, "loss_mask": label}]):
        for sample in result if isinstance(result, list) else [result]:
            assert not torch.equal(sample["label"], label)
            torch.testing.assert_close(sample["loss_mask"], sample["label"])


def test_mirroring_swaps_the_left_and_right_labels():
    label = torch.tensor([[[1.0, 1, 0, 0]], [[0, 0, 0, 1]]])
    mirrored = RandMirrord(prob=1)({"image": torch.tensor([[[5.0, 5, 0, 9]]]), "label": label})
    assert mirrored["image"].tolist() == [[[9, 0, 5, 5]]]
    assert mirrored["label"].tolist() == [[[1, 0, 0, 0]], [[0, 0, 1, 1]]]
