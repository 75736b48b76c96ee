"""Extraction of ranked partial parse trees from a chart column."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from spice_ros.intent.plan_recognition.dotted_rules import DottedRule
from spice_ros.intent.plan_recognition.earley import ChartColumn, Constituent, EarleyItem
from spice_ros.intent.plan_recognition.symbols import START, Symbol, is_hidden, unbind_variables
from spice_ros.intent.semantic_frames import SemanticFrame

_MIN_PROBABILITY = 1e-5  # Left recursion gives infinitely many trees of decreasing probability.
_MAX_DEPTH = 100


class IntentionTree(NamedTuple):
    """A goal or step that spans the actions `start:end`."""

    frame: SemanticFrame
    start: int
    end: int
    steps: "Forest" = ()

    def insert_actions(self, actions: Sequence[SemanticFrame | None]) -> "IntentionTree":
        """Return a copy with `actions` as its leaves. None, an unobserved action, is skipped."""
        steps = [step.insert_actions(actions) for step in self.steps]
        covered = {index for step in steps for index in range(step.start, step.end)}
        for index in range(self.start, self.end):
            if index not in covered and (action := actions[index]):
                steps.append(IntentionTree(action, index, index + 1))
        return self._replace(steps=tuple(sorted(steps, key=lambda step: step.start)))

    def to_json(self) -> dict[str, Any]:
        return {**self.frame.to_json(), "steps": [step.to_json() for step in self.steps]}


Forest = tuple[IntentionTree, ...]


class PartialParses(NamedTuple):
    """The partial expansions of START, by descending probability. The probabilities sum to about 1.

    A tree's probability marginalizes over the derivations of its completed steps and over the
    continuations of its incomplete steps. The tree itself is the Viterbi derivation.
    """

    trees: list[tuple[Forest, float]]
    active_rules: dict[DottedRule, float]  # The probability that each rule is in progress.


def extract_parses(column: ChartColumn) -> PartialParses:
    """Traverse from the last action up to START, and merge the paths that give equal trees."""
    trees: dict[Forest, float] = defaultdict(float)
    active_rules: dict[DottedRule, float] = defaultdict(float)
    frontier: dict[tuple[Symbol, Symbol, ChartColumn, Forest], float] = defaultdict(float)

    def extend_path(item: EarleyItem, rule: DottedRule, subtrees: Forest, inner: float) -> None:
        probability = inner * item.origin.predictions[rule.call]
        if probability > _MIN_PROBABILITY:
            active_rules[rule] += probability
            steps = _build_completed_trees(rule.body, item.children) + subtrees
            forest = _wrap_steps(rule.head, item.origin.index, column.index, steps)
            frontier[rule.call, rule.head, item.origin, forest] += inner

    for item in column.scanned_items:
        extend_path(item, item.rule, (), item.inner)
    for _ in range(_MAX_DEPTH):
        paths = list(frontier.items())
        frontier.clear()
        for (call, head, origin, subtrees), inner in paths:
            parents: list[tuple[EarleyItem, DottedRule]] = []
            self_loops: list[tuple[EarleyItem, DottedRule]] = []
            for parent in origin.active_items.get(call, ()):
                rule = column.rule_cache.advance_dot(parent.rule, head)
                is_loop = parent.origin is origin and rule.call == call and rule.head == head
                (self_loops if is_loop and is_hidden(call) else parents).append((parent, rule))
            # Left recursion of a hidden symbol leaves the tree unchanged: sum the geometric series.
            inner /= 1.0 - sum(parent.inner for parent, _ in self_loops)
            for parent, rule in self_loops:
                active_rules[rule] += inner * parent.inner * origin.predictions[call]
            if call == START and origin.index == 0:
                trees[subtrees] += inner
            for parent, rule in parents:
                extend_path(parent, rule, subtrees, inner * parent.inner)
    return PartialParses(sorted(trees.items(), key=lambda item: -item[1]), active_rules)


def _build_completed_trees(body: Sequence[Symbol], constituents: Sequence[Constituent]) -> Forest:
    """Convert `constituents` to trees, with the fillers that later actions have bound in `body`."""
    trees: Forest = ()
    for body_index, rule, children, start, end in constituents:
        symbol, steps = body[body_index], Forest()
        if children:
            fillers = unbind_variables(symbol).fillers[1:]
            bindings = dict(zip(rule.head.fillers[1:], fillers, strict=True))
            steps = _build_completed_trees([s.substitute(bindings) for s in rule.body], children)
        trees += _wrap_steps(symbol, start, end, steps)
    return trees


def _wrap_steps(symbol: Symbol, start: int, end: int, steps: Forest) -> Forest:
    """Return one tree for `symbol` with `steps` as children, or `steps` if `symbol` is hidden."""
    if is_hidden(symbol):
        return steps
    return (IntentionTree(unbind_variables(symbol), start, end, steps),)
