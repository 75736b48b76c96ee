"""Selection of the nodes that the robot's camera can see, according to the graph."""

from spice_ros.graph import containment
from spice_ros.graph.morphology import get_head_word, stem_word
from spice_ros.graph.scene_graph import Edge, Node, SceneGraph

# Head nouns of containers that hide their contents unless they have one of `_OPEN_ATTRIBUTES`.
_ENCLOSURE_NOUNS = (
    "fridge refrigerator freezer oven microwave dishwasher washer dryer machine autoclave "
    "incubator cupboard cabinet closet wardrobe dresser sideboard locker drawer safe chest trunk "
    "desk nightstand box toolbox carton case suitcase briefcase kit cooler bag backpack rucksack "
    "handbag purse wallet pocket pouch envelope folder tin bin"
)
_ENCLOSURE_STEMS = frozenset(map(stem_word, _ENCLOSURE_NOUNS.split()))
_OPEN_ATTRIBUTES = frozenset(("open", "opened", "clear", "transparent", "glass"))
_CLOSED_ATTRIBUTES = frozenset(("closed", "shut", "locked", "sealed"))
_INSIDE_WORDS = ("in", "inside", "into", "within", "contain")


def can_be_visible(graph: SceneGraph, node_id: int, room_id: int | None) -> bool:
    """Return False for a room, and for a node that is enclosed or in another room than `room_id`.

    `room_id` is the current room, or None if that is unknown. Then the node can be in any room.
    """
    if containment.is_room(graph[node_id]):
        return False
    if room_id is not None and room_id in graph:
        visible_room_ids = (None, room_id, *containment.iterate_ancestors(graph, room_id))
        if containment.find_room(graph, node_id) not in visible_room_ids:
            return False
    return not any(
        _is_inside(edge) and _is_closed(graph[containment.get_neighbor_id(edge, child_id)])
        for child_id in (node_id, *containment.iterate_ancestors(graph, node_id))
        for edge in containment.find_holder_edges(graph, child_id)
    )


def _is_inside(edge: Edge) -> bool:
    return edge.predicate.rpartition(" ")[2] in _INSIDE_WORDS


def _is_closed(node: Node) -> bool:
    if containment.is_room(node) or _OPEN_ATTRIBUTES.intersection(node.attributes):
        return False
    is_enclosure = get_head_word(node.name) in _ENCLOSURE_STEMS
    return is_enclosure or not _CLOSED_ATTRIBUTES.isdisjoint(node.attributes)
