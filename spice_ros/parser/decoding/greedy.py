"""Constrained greedy decoding that verifies several draft tokens in each forward pass."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from spice_ros.parser.decoding.name_constraint import NameConstraint
from spice_ros.parser.decoding.token_grammar import (
    ACCEPTING_STATES,
    DecodingState,
    GrammarState,
    TokenGrammar,
)
from spice_ros.runtime.devices import Array

MAX_TOKENS = 768  # For the prompt and the program together.
MAX_DRAFT_TOKENS = 5
FUSION_TOKEN = -1  # The placeholder in a prompt for one fusion embedding.

Drafter = Callable[[list[int]], list[int]]  # Generated tokens -> draft of the next tokens.


class Prompt(NamedTuple):
    tokens: list[int]
    fusion_embeddings: "Array | None" = None  # [count, width], for consecutive `FUSION_TOKEN`s.


class LanguageModel(Protocol):
    width: int

    def compute_logits(
        self, tokens: list[int], position: int, logit_count: int, fusion_embeddings: "Array | None"
    ) -> np.ndarray:
        """Run a forward pass on `tokens`, overwriting the key-value cache from `position` on.

        Returns the logits after the last `logit_count` tokens: [logit_count, output tokens].
        """


class DecodedProgram(NamedTuple):
    tokens: list[int]  # Ends with the EOS token, unless it was truncated.
    probabilities: list[float]
    nonempty_probability: float  # That the first token is not EOS.


def decode_program(
    model: LanguageModel,
    grammar: TokenGrammar,
    constraint: NameConstraint,
    prompt: Prompt,
    max_tokens: int,
    drafter: Drafter,
) -> DecodedProgram:
    """Return the longest valid program prefix. `drafter` affects only the number of passes."""
    max_tokens = min(max_tokens, MAX_TOKENS - MAX_DRAFT_TOKENS - len(prompt.tokens))
    tokens: list[int] = []
    probabilities: list[float] = []
    current, valid_length, position = DecodingState(constraint), 0, 0
    uncached, fusion_embeddings = prompt
    nonempty_probability = 0.0
    while current.state is not GrammarState.END and len(tokens) < max_tokens:
        draft = drafter(tokens)[: min(MAX_DRAFT_TOKENS, max_tokens - len(tokens) - 1)]
        rows = model.compute_logits(uncached + draft, position, len(draft) + 1, fusion_embeddings)
        if not tokens:
            nonempty_probability = grammar.compute_nonempty_probability(rows[0])
        for logits, draft_token in zip(rows, [*draft, None], strict=True):
            token, probability = grammar.select_token(current, logits)
            current = grammar.get_next_state(current, token)
            tokens.append(token)
            probabilities.append(probability)
            valid_length = len(tokens) if current.state in ACCEPTING_STATES else valid_length
            if token != draft_token or current.state is GrammarState.END:
                break
        position = len(prompt.tokens) + len(tokens) - 1
        uncached, fusion_embeddings = tokens[-1:], None
    return DecodedProgram(tokens[:valid_length], probabilities[:valid_length], nonempty_probability)
