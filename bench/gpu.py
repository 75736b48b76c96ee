"""Measure GPU inference with the default and the paper's architectures, and GPU training.

python bench/gpu.py DIALOGUES.jsonl                       # the bundled checkpoint
python bench/gpu.py DIALOGUES.jsonl --record trace.json   # on any machine with the real weights
python bench/gpu.py DIALOGUES.jsonl --replay trace.json   # random weights; adds the paper part
"""

import argparse
import gc
import json
import tempfile
from functools import partial
from pathlib import Path

import torch
from random_models import replace_base_models, write_random_model, write_untrained_checkpoint
from replay import record_trace, replay_trace
from speed import compare_stacks, measure_dialogue
from stock import load_stock_models
from training import compare_training

from spice_ros.datasets.dialogues import read_dialogues
from spice_ros.pipeline import Models
from spice_ros.runtime.devices import select_torch_device
from spice_ros.settings import load_settings
from spice_ros.training.recipe import read_recipe

PARTS = ("default", "paper", "training")
TRAINING_STEP_COUNT = 30


def load_and_report_models(stack, load_models, settings):
    """Return the warmed-up models, and print the GPU memory that they reserve."""
    gc.collect()
    torch.cuda.empty_cache()
    reserved_bytes = torch.cuda.memory_reserved()
    models = load_models(settings)
    models.warm_up()
    torch.cuda.empty_cache()
    print(f"{stack}: {(torch.cuda.memory_reserved() - reserved_bytes) / 1e9:.1f} GB on the GPU")
    return models


def compare_inference(dialogues_path, settings, measure):
    spice_models = load_and_report_models("spice", Models, settings)
    stock_models = load_and_report_models("stock", load_stock_models, settings)
    compare_stacks(
        dialogues_path, None, partial(measure, spice_models), partial(measure, stock_models)
    )


def run_part(part, options, directory):
    device, settings = select_torch_device("cuda"), load_settings(device="cuda")
    measure = measure_dialogue
    recipe = read_recipe("paper" if part == "paper" else "default")
    if options.replay:
        recipe = replace_base_models(recipe, directory, device)
    if part == "training":
        return compare_training(recipe, TRAINING_STEP_COUNT, device)
    if options.replay:
        checkpoint = write_untrained_checkpoint(recipe, directory / "checkpoint", device)
        backup = write_random_model(settings.backup_recognizer, directory, device)
        settings = load_settings(
            device="cuda", checkpoint=str(checkpoint.directory), backup_recognizer=str(backup)
        )
        measure = partial(replay_trace, json.loads(options.replay.read_bytes()))
    compare_inference(options.dialogues, settings, measure)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("dialogues", type=Path)
    parser.add_argument("--record", type=Path, help="write the trained models' outputs, and exit")
    parser.add_argument("--replay", type=Path, help="time random weights on recorded outputs")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    options = parser.parse_args()

    if options.record:
        models = Models(load_settings(device="cpu"))
        models.warm_up()
        dialogues = read_dialogues(options.dialogues)
        traces = {dialogue.id: record_trace(models, dialogue) for dialogue in dialogues}
        options.record.write_text(json.dumps(traces))
        return
    print(f"{torch.cuda.get_device_name(select_torch_device('cuda'))}, torch {torch.__version__}")
    for part in options.parts:
        if part == "paper" and not options.replay:
            print("\n# paper: skipped; it has no trained checkpoint, so it needs --replay")
            continue
        print(f"\n# {part}" + (": random weights, replayed accuracy" if options.replay else ""))
        with tempfile.TemporaryDirectory() as directory:
            run_part(part, options, Path(directory))


if __name__ == "__main__":
    main()
