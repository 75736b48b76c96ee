"""A probabilistic task grammar over semantic frames, and its text format.

    START -> make_tea(cup=?cup)
    make_tea(cup=?c) -> fetch(object=?c) !pour(into=?c) [3]
    ?cup = mug [3] | teacup | * [0.5]

A variable that is not in its rule's head is sampled from the filler list of the same name, so a
rule represents all its ground instances.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from spice_ros.errors import SpiceError
from spice_ros.intent.plan_recognition import symbols
from spice_ros.intent.plan_recognition.symbols import START, Symbol, is_terminal, is_variable
from spice_ros.intent.semantic_frames import UNBOUND, Signature, normalize_filler, split_frame

WILDCARD = "*"  # In a filler list, any filler that is not listed.
MAX_GRAMMAR_CHARACTERS = 2_000_000

_WILDCARD_FILLER_COUNT = 100  # The weight of `WILDCARD` is divided among this many fillers.
_SYMBOL_PATTERN = re.compile(r"\s*(!?)([^\s()!]+(?:\s*\([^()]*\))?)\s*")
_VARIABLE_PATTERN = re.compile(r"\?\w[\w.-]*'*")
_ALTERNATIVE_PATTERN = re.compile(r"([^\[\]]*)(?:\[([^\[\]]*)\]\s*)?")


class Rule(NamedTuple):
    head: Symbol
    body: tuple[Symbol, ...]
    weight: float = 1.0


class TaskGrammar:
    """Rules and filler lists. Weights are normalized over each head and over each list."""

    def __init__(self, rules: Iterable[Rule], lists: Mapping[str, Mapping[str, float]]) -> None:
        self.rules = tuple(rules)
        self._filler_lists = lists
        self._distributions = {name: _normalize_weights(weights) for name, weights in lists.items()}
        head_totals: dict[Symbol, float] = defaultdict(float)
        for head, _, weight in self.rules:
            head_totals[symbols.unbind_variables(head)] += weight
        self.rules_by_signature: dict[Signature, list[Rule]] = {}  # With normalized weights.
        for head, body, weight in self.rules:
            rule = Rule(head, body, weight / head_totals[symbols.unbind_variables(head)])
            self.rules_by_signature.setdefault(head.signature, []).append(rule)
        self._validate_symbols()
        self._validate_termination()

    def get_filler_distribution(self, variable: str) -> Mapping[str, float]:
        """Return the probability of each filler. A variable with no list matches any filler."""
        return self._distributions.get(symbols.get_list_name(variable), {WILDCARD: 1.0})

    def match_pattern(self, pattern: Symbol, frame: Symbol) -> tuple[dict[str, str], float]:
        """Return the bindings that convert `pattern` to `frame`, and their probability.

        A role that is absent or unbound in `frame` binds nothing, so it is marginalized.
        """
        values, probability = dict(frame.roles), 1.0
        bindings: dict[str, str] = {}
        for role, filler in pattern.roles:
            value, filler = values.get(role, UNBOUND), bindings.get(filler, filler)
            if is_variable(value) or value == filler:
                continue
            if not is_variable(filler):
                return {}, 0.0
            fillers = self.get_filler_distribution(filler)
            probability *= fillers.get(value) or fillers.get(WILDCARD, 0.0) / _WILDCARD_FILLER_COUNT
            bindings[filler] = value
        return bindings, probability

    def __str__(self) -> str:
        lines = [f"{r.head} -> {' '.join(map(str, r.body))} [{r.weight:g}]" for r in self.rules]
        for name, weights in self._filler_lists.items():
            lines.append(f"{name} = " + " | ".join(f"{f} [{w:g}]" for f, w in weights.items()))
        return "\n".join(lines) + "\n"

    def _validate_symbols(self) -> None:
        if START.signature not in self.rules_by_signature:
            raise SpiceError("the grammar needs a rule for START, which lists the goals")
        for rules in self.rules_by_signature.values():
            if len({tuple(map(is_variable, rule.head.fillers)) for rule in rules}) > 1:
                raise SpiceError(f"heads like {rules[0].head} need variables in the same roles")
        for head, body, _ in self.rules:
            variables = list(filter(is_variable, head.fillers))
            if len(set(variables)) < len(variables):
                raise SpiceError(f"the head {head} uses a variable twice")
            for step in body:
                if not is_terminal(step) and step.signature not in self.rules_by_signature:
                    hint = f"write !{step} if it is an observed action"
                    raise SpiceError(f"no head has the name and roles of {step}; {hint}")

    def _validate_termination(self) -> None:
        unproductive = set(self.rules_by_signature)
        while productive := unproductive & {
            head.signature
            for head, body, _ in self.rules
            if unproductive.isdisjoint(step.signature for step in body)
        }:
            unproductive -= productive
        if unproductive:
            names = ", ".join(sorted(action for action, _ in unproductive))
            raise SpiceError(
                f"nonterminals {names} have no terminating derivation; add a non-recursive rule"
            )


def read_grammar(path: Path) -> TaskGrammar:
    try:
        with path.open(encoding="utf-8-sig") as file:
            return parse_grammar(file.read(MAX_GRAMMAR_CHARACTERS + 1), str(path))
    except UnicodeDecodeError:
        raise SpiceError(f"{path} is neither a grammar in UTF-8 nor a model named *.npz") from None


def parse_grammar(text: str, source: str = "grammar") -> TaskGrammar:
    """Parse the text format. `source` is the file name for error messages."""
    if len(text) > MAX_GRAMMAR_CHARACTERS:
        raise SpiceError(f"{source}: a grammar may have {MAX_GRAMMAR_CHARACTERS} characters")
    rules: list[Rule] = []
    filler_lists: dict[str, dict[str, float]] = {}
    for line_number, line in enumerate(text.splitlines(), 1):
        line = line.partition("#")[0].strip()
        try:
            if line.startswith("?"):
                name, _, alternatives = map(str.strip, line.partition("="))
                weights = filler_lists.setdefault(symbols.get_list_name(_parse_filler(name)), {})
                for value, weight in _parse_alternatives(alternatives):
                    filler = value if value == WILDCARD else _parse_constant(value)
                    weights[filler] = weights.get(filler, 0.0) + weight
            elif line:
                rules.extend(_parse_rules(line))
        except SpiceError as error:
            raise SpiceError(f"{source}, line {line_number}: {error}") from None
    try:
        return TaskGrammar(rules, filler_lists)
    except SpiceError as error:
        raise SpiceError(f"{source}: {error}") from None


def _parse_rules(line: str) -> list[Rule]:
    left_side, arrow, right_side = line.partition("->")
    heads = _parse_symbols(left_side) if arrow else ()
    if len(heads) != 1 or is_terminal(heads[0]):
        raise SpiceError("write a rule as HEAD -> STEP STEP ... [WEIGHT], with no ! on the head")
    return [Rule(heads[0], _parse_symbols(body), w) for body, w in _parse_alternatives(right_side)]


def _parse_alternatives(text: str) -> list[tuple[str, float]]:
    alternatives = []
    for alternative in text.split("|"):
        match = _ALTERNATIVE_PATTERN.fullmatch(alternative)
        if not match or not match[1].strip():
            raise SpiceError(f"expected TEXT or TEXT [WEIGHT], got {alternative.strip()[:80]!r}")
        try:
            weight = float(match[2] or 1)
        except ValueError:
            weight = math.nan
        if not 0 < weight < math.inf:
            raise SpiceError(f"expected a weight above 0, such as [0.5], got [{match[2]}]")
        alternatives.append((match[1].strip(), weight))
    return alternatives


def _parse_symbols(text: str) -> tuple[Symbol, ...]:
    if _SYMBOL_PATTERN.sub("", text):
        raise SpiceError(f"cannot parse {text[:80]!r} as a sequence of symbols")
    sequence = []
    for mark, frame_text in _SYMBOL_PATTERN.findall(text):
        action, roles = split_frame(frame_text)
        pairs = tuple((role, _parse_filler(roles[role])) for role in sorted(roles))
        sequence.append(Symbol(mark + action, pairs))
    return tuple(sequence)


def _parse_filler(text: str) -> str:
    return text if _VARIABLE_PATTERN.fullmatch(text) else _parse_constant(text)


def _parse_constant(text: str) -> str:
    if not normalize_filler(text) or re.search("[?,]", text):
        raise SpiceError(f"expected one object name, got {text[:80]!r}")
    return normalize_filler(text)


def _normalize_weights(weights: Mapping[str, float]) -> dict[str, float]:
    total = sum(weights.values())
    return {filler: weight / total for filler, weight in weights.items()}
