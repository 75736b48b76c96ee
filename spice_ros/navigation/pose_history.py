"""The robot's recent poses, from which each utterance and camera frame gets its pose."""

import bisect
import math
import threading
from operator import itemgetter

from spice_ros.errors import SpiceError
from spice_ros.graph.operations import Pose
from spice_ros.navigation.geometry import is_within_tolerance

MAX_POSE_AGE_S = 2.0

_MAX_SAMPLE_COUNT = 12_000  # 20 minutes at 10 Hz, which covers a backlog of utterances.
_MIN_INTERVAL_S = 0.1  # Between samples of an unchanged pose.
_NOISE_DISTANCE_M, _NOISE_YAW_RAD = 0.02, 0.02

_get_time_s = itemgetter(0)


class PoseHistory:
    """A bounded, thread-safe time series of poses. Times are on the `time.monotonic()` clock."""

    def __init__(self) -> None:
        self._samples: list[tuple[float, Pose]] = []  # Sorted by time.
        self._lock = threading.Lock()

    def add_pose(self, time_s: float, pose: Pose) -> None:
        """Record a pose. Repeat a stationary robot's pose at least every `MAX_POSE_AGE_S`.

        Args:
            time_s: The time at which the robot had the pose.
            pose: The pose of the robot's base in a fixed frame.

        Raises:
            SpiceError: `pose` has no frame, a value that is not finite, or no unit quaternion.
        """
        check_pose(pose)
        with self._lock:
            index = bisect.bisect(self._samples, time_s, key=_get_time_s)
            if index:
                previous_time_s, previous_pose = self._samples[index - 1]
                if time_s - previous_time_s < _MIN_INTERVAL_S and is_same_pose(pose, previous_pose):
                    return
            self._samples.insert(index, (time_s, pose))
            del self._samples[:-_MAX_SAMPLE_COUNT]

    def find_pose(self, time_s: float) -> Pose | None:
        """Look up the robot's pose.

        Args:
            time_s: The time of interest, such as that of an utterance's first word.

        Returns:
            The last pose up to `time_s`, or else the first after it. None if neither is within
            `MAX_POSE_AGE_S` of `time_s`.
        """
        with self._lock:
            index = bisect.bisect(self._samples, time_s, key=_get_time_s)
            neighbors = self._samples[max(index - 1, 0) : index + 1]
        return next((pose for t, pose in neighbors if abs(t - time_s) <= MAX_POSE_AGE_S), None)


def is_same_pose(first: Pose, second: Pose) -> bool:
    """Return whether the poses differ by no more than the localization noise of a parked robot."""
    return is_within_tolerance(first, second, _NOISE_DISTANCE_M, _NOISE_YAW_RAD)


def check_pose(pose: Pose) -> None:
    """Raise `SpiceError` if `pose` cannot be used as a navigation goal."""
    if not pose.frame_id:
        raise SpiceError("the pose has an empty frame_id")
    if not all(map(math.isfinite, pose.position)):
        raise SpiceError(f"the pose has position {pose.position}; expected finite values")
    if not math.isclose(math.hypot(*pose.orientation), 1.0, abs_tol=0.05):
        raise SpiceError(f"the pose has orientation {pose.orientation}; expected a unit quaternion")
