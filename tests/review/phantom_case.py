"""The CT of the page tests. Indices are in display orientation: from the head, the front and the patient's right."""

from functools import cache

import nibabel as nib
import numpy as np

from tests.builders import make_torso_nifti

SPACING_MM = (4.0, 2.0, 2.0)
KIDNEY, TUMOUR, CYST = 1, 2, 3
LEFT_TUMOUR, LARGE_CYST, SMALL_CYST, CANDIDATE = (15, 74, 114), (11, 74, 44), (15, 74, 44), (20, 74, 44)
STORED_AXES = "ASL"
"""No axis is stored as it is displayed, so that an error in the mapping changes other voxels."""


def reorient_image(image, axes):
    orientations = nib.orientations
    return image.as_reoriented(
        orientations.ornt_transform(nib.io_orientation(image.affine), orientations.axcodes2ornt(axes))
    )


def read_displayed_mask(case_directory):
    return np.asarray(reorient_image(nib.load(case_directory / "mask.nii.gz"), "IPL").dataobj)


def select_sphere(shape, centre, radius_mm):
    return np.linalg.norm((np.moveaxis(np.indices(shape), 0, -1) - centre) * SPACING_MM, axis=-1) < radius_mm


@cache
def create_torso_images():
    return [reorient_image(image, "IPL") for image in make_torso_nifti(SPACING_MM[::-1])]


@cache
def create_phantom():
    """Return HU and labels. The right kidney has two cysts, and a lesion that is labelled as kidney."""
    hu, labels = (np.array(image.dataobj) for image in create_torso_images())
    for centre, radius_mm, value_hu, label in (
        (LARGE_CYST, 7, 5, CYST),
        (SMALL_CYST, 5, 5, CYST),
        (CANDIDATE, 9, 70, KIDNEY),
    ):
        sphere = select_sphere(hu.shape, centre, radius_mm)
        hu[sphere], labels[sphere] = value_hu, label
    return hu, labels


def to_nifti(array):
    return reorient_image(nib.Nifti1Image(array, create_torso_images()[0].affine), STORED_AXES)
