"""Decoding of image files and ROS image messages to RGB uint8 [height, width, 3]."""

import re
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from spice_ros.errors import SpiceError
from spice_ros.vision.depth_decoding import is_depth
from spice_ros.vision.image_buffers import (
    check_byte_count,
    check_compressed,
    decompress_pixels,
    get_encoding,
    view_pixels,
    view_plane,
)

# ROS encoding -> (channel count, OpenCV conversion to RGB). OpenCV names a Bayer pattern by its
# second row, unlike ROS. 8UC3 and 8UC4 specify no channel order; OpenCV's BGR is assumed.
_ENCODINGS_8_BIT: dict[str, tuple[int, int | None]] = {
    "rgb8": (3, None),
    "bgr8": (3, cv2.COLOR_BGR2RGB),
    "rgba8": (4, cv2.COLOR_RGBA2RGB),
    "bgra8": (4, cv2.COLOR_BGRA2RGB),
    "mono8": (1, cv2.COLOR_GRAY2RGB),
    "bayer_rggb8": (1, cv2.COLOR_BayerBG2RGB),
    "bayer_bggr8": (1, cv2.COLOR_BayerRG2RGB),
    "bayer_gbrg8": (1, cv2.COLOR_BayerGR2RGB),
    "bayer_grbg8": (1, cv2.COLOR_BayerGB2RGB),
    "yuv422": (2, cv2.COLOR_YUV2RGB_UYVY),
    "uyvy": (2, cv2.COLOR_YUV2RGB_UYVY),
    "yuv422_yuy2": (2, cv2.COLOR_YUV2RGB_YUY2),
    "yuyv": (2, cv2.COLOR_YUV2RGB_YUY2),
    "8uc1": (1, cv2.COLOR_GRAY2RGB),
    "8uc3": (3, cv2.COLOR_BGR2RGB),
    "8uc4": (4, cv2.COLOR_BGRA2RGB),
}
_PATTERN_16_BIT = re.compile(r"(rgba?|bgra?|mono|bayer_[rgb]{4})16|16uc[34]")
# V4L2's semi-planar YUV -> (vertical and horizontal chroma subsampling, whether V precedes U).
_PLANAR_ENCODINGS = {
    "nv12": (2, 2, False),
    "nv21": (2, 2, True),
    "nv16": (1, 2, False),
    "nv61": (1, 2, True),
    "nv24": (1, 1, False),
    "nv42": (1, 1, True),
}
# Limited-range BT.601, as in OpenCV's 4:2:2 conversions. OpenCV has no such conversion for 4:4:4.
_YUV_WEIGHTS = np.array([[1.164, 0, 1.596], [1.164, -0.391, -0.813], [1.164, 2.018, 0]])
_YUV_TO_RGB = np.column_stack([_YUV_WEIGHTS, -_YUV_WEIGHTS @ [16, 128, 128]])
# compressed_image_transport's format is "SOURCE_ENCODING; CODEC compressed [STORED_ENCODING]".
_TRANSPORT_FORMAT = re.compile(r"(\w+); *(\w+) compressed *(\w*)")


def read_image(path: str | Path) -> np.ndarray:
    """Decode an image file, applying its EXIF orientation."""
    path = Path(path)
    if not path.is_file():
        raise SpiceError(f"there is no image file {path}")
    try:
        check_byte_count(path.stat().st_size)
        return _decode_compressed(path.read_bytes())
    except SpiceError as error:
        raise SpiceError(f"{path}: {error}") from error


def decode_image(message: Any) -> np.ndarray:
    """Decode a `sensor_msgs/Image` or `CompressedImage`, from rclpy or from a bag."""
    _reject_depth(message)
    if not hasattr(message, "encoding"):
        return _decode_compressed(message.data, message.format)
    if get_encoding(message) in _PLANAR_ENCODINGS:
        luma, chroma = _view_yuv_planes(message)
        for axis in (0, 1):
            chroma = chroma.repeat(luma.shape[axis] // chroma.shape[axis], axis)
        return cv2.transform(np.dstack([luma, chroma]), _YUV_TO_RGB)
    return _convert_to_rgb(*_view_packed_pixels(message))


def check_image(message: Any) -> None:
    """Raise the errors of `decode_image` that are detectable without decoding the pixels."""
    _reject_depth(message)
    if not hasattr(message, "encoding"):
        check_compressed(message.data)
    elif get_encoding(message) in _PLANAR_ENCODINGS:
        _view_yuv_planes(message)
    else:
        _view_packed_pixels(message)


def _decode_compressed(data: Any, format: str = "") -> np.ndarray:
    pixels = decompress_pixels(data, cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH)
    if pixels.dtype not in (np.uint8, np.uint16):
        pixels = decompress_pixels(data, cv2.IMREAD_COLOR)
    match = _TRANSPORT_FORMAT.match(format.lower())
    source_encoding, codec, stored_encoding = match.groups() if match else ("", "", "")
    if pixels.ndim == 2:
        # A Bayer image is stored as its mosaic, unless the publisher converted it to mono8.
        encoding = _get_8_bit_encoding(stored_encoding or source_encoding)
        if not (encoding.startswith("bayer_") and encoding in _ENCODINGS_8_BIT):
            encoding = "mono8"
    else:
        # The publisher writes TIFF without a conversion to OpenCV's BGR order.
        is_rgb = (source_encoding if codec == "tiff" else stored_encoding).startswith("rgb")
        encoding = "rgb8" if is_rgb else "bgr8"
    return _convert_to_rgb(np.atleast_3d(pixels), _ENCODINGS_8_BIT[encoding][1])


def _convert_to_rgb(pixels: np.ndarray, conversion: int | None) -> np.ndarray:
    if pixels.itemsize == 2:
        # Cameras often use only the low 10, 12 or 14 bits; a fixed shift by 8 would darken them.
        bit_count = int(pixels[..., :3].max()).bit_length()
        pixels = (pixels >> max(bit_count - 8, 0)).astype(np.uint8)
    return pixels.copy() if conversion is None else cv2.cvtColor(pixels, conversion)


def _get_8_bit_encoding(encoding: str) -> str:
    return encoding.replace("16", "8") if _PATTERN_16_BIT.fullmatch(encoding) else encoding


def _view_packed_pixels(message: Any) -> tuple[np.ndarray, int | None]:
    """Return a view of `message.data`, and the OpenCV code that converts it to RGB."""
    if (encoding := _get_8_bit_encoding(get_encoding(message))) not in _ENCODINGS_8_BIT:
        raise SpiceError(f"the image encoding {message.encoding[:40]!r} is not supported")
    channel_count, conversion = _ENCODINGS_8_BIT[encoding]
    if channel_count == 2 and message.width % 2:
        raise SpiceError(f"a {encoding} image needs an even width, got {message.width}")
    type_code = "u1" if encoding == get_encoding(message) else "u2"
    return view_pixels(message, type_code, channel_count), conversion


def _view_yuv_planes(message: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return views of the Y plane and of the subsampled UV plane."""
    encoding, height, width = get_encoding(message), message.height, message.width
    row_factor, column_factor, is_swapped = _PLANAR_ENCODINGS[encoding]
    if height % row_factor or width % column_factor:
        raise SpiceError(f"a {encoding} image needs even dimensions, got {width} x {height}")
    chroma_shape = (height // row_factor, width // column_factor, 2)
    # The step is the Y plane's, but some publishers of unpadded planes include the chroma in it.
    is_unpadded = len(message.data) == height * width + np.prod(chroma_shape)
    step = width if is_unpadded else message.step or width
    dtype = np.dtype(np.uint8)
    luma = view_plane(message.data, dtype, (height, width, 1), step)
    chroma = view_plane(message.data, dtype, chroma_shape, 2 * step // column_factor, height * step)
    return luma, chroma[..., ::-1] if is_swapped else chroma


def _reject_depth(message: Any) -> None:
    if is_depth(message):
        format = message.encoding if hasattr(message, "encoding") else message.format
        raise SpiceError(f"expected a color image, got a depth image ({format[:40]})")
