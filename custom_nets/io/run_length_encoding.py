"""Masks as flat lists of a start, a length and a value for each run, in the order of their last axis."""

from typing import Any

import numpy as np

from custom_nets.errors import InputError


def encode_rle(mask: np.ndarray) -> list[int]:
    """`mask` is (slices, rows, columns), or one plane."""
    runs = []
    planes = mask.reshape(1, *mask.shape) if mask.ndim == 2 else mask
    for index in np.flatnonzero(planes.any(axis=(1, 2))):
        flat = planes[index].ravel()
        starts = np.concatenate([[0], np.flatnonzero(flat[1:] != flat[:-1]) + 1])
        plane_runs = np.column_stack([starts + index * flat.size, np.diff(starts, append=flat.size), flat[starts]])
        runs.append(plane_runs[plane_runs[:, 2] > 0])
    return np.concatenate(runs).ravel().tolist() if runs else []


def decode_rle(mask: np.ndarray, runs: Any, max_value: int = 1) -> np.ndarray:
    """Write `runs` into `mask`, which may be a transposed or flipped view."""
    if not isinstance(runs, list) or len(runs) % 3 or not all(type(item) is int and 0 <= item < 2**32 for item in runs):
        raise InputError("A run-length encoded mask must be a list of non-negative integer triples.")
    starts, lengths, classes = np.array(runs, dtype=np.int64).reshape(-1, 3).T
    if (starts + lengths > mask.size).any() or lengths.sum() > mask.size or (classes > max_value).any():
        raise InputError(
            f"A run-length encoded mask does not fit the shape {mask.shape} and the classes 0 to {max_value}."
        )
    indices = np.repeat(starts - np.cumsum(lengths) + lengths, lengths) + np.arange(lengths.sum())
    mask[np.unravel_index(indices, mask.shape)] = np.repeat(classes, lengths)
    return mask
