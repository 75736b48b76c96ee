"""Interpretation of an instruction in one domain, with candidates generated from the grammar."""

from collections.abc import Collection, Mapping, Sequence
from itertools import compress, product

import numpy as np
from scipy.special import softmax

from spice_ros.graph.morphology import stem_word
from spice_ros.intent.domain import Domain
from spice_ros.intent.language import tokenization
from spice_ros.intent.language.candidates import CandidateFrames
from spice_ros.intent.language.classifier import extract_context_features
from spice_ros.intent.language.noisy_channel import ALPHA, combine_scores
from spice_ros.intent.language.tokenization import PRONOUNS, extract_verb
from spice_ros.intent.plan_recognition import symbols
from spice_ros.intent.plan_recognition.beam_tracker import BeamTracker
from spice_ros.intent.plan_recognition.grammar import WILDCARD
from spice_ros.intent.plan_recognition.prior import FramePrior
from spice_ros.intent.semantic_frames import UNBOUND, SemanticFrame, Signature

_FILLERS_PER_ROLE = 4  # The best by channel score. Recently manipulated objects are added.
_FRAMES_PER_SIGNATURE = 64
_MAX_PRIOR_LOG_RATIO = 2.0  # Between actions, in the units of `ChannelModel.score_source`.
_BINDING_THRESHOLD = 0.5  # Minimum posterior of a filler that the utterance does not name.


class Interpreter:
    def __init__(self, domain: Domain) -> None:
        self._grammar, self._model = domain.grammar, domain.model
        self._fillers = _collect_role_fillers(domain)
        self.known_objects = {f for roles in self._fillers.values() for row in roles for f in row}

    def interpret_words(
        self, words: Sequence[str], tracker: BeamTracker, objects: Collection[str]
    ) -> tuple[SemanticFrame, float] | None:
        """Return the most probable frame and its probability, or None if no frame matches."""
        words = tokenization.strip_preamble(words)
        actions = filter(None, tracker.hypothesis.actions)
        manipulated = [filler for action in actions for _, filler in action.roles]
        if manipulated and manipulated[-1] not in self.known_objects:
            # An object that was unseen in training can be matched only by its name.
            words = [stem_word(manipulated[-1]) if word in PRONOUNS else word for word in words]
        candidates = self._generate_candidates(words, manipulated, objects)
        if not candidates.frames:
            return None
        log_prior = FramePrior(self._grammar, candidates).compute_log_prior(tracker)
        context_features = extract_context_features(sorted(objects), tracker.task_actions)
        source = self._model.score_source(log_prior, context_features, candidates)
        action_counts = self._model.verb_counts.get(extract_verb(words), {})
        source = _smooth_action_prior(source, candidates, action_counts)
        posterior = softmax(combine_scores(self._model.score_channel(words, candidates), source))
        return self._select_frame(words, candidates, posterior)

    def _select_frame(
        self, words: Sequence[str], candidates: CandidateFrames, posterior: np.ndarray
    ) -> tuple[SemanticFrame, float] | None:
        """Unbind the best frame's uncertain roles. Return None if `words` do not support it."""
        best, lexicon = candidates.frames[int(posterior.argmax())], self._model.lexicon
        rows = candidates.rows_by_signature[best.signature]

        def compute_marginal(*pairs: tuple[str, str]) -> float:
            return sum(posterior[r] for r in rows if set(pairs) <= set(candidates.frames[r].roles))

        is_named = lexicon.match_synonyms(words, best.fillers).any(axis=1)[1:]
        threshold = _BINDING_THRESHOLD * compute_marginal()
        bound_pairs = set(compress(best.roles, is_named))
        bound_pairs.update(pair for pair in best.roles if compute_marginal(pair) > threshold)
        # The verb alone is no evidence for a frame with roles: "take a nap" is not PickupObject.
        evidence = words[1:] if best.roles else words
        evidence = [word for word in evidence if not tokenization.is_governor(word)]
        is_action_named = lexicon.match_synonyms(evidence, [best.action]).any()
        has_resolved_pronoun = bound_pairs and not PRONOUNS.isdisjoint(words)
        if not (is_action_named or is_named.any() or has_resolved_pronoun):
            return None
        roles = tuple(pair if pair in bound_pairs else (pair[0], UNBOUND) for pair in best.roles)
        return SemanticFrame(best.action, roles), float(compute_marginal(*bound_pairs))

    def _generate_candidates(
        self, words: Sequence[str], manipulated: Sequence[str], objects: Collection[str]
    ) -> CandidateFrames:
        """Return the frames that match the verb, with each combination of probable fillers."""
        verb = extract_verb(words)
        role_pairs = {
            (action, roles): [[(r, f) for f in row] for r, row in zip(roles, rows, strict=True)]
            for (action, roles), rows in self._fillers.items()
            if action in self._model.verb_counts.get(verb, ())
            or (verb and words[0] in tokenization.split_identifier(action)[:1])
        }
        unseen = (f for f in (*sorted(objects), *manipulated) if f not in self.known_objects)
        unseen_objects = list({stem_word(name): name for name in unseen}.values())
        is_named = self._model.lexicon.match_unseen_fillers(words, unseen_objects).any(axis=1)
        recent_objects = list(dict.fromkeys(reversed(manipulated)))[:2]
        context_fillers = [*compress(unseen_objects, is_named), *recent_objects]

        pairs = dict.fromkeys(p for rows in role_pairs.values() for row in rows for p in row)
        single_role_frames = CandidateFrames([SemanticFrame("", (pair,)) for pair in pairs])
        scores = self._model.score_channel(words, single_role_frames).tolist()
        pair_scores = dict(zip(pairs, scores, strict=True))
        frames = []
        for (action, roles), rows in role_pairs.items():
            limit = max(2, round(_FRAMES_PER_SIGNATURE ** (1 / max(len(roles), 1))))
            options = []
            for role, row in zip(roles, rows, strict=True):
                ranked = sorted(row, key=pair_scores.__getitem__, reverse=True)[:_FILLERS_PER_ROLE]
                ranked[1:1] = [(role, filler) for filler in context_fillers]  # After the best.
                options.append(list(dict.fromkeys(ranked))[:limit])
            frames += [SemanticFrame(action, combination) for combination in product(*options)]
        return CandidateFrames([f for f in frames if len(set(f.fillers)) == len(f.fillers)])


def _smooth_action_prior(
    source: np.ndarray, candidates: CandidateFrames, action_counts: Mapping[str, int]
) -> np.ndarray:
    """Raise each action's total `source` score to a floor, keeping the ratios between its fillers.

    Training episodes describe every step in order, but users skip steps such as navigation. The
    floor is proportional to `action_counts`, the action's frequency with the utterance's verb.
    """
    rows_by_signature = candidates.rows_by_signature
    totals = {key: np.logaddexp.reduce(source[rows]) for key, rows in rows_by_signature.items()}
    max_count, smoothed = max(action_counts.values(), default=1), source.copy()
    for signature, total in totals.items():
        log_frequency = np.log(action_counts.get(signature[0], max_count) / max_count)
        floor = max(totals.values()) - _MAX_PRIOR_LOG_RATIO + log_frequency / (1 - ALPHA)
        smoothed[rows_by_signature[signature]] += max(floor - total, 0.0)
    return smoothed


def _find_reachable_symbols(domain: Domain) -> set[symbols.Symbol]:
    calls, reachable = [symbols.START], set[symbols.Symbol]()
    for call in calls:
        for rule, _ in domain.rule_cache.expand_call(call):
            new_calls = set(map(symbols.make_call, rule.body)) - reachable
            calls += [step for step in new_calls if not symbols.is_terminal(step)]
            reachable |= new_calls
    return reachable | {rule.head for c in calls for rule, _ in domain.rule_cache.expand_call(c)}


def _collect_role_fillers(domain: Domain) -> dict[Signature, list[list[str]]]:
    """Return the signatures that can be instructed, with the grammar's fillers for each role."""
    trained, grammar = domain.model.lexicon.fillers, domain.grammar
    fillers: dict[Signature, list[set[str]]] = {}
    for symbol in _find_reachable_symbols(domain):
        frame = symbols.strip_terminal_mark(symbol)
        is_motion = symbols.is_terminal(symbol) and not frame.roles and frame.action not in trained
        if not symbols.is_hidden(symbol) and not (trained and is_motion):
            rows = fillers.setdefault(frame.signature, [set() for _ in frame.roles])
            for row, (_, f) in zip(rows, frame.roles, strict=True):
                row.update(grammar.get_filler_distribution(f) if symbols.is_variable(f) else [f])
    # A signature with a subset of another's roles equals that one with the other roles unbound.
    return {
        (action, roles): [sorted(row - {WILDCARD}) for row in fillers[action, roles]]
        for action, roles in sorted(fillers)
        if not any(action == other and set(roles) < set(superset) for other, superset in fillers)
    }
