"""RViz markers for rooms, and for the nodes that have 3D points or poses."""

import heapq
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from visualization_msgs.msg import Marker, MarkerArray

from spice_ros.graph.containment import is_room
from spice_ros.graph.scene_graph import Node
from spice_ros.graph.store import Store
from spice_ros.graph.update import Update
from spice_ros.grounding.annotation import format_label, get_node_color
from spice_ros.ros.conversions.messages import to_point_message
from spice_ros.ros.utils import qos
from spice_ros.ros.utils.entity_stack import EntityStack

_MAX_ITEM_COUNT = 100  # Of rooms, of things, and of edges. More markers would stall the executor.
_PUBLISH_PERIOD_S = 0.5
_SPACE_WIDTH_RATIO = 0.4  # Of the text height.
_WHITE = (255, 255, 255)


class _Anchor(NamedTuple):
    frame_id: str
    position: tuple[float, float, float]


class MarkerPublisher:
    """Republish all markers after an update affects one, and for each new subscriber."""

    def __init__(self, entities: EntityStack, store: Store) -> None:
        self._store = store
        self._publisher = entities.create_publisher(MarkerArray, "spice/markers", qos.LATCHED)
        self._subscription_count = 0
        # `store.lock` guards these. The values are ranks: of too many nodes, the highest are shown.
        self._room_ranks: dict[int, tuple[int, int]] = {}
        self._thing_ranks: dict[int, tuple[int, int]] = {}
        self._is_stale = True
        with store.transaction() as graph:
            self._refresh_ranks(graph.ids)
            entities.callback(store.add_listener(self._on_update))
        entities.create_timer(_PUBLISH_PERIOD_S, self._publish_markers)

    def _on_update(self, update: Update) -> None:
        for operation in update.operations:
            self._refresh_ranks(operation.node_ids)

    def _refresh_ranks(self, node_ids: Iterable[int]) -> None:
        graph = self._store.graph
        for node_id in node_ids:
            if self._room_ranks.pop(node_id, None) or self._thing_ranks.pop(node_id, None):
                self._is_stale = True
            if node_id in graph and _find_anchor(node := graph[node_id]):
                ranks = self._room_ranks if is_room(node) else self._thing_ranks
                ranks[node_id] = (node.location.stamp_ns if node.location else 0, node_id)
                self._is_stale = True

    def _publish_markers(self) -> None:
        # RViz subscribes as volatile by default, so it does not receive the latched message.
        previous_count = self._subscription_count
        self._subscription_count = self._publisher.get_subscription_count()
        if not self._is_stale and self._subscription_count <= previous_count:
            return
        with self._store.transaction() as graph:
            self._is_stale = False
            rooms, things = (
                [graph[node_id] for _, node_id in heapq.nlargest(_MAX_ITEM_COUNT, ranks.values())]
                for ranks in (self._room_ranks, self._thing_ranks)
            )
            points = {node.id: point for node in things if (point := _find_point(node))}
            edges = [e for id_ in points for e in graph.edges_from(id_) if e.target in points]
        markers = [Marker(action=Marker.DELETEALL)]
        label_counts: Counter[tuple[float, ...]] = Counter()  # By position, to stack the labels.
        for node in rooms + things:
            if anchor := _find_anchor(node):
                cell = tuple(round(coordinate, 1) for coordinate in anchor.position)
                markers += _build_node_markers(node, anchor, label_counts[cell])
                label_counts[cell] += 1
        for index, (source, predicate, target) in enumerate(edges[:_MAX_ITEM_COUNT]):
            if points[source].frame_id == points[target].frame_id:
                markers += _build_edge_markers(index, predicate, points[source], points[target])
        self._publisher.publish(MarkerArray(markers=markers))


def _find_point(node: Node) -> _Anchor | None:
    if (location := node.location) and location.point and location.point_frame_id:
        return _Anchor(location.point_frame_id, location.point)
    return None


def _find_anchor(node: Node) -> _Anchor | None:
    pose_anchor = _Anchor(node.pose.frame_id, node.pose.position) if node.pose else None
    return _find_point(node) or pose_anchor


def _build_node_markers(node: Node, anchor: _Anchor, label_index: int) -> list[Marker]:
    """Draw a room as a disk, a 3D point as a sphere, and the pose of any other node as an arrow."""
    color, text = get_node_color(node), format_label(node)
    if is_room(node):
        disk = _build_marker(Marker.CYLINDER, "rooms", node.id, anchor, (1.0, 1.0, 0.01), color)
        disk.color.a = 0.5
        return [disk, _build_label("room_names", node.id, anchor, "\n\n" + text, 0.3)]
    text += "\n\n" * (label_index + 1)  # The newlines raise it above the anchor in any frame.
    if node.pose and not _find_point(node):
        shape = _build_marker(Marker.ARROW, "poses", node.id, anchor, (0.4, 0.04, 0.04), color)
        rotation = shape.pose.orientation
        rotation.x, rotation.y, rotation.z, rotation.w = map(float, node.pose.orientation)
    else:
        shape = _build_marker(Marker.SPHERE, "things", node.id, anchor, (0.05, 0.05, 0.05), color)
    return [shape, _build_label("names", node.id, anchor, text, 0.1)]


def _build_edge_markers(index: int, text: str, source: _Anchor, target: _Anchor) -> list[Marker]:
    origin = source._replace(position=(0.0, 0.0, 0.0))
    arrow = _build_marker(Marker.ARROW, "edges", index, origin, (0.005, 0.02, 0.04))
    arrow.points = [to_point_message(source.position), to_point_message(target.position)]
    midpoint = source._replace(position=tuple(np.add(source.position, target.position) / 2))
    return [arrow, _build_label("predicates", index, midpoint, text, 0.06)]


def _build_label(namespace: str, id_: int, anchor: _Anchor, text: str, height_m: float) -> Marker:
    """RViz reads `scale.x` as the width of a space. At 0, words are about a meter apart."""
    scale_m = (_SPACE_WIDTH_RATIO * height_m, 0.0, height_m)
    label = _build_marker(Marker.TEXT_VIEW_FACING, namespace, id_, anchor, scale_m)
    label.text = text
    return label


def _build_marker(
    marker_type: int,
    namespace: str,
    marker_id: int,
    anchor: _Anchor,
    scale_m: tuple[float, float, float],
    color: tuple[int, int, int] = _WHITE,
) -> Marker:
    """Leave the stamp at zero, because RViz drops a marker that is older than its tf buffer."""
    marker = Marker(type=marker_type, ns=namespace, id=marker_id % 2**31)
    marker.header.frame_id = anchor.frame_id
    marker.pose.position = to_point_message(anchor.position)
    marker.scale.x, marker.scale.y, marker.scale.z = scale_m
    marker.color.r, marker.color.g, marker.color.b = (value / 255 for value in color)
    marker.color.a = 1.0
    return marker
