"""Bounds-checked access to the pixels of raw and compressed images."""

import io
from typing import Any

import cv2
import numpy as np
from PIL import Image

from spice_ros.errors import SpiceError

MAX_PIXELS = 64_000_000
MAX_COMPRESSED_BYTES = 256_000_000


def get_encoding(message: Any) -> str:
    """Return the lower-case encoding of an `Image`, or of the source of a `CompressedImage`."""
    name: str = message.encoding if hasattr(message, "encoding") else message.format
    return name.partition(";")[0].strip().lower()


def view_pixels(message: Any, type_code: str, channel_count: int) -> np.ndarray:
    """Return a view [height, width, channel_count] of an `Image`, without row padding."""
    dtype = np.dtype((">" if message.is_bigendian else "<") + type_code)
    shape = (message.height, message.width, channel_count)
    return view_plane(message.data, dtype, shape, message.step)


def view_plane(
    data: Any, dtype: np.dtype, shape: tuple[int, int, int], step: int, offset: int = 0
) -> np.ndarray:
    """Return a view of the rows that start at byte `offset` and are `step` bytes apart."""
    height, width, channel_count = shape
    check_dimensions(height, width)
    buffer = np.frombuffer(data, np.uint8)
    row_size = width * channel_count * dtype.itemsize
    step = step or row_size  # Custom publishers often leave step at 0.
    if step < row_size:
        raise SpiceError(f"the image step is {step} bytes; expected at least {row_size}")
    if len(buffer) < (min_size := offset + step * (height - 1) + row_size):
        raise SpiceError(f"the image data is too short: {len(buffer)} bytes, expected {min_size}")
    strides = (step, channel_count * dtype.itemsize, dtype.itemsize)
    return np.ndarray(shape, dtype, buffer, offset, strides)


def decompress_pixels(data: Any, flags: int) -> np.ndarray:
    """Check and decode the bytes of an image file, with OpenCV's `IMREAD_*` `flags`."""
    check_compressed(data)
    pixels = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    if pixels is None:
        raise SpiceError("the image data is damaged")
    return pixels


def check_compressed(data: Any) -> None:
    """Guard against decompression bombs. OpenCV cannot read the dimensions without decoding."""
    check_byte_count(len(data))
    try:
        with Image.open(io.BytesIO(data)) as header:
            width, height = header.size
    except Image.DecompressionBombError as error:
        raise SpiceError(f"the image has over {MAX_PIXELS:,} pixels") from error
    except (OSError, ValueError) as error:
        raise SpiceError("the data is not a JPEG, PNG or other supported image format") from error
    check_dimensions(height, width)


def check_byte_count(count: int) -> None:
    if count > MAX_COMPRESSED_BYTES:
        raise SpiceError(f"the image has {count:,} bytes; the limit is {MAX_COMPRESSED_BYTES:,}")


def check_dimensions(height: int, width: int) -> None:
    if not 0 < height * width <= MAX_PIXELS:
        raise SpiceError(f"the image is {width} x {height}; expected 1 to {MAX_PIXELS:,} pixels")
