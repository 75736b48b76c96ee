"""The GPU back ends against transformers in float32, on small random models.

The `cpu` cases check the arithmetic without CUDA graphs. The `cuda` cases are skipped if there is
no GPU, except under `make test-gpu`, where they fail.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from audio_samples import synthesize_padded_speech
from random_models import (
    DETECTOR,
    DINO,
    LLAMA,
    WHISPER,
    build_llama_config,
    build_whisper_config,
    write_random_model,
)
from torch.utils._python_dispatch import TorchDispatchMode
from transformers import AutoModel, WhisperForConditionalGeneration

from spice_ros.grounding import detector
from spice_ros.parser.backends.cuda_model import CudaModel
from spice_ros.parser.backends.lora_model import load_lora_model
from spice_ros.parser.checkpoint import Checkpoint
from spice_ros.parser.context_selection import PromptContext
from spice_ros.parser.decoding.greedy import FUSION_TOKEN, MAX_TOKENS, decode_program
from spice_ros.parser.decoding.name_constraint import NameConstraint
from spice_ros.pipeline import Models, Pipeline
from spice_ros.runtime.cuda_graphs import GraphRecorder
from spice_ros.runtime.devices import convert_to_numpy, find_cuda_error
from spice_ros.settings import load_settings
from spice_ros.speech import recognizer
from spice_ros.speech.cuda_whisper import CudaWhisper
from spice_ros.training.model import TrainableParser
from spice_ros.training.recipe import Recipe, read_recipe
from spice_ros.vision.encoder import ImageEncoder, preprocess_image

CPU = torch.device("cpu")
requires_gpu = pytest.mark.skipif(
    not os.environ.get("SPICE_REQUIRE_GPU") and find_cuda_error() is not None,
    reason="needs an NVIDIA GPU",
)
on_each_device = pytest.mark.parametrize(
    "device", ["cpu", pytest.param("cuda", marks=requires_gpu)]
)
IMAGE = np.random.default_rng(0).integers(0, 256, (120, 160, 3), np.uint8)


def compute_relative_error(actual, expected):
    actual, expected = convert_to_numpy(actual), convert_to_numpy(expected)
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


class RejectHostAccess(TorchDispatchMode):
    """Fails on operators that a CUDA graph cannot capture, as they read or write host memory."""

    def __torch_dispatch__(self, operator, types, arguments=(), options=None):
        name = operator.overloadpacket.__name__
        assert name not in ("_local_scalar_dense", "nonzero", "lift_fresh")
        return operator(*arguments, **(options or {}))


@pytest.fixture
def check_captured_functions(monkeypatch):
    capture = GraphRecorder.capture

    def check_and_capture(recorder, function):
        with RejectHostAccess():
            function()
        return capture(recorder, function)

    monkeypatch.setattr(GraphRecorder, "capture", check_and_capture)


@pytest.fixture(scope="module")
def recipe(tmp_path_factory):
    """The default recipe, on small random base models."""
    directory = tmp_path_factory.mktemp("models")
    llama_config = build_llama_config(384, 256, 2, 6, 2) | {"initializer_range": 0.06}
    whisper_config = build_whisper_config(128, 2, 2) | {"init_std": 0.1}
    architecture = read_recipe("default").get_architecture().model_dump(mode="json") | {
        "language_model": str(write_random_model(LLAMA, directory, **llama_config)),
        "recognizer": str(write_random_model(WHISPER, directory, **whisper_config)),
        "image_encoder": str(write_random_model(DINO, directory)),
        "lora_first_layer": 0,
    }
    architecture["fusion"]["audio_width"] = 128
    stage = {"name": "a", "epochs": {"dialogues": 150}, "learning_rate": [0.003, 0.0003]}
    return Recipe(architecture=architecture, rows=2, row_tokens=32, stages=[stage])


@pytest.fixture(scope="module")
def checkpoint(recipe, tmp_path_factory):
    rng = np.random.default_rng(0)
    weights = {
        part: {name: rng.normal(0, 0.03, value.shape) for name, value in tensors.items()}
        for part, tensors in TrainableParser(recipe, None, [0], torch.float32, CPU)
        .export_weights()
        .items()
    }
    return Checkpoint.save(
        tmp_path_factory.mktemp("checkpoint"), recipe.architecture, {}, **weights
    )


@on_each_device
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@torch.no_grad()
def test_language_model_matches_transformers_in_every_bucket(
    checkpoint, device, dtype, monkeypatch, check_captured_functions
):
    monkeypatch.setattr("spice_ros.parser.backends.cuda_model.select_dtype", lambda _: dtype)
    rng, token_ids = np.random.default_rng(0), list(range(0, 5000, 7))
    tokens = rng.integers(0, 5000, MAX_TOKENS).tolist()
    reference = load_lora_model(
        checkpoint.architecture, checkpoint.load_weights("adapter"), torch.float32, CPU
    )
    embeddings = reference.get_input_embeddings()(torch.tensor(tokens))
    tokens[1:4] = [FUSION_TOKEN] * 3
    expected = reference(inputs_embeds=embeddings[None]).logits[0][:, token_ids]

    model = CudaModel(checkpoint, token_ids, torch.device(device))
    for ends in ([5, 6, 12, 70, 128, 129, 250, 400, 767, 768], [100, 760, 766], [200], [768]):
        for start, end in zip([0, *ends], ends, strict=False):
            logit_count = min(end - start, 6)
            fusion_embeddings = None if start else embeddings[1:4].to(device)
            model.compute_logits(
                [9] * min(6, MAX_TOKENS - start), start, 1, None
            )  # A rejected draft.
            logits = model.compute_logits(tokens[start:end], start, logit_count, fusion_embeddings)
            assert compute_relative_error(logits, expected[end - logit_count : end]) < 0.04


@on_each_device
@pytest.mark.parametrize("frame_count", [1500, 700, 101])
@torch.no_grad()
def test_whisper_matches_transformers(recipe, device, frame_count, check_captured_functions):
    directory = Path(recipe.architecture.recognizer)
    model = CudaWhisper(directory, torch.device(device))
    reference = WhisperForConditionalGeneration.from_pretrained(directory, dtype=torch.float32)
    encoder, config = reference.model.encoder, reference.generation_config
    reference.config.max_source_positions = frame_count
    encoder.embed_positions = torch.nn.Embedding.from_pretrained(
        encoder.embed_positions.weight[:frame_count]
    )
    mel = np.random.default_rng(0).uniform(-1, 1, (80, 2 * frame_count)).astype(np.float32)
    expected = encoder(torch.from_numpy(mel)[None]).last_hidden_state
    encoded = model.encode(mel)
    assert compute_relative_error(encoded, expected[0]) < 0.01

    prompt = [config.decoder_start_token_id, config.no_timestamps_token_id]
    for context in ([config.prev_sot_token_id, *range(300, 320)], []):
        tokens, score, no_speech = model.generate(encoded, 0, context + prompt, 12)
        inputs = torch.tensor([context + prompt + tokens[:-1]])
        logits = reference(encoder_outputs=(expected,), decoder_input_ids=inputs).logits[0]
        expected_no_speech = logits[len(context)].softmax(0)[config.no_timestamps_token_id - 1]
        assert no_speech == pytest.approx(expected_no_speech.item(), rel=0.05)
        logits = logits[-12:].index_fill(1, torch.tensor(config.suppress_tokens), -torch.inf)
        log_probabilities = logits.log_softmax(1)
        selected = log_probabilities[range(12), tokens]
        assert (log_probabilities.max(1).values - selected).max() < 0.05
        assert score == pytest.approx(selected.mean().item(), abs=0.02)


@on_each_device
@torch.no_grad()
def test_image_encoder_matches_transformers_and_keeps_earlier_results(
    recipe, device, check_captured_functions
):
    directory = Path(recipe.architecture.image_encoder)
    encoder = ImageEncoder(directory, 112, device)
    features = encoder.encode(IMAGE)
    encoder.encode(255 - IMAGE)
    reference = AutoModel.from_pretrained(directory, dtype=torch.float32)
    expected = reference(preprocess_image(IMAGE, 112)).last_hidden_state[0, 1:]
    assert compute_relative_error(features, expected) < 0.04


@requires_gpu
def test_detector_on_cuda_matches_the_cpu(tmp_path, monkeypatch):
    monkeypatch.setattr(
        detector, "DETECTOR_MODEL", str(write_random_model(DETECTOR, tmp_path, "cuda"))
    )
    results = []
    for model in (detector.Detector("cuda"), detector.Detector("cpu")):
        proposals = model.propose_boxes(IMAGE)
        results.append((proposals.features, model.compute_logits(proposals, ["mug", "red table"])))
        assert proposals.boxes.shape == (576, 4) and np.isfinite(proposals.boxes).all()
    for actual, expected in zip(*results, strict=True):
        assert compute_relative_error(actual, expected) < 0.15


@requires_gpu
def test_auto_runs_every_model_on_cuda_and_keeps_tensors_there(checkpoint):
    models = Models(load_settings(checkpoint=str(checkpoint.directory), backup_recognizer=""))
    models.warm_up()
    assert set(models.devices.values()) == {"cuda"}
    audio = models.encoders.transcribe_audio(np.zeros(16000, np.float32)).features
    image = models.encoders.encode_image(IMAGE)
    assert audio.is_cuda and image.is_cuda and models.parser.fuse_features(audio, image).is_cuda


@requires_gpu
def test_auto_falls_back_to_the_cpu_when_gpu_memory_is_exhausted():
    code = (
        "import torch; torch.cuda.set_per_process_memory_fraction(0.0);"
        "from spice_ros.runtime.devices import select_torch_device;"
        "print(torch.cuda.is_available(), select_torch_device('auto'))"
    )
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.stdout.split() == ["True", "cpu"] and "out of memory" in result.stderr


@requires_gpu
def test_training_on_cuda_learns_from_text_and_images(recipe, tmp_path):
    import cv2

    cv2.imwrite(str(tmp_path / "frame.png"), IMAGE)
    graph = {"nodes": [{"id": 1, "name": "widget", "attributes": ["teal"]}], "edges": []}
    turns = [{"text": "a teal widget", "graph": graph, "image": x} for x in (None, "frame.png")]
    (tmp_path / "data.jsonl").write_text("\n".join(json.dumps({"turns": [x]}) for x in turns))
    (tmp_path / "recipe.yaml").write_text(yaml.safe_dump(recipe.model_dump(mode="json")))
    # Accelerate keeps one device for a whole process.
    command = [sys.executable, "-m", "spice_ros.cli", "train", "--device", "cuda"]
    command += ["--config", tmp_path / "recipe.yaml", "--data", tmp_path / "data.jsonl"]
    environment = {**os.environ, "XDG_CACHE_HOME": str(tmp_path)}
    subprocess.run([*command, "--output", tmp_path / "run"], env=environment, check=True)
    for image in (None, IMAGE):
        pipeline = Pipeline(settings=load_settings(checkpoint=str(tmp_path / "run"), device="cuda"))
        assert pipeline.tell("a teal widget", image).operations[0].attributes == ("teal",)


@on_each_device
def test_pretrained_cuda_model_matches_onnx_model(device):
    parser = Models(load_settings(device="cpu")).parser
    model = CudaModel(Checkpoint.open(), parser.vocabulary.output_token_ids, torch.device(device))
    for text in ("A red cup is on the wooden table.", "Could you open the window?"):
        prompt = parser.build_prompt(PromptContext(), text, None)
        actual, expected = (
            decode_program(
                backend,
                parser.grammar,
                NameConstraint(PromptContext(), text),
                prompt,
                80,
                lambda _: [],
            )
            for backend in (model, parser.model)
        )
        assert actual.tokens == expected.tokens


@on_each_device
def test_pretrained_cuda_whisper_matches_ctranslate2(device, monkeypatch):
    expected = recognizer.Recognizer(device="cpu").transcribe(synthesize_padded_speech())
    dtype = torch.float32 if device == "cpu" else torch.float16  # A CPU emulates float16 slowly.
    monkeypatch.setattr(
        recognizer, "load_whisper", lambda path, _: CudaWhisper(path, torch.device(device), dtype)
    )
    actual = recognizer.Recognizer().transcribe(synthesize_padded_speech())
    assert actual.text == expected.text and "shelf" in actual.text
    assert compute_relative_error(actual.features, expected.features) < 0.25
