"""Compare an answer with a turn's `expected` or `answer` label."""

from collections.abc import Sequence
from typing import Literal

from spice_ros.datasets.dialogues import ReferenceAnswer, Turn
from spice_ros.evaluation.metrics import normalize_name
from spice_ros.graph.answer import Answer
from spice_ros.graph.labels import find_numbers

Grade = Literal["right", "wrong", "unanswered"]

_PLACE_CHAIN_KINDS = ("where", "home", "before")
_EMPTY_WORDS = ("none", "nothing", "nobody")


def grade_answer(turn: Turn, answer: Answer | None) -> Grade | None:
    """Grade `answer`, which is None if the turn got none.

    Returns:
        None if `turn` has no label. Otherwise "right"; "wrong" for incorrect nonempty values; or
        "unanswered" for any other failure, such as "unknown" where the answer was known.
    """
    if turn.answer is not None:
        is_right = answer is not None and _matches_reference(answer, turn.answer)
    elif turn.expected is not None:
        is_right = answer is not None and _matches_expected(answer, turn.expected)
    else:
        return None
    if is_right:
        return "right"
    return "wrong" if answer and _is_informative(answer.values) else "unanswered"


def _matches_reference(answer: Answer, reference: ReferenceAnswer) -> bool:
    """The kind matters only where the values do not identify it: a time, or nothing known."""
    if reference.kind == "when" or not _is_informative(reference.values):
        has_values = _is_informative(answer.values)
        return answer.kind == reference.kind and has_values == _is_informative(reference.values)
    is_ordered = reference.kind in _PLACE_CHAIN_KINDS
    return _are_equal(answer.values, reference.values, is_ordered)


def _matches_expected(answer: Answer, expected: str) -> bool:
    """`expected` is a bAbI answer: a room, a number, yes, no, maybe, or a comma-separated list."""
    expected = expected.strip().lower()
    if answer.kind in _PLACE_CHAIN_KINDS:
        return _are_equal(answer.values[-1:], [expected])
    if answer.kind == "count":
        numbers = ["0"] if expected in _EMPTY_WORDS else find_numbers(expected)
        return bool(numbers) and _are_equal(answer.values, numbers)
    if answer.kind == "list" and expected in _EMPTY_WORDS:
        return not answer.values
    return _are_equal(answer.values, ["unknown"] if expected == "maybe" else expected.split(","))


def _are_equal(values: Sequence[str], expected: Sequence[str], is_ordered: bool = False) -> bool:
    first, second = ([normalize_name(v.lower()) for v in side] for side in (values, expected))
    return first == second if is_ordered else set(first) == set(second)


def _is_informative(values: Sequence[str]) -> bool:
    return list(values) not in ([], ["unknown"])
