"""Find the request in an utterance, and link its phrases to nodes of the scene graph."""

import math
import re
from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

from spice_ros.graph.labels import find_labels
from spice_ros.graph.scene_graph import Node, SceneGraph
from spice_ros.graph.search import find_best_node
from spice_ros.intent.requests.model import MAX_REQUEST_WORDS, NO_REQUEST, RequestModel
from spice_ros.intent.requests.templates import WORD_PATTERN
from spice_ros.intent.semantic_frames import UNBOUND, SemanticFrame, normalize_filler

MIN_PROBABILITY = 0.6
_MIN_PRONOUN_PROBABILITY = 0.85  # If only a pronoun is linked, the graph is no evidence.
_MAX_CLAUSE_COUNT = 4

_BEAM_SIZE = 6
_MAX_LOG_RATIO = 5.0  # Segmentations that are this much less probable than the best are skipped.
_UNLINKED_PENALTY = 3.0  # Subtracted from the log probability, for each phrase with no node.
_PRONOUN_PATTERN = re.compile(r"it|them|(?:th(?:is|at|ese|ose))(?: ones?)?")
_HESITATION_PATTERN = re.compile(r",? u[hm]+\b,?")
_SENTENCE_BOUNDARY = re.compile(r"(?i)(?<!\b[dm][rs]\.)(?<!\bmrs\.)(?<!\bprof\.)(?<=[.?!;])\s+")
_CLAUSE_BOUNDARY = re.compile(r"(?i),| (?:and|because|so|when|before|while|if|as) ")

NodeFinder = Callable[[str], Node | None]


class Request(NamedTuple):
    sentence: str
    frame: SemanticFrame
    probability: float
    phrases: dict[str, str]  # By role, in lowercase.
    node_ids: dict[str, int]  # By role, for the phrases that name a node.

    @property
    def is_grounded(self) -> bool:
        """Whether it needs no node, or has one. An `object` must have one: "give me a break"."""
        if "object" in self.phrases and "object" not in self.node_ids:
            return False
        if self.node_ids.keys() <= set(self.pronoun_roles) and self.phrases:
            return bool(self.node_ids) and self.probability >= _MIN_PRONOUN_PROBABILITY
        return True

    @property
    def pronoun_roles(self) -> list[str]:
        return [role for role, text in self.phrases.items() if _PRONOUN_PATTERN.fullmatch(text)]

    @property
    def has_unknown_identifier(self) -> bool:
        """Whether a phrase with a label or an owner has no node, so no namesake may replace it."""
        unlinked = (text for role, text in self.phrases.items() if role not in self.node_ids)
        return any(find_labels(text) or "'s " in text for text in unlinked)


def find_phrase_node(
    graph: SceneGraph,
    phrase: str,
    recent_ids: Sequence[int],
    focus_ids: Sequence[int],
    room_id: int | None = None,
) -> Node | None:
    """Return the node that `phrase` names. A pronoun names the first of `focus_ids`."""
    if _PRONOUN_PATTERN.fullmatch(phrase):
        node_id = next((node_id for node_id in focus_ids if node_id in graph), None)
    else:
        node_id = find_best_node(graph, phrase, recent_ids, room_id)
    return None if node_id is None else graph[node_id]


def create_node_finder(graph: SceneGraph | Sequence[Node], recent_ids: Sequence[int]) -> NodeFinder:
    """Return a `NodeFinder` for a graph that does not change, or for nodes with no edges."""
    if not isinstance(graph, SceneGraph):
        nodes, graph = graph, SceneGraph()
        graph.apply([operation for node in nodes for operation in node.build_operations()])
    return lambda phrase: find_phrase_node(graph, phrase, recent_ids, recent_ids)


def find_request(model: RequestModel, text: str, find_node: NodeFinder) -> Request | None:
    """Return the last request in `text`, preferring a grounded one, or None if there is none."""
    find_node = cache(find_node)
    ungrounded_request = None
    for sentence in reversed(_SENTENCE_BOUNDARY.split(text.strip())):
        # Trailing clauses, such as a reason, can be omitted. A leading one can negate or quote.
        ends = [match.start() for match in _CLAUSE_BOUNDARY.finditer(sentence)][:_MAX_CLAUSE_COUNT]
        for end in (len(sentence), *reversed(ends)):
            if request := _interpret_sentence(model, sentence[:end], find_node):
                if request.is_grounded:
                    return request
                ungrounded_request = ungrounded_request or request
    return ungrounded_request


def _interpret_sentence(
    model: RequestModel, sentence: str, find_node: NodeFinder
) -> Request | None:
    """The graph selects among the segmentations, unless a dominant one is not a request."""
    text = sentence.lower().replace("\u2019", "'")
    matches = list(WORD_PATTERN.finditer(text))
    words = [match[0] for match in matches]
    if not 0 < len(words) <= MAX_REQUEST_WORDS:
        return None
    best_request, best_score = None, -math.inf
    segmentations = model.find_spans(words, _BEAM_SIZE)
    for log_probability, spans in segmentations:
        if log_probability < segmentations[0][0] - _MAX_LOG_RATIO:
            break
        frame, probability = model.classify_words(words, spans)
        if frame == NO_REQUEST or probability < MIN_PROBABILITY:
            if best_request is None and log_probability > math.log(MIN_PROBABILITY):
                break
            continue
        texts = [text[matches[start].start() : matches[end - 1].end()] for start, end in spans]
        texts = [_HESITATION_PATTERN.sub("", phrase) for phrase in texts]
        phrases = {role: texts[int(index)] for role, index in frame.roles}
        nodes = _link_phrases(phrases, find_node)
        score = log_probability + math.log(probability)
        score -= _UNLINKED_PENALTY * (len(phrases) - len(nodes))
        if score > best_score:
            fillers = {r: _get_filler(phrase, nodes.get(r)) for r, phrase in phrases.items()}
            frame = SemanticFrame(frame.action, tuple(fillers.items()))
            node_ids = {role: node.id for role, node in nodes.items()}
            best_request = Request(sentence, frame, probability, phrases, node_ids)
            best_score = score
    return best_request


def _link_phrases(phrases: dict[str, str], find_node: NodeFinder) -> dict[str, Node]:
    """With a `source`, the `object` must be a node that is there."""
    alternatives = {role: [phrase] for role, phrase in phrases.items()}
    if {"object", "source"} <= phrases.keys() and not _PRONOUN_PATTERN.fullmatch(phrases["object"]):
        alternatives["object"] = [
            f"{phrases['object']} {predicate} {phrases['source']}"
            for predicate in ("in", "on", "held by")
        ]
    nodes = {
        r: next(filter(None, map(find_node, texts)), None) for r, texts in alternatives.items()
    }
    return {role: node for role, node in nodes.items() if node}


def _get_filler(phrase: str, node: Node | None) -> str:
    if node is None and _PRONOUN_PATTERN.fullmatch(phrase):
        return UNBOUND
    return normalize_filler(node.name if node else re.sub(r"^(?:the|an?|some|my) ", "", phrase))
