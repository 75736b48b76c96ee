import io
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from PIL import Image

from spice_ros.errors import SpiceError
from spice_ros.vision.image_decoding import check_image, decode_image, read_image

RED = (255, 0, 0)
Y, U, V = 81, 90, 240  # Red in BT.601.
# The top two rows of a red patch, two pixels wide.
PATCHES = {
    "rgb8": [[255, 0, 0] * 2] * 2,
    "bgr8": [[0, 0, 255] * 2] * 2,
    "8UC3": [[0, 0, 255] * 2] * 2,
    "rgba8": [[255, 0, 0, 255] * 2] * 2,
    "bgra8": [[0, 0, 255, 255] * 2] * 2,
    "bgr16": [[0, 0, 0, 0, 255, 255] * 2] * 2,
    "16UC3": [[0, 0, 0, 0, 255, 255] * 2] * 2,
    "rgba16": [[255, 3, 0, 0, 0, 0, 255, 255] * 2] * 2,  # 10-bit color with 16-bit alpha.
    "yuv422": [[U, Y, V, Y]] * 2,
    "uyvy": [[U, Y, V, Y]] * 2,
    "yuv422_yuy2": [[Y, U, Y, V]] * 2,
    "yuyv": [[Y, U, Y, V]] * 2,
    "bayer_rggb8": [[255, 0], [0, 0]],
    "bayer_grbg8": [[0, 255], [0, 0]],
    "bayer_gbrg8": [[0, 0], [255, 0]],
    "bayer_bggr8": [[0, 0], [0, 255]],
    "bayer_rggb16": [[255, 255, 0, 0], [0, 0, 0, 0]],
}


def encode_image(image, file_format, **options):
    file = io.BytesIO()
    image.save(file, file_format, **options)
    return file.getvalue()


def make_message(data, encoding, height, width, step, is_bigendian=False):
    return SimpleNamespace(
        data=data,
        encoding=encoding,
        height=height,
        width=width,
        step=step,
        is_bigendian=is_bigendian,
    )


def decode_raw(*fields):
    return decode_image(make_message(*fields))


def decode_compressed(data, image_format=""):
    return decode_image(SimpleNamespace(data=data, format=image_format))


def assert_red(image, size=(8, 8)):
    assert image.shape == (*size, 3) and image.dtype == np.uint8
    assert np.abs(image - np.array(RED)).max() <= 3


@pytest.mark.parametrize("padding", [0, 3])
@pytest.mark.parametrize("encoding", PATCHES)
def test_decode_image_converts_each_raw_encoding_to_rgb(encoding, padding):
    rows = np.pad(np.tile(np.uint8(PATCHES[encoding]), (4, 4)), ((0, 0), (0, padding)))
    assert_red(decode_raw(rows.tobytes(), encoding, 8, 8, rows.shape[1]))


@pytest.mark.parametrize(("padding", "step"), [(0, 8), (0, 0), (0, 16), (4, 12)])
@pytest.mark.parametrize(
    ("encoding", "row_factor", "column_factor", "order"),
    [
        ("nv12", 2, 2, [1, 2]),
        ("nv21", 2, 2, [2, 1]),
        ("nv16", 1, 2, [1, 2]),
        ("nv61", 1, 2, [2, 1]),
        ("nv24", 1, 1, [1, 2]),
        ("nv42", 1, 1, [2, 1]),
    ],
)
def test_decode_image_converts_planar_yuv_to_rgb(
    encoding, row_factor, column_factor, order, padding, step
):
    yuv = np.full((6, 8 + padding, 3), (41, 240, 110), np.uint8)  # Blue.
    yuv[:2, :4] = (Y, U, V)
    data = yuv[..., 0].tobytes() + yuv[::row_factor, ::column_factor, order].tobytes()
    expected = np.full((6, 8, 3), (0, 0, 255))
    expected[:2, :4] = RED
    np.testing.assert_allclose(decode_raw(data, encoding, 6, 8, step), expected, atol=3)
    with pytest.raises(SpiceError, match="too short"):
        check_image(make_message(data[:60], encoding, 6, 8, step))


@pytest.mark.parametrize("pattern", ["rggb", "grbg", "gbrg", "bggr"])
@pytest.mark.parametrize(
    ("image_format", "suffix", "maximum"),
    [
        ("bayer_{0}8; png compressed ", ".png", np.uint8(255)),
        ("bayer_{0}8; jpeg compressed bayer_{0}8", ".jpg", np.uint8(255)),
        ("bayer_{0}16; png compressed ", ".png", np.uint16(4095)),
        ("bayer_{0}16; tiff compressed ", ".tiff", np.uint16(1023)),
    ],
)
def test_decode_image_demosaics_compressed_bayer(pattern, image_format, suffix, maximum):
    mosaic = np.tile(np.uint8(PATCHES[f"bayer_{pattern}8"]) // 255, (4, 4)).astype(maximum.dtype)
    options = [cv2.IMWRITE_JPEG_QUALITY, 100] if suffix == ".jpg" else []
    data = cv2.imencode(suffix, mosaic * maximum, options)[1]
    assert_red(decode_compressed(data, image_format.format(pattern)))


def test_decode_image_keeps_bayer_that_the_publisher_converted_to_gray():
    gray = np.tile(np.uint8([[200, 0], [0, 0]]), (4, 4))
    image = decode_compressed(cv2.imencode(".jpg", gray)[1], "bayer_rggb8; jpeg compressed mono8")
    assert not np.ptp(image, axis=2).any()


@pytest.mark.parametrize("bit_count", [10, 12, 16])
def test_decode_image_scales_the_used_bits_of_a_16_bit_png(tmp_path, bit_count):
    bgr = np.full((8, 8, 3), (0, 0, 2**bit_count - 1), np.uint16)
    assert_red(decode_compressed(cv2.imencode(".png", bgr)[1], "rgb16; png compressed bgr16"))
    cv2.imwrite(str(path := tmp_path / "gray.png"), bgr[..., 2] // 2)
    assert (read_image(path) >= 127).all()


@pytest.mark.parametrize(("encoding", "color"), [("rgb8", RED), ("bgr8", RED[::-1])])
def test_decode_image_reads_tiff_in_the_source_channel_order(encoding, color):
    data = cv2.imencode(".tiff", np.full((8, 8, 3), color, np.uint8))[1]
    assert_red(decode_compressed(data, f"{encoding}; tiff compressed "))


@pytest.mark.parametrize("file_format", ["JPEG", "PNG"])
def test_decode_image_converts_compressed_images_to_rgb(file_format):
    data = np.frombuffer(encode_image(Image.new("RGB", (8, 8), RED), file_format), np.uint8)
    assert_red(decode_compressed(data, f"rgb8; {file_format} compressed bgr8"))


def test_decode_image_drops_row_padding():
    data = bytes([*range(9), 99, 99, 99, *range(9, 18), 99, 99, 99])
    assert decode_raw(data, "rgb8", 2, 3, 12).ravel().tolist() == list(range(18))


@pytest.mark.parametrize(
    ("encoding", "values", "dtype"),
    [
        ("mono8", [0, 128, 255], "u1"),
        ("mono16", [0, 32768, 65535], "<u2"),
        ("mono16", [0, 32768, 65535], ">u2"),
        ("mono16", [0, 2048, 4095], "<u2"),
    ],
)
def test_decode_image_preserves_the_grayscale_range(encoding, values, dtype):
    data = np.array(values, dtype).tobytes()
    image = decode_raw(data, encoding, 1, 3, len(data), dtype[0] == ">")
    assert image.tolist() == [[[0] * 3, [128] * 3, [255] * 3]]


@pytest.mark.parametrize(
    ("fields", "expected_error"),
    [
        ({"data": bytes(20)}, "too short"),
        ({"encoding": "16UC1"}, "depth"),
        ({"encoding": "32FC1"}, "depth"),
        ({"encoding": "h264"}, "h264"),
        ({"encoding": "yuv422", "width": 3}, "even"),
        ({"step": 5}, "step"),
        ({"height": 0}, "4 x 0"),
        ({"height": 10**5, "width": 10**5}, "pixels"),
    ],
)
def test_decode_image_rejects_an_invalid_raw_image(fields, expected_error):
    valid_fields = {"data": bytes(48), "encoding": "rgb8", "height": 4, "width": 4, "step": 12}
    for function in (check_image, decode_image):
        with pytest.raises(SpiceError, match=expected_error):
            function(SimpleNamespace(**valid_fields | fields, is_bigendian=0))


def test_decode_image_rejects_invalid_compressed_images():
    png = encode_image(Image.effect_noise((64, 64), 50), "PNG")
    for data, name, expected_error in [
        (png, "16UC1; compressedDepth png", "depth"),
        (b"", "jpeg", "not a JPEG"),
        (png[:200], "png", "damaged"),
        (encode_image(Image.new("1", (9000, 9000)), "PNG"), "png", "9000 x 9000"),
    ]:
        with pytest.raises(SpiceError, match=expected_error):
            decode_compressed(data, name)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_decode_image_raises_only_spice_error_on_random_input():
    rng, decoded_count = np.random.default_rng(0), 0
    files = [
        encode_image(Image.effect_noise((16, 16), 50), name) for name in ("JPEG", "PNG", "BMP")
    ]
    for index in range(2000):
        height, width, step = (int(n) for n in rng.integers(0, (7, 7, 40)))
        encoding = rng.choice([*PATCHES, "nv12", "nv24", "nv61", "mono8", "mono16"])
        damaged = np.frombuffer(files[index % 3], np.uint8).copy()
        damaged[rng.integers(0, 200, 3)] = rng.integers(0, 256, 3)
        try:
            if index % 2:
                image = decode_raw(rng.bytes(rng.integers(200)), encoding, height, width, step)
            else:
                image = decode_compressed(damaged)
        except SpiceError:
            continue
        assert image.shape[2] == 3 and image.dtype == np.uint8
        decoded_count += 1
    assert decoded_count > 200


def test_read_image_applies_exif_orientation(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    (tmp_path / "é.jpg").write_bytes(
        encode_image(Image.new("RGB", (16, 8), RED), "JPEG", exif=exif)
    )
    assert_red(read_image(tmp_path / "é.jpg"), (16, 8))
    with pytest.raises(SpiceError, match=r"no image file .*other\.jpg"):
        read_image(tmp_path / "other.jpg")
