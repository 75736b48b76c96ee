"""Select a bounded subgraph for the prompt, so that parse time does not grow with the graph."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from functools import cache, partial
from heapq import nlargest, nsmallest
from itertools import chain, islice, pairwise, zip_longest

from spice_ros.graph import containment
from spice_ros.graph.labels import find_numbers, normalize_labels, split_label
from spice_ros.graph.morphology import get_head_word, stem_word
from spice_ros.graph.operations import Pose
from spice_ros.graph.scene_graph import Edge, Node, SceneGraph
from spice_ros.parser.notation import (
    ATTRIBUTE,
    EDGE,
    HERE,
    MENTION,
    Claim,
    NodeReference,
    normalize_term,
)

COREFERENCE_TIMEOUT_S = 120.0
MAX_FOCUS_NODES = 4
MAX_KNOWN_NODES = 10
MAX_MATCHES_PER_TERM = 3
MAX_SAME_NAME_NODES = 5  # The number in a node reference has one digit.
MAX_CANDIDATES = 16  # For each pruning criterion, when many nodes have the same head word.
MAX_LINKED_NODES = 500  # For each step from a named node or the current room, when pruning.
MAX_ATTRIBUTES = 5
MAX_EDGES = 3
MAX_RECENT_NODES = 16  # The search range for a description ("the red one") or an ASR error.
MAX_MENTION_HISTORY = 512  # Nodes with older mentions are ranked by id.


@dataclass(frozen=True)
class DialogueState:
    """The mention history and the current room, for reference resolution."""

    recent_ids: tuple[int, ...] = ()  # Most recent first.
    focus_ids: tuple[int, ...] = ()  # From the last sentence with mentions, subject first.
    focus_time_s: float = 0.0
    room_id: int | None = None  # The room that the robot is in.
    announcement_pose: Pose | None = None  # The robot's pose when `room_id` was announced.

    def add_mentions(self, node_ids: Sequence[int], time_s: float) -> "DialogueState":
        """Return a new state with `node_ids` in focus, or this state if `node_ids` is empty."""
        if not node_ids:
            return self
        recent_ids = tuple(dict.fromkeys((*node_ids, *self.recent_ids)))[:MAX_MENTION_HISTORY]
        focus_ids = tuple(node_ids[:MAX_FOCUS_NODES])
        return replace(self, recent_ids=recent_ids, focus_ids=focus_ids, focus_time_s=time_s)


@dataclass(frozen=True)
class PromptContext:
    """The statements in the prompt, and the node id of each reference in them."""

    known: list[Claim] = field(default_factory=list)
    focus: list[Claim] = field(default_factory=list)
    node_ids: dict[NodeReference, int] = field(default_factory=dict)
    named_ids: tuple[int, ...] = ()  # The best match for each name in the utterance.


def assign_references(nodes: Iterable[Node]) -> dict[NodeReference, int]:
    """Map a reference to each node id. Nodes with the same name are numbered in the given order."""
    name_counts: Counter[str] = Counter()
    node_ids = {}
    for node in nodes:
        name = normalize_term(node.name) or "thing"
        name_counts[name] += 1
        node_ids[NodeReference(name, name_counts[name])] = node.id
    return node_ids


def select_context(
    graph: SceneGraph, dialogue_state: DialogueState, text: str, time_s: float = 0.0
) -> PromptContext:
    """Describe the current room, the nodes in focus, and those that `text` names or describes."""
    selector = _ContextSelector(graph, dialogue_state, text, time_s)
    focus, room_id = selector.focus, selector.room_id
    name_matches = [matches for term in selector.terms if (matches := selector.match_name(term))]
    candidates = [node for rank in zip_longest(*name_matches) for node in rank if node]
    candidates += selector.match_description() + selector.match_fuzzy_names()
    known = sorted(_limit_nodes(candidates, focus), key=selector.rank_by_recency, reverse=True)

    edges = {node.id: selector.select_edges(node) for node in known + focus}
    for node in known:
        edges[node.id] += selector.derive_room_edges(node, edges[node.id])
    possessions = [
        e for n in known for e in selector.select_possessions(n) if e.source not in edges
    ]
    shown_ids = {*edges, *(edge.target for edge in chain(*edges.values()))}
    shown_ids.update(edge.source for edge in possessions)
    shown = [graph[node_id] for node_id in shown_ids | {room_id} if node_id is not None]
    node_ids = assign_references(sorted(shown, key=selector.rank_by_salience))
    references = {node_id: reference for reference, node_id in node_ids.items()}
    claims = [] if room_id is None else [Claim(EDGE, HERE, "in", references[room_id])]
    claims += selector.build_statements(known, edges, references)
    claims += [Claim(EDGE, references[a], verb, references[b]) for a, verb, b in possessions]
    named_ids = tuple(matches[0].id for matches in name_matches)
    return PromptContext(
        claims, selector.build_statements(focus, edges, references), node_ids, named_ids
    )


def find_ambiguous_nodes(
    graph: SceneGraph, dialogue_state: DialogueState, text: str, time_s: float, node_id: int
) -> list[int]:
    """Return the nodes in different rooms that `text` can refer to as well as to `node_id`.

    Returns:
        One node ID for each room, or an empty list if the node is in focus or in the current
        room, or if `text` describes it better than its same-name nodes.
    """
    selector, node = _ContextSelector(graph, dialogue_state, text, time_s), graph[node_id]
    if node in selector.focus or selector.find_room(node_id) in (None, selector.room_id):
        return []
    by_room = {
        selector.find_room(other.id): other.id
        for other in selector.rank_nodes_with_head_word(get_head_word(node.name))
        if other.name == node.name
        and selector.count_shared_stems(other) >= selector.count_shared_stems(node)
    }
    node_ids = sorted(id_ for room_id, id_ in by_room.items() if room_id is not None)
    return node_ids if len(node_ids) > 1 else []


class _ContextSelector:
    """Matches and ranks nodes and facts against one utterance. Lower ranks are better."""

    def __init__(self, graph: SceneGraph, state: DialogueState, text: str, time_s: float) -> None:
        text = normalize_labels(text.lower())
        self._graph, stems = graph, _extract_stems(text)
        self._stems = {*stems, *find_numbers(text)}
        # ASR can split a compound ("tea pot"), so adjacent words are also searched as one term.
        self.terms = list(dict.fromkeys(stems + [stem_word(a + b) for a, b in pairwise(stems)]))
        has_focus = abs(time_s - state.focus_time_s) <= COREFERENCE_TIMEOUT_S
        self.focus = [graph[id_] for id_ in state.focus_ids if has_focus and id_ in graph]
        self.room_id = (
            state.room_id if state.room_id is not None and state.room_id in graph else None
        )
        self.find_room = cache(partial(containment.find_room, graph))
        self._recency_ranks = {node_id: rank for rank, node_id in enumerate(state.recent_ids)}
        recent_ids = state.recent_ids[:MAX_RECENT_NODES]
        self._recent_nodes = [graph[node_id] for node_id in recent_ids if node_id in graph]

    def rank_by_recency(self, node: Node) -> tuple[int, int]:
        return self._recency_ranks.get(node.id, MAX_MENTION_HISTORY), -node.id

    def rank_by_salience(self, node: Node) -> tuple[int, ...]:
        return node not in self.focus, self._is_in_other_room(node), *self.rank_by_recency(node)

    def rank_nodes_with_head_word(self, term: str) -> list[Node]:
        index = self._graph.index
        is_code = bool(re.fullmatch(r"[a-z]\d+", term))  # "G8" alone names "location g8".
        node_ids = (index.by_stem if is_code else index.by_head_word).get(term, set())
        if len(node_ids) > 4 * MAX_CANDIDATES:
            node_ids = self._prune_candidates(node_ids, term)
        return sorted((self._graph[node_id] for node_id in node_ids), key=self._rank_by_relevance)

    def match_name(self, term: str) -> list[Node]:
        """Return the best nodes with head word `term`, and the best whose full name is uttered."""
        ranked = list(filter(self._is_plausible, self.rank_nodes_with_head_word(term)))
        exact = filter(self._is_named, ranked)
        aliased_ids = nlargest(MAX_MATCHES_PER_TERM, self._graph.index.by_alias_stem.get(term, ()))
        aliased = (self._graph[node_id] for node_id in aliased_ids)
        return list(dict.fromkeys([*ranked[:MAX_MATCHES_PER_TERM], *islice(exact, 1), *aliased]))

    def match_description(self) -> list[Node]:
        """Return the nodes that "the red one" or "the other" can refer to."""
        if self._stems.isdisjoint(("one", "other")):
            return []
        index = self._graph.index.by_modifier
        node_ids = (nlargest(MAX_CANDIDATES, index.get(stem, ())) for stem in sorted(self._stems))
        nodes = dict.fromkeys([*self._recent_nodes, *(self._graph[i] for i in chain(*node_ids))])
        described = [n for n in nodes if self.count_shared_stems(n) and self._is_plausible(n)]
        same_name = [n for n in self._recent_nodes if self.focus and n.name == self.focus[0].name]
        return nsmallest(MAX_MATCHES_PER_TERM, described, self._rank_by_relevance) + same_name

    def match_fuzzy_names(self) -> list[Node]:
        """Return the recent nodes whose name is spelled like a term, to tolerate ASR errors."""
        names = ((node, stem_word(node.name.replace(" ", ""))) for node in self._recent_nodes)
        return [node for node, name in names if get_close_matches(name, self.terms, cutoff=0.75)]

    def select_edges(self, node: Node) -> list[Edge]:
        """Return at most `MAX_EDGES` outgoing edges, preferring targets named in the utterance."""

        def rank_edge(edge: Edge) -> tuple[bool, Edge]:
            return get_head_word(self._graph[edge.target].name) not in self._stems, edge

        return nsmallest(MAX_EDGES, self._graph.edges_from(node.id), rank_edge)

    def select_possessions(self, node: Node) -> list[Edge]:
        """Return at most one incoming `hold` edge and one incoming `have` edge."""
        holdings = [
            e for e in containment.find_holder_edges(self._graph, node.id) if e.target == node.id
        ]
        return holdings[:1] + containment.find_possessor_edges(self._graph, node.id)[:1]

    def derive_room_edges(self, node: Node, edges: list[Edge]) -> list[Edge]:
        """Return an edge to the node's room, if that is not the current room or in `edges`."""
        room_id = self.find_room(node.id)
        if room_id is None or room_id in (self.room_id, *(edge.target for edge in edges)):
            return []
        return [Edge(node.id, "in", room_id)]

    def count_shared_stems(self, node: Node) -> int:
        """Count the utterance's stems in the node's attributes and in its and related names."""
        targets = [self._graph[e.target] for e in self._graph.edges_from(node.id)[:MAX_EDGES]]
        names = [other.name for other in (node, *targets, *self._find_scopes(node))]
        return len(self._stems.intersection(_extract_stems(" ".join((*names, *node.attributes)))))

    def build_statements(
        self, nodes: list[Node], edges: dict[int, list[Edge]], references: dict[int, NodeReference]
    ) -> list[Claim]:
        """List the attributes of each of `nodes` once, at its first reference, and its `edges`."""
        pending = {node.id: self._select_attributes(node, references[node.id]) for node in nodes}
        claims = []
        for node in nodes:
            if node.id in pending or edges[node.id]:
                claims += [Claim(MENTION, references[node.id]), *pending.pop(node.id, ())]
            for source, predicate, target in edges[node.id]:
                term = normalize_term(predicate)
                claims.append(Claim(EDGE, references[source], term, references[target]))
                claims += pending.pop(target, ())
        return claims

    def _select_attributes(self, node: Node, reference: NodeReference) -> list[Claim]:
        terms = filter(None, map(normalize_term, node.attributes))
        ranked = sorted(terms, key=lambda term: self._stems.isdisjoint(_extract_stems(term)))
        return [Claim(ATTRIBUTE, reference, term) for term in ranked[:MAX_ATTRIBUTES]]

    def _rank_by_relevance(self, node: Node) -> tuple[int, ...]:
        return -self.count_shared_stems(node), *self.rank_by_salience(node)

    def _is_named(self, node: Node) -> bool:
        return self._stems.issuperset(_extract_stems(normalize_term(node.name)))

    def _is_in_other_room(self, node: Node) -> bool:
        return self.room_id is not None and self.find_room(node.id) not in (None, self.room_id)

    def _is_plausible(self, node: Node) -> bool:
        """Reject a node in another room that is outside the mention history and not identified.

        "The sink" is then this room's sink, even if that is new and other rooms have one.
        """
        if node.id in self._recency_ranks:
            return True
        if containment.is_room(node) and (self.room_id is not None or split_label(node.name)[1]):
            return self._is_named(node)
        return not self._is_in_other_room(node) or any(map(self._is_named, self._find_scopes(node)))

    def _find_scopes(self, node: Node) -> list[Node]:
        """Return the node's room, and its owner or the person who holds it."""
        node_ids = [self.find_room(node.id), *(e.source for e in self.select_possessions(node))]
        return [self._graph[node_id] for node_id in node_ids if node_id is not None]

    def _prune_candidates(self, node_ids: set[int], term: str) -> set[int]:
        """Keep the nodes that were last mentioned, are newest, or best match the other stems.

        A stem matches through a node's name or attributes, or by naming its holder, room or owner.
        """
        index, described_ids = self._graph.index, node_ids
        named_ids: list[int] = []
        for stem in sorted(self._stems - {term}):
            described_ids = described_ids & index.by_stem.get(stem, set()) or described_ids
            named_ids += self._find_best_named_ids(stem)
        groups = [node_ids, described_ids]
        for scope_ids in (named_ids, [] if self.room_id is None else [self.room_id]):
            linked_ids = self._collect_linked_ids(scope_ids)
            groups.append(linked_ids & described_ids or linked_ids & node_ids)
        recent_ids = islice((id_ for id_ in self._recency_ranks if id_ in node_ids), MAX_CANDIDATES)
        return set(recent_ids).union(*(nlargest(MAX_CANDIDATES, group) for group in groups))

    def _find_best_named_ids(self, head_word: str) -> list[int]:
        """Narrow the nodes with `head_word` by the other stems: "204" selects one of many rooms."""
        node_ids = self._graph.index.by_head_word.get(head_word, set())
        for stem in sorted(self._stems - {head_word}):
            node_ids = node_ids & self._graph.index.by_stem.get(stem, set()) or node_ids
        return nlargest(MAX_CANDIDATES, node_ids)

    def _collect_linked_ids(self, node_ids: list[int]) -> set[int]:
        """Return what `node_ids` have edges to, and what has a path of one or two edges to them."""
        tables = list(self._graph.index.edge_sources.values())
        linked_ids = {edge.target for id_ in node_ids for edge in self._graph.edges_from(id_)}
        for _ in range(2):
            sources = (table.get(node_id, ()) for node_id in node_ids for table in tables)
            node_ids = list(islice(chain.from_iterable(sources), MAX_LINKED_NODES))
            linked_ids.update(node_ids)
        return linked_ids


def _limit_nodes(candidates: list[Node], focus: list[Node]) -> list[Node]:
    """Return the first candidates outside `focus`, within the total and same-name limits."""
    nodes = []
    name_counts = Counter(node.name for node in focus)
    for node in dict.fromkeys(candidates):
        if node not in focus and name_counts[node.name] < MAX_SAME_NAME_NODES:
            nodes.append(node)
            name_counts[node.name] += 1
    return nodes[:MAX_KNOWN_NODES]


def _extract_stems(text: str) -> list[str]:
    return [stem_word(word) for word in re.findall(r"\w+(?:-\w+)*", text.lower())]
