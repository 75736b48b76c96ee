"""Keep each node in one room."""

from collections.abc import Sequence

from spice_ros.graph import containment
from spice_ros.graph.operations import RemoveEdge
from spice_ros.graph.places import find_holder_chain
from spice_ros.graph.predicates import HOLDING_VERBS, is_containment_predicate
from spice_ros.graph.scene_graph import Edge, SceneGraph


def find_room_conflicts(graph: SceneGraph, added_edges: Sequence[Edge]) -> list[Edge]:
    """Return the holder edges that put a node in a second room. `graph` has `added_edges`.

    The last added edge wins. The contents of a node that was placed go with it.
    """
    placed_ids = [edge.source for edge in added_edges if is_containment_predicate(edge.predicate)]
    placed_ids += [edge.target for edge in added_edges if edge.predicate in HOLDING_VERBS]
    node_ids = containment.collect_contents(graph, list(dict.fromkeys(placed_ids)))
    carried_ids, conflicts = set(node_ids), list[Edge]()
    for node_id in node_ids:
        rooms = _find_rooms_by_edge(graph, node_id)
        preferred = [edge for edge in reversed(added_edges) if edge in rooms]
        preferred += [e for e in rooms if containment.get_neighbor_id(e, node_id) in carried_ids]
        if preferred:
            room_id = rooms[preferred[0]]
            edges = [edge for edge in rooms if not _are_nested(graph, rooms[edge], room_id)]
            graph = graph.preview(RemoveEdge(*edge) for edge in edges) if edges else graph
            conflicts += edges
    return conflicts


def _find_rooms_by_edge(graph: SceneGraph, node_id: int) -> dict[Edge, int]:
    rooms = {}
    for edge in containment.find_holder_edges(graph, node_id):
        parent_id = containment.get_neighbor_id(edge, node_id)
        # The holder chain excludes owners, whose position is not that of their property.
        holders = [graph[parent_id], *(place.node for place in find_holder_chain(graph, parent_id))]
        if room := next(filter(containment.is_room, holders), None):
            rooms[edge] = room.id
    return rooms


def _are_nested(graph: SceneGraph, a: int, b: int) -> bool:
    """Return whether the rooms are the same, or one is in the other, as a bay is in a ward."""
    return a in (b, *containment.iterate_ancestors(graph, b)) or b in containment.iterate_ancestors(
        graph, a
    )
