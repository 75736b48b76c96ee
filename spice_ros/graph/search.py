"""The matcher behind queries, questions and goals: from a pattern or a phrase to node IDs.

A returned set may belong to the graph's index: do not mutate it.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from spice_ros.graph import lexicon
from spice_ros.graph.containment import is_room
from spice_ros.graph.labels import split_label
from spice_ros.graph.lexicon import Words
from spice_ros.graph.morphology import stem_word
from spice_ros.graph.name_matching import POSSESSIVE, match_attribute, match_name, split_words
from spice_ros.graph.places import classify_name, find_place_chain, find_usual_places, is_person
from spice_ros.graph.relation_matching import NodeSet, is_predicate, match_relation
from spice_ros.graph.scene_graph import SceneGraph

_REQUEST = re.compile(r"^(?:please )?(?:find|show|list)(?: me)? ")
_CONTRACTION = re.compile(r"\b(wh(?:ere|at|o)|that|there|it) 's|'re\b")
_NEGATION = re.compile(r"\b(?:(?:is|are|does|do)n't|except(?: for)?|other than)\b|\bnon-")
_STOP_WORD = re.compile(
    r"an?|the|all|any|every|some|my|y?our|and|but|either|is|are|does|do|there|that|which|wh(ere|at)"
)
WILDCARD_NOUN = re.compile(r"(?:any|every|some)?things?|objects?|items?|ones?|stuff")
PERSON_WILDCARD = re.compile(r"who|people|persons?|(?:any|every|some)(?:one|body)")
_MAX_PREDICATE_WORDS = 5
_MAX_PHRASE_WORDS = 40
_SHORTLIST_SIZE = 6  # For each criterion of `rank_nodes`.
_MAX_SCANNED_NODES = 500  # The most nodes that are inspected one by one.


class Relation(NamedTuple):
    predicate: str
    other: "NodePattern"
    is_inverse: bool = False  # The edge leads from `other` to the matched node.
    is_negated: bool = False


@dataclass(frozen=True)
class NodePattern:
    """The conditions on one node.

    Attributes:
        name: A noun phrase, or an empty string for any node.
        attributes: Attributes that the node must have.
        excluded_attributes: Attributes that the node must not have.
        relations: Conditions on the node's edges.
        node_id: The only node that may match, whatever `name` is, or None.
        is_person: Whether only a person may match.
    """

    name: str = ""
    attributes: tuple[str, ...] = ()
    excluded_attributes: tuple[str, ...] = ()
    relations: tuple[Relation, ...] = ()
    node_id: int | None = None
    is_person: bool = False


def match_pattern(
    graph: SceneGraph, pattern: NodePattern, include_synonyms: bool = False, is_direct: bool = False
) -> set[int]:
    """Return the IDs that satisfy `pattern`.

    Args:
        graph: The graph.
        pattern: The conditions.
        include_synonyms: As for `match_name`; it applies to the pattern's own name only.
        is_direct: As for `match_relation`; it applies to the pattern's own relations only.
    """
    return _expand_set(graph, _match_pattern(graph, pattern, include_synonyms, is_direct))


def find_nodes_by_phrase(graph: SceneGraph, phrase: str) -> set[int]:
    """Return the IDs that match `phrase`. Relations nest right: "a on (b in c)"."""
    words = split_words(phrase)
    if exact_ids := match_name(graph, words):
        return exact_ids
    text = _CONTRACTION.sub(r"\1", _REQUEST.sub("", " ".join(words)))
    all_words = _NEGATION.sub("not ", re.sub(r"\bwithout\b", "not with", text)).split()
    # An "a" that ends a name is a label, as in "room a".
    words = tuple(
        word
        for index, word in enumerate(all_words)
        if not _STOP_WORD.fullmatch(word) or _is_label_a(graph, all_words, index)
    )
    if len(words) > _MAX_PHRASE_WORDS:
        return set()
    return _expand_set(graph, _PhraseMatcher(graph).match_phrase(words))


def find_best_node(
    graph: SceneGraph, phrase: str, recent_ids: Sequence[int] = (), room_id: int | None = None
) -> int | None:
    """Find the one node that a phrase such as "Anna's mug in the kitchen" most likely means.

    Args:
        graph: The graph.
        phrase: A noun phrase, as for `find_nodes_by_phrase`.
        recent_ids: The IDs of the recently mentioned nodes, most recent first.
        room_id: The ID of the current room, or None.

    Returns:
        The ID that `rank_nodes` puts first, or None if nothing matches or `phrase` names nothing.
    """
    words = [word for word in split_words(phrase) if not _STOP_WORD.fullmatch(word)]
    if not any(_is_descriptive(graph, word) for word in words):
        return None
    node_ids = find_nodes_by_phrase(graph, phrase)
    return next(iter(rank_nodes(graph, node_ids, " ".join(words), recent_ids, room_id)), None)


def rank_nodes(
    graph: SceneGraph,
    node_ids: set[int],
    name: str,
    recent_ids: Sequence[int],
    room_id: int | None,
    is_informative: Callable[[int], bool] | None = None,
) -> list[int]:
    """Return the best few of `node_ids`, best first.

    The order is: exactly named `name`, not out of stock, `is_informative` (by default, having a
    place), in the current room, recently mentioned, newest.
    """
    if len(node_ids) < 2:
        return list(node_ids)
    recency = {node_id: -rank for rank, node_id in reversed(list(enumerate(recent_ids)))}
    local_ids = match_relation(graph, node_ids, "in", {room_id}) if room_id is not None else set()
    local_ids |= node_ids & {room_id}
    ordered_ids = sorted(node_ids)
    groups = (
        ordered_ids,
        sorted(local_ids),
        sorted(node_ids & recency.keys(), key=recency.__getitem__),
        [node_id for node_id in ordered_ids[-_MAX_SCANNED_NODES:] if graph[node_id].name == name],
    )
    shortlist = {node_id for group in groups for node_id in group[-_SHORTLIST_SIZE:]}

    def has_place(node_id: int) -> bool:
        return bool(find_place_chain(graph, node_id) or find_usual_places(graph, node_id))

    def compute_rank(node_id: int) -> tuple[int, ...]:
        return (
            graph[node_id].name == name,
            "0" not in graph[node_id].attributes,
            node_id == room_id or (is_informative or has_place)(node_id),
            node_id in local_ids,
            recency.get(node_id, -len(recent_ids)),
            node_id,
        )

    return sorted(shortlist, key=compute_rank, reverse=True)


def find_persons(graph: SceneGraph, candidates: NodeSet) -> set[int]:
    """Return the `candidates` that are persons."""
    if candidates is not None and len(candidates) <= _MAX_SCANNED_NODES:
        return {node_id for node_id in candidates if is_person(graph, node_id)}
    index = graph.index
    words = lexicon.PERSON_NOUNS | lexicon.TITLES | lexicon.load_word_list("given_names")
    node_ids = set().union(*(index.by_stem[word] for word in index.by_stem.keys() & words))
    node_ids |= match_relation(graph, None, "hold", None)
    node_ids = node_ids if candidates is None else node_ids & candidates
    return {node_id for node_id in node_ids if is_person(graph, node_id)}


def _match_pattern(
    graph: SceneGraph, pattern: NodePattern, include_synonyms: bool = False, is_direct: bool = False
) -> NodeSet:
    node_ids: NodeSet = None
    if pattern.node_id is not None:
        node_ids = {pattern.node_id} if pattern.node_id in graph else set()
    elif pattern.name:
        words = split_words(pattern.name)
        node_ids = _PhraseMatcher(graph).match_compound(words, include_synonyms, is_noun=True)
    for attribute in pattern.attributes:
        attribute_ids = match_attribute(graph, split_words(attribute), include_names=True)
        node_ids = attribute_ids if node_ids is None else node_ids & attribute_ids
    for relation in sorted(pattern.relations, key=lambda item: item.is_negated):
        if node_ids == set():
            break
        predicate, other, is_inverse, is_negated = relation
        objects = _match_pattern(graph, other)
        related_ids = match_relation(graph, node_ids, predicate, objects, is_inverse, is_direct)
        node_ids = _expand_set(graph, node_ids) - related_ids if is_negated else related_ids
    for attribute in pattern.excluded_attributes:
        node_ids = _expand_set(graph, node_ids) - match_attribute(graph, split_words(attribute))
    return find_persons(graph, node_ids) if pattern.is_person else node_ids


class _PhraseMatcher:
    """Parses content words against a graph, where "cover" may be a noun or a predicate."""

    def __init__(self, graph: SceneGraph) -> None:
        self._graph = graph
        self._results: dict[Words, NodeSet] = {}

    def match_phrase(self, words: Words) -> NodeSet:
        """Return the matches of the first parse that has any."""
        if words not in self._results:
            parses = self._generate_parses(words)
            self._results[words] = next((ids for ids in parses if ids != set()), set())
        return self._results[words]

    def match_compound(
        self, words: Words, include_synonyms: bool = False, is_noun: bool = False
    ) -> set[int]:
        """Match a name, or a name after that of its owner, whole or room: "kitchen sink"."""
        graph = self._graph
        if node_ids := match_name(graph, words, include_synonyms, is_noun):
            return node_ids
        for index in range(len(words) - 1, 0, -1):
            is_possessive = words[index - 1] == POSSESSIVE
            if split_label(" ".join(words[index - 1 : index + 1]))[1] and not words[index + 1 :]:
                continue  # A label cannot be separated from its noun.
            subjects = self._match_simple_noun(words[index:])
            outer_words = words[: index - 1] if is_possessive else words[:index]
            if subjects == set() or not outer_words:
                continue
            outer_ids = self._match_outer_noun(outer_words, is_possessive)
            if subjects is None and not is_possessive:  # "the lab one", but not "bed one".
                outer_ids = {i for i in outer_ids or () if is_room(graph[i])}
                outer_ids -= {i for i in outer_ids if split_label(graph[i].name)[1]}
            for predicate in ("of", "in") if is_possessive else ("in", "of"):
                if node_ids := match_relation(graph, subjects, predicate, outer_ids):
                    return node_ids
        return set()

    def _match_outer_noun(self, words: Words, is_possessive: bool) -> NodeSet:
        return (
            self.match_phrase(words)
            if is_possessive
            else match_name(self._graph, words, is_noun=True)
        )

    def _generate_parses(self, words: Words) -> Iterator[NodeSet]:
        if "not" in words:
            yield match_name(self._graph, words)
            yield self._match_negation(words)
            return
        spans = list(self._generate_predicate_spans(words))
        for index in (index for index, word in enumerate(words) if word == "or"):
            # Both alternatives have a relation: "mugs in the sink or (plates) on the table".
            later_starts = [start for start, _ in spans if start > index]
            if later_starts and spans[0][0] < index:
                subject = words[: spans[0][0]] if later_starts[0] == index + 1 else ()
                yield self._match_either(words[:index], (*subject, *words[index + 1 :]))
                return
        yield self._match_noun_phrase(words, has_relation=bool(spans))
        for start, end in spans:
            if (subjects := self._match_noun_phrase(words[:start])) != set():
                predicate, objects = " ".join(words[start:end]), self.match_phrase(words[end:])
                yield match_relation(self._graph, subjects, predicate, objects)

    def _match_negation(self, words: Words) -> set[int]:
        """Match "mugs not in the sink", "mugs not red (in the sink)" and "not red mugs"."""
        index = len(words) - 1 - words[::-1].index("not")
        before, after = words[:index], words[index + 1 :]
        end = next((start for start, _ in self._generate_predicate_spans(after)), len(after))
        if not before and end > 1 and "or" not in after and self._is_modifier(after[0]):
            end = 1
        negated, rest = (after[:end], after[end:]) if end else (after, ())
        excluded_ids = _expand_set(self._graph, self.match_phrase(negated))
        return _expand_set(self._graph, self.match_phrase(before + rest)) - excluded_ids

    def _match_noun_phrase(self, words: Words, has_relation: bool = False) -> NodeSet:
        if "or" in words and not has_relation:
            index = words.index("or")
            left, right = words[:index], words[index + 1 :]
            if not (left and right):
                return set()
            if right[1:] and (left[-1] == POSSESSIVE or self._is_modifier(left[-1])):
                left += right[-1:]  # "red or blue mugs"
            elif split_label(" ".join(left[-1:] + right[:1]))[1] or self._is_modifier(right[-1]):
                right = left[:-1] + right  # "room 1 or 2", "mugs red or blue"
            return self._match_either(left, right)
        if (node_ids := self._match_simple_noun(words)) != set():
            return node_ids
        if words[-1] == POSSESSIVE:  # "Anna's", or a contracted "is" before a relation.
            return self.match_compound((*words, "one")) or self.match_phrase(words[:-1])
        return set() if has_relation else self.match_compound(words)

    def _match_simple_noun(self, words: Words) -> NodeSet:
        """Match adjectives followed by a noun. The noun may be a wildcard ("thing") or omitted."""
        graph = self._graph
        if not words:
            return None
        if PERSON_WILDCARD.fullmatch(words[-1]):
            candidates = match_attribute(graph, words[:-1], True) if words[1:] else None
            return find_persons(graph, candidates)
        if (node_ids := match_name(graph, words)) or not WILDCARD_NOUN.fullmatch(words[-1]):
            return node_ids
        # "bed one" is a label, so it does not match every bed.
        return match_attribute(graph, words[:-1], words[-1] != "one") if words[1:] else None

    def _match_either(self, left: Words, right: Words) -> NodeSet:
        left_ids, right_ids = self.match_phrase(left), self.match_phrase(right)
        return None if left_ids is None or right_ids is None else left_ids | right_ids

    def _is_modifier(self, word: str) -> bool:
        index, stem = self._graph.index, stem_word(word)
        is_adjective = lexicon.is_color(word) or lexicon.is_state(word) or stem in index.by_modifier
        return is_adjective and stem not in index.by_head_word and not classify_name(word)

    def _generate_predicate_spans(self, words: Words) -> Iterator[tuple[int, int]]:
        """Yield the `(start, end)` spans of predicates, leftmost first and then longest first."""
        for start in range(len(words)):
            for end in range(min(len(words), start + _MAX_PREDICATE_WORDS), start, -1):
                if is_predicate(self._graph, words[start:end]):
                    yield start, end


def _is_descriptive(graph: SceneGraph, word: str) -> bool:
    if word in (POSSESSIVE, "not", "or") or WILDCARD_NOUN.fullmatch(word):
        return False
    return stem_word(word) in graph.index.by_head_word or not is_predicate(graph, (word,))


def _is_label_a(graph: SceneGraph, words: list[str], index: int) -> bool:
    if words[index] != "a" or index == 0:
        return False
    return index == len(words) - 1 or bool(match_name(graph, (words[index - 1], "a")))


def _expand_set(graph: SceneGraph, node_ids: NodeSet) -> set[int]:
    return graph.ids if node_ids is None else node_ids
