"""Normalize Visual Genome's free-form names, attributes and predicates.

Parts of speech come from a dictionary, because a label of one or two words is too short to tag.
"""

import re
from collections.abc import Iterable
from functools import cache
from itertools import takewhile

from lemminflect import getAllLemmas

MAX_NAME_WORDS = 3
MAX_ATTRIBUTE_WORDS = 2
MAX_PREDICATE_WORDS = 4

_get_lemmas = cache(getAllLemmas)  # By part-of-speech tag.


def _make_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


_STOP_WORDS = _make_set("a an the this that these those some it its his her their very")
_BE = _make_set("is are was were be been being")
_HAVE = _make_set("has have")
_PREPOSITIONS = _make_set(
    "about above across against along alongside among around at atop behind below beneath beside "
    "between by down for from in inside into near of off on onto out outside over past through to "
    "toward towards under underneath up upon with within"
)
_SPATIAL_WORDS = _make_set("front back top bottom side middle edge corner left right next close")
_RELATION_WORDS = _PREPOSITIONS | _SPATIAL_WORDS
_COLORS = _make_set("black blue brown gold gray green orange pink purple red silver white yellow")
_SIZES = _make_set("big large little long short small")
_MATERIALS = _make_set("brick cardboard concrete glass leather metal steel stone")
_COMPOUNDS = frozenset({"hot dog", "high chair", "orange juice", "remote control", "white board"})
_NUMERALS = ("one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
CANONICAL_SPELLINGS = {"grey": "gray", "wood": "wooden", "blond": "blonde"} | {
    word: str(count) for count, word in enumerate(_NUMERALS, 1)
}


def parse_name(label: str) -> tuple[str, list[str]]:
    """Return the noun ("" if none) and its adjectives: "a red table" gives ("table", ["red"])."""
    delimiters = _PREPOSITIONS | _BE | _HAVE | {"and"}
    words = list(takewhile(lambda word: word not in delimiters, _tokenize(label)))
    adjectives = []
    while len(words) > 1 and " ".join(words) not in _COMPOUNDS and _is_modifier(words[0]):
        adjectives += parse_attributes(words.pop(0))
    if not 0 < len(words) <= MAX_NAME_WORDS or not re.fullmatch(r"[a-z][a-z-]+", words[-1]):
        return "", []
    # The dictionary lacks rare nouns, and lists some common ones only as verbs.
    tags = _get_lemmas(words[-1]).keys()
    is_noun = not tags or bool(tags & {"NOUN", "VERB"}) or words[-1] == "remote"
    is_color = words[-1] in _COLORS - {"orange"}
    return (" ".join(words), adjectives) if is_noun and not is_color else ("", [])


def parse_attributes(label: str) -> list[str]:
    """Return the adjectives, participles and numerals in `label`: "black and white" gives two."""
    parts = re.split(r",|&|\band\b", label.lower())
    phrases = ([CANONICAL_SPELLINGS.get(word, word) for word in _tokenize(part)] for part in parts)
    return [
        " ".join(words)
        for words in phrases
        if 0 < len(words) <= MAX_ATTRIBUTE_WORDS and all(map(_is_attribute_word, words))
    ]


def merge_attributes(terms: Iterable[str]) -> tuple[str, ...]:
    """Remove redundant terms: "red" subsumes "reddish", and "dark red" subsumes "red"."""
    merged = set(terms)
    merged -= {term.rpartition(" ")[2] for term in merged if " " in term}
    stems = {stem for term in merged for stem in (term, term + term[-1], term.removesuffix("e"))}
    return tuple(sorted(merged - {stem + "ish" for stem in stems}))


def parse_predicate(label: str) -> str:
    """Return a preposition, or a verb lemma with its preposition; "" if `label` is neither."""
    words = [word for word in _tokenize(label) if word not in _BE]
    if not 0 < len(words) <= MAX_PREDICATE_WORDS:
        return ""
    verbs = _get_lemmas(words[0])["VERB"][:1] if is_verb(words[0]) else ()
    particles = words[len(verbs) :]
    if not set(particles) <= _RELATION_WORDS or (particles and particles[-1] not in _PREPOSITIONS):
        return ""
    return " ".join([*("lay" if verb == "lie" else verb for verb in verbs), *particles])


def is_verb(word: str) -> bool:
    return word not in _RELATION_WORDS and "VERB" in _get_lemmas(word)


def _tokenize(label: str) -> list[str]:
    words = re.findall(r"[a-z0-9]+(?:-[a-z0-9]+)*", re.sub(r"'s\b", "", label.lower()))
    return [word for word in words if word not in _STOP_WORDS]


def _is_modifier(word: str) -> bool:
    """Return False if `word` can start a compound noun, as "light" does in "light switch"."""
    tags = _get_lemmas(word)
    if word in _COLORS | _SIZES or word in CANONICAL_SPELLINGS:
        return True
    return "ADJ" in tags and "NOUN" not in tags and word not in _SPATIAL_WORDS


def _is_attribute_word(word: str) -> bool:
    tags = _get_lemmas(word)
    is_participle = "VERB" in tags and word not in tags["VERB"] and not word.endswith("s")
    is_numeral = word.isdigit() and len(word) <= 2
    is_adjective = "ADJ" in tags and word not in _PREPOSITIONS
    return is_adjective or is_participle or is_numeral or word in _MATERIALS
