"""The unoptimised reference for a CT, on every slice: python -m tools.benchmarks.reference_ct SCAN MASK."""

import sys

import nibabel as nib
import numpy as np
import torch
from torch.nn import functional

from custom_nets.bundle.model import Model
from custom_nets.ct.segmentation.resampling import apply_window
from custom_nets.io.grid import create_grid
from tools.benchmarks.reference_networks import create_reference_network

if __name__ == "__main__":
    model, image = Model("pst_unet_kits19"), nib.load(sys.argv[1])
    network, grid = (
        create_reference_network(model.pipeline.network).cpu().eval(),
        create_grid(image.shape, image.affine),
    )
    slices = torch.from_numpy(apply_window(grid.to_canonical(np.asarray(image.dataobj))).copy())[:, None]
    field = np.array(slices.shape[2:]) * grid.canonical_spacing_mm[1:] / model.config["pixel_mm"]
    size = (32 * np.rint(field / 32)).astype(int).tolist()
    masks = []
    with torch.no_grad():
        for batch in slices.split(4):
            logits = network(functional.interpolate(batch, size, mode="area"))
            inside = functional.interpolate(logits, batch.shape[2:], mode="bilinear") > 0
            masks.append(inside[:, 0].byte() + inside[:, :2].all(dim=1))
    nib.save(nib.Nifti1Image(grid.to_native(torch.cat(masks).numpy()), image.affine), sys.argv[2])
