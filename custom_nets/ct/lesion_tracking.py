"""Stable lesion IDs. A lesion keeps its ID when the mask is corrected, or its class changes."""

import hashlib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from custom_nets.ct.measurements.lesions import Lesion
from custom_nets.ct.measurements.measure import CTMeasurements
from custom_nets.io.grid import Grid


def assign_lesion_ids(measurements: CTMeasurements, grid: Grid, previous: Mapping[str, Any]) -> CTMeasurements:
    """Return `measurements` with an ID for each lesion. `previous` is the last record of the same scan, or empty."""
    lesions = [*measurements.tumours, *measurements.cysts]
    previous_lesions = [*previous.get("tumours", ()), *previous.get("cysts", ())]
    lesion_ids = match_lesions(lesions, [lesion for lesion in previous_lesions if "voxel" in lesion], grid)
    for index, lesion in enumerate(lesions):
        if index not in lesion_ids:
            used_ids = {*lesion_ids.values(), *(entry["lesion_id"] for entry in previous_lesions)}
            lesion_ids[index] = create_lesion_id(lesion.voxel, used_ids)
    identified = tuple(replace(lesion, lesion_id=lesion_ids[index]) for index, lesion in enumerate(lesions))
    tumour_count = len(measurements.tumours)
    return replace(measurements, tumours=identified[:tumour_count], cysts=identified[tumour_count:])


def match_lesions(lesions: Sequence[Lesion], previous: Sequence[Mapping[str, Any]], grid: Grid) -> dict[int, str]:
    """Return the previous ID by index in `lesions`, for the lesions that have one.

    Two lesions may match if the centre of one is within the radius of the other. The most similar pairs go first.
    """
    if not lesions or not previous:
        return {}
    centres_mm = grid.to_world_mm(np.array([lesion.voxel for lesion in lesions]))
    previous_centres_mm = grid.to_world_mm(np.array([lesion["voxel"] for lesion in previous]))
    distances_mm = np.linalg.norm(centres_mm[:, None] - previous_centres_mm, axis=-1)
    radii_mm = np.array([lesion.longest_diameter_mm for lesion in lesions])[:, None] / 2
    previous_radii_mm = np.array([lesion["longest_diameter_mm"] for lesion in previous]) / 2
    costs_mm = distances_mm + np.abs(radii_mm - previous_radii_mm)
    pairs = np.argwhere(distances_mm <= np.maximum(radii_mm, previous_radii_mm)).tolist()
    lesion_ids: dict[int, str] = {}
    for index, previous_index in sorted(pairs, key=lambda pair: costs_mm[*pair]):
        if (lesion_id := previous[previous_index]["lesion_id"]) not in lesion_ids.values():
            lesion_ids.setdefault(index, lesion_id)
    return lesion_ids


def create_lesion_id(voxel: Sequence[int], used_ids: Collection[str]) -> str:
    """Derive an ID from the lesion's location. A counter would give a deleted lesion's ID, and notes, to another."""
    lesion_id, text = "", ",".join(map(str, voxel))
    while not lesion_id or lesion_id in used_ids:
        lesion_id = "L" + hashlib.sha256((text + lesion_id).encode()).hexdigest()[:6]
    return lesion_id
