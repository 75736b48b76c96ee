"""Navigation goals for graph nodes."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from spice_ros.errors import SpiceError
from spice_ros.graph import containment
from spice_ros.graph.operations import Pose
from spice_ros.graph.scene_graph import Node, SceneGraph
from spice_ros.navigation.geometry import build_planar_pose

STANDOFF_DISTANCE_M = 0.8  # Horizontal distance from a 3D point to its goal.

_USUAL_LOCATION_PREFIX = "belong "


class Goal(NamedTuple):
    """A pose to drive to.

    Attributes:
        node_id: The node that the goal was requested for.
        pose: A pose of the robot's base, in a fixed frame.
        message: The origin of the pose, which may be a holder of the node.
    """

    node_id: int
    pose: Pose
    message: str


def find_goal(graph: SceneGraph, node_id: int) -> Goal:
    """Find the goal of a node, or else of its innermost holder that has one.

    A node with no holder falls back to its usual location, which the message then says.

    Args:
        graph: The graph. The caller holds the store's lock.
        node_id: The node to drive to.

    Returns:
        A surveyed pose, a stand-off pose facing a 3D point, or the robot's pose when the node was
        shown to it, in that order of priority.

    Raises:
        SpiceError: The node does not exist, or neither it nor any of its holders has a pose.
    """
    label = _format_node(graph[node_id])
    chain = _collect_chain(graph, node_id)
    if goal := _find_goal_in_chain(chain):
        return goal
    for edge in [] if containment.find_holder_edges(graph, node_id) else graph.edges_from(node_id):
        is_usual_location = edge.predicate.startswith(_USUAL_LOCATION_PREFIX)
        if is_usual_location and (goal := _find_goal_in_chain(_collect_chain(graph, edge.target))):
            return Goal(node_id, goal.pose, f"the usual location of {label}: {goal.message}")
    holders = f", nor for {', '.join(map(_format_node, chain[1:6]))}" if chain[1:] else ""
    raise SpiceError(
        f"no pose is stored for {label}{holders}; show it to the robot while the robot's pose is "
        "available (pose_topic or world_frame), or import a surveyed pose"
    )


def _collect_chain(graph: SceneGraph, node_id: int) -> list[Node]:
    """Return the node and its ancestors. Rooms come last, as their poses are the least precise."""
    ancestors = (graph[id_] for id_ in containment.iterate_ancestors(graph, node_id))
    return [graph[node_id], *sorted(ancestors, key=containment.is_room)]


def _find_goal_in_chain(chain: Sequence[Node]) -> Goal | None:
    """Use the first pose in `chain`, as the goal or as the viewpoint of a point up to that node."""
    for index, holder in enumerate(chain):
        if not (pose := holder.pose) or _is_camera_frame(pose.frame_id, holder):
            continue
        for node in chain[: index if pose.is_surveyed else index + 1]:
            location = node.location
            if location and location.point and location.point_frame_id == pose.frame_id:
                message = f"a stand-off pose facing {_format_node(node)}"
                return Goal(chain[0].id, _compute_standoff_pose(location.point, pose), message)
        origin = "the surveyed pose of" if pose.is_surveyed else "where the robot was shown"
        return Goal(chain[0].id, pose, f"{origin} {_format_node(holder)}")
    return None


def _compute_standoff_pose(point: tuple[float, float, float], viewpoint: Pose) -> Pose:
    """Advance from `viewpoint` towards `point`, at the height of `viewpoint`. Never retreat."""
    x, y, z = viewpoint.position
    if (distance_m := math.dist(point[:2], (x, y))) == 0:
        return replace(viewpoint, is_surveyed=False)
    yaw_rad = math.atan2(point[1] - y, point[0] - x)
    advance_m = max(distance_m - STANDOFF_DISTANCE_M, 0.0)
    position = (x + advance_m * math.cos(yaw_rad), y + advance_m * math.sin(yaw_rad), z)
    return build_planar_pose(viewpoint.frame_id, position, yaw_rad)


def _is_camera_frame(frame_id: str, node: Node) -> bool:
    """Recognize the frame of the node's image, and the optical frames of REP 103."""
    is_image_frame = node.location is not None and node.location.frame_id == frame_id
    return is_image_frame or frame_id.endswith(("_optical", "_optical_frame"))


def _format_node(node: Node) -> str:
    return f"{node.name} #{node.id}"
