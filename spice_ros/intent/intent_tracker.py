"""The intent API: observed actions update an `Intention`, and utterances give an `Instruction`."""

import heapq
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

import numpy as np
from scipy.special import softmax

from spice_ros.errors import SpiceError
from spice_ros.graph.scene_graph import Node, SceneGraph
from spice_ros.intent.domain import Domain, load_domain
from spice_ros.intent.language.entity_linking import link_roles, map_names_to_fillers
from spice_ros.intent.language.interpreter import Interpreter
from spice_ros.intent.language.tokenization import tokenize_text
from spice_ros.intent.plan_recognition import symbols
from spice_ros.intent.plan_recognition.beam_tracker import BeamTracker
from spice_ros.intent.plan_recognition.grammar import WILDCARD, TaskGrammar
from spice_ros.intent.plan_recognition.parse_trees import Forest
from spice_ros.intent.requests.linking import (
    MIN_PROBABILITY,
    NodeFinder,
    Request,
    create_node_finder,
    find_request,
)
from spice_ros.intent.semantic_frames import MAX_LINE_CHARACTERS, UNBOUND, SemanticFrame

_TOP_K = 5
_DOMAIN_RESET_PROBABILITY = 0.01  # Per event, that the domain is resampled uniformly.

RankedFrames = list[tuple[SemanticFrame, float]]


@dataclass(frozen=True)
class Intention:
    """The recognized plan. Lists are sorted by descending probability."""

    domain: str
    domain_probability: float
    expected: bool  # Whether the last action was parsed as part of a task.
    log_prefix: float  # log P(a task begins with the actions in the trees)
    finished: float  # The probability that the task is complete.
    goals: RankedFrames
    trees: list[tuple[Forest, float]]
    next_steps: RankedFrames
    next_actions: RankedFrames

    def to_json(self) -> dict[str, Any]:
        data = dict(vars(self))
        for key in ("goals", "next_steps", "next_actions"):
            data[key] = [{**frame.to_json(), "probability": p} for frame, p in data[key]]
        data["trees"] = [
            {"roots": [root.to_json() for root in roots], "probability": probability}
            for roots, probability in self.trees
        ]
        return data


@dataclass(frozen=True)
class Instruction:
    """The interpretation of an utterance."""

    text: str
    domain: str
    frame: SemanticFrame
    probability: float
    nodes: dict[str, int]  # Node ids by role, for the fillers that are in the scene graph.

    def to_json(self) -> dict[str, Any]:
        return {**vars(self), "frame": self.frame.to_json()}


class IntentTracker:
    """Tracks each domain, and reports the one with the highest posterior. Not thread-safe.

    A request domain, such as `robot`, follows actions only if there is no other kind of domain.
    """

    def __init__(self, domains: Sequence[Domain] = ()) -> None:
        domains = list(domains) or [load_domain()]
        task_domains = [domain for domain in domains if not domain.request_model]
        self._request_models = {d.name: d.request_model for d in domains if d.request_model}
        self._domains = task_domains or domains
        self._trackers = [BeamTracker(domain.rule_cache) for domain in self._domains]
        self._interpreters = [Interpreter(domain) for domain in task_domains]
        self._task_actions = {
            rule.head.action for domain in task_domains for rule in domain.grammar.rules
        }
        self._posterior = np.full(len(self._domains), 1 / len(self._domains))

    def observe_action(self, action: SemanticFrame) -> Intention:
        likelihoods = [tracker.observe_action(action) for tracker in self._trackers]
        self._update_domain_posterior(np.log(likelihoods))
        return self.get_intention()

    def get_intention(self) -> Intention:
        best_index = self._posterior.argmax()
        domain, tracker = self._domains[best_index], self._trackers[best_index]
        column = tracker.hypothesis.column
        goals: dict[SemanticFrame, float] = defaultdict(float)
        for roots, probability in tracker.hypothesis.parses.trees:
            if roots:
                goals[roots[-1].frame] += probability
        actions = {call: p for call, p in column.predictions.items() if symbols.is_terminal(call)}
        return Intention(
            domain=domain.name,
            domain_probability=float(self._posterior[best_index]),
            expected=tracker.was_action_expected,
            log_prefix=column.log_prefix,
            finished=column.end_probability,
            goals=_select_top_frames(goals),
            trees=tracker.get_top_trees(_TOP_K),
            next_steps=_rank_instances(domain.grammar, tracker.predict_next_steps()),
            next_actions=_rank_instances(domain.grammar, actions),
        )

    def interpret_utterance(
        self,
        text: str,
        graph: SceneGraph | Sequence[Node] = (),
        mentioned_ids: Sequence[int] = (),
        find_node: NodeFinder | None = None,
    ) -> Instruction | None:
        """Return the instruction in `text`, or None if it matches no frame of any domain.

        Args:
            text: The utterance.
            graph: The scene graph, or a snapshot of its nodes.
            mentioned_ids: The ids of recently mentioned nodes, most recent first.
            find_node: Links the phrases of a request. Defaults to a search of `graph`.

        Raises:
            SpiceError: `text` is longer than `MAX_LINE_CHARACTERS`.
        """
        if len(text) > MAX_LINE_CHARACTERS:
            raise SpiceError(f"text may have {MAX_LINE_CHARACTERS} characters, got {len(text)}")
        instruction = None
        if self._interpreters:
            nodes = graph.nodes if isinstance(graph, SceneGraph) else graph
            instruction = self._interpret_task_step(text, nodes, mentioned_ids)
        for name, model in self._request_models.items():
            find_node = find_node or create_node_finder(graph, mentioned_ids)
            request = find_request(model, text, find_node)
            if request and self._is_request_preferred(request, instruction):
                return Instruction(
                    request.sentence, name, request.frame, request.probability, request.node_ids
                )
        if self._request_models and instruction and not (instruction.nodes or self._has_actions):
            return instruction if instruction.probability >= MIN_PROBABILITY else None
        return instruction

    @property
    def _has_actions(self) -> bool:
        return any(tracker.task_actions for tracker in self._trackers)

    def _is_request_preferred(self, request: Request, instruction: Instruction | None) -> bool:
        """A task domain's `instruction` yields only to a request that is known to differ."""
        if instruction is None:
            return request.is_grounded
        if request.node_ids.keys() != request.phrases.keys():
            return request.has_unknown_identifier
        if request.frame.action not in self._task_actions:
            return True
        # Observed actions resolve a pronoun better than the last mention does.
        ignored_roles = request.pronoun_roles if self._has_actions else ()
        node_ids = {r: i for r, i in request.node_ids.items() if r not in ignored_roles}
        if instruction.frame.action == request.frame.action:
            node_ids.pop("source", None)  # It only identifies the object.
            return not node_ids.items() <= instruction.nodes.items()
        has_same_nodes = set(node_ids.values()) == set(instruction.nodes.values())
        return instruction.probability < MIN_PROBABILITY or not (has_same_nodes or ignored_roles)

    def _interpret_task_step(
        self, text: str, nodes: Sequence[Node], mentioned_ids: Sequence[int]
    ) -> Instruction | None:
        words = tokenize_text(text)
        names = {node.name for node in nodes}
        lexicons = [domain.model.lexicon for domain in self._domains]
        # Without a shared background distribution, the largest vocabulary would always score best.
        background = np.mean([lexicon.get_background(words) for lexicon in lexicons], axis=0)
        results, log_likelihoods = {}, np.full(len(lexicons), -np.inf)
        for index, interpreter in enumerate(self._interpreters):
            objects = map_names_to_fillers(names, interpreter.known_objects, lexicons[index])
            if result := interpreter.interpret_words(words, self._trackers[index], objects):
                table = lexicons[index].get_translations(words, result[0].fillers)
                log_likelihoods[index] = np.log((table.mean(axis=0) + background) / 2).sum()
                results[index] = result
        if not results:
            return None
        self._update_domain_posterior(log_likelihoods)
        best_index = int(self._posterior.argmax())
        frame, probability = results[best_index]
        node_ids = link_roles(frame, words, nodes, lexicons[best_index], mentioned_ids)
        probability *= float(self._posterior[best_index])
        return Instruction(text, self._domains[best_index].name, frame, probability, node_ids)

    def _update_domain_posterior(self, log_likelihoods: np.ndarray) -> None:
        uniform_mass = _DOMAIN_RESET_PROBABILITY / len(self._domains)
        prior = (1 - _DOMAIN_RESET_PROBABILITY) * self._posterior + uniform_mass
        self._posterior = softmax(np.log(prior) + log_likelihoods)


def _rank_instances(grammar: TaskGrammar, calls: Mapping[SemanticFrame, float]) -> RankedFrames:
    """Return the most probable frames that result from binding the variables of `calls`."""
    frames: dict[SemanticFrame, float] = defaultdict(float)
    for call, call_probability in calls.items():
        instances = [(symbols.strip_terminal_mark(call), call_probability)]
        for variable in dict.fromkeys(filter(symbols.is_variable, call.fillers)):
            distribution = grammar.get_filler_distribution(variable)
            top_fillers = heapq.nlargest(_TOP_K, distribution.items(), key=itemgetter(1))
            bound_frames = {
                frame.substitute({variable: UNBOUND if filler == WILDCARD else filler}): p * q
                for frame, p in instances
                for filler, q in top_fillers
            }
            instances = _select_top_frames(bound_frames)
        for frame, probability in instances:
            frames[frame] += probability
    return _select_top_frames(frames)


def _select_top_frames(probabilities: Mapping[SemanticFrame, float]) -> RankedFrames:
    ranked = heapq.nlargest(_TOP_K, probabilities.items(), key=itemgetter(1))
    return [(frame, min(probability, 1.0)) for frame, probability in ranked]
