"""IBM Model 1 between words and role fillers, and the paper's extended EM algorithm.

p(utterance | frame) = Π_words mean over (NULL, the frame's fillers) of t(word | filler)
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import softmax

from spice_ros.intent.language.candidates import CandidateFrames, build_index, count_keys
from spice_ros.intent.language.tokenization import index_ngrams, split_identifier
from spice_ros.intent.semantic_frames import SemanticFrame

PROBABILITY_FLOOR = 1e-5  # For any word, so that an out-of-vocabulary word excludes no frame.

_NAME_MATCH_WEIGHT = 0.5  # Probability mass that an unseen filler gives to the words of its name.
_MIN_SYNONYM_PROBABILITY, _MIN_SYNONYM_LIFT = 0.05, 10.0
_EM_ITERATIONS, _ALIGNMENT_ROUNDS = 5, 6


class Lexicon(NamedTuple):
    words: dict[str, int]
    fillers: dict[str, int]
    table: np.ndarray  # t(word | filler) as [fillers + 1, words]; the last row is for NULL.
    background: np.ndarray  # The unigram distribution p(word).

    def score_frames(self, words: Sequence[str], candidates: CandidateFrames) -> np.ndarray:
        """Return log p(words | frame) for each candidate."""
        table = self.get_translations(words, list(candidates.fillers))
        return _compute_word_log_probabilities(table, candidates).sum(axis=1)

    def get_translations(self, words: Sequence[str], fillers: Sequence[str]) -> np.ndarray:
        """Return t(word | filler) as [fillers + 1, words], with NULL last."""
        rows = np.array([*(self.fillers.get(filler, -1) for filler in fillers), len(self.fillers)])
        columns = np.array([self.words.get(word, -1) for word in words], int)
        table = np.zeros((len(rows), len(words)), np.float32)
        known_entries = self.table[np.ix_(rows[rows >= 0], columns[columns >= 0])]
        table[np.ix_(rows >= 0, columns >= 0)] = known_entries
        table[:-1] += _NAME_MATCH_WEIGHT * self.match_unseen_fillers(words, fillers)
        return table

    def match_unseen_fillers(self, words: Sequence[str], fillers: Sequence[str]) -> np.ndarray:
        """Return [fillers, words]: the fraction of an unseen filler's name that a word matches."""
        fractions = np.zeros((len(fillers), len(words)), np.float32)
        unseen_rows = [row for row, filler in enumerate(fillers) if filler not in self.fillers]
        ngrams = index_ngrams(words) if unseen_rows else {}
        for row in unseen_rows:
            name_words = split_identifier(fillers[row])
            for word in ngrams.keys() & name_words:
                fractions[row, ngrams[word]] = 1 / len(name_words)
        return fractions

    def get_background(self, words: Sequence[str]) -> np.ndarray:
        """Return the unigram probability of each word."""
        unigrams = [self.background[self.words[w]] if w in self.words else 0.0 for w in words]
        return np.array(unigrams) + PROBABILITY_FLOOR

    def match_synonyms(self, words: Sequence[str], fillers: Sequence[str]) -> np.ndarray:
        """Return a Boolean [fillers, words] matrix: whether each word denotes each filler."""
        table = self.get_translations(words, fillers)[:-1]
        # With few fillers, even a word that is specific to one has a high unigram probability.
        lift = min(_MIN_SYNONYM_LIFT, len(self.fillers) / 4)
        return (table > _MIN_SYNONYM_PROBABILITY) & (table > lift * self.get_background(words))


def train_lexicon(
    sentences: Sequence[Sequence[str]], paths: Sequence[Sequence[SemanticFrame]]
) -> tuple[Lexicon, list[SemanticFrame]]:
    """Return the lexicon, and the frame of its path that each sentence most probably describes.

    With paths of one frame this is plain Model 1. Otherwise the level in the path is a latent
    variable with a uniform initial posterior. EM for the table, with each level's counts weighted
    by its posterior, alternates with re-estimation of the posteriors.
    """
    words = build_index(sorted({word for sentence in sentences for word in sentence}))
    counts = count_keys(sentences, words)
    candidates = CandidateFrames(sorted({frame for path in paths for frame in path}))
    frame_rows = {frame: row for row, frame in enumerate(candidates.frames)}
    null_column = np.ones((len(frame_rows), 1), np.float32)
    filler_matrix = sparse.hstack([candidates.filler_matrix, null_column]).tocsr()

    depth = max(map(len, paths), default=1)
    padded_paths = [[frame_rows[f] for f in path] + [-1] * (depth - len(path)) for path in paths]
    path_rows = np.array(padded_paths, int).reshape(len(paths), depth)
    is_valid = path_rows >= 0
    posteriors = is_valid / is_valid.sum(axis=1, keepdims=True)
    token_sentences = np.repeat(np.arange(len(paths)), np.diff(counts.indptr))

    table = np.full((filler_matrix.shape[1], len(words)), 1 / max(len(words), 1), np.float32)
    for _ in range(_ALIGNMENT_ROUNDS if depth > 1 else 1):
        entries = (posteriors[is_valid], (path_rows[is_valid], is_valid.nonzero()[0]))
        frame_counts = (sparse.csr_array(entries, (len(frame_rows), len(paths))) @ counts).toarray()
        for _ in range(_EM_ITERATIONS):
            table = table * (filler_matrix.T @ (frame_counts / (filler_matrix @ table + 1e-12)))
            table /= table.sum(axis=1, keepdims=True) + 1e-12
        log_probabilities = _compute_word_log_probabilities(table, candidates)
        scores = np.log(posteriors.sum(axis=0) + 1e-9) + np.where(is_valid, 0.0, -np.inf)
        for level in range(depth):
            token_scores = log_probabilities[path_rows[token_sentences, level], counts.indices]
            scores[:, level] += np.bincount(token_sentences, token_scores, len(paths))
        posteriors = softmax(scores, axis=1)

    background = np.bincount(counts.indices, minlength=len(words)) / max(counts.nnz, 1)
    targets = [path[level] for path, level in zip(paths, posteriors.argmax(axis=1), strict=True)]
    table = np.where(table > PROBABILITY_FLOOR, table, 0).astype(np.float16)  # Reduces file size.
    return Lexicon(words, candidates.fillers, table, background), targets


def _compute_word_log_probabilities(table: np.ndarray, candidates: CandidateFrames) -> np.ndarray:
    """Return log p(word | frame) as [frames, words], from t(word | filler) with NULL last."""
    totals = candidates.filler_matrix @ table[:-1] + table[-1]
    return np.log(totals / (candidates.filler_counts[:, None] + 1) + PROBABILITY_FLOOR)
