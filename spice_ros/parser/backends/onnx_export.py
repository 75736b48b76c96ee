"""Merge the adapter into a Llama and write it as an 8-bit ONNX Runtime model.

Weights and activations are quantized in short blocks, so that each of the few outlier activations
of a small Llama degrades only its own block.

The model builder of onnxruntime-genai is not used, because this model takes embeddings (the fusion
tokens have no ids) and has an output layer reduced to the tokens that programs use.

The input and output names are stored in the conversion cache. If the exported model changes,
increment `_EXPORT_VERSION` in onnx_model.py.
"""

import copy
import os
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import onnx
import torch
from onnx import ModelProto, TensorProto, helper, numpy_helper
from onnx.external_data_helper import set_external_data
from safetensors import safe_open
from transformers.models.llama.modeling_llama import LlamaRotaryEmbedding

from spice_ros.parser.backends.lora_model import read_llama_config
from spice_ros.parser.checkpoint import Checkpoint
from spice_ros.parser.decoding.greedy import MAX_TOKENS

BLOCK_SIZE = 64
_CONTRIB = "com.microsoft"
_DATA_FILE = "weights.bin"
_PAGE_SIZE = 4096  # ONNX Runtime memory-maps external tensors, which must be page-aligned.


class _MergedWeights:
    """Reads one merged tensor at a time, to limit peak memory."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        paths = sorted(checkpoint.architecture.resolve_language_model().glob("model*.safetensors"))
        self._paths = {name: p for p in paths for name in safe_open(p, "pt").keys()}  # noqa: SIM118
        self._adapter = checkpoint.load_weights("adapter")
        self._scale = checkpoint.architecture.lora_alpha / checkpoint.architecture.lora_rank

    def __getitem__(self, module: str) -> np.ndarray:
        name = f"{module}.weight"
        with safe_open(self._paths[name], "pt") as file:
            weight: np.ndarray = file.get_tensor(name).float().numpy()
        a, b = (self._adapter.get(f"base_model.model.{module}.lora_{x}.weight") for x in "AB")
        return weight if a is None or b is None else weight + self._scale * (b @ a)


class _GraphBuilder:
    """Writes large constants directly to `data_file`, to limit peak memory."""

    def __init__(self, data_file: BinaryIO) -> None:
        self._file = data_file
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []

    def add_constant(self, value: np.ndarray) -> str:
        name = f"constant{len(self.constants)}"
        tensor = numpy_helper.from_array(value, name)
        if value.nbytes > _PAGE_SIZE:
            offset = self._file.seek(-self._file.tell() % _PAGE_SIZE, os.SEEK_CUR)
            set_external_data(tensor, _DATA_FILE, offset, self._file.write(tensor.raw_data))
            tensor.ClearField("raw_data")
        self.constants.append(copy.deepcopy(tensor))  # A cleared message retains its memory.
        return name

    def add_node(self, op_type: str, inputs: list[str], *extra_outputs: str, **options: Any) -> str:
        """Add a node and return the generated name of its first output."""
        output = f"{op_type}{len(self.nodes)}"
        self.nodes.append(helper.make_node(op_type, inputs, [output, *extra_outputs], **options))
        return output

    def add_linear(self, x: str, weight: np.ndarray) -> str:
        rows, columns = weight.shape
        blocks = weight.reshape(rows, -1, BLOCK_SIZE)
        scales = np.maximum(np.abs(blocks).max(2, keepdims=True), 1e-12) / np.float32(127)
        levels = (np.rint(blocks / scales) + 128).astype(np.uint8)
        inputs = [x, self.add_constant(levels), self.add_constant(scales[..., 0])]
        options = {"K": columns, "N": rows, "bits": 8, "block_size": BLOCK_SIZE}
        return self.add_node("MatMulNBits", inputs, domain=_CONTRIB, accuracy_level=4, **options)


def export_model(checkpoint: Checkpoint, token_ids: list[int], directory: Path) -> None:
    config, weights = read_llama_config(checkpoint.architecture), _MergedWeights(checkpoint)
    embeddings = weights["model.embed_tokens"]
    np.save(directory / "embeddings.npy", embeddings.astype(np.float16))
    head = (embeddings if config.tie_word_embeddings else weights["lm_head"])[token_ids]
    del embeddings
    with (directory / _DATA_FILE).open("wb") as data_file:
        onnx.save(_build_model(config, weights, head, data_file), directory / "model.onnx")


def _build_model(
    config: Any, weights: _MergedWeights, head: np.ndarray, file: BinaryIO
) -> ModelProto:
    graph = _GraphBuilder(file)
    tables = LlamaRotaryEmbedding(config)(torch.zeros(1), torch.arange(MAX_TOKENS)[None])
    rotary = [graph.add_constant(table[0, :, : config.head_dim // 2].numpy()) for table in tables]

    def add_norm(x: str, module: str) -> str:
        inputs = [x, graph.add_constant(weights[module])]
        return graph.add_node("SimplifiedLayerNormalization", inputs, epsilon=config.rms_norm_eps)

    def add_residual(x: str, hidden: str, module: str) -> str:
        return graph.add_node("Add", [x, graph.add_linear(hidden, weights[module])])

    x, caches = "embeddings", []
    for index in range(config.num_hidden_layers):
        layer = f"model.layers.{index}"
        caches += [f"keys{index}", f"values{index}"]
        qkv = np.concatenate([weights[f"{layer}.self_attn.{name}_proj"] for name in "qkv"])
        packed = graph.add_linear(add_norm(x, f"{layer}.input_layernorm"), qkv)
        attended = graph.add_node(
            "GroupQueryAttention",
            [packed, "", "", *caches[-2:], "last_position", "length", *rotary],
            *(f"new_{name}" for name in caches[-2:]),
            domain=_CONTRIB,
            num_heads=config.num_attention_heads,
            kv_num_heads=config.num_key_value_heads,
            do_rotary=1,
        )
        x = add_residual(x, attended, f"{layer}.self_attn.o_proj")
        if index == config.num_hidden_layers - 1:
            limits = [graph.add_constant(np.array([value])) for value in (MAX_TOKENS, 1)]
            x = graph.add_node("Slice", [x, "first_scored", *limits])
        normed = add_norm(x, f"{layer}.post_attention_layernorm")
        gate = graph.add_linear(normed, weights[f"{layer}.mlp.gate_proj"])
        up = graph.add_linear(normed, weights[f"{layer}.mlp.up_proj"])
        gate = graph.add_node("QuickGelu", [gate], domain=_CONTRIB, alpha=1.0)
        x = add_residual(x, graph.add_node("Mul", [gate, up]), f"{layer}.mlp.down_proj")

    logits = graph.add_linear(add_norm(x, "model.norm"), head)

    make_info, float32 = helper.make_tensor_value_info, TensorProto.FLOAT
    cache_shape = [1, config.num_key_value_heads, MAX_TOKENS, config.head_dim]
    inputs = [
        make_info("embeddings", float32, [1, "tokens", config.hidden_size]),
        make_info("last_position", TensorProto.INT32, [1]),
        make_info("length", TensorProto.INT32, [1]),
        make_info("first_scored", TensorProto.INT64, [1]),
        *(make_info(name, float32, cache_shape) for name in caches),
    ]
    outputs = [make_info(name, float32, None) for name in (logits, *(f"new_{c}" for c in caches))]
    return helper.make_model(
        helper.make_graph(graph.nodes, "parser", inputs, outputs, graph.constants),
        opset_imports=[helper.make_opsetid("", 17), helper.make_opsetid(_CONTRIB, 1)],
        ir_version=9,
    )
