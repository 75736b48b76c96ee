"""Read and replace a dialogue's part of a store, at a cost independent of the distractor count."""

from collections import defaultdict
from collections.abc import Iterable

from spice_ros.graph.facts import Fact, build_graph, build_operations, generate_node_facts
from spice_ros.graph.scene_graph import SceneGraph
from spice_ros.graph.store import Store
from spice_ros.graph.update import Cause, Update


class GraphTracker:
    """Records the nodes that updates refer to. All other nodes are unmodified distractors.

    Args:
        store: Initially contains exactly `distractors`.
        distractors: May be empty.
    """

    def __init__(self, store: Store, distractors: SceneGraph) -> None:
        self._store, self._distractors = store, distractors
        self._tracked_ids: set[int] = set()
        store.add_listener(self._record_update)

    def load_graph(self, graph: SceneGraph, cause: Cause = "import") -> None:
        """Commit the update after which the store has `graph` and the original distractors."""
        current = _collect_facts(self._store.graph, self._tracked_ids)
        target = _collect_facts(self._distractors, self._tracked_ids)
        target |= _collect_facts(graph, graph.ids)
        operations = build_operations(target - current, current - target, self._get_aliases)
        self._store.commit_edit(Update(cause, operations), lambda db, update: None)

    def extract_graph(self) -> SceneGraph:
        """Return the graph to score: the dialogue's nodes, and the modified or linked distractors.

        Such a distractor is renamed to "NAME (distractor)", so that it matches no reference node.
        It has only the facts that were added to it, and an attribute for each that was removed.
        """
        current = _collect_facts(self._store.graph, self._tracked_ids)
        original = _collect_facts(self._distractors, self._tracked_ids)
        added, removed = current - original, original - current
        attributes: dict[int, list[str]] = defaultdict(list)
        for node_id, kind, value, target in removed:
            term = f"{value} {self._distractors[target].name}" if kind == "edge" else value or kind
            attributes[node_id].append(f"not {term}")
        node_ids = {node_id for fact in added for node_id in fact.node_ids} | attributes.keys()
        for node_id in filter(self._distractors.__contains__, node_ids):
            graph = self._store.graph if node_id in self._store.graph else self._distractors
            name = graph[node_id].name
            added.discard(Fact(node_id, "name", name))
            added.add(Fact(node_id, "name", f"{name} (distractor)"))
            added.update(Fact(node_id, "attribute", term) for term in attributes[node_id])
        return build_graph(sorted(added))

    def _record_update(self, update: Update) -> None:
        for operation in update.operations:
            self._tracked_ids.update(operation.node_ids)

    def _get_aliases(self, node_id: int) -> tuple[str, ...]:
        return self._store.graph[node_id].aliases if node_id in self._store.graph else ()


def _collect_facts(graph: SceneGraph, node_ids: Iterable[int]) -> set[Fact]:
    """Return the facts and incident edges of those of `node_ids` that are in `graph`."""
    nodes = [graph[node_id] for node_id in node_ids if node_id in graph]
    edges = (edge for n in nodes for edge in graph.edges_from(n.id) + graph.edges_to(n.id))
    return {*generate_node_facts(nodes), *(Fact(a, "edge", verb, b) for a, verb, b in edges)}
