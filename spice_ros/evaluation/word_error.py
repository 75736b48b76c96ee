"""Word error rate (WER), without case or punctuation."""

import re
from collections.abc import Iterable

from rapidfuzz.distance import Levenshtein


def split_words(text: str) -> list[str]:
    return re.findall(r"\w+(?:'\w+)*", text.lower())


def compute_word_error_rate(pairs: Iterable[tuple[str, str]]) -> float | None:
    """Return the WER of (reference, hypothesis) pairs; None if the references have no words."""
    words = [(split_words(reference), split_words(hypothesis)) for reference, hypothesis in pairs]
    word_count = sum(len(reference) for reference, _ in words)
    return sum(Levenshtein.distance(*pair) for pair in words) / word_count if word_count else None
