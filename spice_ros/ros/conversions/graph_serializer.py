"""Incremental CDR serialization of the `SceneGraph` message.

Building the message for 10,000 nodes would hold the GIL for 0.1 s and delay the parser. Instead,
each node and edge is serialized when it changes, and the message is their concatenation.
"""

import struct
from collections.abc import Iterable, Mapping
from typing import Any

from builtin_interfaces.msg import Time
from rclpy.serialization import serialize_message

from spice_ros.graph import operations as ops
from spice_ros.graph.scene_graph import Edge, SceneGraph
from spice_ros.ros.conversions.messages import to_edge_message, to_node_message, to_time_message

# The CDR encapsulation header. Alignment is relative to its end.
_CDR_HEADER = serialize_message(to_time_message(0))[:4]
_ALIGNMENT = 8  # Node and Edge start with a uint64, so their padding is independent of position.


class GraphSerializer:
    def __init__(self, graph: SceneGraph) -> None:
        self._nodes = {node.id: _serialize_body(to_node_message(node)) for node in graph.nodes}
        self._edges = {edge: _serialize_body(to_edge_message(edge)) for edge in graph.edges}

    def apply_operations(self, graph: SceneGraph, operations: Iterable[ops.Operation]) -> None:
        """Serialize the nodes and edges that `operations` changed in `graph`."""
        node_ids, edges, removed_ids = set(), set(), set()
        for operation in operations:
            if isinstance(operation, ops.AddEdge | ops.RemoveEdge):
                edges.add(Edge(operation.source, operation.predicate, operation.target))
            else:
                node_ids.add(operation.id)
                if isinstance(operation, ops.RemoveNode):
                    removed_ids.add(operation.id)
        if removed_ids:
            edges.update(edge for edge in self._edges if {edge.source, edge.target} & removed_ids)
        for node_id in node_ids:
            if node_id in graph:
                self._nodes[node_id] = _serialize_body(to_node_message(graph[node_id]))
            else:
                self._nodes.pop(node_id, None)
        for edge in edges:
            if graph.has_edge(*edge):
                self._edges[edge] = _serialize_body(to_edge_message(edge))
            else:
                self._edges.pop(edge, None)

    def serialize(self, stamp: Time, revision: int) -> bytes:
        # A header whose frame_id is the empty string, then the revision.
        body = bytearray(struct.pack("=iII4xQ", stamp.sec, stamp.nanosec, 1, revision))
        _append_sequence(body, self._nodes)
        _append_sequence(body, self._edges)
        return bytes(_CDR_HEADER + body)


def _serialize_body(message: Any) -> bytes:
    return bytes(serialize_message(message)[len(_CDR_HEADER) :])


def _append_sequence(body: bytearray, elements: Mapping[Any, bytes]) -> None:
    body += bytes(-len(body) % 4) + struct.pack("=I", len(elements))
    for key in sorted(elements):
        body += bytes(-len(body) % _ALIGNMENT)
        body += elements[key]
