"""Reading masks: label maps, 3D Slicer segmentations, PNG images and LabelMe files."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from custom_nets.errors import InputError
from custom_nets.io import nifti, raster_images
from custom_nets.io.atomic_files import read_json, wrap_read_errors
from custom_nets.io.grid import Grid
from custom_nets.io.itk_formats import ItkVolume, read_itk_volume
from custom_nets.io.label_map import LABEL_TOLERANCE, LabelMap
from custom_nets.io.size_limits import MAX_VOXELS, check_size
from custom_nets.io.slicer_segmentation import parse_segments
from custom_nets.io.volumes import get_scalar_values, is_volume, read_volume


@dataclass(frozen=True)
class Classes:
    names: tuple[str, ...]
    """From class 0, the background."""
    name_patterns: tuple[str, ...]
    """From class 1, a regular expression for its names in LabelMe and 3D Slicer, as lower-case words."""
    label_map: LabelMap | None = None
    """For masks whose values are not these class indices."""


def is_mask_file(path: Path) -> bool:
    return path.suffix.lower() in (".png", ".json") or is_volume(path)


def convert_to_classes(values: np.ndarray, path: Path, classes: Classes) -> np.ndarray:
    """Return class indices from `values`, which are class indices or the grey levels 0, 128 and 255."""
    if classes.label_map:
        return classes.label_map.apply(values, path)
    if values.min() > -LABEL_TOLERANCE and values.max() < len(classes.names) - 1 + LABEL_TOLERANCE:
        indices = (np.rint(values) if values.dtype.kind == "f" else values).astype(np.uint8)
        if values.dtype.kind != "f" or np.abs(values - indices).max() < LABEL_TOLERANCE:
            return indices
    unique_values = np.unique(values).tolist()
    # Black and white alone could be one class or both.
    if set(unique_values) <= {0, 127, 128, 255} and {127, 128} & set(unique_values):
        return ((values > 0).astype(np.uint8) + (values == 255)).astype(np.uint8)
    value_list = ", ".join(f"{value:g}" for value in unique_values[:12]) + (", ..." if len(unique_values) > 12 else "")
    class_list = ", ".join(f"{number} ({name})" for number, name in enumerate(classes.names))
    raise InputError(f"{path} contains the values {value_list}. A mask has {class_list}, or 0, 128, 255.")


def read_raster_mask(path: Path, classes: Classes) -> np.ndarray:
    image = raster_images.open_raster_image(path)
    if image.mode == "L" or image.mode.startswith("I") or (classes.label_map and image.mode == "P"):
        return convert_to_classes(np.asarray(image), path, classes)
    rgb = raster_images.convert_to_rgb(image)
    # Editors reorder palettes, so the colours of PALETTE and grey levels take precedence over indices.
    palette = raster_images.PALETTE[: len(classes.names)]
    matches = [(rgb == colour).all(axis=2) for colour in palette]
    if np.any(matches, axis=0).all() and (image.mode != "P" or rgb.any()):
        return np.argmax(matches, axis=0).astype(np.uint8)
    if not np.ptp(rgb, axis=2).any() and rgb.any():
        return convert_to_classes(rgb[..., 0], path, classes)
    if image.mode == "P":
        return convert_to_classes(np.asarray(image), path, classes)
    colours = [tuple(colour) for colour in np.unique(rgb.reshape(-1, 3), axis=0)[:8].tolist()]
    raise InputError(f"{path} contains the colours {colours}. Use grey 0, 128 and 255, or exactly {palette}.")


def read_labelme(path: Path, classes: Classes) -> np.ndarray:
    content = read_json(path)
    with wrap_read_errors(path, "a LabelMe file"):
        size = (int(content["imageWidth"]), int(content["imageHeight"]))
        check_size(path, size)
        mask = Image.new("L", size)
        shapes = [(parse_class_name(str(shape["label"]), path, classes), shape) for shape in content["shapes"]]
        for class_index, shape in sorted(shapes, key=lambda entry: entry[0]):
            draw_shape(ImageDraw.Draw(mask), shape, class_index, path)
    return np.array(mask)


def match_class_name(name: str, classes: Classes) -> int | None:
    """Return the index of the one class whose pattern matches `name`, or None."""
    words = re.sub(r"[\W_]+", " ", name.lower()).strip()
    indices = [index for index, pattern in enumerate(classes.name_patterns, start=1) if re.fullmatch(pattern, words)]
    return indices[0] if len(indices) == 1 else None


def parse_class_name(name: str, path: Path, classes: Classes) -> int:
    if (index := match_class_name(name, classes)) is None:
        choices = " or ".join(f"'{class_name}'" for class_name in classes.names[1:])
        raise InputError(f"{path} has the label '{name}'. Rename it to {choices}, or remove it.")
    return index


def convert_segments(volume: ItkVolume, path: Path, classes: Classes) -> np.ndarray:
    """Return class indices by segment name. A default name, such as Segment_2, gives the class of that number.

    Where segments overlap, class 1 is overwritten by the others, and a larger one by a smaller one.
    """
    with wrap_read_errors(path, "a 3D Slicer segmentation"):
        segments = parse_segments(volume.metadata)
        if not segments:
            return convert_to_classes(get_scalar_values(volume, path), path, classes)
        entries = [
            (parse_class_name(re.sub(r"^(Segment|Label)_", "", segment.name), path, classes), voxel_count, segment)
            for segment in segments
            if (voxel_count := np.count_nonzero(volume.layers[segment.layer] == segment.label_value))
        ]
    if sum(voxel_count for _, voxel_count, _ in entries) != np.count_nonzero(volume.layers):
        raise InputError(f"{path} has label values that its header assigns to no segment. Save it again in Slicer.")
    mask = np.zeros(volume.layers.shape[1:], np.uint8, order="F")
    for index, _, segment in sorted(entries, key=lambda entry: (entry[0] != 1, -entry[1])):
        mask[volume.layers[segment.layer] == segment.label_value] = index
    return mask


def draw_shape(draw: ImageDraw.ImageDraw, shape: dict, class_index: int, path: Path) -> None:
    points = np.array(shape["points"], dtype=float)
    if not np.isfinite(points).all():
        raise InputError(f"{path} has a point that is not a number in the shape '{shape['label']}'.")
    kind = shape.get("shape_type") or "polygon"
    if kind == "polygon":
        draw.polygon(points.ravel().tolist(), fill=class_index)
    elif kind == "rectangle":
        draw.rectangle([*points.min(axis=0), *points.max(axis=0)], fill=class_index)
    elif kind == "circle":
        radius = np.linalg.norm(points[1] - points[0])
        draw.ellipse([*(points[0] - radius), *(points[0] + radius)], fill=class_index)
    else:
        raise InputError(f"{path} has a shape of the kind '{kind}'. Use polygons, rectangles or circles.")


def read_classes(path: Path, classes: Classes, orientation: str | None = None) -> tuple[np.ndarray, Grid | None]:
    """Return the mask of a volume file with its grid, or a 2D mask as (rows, columns) with None."""
    if not is_volume(path):
        return (read_labelme if path.suffix.lower() == ".json" else read_raster_mask)(path, classes), None
    if path.suffix.lower() == ".nrrd":
        volume = read_itk_volume(path, MAX_VOXELS)
        mask, header = convert_segments(volume, path, classes), volume.header
    else:
        values, header = read_volume(path)
        mask = convert_to_classes(values, path, classes)
    return mask, Grid(shape=mask.shape, affine=nifti.get_affine_mm(header, path, orientation), header=header)


def check_shape(mask: np.ndarray, expected_shape: tuple[int, ...], path: Path) -> None:
    if mask.shape != expected_shape:
        sizes = ["x".join(map(str, shape)) for shape in (mask.shape, expected_shape)]
        raise InputError(f"{path} lies on another grid than its image: {sizes[0]} pixels, against {sizes[1]}.")


def check_comparable(label: np.ndarray, prediction: np.ndarray, label_path: Path, prediction_path: Path) -> None:
    if label.shape != prediction.shape:
        raise InputError(
            f"A case lies on two grids: {prediction_path} is {prediction.shape} and {label_path} is {label.shape}."
        )
