"""Restrict the names in a program to words of the utterance and of the prompt's graph context."""

import re
from collections import Counter
from itertools import chain, pairwise, starmap

from rapidfuzz.distance import OSA

from spice_ros.graph.labels import find_labels, find_numbers, normalize_labels, split_label
from spice_ros.graph.morphology import singularize_name, stem_word
from spice_ros.parser.context_selection import PromptContext
from spice_ros.parser.notation import RESERVED_NAMES
from spice_ros.parser.prompt import normalize_utterance

MIN_CORRECTED_LENGTH = 6  # A shorter word is too often one edit from another word.
_PRONOUN_NOUNS = {"he": "man", "she": "woman"}  # FACTUAL's names for a pronoun with no referent.


class NameConstraint:
    """Decides whether a name, or a prefix of one, may be generated for one utterance.

    Each word of a name must be a form of an uttered word, or of a word of a name in the prompt. A
    noun that is uttered only with labels ("room 204") must be followed by an uttered label, unless
    the name is that of a node in focus, which a pronoun can refer to.
    """

    def __init__(self, context: PromptContext, text: str) -> None:
        text = normalize_labels(normalize_utterance(text))
        uttered = [word.strip(",.?") for word in text.split()]
        numbers, labeled_nouns = find_numbers(text), find_labels(text)
        labels = {*numbers, *(word for word in uttered if split_label(f"x {word}")[1])}
        for letter in {word for word in uttered if len(word) == 1 and word.isalpha()}:
            labels.update(chain(*((letter + n, n + letter) for n in numbers)))
        self._focus_names = {r.name for claim in context.focus for r in claim.references}
        self._long_words = [
            word for word in uttered if len(word) >= MIN_CORRECTED_LENGTH and word.isalpha()
        ]
        words = [*uttered, *(word for name, _ in context.node_ids for word in name.split())]
        words += [a + separator + b for a, b in pairwise(uttered) for separator in ("", "-")]
        self._words = {"of", *RESERVED_NAMES, *labels, *chain(*map(_list_word_forms, words))}
        # ASR and typists join compounds ("hotdog").
        self._words.update(
            part for w in self._long_words for i in range(3, len(w) - 2) for part in (w[:i], w[i:])
        )

        stem_counts = Counter(map(stem_word, re.findall(r"\w+", text)))
        label_counts = Counter(stem_word(noun) for noun, _ in labeled_nouns)
        self._labeled_stems = {
            stem for stem in label_counts if label_counts[stem] == stem_counts[stem]
        }
        self._labels = labels | {label for _, label in labeled_nouns}

    def allows_prefix(self, prefix: str) -> bool:
        prefix = prefix.lstrip()
        if any(name.startswith(prefix) for name in self._focus_names):
            return True
        *words, partial_word = ["", *prefix.split(" ")]
        if not all(starmap(self._allows_word, pairwise(words))):
            return False
        if stem_word(words[-1]) in self._labeled_stems:
            return any(label.startswith(partial_word) for label in self._labels)
        size = len(partial_word)
        prefixes = (word[:end] for word in self._long_words for end in (size - 1, size, size + 1))
        return any(word.startswith(partial_word) for word in self._words) or any(
            _is_correction(partial_word, other) for other in prefixes
        )

    def allows_name(self, name: str) -> bool:
        words = ["", *name.split()]
        is_valid = all(starmap(self._allows_word, pairwise(words)))
        lacks_label = stem_word(words[-1]) in self._labeled_stems
        return name.strip() in self._focus_names or (is_valid and not lacks_label)

    def _allows_word(self, previous_word: str, word: str) -> bool:
        if stem_word(previous_word) in self._labeled_stems:
            return word in self._labels
        return word in self._words or any(_is_correction(word, other) for other in self._long_words)


def _list_word_forms(word: str) -> set[str]:
    """Return both numbers of the word and of its parts, and the noun of a participle ("tiled")."""
    bases = {word, re.sub(r"'s?$", "", word), re.sub(r"\W", "", word), *re.findall(r"\w\w+", word)}
    if word.endswith("ed"):
        bases.update((word[:-1], word[:-2]))
    forms = {
        form for base in bases for form in (base, f"{base}s", f"{base}es", singularize_name(base))
    }
    return forms - {"", "s", "es"} | {_PRONOUN_NOUNS.get(word, word)}


def _is_correction(word: str, uttered_word: str) -> bool:
    """Return whether the words differ by at most one typing error after their first two letters."""
    return word[:2] == uttered_word[:2] and OSA.distance(word, uttered_word, score_cutoff=1) <= 1
