"""Assembly of utterances from audio, for the node, bags, media files and sample arrays."""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any, Literal, NamedTuple

import numpy as np

from spice_ros.inputs.frame_buffer import CameraFrame, FrameBuffer
from spice_ros.inputs.timestamps import MessageTime
from spice_ros.inputs.utterance_input import UtteranceInput
from spice_ros.settings import Settings
from spice_ros.speech import SAMPLE_RATE
from spice_ros.speech.message_decoder import AudioDecoder
from spice_ros.speech.pcm import convert_to_float
from spice_ros.speech.segmenter import Ended, Event, Paused, Segmenter, Started

_MAX_JITTER_S = 0.4


class UtteranceEvent(NamedTuple):
    """A state change of the current utterance.

    While "speaking", `utterance` has its image but no content. At "paused", it is a candidate
    that can be processed speculatively. At "ended", it is final; if it confirms a candidate, it
    has that candidate's `candidate_id`.
    """

    state: Literal["speaking", "paused", "ended"]
    utterance: UtteranceInput
    candidate_id: int | None = None


class UtteranceAssembler:
    """Decodes one audio stream, and segments it into utterances by VAD.

    Each utterance gets the time and the camera frame of its first word. `now_s` is on the same
    monotonic clock as the times given to `frames`.
    """

    def __init__(self, settings: Settings, frames: FrameBuffer) -> None:
        self._decoder = AudioDecoder(
            settings.audio_channel, settings.audio_rate, settings.audio_channels
        )
        self._segmenter = Segmenter(settings.pause_s)
        self._pause_s, self._frames = settings.pause_s, frames
        self._last_sample_time = self._first_word_time = MessageTime(0.0)
        self._chunk_durations_s: deque[float] = deque(maxlen=16)
        self._stream_deadline_s = math.inf
        self.is_enabled = True
        self._enable_time_s: float | None = None  # Cleared by the first samples after enabling.
        self._latest_samples = np.zeros(0, np.float32)
        self._frame: CameraFrame | None = None
        self._candidate_count = 0
        self._candidate: UtteranceEvent | None = None

    def process_audio(self, message: Any, now_s: float) -> list[UtteranceEvent]:
        """Process a message of one of `AUDIO_TYPES`. The stream survives a `SpiceError`."""
        had_pending_bytes = self._decoder.has_pending_bytes
        samples = self._decoder.decode(message, now_s)
        if len(samples) and self._enable_time_s is not None:
            # A long chunk can include samples that were recorded while the input was disabled.
            enabled_count = round((now_s - self._enable_time_s) * SAMPLE_RATE)
            samples = samples[max(len(samples) - enabled_count, 0) :]
            self._enable_time_s = None
        # The header stamp is the time of a chunk's first sample; the chunk arrives after its last.
        duration_s = 0.0 if had_pending_bytes else len(samples) / SAMPLE_RATE
        end_time = MessageTime.from_message(message, now_s).add_offset(duration_s)
        self._last_sample_time = MessageTime(now_s, end_time.header_time_s)
        self._chunk_durations_s.append(duration_s)
        timeout_s = max(self._chunk_durations_s) + self._pause_s + _MAX_JITTER_S
        self._stream_deadline_s = now_s + timeout_s
        return self._convert_events(self._segment_samples(samples))

    def process_samples(self, samples: np.ndarray) -> list[UtteranceEvent]:
        """Process mono 16 kHz samples of a file, whose clock is the offset into the file."""
        events = self._segment_samples(convert_to_float(samples))
        self._last_sample_time = MessageTime(self._segmenter.position_s)
        return self._convert_events(events)

    def process_audio_info(self, message: Any) -> list[UtteranceEvent]:
        return self._convert_events(self._segment_samples(self._decoder.set_info(message)))

    def poll(self, now_s: float) -> list[UtteranceEvent]:
        """End the current utterance if the stream has timed out. Call several times a second."""
        events = self._segment_samples(self._decoder.poll(now_s))
        if now_s >= self._stream_deadline_s and not self._decoder.has_pending_bytes:
            return self._end_stream(events)
        return self._convert_events(events)

    def flush(self) -> list[UtteranceEvent]:
        """End the current utterance, after decoding any bytes whose format is still unknown."""
        return self._end_stream(self._segment_samples(self._decoder.poll(math.inf)))

    def set_enabled(self, is_enabled: bool, now_s: float) -> list[UtteranceEvent]:
        """Disabling ends the current utterance. Audio recorded while disabled is discarded."""
        if is_enabled == self.is_enabled:
            return []
        events = [] if is_enabled else self.flush()
        self._decoder.discard_pending_audio()
        self._segmenter.reset()
        self.is_enabled, self._enable_time_s = is_enabled, now_s
        return events

    def pop_latest_samples(self) -> np.ndarray:
        """Return the newest decoded chunk, or an empty array if it was already returned."""
        samples, self._latest_samples = self._latest_samples, np.zeros(0, np.float32)
        return samples

    def _segment_samples(self, samples: np.ndarray) -> list[Event]:
        if not self.is_enabled:  # Messages are still decoded, to keep a byte stream aligned.
            return []
        if len(samples):
            self._latest_samples = samples
        return self._segmenter.push(samples)

    def _end_stream(self, events: list[Event]) -> list[UtteranceEvent]:
        """Convert `events`, followed by those of the audio that is still buffered."""
        self._stream_deadline_s = math.inf
        events += self._segment_samples(self._decoder.flush()) + self._segmenter.flush()
        return self._convert_events(events)

    def _convert_events(self, events: list[Event]) -> list[UtteranceEvent]:
        return [self._convert_event(event) for event in events]

    def _convert_event(self, event: Event) -> UtteranceEvent:
        candidate, self._candidate = self._candidate, None
        if isinstance(event, Ended) and candidate:
            return candidate._replace(state="ended")
        if isinstance(event, Started):
            offset_s = event.detected_s - self._segmenter.position_s
            self._first_word_time, self._frame = self._last_sample_time.add_offset(offset_s), None
        # Retry on each event: a camera that starts late has no frame at the first word.
        self._frame = self._frame or self._frames.find_nearest_frame(self._first_word_time)
        content = event.utterance.samples if isinstance(event, Paused | Ended) else ""
        utterance = UtteranceInput(content, self._frame, self._first_word_time.receive_time_s)
        if isinstance(event, Paused):
            self._candidate_count += 1
            self._candidate = UtteranceEvent("paused", utterance, self._candidate_count)
            return self._candidate
        return UtteranceEvent("ended" if isinstance(event, Ended) else "speaking", utterance)


def create_text_event(text: str, frames: FrameBuffer, now_s: float) -> UtteranceEvent:
    frame = frames.find_nearest_frame(MessageTime(now_s))
    return UtteranceEvent("ended", UtteranceInput(text, frame, now_s))


def select_final_utterances(events: list[UtteranceEvent]) -> list[UtteranceInput]:
    return [event.utterance for event in events if event.state == "ended"]


def assemble_utterances(
    blocks: Iterable[np.ndarray], settings: Settings
) -> Iterator[UtteranceInput]:
    """Yield the utterances in mono 16 kHz `blocks`, with times relative to the first sample."""
    assembler = UtteranceAssembler(settings, FrameBuffer())
    for block in blocks:
        yield from select_final_utterances(assembler.process_samples(block))
    yield from select_final_utterances(assembler.flush())
