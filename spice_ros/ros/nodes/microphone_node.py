"""`ros2 run spice_ros microphone`: publishes a local microphone."""

from typing import Any

import numpy as np
from rclpy.node import Node

from spice_ros.errors import SpiceError
from spice_ros.msg import AudioChunk
from spice_ros.ros.conversions.messages import to_audio_message
from spice_ros.ros.utils import qos
from spice_ros.ros.utils.entity_stack import EntityStack
from spice_ros.ros.utils.node_runner import run_node
from spice_ros.ros.utils.parameters import declare_option
from spice_ros.settings import load_settings

_CHUNK_DURATION_S = 0.02


class MicrophoneNode(Node):
    def __init__(self) -> None:
        super().__init__("microphone")
        defaults = load_settings()
        topic = declare_option(self, "audio_topic", defaults.audio_topic, "The output topic.")
        channel = declare_option(self, "audio_channel", defaults.audio_channel, "Last to record.")
        name = declare_option(self, "microphone_name", "", "Name substring; empty for the default.")
        self._publisher = self.create_publisher(AudioChunk, topic, qos.AUDIO_OUT)
        try:
            import sounddevice
        except OSError as error:
            raise SpiceError(f"{error}: sudo apt-get install libportaudio2") from None
        try:
            # Many devices refuse any sample rate but their default; the parser resamples.
            device = sounddevice.query_devices(name or None, "input")
            self._sample_rate = round(device["default_samplerate"])
            self._stream = sounddevice.InputStream(
                samplerate=self._sample_rate,
                blocksize=round(self._sample_rate * _CHUNK_DURATION_S),
                device=name or None,
                channels=channel + 1,
                dtype="int16",
                callback=self._publish_audio,
            )
            self._stream.start()
        except (ValueError, sounddevice.PortAudioError) as error:
            names = [d["name"] for d in sounddevice.query_devices() if d["max_input_channels"]]
            raise SpiceError(
                f"cannot open the microphone ({error}); microphone_name may be one of {names}"
            ) from None
        EntityStack(self).create_timer(1.0, self._check_stream)
        self.get_logger().info(f"recording {device['name']} at {self._sample_rate} Hz")

    def _publish_audio(self, samples: np.ndarray, _frames: int, _time: Any, status: Any) -> None:
        if status.input_overflow:
            self.get_logger().warning("audio input overflow", throttle_duration_sec=10.0)
        stamp = self.get_clock().now().to_msg()
        self._publisher.publish(to_audio_message(samples, self._sample_rate, stamp))

    def _check_stream(self) -> None:
        if not self._stream.active:
            raise SpiceError("the microphone stream has stopped; check its connection")

    def destroy_node(self) -> None:
        self._stream.close()
        super().destroy_node()


def main() -> None:
    run_node(MicrophoneNode)
