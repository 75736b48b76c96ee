"""The camera, text and audio subscribers of the parser node."""

import time
from dataclasses import dataclass, replace
from typing import Any

from std_msgs.msg import String

from spice_ros.inputs.frame_buffer import IMAGE_TYPES, FrameBuffer
from spice_ros.inputs.utterance_assembler import (
    UtteranceAssembler,
    UtteranceEvent,
    create_text_event,
)
from spice_ros.inputs.utterance_input import check_text_length
from spice_ros.pipeline.inference_worker import InferenceWorker
from spice_ros.ros.diagnostics.monitors import AudioLevelMonitor, Status, TopicMonitor
from spice_ros.ros.utils import qos
from spice_ros.ros.utils.dynamic_subscription import DynamicSubscription
from spice_ros.ros.utils.entity_stack import EntityStack
from spice_ros.settings import Settings
from spice_ros.speech.message_decoder import AUDIO_TYPES, INFO_TYPE, get_info_topic
from spice_ros.speech.recognizer import Transcript

_POLL_PERIOD_S = 0.1
_TEXT_TYPES = ("std_msgs/msg/String", "hri_msgs/msg/LiveSpeech")


class CameraSubscriber:
    """Add each image message to the frame buffer."""

    def __init__(self, entities: EntityStack, topic: str, frames: FrameBuffer) -> None:
        self._frames = frames
        self._subscription = DynamicSubscription(
            entities, topic, IMAGE_TYPES, self._on_image, qos.FRAMES_IN, qos.FRAMES_RELIABLE
        )
        self._monitor = TopicMonitor(self._subscription, "a frame", "no current frame")

    def collect_status(self) -> Status:
        status = self._monitor.collect_status()
        status.values.update(type=self._subscription.type_name)
        return status

    def _on_image(self, message: Any) -> None:
        self._monitor.record_message()
        with self._monitor.record_errors():
            self._frames.add_frame(message, time.monotonic())


@dataclass
class ListenState:
    """The last request to `spice/listen`. The node owns it, so lifecycle transitions keep it."""

    is_enabled: bool = True


class TextSubscriber:
    """Submit each `String` as typed text, and each final `LiveSpeech` transcript as speech."""

    def __init__(
        self,
        entities: EntityStack,
        topic: str,
        frames: FrameBuffer,
        worker: InferenceWorker,
        listen_state: ListenState,
    ) -> None:
        self._frames, self._worker, self._listen_state = frames, worker, listen_state
        self._subscription = DynamicSubscription(
            entities, topic, _TEXT_TYPES, self._on_text, qos.TEXT_IN, on_lost=self._on_lost
        )
        self._monitor = TopicMonitor(self._subscription, "a text message", "")

    def collect_status(self) -> Status:
        status = self._monitor.collect_status()
        status.values.update(type=self._subscription.type_name, lost=self._monitor.lost_count)
        return replace(status, warning=self._subscription.describe_type_mismatch())

    def _on_text(self, message: Any) -> None:
        self._monitor.record_message()
        is_typed = isinstance(message, String)
        text = message.data if is_typed else message.final
        if is_typed or (text and self._listen_state.is_enabled):
            with self._monitor.record_errors():
                check_text_length(text)
                event = create_text_event(text, self._frames, time.monotonic())
                utterance = event.utterance._replace(content=text if is_typed else Transcript(text))
                self._worker.submit_event(UtteranceEvent("ended", utterance))

    def _on_lost(self, event: Any) -> None:
        self._monitor.record_loss(event.total_count_change)


class AudioSubscriber:
    """Pass audio messages to an `UtteranceAssembler`, and its events to the worker."""

    def __init__(
        self,
        entities: EntityStack,
        settings: Settings,
        frames: FrameBuffer,
        worker: InferenceWorker,
        is_enabled: bool,
    ) -> None:
        self._worker = worker
        self._assembler = UtteranceAssembler(settings, frames)
        self._assembler.set_enabled(is_enabled, time.monotonic())
        self._subscription = DynamicSubscription(
            entities, settings.audio_topic, AUDIO_TYPES, self._on_audio, qos.AUDIO_IN
        )
        info_topic = get_info_topic(self._subscription.topic_name)
        self._info_subscription = DynamicSubscription(
            entities, info_topic, [INFO_TYPE], self._on_audio_info, qos.AUDIO_IN, qos.LATCHED
        )
        self._monitor = TopicMonitor(self._subscription, "an audio message", "no audio")
        self._level_monitor = AudioLevelMonitor()
        entities.create_timer(_POLL_PERIOD_S, self._on_timer)

    def collect_status(self) -> Status:
        status, level = self._monitor.collect_status(), self._level_monitor.collect_status()
        values = {"type": self._subscription.type_name, "listening": self._assembler.is_enabled}
        values = {**values, **status.values, **level.values}
        return Status(values, status.warning or level.warning, status.last_error)

    def set_enabled(self, is_enabled: bool) -> None:
        self._subscription.drain_queue()  # The previous state applies to audio already received.
        with self._monitor.record_errors():
            self._submit_events(self._assembler.set_enabled(is_enabled, time.monotonic()))

    def _on_audio(self, message: Any) -> None:
        self._monitor.record_message()
        with self._monitor.record_errors():
            self._submit_events(self._assembler.process_audio(message, time.monotonic()))
        self._level_monitor.add_samples(self._assembler.pop_latest_samples())

    def _on_audio_info(self, message: Any) -> None:
        with self._monitor.record_errors():
            self._submit_events(self._assembler.process_audio_info(message))

    def _on_timer(self) -> None:
        # Process queued audio before checking the stream timeout. Otherwise a slow service
        # callback that blocked the executor would end the current utterance early.
        self._subscription.drain_queue()
        with self._monitor.record_errors():
            self._submit_events(self._assembler.poll(time.monotonic()))

    def _submit_events(self, events: list[UtteranceEvent]) -> None:
        for event in events:
            self._worker.submit_event(event)
