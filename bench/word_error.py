"""Compare word error rate (WER) and latency with faster-whisper's default `transcribe`.

python bench/word_error.py DIALOGUES.jsonl [--noise DIRECTORY] [--device cuda]

Both use the same weights. The spice stack runs the segmenter, then the recognizer. With `--noise`,
each recording is also mixed with a clip from that directory, and each clip is transcribed alone.
"""

import argparse
import random
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from stock import FasterWhisper

from spice_ros.datasets.dialogues import read_dialogues
from spice_ros.datasets.noise_mixer import NoiseMixer
from spice_ros.evaluation.word_error import compute_word_error_rate, split_words
from spice_ros.inputs.utterance_assembler import assemble_utterances
from spice_ros.runtime.model_cache import resolve_model_directory
from spice_ros.settings import load_settings
from spice_ros.speech.audio_files import read_audio
from spice_ros.speech.recognizer import DEFAULT_MODEL, Recognizer

SETTINGS = load_settings()
SNR_DB = 5
REPETITION_LENGTH_RATIO = 1.5  # A longer transcript, relative to its reference, is a repetition.


def transcribe_segments(recognizer: Recognizer, samples: np.ndarray) -> str:
    utterances = assemble_utterances([samples], SETTINGS)
    return " ".join(recognizer.transcribe(utterance.content).text for utterance in utterances)


def report_word_error(
    label: str,
    transcribe: Callable[[np.ndarray], str],
    clips: list[np.ndarray],
    references: list[str],
) -> None:
    transcripts, durations_s = [], []
    for clip in clips:
        start_s = time.perf_counter()
        transcripts.append(transcribe(clip))
        durations_s.append(time.perf_counter() - start_s)
    pairs = list(zip(references, transcripts, strict=True))
    repetition_count = sum(
        len(split_words(transcript)) > REPETITION_LENGTH_RATIO * len(split_words(reference))
        for reference, transcript in pairs
    )
    median_s, p95_s = np.percentile(durations_s, [50, 95])
    print(
        f"{label:<16}WER {compute_word_error_rate(pairs):6.1%}   repetitions {repetition_count}   "
        f"median {median_s:.3f} s   p95 {p95_s:.3f} s",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("dialogues", type=Path, help="turns with both `audio` and `text`")
    parser.add_argument("--noise", type=Path, help="a directory of noise recordings")
    parser.add_argument("--device", default="cpu", choices=("cpu", "cuda"))
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--backup", default=SETTINGS.backup_recognizer)
    options = parser.parse_args()

    turns = [
        turn
        for dialogue in read_dialogues(options.dialogues)
        for turn in dialogue.turns
        if turn.audio and turn.text
    ]
    references = [turn.text for turn in turns]
    conditions = {"clean": [read_audio(turn.audio) for turn in turns]}
    mixer = NoiseMixer(options.noise) if options.noise else None
    if mixer:
        rng = random.Random(0)
        conditions[f"{SNR_DB} dB"] = [mixer.mix(clip, SNR_DB, rng) for clip in conditions["clean"]]

    recognizer = Recognizer(options.model, options.device, options.backup)
    transcribe = partial(transcribe_segments, recognizer)
    stock_whisper = FasterWhisper(resolve_model_directory(options.model), options.device)
    for condition, clips in conditions.items():
        report_word_error(f"spice, {condition}", transcribe, clips, references)
        report_word_error(f"stock, {condition}", stock_whisper.transcribe, clips, references)
    if mixer:
        count = sum(bool(split_words(transcribe(read_audio(path)))) for path in mixer.paths)
        print(f"spice hallucinates words in {count} of {len(mixer.paths)} noise-only clips")


if __name__ == "__main__":
    main()
