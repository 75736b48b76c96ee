"""Image input to the running node, over ROS topics."""

import time
from array import array

import cv2
import numpy as np
import pytest
import skimage.data

pytest.importorskip("spice_ros.msg", reason="needs the built package: run `make test`")

from node_samples import CUP_SENTENCE, synthesize_utterance
from sensor_msgs.msg import CompressedImage, Image
from std_msgs.msg import Header

from spice_ros.ros.conversions.messages import to_image_message, to_time_message
from spice_ros.ros.utils import qos

pytest_plugins = ["node_fixtures"]

TOPIC = "camera/image_raw"
IMAGE = np.ascontiguousarray(skimage.data.coffee()[::4, ::4])


def create_raw_frame(stamp_s=0):
    return to_image_message(IMAGE, "rgb8", Header(stamp=to_time_message(stamp_s * 10**9)))


def create_compressed_frame():
    return CompressedImage(format="jpeg", data=array("B", cv2.imencode(".jpg", IMAGE)[1].tobytes()))


def publish_frame_until(harness, frame, profile, condition, description):
    publisher = harness.connect_publisher(type(frame), TOPIC, profile)

    def publish_and_check():
        publisher.publish(frame)
        time.sleep(0.1)
        return condition()

    harness.wait_until(publish_and_check, description, 30)


@pytest.mark.parametrize(
    ("frame", "profile"),
    [
        (create_raw_frame(), qos.FRAMES_RELIABLE),
        (create_raw_frame(stamp_s=1000), qos.FRAMES_IN),
        (create_compressed_frame(), qos.FRAMES_RELIABLE),
        (create_raw_frame(stamp_s=2_000_000_000), qos.FRAMES_RELIABLE),
    ],
    ids=["reliable, no stamp", "best effort, clock behind", "compressed", "clock ahead"],
)
def test_utterance_is_paired_with_frame(parser_node, frame, profile):
    paired_count = int(parser_node.wait_for_diagnostics("utterances")["with_frame"])

    def has_recent_frame():
        camera = parser_node.wait_for_diagnostics("camera")
        return camera["type"].endswith(f"/{type(frame).__name__}") and float(camera["age_s"]) < 1.5

    speech = synthesize_utterance(CUP_SENTENCE)
    publish_frame_until(parser_node, frame, profile, has_recent_frame, "a frame")
    parser_node.stream_audio(speech, speed=4)
    parser_node.wait_for_utterances()
    assert int(parser_node.wait_for_diagnostics("utterances")["with_frame"]) == paired_count + 1


def test_camera_input_receives_large_reliable_frames(parser_node):
    frame = to_image_message(np.zeros((1080, 1920, 3), np.uint8), "rgb8", Header())

    def has_expected_rate():
        values = parser_node.statuses["camera"].values
        return any(item.key == "rate_hz" and float(item.value) >= 4 for item in values)

    parser_node.destroy_publisher(TOPIC)
    parser_node.wait_until(
        lambda: parser_node.wait_for_diagnostics("camera")["rate_hz"] == "0.0", "no frames"
    )
    publish_frame_until(
        parser_node, frame, qos.FRAMES_RELIABLE, has_expected_rate, "a stream of frames"
    )


@pytest.mark.parametrize(
    ("frame", "expected_message"),
    [
        (Image(height=9, width=3, step=9, encoding="rgb8", data=[0] * 20), "too short"),
        (to_image_message(np.ones((4, 4), np.uint16), "16UC1", Header()), "depth image"),
        (CompressedImage(format="jpeg", data=[1, 2, 3]), "not a JPEG"),
    ],
    ids=["short", "depth", "corrupt"],
)
def test_invalid_frame_is_dropped_and_logged(parser_node, frame, expected_message):
    def is_logged():
        return expected_message in parser_node.read_log()

    publish_frame_until(parser_node, frame, qos.FRAMES_RELIABLE, is_logged, expected_message)
    assert parser_node.send_text(CUP_SENTENCE).operations


def test_missing_camera_warning_names_topic(parser_node):
    parser_node.destroy_publisher(TOPIC)
    warning = f"no publisher on {parser_node.namespace}/{TOPIC}"
    parser_node.wait_until(lambda: warning in parser_node.read_log(), "the warning", 30)
    assert parser_node.send_text(CUP_SENTENCE).operations
