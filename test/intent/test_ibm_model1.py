"""IBM Model 1 and the extended EM."""

import math
import random
from collections import defaultdict

import pytest

from spice_ros.intent.language.candidates import CandidateFrames
from spice_ros.intent.language.ibm_model1 import PROBABILITY_FLOOR, train_lexicon
from spice_ros.intent.semantic_frames import SemanticFrame

OBJECTS = ("key", "axe", "door", "lever")
VERBS = {"GET": "fetch", "OPEN": "unlock", "PULL": "yank", "EXIT": "leave", "FIND": "seek"}


def generate_corpus(count):
    """Yield a sentence, a path of three frames, and the frame that the sentence describes."""
    rng = random.Random(0)
    for _ in range(count):
        actions = rng.sample(sorted(VERBS), 3)
        path = [
            SemanticFrame.from_roles(action, {"object": rng.choice(OBJECTS)}) for action in actions
        ]
        target = rng.choice(path)
        yield [VERBS[target.action], "the", target.fillers[1]], path, target


def test_model1_matches_reference_implementation():
    sentences, _, frames = zip(*generate_corpus(30), strict=True)
    table = defaultdict(lambda: 1.0)
    for _ in range(5):
        counts, totals = defaultdict(float), defaultdict(float)
        for words, frame in zip(sentences, frames, strict=True):
            for word in words:
                total = sum(table[word, f] for f in (None, *frame.fillers))
                for filler in (None, *frame.fillers):
                    counts[word, filler] += table[word, filler] / total
                    totals[filler] += table[word, filler] / total
        table = defaultdict(float, {(w, f): c / totals[f] for (w, f), c in counts.items()})

    lexicon, _ = train_lexicon(sentences, [[frame] for frame in frames])
    words = ["fetch", "the", "zebra", "key"]
    expected = [
        sum(
            math.log(sum(table[w, f] for f in (None, *m.fillers)) / 3 + PROBABILITY_FLOOR)
            for w in words
        )
        for m in frames
    ]
    assert lexicon.score_frames(words, CandidateFrames(frames)) == pytest.approx(expected, abs=0.01)


def test_extended_em_recovers_the_level_of_each_sentence():
    sentences, paths, frames = zip(*generate_corpus(400), strict=True)
    lexicon, targets = train_lexicon(sentences, paths)
    assert targets == list(frames)
    assert lexicon.match_synonyms(["yank", "the"], ["PULL", "GET"]).tolist() == [
        [True, False],
        [False, False],
    ]
