from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from spice_ros.errors import SpiceError
from spice_ros.grounding.depth_projection import DepthMap, transform_point

POINT = [1.49, -0.8, 2.0]
WIDE_LENS = {
    "distortion_model": "plumb_bob",
    "d": [-0.35, 0.12, 0.001, -0.002, -0.01],
    "p": [400, 0, 310, 0, 0, 350, 250, 0, 0, 0, 1, 0],
}
RECTIFIED_PIXEL = (608, 110)  # POINT, projected with WIDE_LENS["p"].
BOX = np.array([[400.0, 100, 480, 180]])
INTRINSICS = (500, 0, 320, 0, 400, 240, 0, 0, 1)


def make_image_message(pixels, encoding, frame_id="camera"):
    return SimpleNamespace(
        header=SimpleNamespace(frame_id=frame_id),
        data=pixels.tobytes(),
        encoding=encoding,
        height=len(pixels),
        width=pixels.shape[1],
        step=pixels[0].nbytes,
        is_bigendian=False,
    )


def make_depth_image():
    """Return an object at 2 m in front of a wall at 5 m, with every third row invalid."""
    depth_m = np.full((480, 640), 5, np.float32)
    depth_m[110:170, 410:470] = 2
    depth_m[::3] = 0
    return depth_m


def make_roi(x_offset=0, y_offset=0, width=0, height=0):
    return SimpleNamespace(x_offset=x_offset, y_offset=y_offset, width=width, height=height)


def make_depth_map(depth, image_size=(640, 480), topics=(), **fields):
    defaults = {"k": INTRINSICS, "d": [], "r": [0] * 9, "p": [0] * 12, "distortion_model": ""}
    defaults |= {"width": 640, "height": 480, "binning_x": 0, "binning_y": 0, "roi": make_roi()}
    camera_info = SimpleNamespace(**defaults | fields)
    return DepthMap.from_messages(depth, camera_info, "camera", image_size, *topics)


def locate_pixel(pixel, image_size=(640, 480), depth_pixel=None, **options):
    """Estimate the point of a box at `pixel`. Only the area at `depth_pixel` has depth, of 2 m."""
    depth_m = np.zeros(image_size[::-1], np.float32)
    column, row = np.int_(pixel if depth_pixel is None else depth_pixel)
    depth_m[row - 4 : row + 5, column - 4 : column + 5] = 2
    depth_map = make_depth_map(make_image_message(depth_m, "32FC1"), image_size, **options)
    return depth_map.estimate_point(np.tile(pixel, (1, 2)) + np.array([-4, -4, 4, 4]))


def project_raw(point, model, d):
    module = cv2.fisheye if model == "equidistant" else cv2
    k, zeros = np.reshape(INTRINSICS, (3, 3)).astype(float), np.zeros(3)
    return module.projectPoints(np.array([[point]]), zeros, zeros, k, np.array(d))[0].ravel()


@pytest.mark.parametrize("step", [1, 2])
@pytest.mark.parametrize(
    ("encoding", "unit"), [("32FC1", np.float32(1)), ("16UC1", np.uint16(1000))]
)
def test_estimate_point_unprojects_the_box_center(encoding, unit, step):
    depth = make_image_message(
        make_depth_image()[::step, ::step].astype(unit.dtype) * unit, encoding
    )
    camera_info = {"k": np.array(INTRINSICS) / step, "width": 640 // step, "height": 480 // step}
    assert make_depth_map(depth, **camera_info).estimate_point(BOX) == pytest.approx(
        [0.48, -0.5, 2]
    )


@pytest.mark.parametrize("invalid_value", [0, np.nan, np.inf])
def test_estimate_point_returns_none_for_invalid_depth(invalid_value):
    assert (
        make_depth_map(
            make_image_message(np.full((480, 640), invalid_value, np.float32), "32FC1")
        ).estimate_point(BOX)
        is None
    )


def test_estimate_point_averages_the_instances_of_a_group():
    instance_corners = np.array([*BOX, [300, 220, 340, 260]])
    assert make_depth_map(make_image_message(make_depth_image(), "32FC1")).estimate_point(
        instance_corners
    ) == pytest.approx([0.24, -0.25, 3.5])


@pytest.mark.parametrize(
    ("depth", "camera_info", "expected_error"),
    [
        (make_image_message(make_depth_image(), "32FC1", "depth_camera"), {}, "registered"),
        (make_image_message(make_depth_image()[:360], "32FC1"), {}, "depth image is 640 x 360"),
        (make_image_message(make_depth_image(), "rgba8"), {}, "not a depth encoding"),
        (make_image_message(make_depth_image(), "32FC1"), {"k": [0] * 9}, "calibrate"),
        (
            make_image_message(make_depth_image(), "32FC1"),
            {"distortion_model": "double_sphere", "d": [0.1, 0.5]},
            "'double_sphere' with 2 coefficients",
        ),
        (
            make_image_message(make_depth_image(), "32FC1"),
            {"width": 848},
            "CameraInfo is 848 x 480",
        ),
    ],
)
def test_depth_map_rejects_inconsistent_messages(depth, camera_info, expected_error):
    with pytest.raises(SpiceError, match=expected_error):
        make_depth_map(depth, **camera_info)


@pytest.mark.parametrize(
    "topic", ["/a/image_rect", "/a/image_rect_color/compressed", "/rect/image"]
)
def test_estimate_point_uses_p_for_a_rectified_topic(topic):
    assert locate_pixel(RECTIFIED_PIXEL, topics=[topic], **WIDE_LENS) == pytest.approx(POINT)


def test_estimate_point_applies_the_baseline_in_p_and_uses_k_without_p():
    p = [400, 0, 310, -40, 0, 350, 250, 0, 0, 0, 1, 0]
    assert locate_pixel((588, 110), topics=["image_rect"], p=p) == pytest.approx(POINT)
    assert locate_pixel((440, 140), topics=["image_rect"]) == pytest.approx([0.48, -0.5, 2])


@pytest.mark.parametrize(
    ("model", "d"),
    [
        ("plumb_bob", WIDE_LENS["d"]),
        ("rational_polynomial", [0.5, -0.1, 0.001, 0, 0.02, 0.9, 0.05, 0.01]),
        ("equidistant", [-0.02, 0.04, -0.04, 0.007]),
    ],
)
def test_estimate_point_undistorts_a_raw_image(model, d):
    fields = WIDE_LENS | {"distortion_model": model, "d": d}
    point = locate_pixel(project_raw(POINT, model, d), topics=["/direct/image_raw"], **fields)
    assert point == pytest.approx(POINT, abs=1e-4)


def test_estimate_point_samples_rectified_depth_for_a_raw_image():
    pixel = project_raw(POINT, "plumb_bob", WIDE_LENS["d"])
    topics = ["/rgb/image_raw", "/depth_registered/image_rect"]
    point = locate_pixel(pixel, depth_pixel=RECTIFIED_PIXEL, topics=topics, **WIDE_LENS)
    assert point == pytest.approx(POINT, abs=1e-4)


def test_estimate_point_returns_none_where_the_distortion_has_no_inverse():
    assert locate_pixel((630, 470), d=[-0.5, 0, 0, 0, 0]) is None


@pytest.mark.parametrize("topic", ["image_raw", "image_rect"])
@pytest.mark.parametrize(("binning_x", "binning_y"), [(0, 0), (2, 2), (2, 1)])
def test_estimate_point_applies_roi_and_binning(topic, binning_x, binning_y):
    raw_pixel = project_raw(POINT, "plumb_bob", WIDE_LENS["d"])
    binning = np.array([binning_x or 1, binning_y or 1])
    pixel = np.subtract(raw_pixel if topic == "image_raw" else RECTIFIED_PIXEL, (240, 60)) / binning
    fields = {"roi": make_roi(240, 60, 400, 200), "binning_x": binning_x, "binning_y": binning_y}
    point = locate_pixel(pixel, tuple((400, 200) // binning), topics=[topic], **fields, **WIDE_LENS)
    assert point == pytest.approx(POINT, abs=1e-4)


def test_transform_point_rotates_and_then_translates():
    yaw_90_degrees = SimpleNamespace(x=0, y=0, z=0.5**0.5, w=0.5**0.5)
    transform = SimpleNamespace(
        rotation=yaw_90_degrees, translation=SimpleNamespace(x=10, y=0, z=1)
    )
    assert transform_point(np.array([1, 2, 3]), transform) == pytest.approx([8, 1, 4])
