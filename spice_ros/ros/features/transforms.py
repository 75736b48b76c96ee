"""Lookup of tf transforms. Only this module needs `tf2_ros`."""

from typing import Any

from geometry_msgs.msg import TransformStamped
from rclpy.duration import Duration
from rclpy.time import Time

from spice_ros.errors import SpiceError
from spice_ros.ros.utils.entity_stack import EntityStack

_CACHE_TIME_S = 120  # Covers an utterance's duration and its time in the queues.

# Features share one listener per session, since each deserializes every /tf message in Python.
_buffers: dict[EntityStack, Any] = {}


class TransformLookup:
    """Look up transforms to the fixed frame `frame_id`.

    Raises:
        ImportError: `tf2_ros` is not installed.
    """

    def __init__(self, entities: EntityStack, frame_id: str) -> None:
        import tf2_ros

        if entities not in _buffers:
            buffer = _buffers[entities] = tf2_ros.Buffer(Duration(seconds=_CACHE_TIME_S))
            entities.callback(lambda: _buffers.pop(entities).clear())
            entities.callback(tf2_ros.TransformListener(buffer, entities.node).unregister)
        self.frame_id = frame_id
        self._buffer, self._error_type = _buffers[entities], tf2_ros.TransformException

    def find_transform(self, source_frame_id: str, stamp: Any = None) -> TransformStamped:
        """Return the transform at `stamp`, or the latest one, or raise `SpiceError`."""
        try:
            time = Time() if stamp is None else Time.from_msg(stamp)
            return self._buffer.lookup_transform(self.frame_id, source_frame_id, time)
        except self._error_type as error:
            raise SpiceError(f"no transform to {self.frame_id}: {error}") from None

    def clear_buffer(self) -> None:
        """Discard all transforms but the static ones."""
        self._buffer.clear()
