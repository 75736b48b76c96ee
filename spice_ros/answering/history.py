"""Lookups in the store's history: a node's earlier places, and removed nodes."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from spice_ros.graph import evidence, lexicon, tables
from spice_ros.graph import operations as ops
from spice_ros.graph.containment import find_possessor_edges, get_neighbor_id
from spice_ros.graph.morphology import get_head_word
from spice_ros.graph.places import Place, find_place_chain
from spice_ros.graph.predicates import is_containment_predicate, is_spatial_predicate
from spice_ros.graph.scene_graph import Edge, SceneGraph
from spice_ros.graph.search import NodePattern, match_pattern
from spice_ros.graph.update import Provenance

_MAX_HOLDERS = 64
_MAX_REMOVED_NODES = 1000  # The newest removed nodes that are searched.
_MAX_RESTORED_NODES = 4
_REMOVAL_CAUSES = ("speech", "text", "apply")


class PastChain(NamedTuple):
    chain: list[Place]
    end: Provenance | None  # The update that ended it, or None for the current chain.


class RemovedNode(NamedTuple):
    graph: SceneGraph  # The node and its neighbors, as they were before the removal.
    node_id: int
    source: Provenance


def find_intervals(
    db: sqlite3.Connection, graph: SceneGraph, node_id: int
) -> list[evidence.LocationInterval]:
    """List a node's holder edges, and the last period of each edge to an adjacent node."""
    intervals = evidence.find_location_history(db, node_id)
    for state in ("NOT NULL", "IS NULL"):
        condition = f"node = ? AND kind = 'edge' AND removed {state}"
        for fact, origin in tables.select_facts(db, condition, node_id).items():
            is_adjacent = is_spatial_predicate(fact.value) and not is_containment_predicate(
                fact.value
            )
            if not is_adjacent or fact.target not in graph:
                continue
            edge, end = Edge(node_id, fact.value, fact.target), evidence.find_removal(db, fact)
            if end or graph.has_edge(*edge):
                start = tables.select_provenance(db, [origin])[origin]
                intervals.append(
                    evidence.LocationInterval(edge, graph[fact.target].name, start, end)
                )
    return sorted(intervals, key=lambda interval: interval.start.revision)


def trace_chains(
    db: sqlite3.Connection, graph: SceneGraph, node_id: int
) -> tuple[SceneGraph, Iterator[PastChain]]:
    """Return a graph of the node and its past holders, and the node's chains, newest first.

    The iterator rewinds the returned graph by one revision at each step.
    """
    past = SceneGraph()
    past.apply(graph[node_id].build_operations())
    rewinds: dict[int, list[ops.Operation]] = defaultdict(list)
    sources: dict[int, Provenance] = {}
    queue = [node_id]
    for child_id in queue:
        links = [(edge, "", None, None) for edge in find_possessor_edges(graph, child_id)]
        for edge, name, start, end in (*links, *find_intervals(db, graph, child_id)[::-1]):
            holder_id = get_neighbor_id(edge, child_id)
            if holder_id not in past:
                if len(queue) > _MAX_HOLDERS:
                    continue
                queue.append(holder_id)
                is_current = holder_id in graph
                past.apply(
                    graph[holder_id].build_operations()
                    if is_current
                    else [ops.AddNode(holder_id, name)]
                )
            if start:
                sources[start.revision] = start
                rewinds[start.revision].insert(0, ops.RemoveEdge(*edge))
            if end:
                sources[end.revision] = end
                rewinds[end.revision].append(ops.AddEdge(*edge))
            else:
                past.apply([ops.AddEdge(*edge)])

    def iterate_chains() -> Iterator[PastChain]:
        yield PastChain(find_place_chain(past, node_id), None)
        for revision in sorted(rewinds, reverse=True):
            past.apply(rewinds[revision])
            yield PastChain(find_place_chain(past, node_id), sources[revision])

    return past, iterate_chains()


def find_removed_node(
    db: sqlite3.Connection, graph: SceneGraph, pattern: NodePattern
) -> RemovedNode | None:
    """Return the newest node that matched `pattern` when it was said to be gone, or None."""
    synonyms = lexicon.get_synonyms(lexicon.split_stems(pattern.name))
    heads = {get_head_word(" ".join(words)) for words in ([pattern.name], *synonyms)}
    condition = "kind = 'name' AND removed NOT NULL ORDER BY node DESC LIMIT ?"
    rows = [
        row
        for row in tables.select_rows(db, condition, _MAX_REMOVED_NODES)
        if row.fact.node not in graph and get_head_word(row.fact.value) in heads
    ]
    for row in rows[:_MAX_RESTORED_NODES]:
        source, node_id = evidence.find_removal(db, row.fact), row.fact.node
        if source is None or source.cause not in _REMOVAL_CAUSES:
            continue
        past = SceneGraph()
        past.apply([ops.AddNode(node_id, row.fact.value)])
        facts = tables.select_facts(db, "node = ? AND removed = ?", node_id, source.revision)
        facts |= tables.select_facts(
            db, "kind = 'edge' AND target = ? AND removed = ?", node_id, source.revision
        )
        for fact in facts:
            if fact.kind == "attribute":
                past.apply([ops.AddAttribute(node_id, fact.value)])
            elif fact.kind == "edge" and (other_id := fact.node + fact.target - node_id) in graph:
                past.apply([] if other_id in past else graph[other_id].build_operations())
                past.apply([ops.AddEdge(fact.node, fact.value, fact.target)])
        if node_id in match_pattern(past, pattern):
            return RemovedNode(past, node_id, source)
    return None
