"""The grammar's prior p(frame) over a set of candidate frames."""

from collections import defaultdict

import numpy as np

from spice_ros.intent.language.candidates import CandidateFrames
from spice_ros.intent.plan_recognition.beam_tracker import BeamTracker
from spice_ros.intent.plan_recognition.grammar import TaskGrammar
from spice_ros.intent.plan_recognition.symbols import Symbol, strip_terminal_mark

_PENDING_WEIGHT = 0.002  # Of a step in progress or further ahead, relative to one that starts now.
_MIN_PROBABILITY = 1e-6  # Lets an unambiguous utterance select a frame that the grammar excludes.


class FramePrior:
    def __init__(self, grammar: TaskGrammar, candidates: CandidateFrames) -> None:
        self._grammar, self._candidates = grammar, candidates
        self._match_cache: dict[Symbol, np.ndarray] = {}

    def compute_log_prior(self, tracker: BeamTracker) -> np.ndarray:
        """Return the log probability that each candidate starts next, given the actions so far."""
        counts: dict[Symbol, float] = defaultdict(float)
        for call, count in tracker.predict_starting_calls().items():
            frame = strip_terminal_mark(call)
            # If a terminal and a nonterminal share a signature, utterances refer to the latter.
            if call == frame or frame.signature not in self._grammar.rules_by_signature:
                counts[frame] += count
        for call, count in tracker.predict_pending_calls().items():
            counts[call] += _PENDING_WEIGHT * count
        rows = self._candidates.rows_by_signature
        counts = {call: count for call, count in counts.items() if call.signature in rows}
        total = sum(counts.values())
        probabilities = np.full(len(self._candidates.frames), _MIN_PROBABILITY)
        for call, count in counts.items():
            if count > _MIN_PROBABILITY * total:
                probabilities[rows[call.signature]] += count / total * self._match_candidates(call)
        return np.log(probabilities)

    def _match_candidates(self, call: Symbol) -> np.ndarray:
        """Return P(frame | `call`) for each candidate that has the signature of `call`."""
        if call not in self._match_cache:
            rows = self._candidates.rows_by_signature[call.signature]
            matches = [self._grammar.match_pattern(call, self._candidates.frames[r]) for r in rows]
            self._match_cache[call] = np.array([probability for _, probability in matches])
        return self._match_cache[call]
