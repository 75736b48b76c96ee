"""The Earley parser, compared with brute-force enumeration of the ground grammar."""

import math
import random
from collections import defaultdict
from itertools import product

import pytest

from spice_ros.intent.plan_recognition.dotted_rules import RuleCache
from spice_ros.intent.plan_recognition.earley import ChartColumn
from spice_ros.intent.plan_recognition.grammar import parse_grammar
from spice_ros.intent.plan_recognition.parse_trees import extract_parses
from spice_ros.intent.plan_recognition.symbols import (
    START,
    is_terminal,
    is_variable,
    strip_terminal_mark,
)
from spice_ros.intent.semantic_frames import SemanticFrame, parse_frame

GRAMMARS = {
    "left recursion": "START -> A\nA -> A !a [2] | !b [5] | !b !a [3]",
    "unit cycle": "START -> A\nA -> B [3] | !a [7]\nB -> A [2] | !b [4] | !a B [4]",
    "ambiguous": "START -> A\nA -> A A [1] | !a [6] | !b [3]",
    "indirect left recursion": "START -> A | B\nA -> B !a | !a [3]\nB -> A !b | A | !b [4]",
    "hidden nonterminals": "START -> A\nA -> _r !b\n_r -> _r _s | _s [3]\n_s -> !a [2] | !b",
    "variables": """
        START -> move(what=?x) [2] | move(what=?x) move(what=?x')
        move(what=?w) -> get(o=?w) !put(o=?w) | get(o=?y) get(o=?w) | get(o=?w)
        get(o=?o) -> !take(o=?o) [3] | !look | get(o=?o) !look
        ?x = cup [3] | pen
        ?y = cup | pen [2]""",
    "constant heads and recursion through a variable": """
        START -> A(o=?x)
        A(o=?o) -> B(o=?o) [5] | A(o=?x) !put(o=?o) | A(o=?o)
        B(o=cup) -> !take(o=cup) | !look
        B(o=pen) -> !look !take(o=?x)
        ?x = cup | pen [2]""",
}
MAX_LENGTH = 3


def instantiate_rules(grammar, symbol):
    for head, body, probability in grammar.rules_by_signature[symbol.signature]:
        arguments = dict(zip(head.fillers, symbol.fillers, strict=True))
        if all(is_variable(key) or key == value for key, value in arguments.items()):
            free_variables = sorted(
                {f for s in body for f in s.fillers if is_variable(f)} - arguments.keys()
            )
            for samples in product(
                *(grammar.get_filler_distribution(variable).items() for variable in free_variables)
            ):
                bindings = arguments | {
                    v: filler for v, (filler, _) in zip(free_variables, samples, strict=True)
                }
                weight = probability * math.prod(p for _, p in samples)
                yield tuple(step.substitute(bindings) for step in body), weight


def enumerate_strings(grammar):
    """Return P(prefix) and P(complete string) up to MAX_LENGTH, from the leftmost derivations."""
    prefixes, sentences = defaultdict(float), defaultdict(float)
    forms = {((), (START,)): 1.0}
    while forms:
        next_forms = defaultdict(float)
        for (prefix, suffix), probability in forms.items():
            if not suffix:
                sentences[prefix] += probability
            elif len(prefix) == MAX_LENGTH:
                continue
            elif is_terminal(suffix[0]):
                prefixes[(*prefix, strip_terminal_mark(suffix[0]))] += probability
                next_forms[(*prefix, strip_terminal_mark(suffix[0])), suffix[1:]] += probability
            else:
                for body, weight in instantiate_rules(grammar, suffix[0]):
                    # Each symbol derives at least one action, so later ones are irrelevant.
                    next_forms[prefix, (body + suffix[1:])[: MAX_LENGTH + 1]] += (
                        probability * weight
                    )
        forms = {
            form: probability for form, probability in next_forms.items() if probability > 1e-13
        }
    return prefixes, sentences


def generate_grammar(seed):
    rng = random.Random(seed)
    lines = ["START -> A", "A -> !a [6]", "B -> !b [6]", "C -> !a !b [6]"]
    for head in "AABBC":
        body = rng.choices(["A", "B", "C", "!a", "!b"], k=rng.randint(1, 2))
        lines.append(f"{head} -> {' '.join(body)} [{rng.randint(1, 2)}]")
    return "\n".join(lines)


def parse_actions(text, actions):
    column = ChartColumn(RuleCache(parse_grammar(text)))
    for action in actions.split():
        column = column.scan_action(parse_frame(action))
    return column


@pytest.mark.parametrize(
    "text", [*GRAMMARS.values(), *map(generate_grammar, range(8))], ids=[*GRAMMARS, *"01234567"]
)
def test_earley_probabilities_match_enumeration(text):
    grammar = parse_grammar(text)
    prefixes, sentences = enumerate_strings(grammar)
    prefixes[()] = 1.0
    actions = {action for prefix in prefixes for action in prefix}
    columns = [((), ChartColumn(RuleCache(grammar)))]
    for prefix, column in columns:
        probability = math.exp(column.log_prefix)
        assert probability == pytest.approx(prefixes[prefix], abs=1e-8)
        assert probability * column.end_probability == pytest.approx(sentences[prefix], abs=1e-8)
        assert column.predict_action(None) + column.end_probability == pytest.approx(1)
        if prefix:
            assert sum(p for _, p in extract_parses(column).trees) == pytest.approx(1, abs=0.02)
        for action in actions if len(prefix) < MAX_LENGTH else ():
            extended_prefix = (*prefix, action)
            assert probability * column.predict_action(action) == pytest.approx(
                prefixes[extended_prefix], abs=1e-8
            )
            if column.predict_action(action):
                columns.append((extended_prefix, column.scan_action(action)))
    assert len(columns) > 1


def test_extract_parses_ranks_trees_by_posterior():
    text = "START -> tea [3] | soup\ntea -> !fill !pour | !pour [5]\nsoup -> !fill !stir"
    trees = extract_parses(parse_actions(text, "fill")).trees
    assert [roots[0].frame.action for roots, _ in trees] == ["soup", "tea"]
    assert [probability for _, probability in trees] == pytest.approx([2 / 3, 1 / 3])


def test_extract_parses_binds_completed_step_from_later_action():
    text = "START -> job\njob -> go(to=?p) !open(o=?p)\ngo(to=?t) -> !step"
    ((job,), _), *_ = extract_parses(parse_actions(text, "step open(o=hatch)")).trees
    assert job.steps[0].frame == SemanticFrame("go", (("to", "hatch"),))


def test_extract_parses_returns_viterbi_derivation():
    text = "START -> A !z\nA -> B | C [2]\nB -> !a\nC -> !a"
    [((step,), probability)] = extract_parses(parse_actions(text, "a z")).trees
    assert (step.steps[0].frame.action, probability) == ("C", pytest.approx(1))


def test_earley_does_not_underflow_on_long_input():
    column = parse_actions("START -> _r\n_r -> _r !a | _r !b [99] | !a [100]", "a " * 400)
    assert column.log_prefix == pytest.approx(399 * math.log(1 / 200))
