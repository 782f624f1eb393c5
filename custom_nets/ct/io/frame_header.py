"""Uniform access to the attributes of a classic CT slice and of an Enhanced CT frame."""

from dataclasses import dataclass

import numpy as np
from pydicom.dataset import Dataset

from custom_nets.io.dicom import get_first_item, get_tag_number, get_tag_values

MAX_INDEX = 10_000


@dataclass(frozen=True)
class FrameHeader:
    dataset: Dataset
    shared: Dataset
    per_frame: Dataset
    """This frame's functional groups. Like `shared`, it is empty for a classic slice."""

    def get_group(self, keyword: str) -> Dataset:
        """Return the item of the functional group `keyword`, or the top-level data set if there is none."""
        groups = (self.per_frame, self.shared)
        return next((get_first_item(group, keyword) for group in groups if keyword in group), self.dataset)

    def get_plane(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the position and the direction cosines. An absent attribute gives an empty array."""
        position = get_tag_values(self.get_group("PlanePositionSequence"), "ImagePositionPatient")
        cosines = get_tag_values(self.get_group("PlaneOrientationSequence"), "ImageOrientationPatient")
        return np.array(position, float), np.array(cosines, float)

    def get_acquisition_index(self) -> float:
        """Return a number that differs between time points, acquisitions and stacks, like Acquisition Number."""
        content, index = self.get_group("FrameContentSequence"), 0.0
        for keyword in ("TemporalPositionIndex", "FrameAcquisitionNumber", "StackID"):
            index = index * MAX_INDEX + (get_tag_number(content, keyword) or 0)
        return index


def list_frame_headers(dataset: Dataset) -> list[FrameHeader]:
    shared = get_first_item(dataset, "SharedFunctionalGroupsSequence")
    per_frame_groups = get_tag_values(dataset, "PerFrameFunctionalGroupsSequence") or [Dataset()]
    return [FrameHeader(dataset, shared, per_frame) for per_frame in per_frame_groups]
