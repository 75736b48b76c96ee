"""Bind the references in a program to existing or new node ids."""

from collections.abc import Sequence

from spice_ros.graph.containment import POSSESSION, find_room
from spice_ros.graph.predicates import HOLDING_VERBS, is_spatial_predicate
from spice_ros.graph.scene_graph import SceneGraph
from spice_ros.parser import notation
from spice_ros.parser.notation import ATTRIBUTE, EDGE, HERE, REMOVED, Claim, NodeReference

NodeIds = dict[NodeReference, int]


def bind_references(
    claims: Sequence[Claim], prompt_ids: NodeIds, graph: SceneGraph, room_id: int | None
) -> tuple[NodeIds, dict[int, str]]:
    """Return the node id of each reference but `here`, and the name for each newly allocated id.

    A name that is not in the prompt refers to an existing node with that name, unless the claims
    put it in the current room, `room_id`, and the existing node is in another; or put it anywhere,
    and several other rooms have such a node.
    """
    absent_references = _find_absent_references(claims)
    local_references = _find_local_references(claims, prompt_ids, graph, room_id)
    placements = (c for c in claims if is_spatial_predicate(c.text) or c.text in HOLDING_VERBS)
    placed_references = {r for c in placements if c.operator == EDGE for r in c.references}
    scope, node_ids = dict(prompt_ids), {}
    new_names: dict[int, str] = {}
    for claim in claims:
        for reference in claim.references:
            if reference == HERE:
                continue
            if reference not in scope:
                existing_ids = _find_nodes_by_name(reference, graph)
                is_ambiguous = len(existing_ids) > 1 and reference in placed_references
                if reference in local_references or (is_ambiguous and room_id is not None):
                    existing_ids = [
                        i for i in existing_ids if find_room(graph, i) in (None, room_id)
                    ]
                if existing_ids:
                    scope[reference] = existing_ids[-1]
                elif reference in absent_references:
                    continue
                else:
                    scope[reference] = graph.next_id + len(new_names)
                    new_names[scope[reference]] = reference.name
            node_ids[reference] = scope[reference]
        if claim.operator == notation.RENAMED and claim.subject in node_ids:
            scope.setdefault(NodeReference(claim.text), node_ids[claim.subject])
            if node_ids[claim.subject] in new_names:
                new_names[node_ids[claim.subject]] = claim.text
    return node_ids, new_names


def _find_absent_references(claims: Sequence[Claim]) -> set[NodeReference]:
    """Return the references that must not create a node: those removed, or only negated."""
    asserted = {r for c in claims if c.operator in (ATTRIBUTE, EDGE) for r in c.references}
    destructive = (claim for claim in claims if claim.operator in notation.DESTRUCTIVE_OPERATORS)
    negated = {reference for claim in destructive for reference in claim.references}
    return (negated - asserted) | {claim.subject for claim in claims if claim.operator == REMOVED}


def _find_local_references(
    claims: Sequence[Claim], prompt_ids: NodeIds, graph: SceneGraph, room_id: int | None
) -> set[NodeReference]:
    """Return the references that the claims link to the current room, and do not move there."""
    if room_id is None and not any(claim.subject == HERE for claim in claims):
        return set()
    local = {r for r, id_ in prompt_ids.items() if room_id in (id_, find_room(graph, id_))} | {HERE}
    links = [
        set(claim.references)
        for claim in claims
        if claim.operator == EDGE
        and (
            is_spatial_predicate(claim.text)
            or claim.text in (POSSESSION, *HOLDING_VERBS)
            or claim.text.startswith("belong ")
        )
    ]
    for _ in links:
        local.update(*(link for link in links if link & local))
    return local - {claim.subject for claim in claims if claim.operator == notation.MOVED}


def _find_nodes_by_name(reference: NodeReference, graph: SceneGraph) -> list[int]:
    """Return the ids of the nodes with exactly this name. A numbered reference matches none."""
    nodes = graph.find_nodes_by_head_word(reference.name) if reference.number == 1 else []
    return [node.id for node in nodes if notation.normalize_term(node.name) == reference.name]
