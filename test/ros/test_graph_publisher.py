"""The graph publisher as a store listener, with a mock node."""

from unittest.mock import Mock

import pytest

pytest.importorskip("spice_ros.msg", reason="needs the built package: run `make test`")

from builtin_interfaces.msg import Time
from rclpy.serialization import deserialize_message

from spice_ros import msg
from spice_ros.graph.operations import AddNode
from spice_ros.graph.store import Store
from spice_ros.graph.update import Update
from spice_ros.ros.conversions.messages import read_graph
from spice_ros.ros.graph_publisher import GraphPublisher
from spice_ros.ros.utils.entity_stack import EntityStack


def test_graph_publisher_publishes_commits_until_closed_despite_failing_listener(monkeypatch):
    monkeypatch.setattr("spice_ros.ros.graph_publisher.MAX_GRAPH_BYTES_PER_S", float("inf"))
    node, updates, graphs = Mock(), [], []
    node.get_clock().now().to_msg.return_value = Time()
    node.create_publisher().publish = graphs.append
    node.create_guard_condition = lambda callback: Mock(trigger=callback)
    with Store() as store:
        store.add_listener(Mock(side_effect=RuntimeError("listener error")))
        with EntityStack(node) as entities:
            GraphPublisher(entities, store, Mock(publish=updates.append)).advertise_graph()
            store.commit(Update("apply", (AddNode(1, "cup"),)))
            store.commit(Update("text", (), "Where is the cup?"))
            store.undo()
        store.commit(Update("apply", (AddNode(2, "mug"),)))

    revisions = [(update.revision, update.cause) for update in updates]
    assert revisions == [(1, "apply"), (1, "text"), (2, "undo")]
    messages = [deserialize_message(graph, msg.SceneGraph) for graph in graphs]
    node_counts = [(message.revision, len(read_graph(message))) for message in messages]
    assert node_counts == [(0, 0), (1, 1), (2, 0)]
