"""Which nodes the detector may locate and change. The box assignment is a stub."""

from unittest.mock import Mock

import numpy as np
import pytest
from graph_samples import commit_program

from spice_ros.graph import operations as ops
from spice_ros.graph.store import Store
from spice_ros.graph.update import Update
from spice_ros.grounding.box_assignment import BoxAssigner, Detection
from spice_ros.grounding.location_updates import CameraView, locate_mentioned_nodes
from spice_ros.navigation import build_pose_operations

KITCHEN, SLUICE, SINK, SLUICE_SINK, FRIDGE, MILK, CUP, JAR, PEN, BALL = range(1, 11)
SCENE = """#ADD_NODE(1, "kitchen") #ADD_NODE(2, "sluice") #ADD_NODE(3, "sink") #ADD_NODE(4, "sink")
    #ADD_NODE(5, "fridge") #ADD_NODE(6, "milk") #ADD_NODE(7, "cup") #ADD_NODE(8, "jar", ["sealed"])
    #ADD_NODE(9, "pen") #ADD_NODE(10, "ball") #ADD_EDGE(3, "in", 1) #ADD_EDGE(4, "in", 2)
    #ADD_EDGE(5, "in", 1) #ADD_EDGE(6, "in", 5) #ADD_EDGE(7, "in", 3) #ADD_EDGE(8, "on", 5)
    #ADD_EDGE(8, "contain", 9)"""
ROBOT_POSE = ops.Pose("map", (1.0, 2.0, 0.0))


@pytest.fixture
def store(monkeypatch):
    detection = Detection(np.array([[0, 0, 9, 9]]), 0.5)
    monkeypatch.setattr(BoxAssigner, "__init__", lambda *_: None)
    monkeypatch.setattr(BoxAssigner, "assign_boxes", lambda _, n, c: {i.id: detection for i in n})
    with Store() as store:
        commit_program(store, "", SCENE)
        yield store


def locate_all_nodes(store, room_id=KITCHEN, detector=None):
    """Return the IDs of the nodes that have a box afterwards."""
    update = Update("text", mentioned=tuple(store.graph.ids), revision=store.revision)
    view = CameraView(
        np.zeros((9, 9, 3), np.uint8),
        room_id=room_id,
        build_pose_operations=lambda g, ids: build_pose_operations(g, ROBOT_POSE, None, ids),
    )
    locate_mentioned_nodes(detector or Mock(), store, update, view)
    return {node.id for node in store.graph.nodes if node.location and node.location.has_box}


@pytest.mark.parametrize(
    ("room_id", "expected_ids"),
    [
        (KITCHEN, {SINK, FRIDGE, CUP, JAR, BALL}),
        (SLUICE, {SLUICE_SINK, BALL}),
        (None, {SINK, FRIDGE, CUP, JAR, SLUICE_SINK, BALL}),
    ],
)
def test_locate_skips_rooms_other_rooms_and_closed_containers(store, room_id, expected_ids):
    assert locate_all_nodes(store, room_id) == expected_ids
    assert {node.id for node in store.graph.nodes if node.pose == ROBOT_POSE} == expected_ids


def test_locate_detects_the_contents_of_an_open_container(store):
    commit_program(store, "", '#ADD_ATTR(5, "open")')
    assert MILK in locate_all_nodes(store)


def test_locate_keeps_locked_nodes_and_surveyed_points(store):
    point = ops.Location(ops.NO_BOX, 1.0, point=(1.0, 1.0, 1.0), point_frame_id="map")
    operations = (ops.SetProperty(SINK, "is_locked", True), ops.SetLocation(FRIDGE, point))
    store.commit(Update("import", operations))
    assert locate_all_nodes(store) == {CUP, JAR, BALL}
    assert store.graph[SINK].pose is None and store.graph[FRIDGE].location == point


def test_locate_drops_a_node_whose_holder_left_the_room_during_detection(store):
    program = '#REMOVE_EDGE(3, "in", 1) #ADD_EDGE(3, "in", 2)'
    detector = Mock(yield_callback=lambda: commit_program(store, "", program))
    assert locate_all_nodes(store, detector=detector) == {FRIDGE, JAR, BALL}
