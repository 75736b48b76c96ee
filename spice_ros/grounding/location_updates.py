"""Detection of the nodes that an utterance mentions, and the commit of their locations."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from spice_ros.graph import operations as ops
from spice_ros.graph.predicates import HOLDING_VERBS, is_spatial_predicate
from spice_ros.graph.scene_graph import Node, SceneGraph
from spice_ros.graph.store import Store
from spice_ros.graph.update import Update
from spice_ros.grounding.box_assignment import BoxAssigner, Detection
from spice_ros.grounding.visibility import can_be_visible

if TYPE_CHECKING:
    from spice_ros.grounding.detector import Detector

_MAX_MENTIONED_NODES = 32  # Per utterance.
_MAX_COMPETING_NODES = 32

# Maps box corners [n, 4] to a 3D point and its frame_id, or to None if there is no valid depth.
PointEstimator = Callable[[np.ndarray], tuple[np.ndarray, str] | None]
# Returns the operations that store the robot's pose with the given detected nodes.
PoseOperationBuilder = Callable[[SceneGraph, list[int]], list[ops.Operation]]


class CameraView(NamedTuple):
    image: np.ndarray  # RGB uint8 [H, W, 3].
    stamp_ns: int = 0
    frame_id: str = ""
    estimate_point: PointEstimator | None = None
    room_id: int | None = None  # The current room, or None if it is unknown.
    build_pose_operations: PoseOperationBuilder | None = None


class GroundingResult(NamedTuple):
    nodes: list[Node]  # The detected and the displaced nodes, with their new locations.
    update: Update | None  # The committed update, or None if no location changed.


def locate_mentioned_nodes(
    detector: "Detector", store: Store, update: Update, view: CameraView
) -> GroundingResult:
    """Detect the nodes of `update.mentioned` in `view`, and commit their locations.

    Nodes that cannot be visible (see `can_be_visible`) are not detected. Locked nodes and surveyed
    points are not changed.

    The caller must not hold `store.lock`. It is taken only to read the nodes and to commit, so
    other threads can change the graph while the detector runs.
    """
    nodes = _detect_mentioned_nodes(detector, store, update, view)
    detector.yield_callback()  # The last opportunity for the caller to delay or cancel the commit.
    with store.transaction():
        location_update = _build_location_update(store, update, nodes, view)
        return GroundingResult(nodes, store.commit(location_update) if location_update else None)


def _detect_mentioned_nodes(
    detector: "Detector", store: Store, update: Update, view: CameraView
) -> list[Node]:
    """Return copies of the detected nodes, and of those they displace, with new locations."""
    with store.transaction() as graph:
        node_ids = [
            node_id
            for node_id in update.mentioned
            if node_id in graph and can_be_visible(graph, node_id, view.room_id)
        ]
        nodes = [graph[node_id] for node_id in node_ids[:_MAX_MENTIONED_NODES]]
        competing_nodes = _find_competing_nodes(graph, nodes, view)
    if not nodes:
        return []
    # A box from another camera is not a valid prior for this image.
    nodes = [
        node if _has_box_in(node, view.frame_id) else replace(node, location=None) for node in nodes
    ]
    detections = BoxAssigner(detector, view.image).assign_boxes(nodes, competing_nodes)
    return [
        replace(node, location=_build_location(detections[node.id], view))
        for node in nodes + competing_nodes
        if node.id in detections
    ]


def _build_location_update(
    store: Store, update: Update, nodes: Sequence[Node], view: CameraView
) -> Update | None:
    """Return an update that sets the changed locations and poses of `nodes`, or None.

    Nodes that were moved, renamed or removed after `update.revision` are skipped. The caller must
    hold `store.lock` until the result is committed.
    """
    graph, later_updates = store.graph, store.history(after=update.revision) if nodes else []
    stale_ids = {node_id for later in later_updates for node_id in _find_invalidated_ids(later)}
    nodes = [
        node
        for node in nodes
        if node.id in graph and node.id not in stale_ids and _is_writable(graph[node.id])
        if can_be_visible(graph, node.id, view.room_id)  # Its holder may have moved.
    ]
    operations: list[ops.Operation] = [
        ops.SetLocation(node.id, node.location)
        for node in nodes
        if node.location != graph[node.id].location
    ]
    if view.build_pose_operations:
        operations += view.build_pose_operations(graph, [n.id for n in nodes if n.location])
    return Update("locate", tuple(operations)) if operations else None


def _is_writable(node: Node) -> bool:
    return not node.is_locked and (node.location is None or node.location.has_box)


def _find_invalidated_ids(update: Update) -> Iterator[int]:
    """Yield the ids of the nodes that `update` moves, removes or describes differently."""
    if update.cause == "locate":
        return
    for operation in update.operations:
        if isinstance(operation, ops.AddEdge | ops.RemoveEdge):
            if operation.predicate in HOLDING_VERBS:
                yield operation.target
            elif is_spatial_predicate(operation.predicate):
                yield operation.source
        elif isinstance(operation, ops.SetProperty):
            if operation.key == "pose":
                yield operation.id
        elif not isinstance(operation, ops.AddAttribute):
            yield operation.id


def _find_competing_nodes(graph: SceneGraph, nodes: Sequence[Node], view: CameraView) -> list[Node]:
    """Return the other nodes with the same head words that this camera detected most recently."""
    similar = {other for node in nodes for other in graph.find_nodes_by_head_word(node.name)}
    located = [other for other in similar.difference(nodes) if _has_box_in(other, view.frame_id)]
    located.sort(key=lambda other: (other.location and other.location.stamp_ns, other.id))
    return [n for n in located[-_MAX_COMPETING_NODES:] if can_be_visible(graph, n.id, view.room_id)]


def _has_box_in(node: Node, frame_id: str) -> bool:
    location = node.location
    return location is not None and location.has_box and location.frame_id == frame_id


def _build_location(detection: Detection | None, view: CameraView) -> ops.Location | None:
    if detection is None:
        return None
    score = round(float(detection.score), 3)
    location = ops.Location(detection.box, score, view.stamp_ns, view.frame_id)
    if view.estimate_point and (estimate := view.estimate_point(detection.instance_corners)):
        x, y, z = (round(float(value), 3) for value in estimate[0])
        return replace(location, point=(x, y, z), point_frame_id=estimate[1])
    return location
