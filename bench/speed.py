"""Compare the spice stack with the stock libraries: stage latency, peak memory and accuracy.

python bench/speed.py DIALOGUES.jsonl... [--device cuda] [--checkpoint DIRECTORY | --config NAME]

Each stack runs in its own process. They alternate for each dialogue, so that background load
affects both equally. A turn's recording is processed as one utterance, without segmentation.
"""

import argparse
import multiprocessing
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from spice_ros.datasets.dialogues import read_dialogues
from spice_ros.evaluation.metrics import compute_fact_f1
from spice_ros.evaluation.word_error import compute_word_error_rate
from spice_ros.graph.mend import import_graph
from spice_ros.graph.store import Store
from spice_ros.pipeline import Models, Pipeline
from spice_ros.settings import load_settings
from spice_ros.speech.audio_files import read_audio
from spice_ros.vision.image_decoding import read_image

STAGES = ("transcribe", "see", "fuse", "parse", "store", "total", "Whisper alone")
_worker_models = None  # Set in each worker process by `load_worker_models`.


@dataclass
class Measurements:
    stage_durations_s: list[dict[str, float]] = field(default_factory=list)  # One for each turn.
    transcript_pairs: list[tuple[str, str]] = field(default_factory=list)  # (reference, predicted)
    fact_f1_scores: list[float] = field(default_factory=list)  # One for each labeled dialogue.

    def extend(self, other):
        self.stage_durations_s += other.stage_durations_s
        self.transcript_pairs += other.transcript_pairs
        self.fact_f1_scores += other.fact_f1_scores

    def get_durations_ms(self, stage):
        return [1000 * turn[stage] for turn in self.stage_durations_s if stage in turn]


def measure_dialogue(models, dialogue):
    measurements = Measurements()
    with tempfile.TemporaryDirectory() as directory, Store(Path(directory, "graph.db")) as store:
        import_graph(store, dialogue.context)
        pipeline = Pipeline(store, models=models)
        for turn in dialogue.turns:
            content = read_audio(turn.audio) if turn.audio else turn.text
            image = read_image(turn.image) if turn.image else None
            start_s = time.perf_counter()
            proposal = pipeline.propose(content, image)
            if proposal:
                pipeline.commit(proposal)
            durations_s = {"total": time.perf_counter() - start_s}
            if proposal:
                durations_s |= proposal.stage_durations_s
            if turn.audio and getattr(models.encoders, "is_faster_whisper", False):
                start_s = time.perf_counter()
                models.encoders.whisper.transcribe(content)
                durations_s["Whisper alone"] = time.perf_counter() - start_s
            measurements.stage_durations_s.append(durations_s)
            if turn.audio and turn.text:
                transcript = proposal.transcript if proposal else ""
                measurements.transcript_pairs.append((turn.text, transcript))
        if (reference := dialogue.turns[-1].graph) is not None:
            measurements.fact_f1_scores.append(compute_fact_f1(store.graph, reference))
    return measurements


def format_percentiles(values):
    return "{:.1f} ({:.1f})".format(*np.percentile(values, [50, 95])) if values else ""


def print_row(label, cells):
    print(f"{label:<16}" + "".join(f"{cell:>16}" for cell in cells))


def print_comparison(spice, stock):
    stacks = (spice, stock)
    print_row("", ("spice", "stock"))
    for stage in STAGES:
        cells = [format_percentiles(stack.get_durations_ms(stage)) for stack in stacks]
        if any(cells):
            print_row(stage, cells)
    print_row("fact F1", [f"{np.mean(stack.fact_f1_scores):.3f}" for stack in stacks])
    if spice.transcript_pairs:
        error_rates = [compute_word_error_rate(stack.transcript_pairs) for stack in stacks]
        print_row("WER", [f"{error_rate:.3f}" for error_rate in error_rates])
    spice_ms, stock_ms = spice.get_durations_ms("total"), stock.get_durations_ms("total")
    if whisper_ms := stock.get_durations_ms("Whisper alone"):
        ratio = np.median(spice_ms) / np.median(whisper_ms)
        print(f"the spice total is {ratio:.2f} of stock Whisper alone")
    median_speedup = np.median(stock_ms) / np.median(spice_ms)
    print(f"speedup: {median_speedup:.1f} by median, {sum(stock_ms) / sum(spice_ms):.1f} by sum")


def compare_stacks(path, limit, measure_spice, measure_stock):
    """Print the comparison. Each `measure_*` function maps a dialogue to `Measurements`."""
    spice, stock = Measurements(), Measurements()
    for dialogue in read_dialogues(path)[:limit]:
        spice.extend(measure_spice(dialogue))
        stock.extend(measure_stock(dialogue))
    print(f"\n{path.name}: {len(spice.stage_durations_s)} turns; ms, median (95th percentile)")
    print_comparison(spice, stock)


def create_worker(initializer=None, *arguments):
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), initializer, arguments)


def load_worker_models(stack, settings):
    global _worker_models
    if stack == "stock":
        from stock import load_stock_models  # Keeps transformers out of the spice process's memory.

        _worker_models = load_stock_models(settings)
    else:
        _worker_models = Models(settings)
    _worker_models.warm_up()


def measure_with_worker_models(dialogue):
    return measure_dialogue(_worker_models, dialogue)


def measure_in_worker(worker, dialogue):
    return worker.submit(measure_with_worker_models, dialogue).result()


def get_peak_memory_mb():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def write_recipe_checkpoint(recipe_name, device, directory):
    """Write an untrained checkpoint with the recipe's architecture; only its latency is valid."""
    from random_models import write_untrained_checkpoint

    from spice_ros.runtime.devices import select_torch_device
    from spice_ros.training.recipe import read_recipe

    write_untrained_checkpoint(read_recipe(recipe_name), directory, select_torch_device(device))


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("dialogues", type=Path, nargs="+")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--checkpoint", default="")
    parser.add_argument("--config", help="time this recipe's architecture, with no training")
    parser.add_argument("--limit", type=int, help="maximum number of dialogues from each file")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as directory:
        if options.config:
            arguments = (options.config, options.device, Path(directory))
            with create_worker() as worker:
                worker.submit(write_recipe_checkpoint, *arguments).result()
        checkpoint = directory if options.config else options.checkpoint
        settings = load_settings(checkpoint=checkpoint, device=options.device)
        with (
            create_worker(load_worker_models, "spice", settings) as spice_worker,
            create_worker(load_worker_models, "stock", settings) as stock_worker,
        ):
            measure_spice = partial(measure_in_worker, spice_worker)
            measure_stock = partial(measure_in_worker, stock_worker)
            for path in options.dialogues:
                compare_stacks(path, options.limit, measure_spice, measure_stock)
            spice_mb = spice_worker.submit(get_peak_memory_mb).result()
            stock_mb = stock_worker.submit(get_peak_memory_mb).result()
    print(f"\npeak memory: spice {spice_mb:.0f} MB, stock {stock_mb:.0f} MB")


if __name__ == "__main__":
    main()
