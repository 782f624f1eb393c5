"""Reconciling masks that label only the kidneys with the KiTS23 convention."""

from custom_nets.ct.segmentation.resampling import FAT_HU
from custom_nets.transforms.ct.augmentation.base import CropBatch, RandCropTransformd

FLUID_RANGE_HU = (-25.0, 45.0)


class IgnoreUnlabelledClassesd(RandCropTransformd):
    """In a volume without a cyst label, fluid in or beside a kidney is no evidence against a cyst.

    A volume without any mass label may come from an organ atlas, whose contours are tighter and include sinus fat.
    There, fat is removed from the label, and the pixels just outside it are ignored in `boundary_prob` of the crops.
    """

    def __init__(self, prob: float = 1.0, boundary_prob: float = 0.5) -> None:
        super().__init__(prob)
        self.boundary_prob = boundary_prob

    def augment(self, crops: CropBatch) -> None:
        smooth, is_kidney = crops.blur(crops.hu, 1.0), crops.kidney > 0.5
        is_fluid = (smooth > FLUID_RANGE_HU[0]) & (smooth < FLUID_RANGE_HU[1]) & (crops.dilate(is_kidney, 5) > 0)
        near_fluid = crops.dilate(crops.erode(is_fluid, 1.6), 3.2) > 0
        crops.ignore(2, near_fluid & ~crops.tensors["labels_cysts"])
        is_atlas = ~crops.tensors["labels_masses"]
        boundary = ((crops.dilate(is_kidney, 1.6) > 0) | near_fluid) & ~is_kidney
        crops.ignore(0, boundary & is_atlas & crops.sample_bernoulli(self.boundary_prob))
        crops.kidney = crops.kidney * ~(is_atlas & (crops.hu < FAT_HU))
