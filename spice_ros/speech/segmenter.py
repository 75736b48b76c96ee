"""VAD endpointing: segmentation of an audio stream into utterances.

Each utterance emits these events, in this order:

    Started  (Paused  Resumed)*  Paused?  Ended

`Paused` is emitted early in a silence, so that speculative inference can run before `pause_s`
elapses. An `Ended` that directly follows it carries the same `Utterance` object.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from spice_ros.speech import SAMPLE_RATE
from spice_ros.speech.pcm import convert_to_float
from spice_ros.speech.vad import WINDOW_SAMPLES, VoiceActivityDetector

# Hysteresis on the speech probability.
_ONSET_THRESHOLD = 0.5
_OFFSET_THRESHOLD = 0.35
_BATCH_SAMPLES = 256 * WINDOW_SAMPLES

_PRE_ROLL_WINDOWS = 12  # 384 ms before the onset are included, to compensate for VAD latency.
_POST_ROLL_WINDOWS = 5  # 160 ms of trailing silence are included, and then `Paused` is emitted.
_MIN_SPEECH_WINDOWS = 4  # Activity shorter than 128 ms is discarded as impulse noise.


@dataclass(frozen=True, eq=False)
class Utterance:
    samples: np.ndarray
    start_s: float  # Stream position of the first sample.


@dataclass(frozen=True)
class Started:
    detected_s: float  # Stream position within the first word. It selects the camera frame.


@dataclass(frozen=True)
class Paused:
    utterance: Utterance


@dataclass(frozen=True)
class Resumed:
    """Speech continued, which invalidates the preceding `Paused`."""


@dataclass(frozen=True)
class Ended:
    utterance: Utterance


Event = Started | Paused | Resumed | Ended


class _Window(NamedTuple):
    start: int  # Stream position, in samples.
    samples: np.ndarray
    speech_probability: float


class Segmenter:
    """Segmenter for mono float32 at 16 kHz. Its events are independent of the chunk size.

    Args:
        pause_s: Silence duration that ends an utterance.
        max_utterance_s: Longer speech is split at its lowest activity.
    """

    def __init__(self, pause_s: float = 0.6, max_utterance_s: float = 20.0) -> None:
        self._pause_windows = max(_count_windows(pause_s), 1)
        self._post_roll_windows = min(_POST_ROLL_WINDOWS, self._pause_windows)
        self._max_windows = _count_windows(max_utterance_s)
        self._position = 0
        self._remainder: np.ndarray  # Fewer than WINDOW_SAMPLES samples.
        self.reset()

    @property
    def position_s(self) -> float:
        """The total duration pushed. `flush` and `reset` do not change it."""
        return self._position / SAMPLE_RATE

    @property
    def is_speech_active(self) -> bool:
        """Whether an utterance has started and not ended."""
        return self._speech_count >= _MIN_SPEECH_WINDOWS

    def push(self, samples: np.ndarray) -> list[Event]:
        events: list[Event] = []
        for offset in range(0, len(samples), _BATCH_SAMPLES):
            batch = samples[offset : offset + _BATCH_SAMPLES]
            self._position += len(batch)
            pending = np.concatenate([self._remainder, batch])
            end = len(pending) - len(pending) % WINDOW_SAMPLES
            self._remainder = pending[end:]
            if end:
                rows = convert_to_float(pending[:end]).reshape(-1, WINDOW_SAMPLES)
                for index, probability in enumerate(self._vad(rows).tolist()):
                    start = self._position - len(pending) + index * WINDOW_SAMPLES
                    events += self._process_window(_Window(start, rows[index], probability))
        return events

    def flush(self) -> list[Event]:
        """End the active utterance, if any, and reset. The stream may continue afterwards."""
        events: list[Event] = []
        if self.is_speech_active:
            start = self._position - len(self._remainder)
            self._buffer.append(_Window(start, convert_to_float(self._remainder), 0.0))
            events.append(Ended(self._paused_utterance or _join_windows(self._buffer)))
        self.reset()
        return events

    def reset(self) -> None:
        """Discard the VAD state and all buffered audio. An active utterance emits no `Ended`."""
        self._vad = VoiceActivityDetector()
        self._remainder = np.zeros(0, np.float32)
        self._reset_utterance([])

    def _reset_utterance(self, pre_roll: list[_Window]) -> None:
        self._buffer = pre_roll
        self._speech_count = 0  # Speech windows in the current utterance.
        self._silence_count = 0  # Windows since the last speech window.
        self._paused_utterance: Utterance | None = None

    def _process_window(self, window: _Window) -> Iterator[Event]:
        self._buffer.append(window)
        is_continuing = self.is_speech_active and not self._paused_utterance
        if window.speech_probability >= (_OFFSET_THRESHOLD if is_continuing else _ONSET_THRESHOLD):
            self._speech_count += 1
            self._silence_count = 0
            if self._speech_count == _MIN_SPEECH_WINDOWS:
                yield Started((window.start + WINDOW_SAMPLES) / SAMPLE_RATE)
            elif self._paused_utterance:
                self._paused_utterance = None
                yield Resumed()
        elif self._speech_count:
            self._silence_count += 1
            if self.is_speech_active and self._silence_count == self._post_roll_windows:
                self._paused_utterance = _join_windows(self._buffer)
                yield Paused(self._paused_utterance)
        else:
            del self._buffer[: max(len(self._buffer) - _PRE_ROLL_WINDOWS, 0)]

        is_full = len(self._buffer) >= self._max_windows
        if self._silence_count >= self._pause_windows or (is_full and self._paused_utterance):
            if self._paused_utterance:
                yield Ended(self._paused_utterance)
            end_index = len(self._buffer) - self._silence_count + self._post_roll_windows
            self._reset_utterance(self._buffer[end_index:])
        elif is_full and self.is_speech_active:
            yield from self._split_utterance()

    def _split_utterance(self) -> Iterator[Event]:
        """Split at the minimum of the smoothed activity in the second half of the buffer."""
        midpoint = len(self._buffer) // 2
        levels = np.array([window.samples.std() for window in self._buffer[midpoint:]])
        probabilities = [window.speech_probability for window in self._buffer[midpoint:]]
        kernel = np.hanning(11)
        activity = np.convolve(levels / (levels.max() or 1) + probabilities, kernel, "valid")
        split_index = midpoint + int(activity.argmin()) + len(kernel) // 2
        completed, self._buffer = self._buffer[:split_index], self._buffer[split_index:]
        yield Ended(_join_windows(completed))
        yield Started(self._buffer[0].start / SAMPLE_RATE)


def _join_windows(windows: list[_Window]) -> Utterance:
    samples = np.concatenate([window.samples for window in windows])
    return Utterance(samples, windows[0].start / SAMPLE_RATE)


def _count_windows(duration_s: float) -> int:
    return round(duration_s * SAMPLE_RATE) // WINDOW_SAMPLES
