import numpy as np
import pytest
import torch
from monai.data import MetaTensor

from custom_nets.ct.segmentation.coarse_to_fine import COARSE_STEP_MM, CoarsePass, CoarseToFineSearch
from custom_nets.ct.segmentation.components import ConfidenceThresholds
from custom_nets.ct.segmentation.postprocessing import postprocess_logits
from custom_nets.ct.segmentation.resampling import SliceLayout, select_spaced_indices
from custom_nets.transforms import CTSliceInferer

SHAPE, SPACING_MM = (110, 70, 100), np.array([4.0, 3, 3])
POINTS_MM = np.moveaxis(np.indices(SHAPE), 0, -1) * SPACING_MM
KIDNEY_RADII, RIGHT, LEFT = (55, 25, 28), (330, 130, 80), (330, 130, 220)
THRESHOLDS = ConfidenceThresholds(kidney=2, tumour=3, cyst=0.5)


def make_layout(positions_mm, size=SHAPE[1:], pixel_mm=SPACING_MM[1], body_pixels=5000):
    return SliceLayout(
        positions_mm=positions_mm,
        size=size,
        box=(slice(0, size[0]), slice(0, size[1])),
        pixel_mm=pixel_mm,
        size_multiple=8,
        body_pixels=np.full(len(positions_mm), body_pixels),
    )


LAYOUT = make_layout(SPACING_MM[0] * np.arange(SHAPE[0]))


class Phantom:
    """A network's logits for a trunk, as ellipsoids."""

    def __init__(self, *kidney_centres_mm, region_count=3, kidney_hu=150):
        self.logits, self.hu = np.full((region_count, *SHAPE), -9.0), np.full(SHAPE, -70.0)
        for centre_mm in kidney_centres_mm:
            self.add_ellipsoid(centre_mm, KIDNEY_RADII, hu=kidney_hu)

    def add_ellipsoid(self, centre_mm, radii_mm, hu=150, logit=9, **mass_logits):
        inside = np.linalg.norm((POINTS_MM - centre_mm) / radii_mm, axis=-1) < 1
        self.logits[0, inside], self.hu[inside] = logit, hu
        for name, value in mass_logits.items():
            self.logits[{"tumour": 1, "cyst": 2}[name], inside] = value
        return inside

    def postprocess(self, thresholds=THRESHOLDS):
        logits, rejected = postprocess_logits(self.logits, self.hu, LAYOUT, thresholds)
        classes = np.where(logits[1:].max(axis=0) > 0, 2 + logits[1:].argmax(axis=0), 1) * (logits[0] > 0)
        return classes, rejected


@pytest.mark.parametrize(
    ("other_centres_mm", "centre_mm", "radii_mm", "logit"),
    [
        pytest.param([], LEFT, KIDNEY_RADII, 9, id="solitary"),
        pytest.param([RIGHT], LEFT, (20, 12, 12), 4, id="atrophic"),
        pytest.param([RIGHT], (150, 100, 160), (35, 30, 45), 8, id="pelvic"),
        pytest.param([RIGHT, LEFT], (140, 60, 80), KIDNEY_RADII, 8, id="graft"),
        pytest.param([RIGHT, LEFT], (300, 110, 150), (15, 15, 70), 8, id="horseshoe"),
        pytest.param([], (436, 130, 220), (20, 25, 28), 9, id="truncated pole"),
    ],
)
def test_postprocess_logits_retains_every_kind_of_kidney(other_centres_mm, centre_mm, radii_mm, logit):
    phantom = Phantom(*other_centres_mm)
    phantom.add_ellipsoid(centre_mm, radii_mm, logit=logit)
    classes, rejected = phantom.postprocess()
    assert np.array_equal(classes > 0, phantom.logits[0] > 0)
    assert rejected == []


@pytest.mark.parametrize(
    ("centre_mm", "radii_mm", "options", "expected_code"),
    [
        ((40, 120, 40), (35, 25, 25), {"hu": 300}, "high_attenuation"),
        ((60, 90, 150), (35, 30, 35), {"hu": 10, "cyst": 5}, "isolated_mass"),
        ((220, 60, 220), (22, 20, 20), {}, "extrarenal"),
        ((330, 50, 230), (35, 20, 20), {"logit": 5}, "extrarenal"),
        ((220, 60, 150), (10, 30, 30), {}, "implausible_shape"),
        ((200, 60, 150), KIDNEY_RADII, {"logit": 1}, "low_confidence"),
        ((120, 105, 150), (40, 100, 140), {}, "too_large"),
    ],
)
def test_postprocess_logits_rejects_another_organ(centre_mm, radii_mm, options, expected_code):
    phantom = Phantom(RIGHT, LEFT)
    kidneys = phantom.logits[0] > 0
    organ = phantom.add_ellipsoid(centre_mm, radii_mm, **options)
    classes, (rejected,) = phantom.postprocess()
    assert np.array_equal(classes > 0, kidneys)
    assert (rejected.kind, rejected.reason_code) == ("kidney", expected_code)
    assert organ[rejected.component.centre]


@pytest.mark.parametrize(
    ("radii_mm", "options", "kidney_hu", "expected_class", "expected_rejections"),
    [
        (10, {"hu": 80, "tumour": 6}, 150, 2, []),
        (10, {"hu": 10, "cyst": 6}, 150, 3, []),
        (12, {"hu": 10, "tumour": 6}, 150, 3, [("tumour", "fluid_attenuation")]),
        (12, {"hu": 25, "tumour": 6}, 35, 2, []),
        (12, {"hu": 8, "cyst": 6}, 35, 3, []),
        (12, {"hu": 18, "cyst": 6}, 25, 1, [("cyst", "isodense")]),
        (10, {"hu": 80, "tumour": 1}, 150, 1, [("tumour", "low_confidence")]),
        ((2.5, 20, 20), {"hu": 80, "tumour": 6}, 150, 1, [("tumour", "flat")]),
        (2.5, {"hu": 80, "tumour": 6}, 150, 1, []),
    ],
)
def test_postprocess_logits_classifies_a_mass(radii_mm, options, kidney_hu, expected_class, expected_rejections):
    phantom = Phantom(RIGHT, LEFT, kidney_hu=kidney_hu)
    mass = phantom.add_ellipsoid((332, 129, 219), radii_mm, **options)
    classes, rejected = phantom.postprocess()
    assert set(classes[mass]) == {expected_class}
    assert set(classes[~mass]) == {0, 1}
    assert [(entry.kind, entry.reason_code) for entry in rejected] == expected_rejections


def test_default_thresholds_accept_a_network_with_small_logits():
    phantom = Phantom(RIGHT)
    mass = phantom.add_ellipsoid(RIGHT, 12, hu=80, tumour=6)
    phantom.logits /= 10
    assert set(phantom.postprocess(ConfidenceThresholds())[0][mass]) == {2}


def test_fluid_mass_with_a_solid_part_stays_a_tumour():
    phantom = Phantom(RIGHT, LEFT)
    mass = phantom.add_ellipsoid(LEFT, 22, hu=12, tumour=6)
    phantom.add_ellipsoid(np.add(LEFT, [0, 8, 0]), 10, hu=90, tumour=6)
    assert set(phantom.postprocess()[0][mass]) == {2}


def test_two_class_weights_count_a_cyst_as_kidney():
    phantom = Phantom(RIGHT, LEFT, region_count=2)
    phantom.add_ellipsoid(LEFT, 12, hu=10, tumour=6)
    assert np.array_equal(phantom.postprocess()[0], phantom.logits[0] > 0)


def test_single_slice_is_exempt_from_the_rules_on_height():
    phantom = Phantom(RIGHT, LEFT)
    logits, hu = phantom.logits[:, 82:83], phantom.hu[82:83]
    result, _ = postprocess_logits(logits, hu, make_layout(np.zeros(1)), THRESHOLDS)
    assert (logits[0] > 0).any()
    assert np.array_equal(result > 0, logits > 0)


def test_coarse_pass_is_compared_only_where_there_is_kidney():
    fine, coarse = np.full((2, 3, 20, 40), -9.0)
    fine[1, 5:15, :10], coarse[1, 5:15, 5:15], coarse[1, 5:15, 30:] = 9, 9, 9
    assert CoarsePass(np.array([0, 1]), coarse[:2]).compute_dice(fine) == 0.5
    assert CoarsePass(np.array([0]), coarse[:1]).compute_dice(fine) is None


@pytest.mark.parametrize("seed", range(25))
def test_search_finds_all_that_postprocessing_retains_wherever_it_lies(seed):
    rng = np.random.default_rng(seed)
    positions_mm = np.cumsum(rng.uniform(0.6, 1, 110)) * rng.choice([3, 5, 10])
    layout = make_layout(positions_mm, (64, 128), 8.0, 8000)
    slices, rows, columns = np.meshgrid(positions_mm, 8.0 * np.arange(64), 8.0 * np.arange(128), indexing="ij")
    image = np.full(slices.shape, -9, dtype=np.float32)
    for _ in range(rng.integers(1, 4)):  # Tilted kidneys of any height, some truncated by the scan's ends.
        level, row, column = rng.uniform(0, [positions_mm[-1], 500, 1000])
        distance = np.hypot(rows - row, columns - column - rng.uniform(-1, 1) * (slices - level))
        image[np.hypot((slices - level) / rng.uniform(18, 60), distance / rng.uniform(20, 120)) < 1] = 9
    pixel_counts = []

    def infer_crops(crops):
        pixel_counts.append(crops.size)
        return np.stack([crops, crops - 18])

    indices = select_spaced_indices(positions_mm, COARSE_STEP_MM)
    search = CoarseToFineSearch(infer_crops, image, layout, min_crop_mm=100, seed_logit=THRESHOLDS.kidney)
    sparse_logits = search.run(CoarsePass(indices, infer_crops(image[indices])[0]), region_count=2)
    actual, expected = (
        postprocess_logits(logits, image, layout, THRESHOLDS)[0][0] > 0
        for logits in (sparse_logits, np.stack([image, image - 18]))
    )
    assert expected.any()
    assert np.array_equal(actual, expected)
    assert sum(pixel_counts) < 0.8 * image.size


@pytest.mark.parametrize(
    ("crop_error", "expects_whole_slices"), [(None, False), ("upper half", True), ("medial half", True)]
)
def test_whole_slices_repair_a_kidney_that_crops_get_wrong(crop_error, expects_whole_slices):
    is_kidney = Phantom(RIGHT).logits[0, :, :64, :96] > 0
    is_missed = {None: False, "upper half": POINTS_MM[..., 0] > RIGHT[0], "medial half": POINTS_MM[..., 2] > RIGHT[2]}
    image = is_kidney * np.where(np.broadcast_to(is_missed[crop_error], SHAPE)[:, :64, :96], 0.6, 1).astype(np.float32)
    layout, whole_slice_counts = make_layout(LAYOUT.positions_mm, (64, 96)), []

    def infer_logits(images):
        is_whole = images.shape[2:] == layout.size
        whole_slice_counts.append(len(images) * is_whole)
        return torch.where(images > (0.3 if is_whole else 0.8), 9.0, -9.0).repeat(1, 2, 1, 1)

    inferer = CTSliceInferer(coarse_scale=1, min_crop_mm=90)
    logits = inferer(MetaTensor(image[None], meta={"layout": layout}), infer_logits)
    assert np.array_equal(logits[0, 0].numpy() > 0, is_kidney)
    assert (sum(whole_slice_counts) > len(logits.meta["coarse_pass"].indices)) == expects_whole_slices
