"""Conversion of a question's claims to the matcher's `NodePattern`."""

from collections.abc import Mapping, Sequence

from spice_ros.graph.search import PERSON_WILDCARD, WILDCARD_NOUN, NodePattern, Relation
from spice_ros.parser import notation
from spice_ros.parser.notation import HERE, Claim, NodeReference


def build_pattern(
    claims: Sequence[Claim], pinned_ids: Mapping[NodeReference, int], room_id: int | None
) -> NodePattern:
    """Return the tree of conditions on the first reference in `claims`.

    Each edge is used once, so a cycle ends in a node with no relations. Edges to `here` are
    dropped if `room_id` is None.
    """
    edges = [
        claim for claim in claims if claim.target and (room_id or HERE not in claim.references)
    ]

    def get_terms(reference: NodeReference, operator: str) -> tuple[str, ...]:
        return tuple(c.text for c in claims if (c.operator, c.subject) == (operator, reference))

    def build_node_pattern(reference: NodeReference) -> NodePattern:
        if reference == HERE:
            return NodePattern(HERE.name, node_id=room_id)
        own_edges = [claim for claim in edges if reference in claim.references]
        edges[:] = [claim for claim in edges if claim not in own_edges]
        relations = []
        for claim in own_edges:
            is_inverse = claim.subject != reference
            other = claim.references[0 if is_inverse else 1]
            predicate = "in" if (claim.text, claim.target) == ("at", HERE) else claim.text
            is_negated = claim.operator == notation.NOT_EDGE
            relations.append(Relation(predicate, build_node_pattern(other), is_inverse, is_negated))
        is_person = bool(PERSON_WILDCARD.fullmatch(reference.name))
        is_wildcard = is_person or WILDCARD_NOUN.fullmatch(reference.name)
        return NodePattern(
            "" if is_wildcard else reference.name,
            get_terms(reference, notation.ATTRIBUTE),
            get_terms(reference, notation.NOT_ATTRIBUTE),
            tuple(relations),
            None if is_wildcard else pinned_ids.get(reference),
            is_person,
        )

    return build_node_pattern(claims[0].subject)
