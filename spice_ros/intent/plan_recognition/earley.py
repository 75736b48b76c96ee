"""Stolcke's probabilistic Earley parser (1995), applied incrementally to actions.

A `ChartColumn` is immutable once built, so hypotheses can share a prefix. Forward and inner
probabilities are divided by the prefix probability at each scan, so that they do not underflow.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from spice_ros.intent.plan_recognition.dotted_rules import DottedRule, RuleCache, compute_closure
from spice_ros.intent.plan_recognition.symbols import START, Symbol, is_hidden, is_terminal


class Constituent(NamedTuple):
    """The Viterbi derivation of a completed step, which spans the actions `start:end`."""

    body_index: int  # In the parent's rule.
    rule: DottedRule
    children: tuple["Constituent", ...]
    start: int
    end: int


@dataclass(slots=True)
class EarleyItem:
    rule: DottedRule
    origin: "ChartColumn"
    inner: float  # The forward probability is this times `origin.predictions[rule.call]`.
    viterbi: float
    children: tuple[Constituent, ...] = ()


_CompletedItems = dict[tuple[Symbol, Symbol], EarleyItem]  # By the rule's call and head.


class ChartColumn:
    """The parser's state after `index` actions."""

    def __init__(self, rule_cache: RuleCache, index: int = 0) -> None:
        self.rule_cache, self.index = rule_cache, index
        self.log_prefix = 0.0  # log P(a task begins with these actions)
        self.end_probability = 0.0  # P(the task is complete | these actions)
        self.scanned_items: list[EarleyItem] = []
        self.active_items: dict[Symbol, list[EarleyItem]] = {}  # By the rule's `next_call`.
        self.predictions: dict[Symbol, float] = {}  # Expected count of each call that starts here.
        if index == 0:
            self._predict_items({START: 1.0})

    def predict_action(self, action: Symbol | None) -> float:
        """Return P(`action` is next | these actions). None matches any action."""
        return sum(self.predictions[call] * p for call, p in self._match_terminals(action))

    def scan_action(self, action: Symbol | None) -> "ChartColumn":
        """Return the next column. `predict_action(action)` must be positive."""
        action_probability = self.predict_action(action)
        column = ChartColumn(self.rule_cache, self.index + 1)
        column.log_prefix = self.log_prefix + math.log(action_probability)
        for call, probability in self._match_terminals(action):
            scale = probability / action_probability
            for item in self.active_items[call]:
                rule = self.rule_cache.advance_dot(item.rule, action or call)
                inner, viterbi = item.inner * scale, item.viterbi * scale
                column.scanned_items.append(
                    EarleyItem(rule, item.origin, inner, viterbi, item.children)
                )
        column._complete_items()
        return column

    def _match_terminals(self, action: Symbol | None) -> Iterator[tuple[Symbol, float]]:
        for call in filter(is_terminal, self.active_items):
            if action is None:
                yield call, 1.0
            elif call.action[1:] == action.action:
                _, probability = self.rule_cache.grammar.match_pattern(call, action)
                if probability:
                    yield call, probability

    def _complete_items(self) -> None:
        active: dict[tuple[DottedRule, ChartColumn], EarleyItem] = {}
        completed: dict[ChartColumn, _CompletedItems] = defaultdict(dict)

        def merge_item(item: EarleyItem) -> None:
            rule = item.rule
            if rule.next_call:
                merged = active.setdefault((rule, item.origin), item)
            else:
                merged = completed[item.origin].setdefault((rule.call, rule.head), item)
            if merged is not item:
                merged.inner += item.inner
                if item.viterbi > merged.viterbi:
                    merged.rule, merged.viterbi, merged.children = rule, item.viterbi, item.children

        for item in self.scanned_items:
            merge_item(EarleyItem(item.rule, item.origin, item.inner, item.viterbi, item.children))
        # Latest origin first, so that an item's inner probability is final before it is used.
        while completed:
            origin = max(completed, key=lambda column: column.index)
            for child in self._apply_unit_rules(origin, completed.pop(origin)):
                if child.rule.call == START and origin.index == 0:
                    self.end_probability += child.inner
                for parent in origin.active_items.get(child.rule.call, ()):
                    if len(parent.rule.body) > 1:
                        merge_item(self._attach_child(parent, child))

        forwards: dict[Symbol, float] = defaultdict(float)
        for (rule, origin), item in active.items():
            assert rule.next_call
            self.active_items.setdefault(rule.next_call, []).append(item)
            forwards[rule.next_call] += item.inner * origin.predictions[rule.call]
        self._predict_items(forwards)

    def _apply_unit_rules(self, origin: "ChartColumn", seeds: _CompletedItems) -> list[EarleyItem]:
        """Return the closure of `seeds` under unit rules, with Stolcke's R_U for their cycles."""
        items, indices = list(seeds.values()), {key: index for index, key in enumerate(seeds)}
        links = []
        for source, child in enumerate(items):
            for parent in origin.active_items.get(child.rule.call, ()):
                if len(parent.rule.body) == 1:
                    rule = self.rule_cache.advance_dot(parent.rule, child.rule.head)
                    target = indices.setdefault((rule.call, rule.head), len(items))
                    if target == len(items):
                        items.append(EarleyItem(rule, origin, 0.0, 0.0))
                    links.append((source, target, parent))
        if not links:
            return items
        is_improved = True
        inners = [item.inner for item in items]
        while is_improved:  # Bellman-Ford relaxation of the Viterbi derivations.
            is_improved = False
            for source, target, parent in links:
                if parent.viterbi * items[source].viterbi > items[target].viterbi:
                    items[target], is_improved = self._attach_child(parent, items[source]), True
        edges = ((source, target, parent.inner) for source, target, parent in links)
        for item, inner in zip(items, compute_closure(inners, edges), strict=True):
            item.inner = inner
        return items

    def _attach_child(self, parent: EarleyItem, child: EarleyItem) -> EarleyItem:
        children, span = parent.children, (child.origin.index, self.index)
        if child.children or not is_hidden(child.rule.head):
            children += (Constituent(parent.rule.dot, child.rule, child.children, *span),)
        rule = self.rule_cache.advance_dot(parent.rule, child.rule.head)
        inner, viterbi = parent.inner * child.inner, parent.viterbi * child.viterbi
        return EarleyItem(rule, parent.origin, inner, viterbi, children)

    def _predict_items(self, forwards: dict[Symbol, float]) -> None:
        """Expand the calls in `forwards`, which maps each to its forward probability."""
        nonterminals: dict[Symbol, float] = defaultdict(float)
        terminals: dict[Symbol, float] = defaultdict(float)
        for call, forward in forwards.items():
            if is_terminal(call):
                terminals[call] += forward
            else:
                for corner, count in self.rule_cache.find_left_corners(call):
                    nonterminals[corner] += forward * count
        for call, forward in nonterminals.items():
            for rule, probability in self.rule_cache.expand_call(call):
                assert rule.next_call
                item = EarleyItem(rule, self, probability, probability)
                self.active_items.setdefault(rule.next_call, []).append(item)
                if is_terminal(rule.next_call):
                    terminals[rule.next_call] += forward * probability
        self.predictions = {**nonterminals, **terminals}
