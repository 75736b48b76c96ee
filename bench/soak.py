"""Soak test with speech, noise and frames: no utterance may be lost, and memory must not grow.

python bench/soak.py DATA --minutes 30
python bench/soak.py DATA --utterances 1000 --speed 10
"""

import argparse
import itertools
import random
import sys
import time
from pathlib import Path

import numpy as np
import psutil
from spice_ros_testing.node_harness import create_temporary_harness

from spice_ros.datasets.dialogues import read_dialogues
from spice_ros.speech import SAMPLE_RATE
from spice_ros.speech.audio_files import read_audio
from spice_ros.vision.image_decoding import read_image


def get_parsed_count(harness):
    """Read the diagnostics, since an utterance that states nothing is not published."""
    return int(harness.wait_for_diagnostics("utterances")["parsed"])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="contains speech/dialogues.jsonl and noise/")
    duration_group = parser.add_mutually_exclusive_group(required=True)
    duration_group.add_argument("--minutes", type=float)
    duration_group.add_argument("--utterances", type=int)
    parser.add_argument("--speed", type=float, default=1.0, help="multiple of real time")
    options = parser.parse_args()
    dialogues = read_dialogues(options.data / "speech/dialogues.jsonl")
    turns = [dialogue.turns[0] for dialogue in dialogues]
    noise_paths = sorted((options.data / "noise").rglob("*.ogg"))
    rng = random.Random(0)
    memory_mb, lost_count = [], 0
    with create_temporary_harness() as harness:
        harness.start_parser()
        process = psutil.Process(harness.parser_process.pid)
        deadline_s = time.monotonic() + 60 * (options.minutes or float("inf"))
        for turn in itertools.islice(itertools.cycle(turns), options.utterances):
            if time.monotonic() > deadline_s:
                break
            harness.start_image_stream(read_image(turn.image), 30)
            parsed_count = get_parsed_count(harness)
            audio_paths = [turn.audio]
            if rng.random() < 0.3:
                audio_paths.append(rng.choice(noise_paths))
            for path in audio_paths:
                harness.stream_audio(np.pad(read_audio(path), (0, SAMPLE_RATE)), options.speed)
            try:
                harness.wait_until(
                    lambda count=parsed_count: get_parsed_count(harness) > count, "a parse", 30
                )
            except TimeoutError:
                lost_count += 1
            memory_mb.append(process.memory_info().rss / 1e6)
        counts = harness.wait_for_diagnostics("utterances")
        node_count = len(harness.wait_for_graph())
    print(f"{len(memory_mb)} recordings, {lost_count} lost; {node_count} nodes at the end")
    print(", ".join(f"{key} {counts[key]}" for key in ("parsed", "ignored", "failed", "dropped")))
    medians_mb = [f"{np.median(interval):.0f}" for interval in np.array_split(memory_mb, 5)]
    print(f"memory by fifth of the run: {', '.join(medians_mb)} MB; peak {max(memory_mb):.0f} MB")
    return bool(lost_count or int(counts["failed"]) or int(counts["dropped"]))


if __name__ == "__main__":
    sys.exit(main())
