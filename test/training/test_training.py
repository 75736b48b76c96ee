import itertools
import json
import math
import os
import random
import shutil
import socket
import subprocess
import sys

import cv2
import numpy as np
import pytest
import torch
import yaml
from transformers import LlamaConfig, LlamaForCausalLM

from spice_ros.datasets.dialogues import Dialogue, Turn
from spice_ros.datasets.noise_mixer import NoiseMixer
from spice_ros.errors import SpiceError
from spice_ros.parser.architecture import FusionConfig
from spice_ros.parser.backends.encoders import ModalityEncoders
from spice_ros.parser.backends.fusion import build_fusion, count_fusion_tokens
from spice_ros.parser.checkpoint import Checkpoint
from spice_ros.parser.prompt import Vocabulary
from spice_ros.pipeline import Pipeline
from spice_ros.runtime.model_cache import resolve_model_directory
from spice_ros.settings import load_settings
from spice_ros.speech.audio_files import write_wav
from spice_ros.speech.recognizer import Transcript
from spice_ros.training.augment import WordSwapper
from spice_ros.training.corpus import read_corpus
from spice_ros.training.curriculum import Curriculum
from spice_ros.training.examples import Example
from spice_ros.training.feature_cache import FeatureCache
from spice_ros.training.int8_linear import quantize_frozen_layers
from spice_ros.training.losses import (
    FeatureReconstructor,
    compute_info_nce_loss,
    compute_orthogonality_loss,
)
from spice_ros.training.recipe import RECIPE_DIRECTORY, Recipe, Stage, read_recipe
from spice_ros.training.sequence_packing import collate_rows
from spice_ros.training.trainer import Trainer, train_parser

FUSION = {
    "width": 16,
    "layers": 1,
    "heads": 2,
    "stride": 16,
    "audio_width": 512,
    "image_width": 384,
}
GRAPH = {"nodes": [{"id": 7, "name": "widget", "attributes": ["teal"]}], "edges": []}


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    """A directory with a random two-layer Llama, a recipe for it, and a dialogue file."""
    directory = tmp_path_factory.mktemp("training")
    base_directory = resolve_model_directory(Checkpoint.open().architecture.language_model)
    dimensions = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2}
    heads = {"num_attention_heads": 2, "num_key_value_heads": 1, "head_dim": 32}
    torch.manual_seed(0)
    config = LlamaConfig.from_pretrained(
        base_directory, **dimensions, **heads, initializer_range=0.3
    )
    LlamaForCausalLM(config).save_pretrained(directory / "llama")
    shutil.copy(base_directory / "tokenizer.json", directory / "llama")
    architecture = Checkpoint.open().architecture.model_dump(mode="json")
    architecture |= {
        "language_model": str(directory / "llama"),
        "fusion": {"kind": "gmads", **FUSION},
    }
    architecture["lora_first_layer"] = 0
    stage = {"name": "a", "epochs": {"dialogues": 60}, "learning_rate": [0.01, 0.001]}
    recipe = {"architecture": architecture, "rows": 2, "row_tokens": 32, "save_every_steps": 10}
    (directory / "recipe.yaml").write_text(yaml.safe_dump({**recipe, "stages": [stage]}))
    cv2.imwrite(
        str(directory / "frame.png"), np.random.default_rng(0).integers(0, 255, (40, 40, 3), "u1")
    )
    turns = [
        {"text": "a teal widget", "graph": GRAPH, "image": image} for image in (None, "frame.png")
    ]
    (directory / "data.jsonl").write_text(
        "\n".join(json.dumps({"turns": [turn]}) for turn in turns)
    )
    return directory


@pytest.fixture(autouse=True)
def isolated_cache(directory, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(directory / "cache"))


def edit_recipe(directory, stage_fields=None, **fields):
    """Return the test recipe with other values for some of its fields and its stage's fields."""
    recipe = yaml.safe_load((directory / "recipe.yaml").read_text())
    recipe["stages"][0] |= stage_fields or {}
    return Recipe.model_validate(recipe | fields)


def run_training(directory, output_directory, recipe=None, **options):
    recipe, data_paths = recipe or edit_recipe(directory), [directory / "data.jsonl"]
    return train_parser(recipe, data_paths, output_directory, device="cpu", **options)


def run_until_interrupt(directory, output_directory, recipe=None, **options):
    """Interrupt a run at step 15, after its state was saved at step 10."""
    run_step = Trainer.run_step

    def interrupt_or_run_step(trainer, *arguments):
        if trainer.state.step == 15:
            raise KeyboardInterrupt
        return run_step(trainer, *arguments)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Trainer, "run_step", interrupt_or_run_step)
        run_training(directory, output_directory, recipe, **options)


def has_learned_example(checkpoint_directory):
    settings = load_settings(checkpoint=str(checkpoint_directory), device="cpu")
    return Pipeline(settings=settings).tell("a teal widget").operations[0].attributes == ("teal",)


@pytest.fixture(scope="module")
def interrupted_run_template(directory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(directory / "cache"))
        run_until_interrupt(directory, directory / "interrupted")
    return directory / "interrupted"


@pytest.fixture
def interrupted_run(interrupted_run_template, tmp_path):
    return shutil.copytree(interrupted_run_template, tmp_path / "interrupted")


def test_trainer_learns_example_and_resumes_exactly(directory, tmp_path, interrupted_run):
    expected = run_training(directory, tmp_path / "uninterrupted")
    assert has_learned_example(expected.directory)
    assert "contrast" in (expected.directory / "losses.csv").read_text()
    with pytest.raises(SpiceError, match="has a checkpoint"):
        run_training(directory, expected.directory)

    recipe = edit_recipe(directory, save_every_steps=20)  # It does not affect the result.
    resumed = run_training(directory, interrupted_run, recipe, resume=True)
    for part in ("adapter", "fusion"):
        np.testing.assert_equal(resumed.load_weights(part), expected.load_weights(part))


def test_keep_interpolates_weights_across_resume(directory, tmp_path):
    initial = run_training(directory, tmp_path / "initial")
    full = run_training(directory, tmp_path / "full", initial=initial)
    recipe = edit_recipe(directory, {"keep": 0.25})
    run_until_interrupt(directory, tmp_path / "partial", recipe, initial=initial)
    partial = run_training(directory, tmp_path / "partial", recipe, initial=initial, resume=True)
    before, after, interpolated = (
        np.concatenate([weight.ravel() for weight in checkpoint.load_weights("adapter").values()])
        for checkpoint in (initial, full, partial)
    )
    assert np.abs(after - before).max() > 0.02
    np.testing.assert_allclose(interpolated, 0.75 * before + 0.25 * after, atol=1e-3)


def test_trainer_state_omits_start_weights_if_keep_is_one(interrupted_run):
    progress = torch.load(interrupted_run / "state.pt")["progress"]
    assert (progress["step"], progress["origin"]) == (10, [])


@pytest.mark.parametrize("fields", [{"stage_fields": {"keep": 0.5}}, {"losses": {"contrast": 0.2}}])
def test_resume_rejects_changed_settings(directory, interrupted_run, fields):
    with pytest.raises(SpiceError, match="cannot resume stage 'a': its settings"):
        run_training(directory, interrupted_run, edit_recipe(directory, **fields), resume=True)


@pytest.mark.parametrize(
    ("edit_state", "expected_message"),
    [
        (lambda state: state.pop("format_version"), "state.pt has format 0, expected 1"),
        (lambda state: state["model"].pop("fusion.output.bias"), "missing.*fusion.output.bias"),
        (lambda state: state["model"].update(extra=torch.ones(1)), "unexpected.*extra"),
        (
            lambda state: state["model"].update({"fusion.output.bias": torch.ones(1)}),
            "do not match.*fusion.output.bias",
        ),
    ],
)
def test_resume_rejects_incompatible_state(
    directory, interrupted_run, edit_state, expected_message
):
    state = torch.load(interrupted_run / "state.pt")
    edit_state(state)
    torch.save(state, interrupted_run / "state.pt")
    with pytest.raises(SpiceError, match=expected_message):
        run_training(directory, interrupted_run, resume=True)


@pytest.mark.parametrize("epochs", [{"dialogues": 0.1}, {"spoken": 1}])
def test_trainer_rejects_stage_without_examples_and_resumes_after_it_is_fixed(
    directory, tmp_path, epochs
):
    first = {"name": "a", "epochs": {"dialogues": 1}, "learning_rate": [0.01, 0]}
    recipe = edit_recipe(directory, stages=[first, first | {"name": "b", "epochs": epochs}])
    with pytest.raises(SpiceError, match="stage 'b' has no examples"):
        run_training(directory, tmp_path, recipe)
    recipe = edit_recipe(directory, stages=[first, first | {"name": "b"}])
    run_training(directory, tmp_path, recipe, resume=True)
    progress = torch.load(tmp_path / "state.pt")["progress"]
    assert (progress["stage"], progress["steps_done"]) == (2, 2)


def test_read_recipe_rejects_exponential_decay_to_zero(directory, tmp_path):
    recipe = yaml.safe_load((directory / "recipe.yaml").read_text())
    recipe["stages"][0] |= {"decay": "exponential", "learning_rate": [1e-4, 0]}
    (tmp_path / "recipe.yaml").write_text(yaml.safe_dump(recipe))
    with pytest.raises(SpiceError, match=r"stages\.0: .*exponential.*learning_rate"):
        read_recipe(tmp_path / "recipe.yaml")


@pytest.mark.parametrize(("decay", "midpoint"), [("linear", 0.505), ("exponential", 0.1)])
def test_learning_rate_warms_up_and_decays(decay, midpoint):
    stage = Stage(name="a", epochs={}, learning_rate=(1, 0.01), decay=decay, warmup_steps=3)
    assert stage.compute_learning_rate(0, 100) == pytest.approx(0.25)
    assert stage.compute_learning_rate(50, 100) == pytest.approx(midpoint)


def test_feature_cache_encodes_again_only_after_noise_files_change(
    directory, tmp_path, monkeypatch
):
    transcripts = (Transcript(f"call {n}", np.zeros((n, 512))) for n in itertools.count(1))
    monkeypatch.setattr(ModalityEncoders, "transcribe_audio", lambda *_: next(transcripts))
    samples, noise_directory = np.sin(np.arange(8000)) / 2, tmp_path / "noise"
    noise_directory.mkdir()
    write_wav(tmp_path / "speech.wav", samples)

    def encode_speech():
        cache = FeatureCache(edit_recipe(directory), NoiseMixer(noise_directory), tmp_path, "cpu")
        return cache.encode_audio(tmp_path / "speech.wav").transcript

    write_wav(noise_directory / "fan.wav", samples)
    assert [encode_speech(), encode_speech()] == ["call 1", "call 1"]
    write_wav(noise_directory / "fan.wav", samples[:4000])
    assert encode_speech() == "call 2"
    (noise_directory / "fan.wav").rename(noise_directory / "tap.wav")
    assert encode_speech() == "call 3"


def test_distributed_training_halves_step_count(directory, tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    launch = (
        f"-m torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1 --master-port {port}"
    )
    (tmp_path / "recipe.yaml").write_text(
        (directory / "recipe.yaml").read_text() + "eight_bit: true"
    )
    command = f"-m spice_ros.cli train --device cpu --config {tmp_path}/recipe.yaml"
    command += f" --data {directory}/data.jsonl --output {tmp_path}/two"
    environment = {**os.environ, "GLOO_SOCKET_IFNAME": "lo"}
    subprocess.run([sys.executable, *f"{launch} {command}".split()], check=True, env=environment)
    single_step_count, distributed_step_count = (
        (output / "losses.csv").read_text().count("program")
        for output in (run_training(directory, tmp_path / "one").directory, tmp_path / "two")
    )
    assert distributed_step_count == math.ceil(single_step_count / 2)
    assert has_learned_example(tmp_path / "two")


@pytest.mark.parametrize(
    ("line", "expected_message"),
    [
        ('{"turns": [{"text": "a cup"}]}', "no `graph`"),
        ('{"turns": [{"audio": "gone.wav"}]}', "gone.wav"),
        ('{"turns": [{"graph": {}}]}', "`text` or `audio`"),
        ('{"turns": [', "JSON"),
    ],
)
def test_trainer_reports_line_of_invalid_dialogue(directory, tmp_path, line, expected_message):
    (tmp_path / "bad.jsonl").write_text(f"\ufeff\r\n{line}\r\n", encoding="utf-8")
    with pytest.raises(SpiceError, match=f"line 2.*{expected_message}"):
        train_parser(
            read_recipe(directory / "recipe.yaml"), [tmp_path / "bad.jsonl"], tmp_path / "out"
        )
    assert not (tmp_path / "out").exists()


def test_read_recipe_loads_every_bundled_recipe():
    stage_counts = {
        path.stem: len(read_recipe(path).stages) for path in RECIPE_DIRECTORY.glob("train_*.yaml")
    }
    assert stage_counts == {
        "train_default": 8,
        "train_finetune": 1,
        "train_onboard": 2,
        "train_paper": 2,
    }
    architecture = read_recipe("default").get_architecture()
    assert architecture.model_dump() == Checkpoint.open().architecture.model_dump()


def test_read_recipe_names_unknown_key(tmp_path):
    (tmp_path / "r.yaml").write_text(
        (RECIPE_DIRECTORY / "train_finetune.yaml").read_text() + "sead: 1"
    )
    with pytest.raises(SpiceError, match="sead"):
        read_recipe(tmp_path / "r.yaml")


def test_int8_linear_matches_float_with_outlier_channel():
    torch.manual_seed(0)
    frozen, trained = torch.nn.Linear(128, 192, False), torch.nn.Linear(192, 8, False)
    frozen.requires_grad_(False).weight[:, 5] = 0
    model, x = torch.nn.Sequential(frozen, trained), torch.randn(2, 20, 128)
    x[..., 5] = 60

    def compute_output_and_gradients():
        y = model(x.requires_grad_())
        return y, *torch.autograd.grad(y.square().sum(), [x, trained.weight])

    float_results = compute_output_and_gradients()
    quantize_frozen_layers(model)
    assert model[0] is not frozen and model[1] is trained
    for actual, expected in zip(compute_output_and_gradients(), float_results, strict=True):
        assert (actual - expected).norm() < 0.07 * expected.norm()


def test_losses_match_closed_form_values():
    assert compute_info_nce_loss(torch.eye(2), torch.eye(2), 1.0) == pytest.approx(
        math.log(1 + math.exp(-1))
    )
    rows = torch.tensor([[1.0, 0.0], [2.0, 0.0], [0.0, 1.0]])
    assert compute_orthogonality_loss(rows, 0.1) == pytest.approx(0.9 / 3)


@pytest.mark.parametrize(("kind", "count"), [("gmads", 7 + 5 + 11), ("meanpool", 7 + 4)])
def test_count_fusion_tokens_matches_fusion_output(kind, count):
    fusion = FusionConfig(kind=kind, **FUSION)
    features = {"audio": torch.ones(100, 512), "image": torch.ones(64, 384)}
    assert build_fusion(fusion, 8)([features])[0].tokens.shape == (count, 8)
    assert count_fusion_tokens([100, 64], fusion) == count


@pytest.mark.parametrize("kind", ["gmads", "meanpool"])
def test_batched_fusion_equals_fusion_of_each_example(kind):
    torch.manual_seed(0)
    config = FusionConfig(kind=kind, **FUSION)
    fusion, reconstruction = build_fusion(config, 8), FeatureReconstructor(config)
    for parameter in fusion.parameters():
        torch.nn.init.normal_(parameter, std=0.2)
    widths = {"audio": 512, "image": 384}
    lengths = [{"audio": 90, "image": 64}, {"image": 64}, {"audio": 7, "image": 64}, {"audio": 33}]
    batch = [{name: torch.randn(n, widths[name]) for name, n in item.items()} for item in lengths]
    fused = fusion(batch)
    torch.testing.assert_close(fused, [fusion([features])[0] for features in batch])
    if kind == "gmads":
        expected = [reconstruction(fusion([features]), [features])[0] for features in batch]
        torch.testing.assert_close(reconstruction(fused, batch), expected)


def test_examples_do_not_depend_on_the_number_of_processes(directory, monkeypatch):
    stage = Stage(name="a", epochs={"scripts": 0.02}, learning_rate=(1, 1), word_swap_rate=0.2)
    recipe = read_recipe(directory / "recipe.yaml").model_copy(update={"stages": (stage,)})
    curriculum = Curriculum(read_corpus(recipe, [], []), Vocabulary(directory / "llama"), None)
    monkeypatch.setattr("spice_ros.training.curriculum._CHUNK_SIZE", 20)
    results = []
    for process_count in (1, 2):
        monkeypatch.setattr("joblib.cpu_count", lambda count=process_count: count)
        results.append([(e.prompt, e.target) for e in curriculum.build_stage_examples(stage, 0)])
    assert results[0] == results[1] and len(results[0]) > 300


def test_collate_rows_isolates_examples_and_labels_only_targets():
    row = [Example([5, 6], [7, 0]), Example([8], [0])]
    batch = collate_rows([row], 6, FusionConfig(kind="gmads", **FUSION), 1, torch.device("cpu"))
    assert batch.tokens.tolist() == [[1, 5, 6, 7, 8, 1]]
    assert batch.labels.tolist() == [[-100, -100, 7, 0, 0, -100]]
    assert batch.positions.tolist() == [[0, 1, 2, 3, 1, 0]]
    assert batch.attention_mask[0, 0, 4].int().tolist() == [1, 0, 0, 0, 1, 0]


def test_word_swapper_replaces_name_in_text_and_program():
    dialogue = Dialogue(1, turns=(Turn("A cup is on the desk.", program="cup > on: desk"),))
    (turn,) = WordSwapper(["anvil", "oil can"]).swap_words(dialogue, 1.0, random.Random(0)).turns
    assert (turn.text, turn.program) in {
        (f"an {name} is on the desk.", f"{name} > on: desk") for name in ("anvil", "oil can")
    }
