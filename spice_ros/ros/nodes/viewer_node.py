"""The node that subscribes to a running parser's topics for `spice view --live`."""

from collections.abc import Iterator
from contextlib import contextmanager

import cv2
import rclpy
from rclpy.exceptions import InvalidNamespaceException
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions
from rclpy.validate_namespace import validate_namespace
from sensor_msgs.msg import Image

from spice_ros import msg
from spice_ros.errors import SpiceError
from spice_ros.ros.conversions.messages import read_graph, read_update
from spice_ros.ros.utils import qos
from spice_ros.ros.utils.node_runner import ExecutorThread
from spice_ros.view.feeds import LiveFeed, Snapshot
from spice_ros.vision.image_decoding import decode_image


class ViewerNode(Node):
    def __init__(self, namespace: str) -> None:
        super().__init__("spice_view", namespace=namespace, start_parameter_services=False)
        self.feed = LiveFeed(f"live: {self.resolve_topic_name('scene_graph')}")
        self.create_subscription(msg.SceneGraph, "scene_graph", self._on_graph, qos.LATCHED)
        self.create_subscription(
            msg.SceneGraphUpdate, "scene_graph/updates", self._on_update, qos.EVENTS
        )
        # Reliable QoS, because only one annotated frame is published per utterance.
        self.create_subscription(Image, "spice/annotated", self._on_frame, qos.FRAMES_RELIABLE)

    def _on_graph(self, message: msg.SceneGraph) -> None:
        self.feed.add_graph(message.revision, Snapshot.from_graph(read_graph(message)))

    def _on_update(self, message: msg.SceneGraphUpdate) -> None:
        self.feed.add_update(read_update(message))

    def _on_frame(self, message: Image) -> None:
        _, jpeg = cv2.imencode(".jpg", cv2.cvtColor(decode_image(message), cv2.COLOR_RGB2BGR))
        self.feed.add_frame(jpeg.tobytes())


@contextmanager
def subscribe_live_feed(namespace: str) -> Iterator[LiveFeed]:
    """Yield a feed of the topics in `namespace`, which a background thread keeps up to date."""
    namespace = f"/{namespace.strip('/')}"
    try:
        validate_namespace(namespace)
    except InvalidNamespaceException as error:
        raise SpiceError(str(error)) from None
    rclpy.init(args=[], signal_handler_options=SignalHandlerOptions.NO)
    node = ViewerNode(namespace)

    def on_error(error: BaseException) -> None:
        node.get_logger().warning(f"dropped a message: {error}", throttle_duration_sec=5.0)

    executor_thread = ExecutorThread(node, on_error)
    executor_thread.start()
    try:
        yield node.feed
    finally:
        executor_thread.stop()
        node.destroy_node()
        rclpy.try_shutdown()
