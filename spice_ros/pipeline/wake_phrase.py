"""Wake phrase (wake word) detection in transcripts."""

import math
import re
from dataclasses import dataclass
from difflib import SequenceMatcher

WAKE_TIMEOUT_S = 15.0

_MIN_SIMILARITY = 0.8
_FILLER_PATTERN = re.compile(r"(?:\W*\b(?:um+|uh+|er+m?|oh|so|well)\b)*", re.I)


@dataclass
class WakePhraseGate:
    """Decides whether speech is addressed to the robot.

    The phrase on its own opens a window of `WAKE_TIMEOUT_S` in which one utterance may omit it.
    """

    _window_start_s: float = -math.inf

    def check_transcript(self, text: str, phrase: str, time_s: float) -> tuple[str, bool]:
        """Return `text` without `phrase`, and whether it is addressed. The window is unchanged."""
        if not phrase:
            return text, False
        if (remainder := strip_wake_phrase(text, phrase)) is not None:
            return remainder, True
        return text, 0 <= time_s - self._window_start_s <= WAKE_TIMEOUT_S

    def update_window(self, stripped_text: str, time_s: float) -> None:
        """Record committed speech: the phrase on its own opens the window, other text closes it."""
        self._window_start_s = -math.inf if stripped_text else time_s


def strip_wake_phrase(text: str, phrase: str) -> str | None:
    """Return the text after `phrase`, or None if `text` does not start with a fuzzy match of it."""
    expected, word_count = re.sub(r"\W", "", phrase.lower()), len(phrase.split())
    best_similarity, remainder = _MIN_SIMILARITY, None
    for offset in (0, _FILLER_PATTERN.match(text).end()):  # type: ignore[union-attr]
        prefix = ""
        for index, word in enumerate(list(re.finditer(r"\w+", text[offset:]))[: word_count + 1]):
            prefix += word[0].lower()
            if index == word_count and prefix != expected:  # An extra word needs an exact match.
                break
            similarity = SequenceMatcher(None, prefix, expected).ratio()
            is_homophone = _compute_phonetic_key(prefix) == _compute_phonetic_key(expected)
            if similarity > best_similarity and is_homophone:
                best_similarity = similarity
                remainder = text[offset + word.end() :].lstrip(" ,.!?:;-")
    return remainder


def _compute_phonetic_key(word: str) -> str:
    """Keep the first letter and the consonants: "robbie" matches "robby", "rob" not "robot"."""
    letters = word.replace("ph", "f").translate(str.maketrans("cqz", "kks"))
    return letters[:1] + re.sub(r"(.)\1+", r"\1", re.sub(r"[aeiouyhw]", "", letters[1:]))
