"""PNG and JPEG files."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from custom_nets.errors import InputError
from custom_nets.io.atomic_files import wrap_read_errors, write_atomically
from custom_nets.io.size_limits import check_size

# Background, then the classes. The colours are distinguishable for colour-blind readers.
PALETTE = ((0, 0, 0), (0, 158, 255), (255, 140, 0), (60, 230, 150))
MAX_COLOURED_FRACTION = 0.02


def is_raster_image(path: Path) -> bool:
    return path.suffix.lower() in (".png", ".jpg", ".jpeg")


def open_raster_image(path: Path) -> Image.Image:
    with wrap_read_errors(path, "an image"):
        with Image.open(path) as image:
            check_size(path, image.size)
            image.verify()  # Decoding alone ignores a PNG's checksums.
        with Image.open(path) as image:
            return ImageOps.exif_transpose(image)


def convert_to_rgb(image: Image.Image) -> np.ndarray:
    """(rows, columns, 3), with transparent pixels black."""
    black = Image.new("RGBA", image.size, "black")
    return np.asarray(Image.alpha_composite(black, image.convert("RGBA")))[..., :3]


def read_greyscale_image(path: Path) -> np.ndarray:
    """(rows, columns) of uint8, or of wider integers if the file has 16 bits."""
    image = open_raster_image(path)
    if image.mode == "L" or image.mode.startswith("I"):
        return np.asarray(image)
    rgb = convert_to_rgb(image)
    if (np.ptp(rgb, axis=2) > 24).mean() > MAX_COLOURED_FRACTION:
        raise InputError(f"{path} is in colour, so its values are unknown. Export it in grey, or use the DICOM file.")
    return rgb.mean(axis=2).round().astype(np.uint8)


def write_greyscale_image(path: Path, image: np.ndarray) -> None:
    """Scaled so that the brightest pixel is white."""
    scaled = np.clip(image, 0, None) * (255 / max(float(image.max()), 1e-9))
    with write_atomically(path) as partial:
        Image.fromarray(scaled.round().astype(np.uint8)).save(partial)


def write_palette_mask(path: Path, mask: np.ndarray) -> None:
    image = Image.fromarray(np.ascontiguousarray(mask, dtype=np.uint8))
    image.putpalette([level for colour in PALETTE for level in colour])
    with write_atomically(path) as partial:
        image.save(partial)
