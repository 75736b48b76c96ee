"""Matching of names and attributes against the graph's index.

A returned set may belong to the index: do not mutate it.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import islice

from spice_ros.graph import lexicon
from spice_ros.graph.index import IdTable
from spice_ros.graph.labels import NUMBER_VALUES, normalize_labels, split_label
from spice_ros.graph.lexicon import ORDINALS, Words
from spice_ros.graph.morphology import get_head_word, is_plural, split_term, stem_word
from spice_ros.graph.places import classify_name
from spice_ros.graph.scene_graph import Node, SceneGraph

POSSESSIVE = "'s"
_MAX_NAME_WORDS = 10
_MAX_SPAN_WORDS = 3
_MAX_VARIANTS = 32
# Head nouns that a speaker may omit: "first aid" for "first aid kit".
_OMISSIBLE_HEADS = ("kit", "room", "area", "unit", "set", "dispenser", "bottle", "roll", "pack")
_SPELLING_PAIRS = (
    ("our", "or"), ("is", "iz"), ("ys", "yz"), ("tre", "ter"), ("bre", "ber"), ("grey", "gray"),
    ("tyre", "tire"), ("disc", "disk"), ("inium", "inum"), ("mould", "mold"), ("ogue", "og"),
    ("aes", "es"), ("aed", "ed"), ("aem", "em"), ("ellery", "elry"), ("ghurt", "gurt"),
    ("ellin", "elin"), ("elle", "ele"), ("ollen", "olen"), ("aught", "aft"), ("ptor", "pter"),
    ("é", "e"), ("cheque", "check"), ("doughnut", "donut"), ("whiskey", "whisky"),
)  # fmt: skip
_NUMBER_PAIRS = [(word, str(value)) for word, value in NUMBER_VALUES.items()]
_NUMBER_PAIRS += [
    (word, f"{value}{({1: 'st', 2: 'nd', 3: 'rd'}).get(value, 'th')}")
    for value, word in enumerate(ORDINALS, 1)
]
_ORDINAL_LABELS = [str(value) for value, _ in enumerate(ORDINALS, 1)]
_NUMBER_SPELLINGS = dict(_NUMBER_PAIRS) | {digits: word for word, digits in _NUMBER_PAIRS}


def split_words(text: str) -> Words:
    """Return lowercase words without outer punctuation. A possessive ending is a separate word."""
    text = " ".join(split_term(text)).lower().replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    text = re.sub(r"(?:#|\bno\. ?|(?<=\w )number )(?=\d)", "", text)
    text = re.sub(r"(?<=\w)'s\b|(?<=\ws)'(?= \w)", f" {POSSESSIVE}", normalize_labels(text))
    words = (word.strip('.;:?!"') for word in text.split())
    words = (word if word == POSSESSIVE else word.strip("'") for word in words)
    return tuple(filter(None, words))


def match_name(
    graph: SceneGraph, words: Words, include_synonyms: bool = False, is_noun: bool = False
) -> set[int]:
    """Return the IDs of the nodes that adjectives followed by a noun refer to.

    Spelling variants and aliases always match. Synonyms, and then names without their head noun,
    are tried only if nothing else matches.

    Args:
        graph: The graph.
        words: The output of `split_words`.
        include_synonyms: Match synonyms even if the name itself matches.
        is_noun: The last word is not an adjective, so "glass" does not match a glass table.
    """
    if not 0 < len(words) <= _MAX_NAME_WORDS:
        return set()
    variants = _list_variants(graph, words, include_synonyms)
    node_ids = _unite_sets(_match_head(graph, variant) for variant in variants)
    if not node_ids and not include_synonyms:
        return match_name(graph, words, True, is_noun)
    return (
        node_ids
        or _unite_sets(_match_last_modifier(graph, variant, is_noun) for variant in variants)
        or _unite_sets(_match_partial_name(graph, variant) for variant in variants)
    )


def match_attribute(graph: SceneGraph, words: Words, include_names: bool = False) -> set[int]:
    """Match word by word, so that "blue" also matches "dark blue".

    With `include_names`, "spare" also matches the name "spare key", and "third" the label 3.
    """
    index = graph.index
    is_count = len(words) == 1 and words[0].isdecimal()
    table = index.by_stem if include_names and not is_count else index.by_modifier
    variants = _list_variants(graph, words[:_MAX_NAME_WORDS], include_synonyms=True)
    entries = [_intersect_entries(table, variant) for variant in variants]
    if include_names and words and words[0] in ORDINALS:
        label = _ORDINAL_LABELS[ORDINALS.index(words[0])]
        entries.append(index.by_stem.get(label, set()) - index.by_modifier.get(label, set()))
    return _unite_sets(entries)


def _list_variants(graph: SceneGraph, words: Words, include_synonyms: bool) -> list[Words]:
    """Return the respellings of `words` that consist only of words in the index."""
    index = graph.index

    def is_indexed(word: str) -> bool:
        return (stem := stem_word(word)) in index.by_stem or stem in index.by_alias_stem

    suffixes: dict[int, list[Words]] = {len(words): [()]}
    for start in reversed(range(len(words))):
        variants = (
            (*spelling, *suffix)
            for end in range(start + 1, min(len(words), start + _MAX_SPAN_WORDS) + 1)
            if suffixes[end]
            for spelling in _list_spellings(words[start:end], include_synonyms)
            if all(map(is_indexed, spelling))
            for suffix in suffixes[end]
        )
        suffixes[start] = list(dict.fromkeys(islice(variants, _MAX_VARIANTS)))
    return suffixes[0]


@lru_cache(maxsize=4096)
def _list_spellings(words: Words, include_synonyms: bool) -> list[Words]:
    """Return the other ways to write one word, or one compound of several words."""
    parts = [part for word in words for part in word.split("-") if part] or [*words]
    spellings = [words, tuple(parts), ("-".join(parts),)]
    if not re.search(r"\d \d", " ".join(parts)):  # "1 2" is not "12".
        spellings.append(("".join(parts),))
    if len(parts) == 3:  # "first-aid kit"
        spellings.append((f"{parts[0]}-{parts[1]}", parts[2]))
    if len(words) == 1:
        (word,) = words
        spellings += [(f"{word}.",), (word.replace("'", ""),), (_NUMBER_SPELLINGS.get(word, word),)]
        for old, new in (*_SPELLING_PAIRS, *(pair[::-1] for pair in _SPELLING_PAIRS)):
            if old in word and (len(word) > 4 or len(old) > 3 or "é" in (old, new)):
                spellings.append((new.join(word.rsplit(old, 1)),))
        for offset in range(1, len(word)):
            first, second = word[:offset], word[offset:]
            if not (first[-1].isdecimal() and second[0].isdecimal()):
                spellings.append((f"{first}-{second}",))
                if min(len(first), len(second)) > 2 or second.isdecimal() or first.isdecimal():
                    spellings.append((first, second))
    if include_synonyms:
        for spelling in tuple(spellings):
            for synonym in lexicon.get_synonyms(tuple(map(stem_word, spelling))):
                spellings += _list_spellings(synonym, False)
        if len(words) == 2 and words[0] in ORDINALS:  # "third drawer" for "drawer 3".
            spellings.append((words[1], _ORDINAL_LABELS[ORDINALS.index(words[0])]))
        if len(words) == 2 and words[1] in _ORDINAL_LABELS:
            spellings.append((ORDINALS[_ORDINAL_LABELS.index(words[1])], words[0]))
    return list(dict.fromkeys(spellings))


def _match_head(graph: SceneGraph, words: Words) -> set[int]:
    """Match a name or alias with the same head noun and label: "table" is not "table lamp"."""
    index, phrase = graph.index, " ".join(words)
    head, label = get_head_word(phrase), split_label(phrase)[1]
    node_ids = index.by_head_word.get(head, set())
    if words[1:]:
        node_ids = node_ids & _intersect_entries(index.by_stem, words)
    alias_ids = set()
    if label:
        node_ids = {node_id for node_id in node_ids if _has_label(graph[node_id], label)}
    stems = set(map(stem_word, words))
    for node in map(graph.__getitem__, index.by_alias_stem.get(stem_word(words[-1]), ())):
        for alias in node.aliases:
            alias_stems = set(map(stem_word, split_term(" ".join((alias, *node.attributes)))))
            has_label = not label or split_label(alias)[1] == label
            if get_head_word(alias) == head and has_label and stems <= alias_stems:
                alias_ids.add(node.id)
    return _unite_sets((node_ids, alias_ids))


def _has_label(node: Node, label: str) -> bool:
    """Accept "bed 4", and "bed" with the attribute 4, but not a group of 4 beds."""
    if own_label := split_label(" ".join(split_term(node.name)))[1]:
        return own_label == label
    return label in node.name.split() or (label in node.attributes and not is_plural(node.name))


def _match_last_modifier(graph: SceneGraph, words: Words, is_noun: bool) -> set[int]:
    """Match a last word that is an attribute, or that follows "of": "tea" in "box of tea"."""
    index, phrase, last_stem = graph.index, " ".join(words), stem_word(words[-1])
    if split_label(phrase)[1]:
        return set()
    node_ids = _intersect_entries(index.by_stem, words) & index.by_modifier.get(last_stem, set())
    if is_noun and last_stem not in lexicon.PERSON_NOUNS:
        return {
            node.id
            for node in map(graph.__getitem__, node_ids)
            if last_stem in node.name or classify_name(node.name)
        }
    return node_ids


def _match_partial_name(graph: SceneGraph, words: Words) -> set[int]:
    """Match a name without a generic head noun, a given name, or a bare label."""
    index = graph.index
    if split_label(" ".join(words))[1]:
        return set()
    node_ids = _intersect_entries(index.by_stem, words)
    if len(words) == 1 and (re.search(r"\d", words[0]) or classify_name(words[0])):
        return {
            node.id
            for node in map(graph.__getitem__, node_ids)
            if split_label(node.name)[1] == words[0] or classify_name(node.name)
        }
    heads = (index.by_head_word.get(head, set()) & node_ids for head in _OMISSIBLE_HEADS)
    return _unite_sets(heads)


def _intersect_entries(table: IdTable[str], words: Sequence[str]) -> set[int]:
    entries = sorted((table.get(stem_word(word), set()) for word in words), key=len)
    return set.intersection(*entries) if entries[1:] else next(iter(entries), set())


def _unite_sets(id_sets: Iterable[set[int]]) -> set[int]:
    """Return the union, without a copy if only one set is not empty."""
    nonempty_sets: Iterator[set[int]] = filter(None, id_sets)
    first, rest = next(nonempty_sets, set()), list(nonempty_sets)
    return first.union(*rest) if rest else first
