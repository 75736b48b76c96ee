import itertools
import random

import pytest
from data_samples import apply_change, build_graph

from spice_ros.datasets.sentence_encoder import SentenceEncoder
from spice_ros.evaluation import metrics
from spice_ros.evaluation.representation_distance import compute_red
from spice_ros.evaluation.scores import compute_auroc
from spice_ros.evaluation.word_error import compute_word_error_rate
from spice_ros.graph.operations import AddAttribute, AddEdge, AddNode, RenameNode


def test_fact_f1_matches_worked_example():
    reference = build_graph("cup:red, table", (1, "on", 2))
    predicted = build_graph("table:wooden, cup:red, bowl", (2, "under", 1))
    assert metrics.compute_fact_f1(predicted, reference) == pytest.approx(2 * 3 / (6 + 4))
    assert metrics.compute_fact_f1(build_graph(), reference) == 0
    assert metrics.compute_fact_f1(build_graph(), build_graph()) == 1


def test_fact_f1_normalizes_only_spaces_plurals_and_listed_synonyms():
    reference = build_graph("snowboard:dark blue, wall", (1, "next to", 2))
    predicted = build_graph("snow boards:darkblue, wall", (1, "by", 2))
    assert metrics.compute_fact_f1(predicted, reference) == 1
    assert metrics.compute_ged(predicted, reference) == (4.5, 2.25)
    assert metrics.convert_to_triples(predicted) != metrics.convert_to_triples(reference)
    assert (
        metrics.compute_fact_f1(build_graph("snowboard:dark blue, wall", (1, "at", 2)), reference)
        == 0.75
    )
    assert metrics.compute_fact_f1(build_graph("mug"), build_graph("coffee mug")) == 0


def test_alignment_maps_same_name_nodes_one_to_one():
    reference = build_graph("cup:red, cup:blue, table", (1, "on", 3))
    assert (
        metrics.compute_fact_f1(build_graph("cup:blue, cup:red, table", (2, "on", 3)), reference)
        == 1
    )
    swapped = build_graph("cup:blue, cup:red, table", (1, "on", 3))
    assert metrics.compute_fact_f1(swapped, reference) == pytest.approx(5 / 6)
    assert metrics.compute_ged(swapped, reference) == (1.0, 0.5)  # Attributes cost less than edges.


@pytest.mark.parametrize("seed", range(40))
def test_alignment_equals_exhaustive_search(seed):
    rng = random.Random(seed)

    def sample_graph():
        nodes = ", ".join(f"{rng.choice('aab')}:{rng.choice('xy')}" for _ in range(5))
        edges = [(rng.randint(1, 5), rng.choice("pq"), rng.randint(1, 5)) for _ in range(7)]
        return build_graph(nodes, *edges)

    def count_matched_facts(order):
        mapping = {a: b for a, b in enumerate(order, 1) if predicted[a].name == reference[b].name}
        node_score = sum(
            1 + (predicted[a].attributes == reference[b].attributes) for a, b in mapping.items()
        )
        return node_score + sum(
            (mapping.get(a), p, mapping.get(b)) in reference.edges for a, p, b in predicted.edges
        )

    predicted, reference = sample_graph(), sample_graph()
    max_match_count = max(map(count_matched_facts, itertools.permutations(range(1, 6))))
    fact_count = 20 + len(predicted.edges) + len(reference.edges)
    assert metrics.compute_fact_f1(predicted, reference) == pytest.approx(
        2 * max_match_count / fact_count
    )


def test_change_errors_ignore_errors_of_earlier_turns():
    reference = apply_change(build_graph("cup"), AddAttribute(1, "red"))
    assert not metrics.compute_change_errors(
        apply_change(build_graph("cat, cup:big"), AddAttribute(2, "red")), reference
    ).total
    errors = metrics.compute_change_errors(
        apply_change(build_graph("cup"), RenameNode(1, "bowl")), reference
    )
    assert errors == (["+cup [red]"], ["+bowl", "-cup"])


def test_change_errors_count_change_to_wrong_same_name_node():
    reference = apply_change(build_graph("cup:red, cup:blue"), AddAttribute(1, "full"))
    before = build_graph("cup:blue, cup:red")
    assert (
        metrics.compute_change_errors(
            apply_change(before, AddAttribute(2, "full")), reference
        ).total
        == 0
    )
    assert (
        metrics.compute_change_errors(
            apply_change(before, AddAttribute(1, "full")), reference
        ).total
        == 2
    )
    identical_cups = build_graph("cup, cup")
    changes = (apply_change(identical_cups, AddAttribute(index, "full")) for index in (1, 2))
    assert metrics.compute_change_errors(*changes).total == 0


def test_set_match_drops_node_numbers_and_keeps_isolated_nodes():
    facts = [("cat", "is", "white"), ("cat", "behind", "cat:1"), ("sky",)]
    predicted = build_graph("cat:white, cat, sky", (1, "behind", 2))
    assert metrics.convert_to_triples(predicted) == metrics.normalize_factual_triples(facts)
    assert metrics.convert_to_triples(
        build_graph("cat:white, cat", (1, "behind", 2))
    ) < metrics.convert_to_triples(predicted)


def compute_jaccard_similarity(first, second):
    a, b = set(first.split()), set(second.split())
    return len(a & b) / len(a | b)


def test_red_matches_worked_example():
    prior, reference = build_graph("table"), build_graph("table:blue, cup", (2, "on", 1))
    # The prior is 1/2 from "blue table", and lacks a node and an edge: 2.5 in total.
    assert compute_red(prior, prior, reference, compute_jaccard_similarity) == (1, 1)
    assert compute_red(prior, reference, reference, compute_jaccard_similarity) == (0, 0)
    # "vibrant" costs 1/3 and the lamp 1, both only in the hard distance; "in" for "on" costs 1/2.
    predicted = build_graph("table:blue:vibrant, cup, lamp", (2, "in", 1))
    assert compute_red(prior, predicted, reference, compute_jaccard_similarity) == pytest.approx(
        ((1 / 3 + 1 + 1 / 2) / 2.5, 1 / 2 / 2.5)
    )
    assert compute_red(prior, predicted, prior, compute_jaccard_similarity) == (None, None)


def test_red_is_lower_for_similar_name_than_for_unrelated_name():
    similarity = SentenceEncoder().compute_similarity
    similar, unrelated = (
        compute_red(build_graph(), build_graph(name), build_graph("snowboard"), similarity)[0]
        for name in ("snow board", "teapot")
    )
    assert 0 < similar < 0.25 < 0.6 < unrelated <= 1


def test_metrics_ignore_5000_unchanged_nodes():
    nodes = ", ".join(f"object{index % 20}:old" for index in range(5000))
    prior = build_graph(nodes, *((index, "on", index + 1) for index in range(1, 5000)))
    reference = apply_change(prior, AddNode(6000, "cup", ("red",)), AddEdge(6000, "on", 7))
    predicted = apply_change(prior, AddNode(7000, "cup"), AddEdge(7000, "on", 7))
    assert metrics.compute_ged(predicted[1], reference[1]) == (0.25, 0.25)
    assert metrics.compute_change_errors(predicted, reference) == (["+cup [red]"], [])
    assert compute_red(prior, predicted[1], reference[1], compute_jaccard_similarity) == (
        0.25,
        0.25,
    )


def test_word_error_rate_ignores_case_and_punctuation():
    assert compute_word_error_rate([("The cup is red.", "the cap is"), ("Yes", "yes!")]) == 2 / 5


def test_auroc_counts_ties_as_half():
    assert compute_auroc([0.9, 0.5], [0.5, 0.1]) == 3.5 / 4
    assert compute_auroc([0.9], []) is None
