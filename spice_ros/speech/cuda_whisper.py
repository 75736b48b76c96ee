"""Whisper on a GPU, with torch alone: float16, each pass one replay of a CUDA graph.

transformers provides the weights. Its forward pass takes only windows of 30 s and has no cache at
fixed addresses, so the layers are reimplemented here.
"""

import threading
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from transformers import WhisperForConditionalGeneration
from transformers.utils import logging

from spice_ros.runtime.cuda_graphs import GraphRecorder, build_attention_bias, select_bucket
from spice_ros.runtime.devices import Array
from spice_ros.speech.mel import LogMel
from spice_ros.speech.whisper import FULL_WINDOW_FRAMES, MAX_GENERATED_TOKENS, Generation

_FRAME_BUCKETS = (384, 768, FULL_WINDOW_FRAMES)
_MAX_PROMPT_TOKENS = 32
_MAX_POSITIONS = _MAX_PROMPT_TOKENS + MAX_GENERATED_TOKENS
_MULTILINGUAL_VOCABULARY_SIZE = 51865  # The English-only vocabulary is smaller.


def _apply_attention(
    attention: Any, queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor
) -> Tensor:
    """Apply multi-head attention and the output projection to tensors of [length, width]."""
    queries, keys, values = (
        tensor.unflatten(1, (attention.num_heads, -1)).transpose(0, 1)[None]
        for tensor in (queries, keys, values)
    )
    attended = functional.scaled_dot_product_attention(queries, keys, values, bias)
    return attention.out_proj(attended[0].transpose(0, 1).flatten(1))


def _apply_mlp(layer: Any, x: Tensor) -> Tensor:
    return layer.fc2(functional.gelu(layer.fc1(layer.final_layer_norm(x))))


def _fuse_qkv(attention: Any) -> None:
    """Replace the three input projections of `attention` with one, `qkv_proj`."""
    query, key, value = attention.q_proj, attention.k_proj, attention.v_proj
    attention.qkv_proj = partial(
        functional.linear,
        weight=torch.cat([query.weight, key.weight, value.weight]),
        bias=torch.cat([query.bias, torch.zeros_like(query.bias), value.bias]),
    )
    del attention.q_proj, attention.k_proj, attention.v_proj


class CudaWhisper:
    """The CUDA backend. For numerical tests it also runs on a CPU, without CUDA graphs."""

    def __init__(
        self, directory: Path, device: torch.device, dtype: torch.dtype = torch.float16
    ) -> None:
        logging.disable_progress_bar()
        model: Any = WhisperForConditionalGeneration.from_pretrained(directory, dtype=dtype)
        model.to(device).requires_grad_(False)
        self._encoder, self._decoder = model.model.encoder, model.model.decoder
        for layer in (*self._encoder.layers, *self._decoder.layers):
            _fuse_qkv(layer.self_attn)
        config, generation = model.config, model.generation_config
        self.device = str(device)
        self.mel_band_count: int = config.num_mel_bins
        self.is_multilingual: bool = config.vocab_size >= _MULTILINGUAL_VOCABULARY_SIZE
        self._start_token, self._end_token = config.decoder_start_token_id, config.eos_token_id
        self._no_speech_token = generation.no_timestamps_token_id - 1
        self._lock = threading.Lock()  # Guards the buffers below.

        allocate = partial(torch.zeros, device=device, dtype=dtype)
        # Row 0 suppresses tokens at the first step, and row 1 at the others.
        self._token_bias = allocate(2, config.vocab_size)
        self._token_bias[:, generation.suppress_tokens or []] = -torch.inf
        self._token_bias[0, generation.begin_suppress_tokens or []] = -torch.inf
        self._mel = allocate(self.mel_band_count, 2 * FULL_WINDOW_FRAMES)
        self._encoded = allocate(FULL_WINDOW_FRAMES, config.d_model)
        self._frame_bias = allocate(1, FULL_WINDOW_FRAMES)  # -inf masks a bucket's padding.
        # KV cache: [layers, positions, keys and values concatenated].
        self._token_cache = allocate(config.decoder_layers, _MAX_POSITIONS, 2 * config.d_model)
        self._frame_cache = allocate(config.decoder_layers, 2, FULL_WINDOW_FRAMES, config.d_model)
        # The positions of the start token and of the newest token, then the prompt.
        self._inputs = allocate(2 + _MAX_PROMPT_TOKENS, dtype=torch.long)
        self._position = self._inputs[1:2]
        self._token = allocate(1, dtype=torch.long)
        self._scores = allocate(2, dtype=torch.float32)  # Log probability; no-speech probability.

        recorder = GraphRecorder(device)
        self._encode_graphs, self._prompt_graphs, self._step_graphs = (
            {size: recorder.capture(partial(run, size)) for size in reversed(_FRAME_BUCKETS)}
            for run in (self._run_encoder, self._run_prompt, self._run_step)
        )
        silence = LogMel(self.mel_band_count)(np.zeros(0, np.float32), 2 * FULL_WINDOW_FRAMES)
        self._silence = self.encode(silence)

    def encode(self, mel: np.ndarray) -> Tensor:
        frame_count = mel.shape[1] // 2
        with self._lock:
            self._mel.zero_()[:, : mel.shape[1]] = torch.from_numpy(mel).to(self._mel.device)
            self._encode_graphs[self._mask_padding(frame_count)]()
            return self._encoded[:frame_count].to(torch.float32, copy=True)

    def generate(
        self, encoded: Array, silence_frames: int, prompt: list[int], max_tokens: int
    ) -> Generation:
        silence = self._silence[FULL_WINDOW_FRAMES - silence_frames :]
        frames = torch.cat([torch.as_tensor(encoded), silence])
        inputs = torch.tensor([prompt.index(self._start_token), len(prompt) - 1, *prompt])
        tokens: list[int] = []
        with self._lock:
            self._encoded[: len(frames)] = frames
            self._inputs[: len(inputs)].copy_(inputs)
            bucket = self._mask_padding(len(frames))
            self._prompt_graphs[bucket]()
            while (token := int(self._token)) != self._end_token:
                tokens.append(token)
                if len(tokens) == max_tokens:
                    break
                self._step_graphs[bucket]()
            log_probability, no_speech_probability = self._scores.tolist()
        return Generation(tokens, log_probability / max(len(tokens), 1), no_speech_probability)

    def _mask_padding(self, frame_count: int) -> int:
        """Mask the frames after `frame_count` in attention, and return the bucket size."""
        self._frame_bias.zero_()[:, frame_count:] = -torch.inf
        return select_bucket(_FRAME_BUCKETS, frame_count)

    def _run_encoder(self, bucket: int) -> None:
        encoder, bias = self._encoder, self._frame_bias[:, :bucket]
        x = functional.gelu(encoder.conv1(self._mel[:, : 2 * bucket]))
        x = encoder.embed_positions.weight[:bucket] + functional.gelu(encoder.conv2(x)).T
        for layer in encoder.layers:
            projected = layer.self_attn.qkv_proj(layer.self_attn_layer_norm(x))
            queries, keys, values = projected.chunk(3, 1)
            x = x + _apply_attention(layer.self_attn, queries, keys, values, bias)
            x = x + _apply_mlp(layer, x)
        self._encoded[:bucket] = encoder.layer_norm(x)

    def _run_prompt(self, bucket: int) -> None:
        """Cache the frames' keys and values, read the prompt, and select the first token."""
        frames = self._encoded[:bucket]
        for layer, cache in zip(self._decoder.layers, self._frame_cache, strict=True):
            cache[0, :bucket] = layer.encoder_attn.k_proj(frames)
            cache[1, :bucket] = layer.encoder_attn.v_proj(frames)
        positions = torch.arange(_MAX_PROMPT_TOKENS, device=frames.device)
        hidden = self._run_decoder(self._inputs[2:], positions, bucket)
        start_logits, logits = self._compute_logits(hidden[self._inputs[:2]])
        self._scores.zero_()[1] = start_logits.softmax(0, torch.float32)[self._no_speech_token]
        self._select_token(logits + self._token_bias[0])

    def _run_step(self, bucket: int) -> None:
        hidden = self._run_decoder(self._token, self._position, bucket)
        self._select_token(self._compute_logits(hidden)[0] + self._token_bias[1])

    def _run_decoder(self, tokens: Tensor, positions: Tensor, bucket: int) -> Tensor:
        decoder = self._decoder
        x: Tensor = decoder.embed_tokens(tokens) + decoder.embed_positions.weight[positions]
        is_visible = torch.arange(_MAX_POSITIONS, device=x.device) <= positions[:, None]
        token_bias, width = build_attention_bias(is_visible, x.dtype), x.shape[1]
        for index, layer in enumerate(decoder.layers):
            projected = layer.self_attn.qkv_proj(layer.self_attn_layer_norm(x))
            cache = self._token_cache[index].index_copy_(0, positions, projected[:, width:])
            keys, values = cache.chunk(2, 1)
            x = x + _apply_attention(
                layer.self_attn, projected[:, :width], keys, values, token_bias
            )
            queries = layer.encoder_attn.q_proj(layer.encoder_attn_layer_norm(x))
            keys, values = self._frame_cache[index, :, :bucket]
            x = x + _apply_attention(
                layer.encoder_attn, queries, keys, values, self._frame_bias[:, :bucket]
            )
            x = x + _apply_mlp(layer, x)
        return x

    def _compute_logits(self, hidden: Tensor) -> Tensor:
        decoder = self._decoder
        return functional.linear(decoder.layer_norm(hidden), decoder.embed_tokens.weight)

    def _select_token(self, logits: Tensor) -> None:
        log_probability, token = logits.log_softmax(0, torch.float32).max(0)
        self._token.copy_(token)
        self._scores[0] += log_probability
        self._position += 1
