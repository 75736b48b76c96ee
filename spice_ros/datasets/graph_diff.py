"""Convert the difference between two graphs to the claims that the model should output."""

import re
from collections.abc import Iterable, Iterator, Mapping

from spice_ros.graph.morphology import get_head_word, stem_word
from spice_ros.graph.predicates import is_spatial_predicate
from spice_ros.graph.scene_graph import Edge, Node, SceneGraph
from spice_ros.parser import notation
from spice_ros.parser.context_selection import assign_references
from spice_ros.parser.notation import Claim, NodeReference, normalize_term
from spice_ros.parser.resolution import find_edges_invalidated_by_move


def convert_graph_diff_to_claims(
    before: SceneGraph, after: SceneGraph, text: str
) -> tuple[list[Claim], dict[NodeReference, int]]:
    """Return the claims in the word order of `text`, and the node id of each reference in them.

    Nodes with the same name are numbered in the order of their ids.
    """
    builder = _ClaimBuilder(before, after, text)
    claims = list(builder.generate_claims())
    return claims, {ref: builder.node_ids[ref] for claim in claims for ref in claim.references}


def renumber_claims(
    claims: Iterable[Claim], mapping: Mapping[NodeReference, NodeReference]
) -> list[Claim]:
    return [
        Claim(operator, mapping.get(subject, subject), text, target and mapping.get(target, target))
        for operator, subject, text, target in claims
    ]


def _diff_edges(before: SceneGraph, after: SceneGraph) -> tuple[list[Edge], list[Edge], set[int]]:
    """Return the added edges, the removed edges and the ids of the moved nodes.

    A node has moved if it gains a spatial edge and loses every edge that a move invalidates.
    Edge removals that a move or a node removal implies are omitted.
    """
    added = [edge for edge in after.edges if not before.has_edge(*edge)]
    removed = [edge for edge in before.edges if not after.has_edge(*edge)]
    removed = [edge for edge in removed if edge.source in after and edge.target in after]
    moved_ids, implied = set(), set[Edge]()
    for source, predicate, _ in added:
        if source in before and is_spatial_predicate(predicate):
            invalidated = set(find_edges_invalidated_by_move(source, before))
            if invalidated and invalidated.issubset(removed):
                moved_ids.add(source)
                implied |= invalidated
    return added, [edge for edge in removed if edge not in implied], moved_ids


class _ClaimBuilder:
    """Generates one statement for each changed node. An instance can be used only once."""

    def __init__(self, before: SceneGraph, after: SceneGraph, text: str) -> None:
        self._before, self._after = before, after
        new_nodes = [node for node in after.nodes if node.id not in before]
        self.node_ids = assign_references(before.nodes + new_nodes)
        self._words = [stem_word(word) for word in re.findall(r"[\w-]+", text.lower())]
        self._refs = {node_id: reference for reference, node_id in self.node_ids.items()}
        self._added, self._removed, self._moved_ids = _diff_edges(before, after)
        # A node's attribute claims are emitted once, in the first statement that mentions it.
        self._pending_attributes = {node.id: self._diff_attributes(node) for node in after.nodes}

    def generate_claims(self) -> Iterator[Claim]:
        edges = self._added + self._removed
        target_only_ids = {edge.target for edge in edges} - {edge.source for edge in edges}
        for node_id in sorted(self._refs, key=self._find_node_position):
            is_target_only = node_id in target_only_ids
            statement = list(self._generate_statement(node_id, is_target_only))
            if statement or not (is_target_only or node_id in self._before):
                yield Claim(notation.MENTION, self._refs[node_id])
                yield from statement

    def _generate_statement(self, node_id: int, is_target_only: bool) -> Iterator[Claim]:
        subject = self._refs[node_id]
        if node_id not in self._after:
            yield Claim(notation.REMOVED, subject)
        elif node_id in self._before and self._before[node_id].name != self._after[node_id].name:
            yield Claim(notation.RENAMED, subject, normalize_term(self._after[node_id].name))
        if not is_target_only:
            yield from self._pending_attributes.pop(node_id, [])
        yield from self._generate_edges(notation.EDGE, self._added, node_id)
        yield from self._generate_edges(notation.NOT_EDGE, self._removed, node_id)
        if node_id in self._moved_ids:
            yield Claim(notation.MOVED, subject)

    def _generate_edges(self, operator: str, edges: list[Edge], source: int) -> Iterator[Claim]:
        outgoing = [edge for edge in edges if edge.source == source]
        outgoing.sort(key=lambda edge: self._find_node_position(edge.target))
        for _, predicate, target in outgoing:
            yield Claim(operator, self._refs[source], normalize_term(predicate), self._refs[target])
            yield from self._pending_attributes.pop(target, [])

    def _diff_attributes(self, node: Node) -> list[Claim]:
        old = self._before[node.id].attributes if node.id in self._before else ()
        changes = [(notation.ATTRIBUTE, term) for term in node.attributes if term not in old]
        changes += [(notation.NOT_ATTRIBUTE, term) for term in old if term not in node.attributes]
        claims = [Claim(op, self._refs[node.id], normalize_term(term)) for op, term in changes]
        return sorted(claims, key=lambda claim: (claim.operator, self._find_position(claim.text)))

    def _find_position(self, term: str) -> int:
        """Return the index of the head word of `term` in the text; the word count if absent."""
        head_word = get_head_word(term)
        return self._words.index(head_word) if head_word in self._words else len(self._words)

    def _find_node_position(self, node_id: int) -> int:
        position = self._find_position(self._refs[node_id].name)
        # An existing node that the text does not name is a pronoun, which usually comes first.
        return -1 if position == len(self._words) and node_id in self._before else position
