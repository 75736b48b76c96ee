"""Store queries: the matching nodes, their spatial relations and the provenance of their facts."""

import sqlite3
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial, reduce
from typing import Any

from spice_ros.errors import SpiceError
from spice_ros.graph import search, tables
from spice_ros.graph.evidence import find_evidence
from spice_ros.graph.facts import Fact
from spice_ros.graph.name_matching import match_attribute, split_words
from spice_ros.graph.places import Place, find_place_chain
from spice_ros.graph.reading import MAX_TERM_LENGTH
from spice_ros.graph.relation_matching import match_relation
from spice_ros.graph.scene_graph import Edge, Node, SceneGraph
from spice_ros.graph.store import Store
from spice_ros.graph.update import Provenance

__all__ = ["DEFAULT_LIMIT", "Evidence", "Match", "MatchBuilder", "Place", "QueryResult", "query"]

DEFAULT_LIMIT = 20


@dataclass(frozen=True)
class Evidence:
    """A fact as text ("mug", "mug is red", "mug in sink"), and its latest statement."""

    fact: str
    source: Provenance


@dataclass(frozen=True)
class Match:
    """A node that satisfies a query.

    Attributes:
        node: The node.
        places: Its chain of places, innermost first.
        evidence: The provenance of its name, attributes, outgoing edges and places.
    """

    node: Node
    places: tuple[Place, ...]
    evidence: tuple[Evidence, ...]

    def to_json(self) -> dict[str, Any]:
        return {
            **self.node.to_json(),
            "places": [
                {"source": place.source, "predicate": place.predicate, **place.node.to_json()}
                for place in self.places
            ],
            "evidence": [{"fact": item.fact, **item.source._asdict()} for item in self.evidence],
        }


@dataclass(frozen=True)
class QueryResult:
    revision: int
    total: int  # The number of matching nodes; `matches` is truncated to the limit.
    matches: tuple[Match, ...]  # Highest node ID first.

    def to_json(self) -> dict[str, Any]:
        matches = [match.to_json() for match in self.matches]
        return {"revision": self.revision, "total": self.total, "matches": matches}


def query(
    store: Store,
    text: str = "",
    *,
    name: str = "",
    attributes: Sequence[str] = (),
    predicate: str = "",
    target: str = "",
    limit: int = DEFAULT_LIMIT,
) -> QueryResult:
    """Find the nodes that satisfy all the given conditions.

    Args:
        store: The store to search.
        text: A phrase such as "red things on the table".
        name: A noun phrase for the node.
        attributes: Attributes that the node must have.
        predicate: A relation that the node must have; any relation if only `target` is given.
        target: A phrase for the other node of that relation.
        limit: The maximum number of matches.

    Returns:
        The matches, highest node ID first, and their total count before `limit`.

    Raises:
        SpiceError: A condition exceeds 200 characters, `limit` is below 1, or the read failed.
    """
    if max(map(len, (text, name, " ".join(attributes), predicate, target))) > MAX_TERM_LENGTH:
        raise SpiceError(f"each query condition is limited to {MAX_TERM_LENGTH} characters")
    if limit < 1:
        raise SpiceError(f"limit must be at least 1, not {limit}")
    with store.begin_read_transaction() as db:
        graph = store.graph
        id_sets = [search.find_nodes_by_phrase(graph, phrase) for phrase in (text, name) if phrase]
        id_sets += [
            match_attribute(graph, split_words(item)) for item in attributes if item.strip()
        ]
        if predicate or target:
            targets = search.find_nodes_by_phrase(graph, target) if target else None
            id_sets.append(match_relation(graph, None, predicate, targets))
        node_ids = reduce(set.intersection, id_sets) if id_sets else graph.ids
        matches = map(MatchBuilder(db, graph).build_match, sorted(node_ids, reverse=True)[:limit])
        return QueryResult(store.revision, len(node_ids), tuple(matches))


class MatchBuilder:
    """Builds matches within one read transaction, reading each fact's evidence once."""

    def __init__(self, db: sqlite3.Connection, graph: SceneGraph) -> None:
        self._db, self._graph = db, graph
        self.find_evidence = cache(partial(find_evidence, db))

    def build_match(self, node_id: int) -> Match:
        places = find_place_chain(self._graph, node_id)
        facts = [*tables.select_current_facts(self._db, node_id)]
        facts += [convert_edge_to_fact(place.edge) for place in places if place.edge]
        evidence = (
            Evidence(_format_fact(self._graph, fact), source)
            for fact in dict.fromkeys(facts)
            if (source := self.find_evidence(fact))
        )
        return Match(self._graph[node_id], tuple(places), tuple(evidence))


def convert_edge_to_fact(edge: Edge) -> Fact:
    return Fact(edge.source, "edge", edge.predicate, edge.target)


def _format_fact(graph: SceneGraph, fact: Fact) -> str:
    name = graph[fact.node].name
    if fact.kind == "edge":
        return f"{name} {fact.value} {graph[fact.target].name}"
    return f"{name} is {fact.value}" if fact.kind == "attribute" else name
