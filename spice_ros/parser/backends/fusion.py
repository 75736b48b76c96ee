"""The Grouped Modality Attention Down Sampler of Voas et al. (2024), and its mean-pool baseline."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from math import ceil
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from spice_ros.parser.architecture import FusionConfig
from spice_ros.parser.checkpoint import Weights

Features = dict[str, Tensor]  # [frames, encoder width] for "audio", "image" or both.


class FusionOutput(NamedTuple):
    tokens: Tensor  # [tokens, language model width]
    embeddings: Tensor  # [tokens, 2 * width], before the output projection
    joint: Tensor  # The rows of `embeddings` for the group that has all modalities.


def count_fusion_tokens(frame_counts: list[int], config: FusionConfig) -> int:
    """Return the number of output tokens for modalities with the lengths `frame_counts`."""
    if config.kind == "gmads":
        frame_counts = [count + 1 for count in frame_counts]
        if len(frame_counts) > 1:
            frame_counts.append(sum(frame_counts))
    return sum(ceil(count / config.stride) for count in frame_counts)


def build_attention_stack(config: FusionConfig) -> nn.TransformerEncoder:
    layer = nn.TransformerEncoderLayer(
        config.width, config.heads, 4 * config.width, 0.0, "gelu", batch_first=True, norm_first=True
    )
    norm = nn.LayerNorm(config.width)
    return nn.TransformerEncoder(layer, config.layers, norm, enable_nested_tensor=False)


def attend_in_batches(
    stack: nn.Module, sequences: Sequence[Tensor], batch_keys: Sequence[Hashable]
) -> list[Tensor]:
    """Apply `stack` to each of `sequences` [T, D], in one padded batch for each batch key.

    Sequences of one key should have similar lengths, since padding costs time on a CPU.
    """
    indices_by_key = defaultdict(list)
    for index, key in enumerate(batch_keys):
        indices_by_key[key].append(index)
    outputs = list(sequences)
    for indices in indices_by_key.values():
        padded = pad_sequence([sequences[index] for index in indices], batch_first=True)
        lengths = [len(sequences[index]) for index in indices]
        is_padding = None
        if min(lengths) < max(lengths):
            is_padding = torch.arange(max(lengths)) >= torch.tensor(lengths)[:, None]
            is_padding = is_padding.to(padded.device, non_blocking=True)
        attended = stack(padded, src_key_padding_mask=is_padding)
        for index, row, length in zip(indices, attended.unbind(), lengths, strict=True):
            outputs[index] = row[:length]
    return outputs


def project_modalities(projections: nn.ModuleDict, batch: Sequence[Features]) -> list[Features]:
    """Apply each modality's projection to all of its frames in `batch` at once."""
    outputs = {}
    for modality, projection in projections.items():
        if sequences := [features[modality] for features in batch if modality in features]:
            lengths = [len(frames) for frames in sequences]
            outputs[modality] = iter(projection(torch.cat(sequences)).split(lengths))
    return [{modality: next(outputs[modality]) for modality in features} for features in batch]


def _pool_frames(frames: Tensor, stride: int) -> Tensor:
    """Average-pool [T, D] to [ceil(T / stride), D]."""
    return functional.adaptive_avg_pool1d(frames.T, ceil(len(frames) / stride)).T


def _zero_init_weights(linear: nn.Linear) -> nn.Linear:
    """Make the initial output constant, so that audio and images add no noise early in training."""
    nn.init.zeros_(linear.weight)
    return linear


def _build_projections(config: FusionConfig, width: int) -> nn.ModuleDict:
    widths = config.get_encoder_widths().items()
    return nn.ModuleDict(
        {name: nn.Sequential(nn.LayerNorm(n), nn.Linear(n, width)) for name, n in widths}
    )


class Gmads(nn.Module):
    """One group for each modality and one for all of them, through shared weights.

    For a group's frames x, with a learned token (`leads`) before each modality:
        tokens = W [pool(attend(x)) ; pool(x)]

    The attribute names are tensor names in checkpoints.
    """

    def __init__(self, config: FusionConfig, output_width: int) -> None:
        super().__init__()
        self.stride = config.stride
        self.inputs = _build_projections(config, config.width)
        self.leads = nn.ParameterDict({name: torch.randn(1, config.width) for name in self.inputs})
        self.attention = build_attention_stack(config)
        self.output = _zero_init_weights(nn.Linear(2 * config.width, output_width))

    def forward(self, batch: Sequence[Features]) -> list[FusionOutput]:
        examples = [*map(self._build_groups, project_modalities(self.inputs, batch))]
        names = [name for groups in examples for name in groups]
        inputs = [frames for groups in examples for frames in groups.values()]
        attended = attend_in_batches(self.attention, inputs, names)
        pairs = zip(attended, inputs, strict=True)
        pooled = (_pool_frames(torch.cat(pair, 1), self.stride) for pair in pairs)
        pooled_examples = [[next(pooled) for _ in groups] for groups in examples]
        embeddings = [torch.cat(groups) for groups in pooled_examples]
        tokens = self.output(torch.cat(embeddings)).split([len(rows) for rows in embeddings])
        joint = (groups[-1] for groups in pooled_examples)
        return list(map(FusionOutput, tokens, embeddings, joint))

    def _build_groups(self, features: Features) -> Features:
        groups = {name: torch.cat([self.leads[name], frames]) for name, frames in features.items()}
        if len(groups) > 1:
            groups["joint"] = torch.cat(list(groups.values()))
        return groups


class MeanPool(nn.Module):
    """tokens = pool(W x), for each modality's frames x."""

    def __init__(self, config: FusionConfig, output_width: int) -> None:
        super().__init__()
        self.stride = config.stride
        self.inputs = _build_projections(config, output_width)
        for module in self.inputs.modules():
            if isinstance(module, nn.Linear):
                _zero_init_weights(module)

    def forward(self, batch: Sequence[Features]) -> list[FusionOutput]:
        pooled = (
            torch.cat([_pool_frames(frames, self.stride) for frames in features.values()])
            for features in project_modalities(self.inputs, batch)
        )
        return [FusionOutput(tokens, tokens, tokens) for tokens in pooled]


def build_fusion(config: FusionConfig, width: int, weights: Weights | None = None) -> nn.Module:
    module = (Gmads if config.kind == "gmads" else MeanPool)(config, width)
    if weights is not None:
        module.load_state_dict({name: torch.from_numpy(value) for name, value in weights.items()})
    return module
