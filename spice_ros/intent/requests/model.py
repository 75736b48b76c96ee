"""A tagger that finds a request's phrases, and a classifier of the words around them.

Both are `FrameClassifier`s. The tagger labels each word as outside a phrase, its beginning or its
inside, given the earlier labels. The classifier sees each phrase as a placeholder, and returns a
frame whose fillers are phrase indices: "bring <0> <1>" is BringObject(destination=0, object=1).
Neither sees the content words of a phrase, so nouns that are absent from training work equally.
"""

import heapq
import random
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import softmax

from spice_ros.intent.language.candidates import CandidateFrames
from spice_ros.intent.language.classifier import FrameClassifier, TrainingOptions, train_classifier
from spice_ros.intent.requests.templates import (
    UNKNOWN_WORD,
    WORD_PATTERN,
    LabelledSentence,
    RequestTemplates,
)
from spice_ros.intent.semantic_frames import SemanticFrame

MAX_REQUEST_WORDS = 32
NO_REQUEST = SemanticFrame("")

_TAGS = "OBI"
_TAG_FRAMES = CandidateFrames([SemanticFrame(tag) for tag in _TAGS])
_SAMPLES_PER_TEMPLATE = 160
_WORD_DROPOUT = 0.02  # For the tagger, so that an unknown word is not always in a phrase.
_COMMA_DROPOUT = 0.4
# One word, such as "don't", can be all that marks a non-request, so the dropout is low.
_TRAINING_OPTIONS = TrainingOptions(60_000, epoch_count=10, learning_rate=0.5, dropout=0.1)

Spans = tuple[tuple[int, int], ...]


@dataclass(frozen=True)
class RequestModel:
    vocabulary: frozenset[str]  # Other words are masked.
    tagger: FrameClassifier
    classifier: FrameClassifier
    frames: CandidateFrames

    def find_spans(self, words: Sequence[str], beam_size: int) -> list[tuple[float, Spans]]:
        """Return the most probable segmentations into phrases, with their log probabilities."""
        masked_words = _mask_words(words, self.vocabulary)
        beam = [(0.0, "")]
        for _ in words:
            extensions: list[tuple[float, str]] = []
            for log_probability, tags in beam:
                features = _extract_tag_features(masked_words, tags)
                scores = self.tagger.score_frames(features, _TAG_FRAMES)
                scores += log_probability - np.logaddexp.reduce(scores)
                allowed_tags = _TAGS if tags.endswith(("B", "I")) else _TAGS[:2]
                extensions += zip(scores.tolist(), (tags + t for t in allowed_tags), strict=False)
            beam = heapq.nlargest(beam_size, extensions)
        return [(log_probability, _convert_to_spans(tags)) for log_probability, tags in beam]

    def classify_words(self, words: Sequence[str], spans: Spans) -> tuple[SemanticFrame, float]:
        """Return the best frame with one role per span, or `NO_REQUEST`, and its probability."""
        features = _extract_frame_features(words, spans, self.vocabulary)
        posterior = softmax(self.classifier.score_frames(features, self.frames))
        return max(
            (
                (frame, float(probability))
                for frame, probability in zip(self.frames.frames, posterior, strict=True)
                if frame == NO_REQUEST or len(frame.roles) == len(spans)
            ),
            key=lambda pair: pair[1],
        )


def train_request_model(templates: RequestTemplates, non_requests: Iterable[str]) -> RequestModel:
    """Train on sentences sampled from `templates`, and on the lines of `non_requests`."""
    rng = random.Random(0)
    sentences, targets = [], []
    for goal, _ in templates.episodes:
        for template in goal.utterances * _SAMPLES_PER_TEMPLATE:
            sentences.append(sentence := templates.sample_sentence(template, rng))
            roles = {role: str(index) for index, role in enumerate(sentence.roles)}
            targets.append(SemanticFrame.from_roles(goal.frame.action, roles))
    outside_words = {
        word
        for words, spans, _ in sentences
        for word, tag in zip(words, _convert_to_tags(spans, len(words)), strict=True)
        if tag == "O"
    }
    vocabulary = frozenset({*outside_words, *templates.function_words} - {UNKNOWN_WORD})
    sentences = [_drop_commas(sentence, rng) for sentence in sentences]
    tagger = _train_tagger(sentences, vocabulary, rng)
    model = RequestModel(vocabulary, tagger, tagger, CandidateFrames([NO_REQUEST]))

    negatives = [WORD_PATTERN.findall(line.lower()) for line in non_requests]
    for template in templates.non_requests * _SAMPLES_PER_TEMPLATE:
        negatives.append(_drop_commas(templates.sample_sentence(template, rng), rng).words)
    texts = [_extract_frame_features(words, spans, vocabulary) for words, spans, _ in sentences]
    for words in (words for words in negatives if len(words) <= MAX_REQUEST_WORDS):
        ((_, spans),) = model.find_spans(words, beam_size=1)
        texts.append(_extract_frame_features(words, spans, vocabulary))
        targets.append(NO_REQUEST)
    frames = CandidateFrames(sorted({NO_REQUEST, *targets}))
    classifier = _train_without_context(texts, targets)
    return replace(model, classifier=classifier, frames=frames)


def _train_tagger(
    sentences: list[LabelledSentence], vocabulary: frozenset[str], rng: random.Random
) -> FrameClassifier:
    texts: list[list[str]] = []
    targets: list[SemanticFrame] = []
    for words, spans, _ in sentences:
        words = [UNKNOWN_WORD if rng.random() < _WORD_DROPOUT else word for word in words]
        masked_words, tags = _mask_words(words, vocabulary), _convert_to_tags(spans, len(words))
        texts += [_extract_tag_features(masked_words, tags[:index]) for index in range(len(tags))]
        targets += map(SemanticFrame, tags)
    return _train_without_context(texts, targets)


def _train_without_context(texts: list[list[str]], targets: list[SemanticFrame]) -> FrameClassifier:
    return train_classifier(texts, [[] for _ in texts], targets, _TRAINING_OPTIONS)


def _drop_commas(sentence: LabelledSentence, rng: random.Random) -> LabelledSentence:
    """Remove the commas of some sentences, as a transcript may have none."""
    # Only a comma distinguishes "Rosie, go to the lab" from "nurses go to the lab".
    has_commas = rng.random() > _COMMA_DROPOUT or UNKNOWN_WORD in sentence.words
    words: list[str] = []
    tags = ""
    for word, tag in zip(
        sentence.words, _convert_to_tags(sentence.spans, len(sentence.words)), strict=True
    ):
        if word != "," or (has_commas and words):
            words.append(word)
            tags += tag
    return LabelledSentence(words, _convert_to_spans(tags), sentence.roles)


def _mask_words(words: Sequence[str], vocabulary: frozenset[str]) -> list[str]:
    return [w if w in vocabulary else "0" if w[0].isdigit() else UNKNOWN_WORD for w in words]


def _convert_to_tags(spans: Spans, word_count: int) -> str:
    tags = ["O"] * word_count
    for start, end in spans:
        tags[start:end] = "B" + "I" * (end - start - 1)
    return "".join(tags)


def _convert_to_spans(tags: str) -> Spans:
    starts = [index for index, tag in enumerate(tags) if tag == "B"]
    return tuple((start, len(tags) - len(tags[start + 1 :].lstrip("I"))) for start in starts)


def _extract_tag_features(words: Sequence[str], tags: str) -> list[str]:
    """Return the features of the word that follows those with `tags`."""
    index, padded = len(tags), ["^", "^", *words, "$", "$"]
    second_last, last, word, following, second_following = padded[index : index + 5]
    outside = ["^", "^", *(w for w, tag in zip(words, tags, strict=False) if tag == "O")]
    state = f"{tags[-1:]}{tags.count('B')}"
    patterns = [
        f"word:{word}",
        f"left:{last} {word}",
        f"left:{second_last} {last} {word}",
        f"right:{word} {following}",
        f"right:{word} {following} {second_following}",
        f"around:{last} {word} {following}",
        f"outside:{outside[-1]} {word}",
        f"outside:{outside[-2]} {outside[-1]} {word}",
    ]
    return [
        *patterns,
        *(f"{state} {pattern}" for pattern in patterns),
        f"{state} after:{outside[-1]}",
        *(f"{state} earlier:{other} {word}" for other in dict.fromkeys(outside[-5:])),
        *(f"{state} later:{word} {other}" for other in dict.fromkeys(words[index + 1 :])),
    ]


def _extract_frame_features(
    words: Sequence[str], spans: Spans, vocabulary: frozenset[str]
) -> list[str]:
    """Return n-grams and word pairs, with `<index>` for each span, and the spans' known words."""
    tokens, features = _mask_words(words, vocabulary), {f"spans:{len(spans)}"}
    for index, (start, end) in reversed(list(enumerate(spans))):
        features.update(f"inside:{word}" for word in words[start:end] if word in vocabulary)
        tokens[start:end] = [f"<{index}>"]
    features.update(f"unknown:{count}" for count in range(min(tokens.count(UNKNOWN_WORD), 6)))
    padded = ["^", *tokens, "$"]
    for row in (padded, [token for token in padded if token != ","]):
        for size in (1, 2, 3):
            features.update(" ".join(row[i : i + size]) for i in range(len(row) - size + 1))
        features.update(f"{a} .. {b}" for a, b in zip(row, row[2:], strict=False))
        features.update(" ".join(row[:end]) for end in range(4, min(len(row), 8) + 1))
        features.update(f"first:{row[1]} {token}" for token in row[2:])
    return sorted(features)
