"""A log-linear frame classifier. Unlike IBM Model 1, it uses word order and the task context.

    log p(frame | features) = Σ_features Σ_units of the frame weights[feature, unit] + constant

Text and context features are trained jointly but scored separately. The context score is then a
log prior, and the text score is log p(utterance | frame) up to a constant, for the noisy channel.
"""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import softmax

from spice_ros.intent.language.candidates import CandidateFrames, build_index, count_keys, get_units
from spice_ros.intent.semantic_frames import SemanticFrame

_WEIGHT_SCALE = 1 / 16  # Weights are stored as int8 multiples of this.
_ROOM_SCALE = 0.12  # `room:` features are highly correlated; at 1, the model overfits to the rooms.
_CONTEXT_SHUFFLE_RATE = 0.03  # Fraction of examples that are trained with another one's context.
_MIN_UPDATES, _BATCH_SIZE = 200, 512


class TrainingOptions(NamedTuple):
    max_text_features: int = 12_000
    epoch_count: int = 3
    learning_rate: float = 0.1
    dropout: float = 0.3


_DEFAULT_OPTIONS = TrainingOptions()


def extract_context_features(objects: Sequence[str], actions: Sequence[SemanticFrame]) -> list[str]:
    """Return features for the room's objects, the last action, and the manipulated objects."""
    manipulations = [action for action in actions if action.roles]
    previous = "nothing"
    if actions:
        previous = actions[-1].action if actions[-1].roles else "move"
    pairs = {f"{role}={filler}" for action in manipulations for role, filler in action.roles}
    return [
        "always:",
        f"previous:{previous}",
        *(f"last:{unit}" for action in manipulations[-1:] for unit in get_units(action)),
        *(f"handled:{pair}" for pair in sorted(pairs)),
        *(f"room:{name}" for name in objects),
    ]


class FrameClassifier(NamedTuple):
    features: dict[str, int]
    units: dict[str, int]
    weights: np.ndarray  # int8 [features, units]

    def score_frames(self, features: Sequence[str], candidates: CandidateFrames) -> np.ndarray:
        rows = [self.features[feature] for feature in features if feature in self.features]
        # Unknown units get index -1, which selects the appended 0.
        scores = np.append(self.weights[rows].sum(axis=0) * _WEIGHT_SCALE, 0.0)
        return candidates.unit_matrix @ scores[[self.units.get(u, -1) for u in candidates.units]]


def train_classifier(
    texts: list[list[str]],
    contexts: list[list[str]],
    targets: list[SemanticFrame],
    options: TrainingOptions = _DEFAULT_OPTIONS,
) -> FrameClassifier:
    """Train on parallel lists of text features, context features and target frames."""
    counts = Counter(feature for row in texts for feature in row)
    frequent = counts.most_common(options.max_text_features)
    context_features = {feature for row in contexts for feature in row}
    features = build_index([*sorted(dict(frequent)), *sorted(context_features)])
    candidates = CandidateFrames(sorted(set(targets)))
    frame_rows = {frame: row for row, frame in enumerate(candidates.frames)}

    rng = np.random.default_rng(0)
    order = np.arange(len(targets))
    is_shuffled = rng.random(len(order)) < _CONTEXT_SHUFFLE_RATE
    order[is_shuffled] = rng.permutation(order[is_shuffled])
    scales = np.array([_ROOM_SCALE if f.startswith("room:") else 1 for f in features], np.float32)
    inputs = count_keys(texts, features) + count_keys(contexts, features)[order]
    inputs.data *= scales[inputs.indices]
    labels = np.array([frame_rows[frame] for frame in targets], int)

    weights = _run_adagrad(inputs, labels, candidates.unit_matrix, options, rng)
    weights *= scales[:, None]
    quantized = (weights / _WEIGHT_SCALE).round().clip(-127, 127).astype(np.int8)
    return FrameClassifier(features, candidates.units, quantized)


def _run_adagrad(
    inputs: sparse.csr_array,
    labels: np.ndarray,
    units: sparse.csr_array,
    options: TrainingOptions,
    rng: np.random.Generator,
) -> np.ndarray:
    """Minimize the cross-entropy over frames. Each batch updates only its own features' rows."""
    weights = np.zeros((inputs.shape[1], units.shape[1]), np.float32)
    squared_gradients = np.ones_like(weights)
    batch_starts = range(0, len(labels), _BATCH_SIZE)
    for _ in range(max(options.epoch_count, _MIN_UPDATES // max(len(batch_starts), 1))):
        order = rng.permutation(len(labels))
        for start in batch_starts:
            indices = order[start : start + _BATCH_SIZE]
            batch = inputs[indices]
            is_kept = rng.random(batch.nnz) > options.dropout
            values = np.where(is_kept, batch.data, 0) / np.float32(1 - options.dropout)
            rows, columns = np.unique(batch.indices, return_inverse=True)
            batch = sparse.csr_array((values, columns, batch.indptr), (len(indices), len(rows)))
            errors = softmax(units @ (batch @ weights[rows]).T, axis=0)
            errors[labels[indices], np.arange(len(indices))] -= 1
            gradient = batch.T @ (units.T @ errors).T
            squared_gradients[rows] += gradient**2
            weights[rows] -= options.learning_rate * gradient / np.sqrt(squared_gradients[rows])
    return weights
