"""Optimal one-to-one alignment of two graphs' nodes, on which the exact metrics are based."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import NamedTuple

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, milp
from scipy.sparse import coo_array

MAX_SEARCHED_SAME_NAME_NODES = 12


class NamedNode(NamedTuple):
    name: str
    id: int


class NamedFact(NamedTuple):
    """A node, one of its attributes, or an edge."""

    nodes: tuple[NamedNode, ...]
    term: str = ""  # The attribute or predicate.
    tag: str = ""  # Facts with different tags never match.

    def __str__(self) -> str:
        subject, *targets = (node.name for node in self.nodes)
        term = f"[{self.term}]" if self.term and not targets else self.term
        return self.tag + " ".join(filter(None, (subject, term, *targets)))


NodePair = tuple[NamedNode, NamedNode]  # (predicted, reference)


def find_unmatched_facts(
    predicted: set[NamedFact],
    reference: set[NamedFact],
    get_weight: Callable[[NamedFact], float] = lambda fact: 1.0,
) -> tuple[set[NamedFact], set[NamedFact]]:
    """Return the (extra, missing) facts under the alignment that maximizes the matched weight."""
    pinned = _find_pinned_nodes(predicted, reference)

    def get_match_key(fact: NamedFact) -> Hashable:
        return tuple(n if n in pinned else n.name for n in fact.nodes), fact.term, fact.tag

    candidates = defaultdict(list)
    for fact in sorted(reference):
        candidates[get_match_key(fact)].append(fact)
    gains: dict[tuple[NodePair, ...], float] = defaultdict(float)
    for fact in sorted(predicted):
        for candidate in candidates.get(get_match_key(fact), ()):
            pairs = sorted(set(zip(fact.nodes, candidate.nodes, strict=True)))
            gains[tuple(pair for pair in pairs if pair[0] not in pinned)] += get_weight(fact)
    alignment = {node: node for node in pinned} | dict(_solve_alignment(gains))
    aligned = {
        fact: fact._replace(nodes=tuple(alignment[node] for node in fact.nodes))
        for fact in predicted
        if all(node in alignment for node in fact.nodes)
    }
    extra = {fact for fact in predicted if aligned.get(fact) not in reference}
    return extra, reference.difference(aligned.values())


def _collect_nodes(facts: Iterable[NamedFact]) -> set[NamedNode]:
    return {node for fact in facts for node in fact.nodes}


def _find_pinned_nodes(predicted: set[NamedFact], reference: set[NamedFact]) -> set[NamedNode]:
    """Return the nodes to align by id: of a very frequent name, with equal facts in both sets."""
    by_name = defaultdict(set)
    for node in _collect_nodes(reference):
        by_name[node.name].add(node)
    groups = (nodes for nodes in by_name.values() if len(nodes) > MAX_SEARCHED_SAME_NAME_NODES)
    return set().union(*groups) - _collect_nodes(predicted ^ reference)


def _solve_alignment(gains: Mapping[tuple[NodePair, ...], float]) -> list[NodePair]:
    """Select one-to-one pairs to maximize the sum of the gains whose pairs are all selected."""
    pairs = dict.fromkeys(pair for required_pairs in gains for pair in required_pairs)
    pairs_by_node = defaultdict(list)
    for pair in pairs:
        for side, node in enumerate(pair):
            pairs_by_node[side, node].append(pair)
    conflicts = [group for group in pairs_by_node.values() if len(group) > 1]
    conflicting_pairs = sorted({pair for group in conflicts for pair in group})
    pair_columns = {pair: column for column, pair in enumerate(conflicting_pairs)}
    selected = [pair for pair in pairs if pair not in pair_columns]
    if not conflicts:
        return selected

    # Integer program: one variable for each conflicting pair, and for each gain that needs two.
    objective = [0.0] * len(pair_columns)
    rows = [({pair_columns[pair]: 1 for pair in group}, 1) for group in conflicts]
    for required_pairs, gain in gains.items():
        columns = [pair_columns[pair] for pair in required_pairs if pair in pair_columns]
        if len(columns) == 1:
            objective[columns[0]] += gain
        elif columns:
            rows += [({len(objective): 1, column: -1}, 0) for column in columns]
            objective.append(gain)
    entries = [(row, *entry) for row, (terms, _) in enumerate(rows) for entry in terms.items()]
    row_indices, column_indices, values = np.array(entries, np.int32).T
    matrix = coo_array((values, (row_indices, column_indices)), (len(rows), len(objective)), float)
    solution = milp(
        -np.array(objective),
        integrality=1,
        bounds=Bounds(0, 1),
        constraints=LinearConstraint(matrix, ub=[upper_bound for _, upper_bound in rows]),
        options={"mip_rel_gap": 0},
    ).x
    return selected + [pair for pair, column in pair_columns.items() if solution[column] > 0.5]
