"""The poses that rooms and things are taught at, and the current room that follows from them."""

import itertools
import math
from collections.abc import Iterable, Iterator

from spice_ros.graph import containment
from spice_ros.graph.index import POSE_CELL_SIZE_M, compute_pose_cell
from spice_ros.graph.operations import Operation, Pose, SetProperty
from spice_ros.graph.scene_graph import Node, SceneGraph
from spice_ros.navigation.geometry import compute_distance_m, is_within_tolerance

ROOM_RADIUS_M = 4.0  # Beyond this distance from every taught pose, the current room is unknown.
ANNOUNCEMENT_RADIUS_M = 1.5  # Within it, an announced room has priority over a nearer pose.

# A stored pose is replaced only after a larger movement than this.
_POSITION_TOLERANCE_M = 0.5
_YAW_TOLERANCE_RAD = math.radians(30)


def find_current_room(
    graph: SceneGraph,
    pose: Pose | None,
    announced_room_id: int | None,
    announcement_pose: Pose | None = None,
) -> int | None:
    """Determine the room that the robot is in.

    Args:
        graph: The graph. The caller holds the store's lock.
        pose: The robot's pose, or None if it is unknown.
        announced_room_id: The room that was announced last, if any.
        announcement_pose: The robot's pose at that announcement. Defaults to the room's pose.

    Returns:
        The announced room, if `pose` is None or within `ANNOUNCEMENT_RADIUS_M` of the announcement.
        Otherwise the room of the nearest taught pose within `ROOM_RADIUS_M`, or None.
    """
    if announced_room_id is not None and announced_room_id in graph:
        origin = announcement_pose or graph[announced_room_id].pose
        if pose is None or (origin and compute_distance_m(pose, origin) <= ANNOUNCEMENT_RADIUS_M):
            return announced_room_id
    if pose is None:
        return None
    candidates = sorted(  # On a tie, a room precedes a thing, and a newer node an older one.
        (distance_m, not node.is_room, -node.id)
        for node in _iterate_nearby_nodes(graph, pose)
        if node.pose and (distance_m := compute_distance_m(pose, node.pose)) <= ROOM_RADIUS_M
    )
    room_ids = (_find_room_at_pose(graph, graph[-negated_id]) for *_, negated_id in candidates)
    return next((room_id for room_id in room_ids if room_id is not None), None)


def build_pose_operations(
    graph: SceneGraph, pose: Pose | None, room_id: int | None, indicated_ids: Iterable[int]
) -> list[Operation]:
    """Build the operations that store the robot's pose with the nodes that were shown to it.

    Args:
        graph: The graph after the utterance's other operations, such as a `SceneGraph.preview`.
        pose: The robot's pose at the time of speech, or None if it is unknown.
        room_id: The room that this utterance announced, if any.
        indicated_ids: The nodes that were pointed at, put in the current room, or detected.

    Returns:
        A SET_PROPERTY for each node that has no pose, or a materially different one. A locked node
        and a surveyed pose are never changed.
    """
    node_ids = dict.fromkeys([room_id, *indicated_ids])
    return [
        SetProperty(node_id, "pose", pose)
        for node_id in node_ids
        if pose and node_id is not None and node_id in graph
        if _should_store_pose(graph[node_id], pose)
    ]


def _should_store_pose(node: Node, pose: Pose) -> bool:
    if node.is_locked or node.pose is None:
        return not node.is_locked
    yaw_tolerance_rad = math.pi if node.is_room else _YAW_TOLERANCE_RAD
    is_unchanged = is_within_tolerance(node.pose, pose, _POSITION_TOLERANCE_M, yaw_tolerance_rad)
    return not (node.pose.is_surveyed or is_unchanged)


def _iterate_nearby_nodes(graph: SceneGraph, pose: Pose) -> Iterator[Node]:
    """Yield the nodes in the index cells that may be within `ROOM_RADIUS_M` of `pose`."""
    frame_id, column, row = compute_pose_cell(pose)
    cell_radius = math.ceil(ROOM_RADIUS_M / POSE_CELL_SIZE_M)
    for dx, dy in itertools.product(range(-cell_radius, cell_radius + 1), repeat=2):
        for node_id in graph.index.by_pose_cell.get((frame_id, column + dx, row + dy), ()):
            yield graph[node_id]


def _find_room_at_pose(graph: SceneGraph, node: Node) -> int | None:
    """A room that was pointed at from another room, and never announced, has its pose there."""
    if node.is_room:
        return node.id
    room_id = containment.find_room(graph, node.id)
    return node.id if room_id is None and containment.is_room(node) else room_id
