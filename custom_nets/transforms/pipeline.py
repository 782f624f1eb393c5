"""A network with the preprocessing, inferer and postprocessing of its bundle."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import torch
from monai.inferers import Inferer
from monai.transforms import Compose
from torch import nn

from custom_nets.cases.case import Case
from custom_nets.cases.metric_accumulator import MetricAccumulator
from custom_nets.modality_interface import Scan, Segmentation
from custom_nets.transforms.inferer_adapter import adapt_inferer


def apply_transforms(transforms: Iterable[Callable], data: dict[str, Any]) -> dict[str, Any]:
    """Unlike calling a `Compose`, this lets an error through with its own message."""
    for transform in transforms:
        data = transform(data)
    return data


def create_segmentation(data: dict[str, Any]) -> Segmentation:
    """MONAI's postprocessing transforms turn `pred` into a float tensor, so it is converted back."""
    mask = np.asarray(data["pred"][0]).astype(np.uint8, copy=False)
    return Segmentation(mask, data.get("qc_metadata"), probabilities=data.get("probabilities"))


class Pipeline:
    def __init__(
        self,
        network: nn.Module,
        preprocessing: Compose,
        inferer: Inferer,
        postprocessing: Compose,
        device: torch.device | str,
    ) -> None:
        self.network, self.device = network, torch.device(device)
        self.preprocessing, self.inferer, self.postprocessing = preprocessing, adapt_inferer(inferer), postprocessing

    def predict_mask(self, scan: Scan) -> np.ndarray:
        return self.segment_scan(scan).mask

    def segment_scan(self, scan: Scan) -> Segmentation:
        data = apply_transforms(self.preprocessing.transforms, {"scan": scan})
        return create_segmentation(self.segment_preprocessed(data))

    def segment_preprocessed(self, data: dict[str, Any]) -> dict[str, Any]:
        """Return a copy of `data` after the inferer and the postprocessing, with the mask in `pred`."""
        data = dict(data)
        with torch.no_grad():
            data["pred"] = self.inferer(torch.as_tensor(data["image"])[None].to(self.device), self.network.eval())[0]
        return apply_transforms(self.postprocessing.transforms, data)

    def score_cases(self, cases: Iterable[Case], accumulator: MetricAccumulator) -> MetricAccumulator:
        for case in cases:
            scan = case.read()
            accumulator.add_case(case, scan, self.predict_mask(scan))
        return accumulator
