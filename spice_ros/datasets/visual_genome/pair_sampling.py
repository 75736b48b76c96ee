"""Sample context pairs: a subgraph of a scene, and that subgraph with a few more facts."""

import random

from spice_ros.graph.operations import AddAttribute, AddEdge, AddNode
from spice_ros.graph.scene_graph import SceneGraph

ADDED_FACT_COUNTS = (1, 1, 2, 2, 3)  # Means in the paper: 1.3 nodes, 0.9 attributes, 0.6 edges.


def sample_context_pair(scene: SceneGraph, rng: random.Random) -> tuple[SceneGraph, SceneGraph]:
    """Return (context, after). `context` is a random fraction of the facts that are not added."""
    nodes = {node.id: AddNode(node.id, node.name) for node in scene.nodes}
    facts: list[AddAttribute | AddEdge] = [AddEdge(*edge) for edge in scene.edges]
    facts += [AddAttribute(node.id, term) for node in scene.nodes for term in node.attributes]
    described_ids = {node_id for fact in facts for node_id in fact.node_ids}
    candidates = [*facts, *(node for node in nodes.values() if node.id not in described_ids)]
    added = rng.sample(candidates, min(rng.choice(ADDED_FACT_COUNTS), len(candidates)))

    fraction, context = rng.random(), SceneGraph()
    context.apply(node for node in nodes.values() if node not in added and rng.random() < fraction)
    eligible = [fact for fact in facts if fact not in added and set(fact.node_ids) <= context.ids]
    context.apply(fact for fact in eligible if rng.random() < fraction)

    after = context.copy()
    missing_ids = {node_id for fact in added for node_id in fact.node_ids} - context.ids
    after.apply(nodes[node_id] for node_id in sorted(missing_ids))
    after.apply(fact for fact in added if not isinstance(fact, AddNode))
    return context, after
