"""Compare training throughput, in tokens per second, with a stock `transformers.Trainer`.

python bench/training.py [--steps 20]

Both train the default adapter on the bundled scripts, with the same precision and a similar token
count in each batch. Padding and the warm-up steps, which include compilation, are not counted.
"""

import argparse
import tempfile
import time
import timeit
from functools import partial
from pathlib import Path

import joblib
import torch
import transformers

from spice_ros.parser.backends.fusion import build_fusion
from spice_ros.parser.backends.lora_model import load_lora_model
from spice_ros.parser.prompt import Vocabulary
from spice_ros.runtime.devices import select_dtype, select_torch_device
from spice_ros.training.corpus import read_corpus
from spice_ros.training.curriculum import Curriculum
from spice_ros.training.losses import FeatureReconstructor
from spice_ros.training.recipe import Stage, read_recipe
from spice_ros.training.sequence_packing import IGNORE_INDEX, count_example_tokens, pack_examples
from spice_ros.training.trainer import Trainer

WARM_UP_STEPS = 2


def count_tokens(examples, recipe):
    fusion_config = recipe.get_architecture().fusion
    return sum(count_example_tokens(example, fusion_config) for example in examples)


def pad_rows(rows, padding_value):
    return torch.nn.utils.rnn.pad_sequence([*map(torch.tensor, rows)], True, padding_value)


def measure_spice_throughput(recipe, vocabulary, rows, step_count, device, output_directory):
    trainer = Trainer(recipe, None, vocabulary, {}, output_directory, device)
    step_end_times_s = []
    for step in range(WARM_UP_STEPS + step_count):
        trainer.run_step(rows[step * recipe.rows : (step + 1) * recipe.rows], 1e-4)
        step_end_times_s.append(time.perf_counter())
    timed_rows = rows[WARM_UP_STEPS * recipe.rows : (WARM_UP_STEPS + step_count) * recipe.rows]
    token_count = sum(count_tokens(row, recipe) for row in timed_rows)
    return token_count / (step_end_times_s[-1] - step_end_times_s[WARM_UP_STEPS - 1])


def measure_stock_throughput(
    recipe, vocabulary, examples, batch_size, step_count, device, output_directory
):
    step_end_times_s, token_counts = [], []

    def collate_batch(batch):
        token_counts.append(count_tokens(batch, recipe))
        tokens = [[vocabulary.bos_token_id, *example.prompt, *example.target] for example in batch]
        labels = [[IGNORE_INDEX] * (1 + len(example.prompt)) + example.target for example in batch]
        return {
            "input_ids": pad_rows(tokens, vocabulary.eos_token_id),
            "attention_mask": pad_rows([[1] * len(row) for row in tokens], 0),
            "labels": pad_rows(labels, IGNORE_INDEX),
        }

    class StepTimer(transformers.TrainerCallback):
        def on_step_end(self, *_, **__):
            step_end_times_s.append(time.perf_counter())

    arguments = transformers.TrainingArguments(
        str(output_directory),
        per_device_train_batch_size=batch_size,
        max_steps=WARM_UP_STEPS + step_count,
        bf16=select_dtype(device) == torch.bfloat16,
        use_cpu=device.type == "cpu",
        remove_unused_columns=False,
        save_strategy="no",
        disable_tqdm=True,
    )
    model = load_lora_model(recipe.get_architecture(), None, torch.float32, device)
    transformers.Trainer(model, arguments, collate_batch, examples, callbacks=[StepTimer()]).train()
    token_count = sum(token_counts[WARM_UP_STEPS : WARM_UP_STEPS + step_count])
    return token_count / (step_end_times_s[-1] - step_end_times_s[WARM_UP_STEPS - 1])


def time_example_building(curriculum, stage):
    """Return the examples, and print how long one process and all cores take to build them."""
    for label, backend in (("one process", "sequential"), (f"{joblib.cpu_count()} cores", "loky")):
        with joblib.parallel_config(backend):
            start_s = time.perf_counter()
            examples = curriculum.build_stage_examples(stage, 0)
        print(f"{len(examples)} examples on {label}: {time.perf_counter() - start_s:.1f} s")
    return examples


def time_fusion(config, device, example_count=32):
    """Print the time of GMADS's forward and backward pass, in one batch and one at a time."""
    fusion = build_fusion(config, 960).to(device)
    reconstructor = FeatureReconstructor(config).to(device)
    batch = [
        {
            "audio": torch.randn(100 + 5 * index, config.audio_width, device=device),
            "image": torch.randn(64, config.image_width, device=device),
        }
        for index in range(example_count)
    ]

    def run_backward(batches):
        outputs = []
        for inputs in batches:
            outputs += reconstructor(fusion(inputs), inputs)
        loss = torch.cat([features["audio"] for features in outputs]).mean()
        loss.backward()
        loss.item()

    single_batches = [[example] for example in batch]
    for label, batches in (("batched", [batch]), ("one at a time", single_batches)):
        duration_s = min(timeit.repeat(partial(run_backward, batches), number=1, repeat=4))
        print(f"GMADS on {example_count} examples, {label}: {1000 * duration_s:.0f} ms")


def compare_training(recipe, step_count, device):
    stage = Stage(name="bench", epochs={"scripts": 3}, learning_rate=(1e-4, 1e-4))
    recipe = recipe.model_copy(update={"stages": (stage,)})
    architecture = recipe.get_architecture()
    vocabulary = Vocabulary(architecture.resolve_language_model())
    curriculum = Curriculum(read_corpus(recipe, [], []), vocabulary, None)
    examples = time_example_building(curriculum, stage)
    time_fusion(architecture.fusion, device)
    rows = pack_examples(examples, recipe.row_tokens, architecture.fusion)
    batch_size = len(examples) * recipe.rows // len(rows)
    with tempfile.TemporaryDirectory() as directory:
        arguments = (step_count, device, Path(directory))
        stock_rate = measure_stock_throughput(recipe, vocabulary, examples, batch_size, *arguments)
        spice_rate = measure_spice_throughput(recipe, vocabulary, rows, *arguments)
    speedup = spice_rate / stock_rate
    print(f"tokens/s: spice {spice_rate:.0f}, stock {stock_rate:.0f}; speedup {speedup:.1f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--steps", type=int, default=20)
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    compare_training(read_recipe("default"), options.steps, select_torch_device(options.device))


if __name__ == "__main__":
    main()
