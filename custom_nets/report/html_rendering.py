"""Rendering a template to one self-contained page. Every value is escaped."""

import base64
import hashlib
import io
from pathlib import Path
from typing import TYPE_CHECKING, Any

import cv2
import jinja2
import numpy as np
from PIL import Image

from custom_nets import __version__
from custom_nets.io.atomic_files import write_text

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def encode_png_uri(rgb: np.ndarray) -> str:
    return "data:image/png;base64," + base64.b64encode(cv2.imencode(".png", rgb[..., ::-1])[1].tobytes()).decode()


def encode_jpeg_uri(rgb: np.ndarray) -> str:
    options = [cv2.IMWRITE_JPEG_QUALITY, 80, cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444]
    encoded = cv2.imencode(".jpg", cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR), options)[1]
    return "data:image/jpeg;base64," + base64.b64encode(encoded.tobytes()).decode()


def encode_animation_uri(frames: list[np.ndarray]) -> str:
    first, *rest = map(Image.fromarray, frames)
    first.save(buffer := io.BytesIO(), "WEBP", save_all=True, append_images=rest, duration=200, quality=60, method=0)
    return "data:image/webp;base64," + base64.b64encode(buffer.getvalue()).decode()


def hash_script(script: str) -> str:
    """Return the hash that allows `script` in a Content Security Policy."""
    return "sha256-" + base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()


def format_number(value: float | None, digits: int = 1) -> str:
    return "–" if value is None else f"{value:z.{digits}f}"


TEMPLATE_DIRECTORY = Path(__file__).with_name("templates")
TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader([TEMPLATE_DIRECTORY, TEMPLATE_DIRECTORY.parents[1]]),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
)
TEMPLATES.filters |= {
    "png_uri": encode_png_uri,
    "jpeg_uri": encode_jpeg_uri,
    "script_hash": hash_script,
    "figure": format_number,
}
TEMPLATES.filters["film_uri"] = encode_animation_uri


def write_page(path: Path, template: str, **values: Any) -> None:
    write_text(path, TEMPLATES.get_template(template).render(version=__version__, **values))


def encode_svg_uri(chart: Figure) -> str:
    from matplotlib import rc_context

    buffer = io.BytesIO()
    with rc_context({"svg.hashsalt": "kidneyseg"}):  # The same result gives the same bytes.
        chart.savefig(buffer, format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(buffer.getvalue()).decode()


def is_generated_page(path: Path) -> bool:
    return b"<p>kidneyseg " in path.read_bytes()


def format_estimate(estimate: dict) -> str:
    interval = estimate["interval_95"]
    return format_number(estimate["value"], 3) + (
        f" (95% interval {interval[0]:.3f} to {interval[1]:.3f})" if interval else ""
    )
