import gzip
import json
import random
import subprocess
import sys
from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pytest
from audio_samples import make_silence, synthesize_speech
from data_samples import (
    build_graph,
    get_optional_data,
    write_dialogues,
    write_noise_clips,
)

from spice_ros.cli.main import main
from spice_ros.datasets.dialogues import Dialogue, Turn
from spice_ros.datasets.noise_mixer import NoiseMixer
from spice_ros.evaluation.ablations import Condition, select_conditions
from spice_ros.evaluation.cases import EvaluationCase, read_cases
from spice_ros.evaluation.report import format_report
from spice_ros.evaluation.runner import EvaluationOptions, run_evaluation
from spice_ros.evaluation.scores import TurnOutcome, find_worst_turns, summarize_outcomes
from spice_ros.pipeline import Pipeline
from spice_ros.settings import load_settings
from spice_ros.speech.audio_files import write_wav

CUP = build_graph("cup:red, table", (1, "on", 2))
FULL_CUP = build_graph("cup:red:full, table", (1, "on", 2))
DIALOGUE = Dialogue(
    "cup",
    turns=(
        Turn("There is a red cup on the table.", graph=CUP, kind="new"),
        Turn("The cup is full.", graph=FULL_CUP, kind="attribute"),
        Turn("Where is the cup?", graph=FULL_CUP, kind="no-op"),
    ),
)


@pytest.fixture
def pipeline(models):
    return Pipeline(models=models)


def make_outcomes(predicted_graphs, confidences):
    """Return the outcomes of `DIALOGUE` for a parser that predicts `predicted_graphs`."""
    case, predicted = EvaluationCase(DIALOGUE), [build_graph(), *predicted_graphs]
    references = [build_graph(), *(turn.graph for turn in DIALOGUE.turns)]
    outcomes = []
    for index, turn in enumerate(DIALOGUE.turns):
        graphs = (references[index], predicted[index], predicted[index + 1])
        outcomes.append(TurnOutcome(case, index + 1, turn, *graphs, turn.text, confidences[index]))
    return outcomes


def evaluate_dialogues(pipeline, dialogues, condition=None, **options):
    """Return the turn outcomes of each dialogue, in one condition."""
    cases, conditions = list(map(EvaluationCase, dialogues)), [condition or Condition()]
    (run,) = run_evaluation(
        {"": pipeline}, cases, conditions, EvaluationOptions(**options)
    ).values()
    return run


def test_summary_counts_early_error_in_one_turn_and_in_final_f1():
    first = build_graph("cup, table", (1, "on", 2))
    second = build_graph("cup:full, table", (1, "on", 2))
    outcomes = make_outcomes([first, second, second], [0.6, 0.95, 1.0])
    scores = summarize_outcomes([outcomes], single_step=False)
    assert scores["turns_right"] == pytest.approx(2 / 3)
    assert scores["fact_f1"] == pytest.approx(8 / 9)
    assert (scores["set_match"], scores["hard_ged"], scores["no_change_kept"]) == (0, 0.25, 1)
    assert scores["kinds"]["new"] == {"turns": 1, "turns_right": 0}
    assert scores["confidence_auroc"] == 1
    assert [row["turns"] for row in scores["confidence_bins"].values()] == [0, 1, 0, 1, 1]
    assert scores["word_error"] is scores["hard_red"] is None
    (error,) = find_worst_turns([outcomes], 5)
    assert (error["turn"], error["missing"], error["extra"]) == (1, ["+cup [red]"], [])


def test_report_escapes_control_characters():
    outcomes = make_outcomes([build_graph()] * 3, [1.0] * 3)
    outcomes[0] = replace(outcomes[0], turn=replace(outcomes[0].turn, text="red\x1b[2J\ncup"))
    run = {"file": "f", "checkpoint": "c", "condition": "base", "mode": "end to end", "crowd": 0}
    run |= summarize_outcomes([outcomes], False) | {"worst": find_worst_turns([outcomes], 1)}
    report = format_report([run])
    assert r'"red\x1b[2J\ncup"' in report
    assert "+cup; +cup [red]; +cup on table; +table" in report


@pytest.mark.parametrize("single_step", [False, True])
def test_runner_starts_from_reference_graph_only_in_single_step_mode(pipeline, single_step):
    # No parser can predict the first reference graph from this text, so the two modes differ.
    turns = (replace(DIALOGUE.turns[0], text="Hello."), *DIALOGUE.turns[1:])
    ((first, second, _),) = evaluate_dialogues(
        pipeline, [Dialogue(1, turns=turns)], single_step=single_step, distractor_count=50
    )
    assert first.after != CUP
    assert second.before == (CUP if single_step else first.after)


def test_runner_resolves_pronoun_to_reference_focus_in_single_step_mode(pipeline):
    turns = (DIALOGUE.turns[0], replace(DIALOGUE.turns[1], text="It is full."))
    ((_, outcome),) = evaluate_dialogues(pipeline, [Dialogue(1, turns=turns)], single_step=True)
    assert outcome.after == FULL_CUP


def test_no_context_ablation_adds_every_mentioned_node_as_new(pipeline):
    dialogue = Dialogue(1, CUP, DIALOGUE.turns[:1])
    ((outcome,),) = evaluate_dialogues(pipeline, [dialogue], Condition(use_context=False))
    assert len(outcome.after.find_nodes_by_head_word("cup")) == 2


@pytest.mark.parametrize("audio_source", ["synthetic"])
def test_runner_predicts_reference_graphs_from_speech_and_images(pipeline, spoken_dialogues):
    run = evaluate_dialogues(pipeline, spoken_dialogues)
    scores = summarize_outcomes(run, False)
    assert scores["fact_f1"] > 0.9, find_worst_turns(run, 3)
    assert scores["word_error"] < 0.03


@pytest.mark.parametrize(("pause_s", "expected_utterance_count"), [(0.5, 2), (3.0, 1)])
def test_runner_uses_pause_and_audio_channel_settings(
    models, tmp_path, monkeypatch, pause_s, expected_utterance_count
):
    first, second = (synthesize_speech(turn.text) for turn in DIALOGUE.turns[:2])
    speech = np.concatenate(
        [make_silence(0.5), first, make_silence(1.5), second, make_silence(0.5)]
    )
    write_wav(tmp_path / "stereo.wav", np.stack([np.zeros_like(speech), speech], axis=1))
    transcribe_audio = Mock(wraps=models.encoders.transcribe_audio)
    monkeypatch.setattr(models.encoders, "transcribe_audio", transcribe_audio)
    pipeline = Pipeline(settings=load_settings(pause_s=pause_s, audio_channel=1), models=models)
    dialogue = Dialogue(1, turns=(Turn(audio=tmp_path / "stereo.wav", graph=FULL_CUP),))
    ((outcome,),) = evaluate_dialogues(pipeline, [dialogue])
    assert transcribe_audio.call_count == expected_utterance_count
    assert "red cup" in outcome.transcript and "full" in outcome.transcript


def test_ablations_transcribe_each_recording_once_per_snr(
    pipeline, audio_source, spoken_dialogues, tmp_path, monkeypatch
):
    is_recorded = audio_source == "recorded"
    noise_directory = (
        get_optional_data("noise/rain") if is_recorded else write_noise_clips(tmp_path)
    )
    cases = [EvaluationCase(spoken_dialogues[index]) for index in (0, 7)]
    conditions = select_conditions([case.dialogue.turns[0] for case in cases], True, [0])
    assert len(conditions) == 14
    encoders, parser = pipeline.models.encoders, pipeline.models.parser
    monkeypatch.setattr(encoders, "transcribe_audio", Mock(wraps=encoders.transcribe_audio))
    monkeypatch.setattr(parser, "fuse_features", Mock(wraps=parser.fuse_features))
    options = EvaluationOptions(noise_mixer=NoiseMixer(noise_directory))
    runs = run_evaluation({"": pipeline}, cases, conditions, options)
    assert encoders.transcribe_audio.call_count == 4
    features = [call.args for call in parser.fuse_features.call_args_list]
    presence = [(audio is not None, image is not None) for audio, image in features[:5]]
    assert presence == [(True, True), (True, False), (True, True), (False, True), (False, False)]
    assert (features[0][1] != features[2][1]).any()
    assert summarize_outcomes(runs["", conditions[-1]], False)["word_error"] == 0
    assert summarize_outcomes(runs["", conditions[0]], False)["word_error"] < 0.3


def test_command_reads_all_three_formats(tmp_path, capsys):
    paths = [tmp_path / name for name in ("dialogues.jsonl", "captions.csv", "episodes.jsonl.gz")]
    write_dialogues(paths[0], [DIALOGUE])
    paths[1].write_text(
        'image_id,region_id,caption,scene_graph\n1,2,a red cup,"( cup , is , red )"'
    )
    episode = {"frame": "wash", "said": ["Wash a cup.", "Turn left."], "steps": ["turn"]}
    paths[2].write_bytes(gzip.compress(json.dumps(episode).encode()))
    assert main(["evaluate", "--json", *map(str, paths)]) == 0
    dialogues, captions, commands = map(json.loads, capsys.readouterr().out.splitlines())
    assert (dialogues["turns"], captions["set_match"], commands["turns"]) == (3, 1, 2)
    assert commands["no_change_kept"] == commands["turns_right"]


def test_read_cases_limit_takes_deterministic_sample(tmp_path):
    path = tmp_path / "d.jsonl"
    write_dialogues(path, [replace(DIALOGUE, id=index) for index in range(40)])
    first_ids = [case.dialogue.id for case in read_cases(path, 5)]
    random.seed(1)
    assert first_ids == [case.dialogue.id for case in read_cases(path, 5)]
    assert len(first_ids) == 5 and first_ids != list(range(5))


def test_cases_module_imports_neither_torch_nor_training():
    code = "import sys, spice_ros.evaluation.cases; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "spice_ros.evaluation.cases" in modules
    assert {"torch", "spice_ros.training"}.isdisjoint(modules)


@pytest.mark.parametrize(
    ("name", "content", "arguments", "message"),
    [
        ("d.jsonl", '{"turns": [{"text": "Hi."}]}', [], "no turn with a `graph`"),
        ("d.jsonl", "\n{", [], "line 2"),
        ("d.txt", "\n", [], "no turn"),
        ("d.jsonl", '{"turns": [{"text": "Hi.", "answer": {"kind": "list"}}]}', [], "values"),
        ("d.txt", "Hi.", ["--withhold-below", "0.5", "nan"], "between 0 and 1"),
        ("d.txt", "Hi.", ["--crowd-rooms", "5"], "needs --crowd"),
        ("d.txt", "Hi.", ["--crowd", "100001"], "at most 100000"),
        ("d.csv", "a,b\n1,2", [], "no image_id"),
        ("d.jsonl", "", ["--snr", "5"], "needs --noise"),
        ("d.jsonl", "", ["--noise", ".", "--snr", "nan"], "between"),
    ],
)
def test_command_rejects_invalid_input(tmp_path, capsys, name, content, arguments, message):
    (tmp_path / name).write_text(content)
    assert main(["evaluate", str(tmp_path / name), *arguments]) == 1
    assert message in capsys.readouterr().err
