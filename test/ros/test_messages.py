"""Conversion to and from ROS messages, without a running node."""

import random

import pytest

pytest.importorskip("spice_ros.msg", reason="needs the built package: run `make test`")

from rclpy.serialization import deserialize_message, serialize_message

from spice_ros import msg
from spice_ros.graph import operations as ops
from spice_ros.graph.scene_graph import SceneGraph
from spice_ros.graph.update import Update
from spice_ros.ros.conversions import messages
from spice_ros.ros.conversions.graph_serializer import GraphSerializer


def generate_operation(rng, graph):
    def generate_text():
        return "".join(rng.choices("abé杯", k=rng.randint(1, 9)))  # Covers every CDR alignment.

    if len(graph) < 3 or rng.random() < 0.25:
        return ops.AddNode(
            graph.next_id, generate_text(), tuple(generate_text() for _ in range(rng.randint(0, 2)))
        )
    node, target = rng.sample(graph.nodes, 2)
    box, stamp_ns = (1.5, 2.0, 30.1, 40.0), rng.randrange(2 * 10**18)
    pose = ops.Pose(generate_text(), (1.0, -2.5, 0.0), (0.0, 0.0, 0.6, 0.8), rng.random() < 0.5)
    return rng.choice(
        [
            ops.AddAttribute(node.id, generate_text()),
            ops.RemoveAttribute(node.id, rng.choice(node.attributes or ("red",))),
            *[ops.AddEdge(node.id, generate_text(), target.id)] * 3,
            ops.RemoveEdge(*rng.choice(graph.edges or [(node.id, "on", target.id)])),
            ops.RemoveNode(node.id),
            ops.RenameNode(node.id, generate_text()),
            ops.SetProperty(node.id, rng.choice(["is_room", "is_locked"]), rng.random() < 0.7),
            ops.SetProperty(node.id, "aliases", rng.choice([(), (generate_text(),)])),
            ops.SetProperty(node.id, "pose", rng.choice([None, pose, pose])),
            ops.SetLocation(node.id, None),
            ops.SetLocation(node.id, ops.Location(box, 0.3, stamp_ns, generate_text())),
            ops.SetLocation(
                node.id, ops.Location(box, 0.3, 5, "camera", (0.1, -2.0, 3.0), generate_text())
            ),
        ]
    )


@pytest.mark.parametrize("seed", range(5))
def test_update_messages_and_serializer_reproduce_graph(seed):
    rng = random.Random(seed)
    graph, replayed = SceneGraph(), SceneGraph()
    serializer = GraphSerializer(graph)
    stamp = messages.to_time_message(1_700_000_000_123_456_789)
    for revision in range(40):
        operations = []
        for _ in range(rng.randint(0, 4) if revision else 0):
            operations.append(generate_operation(rng, graph))
            graph.apply(operations[-1:])
        update = messages.to_update_message(Update("apply", tuple(operations)), stamp)
        received = deserialize_message(serialize_message(update), msg.SceneGraphUpdate)
        replayed.apply(messages.read_update(received).operations)
        serializer.apply_operations(graph, operations)
        graph_message = deserialize_message(serializer.serialize(stamp, revision), msg.SceneGraph)

        assert replayed == graph
        assert messages.read_graph(graph_message) == graph
        assert (
            graph_message.header.stamp,
            graph_message.header.frame_id,
            graph_message.revision,
        ) == (stamp, "", revision)
        assert [node.id for node in graph_message.nodes] == [node.id for node in graph.nodes]
    rebuilt = deserialize_message(GraphSerializer(graph).serialize(stamp, revision), msg.SceneGraph)
    assert rebuilt == graph_message
