import random
import tracemalloc

import networkx as nx
import pytest
from graph_samples import generate_operations

from spice_ros.graph import operations as ops
from spice_ros.graph.scene_graph import OperationError, SceneGraph
from spice_ros.graph.search import find_nodes_by_phrase


def generate_graph(rng, update_count):
    graph = SceneGraph()
    for _ in range(update_count):
        graph.apply(generate_operations(rng, graph))
    return graph


def capture_state(graph):
    """Return an independent copy of everything that a caller can read from `graph`."""
    node_ids = range(graph.next_id + 1)
    return {
        "nodes": (graph.nodes, graph.ids, len(graph), [node_id in graph for node_id in node_ids]),
        "edges": graph.edges,
        "adjacency": [(graph.edges_from(node_id), graph.edges_to(node_id)) for node_id in node_ids],
        "index": graph.index.copy(),
        "index_sizes": [len(table) for table in vars(graph.index).values()],
        "next_id": graph.next_id,
        "head_word": graph.find_nodes_by_head_word("cup"),
        "search": set(find_nodes_by_phrase(graph, "red things on the cup")),
    }


@pytest.mark.parametrize("seed", range(40))
def test_preview_equals_copy_and_apply_without_mutating_base(seed):
    rng = random.Random(seed)
    base = generate_graph(rng, seed)
    base_state, expected, operations = capture_state(base), base.copy(), []
    nested = base
    for _ in range(12):
        batch = generate_operations(rng, expected)
        inverse = expected.apply(batch)
        if rng.random() < 0.3:  # Reinsert deleted keys.
            expected.apply(inverse)
            batch = (*batch, *inverse)
        operations += batch
        preview = base.preview(operations)
        nested = nested.preview(batch)
        for actual in (preview, preview.copy(), nested):
            assert capture_state(actual) == capture_state(expected)
        assert capture_state(base) == base_state


def test_preview_with_invalid_operation_does_not_mutate_base():
    base = generate_graph(random.Random(0), 20)
    base_state = capture_state(base)
    with pytest.raises(OperationError, match="no node 999"):
        base.preview([ops.RemoveNode(min(base.ids)), ops.RemoveNode(999)])
    assert capture_state(base) == base_state


def test_preview_allocation_is_independent_of_graph_size():
    def measure_peak_bytes(node_count):
        graph = SceneGraph()
        graph.apply(ops.AddNode(node_id, f"part{node_id}") for node_id in range(node_count))
        graph.apply(ops.AddEdge(node_id, "on", node_id - 1) for node_id in range(1, node_count))
        operations = [ops.RemoveNode(5), ops.AddAttribute(1, "red"), ops.AddEdge(1, "on", 3)]
        tracemalloc.start()
        try:
            graph.preview(operations)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert measure_peak_bytes(10_000) < 2 * measure_peak_bytes(10)


@pytest.mark.parametrize("seed", range(5))
def test_edge_order_matches_networkx(seed):
    """The bundled checkpoint was trained on prompts that had networkx's edge order."""
    rng, graph, expected = random.Random(seed), SceneGraph(), nx.MultiDiGraph()
    graph.apply(ops.AddNode(node_id, "cup") for node_id in range(4))
    expected.add_nodes_from(range(4))
    for _ in range(200):
        source, predicate, target = rng.randrange(4), rng.choice("abc"), rng.randrange(4)
        if graph.has_edge(source, predicate, target):
            graph.apply([ops.RemoveEdge(source, predicate, target)])
            expected.remove_edge(source, target, predicate)
        else:
            graph.apply([ops.AddEdge(source, predicate, target)])
            expected.add_edge(source, target, predicate)
        actual_edges = graph.edges_from(source) + graph.edges_to(target)
        assert [(edge.source, edge.target, edge.predicate) for edge in actual_edges] == [
            *expected.out_edges(source, keys=True),
            *expected.in_edges(target, keys=True),
        ]
