"""Decoding of raw and compressed ROS depth images to meters."""

import struct
from typing import Any

import cv2
import numpy as np

from spice_ros.errors import SpiceError
from spice_ros.vision.image_buffers import (
    check_dimensions,
    decompress_pixels,
    get_encoding,
    view_pixels,
)

# REP 118: integers are millimeters, and floats are meters. Some drivers label 16UC1 as mono16.
_TYPE_CODES = {"16uc1": "u2", "mono16": "u2", "32fc1": "f4"}
# compressed_depth_image_transport's ConfigHeader: an enum, and two quantization parameters.
_CONFIG_HEADER = struct.Struct("<4x2f")
_RVL_HEADER = struct.Struct("<2I")  # Width and height.


def is_depth(message: Any) -> bool:
    """Check whether an image message is certainly depth. `mono16` can be depth or intensity."""
    is_depth_transport = "compresseddepth" in getattr(message, "format", "").lower()
    return is_depth_transport or get_encoding(message) in ("16uc1", "32fc1")


def decode_depth(message: Any) -> np.ndarray:
    """Decode a depth image.

    Args:
        message: A `sensor_msgs/Image`, or a `CompressedImage` of the `compressedDepth` transport
            (PNG or RVL) or of the `compressed` transport (PNG or TIFF).

    Returns:
        Float32 meters [height, width], NaN where invalid.

    Raises:
        SpiceError: The message is not a depth image, or its data is invalid.
    """
    if hasattr(message, "encoding"):
        pixels = view_pixels(message, _get_type_code(message), 1)[..., 0]
    else:
        pixels = _decompress_depth(message)
    depth_m = pixels.astype(np.float32) * np.float32(0.001 if pixels.dtype.kind == "u" else 1)
    return np.where(np.isfinite(depth_m) & (depth_m > 0), depth_m, np.float32("nan"))


def _get_type_code(message: Any) -> str:
    if (encoding := get_encoding(message)) not in _TYPE_CODES:
        raise SpiceError(
            f"{encoding[:40]!r} is not a depth encoding; expected 16UC1, mono16 or 32FC1"
        )
    return _TYPE_CODES[encoding]


def _decompress_depth(message: Any) -> np.ndarray:
    """Return uint16 millimeters or float32 meters."""
    data, is_rvl = bytes(message.data), "compresseddepth rvl" in message.format.lower()
    has_header = is_rvl or data.startswith(b"\x89PNG", _CONFIG_HEADER.size)
    payload = data[_CONFIG_HEADER.size :] if has_header else data
    pixels = _decode_rvl(payload) if is_rvl else decompress_pixels(payload, cv2.IMREAD_UNCHANGED)
    if pixels.ndim != 2 or pixels.dtype not in (np.uint16, np.float32):
        raise SpiceError(
            f"format {message.format[:60]!r} holds {pixels.dtype} pixels of shape {pixels.shape}; "
            "expected one uint16 or float32 channel, as on the compressedDepth topic"
        )
    if has_header and _get_type_code(message) == "f4":  # The pixels are quantized inverse depth.
        scale, offset = _CONFIG_HEADER.unpack_from(data)
        with np.errstate(all="ignore"):
            return np.where(pixels > 0, scale / (pixels.astype(np.float32) - offset), np.nan)
    return pixels


def _decode_rvl(data: bytes) -> np.ndarray:
    """Decode runs, each with a count of zero pixels, a count of nonzero pixels, and deltas."""
    if len(data) < _RVL_HEADER.size:
        raise SpiceError(f"the RVL data has {len(data)} bytes; expected an 8-byte header")
    width, height = _RVL_HEADER.unpack_from(data)
    check_dimensions(height, width)
    pixel_count = height * width
    # A pixel takes at most one word: 6 nibbles for its delta, and 2 for run lengths.
    word_count = min((len(data) - _RVL_HEADER.size) // 4, pixel_count + 1)
    values = _decode_varints(np.frombuffer(data, "<u4", word_count, _RVL_HEADER.size))
    is_nonzero, is_delta = np.zeros(pixel_count, bool), np.zeros(len(values), bool)
    pixel_index = value_index = 0
    while pixel_index < pixel_count and value_index + 2 <= len(values):
        zero_count, nonzero_count = values[value_index : value_index + 2].tolist()
        pixel_index += zero_count + nonzero_count
        value_index += 2 + nonzero_count
        is_nonzero[pixel_index - nonzero_count : pixel_index] = True
        is_delta[value_index - nonzero_count : value_index] = True
    if pixel_index != pixel_count or value_index > len(values):
        raise SpiceError(f"the RVL data does not hold {width} x {height} pixels")
    zigzag = values[is_delta].astype(np.int64)
    pixels = np.zeros(pixel_count, np.uint16)
    pixels[is_nonzero] = np.cumsum((zigzag >> 1) ^ -(zigzag & 1))
    return pixels.reshape(height, width)


def _decode_varints(words: np.ndarray) -> np.ndarray:
    """Decode nibbles, from the top of each word. Each has a continuation bit and 3 value bits."""
    octets = words.astype(">u4").view(np.uint8)
    nibbles = np.stack([octets >> 4, octets & 15], axis=1).ravel()
    end_indices = np.flatnonzero(nibbles < 8)
    lengths = np.diff(end_indices, prepend=-1)
    values = np.zeros(len(end_indices), np.uint32)
    for offset in range(min(int(lengths.max(initial=0)), 10)):  # Most significant nibble first.
        mask = lengths > offset
        values[mask] = values[mask] << 3 | nibbles[end_indices[mask] - offset] & 7
    return values
