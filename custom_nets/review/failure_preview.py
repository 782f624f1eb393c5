"""An image of a failed case's input, read without the geometry and the metadata that a case requires."""

from pathlib import Path

import cv2
import numpy as np

from custom_nets.io.dicom import decode_frames, read_dicom
from custom_nets.io.raster_images import is_raster_image, read_greyscale_image
from custom_nets.io.volumes import read_volume
from custom_nets.results.store import Failure

WINDOW_PERCENTILES = (0.5, 99.8)


def render_failure_preview(failure: Failure) -> bytes:
    """Return a PNG of the sum of a scintigraphy study's frames, or of any other scan's middle slice."""
    path = Path(failure.files[len(failure.files) // 2])
    if failure.header_modality:
        frames = decode_frames(read_dicom(path), path)
    elif is_raster_image(path):
        frames = read_greyscale_image(path)[None]
    else:
        frames = read_volume(path)[0].T
    is_scintigraphy = "nm" in (failure.header_modality, failure.overrides.get("modality"))
    image = frames.sum(axis=0, dtype=float) if is_scintigraphy else frames[len(frames) // 2]
    low, high = np.percentile(image, WINDOW_PERCENTILES)
    return cv2.imencode(".png", np.interp(image, (low, high), (0, 255)).astype(np.uint8))[1].tobytes()
