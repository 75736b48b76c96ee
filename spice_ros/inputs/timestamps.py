"""Message timestamps on the receiver's clock and the sender's clock."""

from typing import Any, NamedTuple

_MAX_SKEW_S = 2.0  # Maximum latency difference between two sensors that share a clock.


class MessageTime(NamedTuple):
    receive_time_s: float  # On the receiver's monotonic clock.
    header_time_s: float | None = None  # On the sender's clock, whose epoch is arbitrary.

    @classmethod
    def from_message(cls, message: Any, receive_time_s: float) -> "MessageTime":
        """Read the header stamp. A missing header or a zero stamp gives no `header_time_s`."""
        if not hasattr(message, "header"):
            return cls(receive_time_s)
        stamp = message.header.stamp
        return cls(receive_time_s, stamp.sec + stamp.nanosec * 1e-9 or None)

    def add_offset(self, offset_s: float) -> "MessageTime":
        header_time_s = None if self.header_time_s is None else self.header_time_s + offset_s
        return MessageTime(self.receive_time_s + offset_s, header_time_s)


def compute_time_difference_s(first: MessageTime, second: MessageTime) -> float:
    """Return the absolute difference of the header times, or else of the receive times.

    Header times are used only if they match the receive times to within `_MAX_SKEW_S`. They do
    not match if the sensors have different clocks, or after a looping bag restarts.
    """
    receive_difference_s = first.receive_time_s - second.receive_time_s
    if first.header_time_s is not None and second.header_time_s is not None:
        header_difference_s = first.header_time_s - second.header_time_s
        if abs(header_difference_s - receive_difference_s) <= _MAX_SKEW_S:
            return abs(header_difference_s)
    return abs(receive_difference_s)
