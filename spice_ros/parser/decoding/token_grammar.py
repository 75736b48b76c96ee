"""A finite-state token grammar that constrains decoding to valid programs."""

from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from spice_ros.parser import notation
from spice_ros.parser.decoding.name_constraint import NameConstraint
from spice_ros.parser.prompt import Vocabulary


class GrammarState(Enum):
    START = auto()
    BEFORE_STATEMENT = auto()
    BEFORE_NAME = auto()
    NAME = auto()
    BEFORE_NEW_NAME = auto()
    NEW_NAME = auto()
    BEFORE_NUMBER = auto()
    BEFORE_ATTRIBUTE = auto()
    ATTRIBUTE = auto()
    BEFORE_PREDICATE = auto()
    PREDICATE = auto()
    QUESTION_KIND = auto()
    CLOSED = auto()
    END = auto()


ACCEPTING_STATES = frozenset(
    GrammarState[name] for name in ("NAME", "NEW_NAME", "ATTRIBUTE", "CLOSED", "END")
)
_NAME_STATES = frozenset(state for state in GrammarState if state.name.endswith("NAME"))
_STATE_AFTER_SYMBOL = {
    notation.ATTRIBUTE: GrammarState.BEFORE_ATTRIBUTE,
    notation.NOT_ATTRIBUTE: GrammarState.BEFORE_ATTRIBUTE,
    notation.RENAMED: GrammarState.BEFORE_NEW_NAME,
    notation.EDGE: GrammarState.BEFORE_PREDICATE,
    notation.NOT_EDGE: GrammarState.BEFORE_PREDICATE,
    notation.MOVED: GrammarState.CLOSED,
    notation.REMOVED: GrammarState.CLOSED,
    notation.SEPARATOR: GrammarState.BEFORE_STATEMENT,
}


class DecodingState(NamedTuple):
    constraint: NameConstraint
    state: GrammarState = GrammarState.START
    term: str = ""  # The text since the last symbol.


class TokenGrammar:
    """Selects tokens. A nonempty program needs a probability of `min_nonempty_probability`."""

    def __init__(self, vocabulary: Vocabulary, min_nonempty_probability: float) -> None:
        symbols, self._term_tokens = vocabulary.symbol_token_ids, vocabulary.term_tokens
        self.min_nonempty_probability = min_nonempty_probability
        closing = {symbols[symbol]: state for symbol, state in _STATE_AFTER_SYMBOL.items()}
        closing[vocabulary.eos_token_id] = GrammarState.END
        target = {symbols[notation.TARGET]: GrammarState.BEFORE_NAME}
        spaces = [token for token, text in self._term_tokens.items() if text.isspace()]
        digits = [token for token, text in self._term_tokens.items() if text in set("123456789")]

        table = self._transitions = {GrammarState.CLOSED: closing}
        for name, exits in (
            ("NAME", closing | {symbols[notation.NUMBER]: GrammarState.BEFORE_NUMBER}),
            ("NEW_NAME", closing),
            ("ATTRIBUTE", closing),
            ("PREDICATE", target),
        ):
            before, inside = GrammarState[f"BEFORE_{name}"], GrammarState[name]
            table[inside] = dict.fromkeys(self._term_tokens, inside)
            table[before] = table[inside] | dict.fromkeys(spaces, before)
            table[inside] |= exits
        table[GrammarState.BEFORE_NUMBER] = dict.fromkeys(digits, GrammarState.CLOSED)
        kinds = dict.fromkeys(self._term_tokens, GrammarState.QUESTION_KIND)
        table[GrammarState.QUESTION_KIND] = kinds | target
        opening = dict(table[GrammarState.BEFORE_NAME])
        if notation.QUESTION in symbols:
            opening[symbols[notation.QUESTION]] = GrammarState.QUESTION_KIND
        table[GrammarState.BEFORE_STATEMENT] = opening
        table[GrammarState.START] = opening | {vocabulary.eos_token_id: GrammarState.END}
        self._token_ids = vocabulary.output_token_ids
        self._eos_index = self._token_ids.index(vocabulary.eos_token_id)

    def get_next_state(self, current: DecodingState, token: int) -> DecodingState:
        term = current.term + self._term_tokens[token] if token in self._term_tokens else ""
        return DecodingState(current.constraint, self._transitions[current.state][token], term)

    def compute_nonempty_probability(self, first_logits: np.ndarray) -> float:
        return 1 - float(_compute_softmax(first_logits)[self._eos_index])

    def select_token(self, current: DecodingState, logits: np.ndarray) -> tuple[int, float]:
        """Return the most probable allowed token, and its unconstrained probability.

        If the name constraint allows no token, the probability is 0.
        """
        probabilities = _compute_softmax(logits)
        if current.state is GrammarState.START:
            # The probability of a nonempty program is split over several first tokens.
            empty_probability = float(probabilities[self._eos_index])
            if 1 - empty_probability < self.min_nonempty_probability:
                return self._token_ids[self._eos_index], empty_probability
            probabilities[self._eos_index] = -1
        for index in _iterate_by_rank(probabilities):
            if self._allows_token(current, self._token_ids[index]):
                return self._token_ids[index], max(float(probabilities[index]), 0.0)
        return max(self._transitions[current.state]), 0.0

    def _allows_token(self, current: DecodingState, token: int) -> bool:
        if (next_state := self._transitions[current.state].get(token)) is None:
            return False
        term = current.term + self._term_tokens.get(token, "")
        is_complete = token not in self._term_tokens
        if current.state is GrammarState.QUESTION_KIND:
            kinds = [f" {kind}" for kind in notation.QUESTION_KINDS.split()]
            return term in kinds if is_complete else any(kind.startswith(term) for kind in kinds)
        if is_complete:
            return current.state not in _NAME_STATES or current.constraint.allows_name(term)
        return next_state not in _NAME_STATES or current.constraint.allows_prefix(term)


def _compute_softmax(logits: np.ndarray) -> np.ndarray:
    weights = np.exp(logits - logits.max())
    return weights / weights.sum()


def _iterate_by_rank(values: np.ndarray) -> Iterator[int]:
    """Yield the indices by descending value. Only the first is needed for most tokens."""
    yield int(values.argmax())
    yield from np.argsort(-values).tolist()
