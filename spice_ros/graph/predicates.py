"""Classification of edge predicates: spatial relations and synonyms."""

import re
from functools import lru_cache

_SUPPORT = "in|inside|into|within|on|onto|atop|on top of|to|from|around|across|over|through|down"
_SUPPORT += "|(?:side|back|bottom|edge|middle|corner|end|center|centre) of"
_PROXIMITY = "next to|close to|beside|near|by|behind|front of|in back of|against|above|under"
_PROXIMITY += "|below|beneath|underneath|between|opposite|across from|alongside|along|at|outside"
_PROXIMITY += "|(?:left|right)(?: side)? of|face|among|adjacent to"
_PROXIMITY += "|^(?:(?:hang|sit|stand) )?(?:over|around)"
_SPATIAL_PATTERN = re.compile(rf"\b(?:{_SUPPORT}|{_PROXIMITY})$")
_PROXIMITY_PATTERN = re.compile(rf"\b(?:{_PROXIMITY})$")
_NONSPATIAL_PATTERN = re.compile(
    r"(?:belong|own|assign|reserve|address|make|write|"
    r"look|talk|point|cover|wrap|dress|lead|listen) "
)
_AGENT_VERBS = ("own ", "make ", "write ")  # After these, "by" introduces an agent.
HOLDING_VERBS = ("hold", "carry", "contain")  # The target moves with the source.
_PATH_PATTERN = re.compile(r"(?:(?:open|go|come|run) )?(?:to|from|through|across|down)")
_BELOW_PATTERN = re.compile(r"\b(?:under|below|beneath|underneath)$")

PREDICATE_SYNONYMS = (
    ("near", "next to", "beside", "by"),
    ("on", "on top of"),
    ("in", "inside"),
    ("under", "below", "beneath", "underneath"),
)
_CANONICAL_PREDICATES = {synonym: group[0] for group in PREDICATE_SYNONYMS for synonym in group}


def is_spatial_predicate(predicate: str) -> bool:
    """Return whether an edge with `predicate` gives the position of its source."""
    return bool(_SPATIAL_PATTERN.search(predicate)) and not _NONSPATIAL_PATTERN.match(predicate)


def is_invalidated_by_move(predicate: str) -> bool:
    """Return whether an edge with `predicate` becomes false when its target moves."""
    if _PROXIMITY_PATTERN.search(predicate):
        return not predicate.startswith(_AGENT_VERBS)
    return predicate in HOLDING_VERBS


@lru_cache(maxsize=4096)
def is_support_predicate(predicate: str) -> bool:
    """Return whether the source is in, on or attached to the target, and so moves with it."""
    return is_spatial_predicate(predicate) and not is_invalidated_by_move(predicate)


@lru_cache(maxsize=4096)
def is_containment_predicate(predicate: str) -> bool:
    """Return whether the source is in, on or under the target, and so in the target's room."""
    is_below = is_spatial_predicate(predicate) and bool(_BELOW_PATTERN.search(predicate))
    return is_below or (is_support_predicate(predicate) and not _PATH_PATTERN.fullmatch(predicate))


def canonicalize_predicate(predicate: str) -> str:
    """Return the first synonym in the predicate's group: "near" for "next to" and "beside"."""
    return _CANONICAL_PREDICATES.get(predicate, predicate)
