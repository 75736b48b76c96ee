"""The running node with object detection, a camera and depth images."""

import math

import numpy as np
import pytest

pytest.importorskip("spice_ros.msg", reason="needs the built package: run `make test`")

from geometry_msgs.msg import Quaternion, TransformStamped
from image_samples import BLUE_CUP_BOX, RED_CUP_BOX, make_two_cups_image, matches_box
from sensor_msgs.msg import CameraInfo, Image
from spice_ros.srv import GetGoal
from std_msgs.msg import Header
from visualization_msgs.msg import MarkerArray

from spice_ros.ros.conversions.messages import to_image_message
from spice_ros.ros.utils import qos

pytest_plugins = ["node_fixtures"]

CUPS_IMAGE = make_two_cups_image()
HEIGHT, WIDTH = CUPS_IMAGE.shape[:2]
FOCAL_LENGTH_PX, DEPTH_M = 500.0, 2.0


def start_with_depth_camera(harness, **parameters):
    harness.start_parser(depth_topic="camera/depth", **parameters)
    depth_mm = np.full((HEIGHT, WIDTH), 1000 * DEPTH_M, "<u2")
    intrinsics = [FOCAL_LENGTH_PX, 0, WIDTH / 2, 0, FOCAL_LENGTH_PX, HEIGHT / 2, 0, 0, 1]
    messages = {
        "camera/depth": Image(
            height=HEIGHT, width=WIDTH, encoding="16UC1", step=2 * WIDTH, data=depth_mm.tobytes()
        ),
        "camera/camera_info": CameraInfo(
            height=HEIGHT, width=WIDTH, k=list(map(float, intrinsics))
        ),
        "camera/image_raw": to_image_message(CUPS_IMAGE, "rgb8", Header()),
    }
    publishers = [
        harness.connect_publisher(type(message), topic) for topic, message in messages.items()
    ]

    def publish_messages():
        header = Header(stamp=harness.node.get_clock().now().to_msg(), frame_id="camera")
        for publisher, message in zip(publishers, messages.values(), strict=True):
            message.header = header
            publisher.publish(message)

    harness.node.create_timer(0.125, publish_messages)  # One lost depth image is within tolerance.
    harness.wait_until(
        lambda: float(harness.wait_for_diagnostics("camera")["rate_hz"]) > 2, "frames"
    )


def locate_node(harness, sentence, attribute):
    harness.send_text(sentence)

    def find_located_nodes():
        nodes = harness.wait_for_graph().nodes
        return [node for node in nodes if attribute in node.attributes and node.location]

    return harness.wait_until(find_located_nodes, f"the location of the {attribute} node")[0]


def compute_center_point(box):
    """Back-project the center of `box` to `DEPTH_M`, in the camera frame."""
    x, y, width, height = box
    offset_x, offset_y = x + (width - WIDTH) / 2, y + (height - HEIGHT) / 2
    return DEPTH_M * np.array([offset_x, offset_y, FOCAL_LENGTH_PX]) / FOCAL_LENGTH_PX


def test_grounding_publishes_boxes_points_and_markers_until_node_moves(harness):
    markers, annotated_images = [], []
    subscribe = harness.node.create_subscription
    subscribe(MarkerArray, "spice/markers", markers.append, qos.LATCHED)
    subscribe(Image, "spice/annotated", annotated_images.append, qos.FRAMES_RELIABLE)
    start_with_depth_camera(harness)

    red_cup = locate_node(harness, "There is a red cup on the shelf.", "red")
    blue_cup = locate_node(harness, "There is a blue cup.", "blue")
    assert matches_box(red_cup.location.box, RED_CUP_BOX)
    assert matches_box(blue_cup.location.box, BLUE_CUP_BOX)
    assert [update.cause for update in harness.updates] == ["text", "locate"] * 2
    assert red_cup.location.stamp_ns and red_cup.location.point_frame_id == "camera"
    expected_point = compute_center_point(red_cup.location.box)
    assert red_cup.location.point == pytest.approx(expected_point, abs=0.01)
    harness.wait_until(
        lambda: any("blue cup" in marker.text for marker in markers[-1].markers), "the marker"
    )
    assert harness.wait_until(lambda: annotated_images, "the annotated frame")[0].width == WIDTH

    move_update = harness.send_text("I moved the blue cup to the garage.")
    assert any(getattr(operation, "location", True) is None for operation in move_update.operations)


def test_tf_gives_a_world_point_a_robot_pose_and_a_standoff_goal(harness):
    tf2_ros = pytest.importorskip("tf2_ros")
    base_transform = TransformStamped(header=Header(frame_id="map"), child_frame_id="base_link")
    base_transform.transform.translation.x = 10.0
    camera_transform = TransformStamped(
        header=Header(frame_id="base_link"), child_frame_id="camera"
    )
    camera_transform.transform.translation.z = 1.0
    camera_transform.transform.rotation = Quaternion(x=-0.5, y=0.5, z=-0.5, w=0.5)  # Optical.
    broadcaster = tf2_ros.TransformBroadcaster(harness.node)
    static_broadcaster = tf2_ros.StaticTransformBroadcaster(harness.node)
    static_broadcaster.sendTransform(camera_transform)

    def send_base_transform():
        base_transform.header.stamp = harness.node.get_clock().now().to_msg()
        broadcaster.sendTransform(base_transform)

    harness.node.create_timer(0.05, send_base_transform)
    start_with_depth_camera(harness, world_frame="map")
    cup = locate_node(harness, "There is a red cup.", "red")
    location = cup.location
    assert location.point_frame_id == "map" and cup.pose.position == (10, 0, 0)
    right, down, ahead = compute_center_point(location.box)
    expected_point = np.array([10 + ahead, -right, 1 - down])
    assert location.point == pytest.approx(expected_point, abs=0.01)
    goal = harness.call_service(GetGoal, "scene_graph/get_goal", text="the red cup").pose
    position = goal.pose.position
    assert goal.header.frame_id == "map" and position.z == 0 and position.x < location.point[0]
    assert math.dist((position.x, position.y), location.point[:2]) == pytest.approx(0.8)
