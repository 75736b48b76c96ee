"""`ros2 run spice_ros play RECORDING... --image IMAGE`: publishes files as sensor topics."""

import argparse
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from rclpy.node import Node
from rclpy.utilities import remove_ros_args
from sensor_msgs.msg import Image
from std_msgs.msg import Header

from spice_ros.errors import SpiceError
from spice_ros.msg import AudioChunk
from spice_ros.ros.conversions.messages import to_audio_message, to_image_message
from spice_ros.ros.utils import qos
from spice_ros.ros.utils.entity_stack import EntityStack
from spice_ros.ros.utils.node_runner import run_node
from spice_ros.ros.utils.parameters import declare_option
from spice_ros.settings import load_settings
from spice_ros.speech import SAMPLE_RATE
from spice_ros.speech.audio_files import read_audio_blocks
from spice_ros.vision.image_decoding import read_image

_BLOCK_DURATION_S = 0.02
_FRAME_PERIOD_S = 0.2
_SILENCE_S = 1.0  # Around each recording. The first also lets DDS discovery complete.


class PlayNode(Node):
    """Wait for a subscriber, publish the recordings in real time, and exit."""

    def __init__(self, recordings: Sequence[Path], image_path: Path | None) -> None:
        super().__init__("play")
        defaults = load_settings()
        audio_topic = declare_option(self, "audio_topic", defaults.audio_topic, "Output topic.")
        image_topic = declare_option(self, "image_topic", defaults.image_topic, "Output topic.")
        if missing_paths := [str(path) for path in recordings if not path.is_file()]:
            raise SpiceError(f"there is no file {', '.join(missing_paths)}")
        self._blocks = _generate_blocks(recordings)
        self._next_block_s = 0.0  # When the next block is due; 0 until playback starts.
        self._audio_publisher = self.create_publisher(AudioChunk, audio_topic, qos.AUDIO_OUT)
        EntityStack(self).create_timer(_BLOCK_DURATION_S, self._publish_audio)
        if image_path:
            pixels = read_image(image_path)
            self._frame = to_image_message(pixels, "rgb8", Header(frame_id="camera"))
            self._image_publisher = self.create_publisher(Image, image_topic, qos.FRAMES_RELIABLE)
            EntityStack(self).create_timer(_FRAME_PERIOD_S, self._publish_frame)

    def _publish_audio(self) -> None:
        if not self._next_block_s and not self._audio_publisher.get_subscription_count():
            message = f"waiting for a subscriber to {self._audio_publisher.topic_name}"
            self.get_logger().info(message, skip_first=True, throttle_duration_sec=10.0)
            return
        self._next_block_s = self._next_block_s or time.monotonic()
        while self._next_block_s <= time.monotonic():
            if (block := next(self._blocks, None)) is None:
                raise SystemExit
            samples = (block * 32768).clip(-32768, 32767).astype(np.int16)
            stamp = self.get_clock().now().to_msg()
            self._audio_publisher.publish(to_audio_message(samples, SAMPLE_RATE, stamp))
            self._next_block_s += len(block) / SAMPLE_RATE

    def _publish_frame(self) -> None:
        self._frame.header.stamp = self.get_clock().now().to_msg()
        self._image_publisher.publish(self._frame)


def _generate_blocks(recordings: Sequence[Path]) -> Iterator[np.ndarray]:
    block_size = round(_BLOCK_DURATION_S * SAMPLE_RATE)
    silence = [np.zeros(block_size, np.float32)] * round(_SILENCE_S / _BLOCK_DURATION_S)
    yield from silence
    for path in recordings:
        for block in read_audio_blocks(path):
            yield from np.split(block, range(block_size, len(block), block_size))
        yield from silence


def main() -> None:
    parser = argparse.ArgumentParser(prog="play", description="Publish recordings and an image.")
    parser.add_argument("recordings", nargs="+", type=Path, help="audio or video files")
    parser.add_argument("--image", type=Path, help="an image to publish as the camera frame")
    options = parser.parse_args(remove_ros_args(sys.argv)[1:])
    run_node(lambda: PlayNode(options.recordings, options.image))
