"""The running node with a robot pose: a tour, the current room, and goals."""

import pytest

pytest.importorskip("spice_ros.msg", reason="needs the built package: run `make test`")

from geometry_msgs.msg import PoseWithCovarianceStamped
from spice_ros.srv import GetGoal
from std_srvs.srv import SetBool

from spice_ros.graph.containment import find_room
from spice_ros.navigation.geometry import build_planar_pose
from spice_ros.ros.conversions.messages import read_pose, to_pose_message
from spice_ros.ros.utils import qos

pytest_plugins = ["node_fixtures"]


def drive_to(harness, x):
    """Publish one pose, as AMCL does, and wait until the node has received it."""
    pose = build_planar_pose("map", (x, 1.0, 0.0), 0.5)
    stamped = to_pose_message(pose)
    message = PoseWithCovarianceStamped(header=stamped.header)
    message.pose.pose = stamped.pose
    harness.connect_publisher(PoseWithCovarianceStamped, "pose", qos.LATCHED).publish(message)
    expected = f"{x:.2f} 1.00"
    harness.wait_until(lambda: harness.wait_for_diagnostics("pose")["xy_m"] == expected, "the pose")
    return pose


def get_goal_pose(harness, text):
    response = harness.call_service(GetGoal, "scene_graph/get_goal", text=text)
    assert response.success, response.message
    return read_pose(response.pose.header, response.pose.pose)


def test_get_goal_returns_the_poses_of_a_tour(harness):
    harness.start_parser(pose_topic="pose", locate=False)
    drive_to(harness, 0.0)
    harness.send_text("This is the kitchen.")
    lab_pose = drive_to(harness, 10.0)
    harness.send_text("Now we are in the lab.")
    cart_pose = drive_to(harness, 2.0)
    harness.send_text("This is the cart.")
    harness.send_text("The gloves are on the cart.")
    graph = harness.wait_for_graph()
    (cart,) = graph.find_nodes_by_head_word("cart")
    assert graph[find_room(graph, cart.id)].name == "kitchen"
    assert get_goal_pose(harness, "the lab") == lab_pose
    assert get_goal_pose(harness, "Where are the gloves?") == cart_pose

    if harness.tell("I moved the gloves to the lab.").clarification:
        assert harness.call_service(SetBool, "spice/confirm", data=True).success
    assert get_goal_pose(harness, "gloves") == lab_pose
    response = harness.call_service(GetGoal, "scene_graph/get_goal", text="the unicorn")
    assert not response.success and "unicorn" in response.message
