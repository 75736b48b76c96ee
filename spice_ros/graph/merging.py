"""Planning the merge of a duplicate node into another node."""

import sqlite3
from dataclasses import dataclass

from spice_ros.graph import evidence, tables
from spice_ros.graph.containment import find_holder_edges, get_neighbor_id, iterate_ancestors
from spice_ros.graph.evidence import Statement
from spice_ros.graph.facts import Fact, build_operations, generate_node_facts
from spice_ros.graph.operations import Operation
from spice_ros.graph.scene_graph import Edge, Node, SceneGraph


@dataclass(frozen=True)
class MergePlan:
    operations: tuple[Operation, ...]
    skipped: tuple[Operation, ...]  # The duplicate's facts that conflict with the kept node's.
    origins: dict[Fact, int]  # The transferred facts, and the revisions that asserted them.
    statements: list[Statement]  # The duplicate's evidence and denials, for the kept node.


def plan_merge(db: sqlite3.Connection, graph: SceneGraph, kept: Node, duplicate: Node) -> MergePlan:
    """Transfer the duplicate's facts. See `mend.merge` for how conflicts are resolved."""

    def transfer_fact(fact: Fact) -> Fact:
        node, target = (kept.id if id_ == duplicate.id else id_ for id_ in (fact.node, fact.target))
        return Fact(node, "alias" if fact.kind == "name" else fact.kind, fact.value, target)

    kept_facts, duplicate_facts = _collect_facts(graph, kept), _collect_facts(graph, duplicate)
    discarded = _resolve_conflicts(db, graph, kept, duplicate, kept_facts | duplicate_facts)
    origins: dict[Fact, int] = {}
    statements: list[Statement] = []
    for fact in sorted(duplicate_facts - discarded):
        new_fact = transfer_fact(fact)
        if new_fact.node == new_fact.target or new_fact == Fact(kept.id, "alias", kept.name):
            continue
        if new_fact not in kept_facts:
            origins |= {new_fact: tables.select_facts(db, tables.IS_CURRENT_FACT, *fact)[fact]}
        source = evidence.find_evidence(db, fact)
        if source and fact.kind in ("attribute", "edge"):
            statements.append(Statement(new_fact, False, source))
    for fact, source in evidence.find_denials(db, duplicate.id).items():
        statements.append(Statement(transfer_fact(fact), True, source))

    skipped = set(map(transfer_fact, discarded & duplicate_facts)) - kept_facts
    return MergePlan(
        build_operations(origins.keys(), discarded | duplicate_facts, lambda _: kept.aliases),
        build_operations(skipped, set(), lambda _: kept.aliases),
        origins,
        statements,
    )


def _collect_facts(graph: SceneGraph, node: Node) -> set[Fact]:
    edges = graph.edges_from(node.id) + graph.edges_to(node.id)
    return {*generate_node_facts([node]), *map(_convert_edge, edges)}


def _convert_edge(edge: Edge) -> Fact:
    return Fact(edge.source, "edge", edge.predicate, edge.target)


def _resolve_conflicts(
    db: sqlite3.Connection, graph: SceneGraph, kept: Node, duplicate: Node, facts: set[Fact]
) -> set[Fact]:
    """Return those of the two nodes' `facts` that must be discarded."""
    discarded: set[Fact] = set()
    preferred, other = kept, duplicate
    if not (_is_within(graph, kept, duplicate) or _is_within(graph, duplicate, kept)):
        if _get_position_time(db, graph, duplicate) > _get_position_time(db, graph, kept):
            preferred, other = duplicate, kept
        preferred_edges = find_holder_edges(graph, preferred.id)
        shared = {(e.predicate, get_neighbor_id(e, preferred.id)) for e in preferred_edges}
        discarded.update(
            _convert_edge(edge)
            for edge in find_holder_edges(graph, other.id)
            if (edge.predicate, get_neighbor_id(edge, other.id)) not in shared
        )
    for kind in ("location", "pose"):
        if getattr(kept, kind) and getattr(duplicate, kind):
            is_outranked = _is_surveyed(other, kind) and not _is_surveyed(preferred, kind)
            node_id = preferred.id if is_outranked else other.id
            if getattr(kept, kind) == getattr(duplicate, kind):
                node_id = duplicate.id
            discarded.update(fact for fact in facts if fact[:2] == (node_id, kind))
    if any(map(str.isdigit, kept.attributes)):
        counts = filter(str.isdigit, duplicate.attributes)
        discarded.update(Fact(duplicate.id, "attribute", count) for count in counts)
    return discarded


def _is_within(graph: SceneGraph, node: Node, other: Node) -> bool:
    """Return whether each holder of `other` contains `node`, so that both positions can be true."""
    holder_ids = {get_neighbor_id(edge, other.id) for edge in find_holder_edges(graph, other.id)}
    return holder_ids <= {node.id, *iterate_ancestors(graph, node.id)}


def _get_position_time(db: sqlite3.Connection, graph: SceneGraph, node: Node) -> float:
    edges = map(_convert_edge, find_holder_edges(graph, node.id))
    return max(source.time for edge in edges if (source := evidence.find_evidence(db, edge)))


def _is_surveyed(node: Node, kind: str) -> bool:
    if kind == "pose":
        return bool(node.pose and node.pose.is_surveyed)
    return bool(node.location and not node.location.has_box)
