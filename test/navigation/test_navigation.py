"""Pose history, the current room and navigation goals."""

import math
from dataclasses import replace

import pytest

from spice_ros.errors import SpiceError
from spice_ros.graph import operations as ops
from spice_ros.graph.scene_graph import SceneGraph
from spice_ros.navigation import PoseHistory, build_pose_operations, find_current_room, find_goal
from spice_ros.navigation.geometry import build_planar_pose, compute_yaw_rad
from spice_ros.parser.notation import parse_program
from spice_ros.parser.resolution import resolve_claims

NAMES = ("kitchen", "lab", "cart", "drawer", "gloves", "bench")
KITCHEN, LAB, CART, DRAWER, GLOVES, BENCH = range(1, 7)


def make_pose(x, y=0.0, yaw_rad=0.0, frame_id="map", z=0.0):
    return build_planar_pose(frame_id, (x, y, z), yaw_rad)


def set_pose(graph, node_id, pose):
    graph.apply([ops.SetProperty(node_id, "pose", pose)])


def set_point(graph, node_id, point, frame_id="map"):
    location = ops.Location((0, 0, 9, 9), 0.5, 1, "camera", point, frame_id)
    graph.apply([ops.SetLocation(node_id, location)])


@pytest.fixture
def graph():
    """Gloves in a drawer of a cart at x=3 in the kitchen at x=0; a bench in the lab at x=8."""
    graph = SceneGraph()
    graph.apply(ops.AddNode(node_id, name) for node_id, name in enumerate(NAMES, 1))
    graph.apply(ops.SetProperty(node_id, "is_room", True) for node_id in (KITCHEN, LAB))
    edges = [(CART, "in", KITCHEN), (CART, "have", DRAWER), (GLOVES, "in", DRAWER)]
    graph.apply(ops.AddEdge(*edge) for edge in [*edges, (BENCH, "in", LAB)])
    for node_id, x in ((KITCHEN, 0), (CART, 3), (LAB, 8)):
        set_pose(graph, node_id, make_pose(x))
    return graph


@pytest.mark.parametrize(
    ("time_s", "expected_x"),
    [(7.9, None), (8.5, 0), (10.9, 0), (11, 1), (12.9, 1), (13.1, None), (19, 2), (22.1, None)],
)
def test_find_pose_returns_the_pose_at_that_time_unless_stale(time_s, expected_x):
    history = PoseHistory()
    for sample_time_s, x in ((10, 0), (20, 2), (11, 1)):
        history.add_pose(sample_time_s, make_pose(x))
    assert history.find_pose(time_s) == (None if expected_x is None else make_pose(expected_x))


def test_pose_history_keeps_minutes_of_a_stationary_stream_and_is_bounded():
    history = PoseHistory()
    for index in range(20_000):
        history.add_pose(index / 100, make_pose(0))
    assert history.find_pose(0) == make_pose(0)
    for index in range(20_000):
        history.add_pose(1000 + index, make_pose(1))
    assert history.find_pose(0) is None


@pytest.mark.parametrize(
    ("pose", "message"),
    [
        (make_pose(0, frame_id=""), "frame_id"),
        (make_pose(math.nan), "finite"),
        (ops.Pose("map", (0, 0, 0), (0, 0, 0, 0)), "unit quaternion"),
    ],
)
def test_add_pose_rejects_an_invalid_pose(pose, message):
    with pytest.raises(SpiceError, match=message):
        PoseHistory().add_pose(0, pose)


@pytest.mark.parametrize(
    ("pose", "announced_id", "expected_id"),
    [
        (make_pose(-3.9), None, KITCHEN),
        (make_pose(5), None, KITCHEN),  # The cart is nearer than the lab.
        (make_pose(6), KITCHEN, LAB),
        (make_pose(8, -4.1), LAB, None),
        (make_pose(0, frame_id="odom"), KITCHEN, None),
        (make_pose(0, z=3), KITCHEN, None),
        (None, LAB, LAB),
        (None, 99, None),
    ],
)
def test_find_current_room_follows_the_pose(graph, pose, announced_id, expected_id):
    assert find_current_room(graph, pose, announced_id) == expected_id


def test_find_current_room_prefers_the_room_announced_nearby(graph):
    assert find_current_room(graph, make_pose(3), LAB, make_pose(4)) == LAB
    set_pose(graph, LAB, make_pose(4))
    assert find_current_room(graph, make_pose(3), LAB) == LAB
    assert find_current_room(graph, make_pose(3), None) == KITCHEN


def test_find_current_room_ignores_unplaced_things_and_rooms_that_were_pointed_at(graph):
    graph.apply([ops.AddNode(7, "pantry"), ops.AddEdge(7, "in", KITCHEN), ops.AddNode(8, "mop")])
    set_pose(graph, 7, make_pose(-2))
    set_pose(graph, 8, make_pose(-3))
    assert find_current_room(graph, make_pose(-3), None) == KITCHEN


def test_find_current_room_reads_only_nearby_nodes(graph, monkeypatch):
    for node_id in range(10, 1010):
        graph.apply([ops.AddNode(node_id, "box")])
        set_pose(graph, node_id, make_pose(node_id + 10.0))
    read_ids, get_node = set(), SceneGraph.__getitem__
    monkeypatch.setattr(SceneGraph, "__getitem__", lambda g, i: read_ids.add(i) or get_node(g, i))
    assert find_current_room(graph, make_pose(7), None) == LAB
    assert max(read_ids) < 10


def test_build_pose_operations_sets_only_missing_and_materially_different_poses(graph):
    def find_changed_ids(pose, room_id, *indicated_ids):
        return [op.id for op in build_pose_operations(graph, pose, room_id, indicated_ids)]

    assert find_changed_ids(make_pose(3.3), KITCHEN, CART, BENCH, BENCH, 99) == [KITCHEN, BENCH]
    assert find_changed_ids(make_pose(3, yaw_rad=1), None, CART) == [CART]
    assert find_changed_ids(make_pose(0, yaw_rad=3), KITCHEN) == []
    assert find_changed_ids(make_pose(0, frame_id="odom"), KITCHEN) == [KITCHEN]
    assert find_changed_ids(None, KITCHEN, BENCH) == []
    set_pose(graph, LAB, replace(make_pose(8), is_surveyed=True))
    graph.apply(ops.SetProperty(node_id, "is_locked", True) for node_id in (CART, BENCH))
    assert find_changed_ids(make_pose(20), LAB, CART, BENCH) == []


def test_find_goal_uses_the_innermost_holder_with_a_pose(graph):
    graph.apply([ops.AddEdge(GLOVES, "in", KITCHEN)])
    assert find_goal(graph, GLOVES) == (GLOVES, make_pose(3), "where the robot was shown cart #3")
    assert find_goal(graph, BENCH).pose == make_pose(8)


def test_find_goal_follows_a_move(graph):
    set_pose(graph, GLOVES, make_pose(2))
    set_point(graph, GLOVES, (3, 1, 1))
    claims = parse_program("cart > on: bench ^")
    node_ids = {claim.subject: CART for claim in claims}
    node_ids |= {claim.target: BENCH for claim in claims if claim.target}
    graph.apply(resolve_claims(claims, node_ids, graph).operations)
    assert find_goal(graph, GLOVES).pose == make_pose(8)


@pytest.mark.parametrize("node_id", [GLOVES, DRAWER, CART])
def test_find_goal_stands_off_a_point_on_the_side_it_was_seen_from(graph, node_id):
    set_point(graph, node_id, (3, 2, 0.9))
    pose = find_goal(graph, GLOVES).pose
    assert pose.position == pytest.approx((3, 1.2, 0))
    assert compute_yaw_rad(pose) == pytest.approx(math.pi / 2)


def test_find_goal_turns_to_a_near_point_without_retreating(graph):
    set_point(graph, CART, (2.5, 0, 0.9))
    pose = find_goal(graph, CART).pose
    assert pose.position == (3, 0, 0) and abs(compute_yaw_rad(pose)) == pytest.approx(math.pi)


def test_find_goal_prefers_a_surveyed_pose_to_a_point(graph):
    surveyed_pose = replace(make_pose(1), is_surveyed=True)
    set_pose(graph, CART, surveyed_pose)
    set_point(graph, CART, (3, 2, 0.9))
    assert find_goal(graph, CART).pose == surveyed_pose


def test_find_goal_ignores_camera_frames(graph):
    set_point(graph, GLOVES, (0, 0, 2), "camera")
    set_pose(graph, GLOVES, make_pose(0, frame_id="camera"))
    set_pose(graph, DRAWER, make_pose(0, frame_id="head_optical_frame"))
    assert find_goal(graph, GLOVES).pose == make_pose(3)


def test_find_goal_uses_the_usual_location_only_without_a_holder(graph):
    graph.apply([ops.AddNode(7, "tape"), ops.AddEdge(7, "belong in", DRAWER)])
    goal = find_goal(graph, 7)
    assert goal[:2] == (7, make_pose(3)) and "usual location of tape" in goal.message
    graph.apply([ops.AddNode(8, "garage"), ops.AddEdge(7, "in", 8)])
    with pytest.raises(SpiceError, match="no pose is stored for tape #7, nor for garage #8"):
        find_goal(graph, 7)


def test_find_goal_rejects_a_point_with_no_viewpoint(graph):
    graph.apply([ops.AddNode(7, "cup"), ops.AddNode(8, "tray")])
    graph.apply([ops.AddEdge(7, "on", 8), ops.AddEdge(8, "under", 7)])
    set_point(graph, 7, (1, 1, 1))
    with pytest.raises(SpiceError, match="no pose is stored for cup #7"):
        find_goal(graph, 7)
