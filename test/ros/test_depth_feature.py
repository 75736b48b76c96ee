"""3D points over real topics, in this process and without models."""

import time
import uuid

import cv2
import numpy as np
import pytest

pytest.importorskip("spice_ros.msg", reason="needs the built package: run `make test`")

import rclpy
from rclpy.executors import SingleThreadedExecutor
from sensor_msgs.msg import CameraInfo, CompressedImage
from std_msgs.msg import Header

from spice_ros.inputs.frame_buffer import FrameBuffer
from spice_ros.ros.conversions.messages import to_image_message
from spice_ros.ros.features.depth import DepthProjector
from spice_ros.ros.utils import qos
from spice_ros.ros.utils.entity_stack import EntityStack
from spice_ros.settings import load_settings


@pytest.fixture
def entities():
    context = rclpy.Context()
    context.init()
    node = rclpy.create_node("depth", namespace=f"test_{uuid.uuid4().hex}", context=context)
    with EntityStack(node) as stack:
        yield stack
    node.destroy_node()
    context.shutdown()


def test_depth_projector_uses_compressed_depth_and_p_for_image_rect(entities):
    image, frames = np.zeros((48, 64, 3), np.uint8), FrameBuffer()
    png = cv2.imencode(".png", np.full((48, 64), 2000, np.uint16))[1].tobytes()
    messages = {
        "depth/compressedDepth": CompressedImage(
            format="16UC1; compressedDepth png", data=bytes(12) + png
        ),
        "rgb/camera_info": CameraInfo(
            width=64,
            height=48,
            k=np.float64([50, 0, 32, 0, 50, 24, 0, 0, 1]),
            p=np.float64([40, 0, 32, 0, 0, 40, 24, 0, 0, 0, 1, 0]),
        ),
    }
    publishers = [
        entities.create_publisher(type(message), topic, qos.LATCHED)
        for topic, message in messages.items()
    ]
    settings = load_settings(image_topic="rgb/image_rect", depth_topic="depth/compressedDepth")
    projector = DepthProjector(entities, settings, frames)
    executor = SingleThreadedExecutor(context=entities.node.context)
    executor.add_node(entities.node)
    estimator, deadline_s = None, time.monotonic() + 30
    while estimator is None and time.monotonic() < deadline_s:
        frames.add_frame(to_image_message(image, "rgb8", Header(frame_id="rgb")), time.monotonic())
        for publisher, message in zip(publishers, messages.values(), strict=True):
            publisher.publish(message)
        executor.spin_once(0.05)
        estimator = projector.create_estimator(list(frames)[-1], image)
    executor.shutdown()
    point, frame_id = estimator(np.array([[48.0, 20, 56, 28]]))
    assert point == pytest.approx([1, 0, 2]) and frame_id == "rgb"
