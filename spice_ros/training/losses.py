"""The two self-supervised losses of GMADS."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from spice_ros.parser.architecture import FusionConfig
from spice_ros.parser.backends import fusion
from spice_ros.parser.backends.fusion import Features, FusionOutput


def compute_info_nce_loss(predicted: Tensor, target: Tensor, temperature: float) -> Tensor:
    """Return -mean_i log softmax_j(cos(predicted_i, target_j) / temperature)_i, for [N, D] each."""
    similarity = functional.normalize(predicted.float()) @ functional.normalize(target.float()).T
    labels = torch.arange(len(target), device=target.device)
    return functional.cross_entropy(similarity / temperature, labels)


def compute_contrastive_loss(
    predicted: list[Features], target: list[Features], temperature: float
) -> Tensor:
    """Return the mean over modalities of the InfoNCE loss over all frames in the batch."""
    losses = []
    for name in sorted({name for features in target for name in features}):
        x, y = (torch.cat([f[name] for f in batch if name in f]) for batch in (predicted, target))
        losses.append(compute_info_nce_loss(x, y, temperature))
    return torch.stack(losses).mean()


def compute_orthogonality_loss(embeddings: Tensor, margin: float) -> Tensor:
    """Return the mean over pairs i < j of max(cos(e_i, e_j) - margin, 0), for an [N, D] tensor."""
    unit = functional.normalize(embeddings.float())
    pair_count = max(len(unit) * (len(unit) - 1) // 2, 1)
    return functional.relu(unit @ unit.T - margin).triu(1).sum() / pair_count


class FeatureReconstructor(nn.Module):
    """Reconstructs each modality's frames from the joint group's tokens. Used only in training."""

    def __init__(self, config: FusionConfig) -> None:
        super().__init__()
        self.narrow = nn.Linear(2 * config.width, config.width)
        self.attention = fusion.build_attention_stack(config)
        widths = config.get_encoder_widths().items()
        self.outputs = nn.ModuleDict({name: nn.Linear(config.width, n) for name, n in widths})

    def forward(self, fused: Sequence[FusionOutput], batch: Sequence[Features]) -> list[Features]:
        # Each modality's frames follow its leading token.
        lengths = [[len(frames) + 1 for frames in features.values()] for features in batch]
        joint = [output.joint for output in fused]
        projected = self.narrow(torch.cat(joint)).float().split([*map(len, joint)])
        upsampled = [
            functional.interpolate(tokens.T[None], sum(part_lengths), mode="linear")[0].T
            for tokens, part_lengths in zip(projected, lengths, strict=True)
        ]
        attended = fusion.attend_in_batches(self.attention, upsampled, [*map(tuple, batch)])
        hidden = []
        for features, frames, part_lengths in zip(batch, attended, lengths, strict=True):
            parts = zip(features, frames.split(part_lengths), strict=True)
            hidden.append({modality: part[1:] for modality, part in parts})
        return fusion.project_modalities(self.outputs, hidden)
