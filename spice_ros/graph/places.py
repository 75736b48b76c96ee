"""A node's chain of places, and the distinction between an owner and a whole that it relies on."""

import re
from dataclasses import dataclass, field
from functools import lru_cache

from spice_ros.graph import containment, lexicon
from spice_ros.graph.containment import POSSESSION, get_neighbor_id, is_room
from spice_ros.graph.morphology import get_head_word, is_plural, stem_word
from spice_ros.graph.predicates import is_containment_predicate, is_spatial_predicate
from spice_ros.graph.scene_graph import Edge, Node, SceneGraph

HELD_BY, PART_OF = "held by", "part of"
CARRYING_VERBS = ("hold", "carry", "wear")
MAX_PLACES = 16


@dataclass(frozen=True)
class Place:
    """One link in a chain of places, such as "mug in sink, sink in kitchen"."""

    source: int  # The ID of the matched node, or of an earlier node in the chain.
    predicate: str  # A spatial predicate, `HELD_BY` or `PART_OF`.
    node: Node
    edge: Edge | None = field(default=None, compare=False)  # The edge that the link stands for.

    @property
    def is_holder(self) -> bool:
        """Whether `node` encloses the source, as opposed to being adjacent to it."""
        return self.predicate in (HELD_BY, PART_OF) or is_containment_predicate(self.predicate)


@lru_cache(maxsize=16384)
def classify_name(name: str) -> bool | None:
    """Return True for a person's name or role, False for a thing's, and None if undecided."""
    first, *rest = [stem_word(word) for word in re.findall(r"[\w-]+", name)] or [""]
    head = get_head_word(name)
    if head in lexicon.PERSON_NOUNS or name in ("cleaner", "cleaners"):  # Not "vacuum cleaner".
        return True
    is_noun = head in lexicon.load_word_list("common_nouns")
    is_given_name = first in lexicon.load_word_list("given_names")
    if rest and first in lexicon.TITLES:
        return not is_noun or first in ("mr", "mrs", "ms", "dr")
    if is_given_name and not is_noun and "'" not in name and not re.search(r"\d", name):
        return True
    if rest:  # "big mike"
        return None if not is_noun and rest[-1] in lexicon.load_word_list("given_names") else False
    return None if (is_given_name or not is_noun) and first.replace("-", "").isalpha() else False


def is_person(graph: SceneGraph, node_id: int) -> bool:
    """Return whether a node is a person, by its name or else by its role, load or property."""
    node = graph[node_id]
    if (verdict := classify_name(node.name)) is not None or node.is_room:
        return bool(verdict) and not node.is_room
    return any(get_head_word(role) in lexicon.PERSON_NOUNS for role in node.attributes) or any(
        predicate in CARRYING_VERBS
        or (
            predicate == POSSESSION
            and not is_plural(node.name)
            and get_head_word(graph[target].name) not in lexicon.PART_NOUNS
        )
        for _, predicate, target in graph.edges_from(node_id)
    )


def is_area(node: Node) -> bool:
    """Return whether a node is a room, or a place such as a park or a stable."""
    return is_room(node) or get_head_word(node.name) in lexicon.AREA_NOUNS


def find_owner_ids(graph: SceneGraph, node_id: int) -> list[int]:
    edges = containment.find_possessor_edges(graph, node_id)
    return [edge.source for edge in edges if is_person(graph, edge.source)]


def find_place_chain(graph: SceneGraph, node_id: int) -> list[Place]:
    """List where a node is, innermost first.

    The chain climbs through holders and wholes, but not through owners. A node with neither is
    placed by one adjacent node, whose own chain follows only if it reaches a room.

    Args:
        graph: The graph.
        node_id: The ID of the node.

    Returns:
        At most `MAX_PLACES` places. Empty if the node's position is not known.
    """
    chain = find_holder_chain(graph, node_id)
    outermost = chain[-1].node if chain else graph[node_id]
    if chain and is_room(outermost):
        return chain
    visited_ids = {node_id, *(place.node.id for place in chain)}
    for place in find_adjacent_places(graph, outermost.id):
        if place.node.id not in visited_ids:
            outer = find_holder_chain(graph, place.node.id)
            outer = [item for item in outer if item.node.id not in visited_ids]
            has_room = any(is_room(item.node) for item in outer)
            return [*chain, place, *(outer if has_room else ())][:MAX_PLACES]
    return chain


def find_holder_chain(graph: SceneGraph, node_id: int) -> list[Place]:
    """List the holders and wholes that enclose a node, innermost first. Cycles are safe."""
    visited_ids = {node_id}

    def climb_from(source: int) -> list[Place]:
        # Of several parents, one that was not reached through an earlier one lies inside it.
        chains: dict[bool, list[Place]] = {False: [], True: []}
        for place in find_parent_places(graph, source):
            if place.node.id not in visited_ids and len(visited_ids) <= MAX_PLACES:
                visited_ids.add(place.node.id)
                chains[is_room(place.node)][:0] = [place, *climb_from(place.node.id)]
        return chains[False] + chains[True]

    return climb_from(node_id)


def find_parent_places(graph: SceneGraph, node_id: int) -> list[Place]:
    """List a node's direct holders and the whole that it is a part of, rooms last."""
    edges = containment.find_holder_edges(graph, node_id)
    wearer_ids = graph.index.edge_sources.get("wear", {}).get(node_id, ())
    edges += [Edge(wearer_id, "wear", node_id) for wearer_id in wearer_ids]
    places = [convert_edge_to_place(graph, edge, node_id) for edge in edges]
    if all(is_room(place.node) for place in places):
        room_ids = {place.node.id for place in places}
        places += [
            convert_edge_to_place(graph, edge, node_id)
            for edge in containment.find_possessor_edges(graph, node_id)
            if not is_person(graph, edge.source)
            and (not room_ids or _is_compatible_whole(graph, edge.source, room_ids))
        ][:1]
    return sorted(places, key=lambda place: is_room(place.node)) if places[1:] else places


def find_adjacent_places(graph: SceneGraph, node_id: int) -> list[Place]:
    """List the nodes that a node is next to, behind, above and so on."""
    return [
        convert_edge_to_place(graph, edge, node_id)
        for edge in sorted(graph.edges_from(node_id))
        if not is_containment_predicate(edge.predicate) and is_spatial_predicate(edge.predicate)
    ]


def find_usual_places(graph: SceneGraph, node_id: int) -> list[Place]:
    """List the chain of a node's latest `belong` edge. Its first predicate lacks the verb."""
    for edge in reversed(graph.edges_from(node_id)):
        verb, _, preposition = edge.predicate.partition(" ")
        if verb == "belong" and preposition not in ("", "to"):
            home = Place(node_id, preposition, graph[edge.target], edge)
            return [home, *find_place_chain(graph, edge.target)]
    return []


def convert_edge_to_place(graph: SceneGraph, edge: Edge, node_id: int) -> Place:
    node, predicate = graph[get_neighbor_id(edge, node_id)], edge.predicate
    if edge.source != node_id:
        if predicate == "contain" or is_room(node):
            predicate = "in"
        else:
            predicate = PART_OF if predicate == POSSESSION else HELD_BY
    return Place(node_id, predicate, node, edge)


def _is_compatible_whole(graph: SceneGraph, whole_id: int, room_ids: set[int]) -> bool:
    """Return False if the part was taken to a room other than that of the whole."""
    if is_room(graph[whole_id]):
        return False
    return containment.find_room(graph, whole_id) in (None, *room_ids)
