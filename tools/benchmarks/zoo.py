"""The Zoo reference: python -m tools.benchmarks.zoo SCAN DIRECTORY.

The MONAI zoo's whole-body CT bundle at its fast setting, from MONAI's parts and with random weights.
"""

import sys

import torch
from monai import transforms
from monai.inferers import sliding_window_inference
from monai.networks.nets import SegResNet

if __name__ == "__main__":
    preprocessing = transforms.Compose(
        [
            transforms.LoadImaged("image", ensure_channel_first=True),
            transforms.Orientationd("image", axcodes="RAS"),
            transforms.Spacingd("image", pixdim=(3.0, 3.0, 3.0)),
            transforms.NormalizeIntensityd("image", nonzero=True),
            transforms.ScaleIntensityd("image", minv=-1.0, maxv=1.0),
        ]
    )
    data = preprocessing({"image": sys.argv[1]})
    network = SegResNet(3, 32, 1, 105, blocks_down=(1, 2, 2, 4)).eval()
    with torch.no_grad():
        logits = sliding_window_inference(data["image"][None], (96, 96, 96), 1, network, overlap=0.25)
    data["pred"] = transforms.AsDiscrete(argmax=True)(logits[0])
    data = transforms.Invertd("pred", preprocessing, orig_keys="image", nearest_interp=True)(data)
    transforms.SaveImaged("pred", output_dir=sys.argv[2], output_dtype="uint8", resample=False)(data)
