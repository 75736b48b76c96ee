"""Back-projection of bounding boxes to 3D points with a registered depth image."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from spice_ros.errors import SpiceError
from spice_ros.graph.operations import Pose
from spice_ros.vision.camera_model import CameraModel, check_aspect_ratio, is_rectified_topic
from spice_ros.vision.depth_decoding import decode_depth

# Of a box's central region. Below this, the valid pixels probably belong to the background.
_MIN_VALID_FRACTION = 0.1


@dataclass(frozen=True)
class DepthMap:
    """Depth and intrinsics. Points are in meters in the optical frame: x right, y down, z ahead."""

    depth_m: np.ndarray  # [rows, columns], NaN where invalid.
    image_size: np.ndarray  # Width and height of the color image.
    camera: CameraModel  # In pixels of the color image.
    is_image_rectified: bool
    is_depth_rectified: bool

    @classmethod
    def from_messages(
        cls,
        depth: Any,
        camera_info: Any,
        frame_id: str,
        image_size: tuple[int, int],
        image_topic: str = "",
        depth_topic: str = "",
    ) -> "DepthMap":
        """Combine a depth image and a calibration. Either may be scaled from the color image.

        Args:
            depth: An `Image` or `CompressedImage` that is registered to the color image.
            camera_info: The color camera's `CameraInfo`.
            frame_id: The color image's frame, or "" if it has none.
            image_size: The color image's width and height.
            image_topic: The color topic, whose name shows whether it is rectified.
            depth_topic: The depth topic. It is rectified if either name shows that.

        Returns:
            The depth map for boxes in the color image.

        Raises:
            SpiceError: A message is invalid, or its frame or aspect ratio is not the color image's.
        """
        if frame_id and depth.header.frame_id not in ("", frame_id):
            raise SpiceError(
                f"the depth image has frame_id {depth.header.frame_id!r}, expected {frame_id!r}; "
                "set depth_topic to depth that is registered to the color image"
            )
        depth_m = decode_depth(depth)
        check_aspect_ratio("depth image", depth_m.shape[::-1], image_size)
        camera = CameraModel(camera_info, image_size)
        if not (is_image_rectified := is_rectified_topic(image_topic)):
            camera.check_distortion_model()
        is_depth_rectified = is_image_rectified or is_rectified_topic(depth_topic)
        return cls(depth_m, np.array(image_size), camera, is_image_rectified, is_depth_rectified)

    def estimate_point(self, instance_corners: np.ndarray) -> np.ndarray | None:
        """Return the mean 3D point of the boxes [n, 4], or None if none has valid depth."""
        points = map(self._unproject_box, instance_corners)
        valid_points = [point for point in points if point is not None]
        return np.mean(valid_points, axis=0) if valid_points else None

    def _unproject_box(self, corners: np.ndarray) -> np.ndarray | None:
        """Return the point on the ray through the box center, at the central median depth."""
        center, half_extent = (corners[:2] + corners[2:]) / 2, (corners[2:] - corners[:2]) / 4
        if self.is_depth_rectified and not self.is_image_rectified:
            center = self.camera.rectify_pixel(center)
        if not np.isfinite(center).all():
            return None
        scale = self.depth_m.shape[::-1] / self.image_size
        left, top = np.floor((center - half_extent) * scale).clip(0).astype(int)
        right, bottom = np.ceil((center + half_extent) * scale).clip(0).astype(int)
        region = self.depth_m[top:bottom, left:right]
        valid_depths = region[np.isfinite(region)]
        if valid_depths.size <= _MIN_VALID_FRACTION * region.size:
            return None
        point = self.camera.unproject_pixel(
            center, float(np.median(valid_depths)), self.is_depth_rectified
        )
        return point if np.isfinite(point).all() else None


def transform_point(point: np.ndarray, transform: Any) -> np.ndarray:
    """Apply a `geometry_msgs/Transform` to `point`."""
    t = transform.translation
    return np.asarray(_read_rotation(transform).apply(point) + np.array([t.x, t.y, t.z]))


def transform_pose(pose: Pose, stamped: Any) -> Pose:
    """Apply a `geometry_msgs/TransformStamped` to `pose`."""
    position = transform_point(np.array(pose.position), stamped.transform).tolist()
    rotation = scipy.spatial.transform.Rotation.from_quat(pose.orientation)
    orientation = (_read_rotation(stamped.transform) * rotation).as_quat().tolist()
    return Pose(stamped.header.frame_id, tuple(position), tuple(orientation))


def _read_rotation(transform: Any) -> Any:
    q = transform.rotation
    return scipy.spatial.transform.Rotation.from_quat([q.x, q.y, q.z, q.w])
