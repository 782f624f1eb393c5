"""The translation from a data set's label values to class indices."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from custom_nets.errors import InputError

LABEL_TOLERANCE = 0.02  # Labels that were saved as floats come back quantised by scl_slope.
MAX_LABEL_VALUE = 65535


@dataclass(frozen=True)
class LabelMap:
    class_indices: tuple[tuple[int, int], ...]
    """Pairs of a label value and its class index."""
    declared_in: Path | None = None
    """The file that lists every valid value. If None, a value that is not listed is background."""

    def apply(self, values: np.ndarray, path: Path) -> np.ndarray:
        """Return the class indices for `values`, which were read from the mask file `path`."""
        integers = np.rint(values) if values.dtype.kind == "f" else values
        is_integral = integers is values or np.abs(values - integers).max() < LABEL_TOLERANCE
        if not (is_integral and integers.min() >= 0 and integers.max() <= MAX_LABEL_VALUE):
            raise InputError(f"{path} is no label image: its values must be integers from 0 to {MAX_LABEL_VALUE}.")
        table = np.full(MAX_LABEL_VALUE + 1, -1 if self.declared_in else 0, np.int8)
        for value, class_index in ((0, 0), *self.class_indices):
            table[value] = class_index
        mask = table[integers.astype(np.uint16)]
        if mask.min() < 0:
            raise InputError(f"{path} has the label {integers[mask < 0][0]:g}, which {self.declared_in} does not list.")
        return mask.view(np.uint8)
