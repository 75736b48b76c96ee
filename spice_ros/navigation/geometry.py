"""Planar geometry of poses."""

import math

from spice_ros.graph.operations import Pose

_MAX_HEIGHT_DIFFERENCE_M = 1.5  # Above it, two poses are on different floors.


def compute_distance_m(first: Pose, second: Pose) -> float:
    """Return the horizontal distance, or infinity for different frames or different floors."""
    height_difference_m = abs(first.position[2] - second.position[2])
    if first.frame_id != second.frame_id or height_difference_m > _MAX_HEIGHT_DIFFERENCE_M:
        return math.inf
    return math.dist(first.position[:2], second.position[:2])


def compute_yaw_rad(pose: Pose) -> float:
    x, y, z, w = pose.orientation
    return math.atan2(2 * (w * z + x * y), w * w + x * x - y * y - z * z)


def build_planar_pose(frame_id: str, position: tuple[float, float, float], yaw_rad: float) -> Pose:
    return Pose(frame_id, position, (0.0, 0.0, math.sin(yaw_rad / 2), math.cos(yaw_rad / 2)))


def is_within_tolerance(first: Pose, second: Pose, distance_m: float, yaw_rad: float) -> bool:
    """Return whether the poses differ by at most `distance_m` and at most `yaw_rad`."""
    rotation_rad = math.remainder(compute_yaw_rad(first) - compute_yaw_rad(second), math.tau)
    return compute_distance_m(first, second) <= distance_m and abs(rotation_rad) <= yaw_rad
