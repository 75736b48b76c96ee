"""The in-memory scene graph."""

import math
from collections.abc import Iterable, Mapping, MutableMapping
from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple

from spice_ros.errors import SpiceError
from spice_ros.graph import operations as ops
from spice_ros.graph.index import GraphIndex
from spice_ros.graph.morphology import get_head_word
from spice_ros.graph.overlay import Overlay


class OperationError(SpiceError):
    """An operation is invalid for the graph that it is applied to."""


@dataclass(frozen=True)
class Node:
    """An object in the scene.

    Attributes:
        id: Unique in a store; never reused for another object.
        name: A lowercase noun phrase.
        attributes: Sorted, without duplicates.
        location: The latest detection or a surveyed point, or None.
        is_room: Whether the node was announced or imported as a room.
        is_locked: Whether speech, text and the detector are barred from changing the node.
        pose: The robot's pose when the node was shown to it, or a surveyed pose, or None.
        aliases: Other names of the node. Sorted, without duplicates.
    """

    id: int
    name: str
    attributes: tuple[str, ...] = ()
    location: ops.Location | None = None
    is_room: bool = False
    is_locked: bool = False
    pose: ops.Pose | None = None
    aliases: tuple[str, ...] = ()

    @property
    def properties(self) -> dict[ops.PropertyKey, Any]:
        """The values of the properties that are set."""
        return {key: value for key in ops.PROPERTY_KEYS if (value := getattr(self, key))}

    def to_json(self) -> dict[str, Any]:
        data = {"id": self.id, "name": self.name, "attributes": list(self.attributes)}
        if location := self.location:
            point = {"point": location.point, "point_frame_id": location.point_frame_id}
            is_surveyed = location.point and location.point_frame_id and not location.has_box
            data.update(point if is_surveyed else asdict(location))
        data.update({key: True for key in ("is_room", "is_locked") if getattr(self, key)})
        if self.pose:
            data["pose"] = asdict(self.pose)
        if self.aliases:
            data["aliases"] = list(self.aliases)
        return data

    def build_operations(self) -> list[ops.Operation]:
        """Return the operations that create this node."""
        return [
            ops.AddNode(self.id, self.name, self.attributes),
            *([ops.SetLocation(self.id, self.location)] if self.location else []),
            *(ops.SetProperty(self.id, key, value) for key, value in self.properties.items()),
        ]


class Edge(NamedTuple):
    """A relation, named by `predicate`, from the node ID `source` to the node ID `target`."""

    source: int
    predicate: str
    target: int


# The edges of each node, by neighbor, in insertion order. The parser's prompt depends on the order.
_Adjacency = MutableMapping[int, MutableMapping[int, tuple[Edge, ...]]]


@dataclass
class _Terms:
    """A node's name and attributes during one `apply`, which reindexes the node only once."""

    name: str
    attributes: set[str]

    def apply_operation(self, operation: ops.Operation) -> list[ops.Operation]:
        """Apply `operation`, and return its inverse."""
        match operation:
            case ops.AddAttribute(node_id, attribute) if attribute not in self.attributes:
                self.attributes.add(attribute)
                return [ops.RemoveAttribute(node_id, attribute)]
            case ops.RemoveAttribute(node_id, attribute) if attribute in self.attributes:
                self.attributes.remove(attribute)
                return [ops.AddAttribute(node_id, attribute)]
            case ops.RenameNode(node_id, name) if name != self.name:
                old_name, self.name = self.name, name
                return [ops.RenameNode(node_id, old_name)]
        return []


_PendingTerms = dict[int, _Terms]


class SceneGraph:
    """A directed multigraph of `Node` and `Edge` values. Only `apply` mutates it."""

    def __init__(self) -> None:
        self._nodes: MutableMapping[int, Node] = {}
        self._outgoing: _Adjacency = {}
        self._incoming: _Adjacency = {}
        self.index = GraphIndex()
        self.next_id = 1  # Never decreases, so that IDs are not reused.

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "SceneGraph":
        """Build a graph from trusted `to_json` output, without its locations."""
        graph = cls()
        for node in data["nodes"]:
            graph.apply([ops.AddNode(node["id"], node["name"], tuple(node.get("attributes", ())))])
            graph.apply(
                ops.decode_operation(ops.SetProperty(node["id"], key, node[key]).to_json())
                for key in ops.PROPERTY_KEYS
                if node.get(key)
            )
        for edge in data["edges"]:
            graph.apply([ops.AddEdge(edge["source"], edge["predicate"], edge["target"])])
        return graph

    def to_json(self) -> dict[str, Any]:
        """Serialize the graph.

        Returns:
            `{"nodes": [...], "edges": [...]}`, as in dialogue files.
        """
        return {
            "nodes": [node.to_json() for node in self.nodes],
            "edges": [edge._asdict() for edge in self.edges],
        }

    def copy(self) -> "SceneGraph":
        graph = SceneGraph()
        graph._nodes = dict(self._nodes)
        graph._outgoing = {key: dict(table) for key, table in self._outgoing.items()}
        graph._incoming = {key: dict(table) for key, table in self._incoming.items()}
        graph.index, graph.next_id = self.index.copy(), self.next_id
        return graph

    def preview(self, operations: Iterable[ops.Operation]) -> "SceneGraph":
        """Return a copy-on-write view with `operations` applied. This graph is not mutated.

        Only the index entries that the operations modify are copied. The view reads everything else
        from this graph, so it is valid only while this graph is unchanged.

        Raises:
            OperationError: An operation is invalid, as for `apply`.
        """
        view = SceneGraph()
        view._nodes = Overlay(self._nodes)
        view._outgoing, view._incoming = Overlay(self._outgoing), Overlay(self._incoming)
        view.index, view.next_id = self.index.create_overlay(), self.next_id
        view.apply(operations)
        return view

    def __len__(self) -> int:
        return len(self._nodes)

    def __contains__(self, node_id: int) -> bool:
        return node_id in self._nodes

    def __getitem__(self, node_id: int) -> Node:
        """Look up a node.

        Args:
            node_id: The node's ID.

        Returns:
            The node.

        Raises:
            OperationError: The graph has no such node.
        """
        if node_id not in self._nodes:
            raise OperationError(f"there is no node {node_id}")
        return self._nodes[node_id]

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, SceneGraph):
            return NotImplemented
        return self.nodes == other.nodes and self.edges == other.edges

    @property
    def ids(self) -> set[int]:
        return set(self._nodes)

    @property
    def nodes(self) -> list[Node]:
        """All nodes, sorted by ID."""
        return [self._nodes[node_id] for node_id in sorted(self._nodes)]

    @property
    def edges(self) -> list[Edge]:
        """All edges, sorted."""
        return sorted(edge for node_id in self._outgoing for edge in self.edges_from(node_id))

    def edges_from(self, node_id: int) -> list[Edge]:
        """List a node's outgoing edges.

        Args:
            node_id: The ID of the source node.

        Returns:
            The edges in insertion order, grouped by target. Empty for an unknown ID.
        """
        return [edge for edges in self._outgoing.get(node_id, {}).values() for edge in edges]

    def edges_to(self, node_id: int) -> list[Edge]:
        """List a node's incoming edges.

        Args:
            node_id: The ID of the target node.

        Returns:
            The edges in insertion order, grouped by source. Empty for an unknown ID.
        """
        return [edge for edges in self._incoming.get(node_id, {}).values() for edge in edges]

    def has_edge(self, source: int, predicate: str, target: int) -> bool:
        return source in self.index.edge_sources.get(predicate, {}).get(target, ())

    def find_nodes_by_head_word(self, name: str) -> list[Node]:
        """Return the nodes whose name has the same head word as `name`, sorted by ID."""
        node_ids = self.index.by_head_word.get(get_head_word(name), ())
        return [self[node_id] for node_id in sorted(node_ids)]

    def find_nodes_by_property(self, key: ops.PropertyKey) -> list[Node]:
        """Return the nodes on which the property `key`, such as "is_room", is set, sorted by ID."""
        return [self[node_id] for node_id in sorted(self.index.by_property.get(key, ()))]

    def apply(self, operations: Iterable[ops.Operation]) -> list[ops.Operation]:
        """Apply `operations` atomically, and return the inverse operations.

        Adding an existing attribute or edge, or removing an absent one, is a no-op.

        Raises:
            OperationError: An operation refers to a missing node, or adds an existing one.
        """
        undo_stack: list[ops.Operation] = []
        next_id = self.next_id
        pending: _PendingTerms = {}
        try:
            try:
                for operation in operations:
                    undo_stack.extend(reversed(self._apply_operation(operation, pending)))
            finally:
                for node_id, terms in pending.items():
                    self._set_terms(node_id, terms.name, terms.attributes)
        except BaseException:
            self.apply(reversed(undo_stack))
            self.next_id = next_id
            raise
        return undo_stack[::-1]

    def _apply_operation(
        self, operation: ops.Operation, pending: _PendingTerms
    ) -> list[ops.Operation]:
        if isinstance(operation, ops.AddNode):
            if operation.id in self:
                raise OperationError(f"there is already a node {operation.id}")
            self._set_terms(operation.id, operation.name, operation.attributes)
            self.next_id = max(self.next_id, operation.id + 1)
            return [ops.RemoveNode(operation.id)]

        node, *_ = (self[node_id] for node_id in operation.node_ids)
        if isinstance(operation, ops.AddAttribute | ops.RemoveAttribute | ops.RenameNode):
            if node.id not in pending:
                pending[node.id] = _Terms(node.name, set(node.attributes))
            return pending[node.id].apply_operation(operation)
        match operation:
            case ops.AddEdge(source, label, target) if not self.has_edge(source, label, target):
                self._add_edge(Edge(source, label, target))
                return [ops.RemoveEdge(source, label, target)]
            case ops.RemoveEdge(source, label, target) if self.has_edge(source, label, target):
                self._remove_edge(Edge(source, label, target))
                return [ops.AddEdge(source, label, target)]
            case ops.SetLocation(_, location) if location != node.location:
                self._nodes[node.id] = replace(node, location=location)
                return [ops.SetLocation(node.id, node.location)]
            case ops.SetProperty(_, key, value):
                return self._set_property(node, key, value)
            case ops.RemoveNode():
                if terms := pending.pop(node.id, None):
                    self._set_terms(node.id, terms.name, terms.attributes)
                return self._remove_node(self[node.id])
        return []

    def _set_terms(self, node_id: int, name: str, attributes: Iterable[str]) -> None:
        """Create or replace a node, keeping its other fields, and update the index."""
        if previous := self._nodes.get(node_id):
            self.index.remove_node(node_id, previous.name, previous.attributes)
        attributes = tuple(sorted(set(attributes)))
        self._nodes[node_id] = (
            replace(previous, name=name, attributes=attributes)
            if previous
            else Node(node_id, name, attributes)
        )
        self.index.add_node(node_id, name, attributes)

    def _set_property(self, node: Node, key: ops.PropertyKey, value: Any) -> list[ops.Operation]:
        if key not in ops.PROPERTY_KEYS:
            raise OperationError(f"{key!r:.50} is not one of {', '.join(ops.PROPERTY_KEYS)}")
        value = value or getattr(Node, key)  # The class attribute is the field's default.
        if key == "aliases":
            value = tuple(sorted(set(value)))
        if (
            key == "pose"
            and value
            and not math.isfinite(sum((*value.position, *value.orientation)))
        ):
            raise OperationError(f"the pose of node {node.id} is not finite: {value}")
        if value == (old_value := getattr(node, key)):
            return []
        self.index.update_property(node.id, key, old_value, value)
        self._nodes[node.id] = replace(node, **{key: value})
        return [ops.SetProperty(node.id, key, old_value)]

    def _remove_node(self, node: Node) -> list[ops.Operation]:
        """Remove `node` and its edges, and return the inverse operations."""
        inverse = node.build_operations()
        for key, value in node.properties.items():
            self.index.update_property(node.id, key, value, ())
        for edge in dict.fromkeys(self.edges_from(node.id) + self.edges_to(node.id)):
            self._remove_edge(edge)
            inverse.append(ops.AddEdge(*edge))
        self.index.remove_node(node.id, node.name, node.attributes)
        for table in (self._nodes, self._outgoing, self._incoming):
            table.pop(node.id, None)
        return inverse

    def _add_edge(self, edge: Edge) -> None:
        self.index.add_edge(*edge)
        targets = self._outgoing.setdefault(edge.source, {})
        sources = self._incoming.setdefault(edge.target, {})
        targets[edge.target] = sources[edge.source] = (*targets.get(edge.target, ()), edge)

    def _remove_edge(self, edge: Edge) -> None:
        self.index.remove_edge(*edge)
        targets = self._outgoing.setdefault(edge.source, {})
        sources = self._incoming.setdefault(edge.target, {})
        if remaining := tuple(other for other in targets[edge.target] if other != edge):
            targets[edge.target] = sources[edge.source] = remaining
        else:
            del targets[edge.target], sources[edge.source]
