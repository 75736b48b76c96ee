"""Recognize the robot's own speech in a transcript."""

import re
from collections import deque

from rapidfuzz import fuzz

from spice_ros.graph.labels import normalize_labels

SECONDS_PER_WORD = 0.6  # Slow text-to-speech.
MARGIN_S = 10.0  # For synthesis and for a queue in the text-to-speech node.
MIN_SIMILARITY = 92  # Percent, to tolerate an ASR error.
# A reply can repeat part of a question: "the one in the lab".
MIN_QUESTION_FRACTION = 0.6
_MAX_TEXT_COUNT, _MAX_TEXT_CHARACTERS = 16, 4000
_KEY_WORD_PATTERN = re.compile(r"\b(?:\w*\d\w*|not?|t|in|on|under|behind|above|near|by)\b")


class EchoFilter:
    """Remembers the texts that the robot is speaking. `add_text` may run on any thread."""

    def __init__(self) -> None:
        self._texts: deque[tuple[str, float, float, bool]] = deque(maxlen=_MAX_TEXT_COUNT)

    def add_text(self, text: str, time_s: float) -> None:
        """Record that the robot starts to speak `text` at `time_s`."""
        words = _normalize_words(text[:_MAX_TEXT_CHARACTERS])
        end_s = time_s + SECONDS_PER_WORD * len(words.split()) + MARGIN_S
        self._texts.append((words, time_s, end_s, text.rstrip().endswith("?")))

    def is_echo(self, transcript: str, time_s: float) -> bool:
        """Return whether speech that starts at `time_s` repeats all or part of a recorded text."""
        actual = _normalize_words(transcript)
        for expected, start_s, end_s, is_question in tuple(self._texts):
            is_fragment = len(actual) < MIN_QUESTION_FRACTION * len(expected)
            if start_s <= time_s <= end_s and not (is_question and is_fragment):
                compare = fuzz.partial_ratio if len(actual) < len(expected) else fuzz.ratio
                is_consistent = _select_key_words(actual) in _select_key_words(expected)
                if is_consistent and compare(actual, expected) >= MIN_SIMILARITY:
                    return True
        return False


def _select_key_words(words: str) -> str:
    """Return the numbers, negations and prepositions. A correction can differ in only one."""
    return "".join(f" {word} " for word in _KEY_WORD_PATTERN.findall(words))


def _normalize_words(text: str) -> str:
    """Spaces at both ends keep "no" from matching inside "know"."""
    words = " ".join(re.findall(r"\w+", normalize_labels(text.lower())))
    return f" {words} "
