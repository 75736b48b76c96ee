import struct
from itertools import groupby
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from spice_ros.errors import SpiceError
from spice_ros.vision.depth_decoding import decode_depth

DEPTH_MM = np.uint16([[0, 0, 1500, 1490], [9000, 1, 0, 65535], [300, 0, 0, 0]])
DEPTH_M = np.where(DEPTH_MM, DEPTH_MM / 1000, np.nan)
HEADER = bytes(12)


def encode_png(pixels):
    return cv2.imencode(".png", pixels)[1].tobytes()


def encode_rvl(pixels):
    values, previous = [0] if pixels.flat[0] else [], 0
    for is_nonzero, group in groupby(pixels.ravel().tolist(), bool):
        run = list(group)
        values.append(len(run))
        for pixel in run if is_nonzero else []:
            delta, previous = pixel - previous, pixel
            values.append(2 * delta if delta >= 0 else -2 * delta - 1)
    nibbles = ""
    for value in values + ([] if pixels.flat[-1] else [0]):
        digits = [int(digit) for digit in reversed(f"{value:o}")]
        nibbles += "".join(f"{digit + 8:x}" for digit in digits[:-1]) + str(digits[-1])
    words = np.frombuffer(bytes.fromhex(nibbles + "0" * (-len(nibbles) % 8)), ">u4")
    return struct.pack("<2I", *pixels.shape[::-1]) + words.astype("<u4").tobytes()


def decode_compressed(data, image_format):
    return decode_depth(SimpleNamespace(data=np.frombuffer(data, np.uint8), format=image_format))


@pytest.mark.parametrize(
    ("encoding", "values"),
    [
        ("16UC1", np.uint16([0, 1500])),
        ("mono16", np.uint16([0, 1500])),
        ("32FC1", np.float32([np.inf, 1.5])),
    ],
)
def test_decode_depth_returns_meters_with_nan_for_invalid_pixels(encoding, values):
    message = SimpleNamespace(
        data=values.tobytes(), encoding=encoding, height=1, width=2, step=0, is_bigendian=False
    )
    np.testing.assert_allclose(decode_depth(message), [[np.nan, 1.5]], rtol=1e-6)


@pytest.mark.parametrize(
    ("image_format", "data"),
    [
        ("16UC1; compressedDepth png", HEADER + encode_png(DEPTH_MM)),
        ("16UC1; compressedDepth", HEADER + encode_png(DEPTH_MM)),
        ("mono16; compressedDepth rvl", HEADER + encode_rvl(DEPTH_MM)),
        ("16UC1; png compressed ", encode_png(DEPTH_MM)),
        ("32FC1; tiff compressed ", cv2.imencode(".tiff", np.float32(DEPTH_M))[1].tobytes()),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_decode_depth_reads_compressed_transports(image_format, data):
    np.testing.assert_allclose(decode_compressed(data, image_format), DEPTH_M, rtol=1e-6)


@pytest.mark.parametrize(("codec", "encode"), [("png", encode_png), ("rvl", encode_rvl)])
def test_decode_depth_inverts_quantized_inverse_depth(codec, encode):
    scale, offset = 10100, -1009  # The plugin's defaults: depth_quantization 100, depth_max 10.
    depth_m = np.array([[0.5, np.nan, 1.49, 4]])
    pixels = np.nan_to_num(scale / depth_m + offset).astype(np.uint16)
    data = struct.pack("<i2f", 0, scale, offset) + encode(pixels)
    depth = decode_compressed(data, f"32FC1; compressedDepth {codec}")
    np.testing.assert_allclose(depth, depth_m, atol=0.002)


@pytest.mark.parametrize(
    ("image_format", "data", "expected_error"),
    [
        ("16UC1; compressedDepth png", b"", "not a JPEG"),
        ("16UC1; compressedDepth rvl", HEADER, "8-byte header"),
        ("16UC1; compressedDepth rvl", HEADER + encode_rvl(DEPTH_MM)[:-4], "4 x 3 pixels"),
        ("16UC1; compressedDepth rvl", HEADER + b"\xff" * 20, "expected 1 to"),
        ("16UC1; jpeg compressed mono8", encode_png(np.uint8(DEPTH_MM)), "uint8 pixels"),
    ],
    ids=["empty", "no size", "truncated", "oversized", "8 bits"],
)
def test_decode_depth_rejects_invalid_compressed_data(image_format, data, expected_error):
    with pytest.raises(SpiceError, match=expected_error):
        decode_compressed(data, image_format)
