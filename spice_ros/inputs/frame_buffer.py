"""A buffer of recent, undecoded camera frames, from which each utterance gets its image."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from spice_ros.inputs.timestamps import MessageTime, compute_time_difference_s
from spice_ros.vision.image_decoding import check_image, decode_image

IMAGE_TYPES = ("sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage")
MAX_FRAME_AGE_S = 10.0

_MIN_INTERVAL_S = 0.2
_MAX_BYTES = 64_000_000


@dataclass(frozen=True, eq=False)
class CameraFrame:
    message: Any  # sensor_msgs/Image or CompressedImage, from rclpy or rosbags.
    time: MessageTime

    def decode_image(self) -> np.ndarray:
        return decode_image(self.message)


class FrameBuffer:
    """Holds the newest frame, and older ones at 5 Hz up to `MAX_FRAME_AGE_S` and `_MAX_BYTES`."""

    def __init__(self) -> None:
        self._frames: deque[CameraFrame] = deque()
        self._byte_count = 0

    def __len__(self) -> int:
        return len(self._frames)

    def __iter__(self) -> Iterator[CameraFrame]:
        return iter(self._frames)

    def add_frame(self, message: Any, now_s: float) -> None:
        """Append an image message, or raise `SpiceError` if its format or size is invalid."""
        check_image(message)
        frames = self._frames
        if len(frames) > 1:
            interval_s = frames[-1].time.receive_time_s - frames[-2].time.receive_time_s
            if interval_s < _MIN_INTERVAL_S:
                self._byte_count -= len(frames.pop().message.data)
        frames.append(CameraFrame(message, MessageTime.from_message(message, now_s)))
        self._byte_count += len(message.data)
        while len(frames) > 1 and (
            self._byte_count > _MAX_BYTES or now_s - frames[0].time.receive_time_s > MAX_FRAME_AGE_S
        ):
            self._byte_count -= len(frames.popleft().message.data)

    def find_nearest_frame(self, time: MessageTime) -> CameraFrame | None:
        """Return the frame nearest to `time` within `MAX_FRAME_AGE_S`; the newest on a tie."""
        return find_nearest_frame(reversed(self._frames), time, MAX_FRAME_AGE_S)


def find_nearest_frame(
    frames: Iterator[CameraFrame], time: MessageTime, max_offset_s: float
) -> CameraFrame | None:
    offsets_s = {frame: compute_time_difference_s(frame.time, time) for frame in frames}
    candidates = (frame for frame in offsets_s if offsets_s[frame] <= max_offset_s)
    return min(candidates, key=offsets_s.__getitem__, default=None)
