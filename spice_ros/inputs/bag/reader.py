"""Utterances from bags (db3, MCAP or ROS 1), assembled as in the node, with no ROS dependency."""

import logging
from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from spice_ros.errors import SpiceError
from spice_ros.inputs.bag.message_types import deserialize_message
from spice_ros.inputs.bag.storage import Bag, open_bag
from spice_ros.inputs.bag.storage import is_bag as is_bag
from spice_ros.inputs.bag.topics import find_topics
from spice_ros.inputs.channel_search import find_speech_channels
from spice_ros.inputs.frame_buffer import CameraFrame, FrameBuffer
from spice_ros.inputs.utterance_assembler import (
    UtteranceAssembler,
    UtteranceEvent,
    create_text_event,
    select_final_utterances,
)
from spice_ros.inputs.utterance_input import ProgressCallback, UtteranceInput, check_text_length
from spice_ros.settings import Settings
from spice_ros.speech.pcm import MissingChannelError
from spice_ros.speech.recognizer import Transcript

_log = logging.getLogger(__name__)


class BagReader:
    """Reads a bag directory or one of its files. A message's receive time is its record time."""

    def __init__(self, path: Path, settings: Settings) -> None:
        self._path = path.parent if path.name == "metadata.yaml" else path
        self._settings = settings
        with open_bag(self._path) as bag:
            self._topics = find_topics(bag, settings)
        self._frames = FrameBuffer()
        self._assembler = UtteranceAssembler(settings, self._frames)
        self._has_valid_audio = False
        self._drop_counts: Counter[str] = Counter()
        self._first_errors: dict[str, str] = {}

    def read_utterances(
        self, on_progress: ProgressCallback | None = None
    ) -> Iterator[UtteranceInput]:
        """Replay the bag; call it once. Invalid messages are dropped, and reported at the end."""
        with open_bag(self._path) as bag:
            for warning in bag.warnings:
                _log.warning("%s: %s", self._path, warning)
            audio, audio_info, image, texts = self._topics
            now_s = 0.0
            for topic, connection, time_ns, data in bag.read_messages(
                [audio, audio_info, image, *texts]
            ):
                now_s = max(now_s, (time_ns - bag.start_time_ns) / 1e9)
                try:
                    yield from self._decode_utterances(self._assembler.poll(now_s))
                    message = deserialize_message(connection, data)
                    yield from self._decode_utterances(
                        self._dispatch_message(topic, message, now_s)
                    )
                except SpiceError as error:
                    self._record_drop(topic, error)
                if on_progress:
                    on_progress(now_s, bag.duration_s)
            yield from self._decode_utterances(self._assembler.flush())
            if not self._has_valid_audio and (reason := self._first_errors.get(self._topics.audio)):
                raise SpiceError(f"no valid message on {self._topics.audio}: {reason}")
        for topic, count in self._drop_counts.items():
            _log.warning("dropped %d message(s) on %s: %s", count, topic, self._first_errors[topic])

    def find_speech_channels(self) -> list[int]:
        """Return the channels other than `audio_channel` on which the VAD detects speech."""
        if not self._topics.audio:
            return []
        with open_bag(self._path) as bag:
            return find_speech_channels(partial(self._detect_speech, bag), self._settings)

    def _detect_speech(self, bag: Bag, settings: Settings) -> bool:
        assembler = UtteranceAssembler(settings, FrameBuffer())
        audio, audio_info, *_ = self._topics
        for topic, connection, time_ns, data in bag.read_messages([audio, audio_info]):
            try:
                message = deserialize_message(connection, data)
                if (
                    assembler.process_audio(message, (time_ns - bag.start_time_ns) / 1e9)
                    if topic == audio
                    else assembler.process_audio_info(message)
                ):
                    return True
            except MissingChannelError:
                raise
            except SpiceError:
                continue  # read_utterances reports invalid messages.
        return bool(assembler.flush())

    def _dispatch_message(self, topic: str, message: Any, now_s: float) -> list[UtteranceEvent]:
        if topic == self._topics.audio:
            events = self._assembler.process_audio(message, now_s)
            self._has_valid_audio = True
            return events
        if topic == self._topics.audio_info:
            return self._assembler.process_audio_info(message)
        if topic in self._topics.texts:
            return self._create_text_events(message, now_s)
        self._frames.add_frame(message, now_s)
        return []

    def _create_text_events(self, message: Any, now_s: float) -> list[UtteranceEvent]:
        """A `String` is typed text. The final text of a `LiveSpeech` is speech, as in the node."""
        is_typed = not hasattr(message, "final")
        text = message.data if is_typed else message.final
        check_text_length(text)
        event = create_text_event(text, self._frames, now_s)
        if is_typed:
            return [event]
        utterance = event.utterance._replace(content=Transcript(text))
        return [event._replace(utterance=utterance)] if text else []

    def _decode_utterances(self, events: list[UtteranceEvent]) -> Iterator[UtteranceInput]:
        """Yield the final utterances, with their camera frames decoded to pixels."""
        for content, frame, start_time_s in select_final_utterances(events):
            try:
                image = frame.decode_image() if isinstance(frame, CameraFrame) else None
            except SpiceError as error:
                self._record_drop(self._topics.image, error)
                image = None
            yield UtteranceInput(content, image, start_time_s)

    def _record_drop(self, topic: str, error: Exception) -> None:
        self._drop_counts[topic] += 1
        self._first_errors.setdefault(topic, str(error))
