"""The containment hierarchy: which node holds which, and which room a node is in."""

from collections.abc import Iterator

from spice_ros.graph.morphology import get_head_word, stem_word
from spice_ros.graph.predicates import HOLDING_VERBS, is_containment_predicate
from spice_ros.graph.scene_graph import Edge, Node, SceneGraph

POSSESSION = "have"  # From an owner to its property, or from a whole to its part.

# Head nouns that denote a room even if the room was never announced on a tour.
_ROOM_NOUNS = (
    "room kitchen kitchenette bedroom bathroom washroom restroom storeroom stockroom classroom "
    "playroom staffroom boardroom cloakroom office lab laboratory hall hallway corridor lobby "
    "foyer reception lounge ward bay garage garden yard courtyard basement cellar attic loft "
    "pantry larder study studio workshop warehouse canteen cafeteria library nursery pharmacy "
    "surgery clinic gym shed porch patio balcony conservatory landing laundry sluice"
)
_ROOM_STEMS = frozenset(map(stem_word, _ROOM_NOUNS.split()))


def is_room(node: Node) -> bool:
    return node.is_room or get_head_word(node.name) in _ROOM_STEMS


def find_holder_edges(graph: SceneGraph, node_id: int) -> list[Edge]:
    """Return the edges to what the node is in, on or under, and from whoever holds it."""
    outgoing = [e for e in graph.edges_from(node_id) if is_containment_predicate(e.predicate)]
    return _find_incoming_edges(graph, node_id, *HOLDING_VERBS) + outgoing


def find_possessor_edges(graph: SceneGraph, node_id: int) -> list[Edge]:
    """Return the edges from the node's owners, and from the wholes that it is a part of."""
    return _find_incoming_edges(graph, node_id, POSSESSION)


def find_parent_edges(graph: SceneGraph, node_id: int) -> list[Edge]:
    """Return the node's holder edges. A node with none is taken to be with its possessor."""
    edges = find_holder_edges(graph, node_id)
    return edges if edges or is_room(graph[node_id]) else find_possessor_edges(graph, node_id)


def get_neighbor_id(edge: Edge, node_id: int) -> int:
    return edge.target if edge.source == node_id else edge.source


def iterate_ancestors(graph: SceneGraph, node_id: int) -> Iterator[int]:
    """Yield the IDs of the node's parents, then of their parents, and so on. Cycles are safe."""
    queue, visited_ids = [node_id], {node_id}
    for child_id in queue:
        for edge in find_parent_edges(graph, child_id):
            if (parent_id := get_neighbor_id(edge, child_id)) not in visited_ids:
                visited_ids.add(parent_id)
                queue.append(parent_id)
                yield parent_id


def find_room(graph: SceneGraph, node_id: int) -> int | None:
    """Return the ID of the innermost room that contains the node, or None if that is unknown."""
    return next((id_ for id_ in iterate_ancestors(graph, node_id) if is_room(graph[id_])), None)


def collect_contents(graph: SceneGraph, node_ids: list[int]) -> list[int]:
    """Return `node_ids` and, breadth first, all nodes that they hold or have as parts.

    The contents of a room are omitted, since a room does not move.
    """
    queue, visited_ids = list(node_ids), set(node_ids)
    for node_id in (node_id for node_id in queue if not is_room(graph[node_id])):
        for edge in graph.edges_to(node_id) + graph.edges_from(node_id):
            child_id = get_neighbor_id(edge, node_id)
            if child_id not in visited_ids and edge in find_parent_edges(graph, child_id):
                visited_ids.add(child_id)
                queue.append(child_id)
    return queue


def _find_incoming_edges(graph: SceneGraph, node_id: int, *predicates: str) -> list[Edge]:
    """Use the index, since a room can have thousands of other incoming edges."""
    sources = graph.index.edge_sources
    return [
        Edge(source, predicate, node_id)
        for predicate in predicates
        for source in sorted(sources.get(predicate, {}).get(node_id, ()))
    ]
