"""Complete a program's `at: here` claims, which follow from its other claims.

On a tour, the outermost holder of a new node is in the current room, and its contents have no edge
to the room. The model decides the cases that depend on meaning: a person, and a new container after
"in", which may be a room.
"""

from collections.abc import Sequence

from spice_ros.graph.containment import POSSESSION, find_room, is_room
from spice_ros.graph.morphology import get_head_word
from spice_ros.graph.places import classify_name
from spice_ros.graph.predicates import (
    HOLDING_VERBS,
    is_containment_predicate,
    is_invalidated_by_move,
    is_spatial_predicate,
)
from spice_ros.graph.scene_graph import Node, SceneGraph
from spice_ros.parser.binding import NodeIds
from spice_ros.parser.notation import (
    DESTRUCTIVE_OPERATORS,
    EDGE,
    HERE,
    MOVED,
    RELATIVE_COUNT_PATTERN,
    Claim,
    NodeReference,
    find_announced_room,
)

_UNNAMED_ROOM = NodeReference("room")


def complete_room_claims(
    claims: Sequence[Claim], prompt_ids: NodeIds, graph: SceneGraph, room_id: int | None
) -> list[Claim]:
    """Return the asserted `claims` without redundant `at: here` claims, and with implied ones."""
    if room_id is not None and _UNNAMED_ROOM not in prompt_ids:  # "In the room" means here.
        claims = [c._replace(target=HERE) if c.target == _UNNAMED_ROOM else c for c in claims]
    announced = find_announced_room(claims)
    if announced == HERE and room_id is None:
        return list(claims)
    room_id = room_id if announced == HERE else prompt_ids.get(announced, graph.next_id)
    moved = {claim.subject for claim in claims if claim.operator == MOVED}
    unmoved = {reference for claim in claims for reference in claim.references} - moved
    rooms = {r: find_room(graph, prompt_ids[r]) for r in unmoved if r in prompt_ids}
    edges = [c for c in claims if c.operator == EDGE and HERE not in c.references]
    placed = {edge.subject for edge in edges if is_containment_predicate(edge.text)}
    placed |= {edge.references[1] for edge in edges if edge.text in HOLDING_VERBS}
    placed |= {reference for reference in rooms if rooms[reference] == room_id}
    if room_id is not None and room_id in graph:  # "Bay 2" is not inside bay 4.
        placed |= {
            r for r in unmoved if get_head_word(r.name) == get_head_word(graph[room_id].name)
        }
    completed = [c for c in claims if not (_is_at_here(c) and c.subject in placed)]

    def is_other_room(reference: NodeReference) -> bool:
        node = graph[prompt_ids[reference]] if reference in prompt_ids else Node(-1, reference.name)
        return is_room(node) and node.id != room_id and reference != announced

    if any(map(is_other_room, unmoved)) or set(rooms.values()) - {None, room_id}:
        return completed
    indicated = {claim.subject for claim in claims if _is_at_here(claim)}
    parts = {edge.references[1] for edge in edges if edge.text == POSSESSION}
    candidates = [r for edge in edges for r in _find_anchors(edge, edge.subject in indicated)]
    candidates += _find_unplaced_objects(claims, graph)
    excluded = {HERE, announced, *prompt_ids, *placed, *parts, *indicated}
    implied = (Claim(EDGE, r, "at", HERE) for r in dict.fromkeys(candidates) if r not in excluded)
    return [*completed, *implied]


def _is_at_here(claim: Claim) -> bool:
    return claim.operator == EDGE and claim.target == HERE


def _find_anchors(edge: Claim, is_subject_here: bool) -> tuple[NodeReference, ...]:
    """Return the endpoints of `edge` that are in the current room, unless they have a holder."""
    if edge.text.startswith("belong ") and edge.text != "belong to":
        return edge.references[1:]
    if edge.text.split()[-1] in ("in", "to", "from") and not is_invalidated_by_move(edge.text):
        is_holder_here = is_subject_here and is_containment_predicate(edge.text)
        return edge.references[1:] if is_holder_here else ()
    return edge.references if is_spatial_predicate(edge.text) and edge.text != "at" else ()


def _find_unplaced_objects(claims: Sequence[Claim], graph: SceneGraph) -> list[NodeReference]:
    """Return the new objects that only get attributes or parts, except a group's member."""
    if any(RELATIVE_COUNT_PATTERN.fullmatch(claim.text) for claim in claims):
        return []
    linked = {
        reference
        for claim in claims
        if claim.operator in DESTRUCTIVE_OPERATORS or (claim.target and claim.text != POSSESSION)
        for reference in claim.references
    }
    return [
        subject
        for subject in (claim.subject for claim in claims if claim.subject not in linked)
        if classify_name(subject.name) is False
        and all(node.name != subject.name for node in graph.find_nodes_by_head_word(subject.name))
    ]
