"""Test data: repository files, generated samples, and optional sets outside the repository."""

import json
from pathlib import Path

import numpy as np
import pytest
import skimage.data
from audio_samples import SAMPLE_RATE, synthesize_padded_speech

from spice_ros.datasets.dialogues import Dialogue, Turn
from spice_ros.graph.operations import AddEdge, AddNode
from spice_ros.graph.reading import parse_graph_json
from spice_ros.graph.scene_graph import SceneGraph
from spice_ros.speech.audio_files import write_wav

TEST_DATA = Path(__file__).resolve().parent / "data"
OPTIONAL_DATA = TEST_DATA.parents[2] / "shared" / "data"
_OPTIONAL_SETS = {
    "alfred": "ALFRED's valid_seen split",
    "bags": "bags from other writers",
    "dialogues": "the evaluation dialogues",
    "noise": "ESC-10 noise recordings",
    "speech": "SpokenCOCO human speech",
}


def get_optional_data(relative_path):
    """Return `relative_path` under `OPTIONAL_DATA`, or skip the test if it does not exist."""
    path = OPTIONAL_DATA / relative_path
    description = _OPTIONAL_SETS[Path(relative_path).parts[0]]
    if not path.exists():
        pytest.skip(f"needs optional data: {description} at {path}")
    return path


def build_graph(nodes="", *edges):
    """Build a graph from `nodes` such as "cup:red:big, table", with ids from 1, and `edges`."""
    graph = SceneGraph()
    for node_id, node in enumerate(filter(None, nodes.split(", ")), 1):
        name, *attributes = node.split(":")
        graph.apply([AddNode(node_id, name, tuple(attributes))])
    graph.apply(AddEdge(*edge) for edge in edges)
    return graph


def apply_change(before, *operations):
    """Return (before, after), where `after` is a copy with `operations` applied."""
    after = before.copy()
    after.apply(operations)
    return before, after


def write_dialogues(path, dialogues):
    records = (dialogue.to_json(path.parent) for dialogue in dialogues)
    path.write_text("".join(f"{json.dumps(record)}\n" for record in records), "utf-8")


def write_captions(path):
    """Write a FACTUAL CSV file with 210 captions of 105 images, and return `path`."""
    names = ["cup", "dog", "kite", "lamp", "boat", "sign", "tree"]
    rows = [
        f"{index // 2},{index},a red {name} on a mat{index % 3},"
        f'"( {name} , is , red ) , ( {name} , on , mat{index % 3} )"'
        for index, name in enumerate(names * 30)
    ]
    path.write_text("\n".join(["image_id,region_id,caption,scene_graph", *rows]))
    return path


def write_spoken_captions(output_directory):
    """Synthesize `captions.jsonl` with Piper, and return it as one-turn dialogues with images."""
    dialogues = []
    for index, line in enumerate((TEST_DATA / "captions.jsonl").read_text().splitlines()):
        caption = json.loads(line)
        audio_path = output_directory / f"{index}.wav"
        write_wav(audio_path, synthesize_padded_speech(caption["text"]))
        image_path = Path(skimage.data.data_dir, caption["image"])
        turn = Turn(caption["text"], audio_path, image_path, parse_graph_json(caption["graph"]))
        dialogues.append(Dialogue(index, turns=(turn,)))
    return dialogues


def generate_noise_clips():
    """Return 5 s clips of seeded noise and tones by name, each with a peak amplitude of 0.5."""
    rng = np.random.default_rng(0)
    time_s = np.arange(5 * SAMPLE_RATE) / SAMPLE_RATE

    def generate_noise(spectral_exponent):
        spectrum = np.fft.rfft(rng.normal(size=len(time_s)))
        frequency_hz = np.fft.rfftfreq(len(time_s), 1 / SAMPLE_RATE).clip(min=20)
        return np.fft.irfft(spectrum / frequency_hz ** (spectral_exponent / 2))

    def generate_harmonics(frequency_hz):
        phase = 2 * np.pi * np.cumsum(np.broadcast_to(frequency_hz, time_s.shape)) / SAMPLE_RATE
        return sum(np.sin(order * phase) / order for order in range(1, 9))

    syllable_envelope = np.sin(2 * np.pi * 2 * time_s) ** 2
    clips = {
        "white": generate_noise(0),
        "pink": generate_noise(1),
        "brown": generate_noise(2),
        "modulated_pink": generate_noise(1) * syllable_envelope,
        "knocks": generate_noise(2) * np.exp(-30 * (time_s % 0.6)),
        "clicks": generate_noise(0) * (rng.random(len(time_s)) < 0.002),
        "motor": generate_harmonics(90 + 20 * time_s),
        "siren": generate_harmonics(600 + 200 * np.sin(np.pi * time_s)),
        "beeps": generate_harmonics(880) * (time_s % 0.5 < 0.2),
        "modulated_buzz": generate_harmonics(150 + 30 * np.sin(5 * time_s)) * syllable_envelope,
    }
    return {name: (0.5 * x / np.abs(x).max()).astype(np.float32) for name, x in clips.items()}


def write_noise_clips(output_directory):
    for name, samples in generate_noise_clips().items():
        write_wav(output_directory / f"{name}.wav", samples)
    return output_directory
