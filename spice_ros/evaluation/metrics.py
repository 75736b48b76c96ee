"""Graph metrics that are based on string matching. docs/evaluation.md defines them."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from spice_ros.evaluation.graph_matching import NamedFact, NamedNode, find_unmatched_facts
from spice_ros.graph.morphology import strip_plural_suffix
from spice_ros.graph.predicates import canonicalize_predicate
from spice_ros.graph.scene_graph import SceneGraph

ATTRIBUTE_COST = 0.25

Triples = frozenset[tuple[str, ...]]
GraphChange = tuple[SceneGraph, SceneGraph]  # (before, after)


class EditDistance(NamedTuple):
    hard: float  # The cost of missing and extra facts.
    soft: float  # The cost of missing facts.


class ChangeErrors(NamedTuple):
    """Formatted facts, prefixed with "+" for an addition and "-" for a removal."""

    missing: list[str]
    extra: list[str]

    @property
    def total(self) -> int:
        return len(self.missing) + len(self.extra)


def compute_fact_f1(predicted: SceneGraph, reference: SceneGraph) -> float:
    predicted_facts, reference_facts = _normalize_facts(predicted), _normalize_facts(reference)
    extra, missing = find_unmatched_facts(set(predicted_facts), set(reference_facts))
    return 1 - (len(extra) + len(missing)) / max(len(predicted_facts) + len(reference_facts), 1)


def compute_change_errors(predicted: GraphChange, reference: GraphChange) -> ChangeErrors:
    """Return the additions and removals in which `predicted` differs from `reference`.

    Facts from before the change outweigh all changed facts in the node alignment, so changing
    the wrong one of two nodes with the same name is an error.
    """
    predicted_facts, reference_facts = _diff_facts(*predicted), _diff_facts(*reference)
    prior_weight = 1.0 + len([fact for fact in predicted_facts if fact.tag])
    extra, missing = find_unmatched_facts(
        set(predicted_facts), set(reference_facts), lambda fact: 1.0 if fact.tag else prior_weight
    )
    return ChangeErrors(
        sorted(str(reference_facts[fact]) for fact in missing if fact.tag),
        sorted(str(predicted_facts[fact]) for fact in extra if fact.tag),
    )


def is_changed(before: SceneGraph, after: SceneGraph) -> bool:
    return _normalize_facts(before).keys() != _normalize_facts(after).keys()


def compute_ged(predicted: SceneGraph, reference: SceneGraph) -> EditDistance:
    """Return the graph edit distance (GED), with exact string matching."""
    extra, missing = find_unmatched_facts(_get_facts(predicted), _get_facts(reference), _get_cost)
    soft = float(sum(map(_get_cost, missing)))
    return EditDistance(soft + sum(map(_get_cost, extra)), soft)


def convert_to_triples(graph: SceneGraph) -> Triples:
    """Return `graph` in FACTUAL's format, for set match."""
    nodes, edges = graph.nodes, graph.edges
    linked_ids = {node_id for edge in edges for node_id in (edge.source, edge.target)}
    return frozenset(
        [(graph[source].name, predicate, graph[target].name) for source, predicate, target in edges]
        + [(node.name, "is", attribute) for node in nodes for attribute in node.attributes]
        + [(node.name,) for node in nodes if not node.attributes and node.id not in linked_ids]
    )


def normalize_factual_triples(facts: Iterable[tuple[str, ...]]) -> Triples:
    return frozenset(tuple(re.sub(r":\d+$", "", part) for part in fact) for fact in facts)


def normalize_name(name: str) -> str:
    return strip_plural_suffix(name).replace(" ", "")


def _get_facts(graph: SceneGraph) -> set[NamedFact]:
    nodes = {node.id: NamedNode(node.name, node.id) for node in graph.nodes}
    facts = {NamedFact((nodes[n.id],), term) for n in graph.nodes for term in ("", *n.attributes)}
    return facts | {NamedFact((nodes[a], nodes[b]), predicate) for a, predicate, b in graph.edges}


def _get_cost(fact: NamedFact) -> float:
    return ATTRIBUTE_COST if fact.term and len(fact.nodes) == 1 else 1.0


def _normalize_facts(graph: SceneGraph) -> dict[NamedFact, NamedFact]:
    """Map each fact, without spaces, plural suffixes and predicate synonyms, to its original."""
    originals = {}
    for fact in sorted(_get_facts(graph)):
        nodes = [NamedNode(normalize_name(node.name), node.id) for node in fact.nodes]
        term = canonicalize_predicate(fact.term) if len(nodes) == 2 else fact.term
        originals[NamedFact(tuple(nodes), term.replace(" ", ""))] = fact
    return originals


def _diff_facts(before: SceneGraph, after: SceneGraph) -> dict[NamedFact, NamedFact]:
    """Return the facts of `before`, plus the added and removed facts tagged "+" and "-"."""
    old, new = _normalize_facts(before), _normalize_facts(after)
    return old | {
        fact._replace(tag=tag): included[fact]._replace(tag=tag)
        for tag, included, excluded in (("+", new, old), ("-", old, new))
        for fact in included.keys() - excluded.keys()
    }
