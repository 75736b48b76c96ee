"""Approximate time synchronization of depth images with color frames."""

import threading
from collections import deque
from weakref import WeakKeyDictionary

from spice_ros.inputs.frame_buffer import CameraFrame, FrameBuffer, find_nearest_frame

MAX_DEPTH_OFFSET_S = 0.2  # Maximum time difference between a color frame and its depth image.

_MAX_DEPTH_LATENCY_S = 2.0  # Maximum delay from a color frame's arrival to its depth image's.


class DepthSynchronizer:
    """Retains each color frame's undecoded depth image while that frame is referenced.

    Object detection runs long after a frame arrives, so the two are matched on arrival.
    """

    def __init__(self, frames: FrameBuffer) -> None:
        self._frames = frames
        # For color frames that arrive after their depth image.
        self._recent_depths: deque[CameraFrame] = deque(maxlen=4)
        self._matches: WeakKeyDictionary[CameraFrame, CameraFrame | None] = WeakKeyDictionary()
        self._lock = threading.Lock()

    def add_depth_frame(self, depth: CameraFrame) -> None:
        with self._lock:
            self._recent_depths.append(depth)
            frames = {*self._frames, *self._matches}
        for frame in frames:
            if depth.time.receive_time_s - frame.time.receive_time_s < _MAX_DEPTH_LATENCY_S:
                self.find_depth_frame(frame)

    def find_depth_frame(self, frame: CameraFrame) -> CameraFrame | None:
        """Return the nearest depth image received so far, and retain it for `frame`."""
        with self._lock:
            candidates = filter(None, (self._matches.get(frame), *self._recent_depths))
            self._matches[frame] = find_nearest_frame(candidates, frame.time, MAX_DEPTH_OFFSET_S)
            return self._matches[frame]
