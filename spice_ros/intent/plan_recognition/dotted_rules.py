"""The dotted rules of a grammar, instantiated on demand.

The ground grammar would have millions of rules. Instead a step is predicted as a *call*: a symbol
whose unbound fillers are still variables. A variable is bound, and its probability multiplied in,
when an observed action determines its value. The sums equal those of the ground grammar.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from spice_ros.errors import SpiceError
from spice_ros.intent.plan_recognition.grammar import TaskGrammar
from spice_ros.intent.plan_recognition.symbols import Symbol, is_terminal, make_call

_CACHE_SIZE = 50_000  # Bounded, because a long-running node keeps receiving new fillers.


@dataclass(frozen=True, eq=False, slots=True)
class DottedRule:
    """A rule for `call`, parsed up to `dot`. Interned, so that it hashes by identity."""

    call: Symbol
    head: Symbol  # `call` with the bindings made so far.
    body: tuple[Symbol, ...]
    dot: int
    next_call: Symbol | None  # None if the rule is complete.


def compute_closure(initial: list[float], edges: Iterable[tuple[int, int, float]]) -> list[float]:
    """Return `initial` (I - P)^-1, the sum over all paths of the (source, target, weight) edges."""
    matrix = np.eye(len(initial))
    for source, target, weight in edges:
        matrix[target, source] -= weight
    try:
        return list(np.linalg.solve(matrix, initial).tolist())
    except np.linalg.LinAlgError:
        raise SpiceError("the grammar has a cycle of rules with probability 1") from None


class RuleCache:
    """Memoizes the operations on the dotted rules of one grammar."""

    def __init__(self, grammar: TaskGrammar) -> None:
        self.grammar = grammar
        self.expand_call = lru_cache(_CACHE_SIZE)(self._expand_call)
        self.find_left_corners = lru_cache(_CACHE_SIZE)(self._find_left_corners)
        self.advance_dot = lru_cache(_CACHE_SIZE)(self._advance_dot)
        self._intern_rule = lru_cache(_CACHE_SIZE)(_make_rule)

    def _expand_call(self, call: Symbol) -> list[tuple[DottedRule, float]]:
        """Return each rule for `call`, with its probability."""
        expansions = []
        for head, body, weight in self.grammar.rules_by_signature[call.signature]:
            bindings, probability = self.grammar.match_pattern(call, head)
            if probability:
                bound = call.substitute(bindings)
                arguments = dict(zip(head.fillers[1:], bound.fillers[1:], strict=True))
                steps = tuple(symbol.substitute(arguments) for symbol in body)
                expansions.append((self._intern_rule(call, bound, steps, 0), weight * probability))
        return expansions

    def _find_left_corners(self, call: Symbol) -> list[tuple[Symbol, float]]:
        """Return the row of Stolcke's R_L: the expected count of each left corner of `call`."""
        calls, indices, edges = [call], {call: 0}, []
        for source, parent in enumerate(calls):
            for rule, probability in self.expand_call(parent):
                if rule.next_call and not is_terminal(rule.next_call):
                    if indices.setdefault(rule.next_call, len(calls)) == len(calls):
                        calls.append(rule.next_call)
                    edges.append((source, indices[rule.next_call], probability))
        counts = compute_closure([1.0] + [0.0] * (len(calls) - 1), edges)
        return list(zip(calls, counts, strict=True))

    def _advance_dot(self, rule: DottedRule, completed: Symbol) -> DottedRule:
        """Move the dot over the next symbol, and bind its variables to those of `completed`."""
        bindings, _ = self.grammar.match_pattern(rule.body[rule.dot], completed)
        body = tuple([step.substitute(bindings) for step in rule.body]) if bindings else rule.body
        return self._intern_rule(rule.call, rule.head.substitute(bindings), body, rule.dot + 1)


def _make_rule(call: Symbol, head: Symbol, body: tuple[Symbol, ...], dot: int) -> DottedRule:
    return DottedRule(call, head, body, dot, make_call(body[dot]) if dot < len(body) else None)
