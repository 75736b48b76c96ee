from collections import Counter

import numpy as np
import pytest
from data_samples import build_graph, write_captions

from spice_ros.cli.main import main
from spice_ros.datasets.dataset_writer import lock_output_directory
from spice_ros.datasets.dialogues import read_dialogues
from spice_ros.datasets.splits import SPLITS
from spice_ros.errors import SpiceError
from spice_ros.speech.audio_files import read_audio


@pytest.fixture
def captions_path(tmp_path):
    return str(write_captions(tmp_path / "captions.csv"))


def test_resumed_run_equals_uninterrupted_run(tmp_path, captions_path):
    complete, resumed = tmp_path / "complete", tmp_path / "resumed"
    command = ["data", "factual", captions_path, "--output"]
    assert main([*command, str(complete)]) == 0
    assert main([*command, str(resumed), "--limit", "50"]) == 0
    (resumed / "train.jsonl").write_bytes((resumed / "train.jsonl").read_bytes()[:-20])
    assert main([*command, str(resumed)]) == 0
    split_counts = Counter()
    for name in (f"{split}.jsonl" for split in SPLITS):
        pairs = read_dialogues(complete / name)
        assert all(pair.context != pair.turns[0].graph for pair in pairs)
        expected_lines = sorted((complete / name).read_text().split("\n"))
        assert sorted((resumed / name).read_text().split("\n")) == expected_lines
        split_counts.update({pair.id.partition("-")[0] for pair in pairs})
    assert len(split_counts) == 105 and set(split_counts.values()) == {1}


def test_writer_rejects_directory_with_other_files_or_options(tmp_path, captions_path, capsys):
    command = ["data", "factual", captions_path, "--limit", "2", "--output"]
    assert main([*command, str(tmp_path)]) == 1
    assert main([*command, str(tmp_path / "out")]) == 0
    assert main([*command, str(tmp_path / "out"), "--split", "test"]) == 1
    errors = capsys.readouterr().err
    assert "contains other files" in errors and "other options" in errors


def test_writer_rejects_locked_directory(tmp_path):
    first, second = (lock_output_directory(tmp_path, {}) for _ in range(2))
    with first, pytest.raises(SpiceError, match="another run"), second:
        pass


def test_builder_reports_empty_output(tmp_path, captions_path, capsys):
    command = ["data", "factual", captions_path, "--output", str(tmp_path / "out")]
    assert main([*command, "--exclude", captions_path]) == 1
    assert "filtered out" in capsys.readouterr().err
    assert main([*command, "--limit", "1"]) == 0


def test_scripts_builder_writes_graphs_and_speech(tmp_path):
    script = tmp_path / "desk.txt"
    script.write_text("# desk\nA red cup. | cup = red\nThe cup is gone. | cup !\n")
    options = ["--output", str(tmp_path / "out"), "--split", "train", "--speech"]
    assert main(["data", "scripts", str(script), *options]) == 0
    (dialogue,) = read_dialogues(tmp_path / "out/train.jsonl")
    assert [turn.graph for turn in dialogue.turns] == [build_graph("cup:red"), build_graph()]
    samples = read_audio(dialogue.turns[0].audio)
    assert 8000 < len(samples) < 48000 and np.abs(samples).max() > 0.1
