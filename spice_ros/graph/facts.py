"""A graph as a set of facts: the unit that the store persists and attributes to a revision."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from dataclasses import asdict
from typing import Literal, NamedTuple

from spice_ros.graph import operations as ops
from spice_ros.graph.predicates import HOLDING_VERBS, is_containment_predicate
from spice_ros.graph.scene_graph import Node, SceneGraph


class Fact(NamedTuple):
    node: int
    kind: Literal["name", "attribute", "edge", "location", "is_room", "is_locked", "pose", "alias"]
    value: str  # The name, attribute, predicate or alias; a location or pose as JSON; else empty.
    target: int = 0  # The target node of an edge.

    @property
    def node_ids(self) -> tuple[int, ...]:
        return (self.node, self.target) if self.kind == "edge" else (self.node,)


def get_held_id(fact: Fact) -> int | None:
    """Return the node that `fact` puts in, on or under a holder, or None for any other fact."""
    if fact.kind != "edge":
        return None
    if fact.value in HOLDING_VERBS:
        return fact.target
    return fact.node if is_containment_predicate(fact.value) else None


def build_graph(facts: Iterable[Fact]) -> SceneGraph:
    graph = SceneGraph()
    graph.apply(_generate_operations(facts, (), lambda _: ()))
    return graph


def build_operations(
    added: Set[Fact], removed: Set[Fact], get_aliases: Callable[[int], Iterable[str]]
) -> tuple[ops.Operation, ...]:
    """Convert a difference between two sets of facts to operations.

    Args:
        added: The facts to add. A name creates its node, unless `removed` has that node's name.
        removed: The facts to remove. A name that is not replaced removes its node.
        get_aliases: Returns a node's aliases before the change.
    """
    return tuple(_generate_operations(sorted(added), sorted(removed), get_aliases))


def _generate_operations(
    added: Iterable[Fact], removed: Sequence[Fact], get_aliases: Callable[[int], Iterable[str]]
) -> Iterator[ops.Operation]:
    names: dict[int, str] = {}
    attributes: dict[int, list[str]] = defaultdict(list)
    other_facts = []
    for fact in added:
        node_id, kind, value, _ = fact
        if kind == "name":
            names[node_id] = value
        elif kind == "attribute":
            attributes[node_id].append(value)
        else:
            other_facts.append(fact)
    unnamed_ids = {fact.node for fact in removed if fact.kind == "name"}
    deleted_ids = unnamed_ids - names.keys()
    aliases: dict[int, set[str]] = {}

    def convert_facts(facts: Iterable[Fact], is_added: bool) -> Iterator[ops.Operation]:
        for node_id, kind, value, target in facts:
            if kind == "edge":
                yield (ops.AddEdge if is_added else ops.RemoveEdge)(node_id, value, target)
            elif node_id in deleted_ids or kind == "name":
                continue
            elif kind == "attribute":
                yield (ops.AddAttribute if is_added else ops.RemoveAttribute)(node_id, value)
            elif kind == "location":
                location = ops.decode_location(json.loads(value)) if is_added else None
                yield ops.SetLocation(node_id, location)
            elif kind == "pose":
                pose = ops.decode_pose(json.loads(value)) if is_added else None
                yield ops.SetProperty(node_id, "pose", pose)
            elif kind == "alias":
                if node_id not in aliases:
                    aliases[node_id] = set(get_aliases(node_id))
                (aliases[node_id].add if is_added else aliases[node_id].discard)(value)
            else:
                yield ops.SetProperty(node_id, kind, is_added)

    yield from convert_facts(removed, False)
    yield from map(ops.RemoveNode, sorted(deleted_ids))
    for node_id, name in names.items():
        if node_id in unnamed_ids:
            yield ops.RenameNode(node_id, name)
        else:
            yield ops.AddNode(node_id, name, tuple(attributes.pop(node_id, ())))
    for node_id, values in attributes.items():
        yield from (ops.AddAttribute(node_id, value) for value in values)
    yield from convert_facts(other_facts, True)
    for node_id, terms in aliases.items():
        yield ops.SetProperty(node_id, "aliases", tuple(sorted(terms)))


def build_snapshot_operations(graph: SceneGraph) -> list[ops.Operation]:
    """Return the operations that turn an empty graph into `graph`."""
    return [
        *(operation for node in graph.nodes for operation in node.build_operations()),
        *(ops.AddEdge(*edge) for edge in graph.edges),
    ]


def compute_fact_diff(
    graph: SceneGraph, inverse: Sequence[ops.Operation]
) -> tuple[set[Fact], set[Fact]]:
    """Return the facts added to and removed from `graph` by the change that `inverse` reverts.

    Only the nodes and edges in `inverse` are read, so the cost is independent of the graph's size.
    """
    old_edges: dict[Fact, bool] = {}
    node_operations: list[ops.Operation] = []
    for operation in inverse:
        if isinstance(operation, ops.AddEdge | ops.RemoveEdge):
            edge = Fact(operation.source, "edge", operation.predicate, operation.target)
            old_edges[edge] = isinstance(operation, ops.AddEdge)
        else:
            node_operations.append(operation)

    node_ids = {operation.node_ids[0] for operation in node_operations}
    after = set(generate_node_facts(graph[node_id] for node_id in node_ids if node_id in graph))
    previous_graph = build_graph(after)
    previous_graph.apply(node_operations)
    before = set(generate_node_facts(previous_graph.nodes))

    before.update(edge for edge, existed in old_edges.items() if existed)
    after.update(edge for edge in old_edges if graph.has_edge(edge.node, edge.value, edge.target))
    return after - before, before - after


def generate_node_facts(nodes: Iterable[Node]) -> Iterator[Fact]:
    for node in nodes:
        yield Fact(node.id, "name", node.name)
        yield from (Fact(node.id, "attribute", attribute) for attribute in node.attributes)
        if node.location:
            yield Fact(node.id, "location", json.dumps(asdict(node.location)))
        if node.is_room:
            yield Fact(node.id, "is_room", "")
        if node.is_locked:
            yield Fact(node.id, "is_locked", "")
        if node.pose:
            yield Fact(node.id, "pose", json.dumps(asdict(node.pose)))
        yield from (Fact(node.id, "alias", alias) for alias in node.aliases)
