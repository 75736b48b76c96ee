"""Matching of relations between sets of nodes, by set operations on the graph's index."""

import re
from collections.abc import Iterable
from functools import lru_cache
from itertools import islice

from spice_ros.graph import lexicon
from spice_ros.graph.containment import POSSESSION, is_room
from spice_ros.graph.index import IdTable
from spice_ros.graph.lexicon import Words
from spice_ros.graph.morphology import get_head_word
from spice_ros.graph.places import CARRYING_VERBS, find_holder_chain, is_person
from spice_ros.graph.predicates import (
    HOLDING_VERBS,
    canonicalize_predicate,
    is_containment_predicate,
    is_support_predicate,
)
from spice_ros.graph.scene_graph import SceneGraph

NodeSet = set[int] | None  # None stands for every node, to avoid a copy of all IDs.

_IRREGULAR_VERBS = {"has": "have", "held": "hold", "lying": "lay", "lie": "lay", "lies": "lay"}
_IRREGULAR_VERBS |= {"got": "have", "own": "have", "owns": "have", "hung": "hang", "kept": "belong"}
_PREPOSITION = re.compile(r"(?:in|on|at) \w+(?: side)? of|\w+ of|(?:next|close) to|across from")
_PREPOSITION_SYNONYMS = {
    "close to": "near", "adjacent to": "near", "alongside": "near", "over": "above", "within": "in",
    "inside of": "in", "into": "in", "onto": "on", "atop": "on", "across from": "opposite",
    "in back of": "behind",
}  # fmt: skip
_MAX_UPWARD_NODES = 32  # Up to this many nodes, it is cheaper to climb than to descend.
# Holders for which "in" and "on" are interchangeable.
_OPEN_HOLDERS = lexicon.build_stem_set(
    "cart trolley tray rack shelf bookcase bookshelf stand bed chair armchair wheelchair sofa "
    "couch plate dock holder ward patio balcony porch landing corridor"
)


@lru_cache(maxsize=4096)
def compute_predicate_key(predicate: str) -> str:
    """Return a key shared by a predicate's synonyms and inflections. It may not be a word."""
    phrase = re.sub(r"\b(?:the|an?|is|are) ", "", predicate.lower().strip())
    phrase = re.sub(r"\b(?:(?:to|on|at) )?(left|right)(?: side)? of", r"\1 of", phrase)
    if (preposition := _canonicalize_preposition(phrase)) != phrase:
        return compute_predicate_key(preposition)
    verb, _, preposition = phrase.partition(" ")
    verb = re.sub(r"ie[sd]$", "y", _IRREGULAR_VERBS.get(verb, verb))
    verb = re.sub(r"(.)\1$", r"\1", re.sub(r"(?<=..)(?:ing|ed|es|s|e)$", "", verb))
    return f"{verb} {_canonicalize_preposition(preposition)}".strip()


def _canonicalize_preposition(preposition: str) -> str:
    return _PREPOSITION_SYNONYMS.get(preposition) or canonicalize_predicate(preposition)


_HAVE = compute_predicate_key(POSSESSION)
_CARRYING_KEYS = tuple(map(compute_predicate_key, CARRYING_VERBS))
CONTAINMENT_KEYS = ("in", "on", "under", "at")
_CONVERSE_PAIRS = [
    tuple(map(compute_predicate_key, pair.split("/")))
    for pair in re.split(
        ", ",
        "near/near, opposite/opposite, above/under, behind/in front of, left of/right of, "
        "north of/south of, east of/west of, in/contain",
    )
]
CONVERSE_KEYS = {key: other for pair in _CONVERSE_PAIRS for key, other in (pair, pair[::-1])}
# Predicates that are matched as another one with the subject and the object swapped.
_PASSIVE_KEYS = {
    compute_predicate_key(passive): compute_predicate_key(active)
    for active, passives in (
        (POSSESSION, ("of", "part of", "belong to", "owned by")),
        ("hold", ("held by", "carried by")),
        ("in", ("contain",)),
    )
    for passive in passives
}
_BUILT_IN_KEYS = {*CONTAINMENT_KEYS, *CONVERSE_KEYS, *_PASSIVE_KEYS, *_CARRYING_KEYS, _HAVE, "with"}


def is_predicate(graph: SceneGraph, words: Words) -> bool:
    """Return whether `words` are a known preposition, or a predicate of the graph."""
    if words[0] in ("one", "ones"):  # These have the same key as "on".
        return False
    key = compute_predicate_key(" ".join(words))
    return bool(key) and (key in _BUILT_IN_KEYS or bool(_get_tables(graph, key)))


def compute_preposition_key(predicate: str) -> str:
    """Return the key of "on" for "sit on", and the key of `predicate` if it has no verb."""
    return _compute_lookup_keys(predicate)[-1]


def match_relation(
    graph: SceneGraph,
    subjects: NodeSet,
    predicate: str,
    objects: NodeSet,
    is_inverse: bool = False,
    is_direct: bool = False,
) -> set[int]:
    """Return the `subjects` that are related to any of `objects`.

    Args:
        graph: The graph.
        subjects: The candidates.
        predicate: The relation; an empty string matches every predicate.
        objects: The nodes at the other end of the relation.
        is_inverse: The edge leads from the object to the subject.
        is_direct: "in" omits the contents of a holder's contents, unless nothing else matches.
            Other predicates always do so. A room includes all of its contents in either case.
    """
    if subjects == set() or objects == set():
        return set()
    key = compute_predicate_key(predicate)
    if key in _PASSIVE_KEYS:
        literal_ids = _match_edges(graph, subjects, _get_tables(graph, key), objects, is_inverse)
        active_key = _PASSIVE_KEYS[key]
        return literal_ids | _match_key(graph, subjects, active_key, objects, not is_inverse, False)
    node_ids = _match_key(graph, subjects, key, objects, is_inverse, is_direct)
    if not node_ids and predicate and (preposition := compute_preposition_key(predicate)) != key:
        return _match_key(graph, subjects, preposition, objects, is_inverse, is_direct)
    return node_ids


def _match_key(
    graph: SceneGraph,
    subjects: NodeSet,
    key: str,
    objects: NodeSet,
    is_inverse: bool,
    is_direct: bool,
) -> set[int]:
    """Match the predicate's own edges and converse edges, and then what implies the predicate."""

    def match_keys(keys: Iterable[str], is_reversed: bool) -> set[int]:
        tables = [table for item in keys for table in _get_tables(graph, item)]
        return _match_edges(graph, subjects, tables, objects, is_reversed)

    node_ids = match_keys(_CARRYING_KEYS if key in _CARRYING_KEYS[:2] else [key], is_inverse)
    if key in CONVERSE_KEYS:
        node_ids |= match_keys([CONVERSE_KEYS[key]], not is_inverse)
    if key in (_HAVE, "with") and not node_ids:
        node_ids = match_keys((_HAVE, "with", "contain", *_CARRYING_KEYS), is_inverse)
        inverse_keys = ("in", "on", *(_CARRYING_KEYS if key == "with" else ()))
        return node_ids or match_keys(inverse_keys, not is_inverse)
    if key == "at":
        node_ids |= _match_key(graph, subjects, "near", objects, is_inverse, is_direct)
    if key not in CONTAINMENT_KEYS or objects is None:
        return node_ids
    if is_inverse:
        return node_ids or _intersect_sets(subjects, _collect_holders(graph, objects, key))
    return node_ids | _match_contents(graph, subjects, key, objects, is_direct)


def _match_contents(
    graph: SceneGraph, subjects: NodeSet, key: str, holder_ids: set[int], is_direct: bool
) -> set[int]:
    """Return the `subjects` that are in, on or under the holders or their parts."""
    scope = None
    if subjects is not None and len(subjects) <= _MAX_UPWARD_NODES:
        scope = subjects.union(*(_collect_chain_ids(graph, node_id) for node_id in subjects))
        holder_ids = holder_ids & scope
    if not holder_ids:
        return set()
    sample = [graph[node_id] for node_id in islice(holder_ids, _MAX_UPWARD_NODES)]
    descent = _Descent(graph, scope)
    if key != "under" and all(map(is_room, sample)):
        return _intersect_sets(subjects, descent.collect_descendants(holder_ids))
    is_open = key != "under" and all(get_head_word(node.name) in _OPEN_HOLDERS for node in sample)
    keys = ("in", "on") if is_open or key == "at" else (key,)
    tables = [table for item in keys for table in _get_tables(graph, item)]
    direct_ids = _collect_sources(tables, holder_ids)
    if key != "under":
        if part_ids := descent.collect_parts(holder_ids):
            part_tables = descent.containment_tables if key == "in" or is_open else tables
            direct_ids |= _collect_sources(part_tables, part_ids)
        if key == "in":
            direct_ids |= _match_edges(graph, None, _get_tables(graph, "contain"), holder_ids, True)
    if (is_direct or key != "in") and (node_ids := _intersect_sets(subjects, direct_ids)):
        return node_ids
    return _intersect_sets(subjects, direct_ids | descent.collect_descendants(direct_ids))


class _Descent:
    """A set-wise traversal from holders to their contents: the converse of `find_holder_chain`."""

    def __init__(self, graph: SceneGraph, scope: NodeSet) -> None:
        self._graph, self._scope = graph, scope
        sources = graph.index.edge_sources
        self.containment_tables = [t for p, t in sources.items() if is_containment_predicate(p)]
        self._holding_tables = [sources[p] for p in {*HOLDING_VERBS, "wear"} if p in sources]

    def collect_descendants(self, holder_ids: set[int]) -> set[int]:
        node_ids: set[int] = set()
        frontier = holder_ids
        while frontier:
            children = _collect_sources(self.containment_tables, frontier)
            children |= _match_edges(self._graph, None, self._holding_tables, frontier, True)
            children |= self.collect_parts(frontier)
            frontier = _intersect_sets(self._scope, children)
            frontier = frontier if frontier.isdisjoint(node_ids) else frontier - node_ids
            node_ids |= frontier
        return node_ids

    def collect_parts(self, whole_ids: set[int]) -> set[int]:
        """Return the parts that have no holder of their own other than the room of the whole."""
        graph = self._graph
        table = graph.index.edge_sources.get(POSSESSION, {})
        part_ids = set()
        for part_id in _match_edges(graph, self._scope, [table], whole_ids, True):
            whole_id = next(iter(table[part_id] & whole_ids))
            if is_person(graph, whole_id):
                continue
            has_edges = graph.edges_from(part_id) or any(part_id in t for t in self._holding_tables)
            if not has_edges or whole_id in _collect_chain_ids(graph, part_id):
                part_ids.add(part_id)
        return part_ids


def _collect_holders(graph: SceneGraph, node_ids: set[int], key: str) -> set[int]:
    """Return the indirect holders of the newest of `node_ids`."""
    return {
        place.node.id
        for node_id in sorted(node_ids)[-_MAX_UPWARD_NODES:]
        for place in find_holder_chain(graph, node_id)
        if key in ("at", compute_preposition_key(place.predicate))
    }


def _collect_chain_ids(graph: SceneGraph, node_id: int) -> set[int]:
    return {place.node.id for place in find_holder_chain(graph, node_id)}


def _match_edges(
    graph: SceneGraph,
    subjects: NodeSet,
    tables: list[IdTable[int]],
    objects: NodeSet,
    is_inverse: bool,
) -> set[int]:
    """Return the `subjects` that have an edge in `tables` to, or else from, one of `objects`."""
    if not is_inverse:
        return _intersect_sets(subjects, _collect_sources(tables, objects))
    node_ids: set[int] = set()
    for table in tables:
        targets = table.keys() if subjects is None else table.keys() & subjects
        if objects is None:
            node_ids.update(targets)
        elif len(objects) * _MAX_UPWARD_NODES < len(targets):
            edges = (edge for source in objects for edge in graph.edges_from(source))
            node_ids.update(t for s, _, t in edges if t in targets and s in table[t])
        elif subjects is None:
            node_ids.update([t for t, sources in table.items() if not sources.isdisjoint(objects)])
        else:
            node_ids.update([t for t in targets if not table[t].isdisjoint(objects)])
    return node_ids


def _collect_sources(tables: list[IdTable[int]], targets: NodeSet) -> set[int]:
    sources: set[int] = set()
    for table in tables:
        sources.update(*map(table.__getitem__, table.keys() & targets if targets else ()))
        if targets is None:
            sources.update(*table.values())
    return sources


def _intersect_sets(candidates: NodeSet, node_ids: set[int]) -> set[int]:
    return node_ids if candidates is None else candidates & node_ids


def _get_tables(graph: SceneGraph, key: str) -> list[IdTable[int]]:
    sources = graph.index.edge_sources
    return [sources[name] for name in sources if not key or key in _compute_lookup_keys(name)]


@lru_cache(maxsize=4096)
def _compute_lookup_keys(predicate: str) -> Words:
    """Return the keys that match `predicate`: "sit on" is also matched by "sit" and by "on"."""
    phrase = re.sub(r"\bthe ", "", predicate)
    verb, _, preposition = phrase.partition(" ")
    if _PREPOSITION.fullmatch(phrase):
        is_same_place = is_support_predicate(predicate) and verb in ("in", "on")
        variants = [phrase, verb] if is_same_place else [phrase]
    elif verb == "belong" or not preposition:  # A usual place is not the current place.
        variants = [verb, phrase]
    else:
        variants = [phrase, verb, preposition]
    return tuple(map(compute_predicate_key, variants))
