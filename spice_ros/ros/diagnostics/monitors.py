"""Rate, audio level and error monitors for `/diagnostics`."""

import logging
import math
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from spice_ros.errors import SpiceError
from spice_ros.ros.utils.dynamic_subscription import DynamicSubscription

_INPUT_TIMEOUT_S = 3.0
_LOG_THROTTLE_S = 30.0
_SILENCE_THRESHOLD = 1e-4  # Fraction of full scale; below the noise floor of an unmuted microphone.
_MAX_CLIPPED_RATIO = 0.005

_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Status:
    values: dict[str, object]
    warning: str = ""  # A persistent condition, such as a missing camera.
    last_error: str = ""  # A recent error, which has already been logged.
    is_fatal: bool = False  # `warning` is reported at level ERROR.


class LogThrottle:
    """Suppress a message that differs from a recent one only in its numbers or quoted text."""

    def __init__(self) -> None:
        self._expiry_s: dict[str, float] = {}

    def should_log(self, message: str) -> bool:
        now_s, template = time.monotonic(), re.sub(r"\d+|'.*'", "", message)
        self._expiry_s = {key: end_s for key, end_s in self._expiry_s.items() if end_s > now_s}
        if template in self._expiry_s:
            return False
        self._expiry_s[template] = now_s + _LOG_THROTTLE_S
        return True


class TopicMonitor:
    """Measure a subscription's message rate and age, and count its rejected messages."""

    def __init__(self, subscription: DynamicSubscription, label: str, timeout_prefix: str) -> None:
        """An empty `timeout_prefix` disables the timeout warning, for a sporadic topic."""
        self._subscription, self._label, self._timeout_prefix = subscription, label, timeout_prefix
        self._window_start_s = self._last_message_s = time.monotonic()
        self._message_count = self._rejected_count = self.lost_count = 0
        self._last_error, self._throttle = "", LogThrottle()

    def record_message(self) -> None:
        self._message_count += 1
        self._last_message_s = time.monotonic()

    def record_loss(self, count: int) -> None:
        """Count messages that the middleware lost."""
        self.lost_count += count
        self._report_error(f"lost {count} messages on {self._subscription.topic_name}")

    @contextmanager
    def record_errors(self) -> Iterator[None]:
        """Catch a `SpiceError`, log it and count it as a rejected message."""
        try:
            yield
        except SpiceError as error:
            self._rejected_count += 1
            self._report_error(f"dropped {self._label}: {error}")

    def collect_status(self) -> Status:
        """Return the status since the previous call, and start a new measurement window."""
        now_s = time.monotonic()
        age_s = now_s - self._last_message_s
        values = {
            "topic": self._subscription.topic_name,
            "rate_hz": f"{self._message_count / max(now_s - self._window_start_s, 1e-3):.1f}",
            "age_s": f"{age_s:.1f}",
            "rejected": self._rejected_count,
        }
        warning = ""
        if self._timeout_prefix and age_s > _INPUT_TIMEOUT_S:
            warning = f"{self._timeout_prefix}: {self._subscription.describe_missing_input()}"
        status = Status(values, warning, self._last_error)
        self._window_start_s, self._message_count, self._last_error = now_s, 0, ""
        return status

    def _report_error(self, message: str) -> None:
        self._last_error = message
        if self._throttle.should_log(message):
            _logger.warning(message)


class AudioLevelMonitor:
    """Detect a muted or clipping microphone."""

    def __init__(self) -> None:
        self._blocks: list[np.ndarray] = []
        self._last_signal_s: float | None = None

    def add_samples(self, samples: np.ndarray) -> None:
        self._blocks.append(samples)

    def collect_status(self) -> Status:
        """Return the status of the samples that were added since the previous call."""
        blocks, self._blocks = self._blocks, []
        now_s = time.monotonic()
        if not any(map(len, blocks)):
            self._last_signal_s = None
            return Status({})
        samples = np.concatenate(blocks)
        peak = float(np.ptp(samples)) / 2  # Peak to peak, because a muted input may have DC offset.
        clipped_ratio = float(np.mean(np.abs(samples) >= 0.99))
        if peak >= _SILENCE_THRESHOLD or self._last_signal_s is None:
            self._last_signal_s = now_s
        warning = ""
        if now_s - self._last_signal_s > _INPUT_TIMEOUT_S:
            warning = "the microphone is silent; check its mute switch and audio_channel"
        elif clipped_ratio > _MAX_CLIPPED_RATIO:
            warning = "the microphone is clipping; lower its gain"
        peak_db = 20 * math.log10(max(peak, 1e-6))
        return Status({"peak_dbfs": f"{peak_db:.0f}", "clipped": f"{clipped_ratio:.3f}"}, warning)
