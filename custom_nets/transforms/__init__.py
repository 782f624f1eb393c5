"""MONAI adapters over `ct` and `nm`: the one path from a file to its mask."""

from custom_nets.transforms.ct.augmentation.acquisition import RandScannerd
from custom_nets.transforms.ct.augmentation.contrast_phase import (
    RandEnhancementd,
    RandFadeContrastd,
    RandLatePhased,
    RandUnenhancedd,
)
from custom_nets.transforms.ct.augmentation.fluid import RandAddFluidd, RandFillOrgand
from custom_nets.transforms.ct.augmentation.label_conventions import IgnoreUnlabelledClassesd
from custom_nets.transforms.ct.augmentation.lesion_synthesis import RandDrawCystd, RandPasteTumourd
from custom_nets.transforms.ct.inferer import CTSliceInferer
from custom_nets.transforms.ct.slices import AxialSlicesd, CTMaskd, NetworkSlicesd
from custom_nets.transforms.inferer import PlaneInferer, VolumeInferer
from custom_nets.transforms.load import LoadScand
from custom_nets.transforms.monai_label_output import MonaiLabelOutputd
from custom_nets.transforms.nm.planar import (
    Denoised,
    KeyFramesd,
    NormaliseCountsd,
    PlanarMaskd,
    RandMirrord,
    ResizeToSquared,
)
from custom_nets.transforms.pipeline import Pipeline

__all__ = [
    "AxialSlicesd",
    "CTMaskd",
    "CTSliceInferer",
    "Denoised",
    "IgnoreUnlabelledClassesd",
    "KeyFramesd",
    "LoadScand",
    "MonaiLabelOutputd",
    "NetworkSlicesd",
    "NormaliseCountsd",
    "Pipeline",
    "PlanarMaskd",
    "PlaneInferer",
    "RandAddFluidd",
    "RandDrawCystd",
    "RandEnhancementd",
    "RandFadeContrastd",
    "RandFillOrgand",
    "RandLatePhased",
    "RandMirrord",
    "RandPasteTumourd",
    "RandScannerd",
    "RandUnenhancedd",
    "ResizeToSquared",
    "VolumeInferer",
]
