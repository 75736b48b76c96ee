import json
from functools import cache

import numpy as np
import pytest
from audio_samples import encode_audio, make_silence, synthesize_padded_speech
from bag_samples import create_audio_rows, write_bag
from PIL import Image

from spice_ros import pipeline
from spice_ros.cli.main import main
from spice_ros.graph.store import Store

SENTENCE = "The bottle is on the table."
BOTTLE_ON_TABLE = {("bottle", "on", "table")}
load_models = cache(pipeline.Models)


@pytest.fixture
def parse(capsys, tmp_path, monkeypatch):
    """Return a function that runs `spice parse` in an empty directory, with cached models."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ROS_HOME", str(tmp_path / "ros"))
    monkeypatch.setattr(pipeline, "Models", load_models)

    def run_parse(*arguments, exit_code=0):
        assert main(["parse", *map(str, arguments)]) == exit_code
        return capsys.readouterr()

    return run_parse


def get_edges(graph):
    graph = json.loads(graph) if isinstance(graph, str) else graph
    assert set(graph) == {"nodes", "edges"}
    names = {node["id"]: node["name"] for node in graph["nodes"]}
    return {(names[e["source"]], e["predicate"], names[e["target"]]) for e in graph["edges"]}


def write_flac(path, samples):
    path.write_bytes(encode_audio(samples, "flac", "flac"))
    return path


def test_parse_text_prints_update_and_graph_without_writing_files(parse, tmp_path):
    stdout = parse("--text", SENTENCE).out
    assert f'[1] "{SENTENCE}"' in stdout and "#ADD_EDGE" in stdout and "on -> table" in stdout
    assert not list(tmp_path.iterdir())


def test_parse_file_and_bag_give_the_same_graph(parse, tmp_path):
    Image.new("RGB", (64, 48), "brown").save("scene.png")
    file = write_flac(tmp_path / "input.flac", synthesize_padded_speech(SENTENCE))
    bag = write_bag(tmp_path / "bag", create_audio_rows(synthesize_padded_speech(SENTENCE), "/mic"))
    from_file, from_bag = (parse(p, "--image", "scene.png", "--json").out for p in (file, bag))
    assert get_edges(from_file) == BOTTLE_ON_TABLE and from_bag == from_file


def test_parse_text_file_accepts_bom_and_crlf(parse, tmp_path):
    (tmp_path / "input.TXT").write_bytes(f"\ufeff{SENTENCE}\r\n\r\nA cat on a sofa.\r\n".encode())
    assert parse("input.TXT").out == parse("--text", SENTENCE, "--text", "A cat on a sofa.").out


def test_parse_store_persists_between_runs(parse):
    parse("--text", SENTENCE, "--store", "scene.db")
    stdout = parse("--text", "A cat on a sofa.", "--store", "scene.db", "--json").out
    assert get_edges(stdout) == BOTTLE_ON_TABLE | {("cat", "on", "sofa")}
    with Store("scene.db", read_only=True) as store:
        assert store.graph.to_json() == json.loads(stdout)


def test_parse_reports_silence_on_stderr(parse, tmp_path):
    stdout, stderr = parse(write_flac(tmp_path / "quiet.flac", make_silence(10)), "--json")
    assert json.loads(stdout) == {"nodes": [], "edges": []}
    assert "no speech detected in quiet.flac" in stderr


def test_parse_dialogues_are_independent(parse, tmp_path):
    write_flac(
        tmp_path / "two.flac",
        np.concatenate(
            [synthesize_padded_speech(SENTENCE), synthesize_padded_speech("A cat on a sofa.")]
        ),
    )
    write_flac(tmp_path / "none.flac", make_silence(1))
    context = {"nodes": [{"id": 7, "name": "table"}], "edges": []}
    dialogues = [
        {"id": "a", "turns": [{"audio": "none.flac", "text": SENTENCE}, {"audio": "two.flac"}]},
        {"id": "b", "context": context, "turns": [{"text": SENTENCE}]},
    ]
    (tmp_path / "dialogues.jsonl").write_text("\n".join(map(json.dumps, dialogues)))
    first, second = map(json.loads, parse("--dialogues", "dialogues.jsonl").out.splitlines())
    silent_turn, speech_turn = first["turns"]
    assert (first["id"], silent_turn["transcript"], get_edges(silent_turn["graph"])) == (
        "a",
        "",
        set(),
    )
    assert "bottle" in speech_turn["transcript"] and "sofa" in speech_turn["transcript"]
    assert get_edges(speech_turn["graph"]) > BOTTLE_ON_TABLE and speech_turn["seconds"] > 0
    (text_turn,) = second["turns"]
    assert (
        get_edges(text_turn["graph"]) == BOTTLE_ON_TABLE
        and text_turn["graph"]["edges"][0]["target"] == 7
    )


@pytest.mark.parametrize(
    ("arguments", "expected_error"),
    [
        (["missing.wav"], "no file missing.wav"),
        (["long.txt"], "long.txt, line 3"),
        (["--image", "long.txt"], "long.txt: the data is not"),
        (["--settings", "typo.yaml"], "pause_ss"),
        (["--device", "gpu"], "device"),
        (["--checkpoint", "."], "not a checkpoint"),
        (["--dialogues", "long.txt"], "--dialogues takes no"),
    ],
)
def test_parse_rejects_invalid_input_before_creating_the_store(
    parse, tmp_path, arguments, expected_error
):
    (tmp_path / "long.txt").write_text(f"{SENTENCE}\n\n{'word ' * 1000}")
    (tmp_path / "typo.yaml").write_text("/**: {ros__parameters: {pause_ss: 1.0}}")
    stdout, stderr = parse(*arguments, "--text", SENTENCE, "--store", "scene.db", exit_code=1)
    assert expected_error in stderr and not stdout
    assert not (tmp_path / "scene.db").exists()


def test_parse_text_resolves_a_pronoun_after_a_long_recording(parse, tmp_path):
    samples = np.concatenate([make_silence(200), synthesize_padded_speech("There is a red box.")])
    stdout = parse(
        write_flac(tmp_path / "long.flac", samples), "--text", "It is heavy.", "--json"
    ).out
    (node,) = json.loads(stdout)["nodes"]
    assert (node["name"], node["attributes"]) == ("box", ["heavy", "red"])
