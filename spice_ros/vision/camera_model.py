"""The geometry of a `sensor_msgs/CameraInfo`, following REP 104 and image_geometry."""

import re
from typing import Any

import cv2
import numpy as np
import scipy

from spice_ros.errors import SpiceError

_RECTIFIED_NAME = re.compile(r"(?<![a-z])(rect|rectified|undistorted)(?![a-z])")
# Distortion model -> OpenCV's coefficient count. Custom publishers often leave the name empty.
_COEFFICIENT_COUNTS = {"plumb_bob": 14, "rational_polynomial": 14, "": 14, "equidistant": 4}
_MAX_REPROJECTION_ERROR_PX = 0.01


def is_rectified_topic(topic: str) -> bool:
    """Check for a name such as `image_rect_color`. No message field marks a rectified image."""
    return _RECTIFIED_NAME.search(topic.lower()) is not None


def check_aspect_ratio(name: str, size: Any, image_size: tuple[int, int]) -> None:
    """Raise `SpiceError` unless `size` (width, height) has the aspect ratio of `image_size`."""
    width, height = image_size
    if not np.isclose(size[0] * height, size[1] * width, rtol=0.02):
        raise SpiceError(
            f"the {name} is {size[0]:g} x {size[1]:g}; "
            f"expected the aspect ratio of the {width} x {height} color image"
        )


class CameraModel:
    """Maps the pixels of one image to 3D points. A pixel that has no ray gives NaN.

    Args:
        info: The calibration, at full resolution, with the image's `roi` and binning.
        image_size: The image's width and height. It may be scaled from the binned `roi`.

    Raises:
        SpiceError: The camera is uncalibrated, or the binned `roi` has another aspect ratio.
    """

    def __init__(self, info: Any, image_size: tuple[int, int]) -> None:
        k, r, p = (np.array(values, float).reshape(3, -1) for values in (info.k, info.r, info.p))
        self._distortion = np.trim_zeros(np.array(info.d, float), "b")
        self._distortion_model = info.distortion_model
        if not (np.isfinite([*k.flat, *self._distortion]).all() and min(k[0, 0], k[1, 1]) > 0):
            raise SpiceError("the CameraInfo has no valid k and d; calibrate the camera")
        if not (np.isfinite(p).all() and min(p[0, 0], p[1, 1]) > 0):  # Left unset by the driver.
            p = np.pad(k, ((0, 0), (0, 1)))
        self._rotation = r if r.any() else np.eye(3)

        roi, binning = info.roi, np.array([info.binning_x or 1, info.binning_y or 1])
        roi_size = np.array([roi.width or info.width, roi.height or info.height])
        roi_size = roi_size if roi_size.all() else binning * image_size
        check_aspect_ratio("binned roi of the CameraInfo", roi_size / binning, image_size)
        # Like image_geometry, crop the rectified image at the raw roi, whatever roi.do_rectify is.
        crop = np.array([[1, 0, -roi.x_offset], [0, 1, -roi.y_offset], [0, 0, 1]])
        to_image = np.diag([*(image_size / roi_size), 1]) @ crop
        self._intrinsics, self._projection = to_image @ k, to_image @ p

    def check_distortion_model(self) -> None:
        """Raise `SpiceError` if the pixels of a raw image cannot be undistorted."""
        if len(self._distortion) > _COEFFICIENT_COUNTS.get(self._distortion_model, 0):
            raise SpiceError(
                f"distortion_model {self._distortion_model[:40]!r} with {len(self._distortion)} "
                "coefficients is not supported; set image_topic to a rectified image"
            )

    def unproject_pixel(self, pixel: np.ndarray, depth_m: float, is_rectified: bool) -> np.ndarray:
        """Return the point at z = `depth_m`: from P if `is_rectified`, otherwise from K and D."""
        if not is_rectified:
            return self._compute_raw_ray(pixel) * depth_m
        p = self._projection
        return np.append(((pixel - p[:2, 2]) * depth_m - p[:2, 3]) / p.diagonal()[:2], depth_m)

    def rectify_pixel(self, pixel: np.ndarray) -> np.ndarray:
        """Return the position in the rectified image of a pixel of the raw image."""
        ray = self._rotation @ self._compute_raw_ray(pixel)
        return np.asarray(self._projection[:2, :3] @ ray / ray[2])

    def _compute_raw_ray(self, pixel: np.ndarray) -> np.ndarray:
        """Invert the projection. cv2.undistortPoints stops early on a wide lens, unreported."""
        initial = (pixel - self._intrinsics[:2, 2]) / self._intrinsics.diagonal()[:2]
        result = scipy.optimize.root(lambda xy: self._project_ray(xy) - pixel, initial)
        # Outside its calibrated range, the polynomial has no root or a mirrored one.
        is_mirrored = result.x @ initial < -1e-3
        if is_mirrored or not np.linalg.norm(result.fun) <= _MAX_REPROJECTION_ERROR_PX:
            return np.full(3, np.nan)
        return np.append(result.x, 1.0)

    def _project_ray(self, xy: np.ndarray) -> np.ndarray:
        coefficients = np.zeros(_COEFFICIENT_COUNTS.get(self._distortion_model, 4))
        coefficients[: len(self._distortion)] = self._distortion
        module: Any = cv2.fisheye if self._distortion_model == "equidistant" else cv2
        ray, zeros = np.append(xy, 1.0).reshape(1, 1, 3), np.zeros(3)
        return np.ravel(module.projectPoints(ray, zeros, zeros, self._intrinsics, coefficients)[0])
