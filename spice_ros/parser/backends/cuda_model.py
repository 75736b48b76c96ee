"""The language model on a GPU: half precision, with one CUDA graph replay per forward pass.

At these model sizes, kernel launches dominate the latency. The layers are therefore implemented
here, with fused projections and norms, instead of using those of transformers.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from spice_ros.parser.backends.lora_model import load_lora_model, read_llama_config
from spice_ros.parser.checkpoint import Checkpoint
from spice_ros.parser.decoding.greedy import FUSION_TOKEN, MAX_DRAFT_TOKENS, MAX_TOKENS
from spice_ros.runtime.cuda_graphs import GraphRecorder, build_attention_bias, select_bucket
from spice_ros.runtime.devices import Array, select_dtype

# A pass is padded to one of `_TOKEN_BUCKETS`, and attends to one of `_CACHE_BUCKETS` positions.
# Padding is written beyond every real position, and is overwritten before it can be attended to.
_MAX_LOGIT_COUNT = MAX_DRAFT_TOKENS + 1
_TOKEN_BUCKETS = (_MAX_LOGIT_COUNT, 64, 128, 256, MAX_TOKENS)
_CACHE_BUCKETS = (128, 256, MAX_TOKENS)


def _fuse_projections(modules: Sequence[Any], four_bit: bool) -> Callable[[Tensor], Tensor]:
    """Return one function for linear `modules` that share an input; it concatenates the outputs."""
    if four_bit:
        return lambda x: torch.cat([module(x) for module in modules], -1)
    weight = torch.cat([module.weight for module in modules])
    for module in modules:
        del module.weight  # A second copy of a large model would not fit in memory.
    return partial(functional.linear, weight=weight)


class _LlamaLayer:
    def __init__(self, layer: Any, config: Any, four_bit: bool) -> None:
        attention, mlp = layer.self_attn, layer.mlp
        self._query_heads, self._key_heads = config.num_attention_heads, config.num_key_value_heads
        self._attention_norm, self._mlp_norm = layer.input_layernorm, layer.post_attention_layernorm
        projections = (attention.q_proj, attention.k_proj, attention.v_proj)
        self._project_qkv = _fuse_projections(projections, four_bit)
        self._project_gate_up = _fuse_projections((mlp.gate_proj, mlp.up_proj), four_bit)
        self._project_output, self._project_down = attention.o_proj, mlp.down_proj
        self._activate = mlp.act_fn
        weight = self._attention_norm.weight
        # Keys, then values. The last position takes the padding that lies beyond `MAX_TOKENS`.
        self._cache = weight.new_zeros(MAX_TOKENS + 1, 2 * self._key_heads, config.head_dim)

    def __call__(
        self, x: Tensor, positions: Tensor, cosines: Tensor, sines: Tensor, bias: Tensor
    ) -> Tensor:
        """Map [tokens, width] to the same. `bias` is [tokens * group size, cached positions]."""
        token_count, head_width = len(x), self._cache.shape[2]
        heads = self._project_qkv(_normalize(x, self._attention_norm))
        heads = heads.view(token_count, -1, 2, head_width // 2)
        heads = torch.addcmul(heads * cosines, heads.flip(2), sines).flatten(2)
        self._cache.index_copy_(0, positions, heads[:, self._query_heads :])
        keys, values = self._cache[None, : bias.shape[1]].transpose(1, 2).chunk(2, 1)
        # The query heads that share a key head are stacked as further positions.
        queries = heads[:, : self._query_heads].unflatten(1, (self._key_heads, -1)).transpose(0, 1)
        attended = functional.scaled_dot_product_attention(
            queries.flatten(1, 2)[None], keys, values, bias
        )
        attended = attended[0].unflatten(1, (token_count, -1)).transpose(0, 1).flatten(1)
        x = x + self._project_output(attended)
        gate, up = self._project_gate_up(_normalize(x, self._mlp_norm)).chunk(2, -1)
        return x + self._project_down(self._activate(gate) * up)


def _normalize(x: Tensor, norm: Any) -> Tensor:
    return functional.rms_norm(x, x.shape[-1:], norm.weight, norm.variance_epsilon)


def _build_rotary_tables(decoder: Any, config: Any) -> tuple[Tensor, Tensor]:
    """Return the cosines and signed sines, [positions, heads, 2, head width / 2].

    They cover the query, key and value heads. Values are rotated by zero, so that one operation
    serves the whole output of the fused projection.
    """
    weight = decoder.norm.weight
    positions = torch.arange(MAX_TOKENS + 1, device=weight.device)
    head_count = config.num_attention_heads + 2 * config.num_key_value_heads
    cosines, sines = (
        table[0, :, None].unflatten(2, (2, -1)).repeat(1, head_count, 1, 1)
        for table in decoder.rotary_emb(weight, positions[None])
    )
    sines[:, :, 0] *= -1
    cosines[:, -config.num_key_value_heads :] = 1
    sines[:, -config.num_key_value_heads :] = 0
    return cosines, sines


class CudaModel:
    """A `LanguageModel` with output rows `token_ids`. On a CPU it runs without CUDA graphs."""

    def __init__(self, checkpoint: Checkpoint, token_ids: list[int], device: torch.device) -> None:
        architecture, dtype = checkpoint.architecture, select_dtype(device)
        config = read_llama_config(architecture)
        model = load_lora_model(architecture, checkpoint.load_weights("adapter"), dtype, device)
        four_bit = architecture.four_bit and device.type == "cuda"
        if not four_bit:  # Merging into 4 bits would lose the adapter to rounding.
            model = model.eval().merge_and_unload()
        decoder = model.eval().requires_grad_(False).get_decoder()
        self._layers = [_LlamaLayer(layer, config, four_bit) for layer in decoder.layers]
        self._final_norm, self._embeddings = decoder.norm, decoder.embed_tokens.weight
        self._head = model.get_output_embeddings().weight[token_ids]
        self._cosines, self._sines = _build_rotary_tables(decoder, config)
        self._group_size = config.num_attention_heads // config.num_key_value_heads
        self.width: int = config.hidden_size

        # The position of the first token, the index of the first output, and the tokens.
        self._inputs = torch.zeros(2 + MAX_TOKENS, dtype=torch.long, device=device)
        self._fusion_embeddings = self._embeddings.new_zeros(MAX_TOKENS, self.width)
        self._logits = torch.zeros(_MAX_LOGIT_COUNT, len(token_ids), device=device)
        recorder = GraphRecorder(device)
        self._graphs = {
            (token_count, cache_length): recorder.capture(
                partial(self._run_forward_pass, token_count, cache_length)
            )
            for token_count in reversed(_TOKEN_BUCKETS)  # Largest first, to size the pool.
            for cache_length in _CACHE_BUCKETS
            if token_count <= cache_length
        }

    def compute_logits(
        self, tokens: list[int], position: int, logit_count: int, fusion_embeddings: "Array | None"
    ) -> np.ndarray:
        if fusion_embeddings is not None:
            start = tokens.index(FUSION_TOKEN)
            rows = self._fusion_embeddings[start : start + len(fusion_embeddings)]
            rows.copy_(torch.as_tensor(fusion_embeddings))
        inputs = torch.tensor([position, len(tokens) - logit_count, *tokens])
        self._inputs[: len(inputs)].copy_(inputs)
        token_count = select_bucket(_TOKEN_BUCKETS, len(tokens))
        self._graphs[token_count, select_bucket(_CACHE_BUCKETS, position + len(tokens))]()
        return self._logits[:logit_count].to("cpu", copy=True).numpy()

    def _run_forward_pass(self, token_count: int, cache_length: int) -> None:
        position, first_output = self._inputs[:2]
        tokens = self._inputs[2 : 2 + token_count]
        indices = torch.arange(MAX_TOKENS, device=tokens.device)
        positions = (position + indices[:token_count]).clamp(max=MAX_TOKENS)
        is_fusion = (tokens == FUSION_TOKEN)[:, None]
        x = torch.where(is_fusion, self._fusion_embeddings[:token_count], self._embeddings[tokens])
        is_visible = indices[:cache_length] <= positions[:, None]
        bias = build_attention_bias(is_visible, x.dtype).repeat_interleave(self._group_size, 0)
        cosines, sines = self._cosines[positions], self._sines[positions]
        for layer in self._layers:
            x = layer(x, positions, cosines, sines, bias)
        hidden = x[(first_output + indices[:_MAX_LOGIT_COUNT]).clamp(max=token_count - 1)]
        self._logits.copy_(functional.linear(_normalize(hidden, self._final_norm), self._head))
