"""Pose sources and RViz markers over real topics, in this process and without models."""

import math
import time
import uuid
from contextlib import suppress
from pathlib import Path

import pytest
import yaml

pytest.importorskip("spice_ros.msg", reason="needs the built package: run `make test`")

import rclpy
from geometry_msgs.msg import PoseStamped, PoseWithCovarianceStamped, TransformStamped
from rclpy.executors import SingleThreadedExecutor
from rclpy.qos import qos_profile_sensor_data
from rclpy.signals import SignalHandlerOptions
from visualization_msgs.msg import Marker, MarkerArray

from spice_ros.graph import operations as ops
from spice_ros.graph.store import Store
from spice_ros.graph.update import Update
from spice_ros.navigation import PoseHistory, pose_history
from spice_ros.navigation.geometry import build_planar_pose
from spice_ros.ros.conversions.messages import to_pose_message, to_time_message
from spice_ros.ros.features import poses
from spice_ros.ros.features.markers import MarkerPublisher
from spice_ros.ros.utils import qos
from spice_ros.ros.utils.entity_stack import EntityStack
from spice_ros.settings import load_settings

POSE = build_planar_pose("map", (1.0, 2.0, 0.0), 0.5)
MAX_AGE_S = 0.3


class Robot:
    """A node that the test spins, with a pose history."""

    def __init__(self, entities):
        self.entities, self.node, self.history = entities, entities.node, PoseHistory()
        self.executor = SingleThreadedExecutor()
        self.executor.add_node(self.node)

    def get_pose(self):
        return self.history.find_pose(time.monotonic())

    def spin_until(self, condition, timeout_s=30):
        deadline_s = time.monotonic() + timeout_s
        while not (result := condition()):
            if time.monotonic() > deadline_s:
                raise TimeoutError
            self.executor.spin_once(0.01)
        return result

    def spin_past_max_age(self):
        with suppress(TimeoutError):
            self.spin_until(lambda: False, 2 * MAX_AGE_S)

    def create_source(self, source_type, **settings):
        return source_type(self.entities, load_settings(**settings), self.history)


@pytest.fixture
def robot(monkeypatch):
    for module in (pose_history, poses):
        monkeypatch.setattr(module, "MAX_POSE_AGE_S", MAX_AGE_S)
    if not rclpy.ok():
        rclpy.init(args=[], signal_handler_options=SignalHandlerOptions.NO)
    remappings = ["--ros-args", "-r", "/tf:=tf", "-r", "/tf_static:=tf_static"]
    node = rclpy.create_node("robot", namespace=f"/robot_{uuid.uuid4().hex}", cli_args=remappings)
    with EntityStack(node) as entities:
        yield Robot(entities)
    node.destroy_node()


def make_message(message_type, pose=POSE):
    stamped = to_pose_message(pose)
    if message_type is PoseStamped:
        return stamped
    message = message_type(header=stamped.header)
    message.pose.pose = stamped.pose
    return message


def make_transform(parent, child, x, yaw_rad, stamp_s=0.0):
    message = TransformStamped(child_frame_id=child)
    message.header.frame_id, message.header.stamp = parent, to_time_message(int(stamp_s * 1e9))
    message.transform.translation.x = x
    message.transform.rotation.z = math.sin(yaw_rad / 2)
    message.transform.rotation.w = math.cos(yaw_rad / 2)
    return message


def is_near(pose, x, y, yaw_rad):
    return pose and pose_history.is_same_pose(pose, build_planar_pose("map", (x, y, 0), yaw_rad))


@pytest.mark.parametrize("type_name", ["geometry_msgs.PoseStamped", "nav_msgs.Odometry"])
def test_topic_source_lets_a_stopped_stream_go_stale(robot, type_name):
    package, class_name = type_name.split(".")
    message_type = getattr(pytest.importorskip(f"{package}.msg"), class_name)
    publisher = robot.node.create_publisher(message_type, "pose", qos_profile_sensor_data)
    robot.create_source(poses.TopicPoseSource, pose_topic="pose")
    timer = robot.node.create_timer(0.01, lambda: publisher.publish(make_message(message_type)))
    assert robot.spin_until(robot.get_pose) == POSE
    robot.spin_past_max_age()
    timer.cancel()
    assert robot.spin_until(lambda: robot.get_pose() is None)


def test_topic_source_holds_the_latched_amcl_pose_while_its_publisher_exists(robot):
    publisher = robot.node.create_publisher(PoseWithCovarianceStamped, "pose", qos.LATCHED)
    publisher.publish(make_message(PoseWithCovarianceStamped))
    source = robot.create_source(poses.TopicPoseSource, pose_topic="pose")
    robot.spin_until(robot.get_pose)
    robot.spin_past_max_age()
    assert robot.spin_until(robot.get_pose) == POSE
    assert source.collect_status().values["frame_id"] == "map"
    robot.node.destroy_publisher(publisher)
    assert robot.spin_until(lambda: robot.get_pose() is None)


def test_topic_source_reports_an_invalid_pose(robot):
    publisher = robot.node.create_publisher(PoseStamped, "pose", qos.LATCHED)
    publisher.publish(PoseStamped())
    source = robot.create_source(poses.TopicPoseSource, pose_topic="pose")
    assert "empty frame_id" in robot.spin_until(lambda: source.collect_status().last_error)
    assert robot.get_pose() is None


def test_topic_source_transforms_to_world_frame(robot):
    broadcaster = pytest.importorskip("tf2_ros").StaticTransformBroadcaster(robot.node)
    broadcaster.sendTransform(make_transform("map", "odom", 10.0, math.pi / 2))
    publisher = robot.node.create_publisher(PoseStamped, "pose", qos.LATCHED)
    publisher.publish(to_pose_message(build_planar_pose("odom", (1.0, 0.0, 0.0), 0.5)))
    robot.create_source(poses.TopicPoseSource, pose_topic="pose", world_frame="map")
    assert is_near(robot.spin_until(robot.get_pose), 10, 1, math.pi / 2 + 0.5)


def test_tf_source_follows_tf_goes_stale_and_survives_a_time_jump(robot):
    tf2_ros = pytest.importorskip("tf2_ros")
    source = robot.create_source(poses.TfPoseSource, world_frame="map")
    assert "no transform to map" in robot.spin_until(lambda: source.collect_status().warning)
    static_broadcaster = tf2_ros.StaticTransformBroadcaster(robot.node)
    static_broadcaster.sendTransform(make_transform("map", "odom", 10.0, math.pi / 2))
    broadcaster = tf2_ros.TransformBroadcaster(robot.node)
    for x, offset_s in ((1.0, 1000), (2.0, 0)):

        def send_transform(x=x, offset_s=offset_s):
            stamp_s = time.monotonic() + offset_s
            broadcaster.sendTransform(make_transform("odom", "base_link", x, 0.5, stamp_s))

        timer = robot.node.create_timer(0.05, send_transform)
        assert robot.spin_until(lambda x=x: is_near(robot.get_pose(), 10, x, math.pi / 2 + 0.5))
        timer.cancel()
    assert robot.spin_until(lambda: robot.get_pose() is None)


def test_tf_source_rejects_base_frame_as_world_frame(robot):
    source = robot.create_source(poses.TfPoseSource, world_frame="base_link")
    assert "expected a fixed frame" in robot.spin_until(lambda: source.collect_status().warning)
    assert robot.get_pose() is None


def test_markers_show_rooms_and_reach_a_late_volatile_subscriber(robot):
    location = ops.Location((0, 0, 9, 9), 0.5, 1, "camera", (1.0, 1.0, 1.0), "map")
    operations = [ops.AddNode(i, name) for i, name in enumerate(("supply room", "cart", "cup"), 1)]
    operations += [ops.SetProperty(node_id, "pose", POSE) for node_id in (1, 2, 3)]
    with Store() as store:
        store.commit(Update("import", (*operations, ops.SetLocation(3, location))))
        tray = (ops.AddNode(4, "tray"), ops.SetLocation(4, location), ops.AddEdge(3, "on", 4))
        store.commit(Update("import", tray))
        MarkerPublisher(robot.entities, store)
        for profile in (qos.LATCHED, qos.EVENTS):
            messages = []
            robot.node.create_subscription(MarkerArray, "spice/markers", messages.append, profile)
            markers = robot.spin_until(messages.copy)[0].markers
            robot.spin_past_max_age()
        shapes = {(marker.ns, marker.id) for marker in markers[1:] if not marker.text}
        assert shapes == {("rooms", 1), ("poses", 2), ("things", 3), ("things", 4), ("edges", 0)}
        labels = [marker for marker in markers if marker.text]
        assert labels[0].text.strip() == "supply room #1"
        assert all(0 < label.scale.x < label.scale.z for label in labels)
        store.commit(Update("import", tuple(map(ops.RemoveNode, (1, 2, 3, 4)))))
        assert robot.spin_until(lambda: messages[-1].markers == [Marker(action=Marker.DELETEALL)])


def test_rviz_configuration_subscribes_to_the_latched_markers():
    config = yaml.safe_load((Path(__file__).parents[2] / "config/spice.rviz").read_text())
    topics = [display.get("Topic", {}) for display in config["Visualization Manager"]["Displays"]]
    (topic,) = (topic for topic in topics if topic.get("Value") == "/spice/markers")
    assert topic["Durability Policy"] == "Transient Local"
