"""The fraction of slices given a tumour, by class: python -m tools.measure_tumour_detection DIRECTORY.

DIRECTORY has `images/` and an `index.csv` with `file`, `pixel_mm`, `split` and `class`. Training rows are skipped.
"""

import argparse
from collections import defaultdict
from pathlib import Path

from custom_nets import api
from custom_nets.cases.datasets import read_index


def print_detection_rates(directory: Path, bundle: str) -> None:
    detections = defaultdict[str, list[bool]](list)
    for row in read_index(directory):
        if row["split"] != "train":
            result = api.segment(
                directory / "images" / row["file"], bundle=bundle, modality="ct", pixel_mm=row["pixel_mm"]
            )
            detections[row["class"]].append(bool((result.mask == 2).any()))
    for name, values in sorted(detections.items()):
        print(f"{name}: a tumour in {sum(values)} of {len(values)} slices ({sum(values) / len(values):.1%})")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--bundle", default="pst_unet_kits19")
    arguments = parser.parse_args()
    print_detection_rates(arguments.directory, arguments.bundle)
