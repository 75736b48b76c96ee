"""Run a model's frozen linear layers in int8, which is twice as fast on a CPU.

Each token and each weight row has its own scale. A Llama has a few outlier channels, so inputs and
weights are first rotated by the same Hadamard matrix, which distributes the outliers and preserves
the product. The adapter stays in floating point.
"""

from functools import reduce
from typing import Any

import torch
from torch import Tensor, nn

BLOCK_SIZE = 64  # The number of channels in one rotation.
_HADAMARD = reduce(torch.kron, [torch.tensor([[1.0, 1.0], [1.0, -1.0]])] * 6) / BLOCK_SIZE**0.5
# Inputs are unsigned 7-bit: without VNNI, a CPU adds two products in 16 bits, with saturation.
_ZERO_POINT = 64


def _rotate_channels(rows: Tensor) -> Tensor:
    return (rows.reshape(-1, BLOCK_SIZE) @ _HADAMARD.to(rows.dtype)).view(rows.shape)


def _quantize_rows(rows: Tensor, max_level: int) -> tuple[Tensor, Tensor]:
    """Return the integer levels [rows, columns] and the scales [rows, 1]."""
    scales = rows.float().abs().amax(1, keepdim=True).clamp(min=1e-30) / max_level
    return (rows * scales.reciprocal()).round(), scales


def _prepack_weights(weight: Tensor) -> tuple[Tensor, Tensor]:
    levels, scales = _quantize_rows(weight.contiguous(), 127)
    return torch.ops.onednn.qlinear_prepack(levels.to(torch.int8), None), scales[:, 0]


@torch.library.custom_op("spice_ros::multiply_packed", mutates_args=())
def _multiply_packed(levels: Tensor, packed: Tensor, scales: Tensor) -> Tensor:
    """Call oneDNN's kernel. `torch._int_mm` is 80 times slower on a CPU without VNNI."""
    zero = torch.zeros(1, dtype=torch.int64)
    return torch.ops.onednn.qlinear_pointwise(
        levels, 1.0, _ZERO_POINT, packed, scales, zero, None, 1.0, 0, torch.float32, "none", [], ""
    )


@_multiply_packed.register_fake
def _infer_output_shape(levels: Tensor, packed: Tensor, scales: Tensor) -> Tensor:
    return scales.new_empty(len(levels), len(scales))


def _multiply_quantized(rows: Tensor, packed: Tensor, scales: Tensor) -> Tensor:
    levels, row_scales = _quantize_rows(rows, _ZERO_POINT - 1)
    unsigned = (levels + _ZERO_POINT).to(torch.uint8)
    return (_multiply_packed(unsigned, packed, scales) * row_scales).to(rows.dtype)


class _Int8LinearFunction(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, *weights: Tensor) -> Tensor:
        ctx.save_for_backward(*weights[2:])
        return _multiply_quantized(_rotate_channels(x), *weights[:2])

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        return _multiply_quantized(gradient, *ctx.saved_tensors), None, None, None, None


class Int8Linear(nn.Module):
    def __init__(self, weight: Tensor) -> None:
        super().__init__()
        # Not buffers: DDP would broadcast them, and packed weights are opaque tensors.
        self._weights = (
            *_prepack_weights(_rotate_channels(weight.float())),
            *_prepack_weights(weight.T),
        )

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = _Int8LinearFunction.apply(x.flatten(0, -2), *self._weights)
        return y.view(*x.shape[:-1], -1)


def quantize_frozen_layers(model: nn.Module) -> None:
    """Replace each linear layer that is frozen and has no bias."""
    for parent in list(model.modules()):
        for name, child in list(parent.named_children()):
            if type(child) is nn.Linear and child.bias is None and not child.weight.requires_grad:
                setattr(parent, name, Int8Linear(child.weight.detach()))
