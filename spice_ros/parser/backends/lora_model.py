"""The language model with its LoRA adapter, in transformers and PEFT."""

from typing import Any

import torch
from peft import LoraConfig, get_peft_model, set_peft_model_state_dict
from transformers import AutoConfig, AutoModelForCausalLM, BitsAndBytesConfig
from transformers.utils import logging

from spice_ros.errors import SpiceError
from spice_ros.parser.architecture import Architecture
from spice_ros.parser.checkpoint import Weights


def read_llama_config(architecture: Architecture) -> Any:
    """Return the language model's configuration, checking that the backends support it."""
    config = AutoConfig.from_pretrained(architecture.resolve_language_model())
    if config.model_type != "llama" or config.attention_bias or config.mlp_bias:
        raise SpiceError(f"{architecture.language_model} is not a Llama without bias terms")
    return config


def load_lora_model(
    architecture: Architecture,
    adapter: Weights | None,
    dtype: torch.dtype,
    device: torch.device,
    attention: str = "sdpa",
) -> Any:
    """Return a PEFT model with the weights `adapter`, or with a newly initialized one if None."""
    logging.disable_progress_bar()
    options: dict[str, Any] = {}
    if architecture.four_bit and device.type == "cuda":
        options["quantization_config"] = BitsAndBytesConfig(
            load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_compute_dtype=dtype
        )
    base = AutoModelForCausalLM.from_pretrained(
        architecture.resolve_language_model(),
        dtype=dtype,
        device_map=device,
        attn_implementation=attention,
        **options,
    )
    layers = range(architecture.lora_first_layer, base.config.num_hidden_layers)
    if not layers:
        raise SpiceError(f"`lora_first_layer` must be below {layers.stop}, got {layers.start}")
    lora = LoraConfig(
        task_type="CAUSAL_LM",
        r=architecture.lora_rank,
        lora_alpha=architecture.lora_alpha,
        target_modules=list(architecture.lora_modules),
        layers_to_transform=list(layers),
    )
    model = get_peft_model(base, lora)
    if adapter is not None:
        set_peft_model_state_dict(model, {k: torch.from_numpy(v) for k, v in adapter.items()})
    return model
