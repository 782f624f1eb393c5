"""Size limits, checked before memory is allocated. All are well above the size of real studies."""

import math
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import IO

from custom_nets.errors import InputError

MAX_VOXELS = 1_500_000_000
MAX_AXIS_LENGTH = 8192
MAX_PLANAR_PIXELS = 300_000_000
MAX_FILES = 500_000
MAX_TEXT_BYTES = 100_000_000
MAX_HEADER_BYTES = 100_000_000
INFLATE_CHUNK_BYTES = 1 << 14  # Deflate expands at most 1032 times, so a chunk gives at most 17 MB.


def check_size(path: Path, shape: Sequence[int], max_voxels: int = MAX_VOXELS) -> None:
    if min(shape) < 1 or max(shape) > MAX_AXIS_LENGTH or math.prod(shape) > max_voxels:
        raise InputError(
            f"{path} declares a size of {'x'.join(map(str, shape))}. "
            f"The limits are 1 to {MAX_AXIS_LENGTH} along an axis and {max_voxels:,} values in all."
        )


def check_text_size(path: Path) -> None:
    if (size := path.stat().st_size) > MAX_TEXT_BYTES:
        raise InputError(f"{path} has {size:,} bytes. The limit for a CSV or JSON file is {MAX_TEXT_BYTES:,}.")


def measure_inflated_size(file: IO[bytes], wbits: int, max_bytes: int) -> int:
    """Return the inflated size of the stream at the position of `file`, in constant memory.

    Counting stops once the size exceeds `max_bytes`. A damaged or truncated stream raises an exception.
    """
    stream, byte_count = zlib.decompressobj(wbits), 0
    while not stream.eof and byte_count <= max_bytes:
        if not (chunk := file.read(INFLATE_CHUNK_BYTES)):
            raise ValueError("its compressed data is truncated")
        byte_count += len(stream.decompress(chunk))
    return byte_count
