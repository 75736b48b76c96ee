"""Beam search over a stream of actions that may be noisy and may contain consecutive tasks."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from spice_ros.intent.plan_recognition import parse_trees, symbols
from spice_ros.intent.plan_recognition.dotted_rules import RuleCache
from spice_ros.intent.plan_recognition.earley import ChartColumn
from spice_ros.intent.plan_recognition.symbols import Symbol, is_hidden, is_terminal
from spice_ros.intent.semantic_frames import SemanticFrame

MAX_TASK_ACTIONS = 300  # A longer task is treated as abandoned.

_OUTLIER_PROBABILITY = 1e-7  # Of one specific action that belongs to no task.
_DELETION_PROBABILITY = 0.05  # That an action was not observed.
_ABANDON_PROBABILITY = 1e-3  # That the task was abandoned for another.
_COMPLETION_THRESHOLD = 0.9
_BEAM_WIDTH, _PRUNING_RATIO, _WIDE_BEAM_THRESHOLD = 4, 0.01, 1e-4


@dataclass(frozen=True, eq=False)
class PlanHypothesis:
    """The actions assigned to the current task, and their parse. None is an unobserved action."""

    column: ChartColumn
    actions: tuple[SemanticFrame | None, ...] = ()

    def append_action(self, action: SemanticFrame | None) -> "PlanHypothesis":
        return PlanHypothesis(self.column.scan_action(action), (*self.actions, action))

    def predict_action(self, action: SemanticFrame | None) -> float:
        return self.column.predict_action(action) if len(self.actions) < MAX_TASK_ACTIONS else 0.0

    @cached_property
    def after_deletion(self) -> "PlanHypothesis":
        return self.append_action(None)

    @cached_property
    def parses(self) -> parse_trees.PartialParses:
        return parse_trees.extract_parses(self.column)


class _Extension(NamedTuple):
    weight: float
    parent: PlanHypothesis
    is_outlier: bool = False


class BeamTracker:
    """A beam of hypotheses. An action continues the task, starts a new one, or is an outlier.

    Trees and predictions come from the most probable hypothesis.
    """

    def __init__(self, rule_cache: RuleCache) -> None:
        self._initial = PlanHypothesis(ChartColumn(rule_cache))
        self._beam = {self._initial: 1.0}  # Weights, in descending order.
        self.was_action_expected = True  # Whether the last action was parsed as part of a task.

    @property
    def hypothesis(self) -> PlanHypothesis:
        return next(iter(self._beam))

    @property
    def task_actions(self) -> list[SemanticFrame]:
        """The observed actions of the current task, or none if it is probably complete."""
        is_complete = self.hypothesis.column.end_probability > _COMPLETION_THRESHOLD
        return [] if is_complete else list(filter(None, self.hypothesis.actions))

    def observe_action(self, action: SemanticFrame) -> float:
        """Update the beam, and return the probability of `action` given the previous actions."""
        extensions = sorted(self._list_extensions(action), key=lambda item: -item.weight)
        best = extensions[0]
        # Only later actions can disambiguate an improbable one, so it gets a wider beam.
        ratio = _PRUNING_RATIO if best.weight > _WIDE_BEAM_THRESHOLD else _PRUNING_RATIO**2
        kept = [item for item in extensions[:_BEAM_WIDTH] if item.weight >= best.weight * ratio]
        total = sum(extension.weight for extension in kept)
        self._beam = {
            parent if is_outlier else parent.append_action(action): weight / total
            for weight, parent, is_outlier in kept
        }
        self.was_action_expected = not best.is_outlier
        return total

    def _list_extensions(self, action: SemanticFrame) -> list[_Extension]:
        restart_weight = sum(
            weight * (hypothesis.column.end_probability + _ABANDON_PROBABILITY)
            for hypothesis, weight in self._beam.items()
        )
        parents = {self._initial: restart_weight} | self._beam
        outlier_weight = self._beam[self.hypothesis] * _OUTLIER_PROBABILITY
        extensions = [_Extension(outlier_weight, self.hypothesis, is_outlier=True)]
        for parent, weight in parents.items():
            extensions.append(_Extension(weight * parent.predict_action(action), parent))
        for parent, weight in parents.items():
            weight *= _DELETION_PROBABILITY * parent.predict_action(None)
            if weight > max(extension.weight for extension in extensions):
                parent = parent.after_deletion
                extensions.append(_Extension(weight * parent.predict_action(action), parent))
        return extensions

    def get_top_trees(self, count: int) -> list[tuple[parse_trees.Forest, float]]:
        """Return the `count` most probable partial parses, with the observed actions as leaves."""
        actions = self.hypothesis.actions
        root = parse_trees.IntentionTree(symbols.START, 0, len(actions))
        return [
            (root._replace(steps=forest).insert_actions(actions).steps, probability)
            for forest, probability in self.hypothesis.parses.trees[:count]
        ]

    def predict_starting_calls(self) -> dict[Symbol, float]:
        """Return the expected count of each call that starts now, in this task or the next."""
        column = self.hypothesis.column
        calls = defaultdict(float, column.predictions)
        if column.end_probability:
            for call, count in self._initial.column.predictions.items():
                calls[call] += column.end_probability * count
        return {call: count for call, count in calls.items() if not is_hidden(call)}

    def predict_next_steps(self) -> dict[Symbol, float]:
        """Return the probability that each call follows the current step, or starts the task."""
        column = self.hypothesis.column
        calls: dict[Symbol, float] = defaultdict(float, {} if column.index else column.predictions)
        for rule, probability in self.hypothesis.parses.active_rules.items():
            if rule.next_call and not is_terminal(rule.next_call):
                for call, count in column.rule_cache.find_left_corners(rule.next_call):
                    calls[call] += probability * count
        return {call: p for call, p in calls.items() if not (is_hidden(call) or is_terminal(call))}

    def predict_pending_calls(self) -> dict[Symbol, float]:
        """Return the expected count of each goal and step that is in progress or not started."""
        counts: dict[Symbol, float] = defaultdict(float)
        for rule, probability in self.hypothesis.parses.active_rules.items():
            for symbol in (rule.head, *rule.body[rule.dot :]):
                counts[symbol] += probability
        calls: dict[Symbol, float] = defaultdict(float)
        for symbol, count in counts.items():
            if not is_hidden(symbol):
                calls[symbols.make_call(symbols.strip_terminal_mark(symbol))] += count
        return calls
