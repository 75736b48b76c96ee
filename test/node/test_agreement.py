"""The node, bag replay, media files, `--dialogues`, `hear` and evaluation give the same result."""

import json

import pytest

pytest.importorskip("spice_ros.msg", reason="needs the built package: run `make test`")

from audio_samples import SAMPLE_RATE, make_silence, synthesize_speech
from bag_samples import create_audio_rows, write_bag

from spice_ros.cli.main import main
from spice_ros.datasets.dialogues import read_dialogues
from spice_ros.evaluation.ablations import Condition
from spice_ros.evaluation.cases import EvaluationCase
from spice_ros.evaluation.runner import EvaluationOptions, run_evaluation
from spice_ros.pipeline import Pipeline
from spice_ros.settings import load_settings
from spice_ros.speech.audio_files import read_audio, write_wav

pytest_plugins = ["node_fixtures"]

WAKE_PHRASE = "good morning computer"
# The start time in seconds and the text of each utterance.
WAKE_WINDOW_SCRIPT = {
    1: "A blue book is under the chair.",  # Ignored: no wake phrase.
    5: "Good morning computer, there is a red box.",
    10: "Good morning computer.",
    23: "It is on the wooden table next to the little window.",  # Ends after the 15 s window.
    29: "The door is closed now.",  # Ignored: the previous utterance closed the window.
    33: "Good morning computer.",
    50: "The bottle is on the floor.",  # Ignored: the window has expired.
}
PRONOUN_TIMEOUT_SCRIPT = {
    1: "Good morning computer, there is a red box.",
    118: "Good morning computer, it is heavy.",
    241: "Good morning computer, it is empty.",  # More than 120 s after the last mention.
}


def write_recording(path, script):
    samples = make_silence(max(script) + 4)
    for start_s, text in script.items():
        speech = synthesize_speech(text)
        samples[start_s * SAMPLE_RATE :][: len(speech)] = speech
    write_wav(path, samples)
    return path


@pytest.fixture
def parse_offline(tmp_path, models, capsys, monkeypatch):
    """Return a function that gives the graph JSON of a WAV file, for each offline entry point."""
    monkeypatch.setattr("spice_ros.pipeline.Models", lambda settings: models)
    settings_path, dialogues_path = tmp_path / "settings.yaml", tmp_path / "dialogues.jsonl"
    settings_path.write_text(f"/**: {{ros__parameters: {{wake_phrase: {WAKE_PHRASE}}}}}")

    def run_parse_command(*arguments):
        assert main(["parse", "--settings", *map(str, (settings_path, *arguments))]) == 0
        return json.loads(capsys.readouterr().out)

    def parse_offline(path):
        samples = read_audio(path)
        bag_path = write_bag(tmp_path / "bag", create_audio_rows(samples))
        dialogues_path.write_text(json.dumps({"id": "a", "turns": [{"audio": path.name}]}))
        graphs = {
            "media file": run_parse_command(path, "--json"),
            "bag": run_parse_command(bag_path, "--json"),
            "dialogues": run_parse_command("--dialogues", dialogues_path)["turns"][0]["graph"],
        }
        pipeline = Pipeline(settings=load_settings(settings_path), models=models)
        for name, audio in (("hear file", path), ("hear samples", samples)):
            pipeline.reset()
            pipeline.hear(audio)
            graphs[name] = pipeline.graph.to_json()
        cases = [EvaluationCase(dialogue) for dialogue in read_dialogues(dialogues_path)]
        runs = run_evaluation({"base": pipeline}, cases, [Condition()], EvaluationOptions())
        ((outcome,),) = runs["base", Condition()]
        return {**graphs, "evaluation": outcome.after.to_json()}

    return parse_offline


def test_all_entry_points_agree_on_pronouns_and_the_wake_window(harness, parse_offline, tmp_path):
    path = write_recording(tmp_path / "recording.wav", WAKE_WINDOW_SCRIPT)
    harness.start_parser(locate=False, wake_phrase=WAKE_PHRASE)
    harness.stream_audio(read_audio(path), chunk_size=800)
    harness.wait_until(
        lambda: harness.wait_for_diagnostics("utterances")["ignored"] == "3", "3 ignored utterances"
    )
    updates, graph = harness.wait_for_utterances(2), harness.wait_for_graph()
    assert [bool(update.operations) for update in updates] == [True, True]
    assert [node.name for node in graph.nodes] == ["box", "table", "window"]
    assert graph.has_edge(1, "on", 2)

    graphs = parse_offline(path)
    assert graphs == dict.fromkeys(graphs, graph.to_json())


def test_offline_entry_points_agree_on_the_coreference_timeout(parse_offline, tmp_path):
    graphs = parse_offline(write_recording(tmp_path / "recording.wav", PRONOUN_TIMEOUT_SCRIPT))
    expected = {"nodes": [{"id": 1, "name": "box", "attributes": ["heavy", "red"]}], "edges": []}
    assert graphs == dict.fromkeys(graphs, expected)
