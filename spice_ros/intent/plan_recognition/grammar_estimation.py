"""Relative-frequency estimation of a grammar from annotated episodes."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from spice_ros.intent.episodes import Episode, TaskStep
from spice_ros.intent.plan_recognition.grammar import WILDCARD, Rule, TaskGrammar
from spice_ros.intent.plan_recognition.symbols import START, Symbol, get_list_name, is_terminal

_MIN_RULE_FREQUENCY = 0.003  # Rules below this fraction of their head's count are pruned.
_MAX_BODY_COUNT = 20  # A head with more distinct action sequences becomes a unigram loop.


def estimate_grammar(episodes: Iterable[Episode]) -> TaskGrammar:
    """Count the expansions of each goal and step, with variables in place of the fillers."""
    body_counts: dict[Symbol, Counter[tuple[Symbol, ...]]] = defaultdict(Counter)
    filler_counts: dict[str, Counter[str]] = defaultdict(Counter)
    for episode in episodes:
        for step in TaskStep(START, steps=(episode.goal,)).iter_subtree():
            if step.steps:
                rule, free_variables = _generalize_step(step)
                body_counts[rule.head][rule.body] += 1
                for filler, variable in free_variables.items():
                    filler_counts[get_list_name(variable)][filler] += 1
    rules = [rule for head, counts in body_counts.items() for rule in _build_rules(head, counts)]
    used_lists = {get_list_name(f) for rule in rules for step in rule.body for f in step.fillers}
    # Witten-Bell smoothing: the weight of unseen fillers is the number of distinct fillers.
    filler_lists = {
        name: {**dict(counts.most_common()), WILDCARD: len(counts)}
        for name, counts in filler_counts.items()
        if name in used_lists
    }
    return TaskGrammar(rules, filler_lists)


def _generalize_step(step: TaskStep) -> tuple[Rule, dict[str, str]]:
    """Return the rule for `step`, and the variable for each filler that is not in its head."""
    action, roles = step.frame
    head_variables = {filler: f"?{role}" for role, filler in reversed(roles)}
    free_variables: dict[str, str] = {}
    body = []
    # The next step predicts a filler best: the location before CleanObject is a sink.
    for child, next_child in zip(step.steps, (*step.steps[1:], step.steps[-1]), strict=True):
        for role, filler in child.frame.roles:
            if filler not in head_variables and filler not in free_variables:
                variable = f"?{action}.{next_child.frame.action}.{role}"
                while variable in free_variables.values():
                    variable += "'"
                free_variables[filler] = variable
        name = child.frame.action if child.steps else f"!{child.frame.action}"
        body.append(Symbol(name, child.frame.substitute(head_variables | free_variables).roles))
    head = Symbol(action, tuple((role, f"?{role}") for role, _ in roles))
    return Rule(head, tuple(body)), free_variables


def _build_rules(head: Symbol, counts: Counter[tuple[Symbol, ...]]) -> list[Rule]:
    symbols = Counter(symbol for body in counts.elements() for symbol in body)
    if len(counts) > _MAX_BODY_COUNT and all(is_terminal(s) and not s.roles for s in symbols):
        sequence, element = Symbol(f"_{head.action}.run"), Symbol(f"_{head.action}.one")
        return [
            Rule(head, (sequence,)),
            Rule(sequence, (element,), counts.total()),
            Rule(sequence, (sequence, element), symbols.total() - counts.total()),
            *(Rule(element, (symbol,), count) for symbol, count in symbols.most_common()),
        ]
    cutoff = 0 if head == START else min(_MIN_RULE_FREQUENCY * counts.total(), max(counts.values()))
    return [Rule(head, body, count) for body, count in counts.most_common() if count >= cutoff]
