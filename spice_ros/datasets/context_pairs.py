"""Build context pairs from FACTUAL: a caption, and a context graph with some of its facts."""

import random
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from spice_ros.datasets.dialogues import Dialogue, Turn
from spice_ros.datasets.factual import Caption, sample_subgraph
from spice_ros.datasets.splits import assign_split
from spice_ros.graph.morphology import get_head_word
from spice_ros.graph.operations import AddEdge, AddNode
from spice_ros.graph.scene_graph import SceneGraph

MAX_OTHER_CAPTIONS = 4


def build_caption_pairs(
    captions: Sequence[Caption], image_paths: Mapping[str, Path]
) -> Iterator[tuple[str, Dialogue]]:
    """Yield (image id, pair) for each caption, shuffled, with those that have an image first."""
    by_image, by_split = defaultdict(list), defaultdict(list)
    for caption in captions:
        by_image[caption.image_id].append(caption)
        by_split[assign_split(caption.image_id)].append(caption)
    shuffled = random.Random(0).sample(captions, len(captions))
    for caption in sorted(shuffled, key=lambda caption: caption.image_id not in image_paths):
        image_id, rng, after = caption.image_id, random.Random(caption.id), caption.build_graph()
        context = sample_subgraph(after, rng)
        same_split = rng.choices(by_split[assign_split(image_id)], k=MAX_OTHER_CAPTIONS)
        others = [other for other in by_image[image_id] + same_split if other != caption]
        for other in others[: rng.randint(0, MAX_OTHER_CAPTIONS)]:
            other_graph = other.build_graph()
            # Coreference across captions is unknown, so skip one that shares a head word.
            if _collect_head_words(other_graph).isdisjoint(_collect_head_words(after)):
                id_offset = after.next_id - 1
                add_disjoint_graph(context, other_graph, id_offset)
                add_disjoint_graph(after, other_graph, id_offset)
        turn = Turn(caption.text, image=image_paths.get(image_id), graph=after)
        yield image_id, Dialogue(caption.id, context, (turn,))


def add_disjoint_graph(graph: SceneGraph, other: SceneGraph, id_offset: int) -> None:
    """Add the nodes and edges of `other` to `graph`, with `id_offset` added to each node id."""
    graph.apply(AddNode(node.id + id_offset, node.name, node.attributes) for node in other.nodes)
    graph.apply(AddEdge(a + id_offset, predicate, b + id_offset) for a, predicate, b in other.edges)


def _collect_head_words(graph: SceneGraph) -> set[str]:
    return {get_head_word(node.name) for node in graph.nodes}
