"""Base models and checkpoints with random weights, for machines that lack the real weights.

Only configuration and tokenizer files are downloaded.
"""

import json
import shutil

import torch
import transformers
from transformers import AutoConfig

from spice_ros.parser.checkpoint import BUNDLED_DIRECTORY, LEXICON_FILE, Checkpoint
from spice_ros.runtime.devices import select_dtype
from spice_ros.runtime.model_cache import fetch_file
from spice_ros.training.model import TrainableParser

LLAMA, WHISPER = "HuggingFaceTB/SmolLM2-360M", "openai/whisper-base.en"
DINO, DETECTOR = "facebook/dinov2-small", "google/owlvit-base-patch32"
_COPIED_FILES = {
    LLAMA: ["tokenizer.json"],
    WHISPER: ["tokenizer.json", "generation_config.json"],
    DINO: [],
    DETECTOR: ["vocab.json", "merges.txt", "tokenizer_config.json"],
}


def build_whisper_config(width, layer_count, head_count):
    stack_config = {"layers": layer_count, "attention_heads": head_count, "ffn_dim": 4 * width}
    return {"d_model": width} | {
        f"{stack}_{key}": value
        for stack in ("encoder", "decoder")
        for key, value in stack_config.items()
    }


def build_llama_config(width, mlp_width, layer_count, head_count, key_head_count):
    return {
        "hidden_size": width,
        "intermediate_size": mlp_width,
        "num_hidden_layers": layer_count,
        "num_attention_heads": head_count,
        "num_key_value_heads": key_head_count,
        "head_dim": width // head_count,
    }


# A larger model is the configuration and tokenizer of a default one, with other dimensions.
_LARGER_MODELS = {
    "meta-llama/Llama-2-7b-hf": (LLAMA, build_llama_config(4096, 11008, 32, 32, 32)),
    "openai/whisper-small.en": (WHISPER, build_whisper_config(768, 12, 12)),
    "openai/whisper-medium.en": (WHISPER, build_whisper_config(1024, 24, 16)),
    "openai/whisper-large-v3": (
        WHISPER,
        build_whisper_config(1280, 32, 20) | {"num_mel_bins": 128},
    ),
    "facebook/dinov2-large": (
        DINO,
        {"hidden_size": 1024, "num_hidden_layers": 24, "num_attention_heads": 16},
    ),
}


def write_random_model(name, parent_directory, device="cpu", **overrides):
    """Write a model with the configuration of `name` and `overrides`; return its directory."""
    template, dimensions = _LARGER_MODELS.get(name, (name, {}))
    values = json.loads(fetch_file(template, "config.json").read_bytes()) | dimensions | overrides
    if template == WHISPER:
        del values["num_hidden_layers"]  # An alias, which would override `encoder_layers`.
    config = AutoConfig.for_model(**values)
    torch.manual_seed(0)
    with torch.device(device):
        model = getattr(transformers, config.architectures[0])._from_config(config, dtype="float16")
    directory = parent_directory / name
    model.save_pretrained(directory)
    for filename in _COPIED_FILES[template]:
        shutil.copy(fetch_file(template, filename), directory / filename)
    return directory


def replace_base_models(recipe, parent_directory, device):
    """Return `recipe` with a random model in place of each of its base models."""
    architecture = recipe.get_architecture()
    directories = {
        field: str(write_random_model(name, parent_directory, device))
        for field, name in architecture
        if isinstance(name, str)
    }
    return recipe.model_copy(update={"architecture": architecture.model_copy(update=directories)})


def write_untrained_checkpoint(recipe, directory, device):
    """Write a checkpoint with untrained weights and the bundled checkpoint's draft lexicon."""
    weights = TrainableParser(recipe, None, [0], select_dtype(device), device).export_weights()
    lexicon = json.loads((BUNDLED_DIRECTORY / LEXICON_FILE).read_bytes())
    return Checkpoint.save(directory, recipe.get_architecture(), lexicon, **weights)
