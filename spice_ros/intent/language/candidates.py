"""A set of candidate frames, encoded as sparse matrices for vectorized scoring."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

import numpy as np
from scipy import sparse

from spice_ros.intent.semantic_frames import SemanticFrame, Signature


def count_keys(rows: Iterable[Iterable[str]], index: Mapping[str, int]) -> sparse.csr_array:
    """Return the [rows, keys] count matrix. Keys that are not in `index` are ignored."""
    columns: list[int] = []
    row_offsets = [0]
    for row in rows:
        columns += [index[key] for key in row if key in index]
        row_offsets.append(len(columns))
    ones = np.ones(len(columns), np.float32)
    return sparse.csr_array((ones, columns, row_offsets), shape=(len(row_offsets) - 1, len(index)))


def build_index(keys: Iterable[str]) -> dict[str, int]:
    return {key: index for index, key in enumerate(dict.fromkeys(keys))}


def get_units(frame: SemanticFrame) -> list[str]:
    """Return the classifier's output units for `frame`: each filler, and each `role=filler`."""
    return [*frame.fillers, *(f"{role}={filler}" for role, filler in frame.roles)]


class CandidateFrames:
    def __init__(self, frames: Sequence[SemanticFrame]) -> None:
        self.frames = frames
        self.fillers = build_index(filler for frame in frames for filler in frame.fillers)
        self.filler_matrix = count_keys((frame.fillers for frame in frames), self.fillers)
        self.filler_counts = np.array([len(frame.fillers) for frame in frames], np.float32)
        units = [get_units(frame) for frame in frames]
        self.units = build_index(unit for row in units for unit in row)
        self.unit_matrix = count_keys(units, self.units)

    @cached_property
    def rows_by_signature(self) -> dict[Signature, list[int]]:
        rows = defaultdict(list)
        for row, frame in enumerate(self.frames):
            rows[frame.signature].append(row)
        return dict(rows)
