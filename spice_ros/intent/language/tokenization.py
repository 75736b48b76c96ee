"""English tokenization and lexical features for the intent models."""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise

from spice_ros.graph.morphology import stem_word

_GOVERNOR_PATTERN = re.compile(
    "to|towards?|from|off|out|on|onto|in|into|inside|of|at|with|under|by|next|near|behind|above"
    "|below|between|past|around|face|facing|and|then|that|where|up|put|place|take|carry|bring"
)
_PREAMBLE = (
    r"(?:(?:now|then|next|and|so|ok|okay|um|uh|well|please|first|finally|also|just|hey|robot|no"
    r"|but|right|wait|actually|alright|after that|let s|go ahead and|(?:can|could|would|will) you"
    r"|i (?:want|need|d like|would like) you to|you (?:should|can|need to)) )*"
)
_PREAMBLE_PATTERN = re.compile(re.sub("[a-z]+", lambda match: stem_word(match[0]), _PREAMBLE))


def tokenize_text(text: str) -> list[str]:
    """Return the lowercase, stemmed words of `text`."""
    return [stem_word(word) for word in re.findall(r"[^\W_]+", text.lower())]


PRONOUNS = frozenset(tokenize_text("it them"))
# The first words of statements, questions and prohibitions.
_NON_IMPERATIVE_WORDS = frozenset(
    tokenize_text(
        "the a an there this that these those it they i you we he she my your our in on at to "
        "what where which who when why how is are was were do does did don never not stop"
    )
)


def extract_verb(words: Sequence[str]) -> str:
    """Return the leading verb, such as "put" or "turn on", or "" if `words` is not imperative."""
    if not words or words[0] in _NON_IMPERATIVE_WORDS:
        return ""
    return " ".join(words[:2]) if words[1:2] in (["on"], ["off"]) else words[0]


def strip_preamble(words: Sequence[str]) -> list[str]:
    """Remove leading discourse markers and politeness phrases, such as "okay, could you"."""
    return _PREAMBLE_PATTERN.sub("", " ".join(words) + " ", count=1).split()


@lru_cache(maxsize=4096)
def split_identifier(name: str) -> tuple[str, ...]:
    """Return the stemmed words of a name such as `boil_water` or `PickupObject`."""
    return tuple(tokenize_text(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)))


def is_governor(word: str) -> bool:
    """Return whether `word` is a preposition, conjunction or verb that governs the next words."""
    return bool(_GOVERNOR_PATTERN.fullmatch(word))


def extract_text_features(words: Sequence[str]) -> list[str]:
    """Return the unigrams, the bigrams, and a `governor>word` pair for each word.

    The pairs distinguish "to the table" from "past the table", which a bag of words cannot.
    """
    content_words = [word for word in words if word not in ("the", "a", "an")]
    features = {*words, *map(" ".join, pairwise(["^", *content_words, "$"]))}
    governor = "^"
    for word in content_words:
        if is_governor(word):
            governor = word
        else:
            features.add(f"{governor}>{word}")
    features.update(f"{word}>$" for word in content_words[-3:])
    return sorted(features)


def index_ngrams(words: Sequence[str]) -> dict[str, list[int]]:
    """Map each n-gram of up to 3 words, concatenated and stemmed, to the indices of its words."""
    ngrams: dict[str, list[int]] = {}
    for start in range(len(words)):
        for end in range(start + 1, min(start + 3, len(words)) + 1):
            ngrams.setdefault(stem_word("".join(words[start:end])), []).extend(range(start, end))
    return ngrams
