"""The noisy channel model, which combines p(utterance | frame) with the prior p(frame)."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from spice_ros.intent.episodes import AnnotatedStep
from spice_ros.intent.language import classifier, tokenization
from spice_ros.intent.language.candidates import CandidateFrames
from spice_ros.intent.language.classifier import FrameClassifier
from spice_ros.intent.language.ibm_model1 import Lexicon, train_lexicon
from spice_ros.intent.semantic_frames import SemanticFrame

# Tuned on rooms held out of ALFRED's training set, for calibrated probabilities at ALPHA.
ALPHA = 0.5
_CLASSIFIER_WEIGHT, _LEXICON_WEIGHT, _GRAMMAR_WEIGHT = 1.4, 0.4, 0.7
_UNSEEN_FILLER_BONUS = 12.0  # Replaces the classifier's score for a named filler that it lacks.
_MIN_VERB_FREQUENCY = 0.004  # Fraction of an action's sentences; a rarer verb is annotation noise.


def combine_scores(
    channel: np.ndarray, source: np.ndarray, alpha: float | np.ndarray = ALPHA
) -> np.ndarray:
    """Return the log of the paper's Eq. 1, p(utterance | frame)^alpha · p(frame)^(1 - alpha)."""
    return alpha * channel + (1 - alpha) * source


class ChannelModel(NamedTuple):
    lexicon: Lexicon
    classifier: FrameClassifier
    verb_counts: dict[str, dict[str, int]]  # By leading verb, then by action.
    most_frequent_frame: SemanticFrame

    def score_channel(self, words: Sequence[str], candidates: CandidateFrames) -> np.ndarray:
        """Return log p(words | frame) for each candidate, up to a constant."""
        features = tokenization.extract_text_features(words)
        matches = self.lexicon.match_unseen_fillers(words, list(candidates.fillers))
        return (
            _CLASSIFIER_WEIGHT * self.classifier.score_frames(features, candidates)
            + _LEXICON_WEIGHT * self.lexicon.score_frames(words, candidates)
            + _UNSEEN_FILLER_BONUS * (candidates.filler_matrix @ matches.sum(axis=1).clip(max=1))
        )

    def score_source(
        self, log_prior: np.ndarray, context_features: Sequence[str], candidates: CandidateFrames
    ) -> np.ndarray:
        """Return log p(frame), up to a constant, from the grammar's `log_prior` and the context."""
        context_scores = self.classifier.score_frames(context_features, candidates)
        return _GRAMMAR_WEIGHT * log_prior + _CLASSIFIER_WEIGHT * context_scores


def train_channel_model(steps: Sequence[AnnotatedStep], alignment: str) -> ChannelModel:
    """Train with each utterance's tree level "known" or "unknown", or on the "leaves" alone."""
    sentences, contexts, paths = [], [], []
    for step in steps:
        context = classifier.extract_context_features(step.objects, step.previous_actions)
        path = {"known": (step.frame,), "unknown": step.path, "leaves": step.path[-1:]}[alignment]
        for text in step.utterances:
            sentences.append(tokenization.tokenize_text(text))
            contexts.append(context)
            paths.append(path)
    lexicon, targets = train_lexicon(sentences, paths)
    # "leaves" is used only in the paper's third experiment, which needs no classifier.
    texts = list(map(tokenization.extract_text_features, sentences))
    examples = ([], [], []) if alignment == "leaves" else (texts, contexts, targets)
    most_frequent = max(targets, key=Counter(targets).__getitem__, default=SemanticFrame(""))
    verb_counts = _count_verbs(sentences, [frame.action for frame in targets])
    return ChannelModel(lexicon, classifier.train_classifier(*examples), verb_counts, most_frequent)


def _count_verbs(sentences: list[list[str]], actions: list[str]) -> dict[str, dict[str, int]]:
    verbs = [tokenization.extract_verb(tokenization.strip_preamble(words)) for words in sentences]
    action_totals, verb_totals = Counter(actions), Counter(verbs)
    verb_counts: dict[str, dict[str, int]] = defaultdict(dict)
    for (verb, action), count in sorted(Counter(zip(verbs, actions, strict=True)).items()):
        is_frequent = count >= _MIN_VERB_FREQUENCY * action_totals[action]
        is_majority_action = count >= 3 and count >= verb_totals[verb] / 2
        if verb and (is_frequent or is_majority_action):
            verb_counts[verb][action] = count
    return dict(verb_counts)
