"""Pack examples into fixed-length rows, which minimizes padding and keeps tensor shapes static."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import torch
from safetensors.torch import load_file
from torch import Tensor

from spice_ros.parser.architecture import FusionConfig
from spice_ros.parser.backends.fusion import Features, count_fusion_tokens
from spice_ros.training.examples import Example

Row = list[Example]
IGNORE_INDEX = -100
MAX_OPEN_ROWS = 12  # Rows that still accept examples. A small window keeps the order shuffled.


class Batch(NamedTuple):
    tokens: Tensor  # [rows, length]
    positions: Tensor  # [rows, length]
    attention_mask: Tensor  # [rows, 1, length, length]: True where a token attends to another.
    labels: Tensor  # [rows, length]: the next token if it is in a target, else `IGNORE_INDEX`.
    fusion_mask: Tensor  # [rows, length]: True at the positions of fusion tokens.
    features: list[Features]  # The inputs for those positions, in order.


def count_example_tokens(example: Example, fusion: FusionConfig) -> int:
    frame_counts = [features.frame_count for features in example.features.values()]
    return count_fusion_tokens(frame_counts, fusion) + len(example.prompt) + len(example.target) - 1


def pack_examples(examples: Iterable[Example], row_tokens: int, fusion: FusionConfig) -> list[Row]:
    """Pack by best fit. An example that is longer than `row_tokens` gets its own row."""
    rows: list[Row] = []
    capacities: list[int] = []
    for example in examples:
        length = count_example_tokens(example, fusion)
        candidates = [i for i in range(len(rows))[-MAX_OPEN_ROWS:] if capacities[i] >= length]
        if not candidates:
            rows.append([])
            capacities.append(row_tokens - 1)
        index = min(candidates, key=capacities.__getitem__, default=-1)
        rows[index].append(example)
        capacities[index] -= length
    return rows


def collate_rows(
    rows: list[Row], row_tokens: int, fusion: FusionConfig, bos_token_id: int, device: torch.device
) -> Batch:
    """Build a batch in which a row's examples share its BOS token, but are otherwise isolated."""
    max_length = max(1 + sum(count_example_tokens(e, fusion) for e in row) for row in rows)
    shape = (len(rows), math.ceil(max_length / row_tokens) * row_tokens)
    tokens, labels = torch.full(shape, bos_token_id), torch.full(shape, IGNORE_INDEX)
    positions, fusion_mask = torch.zeros_like(tokens), torch.zeros(shape, dtype=torch.bool)
    for index, row in enumerate(rows):
        end = 1
        for example in row:
            start, end = end, end + count_example_tokens(example, fusion)
            text_tokens = example.prompt + example.target[:-1]
            fusion_mask[index, start : end - len(text_tokens)] = True
            tokens[index, end - len(text_tokens) : end] = torch.tensor(text_tokens)
            labels[index, end - len(example.target) : end] = torch.tensor(example.target)
            positions[index, start:end] = torch.arange(1, end - start + 1)
    segment_ids = (positions <= 1).cumsum(1)
    attention_mask = (segment_ids[:, :, None] == segment_ids[:, None, :]).tril()
    attention_mask[:, :, 0] = True
    features = [_load_features(e, device) for row in rows for e in row if e.features]
    tensors = (tokens, positions, attention_mask[:, None], labels, fusion_mask)
    return Batch._make([*(tensor.to(device) for tensor in tensors), features])


def _load_features(example: Example, device: torch.device) -> Features:
    entries = example.features.items()
    return {name: load_file(entry.path)["features"].to(device).float() for name, entry in entries}
