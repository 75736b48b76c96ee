"""English noun morphology: stems, head words and plurals.

The rules use no lemmatizer. The bundled checkpoint and the published scores depend on their exact
results, they must handle out-of-vocabulary words, and `spice graph show` imports them.
"""

import re
import unicodedata
from functools import lru_cache

from spice_ros.graph.labels import split_label

_IRREGULAR_PLURALS = {
    "people": "person",
    "men": "man",
    "women": "woman",
    "children": "child",
    "feet": "foot",
    "teeth": "tooth",
    "mice": "mouse",
    "geese": "goose",
    "shelves": "shelf",
    "knives": "knife",
    "leaves": "leaf",
    "loaves": "loaf",
    "scarves": "scarf",
    "calves": "calf",
    "halves": "half",
    "buses": "bus",
    "lenses": "lens",
}


@lru_cache(maxsize=16384)
def stem_word(word: str) -> str:
    """Return a key shared by a noun's singular and plural. The key may not be a word."""
    word = _IRREGULAR_PLURALS.get(word, word)
    if len(word) > 2:
        word = re.sub(r"(?<!s)s$", "", word)
    if len(word) > 3:
        word = re.sub(r"(?<=[sxzho])e$", "", re.sub(r"ie$", "y", word))
    return word


def split_term(term: str) -> list[str]:
    """Split `term` at whitespace, underscores, commas and parentheses, after NFKC normalization."""
    return re.sub(r"[_,()]", " ", unicodedata.normalize("NFKC", term)).split()


@lru_cache(maxsize=16384)
def get_head_word(name: str) -> str:
    """Return the stem of the head noun: "mug" for "coffee mugs", "mug of tea" and "mug 4"."""
    noun, _ = split_label(" ".join(split_term(re.split(r"[ _]of[ _]| \(", name)[0])))
    return stem_word(noun.rpartition(" ")[2]) if noun else name


def has_plural_suffix(name: str) -> bool:
    return name.endswith("s") and not name.endswith("ss")


def strip_plural_suffix(name: str) -> str:
    """Remove one final "s". This is the only plural normalization that the metrics apply."""
    return name[:-1] if has_plural_suffix(name) else name


def is_plural(name: str) -> bool:
    """Return whether `name` takes no indefinite article: "cups" and "men", but not "bus"."""
    return bool(re.search(r"[^su]s$|^(?:people|men|women|children)$", name))


def singularize_name(name: str) -> str:
    """Return `name` with its head noun in the singular: "box of tea" for "boxes of tea"."""
    word = name.partition(" of ")[0].rpartition(" ")[2]
    singular = stem_word(word)
    # Appending "s" to a singular noun does not change its stem.
    if word.endswith(("ss", "us")) or singular == stem_word(f"{word}s"):
        return name
    if word == f"{singular}es" and not singular.endswith(("x", "ss", "sh", "ch", "ato", "bus")):
        singular += "e"
    head, separator, complement = name.partition(" of ")
    return f"{head.removesuffix(word)}{singular}{separator}{complement}"
