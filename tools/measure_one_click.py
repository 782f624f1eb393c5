"""Dice of the review page's one-click tool: python -m tools.measure_one_click DATA_DIRECTORY [--split val]."""

import argparse
import csv
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage, spatial
from skimage.segmentation import flood

from custom_nets.analysis.prompt_regions import Prompt
from custom_nets.bundle.model import Model
from custom_nets.ct.io.masks import read_ct_mask
from custom_nets.ct.io.scan import CTScan, read_ct_raster_image, read_ct_volume
from custom_nets.ct.prompt_segmentation import segment_ct_prompt
from custom_nets.io.metadata_overrides import MetadataOverrides

TUMOUR = 2
MIN_DIAMETER_MM = 5.0
FLOOD_TOLERANCE_HU = 20.0


def create_prompts(tumour: np.ndarray, spacing_mm: np.ndarray, rng: np.random.Generator) -> tuple[Prompt, Prompt]:
    """Return a click at a random voxel of the inner half by depth, and a drag along the longest axial diameter."""
    (box,) = ndimage.find_objects(tumour.view(np.uint8))
    box = tuple(slice(max(span.start - 1, 0), span.stop + 1) for span in box)
    depths_mm = ndimage.distance_transform_edt(tumour[box], spacing_mm)
    click = rng.choice(np.argwhere(depths_mm >= depths_mm.max() / 2)) + [span.start for span in box]
    index = tumour.sum(axis=(1, 2)).argmax()
    edge = np.insert(np.argwhere(tumour[index] & ~ndimage.binary_erosion(tumour[index])), 0, index, axis=1)
    start, end = np.unravel_index(spatial.distance.cdist(edge, edge).argmax(), (len(edge),) * 2)
    return Prompt(click, click, TUMOUR, spacing_mm), Prompt(edge[start], edge[end], TUMOUR, spacing_mm)


def score_tumours(scan: CTScan, labels: np.ndarray, model: Model | None) -> Iterator[dict[str, float]]:
    """Yield each tumour's Dice by method, with the tumours erased from the mask."""
    hu, labels, spacing_mm = *map(scan.grid.to_canonical, (scan.hu, labels)), scan.grid.canonical_spacing_mm
    mask, rng = np.where(labels == TUMOUR, 0, labels), np.random.default_rng(0)
    sources = {"image only": [np.zeros_like(mask)] * 2}
    if model and (get_probabilities := model.segment_scan(scan).probabilities):
        sources["network"] = [scan.grid.to_canonical(level) for level in np.moveaxis(get_probabilities(), -1, 0)]
    smooth = ndimage.gaussian_filter(hu.astype(np.float32), 1.5 / spacing_mm)
    components, count = ndimage.label(labels == TUMOUR)
    for tumour in (components == number for number in range(1, count + 1)):
        click, drag = create_prompts(tumour, spacing_mm, rng)
        if 2 * (drag.radius_mm or 0) < MIN_DIAMETER_MM:
            continue
        regions = {"region growing": flood(smooth, tuple(click.centre), connectivity=1, tolerance=FLOOD_TOLERANCE_HU)}
        times_s = []
        for source, levels in sources.items():
            for gesture, prompt in (("click", click), ("drag", drag)):
                start_s = time.perf_counter()
                regions[f"{gesture}, {source}"] = segment_ct_prompt(hu, mask, levels, prompt)
                times_s.append(time.perf_counter() - start_s)
        scores = {name: 2 * (found & tumour).sum() / (found.sum() + tumour.sum()) for name, found in regions.items()}
        yield scores | {"slowest, s": max(times_s)}


def read_tumour_slices(directory: Path, split: str, step: int) -> Iterator[tuple[CTScan, np.ndarray]]:
    for name in ("kits-slices", "kits-tumour-crops"):
        with (directory / name / "index.csv").open() as table:
            rows = [row for row in csv.DictReader(table) if row["split"] == split]
        for row in rows[::step]:
            labels = np.array(Image.open(directory / name / "labels" / row["file"])).T[..., None]
            if (labels == TUMOUR).any():
                path = directory / name / "images" / row["file"]
                yield read_ct_raster_image(path, MetadataOverrides(pixel_mm=float(row["pixel_mm"]))), labels


def print_means(title: str, rows: list[dict[str, float]]) -> None:
    columns = defaultdict(list)
    for row in rows:
        for name, value in row.items():
            columns[name].append(value)
    print(f"{title}, {len(rows)} tumours:", "; ".join(f"{name} {np.mean(v):.3f}" for name, v in columns.items()))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--split", default="val")
    parser.add_argument("--step", type=int, default=1, help="Use every STEP-th slice.")
    parser.add_argument("--no-network", action="store_true")
    arguments = parser.parse_args()
    ct_model = None if arguments.no_network else Model("pst_unet_kits19")
    volumes = {
        "kits-volume/case_00001/imaging.nii.gz": "segmentation.nii.gz",
        "kits-phases/case_00000/arterial.nii.gz": "arterial_mask.nii.gz",
    }
    for image_name, mask_name in volumes.items() if arguments.split == "val" else ():
        volume = read_ct_volume(image_path := arguments.directory / image_name, MetadataOverrides())
        print_means(
            image_name, list(score_tumours(volume, read_ct_mask(image_path.with_name(mask_name), volume), ct_model))
        )
    slices = read_tumour_slices(arguments.directory, arguments.split, arguments.step)
    print_means(f"{arguments.split} slices", [row for pair in slices for row in score_tumours(*pair, ct_model)])
