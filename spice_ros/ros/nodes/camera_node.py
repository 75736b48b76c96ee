"""`ros2 run spice_ros camera`: publishes a local camera."""

import re

import cv2
from rclpy.node import Node
from sensor_msgs.msg import Image
from std_msgs.msg import Header

from spice_ros.errors import SpiceError
from spice_ros.ros.conversions.messages import to_image_message
from spice_ros.ros.utils import qos
from spice_ros.ros.utils.entity_stack import EntityStack
from spice_ros.ros.utils.node_runner import run_node
from spice_ros.ros.utils.parameters import declare_option
from spice_ros.settings import load_settings

_CAMERA_INDEX = re.compile(r"[0-9]{1,9}")  # OpenCV takes a 32-bit integer.


class CameraNode(Node):
    def __init__(self) -> None:
        super().__init__("camera")
        topic = declare_option(self, "image_topic", load_settings().image_topic, "Output topic.")
        self._device = declare_option(self, "camera_device", "/dev/video0", "Index, path or URL.")
        self._frame_id = declare_option(self, "frame_id", "camera", "The header's frame_id.")
        rate_hz = declare_option(self, "frame_rate", 10.0, "In Hz.", minimum=0.1, maximum=120.0)
        self._capture = cv2.VideoCapture(
            int(self._device) if _CAMERA_INDEX.fullmatch(self._device) else self._device
        )
        if not self._capture.isOpened():
            raise SpiceError(f"cannot open the camera {self._device}; set camera_device")
        self._capture.set(cv2.CAP_PROP_BUFFERSIZE, 1)  # Buffered frames would be stale when read.
        self._publisher = self.create_publisher(Image, topic, qos.FRAMES_RELIABLE)
        EntityStack(self).create_timer(1 / rate_hz, self._publish_frame)

    def _publish_frame(self) -> None:
        has_frame, pixels = self._capture.read()
        if not has_frame:
            raise SpiceError(f"cannot read a frame from the camera {self._device}")
        header = Header(stamp=self.get_clock().now().to_msg(), frame_id=self._frame_id)
        self._publisher.publish(to_image_message(pixels, "bgr8", header))


def main() -> None:
    run_node(CameraNode)
