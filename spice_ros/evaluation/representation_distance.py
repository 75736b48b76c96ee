"""Representation edit distance (RED), which compares graphs by the embeddings of their phrases."""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from spice_ros.datasets.sentence_encoder import SimilarityFunction
from spice_ros.evaluation.metrics import EditDistance
from spice_ros.graph.scene_graph import SceneGraph


class _Phrase(NamedTuple):
    attributes: tuple[str, ...]
    text: str

    def __str__(self) -> str:
        return " ".join((*self.attributes, self.text))


def compute_red(
    prior: SceneGraph, predicted: SceneGraph, reference: SceneGraph, similarity: SimilarityFunction
) -> tuple[float | None, float | None]:
    """Return the (hard, soft) distances divided by those of `prior`; None where those are 0."""
    distance = _compute_distance(prior, predicted, reference, similarity)
    prior_distance = _compute_distance(prior, prior, reference, similarity)
    hard, soft = (a / b if b else None for a, b in zip(distance, prior_distance, strict=True))
    return hard, soft


def _compute_distance(
    prior: SceneGraph, predicted: SceneGraph, reference: SceneGraph, similarity: SimilarityFunction
) -> EditDistance:
    def compute_hard_cost(phrase: _Phrase, expected: _Phrase) -> float:
        return 1 - min(max(similarity(str(phrase), str(expected)), 0.0), 1.0)

    def compute_soft_cost(phrase: _Phrase, expected: _Phrase) -> float:
        """Ignore extra attributes: "vibrant blue table" for "blue table" costs 0."""
        shared = tuple(term for term in phrase.attributes if term in expected.attributes)
        return min(compute_hard_cost(p, expected) for p in (phrase, _Phrase(shared, phrase.text)))

    hard = soft = 0.0
    for count_phrases in (_count_node_phrases, _count_edge_phrases):
        actual, expected = count_phrases(predicted), count_phrases(reference)
        unmodified = count_phrases(prior) & actual & expected
        rows, columns = (list((counts - unmodified).elements()) for counts in (actual, expected))
        missing_count = len(columns) - len(rows)
        hard += _compute_assignment_cost(rows, columns, compute_hard_cost) + abs(missing_count)
        soft += _compute_assignment_cost(rows, columns, compute_soft_cost) + max(missing_count, 0)
    return EditDistance(hard, soft)


def _compute_assignment_cost(
    rows: list[_Phrase], columns: list[_Phrase], get_cost: Callable[[_Phrase, _Phrase], float]
) -> float:
    costs = np.reshape([get_cost(a, b) for a in rows for b in columns], (len(rows), len(columns)))
    return float(costs[linear_sum_assignment(costs)].sum())


def _count_node_phrases(graph: SceneGraph) -> Counter[_Phrase]:
    return Counter(_Phrase(node.attributes, node.name) for node in graph.nodes)


def _count_edge_phrases(graph: SceneGraph) -> Counter[_Phrase]:
    texts = (f"{graph[a].name} {predicate} {graph[b].name}" for a, predicate, b in graph.edges)
    return Counter(_Phrase((), text) for text in texts)
