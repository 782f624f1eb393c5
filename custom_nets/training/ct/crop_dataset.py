"""Training crops from CT, stratified into empty, kidney and tumour slices."""

import math
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from tqdm import tqdm

from custom_nets.cases.case import Case
from custom_nets.errors import InputError
from custom_nets.training.ct.crop_sampling import (
    NARROW_FIELD_MM,
    resample_planes,
    sample_crop_offsets_mm,
    sample_narrow_field,
    sample_point,
)
from custom_nets.training.ct.lesion_patches import extract_tumour_patch
from custom_nets.training.ct.pseudo_labels import CLASS_BITS, PseudoLabels
from custom_nets.training.ct.slice_cache import CachedScan, SliceCache
from custom_nets.training.random_dataset import RandomSampleDataset, Sample

NEAR_KIDNEY_MM = 60.0
HARD_NEGATIVE_PROBABILITY = 0.6  # That a crop returns to where its slice had a false positive.
NARROW_FIELD_PROBABILITY = 0.45
CODES = np.arange(256)
# From a label byte to the fractions of the three regions, and to whether each is ignored.
REGION_TABLES = 255 * np.uint8([CODES & CLASS_BITS > 0, CODES & CLASS_BITS == 2, CODES & CLASS_BITS == 3])
IGNORE_TABLES = 255 * np.uint8([CODES & bit > 0 for bit in (4, 8, 16)])


@dataclass(frozen=True)
class SliceSource:
    scan: CachedScan
    index: int
    patient: str
    is_labelled: bool
    labels_cysts: bool
    """False for a volume without any, which may be from a data set that counts them as kidney."""
    labels_masses: bool


class CTCropDataset(RandomSampleDataset):
    """Yields the dictionaries that `transforms.ct.augmentation.base` describes.

    Their `slice_index`, `crop_row` and `crop_column` locate a crop for hard negative mining.

    Args:
        crop_sizes: (rows, columns) or (slices, rows, columns). Each batch takes one, and a size larger than the first
            makes the batch smaller in proportion.
        slice_probabilities: Of empty, kidney and tumour slices.
        whole_scan_weight: Favours a volume's slices over single ones, as only volumes show poles, hips and bladder.
        coarse_probability: That a batch is at `coarse_scale`, as the coarse pass of inference is.
        unlabelled_cases: Each with its class. Once they have pseudo-labels, they give `unlabelled_fraction` of crops.
    """

    def __init__(
        self,
        cache_dir: str,
        pixel_mm: float,
        crop_sizes: Sequence[Sequence[int]],
        slice_probabilities: Sequence[float] = (0.22, 0.3, 0.48),
        rotation_deg: float = 20.0,
        whole_scan_weight: float = 1.0,
        coarse_probability: float = 0.0,
        coarse_scale: float = 1.0,
        unlabelled_cases: Sequence[tuple[Case, str | None]] = (),
        unlabelled_fraction: float = 0.25,
        **common: Any,
    ) -> None:
        super().__init__(**common)
        self.cache_dir, self.pixel_mm, self.crop_sizes = Path(cache_dir), pixel_mm, crop_sizes
        self.slice_probabilities, self.rotation_deg = slice_probabilities, rotation_deg
        self.whole_scan_weight = whole_scan_weight
        self.coarse_probability, self.coarse_scale = coarse_probability, coarse_scale
        self.unlabelled_cases, self.unlabelled_fraction = unlabelled_cases, unlabelled_fraction
        self.pseudo_labels: dict[Path, PseudoLabels] = {}
        """By the path of the cached scan."""
        self.hard_negatives: dict[int, Sequence[float]] = {}
        """By slice index: the extra sampling weight, and the row and column of the crop that earned it."""

    def load_cases(self) -> None:
        cache, cases = (
            SliceCache(self.cache_dir, self.deterministic),
            [*self.cases, *(case for case, _ in self.unlabelled_cases)],
        )
        with ThreadPoolExecutor(4) as pool:
            scans = list(
                tqdm(pool.map(cache.load_scan, cases), "Caching slices", len(cases), unit="case", disable=None)
            )
        self.unlabelled_scans = scans[len(self.cases) :]
        self.slices: list[SliceSource] = []
        for case, scan in zip(cases, scans, strict=True):
            _, has_tumour, has_cyst = np.any(scan.class_areas_mm2, axis=0).tolist()
            is_complete = len(scan.positions_mm) == 1 or not case.label
            flags = (bool(case.label), is_complete or has_cyst, is_complete or has_cyst or has_tumour)
            self.slices += [SliceSource(scan, index, case.patient, *flags) for index in range(len(scan.positions_mm))]
        if not any(np.any(scan.class_areas_mm2) for scan in scans):
            raise InputError("Every training mask is empty, so there is nothing to learn.")
        if len(self.crop_sizes[0]) == 3 and not any(source.index for source in self.slices):
            raise InputError("A 3D network needs volumes, and these cases are single slices.")
        self.scans = scans
        self.patch_sources = [source for source in self.slices if source.scan.tumours[source.index]]
        counts = Counter(source.patient for source in self.patch_sources)
        self.patch_distribution = np.cumsum([counts[source.patient] ** -0.7 for source in self.patch_sources])
        self.update_distribution()

    def update_distribution(self) -> None:
        """Recompute each slice's probability from its label, its pseudo-label and `hard_negatives`."""
        weights, strata = np.concatenate([self.weigh_slices(scan) for scan in self.scans], axis=1)
        is_unlabelled = np.array([not source.is_labelled for source in self.slices])
        strata = strata.astype(int) + 3 * is_unlabelled
        # A patient's weight grows with the root of their slice count, as neighbouring slices are much alike.
        keys = [(source.patient, stratum) for source, stratum in zip(self.slices, strata.tolist(), strict=True)]
        counts = Counter(keys)
        weights /= np.sqrt([counts[key] for key in keys])
        weights[list(self.hard_negatives)] *= [1 + entry[0] for entry in self.hard_negatives.values()]
        totals = np.bincount(strata, weights, minlength=6)
        probabilities = np.concatenate([self.slice_probabilities, np.sqrt(totals[3:])]) * (totals > 0)
        for group, fraction in (
            (probabilities[:3], 1 - self.unlabelled_fraction),
            (probabilities[3:], self.unlabelled_fraction),
        ):
            group *= fraction / max(group.sum(), 1e-9)
        self.distribution = np.cumsum(weights * (probabilities / np.maximum(totals, 1e-9))[strata])

    def weigh_slices(self, scan: CachedScan) -> np.ndarray:
        """Return (2, slices): the weight, and the stratum, which is 0 empty, 1 kidney or 2 tumour."""
        pseudo_labels = self.pseudo_labels.get(scan.path)
        areas_mm2 = np.array((pseudo_labels or scan).class_areas_mm2)
        has_kidney, tumour_mm2, positions_mm = areas_mm2.any(axis=1), areas_mm2[:, 1], np.array(scan.positions_mm)
        is_near = (abs(positions_mm[:, None] - positions_mm[has_kidney]) < NEAR_KIDNEY_MM).any(axis=1)
        weights = np.where(is_near, 3.0, 1.0) * np.where(areas_mm2[:, 2] > 0, 2, 1)
        weights *= self.whole_scan_weight if len(positions_mm) > 1 else 1
        # Small tumours are the hard ones. One in a wide field offsets data sets of crops that all show a tumour.
        tumour_weights = np.clip(np.maximum(tumour_mm2 / 1000, 1e-3) ** -0.3, 0.6, 1.8)
        weights *= np.where(tumour_mm2 > 0, tumour_weights * (2 if scan.field_mm > NARROW_FIELD_MM[1] else 1), 1)
        if pseudo_labels or scan in self.unlabelled_scans:
            weights *= pseudo_labels.is_usable if pseudo_labels else 0
        return np.array([weights, has_kidney.astype(int) + (tumour_mm2 > 0)])

    def generate_samples(self, rng: np.random.Generator, count: int) -> list[Sample]:
        size = self.crop_sizes[int(rng.integers(len(self.crop_sizes)))]
        pixel_mm = self.pixel_mm / (self.coarse_scale if rng.random() < self.coarse_probability else 1)
        count = min(count, max(2, round(count * math.prod(self.crop_sizes[0]) / math.prod(size))))
        return [
            self.sample_crop(sample_index(self.distribution, rng), rng, size, pixel_mm) | self.sample_tumour_patch(rng)
            for _ in range(count)
        ]

    def sample_crop(self, slice_index: int, rng: np.random.Generator, size: Sequence[int], pixel_mm: float) -> Sample:
        """Beyond the scan's ends the crop is black."""
        source, (depth, rows, columns) = self.slices[slice_index], (1, *size)[-3:]
        intensity, codes = np.asarray(source.scan.open_slices()).swapaxes(0, 1)
        if not source.is_labelled:
            codes = np.load(self.pseudo_labels[source.scan.path].path, mmap_mode="r")
        shape, spacing_mm = np.array(intensity.shape[1:]), np.array(source.scan.pixel_mm)
        # Many tumour slices have a narrow field of view, which must therefore not predict a tumour.
        is_narrowed = not source.scan.class_areas_mm2[source.index][1] and rng.random() < NARROW_FIELD_PROBABILITY
        box = sample_narrow_field(rng, shape, spacing_mm) if is_narrowed else (slice(0, None),) * 2
        origin, first = np.array([axis.start for axis in box]), source.index - int(rng.integers(depth))

        def read_planes(index: int, tables: np.ndarray) -> np.ndarray:
            image, code = intensity[index % len(codes), *box], np.asarray(codes[index % len(codes), *box])
            planes = cv2.merge([image, *(cv2.LUT(code, table) for table in tables)])
            return planes if 0 <= index < len(codes) else 0 * planes

        stack = [read_planes(index, REGION_TABLES) for index in range(first, first + depth)]
        point = origin + sample_point(stack[source.index - first], rng)
        if slice_index in self.hard_negatives and rng.random() < HARD_NEGATIVE_PROBABILITY:
            point = np.array(self.hard_negatives[slice_index][1:])
        # Wide crops show the whole body, as at inference. Narrow ones show their point anywhere.
        extent = np.array([rows, columns]) * pixel_mm / spacing_mm
        centring = np.clip(extent / shape, 0, 1) ** 2
        centre = point + rng.uniform(-0.3, 0.3, 2) * extent * (1.2 - centring)
        centre += centring * (shape / 2 - centre) - origin
        coordinates = sample_crop_offsets_mm(rng, rows, columns, pixel_mm, self.rotation_deg)
        coordinates /= spacing_mm[:, None, None]
        coordinates += centre[:, None, None]
        planes = resample_planes(stack, coordinates).reshape(4, *size)
        loss_mask = np.ones_like(planes[1:])
        if not source.is_labelled:
            stack = [read_planes(index, IGNORE_TABLES) for index in range(first, first + depth)]
            loss_mask -= resample_planes(stack, coordinates)[1:].reshape(3, *size)
        return {
            "image": planes[:1],
            "label": planes[1:],
            "loss_mask": loss_mask,
            "pixel_mm": pixel_mm,
            "labels_cysts": np.full((1, 1, 1), source.labels_cysts),
            "labels_masses": np.full((1, 1, 1), source.labels_masses),
            "slice_index": slice_index,
            "crop_row": point[0],
            "crop_column": point[1],
        }

    def sample_tumour_patch(self, rng: np.random.Generator) -> Sample:
        if not self.patch_sources:
            return extract_tumour_patch()
        return load_tumour_patch(self.patch_sources[sample_index(self.patch_distribution, rng)])

    def finalise_sample(self, sample: Sample) -> Sample:
        """In narrow types, which halve the traffic to the device."""
        return sample | {
            "image": np.asarray(sample["image"]).clip(0, 1).astype(np.float16),
            "label": np.asarray(sample["label"]).astype(np.float16),
            "loss_mask": np.asarray(sample["loss_mask"]) > 0.5,
        }


@lru_cache(maxsize=4096)
def load_tumour_patch(source: SliceSource) -> Sample:
    return extract_tumour_patch(np.asarray(source.scan.open_slices()[source.index]), source.scan.tumours[source.index])


def sample_index(cumulative_weights: np.ndarray, rng: np.random.Generator) -> int:
    return int(np.searchsorted(cumulative_weights, (1 - rng.random()) * cumulative_weights[-1]))
