"""Grammars, episodes and model files."""

import gzip
import json
from pathlib import Path

import numpy as np
import pytest
from data_samples import TEST_DATA, get_optional_data

from spice_ros.errors import SpiceError
from spice_ros.intent.domain import load_domain, save_domain, train_domain
from spice_ros.intent.episode_readers import read_episodes
from spice_ros.intent.episodes import collect_annotated_steps, collect_target_frames
from spice_ros.intent.intent_tracker import IntentTracker
from spice_ros.intent.plan_recognition.grammar import parse_grammar, read_grammar
from spice_ros.intent.plan_recognition.grammar_estimation import estimate_grammar
from spice_ros.intent.semantic_frames import parse_frame

EXAMPLES = Path(__file__).parents[2] / "examples"
EPISODES = EXAMPLES / "intent_episodes.jsonl"
GRAMMAR = EXAMPLES / "intent_tea.grammar"
RELEASED_MODEL = TEST_DATA / "intent-format-1.npz"

PARAMS = {"object_target": "Apple", "parent_target": "SinkBasin", "toggle_target": ""}
HIGH_LEVEL_ACTIONS = [
    ("GotoLocation", ["sinkbasin"]),
    ("PutObject", ["apple", "sinkbasin"]),
    ("NoOp", []),
]
ANNOTATIONS = [{"task_desc": "Sink the apple.", "high_descs": ["Walk.", "Drop it."]}]
ALFRED_RECORD = {
    "task_type": "pick_and_place_simple",
    "params": {**PARAMS, "object_sliced": True},
    "floor_plan": "FloorPlan1",
    "scene_objects": ["Apple"],
    "high": [
        {"high_idx": i, "action": a, "args": args} for i, (a, args) in enumerate(HIGH_LEVEL_ACTIONS)
    ],
    "low": [
        {"high_idx": 0, "action": "MoveAhead_25"},
        {"high_idx": 1, "action": "PutObject", "object": "AppleSliced", "receptacle": "SinkBasin"},
    ],
    "anns": ANNOTATIONS,
}


def test_parse_frame_normalizes_equivalent_notations():
    frame = parse_frame("Put(object=alarmclock, receptacle=desk)")
    assert parse_frame(" Put ( receptacle = Desk , object = alarm clock ) ") == frame
    assert parse_frame('{"action": "Put", "object": "AlarmClock", "receptacle": "Desk"}') == frame


@pytest.mark.parametrize(
    "text", ["", "a b", "a(x)", "a(x=1, x=2)", "{", "{}", "{" * 1999, "a" * 2001]
)
def test_parse_frame_rejects_invalid_text(text):
    with pytest.raises(SpiceError):
        parse_frame(text)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("A -> !a", "rule for START"),
        ("START -> fetch", "write !fetch"),
        ("START -> A(x=a)\nA(y=?y) -> !a", "name and roles"),
        ("START -> A\nA -> A !a", "nonterminals A, START have no terminating derivation"),
        ("START -> !a\n\nB !b", "line 3: write a rule"),
        ("START -> !a [0]", "above 0"),
        ("START -> !a [0,5]", "above 0"),
        ("START -> !a |", "expected TEXT"),
        ("START -> !a(x=?x)\n?x = cup, pen", "one object name"),
        ("START -> !a(x=b", "cannot parse"),
        ("START -> A(x=a)\nA(x=a) -> !a\nA(x=?x) -> !b", "same roles"),
        ("START -> A(x=a, y=a)\nA(x=?v, y=?v) -> !a", "twice"),
    ],
)
def test_parse_grammar_reports_the_cause_of_an_error(text, cause):
    with pytest.raises(SpiceError, match=cause):
        parse_grammar(text)


def test_readers_accept_bom_and_crlf(tmp_path):
    for source, read in ((GRAMMAR, read_grammar), (EPISODES, read_episodes)):
        copy = tmp_path / source.name
        copy.write_bytes(source.read_text().replace("\n", "\r\n\r\n").encode("utf-8-sig"))
        assert str(read(copy)) == str(read(source))


def test_estimated_grammar_has_relative_frequencies_and_round_trips():
    grammar = estimate_grammar(read_episodes(EPISODES))
    weights_by_length = {
        len(r.body): r.weight for r in grammar.rules_by_signature["fetch", ("object",)]
    }
    assert weights_by_length == pytest.approx({1: 2 / 3, 3: 1 / 3})
    assert parse_grammar(str(grammar)).rules == grammar.rules


def test_read_episodes_gives_equal_results_for_both_alfred_formats(tmp_path):
    put = {"objectId": "Apple|1|2|3|AppleSliced_2", "receptacleObjectId": "Sink|1|2|3|SinkBasin"}
    trajectory = {
        "task_type": "pick_and_place_simple",
        "pddl_params": PARAMS,
        "scene": {"floor_plan": "FloorPlan1", "object_poses": [{"objectName": "Apple_3fa1"}]},
        "plan": {
            "high_pddl": [
                {"high_idx": i, "discrete_action": {"action": action, "args": args}}
                for i, (action, args) in enumerate(HIGH_LEVEL_ACTIONS)
            ],
            "low_actions": [
                {"high_idx": 0, "discrete_action": {"action": "MoveAhead_25"}, "api_action": {}},
                {"high_idx": 1, "discrete_action": {"action": "PutObject"}, "api_action": put},
            ],
        },
        "turk_annotations": {"anns": ANNOTATIONS},
    }
    (tmp_path / "task" / "trial").mkdir(parents=True)
    (tmp_path / "task" / "trial" / "traj_data.json").write_text(json.dumps(trajectory, indent=2))
    (tmp_path / "line.jsonl.gz").write_bytes(gzip.compress(json.dumps(ALFRED_RECORD).encode()))
    [episode] = read_episodes(tmp_path)
    assert [episode] == read_episodes(tmp_path / "line.jsonl.gz")
    assert [
        (s.utterances, str(s.frame), len(s.previous_actions))
        for s in collect_annotated_steps(episode)
    ] == [
        (("Sink the apple.",), "pick_and_place_simple(object=apple, parent=sinkbasin)", 0),
        (("Walk.",), "GotoLocation(location=sinkbasin)", 0),
        (("Drop it.",), "PutObject(object=apple, receptacle=sinkbasin)", 1),
    ]


def test_valid_seen_has_498_frames():
    assert (
        len(collect_target_frames(read_episodes(get_optional_data("alfred/valid_seen.jsonl.gz"))))
        == 498
    )


@pytest.mark.parametrize(
    "line",
    [
        "[]",
        "{",
        '{"steps": ["a"]}',
        '{"frame": "a"}',
        '{"frame": "a", "steps": ["b"], "said": [1]}',
    ],
)
def test_read_episodes_reports_the_line_of_an_invalid_episode(tmp_path, line):
    path = tmp_path / "episodes.jsonl"
    path.write_text(f"{json.dumps(ALFRED_RECORD)}\n{line}\n")
    with pytest.raises(SpiceError, match="line 2"):
        read_episodes(path)


def test_model_file_round_trips_and_is_rejected_if_damaged_or_newer(tmp_path, monkeypatch):
    trained, path = train_domain("tea", read_episodes(EPISODES)), tmp_path / "tea.npz"
    save_domain(trained, path)
    loaded = load_domain(path)
    assert str(loaded.grammar) == str(trained.grammar)
    assert loaded.model.verb_counts == trained.model.verb_counts
    assert np.array_equal(loaded.model.classifier.weights, trained.model.classifier.weights)
    assert np.array_equal(loaded.model.lexicon.table, trained.model.lexicon.table)

    monkeypatch.setattr("spice_ros.intent.domain.FORMAT_VERSION", 0)
    with pytest.raises(SpiceError, match="upgrade"):
        load_domain(path)
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(SpiceError, match="damaged or is not an intent model"):
        load_domain(path)


@pytest.mark.parametrize("name", ["model.npz", "tasks.grammar"])
@pytest.mark.parametrize("cause", ["No such file", "Is a directory"])
def test_load_domain_raises_spice_error_for_an_unreadable_path(tmp_path, name, cause):
    if cause == "Is a directory":
        (tmp_path / name).mkdir()
    with pytest.raises(SpiceError, match=f"cannot read the intent model .*{name}: .*{cause}"):
        load_domain(tmp_path / name)


def test_load_domain_decompresses_control_models_only_on_request(monkeypatch):
    read_array, keys = np.lib.npyio.NpzFile.__getitem__, []

    def record_key(archive, key):
        keys.append(key)
        return read_array(archive, key)

    monkeypatch.setattr(np.lib.npyio.NpzFile, "__getitem__", record_key)
    assert load_domain().controls == {}
    assert sorted(keys) == ["header", "language.background", "language.table", "language.weights"]
    assert list(load_domain(include_controls=True).controls) == ["unknown", "leaves"]


def test_model_of_release_0_2_0_loads_and_interprets_utterances():
    domain = load_domain(RELEASED_MODEL, include_controls=True)
    assert list(domain.controls) == ["unknown", "leaves"]
    tracker = IntentTracker([domain])
    goal, probability = tracker.observe_action(parse_frame("take(object=mug)")).goals[0]
    assert (str(goal), probability) == ("make_tea(cup=mug)", pytest.approx(100 / 101))
    assert str(tracker.interpret_utterance("heat some water").frame) == "boil_water"
    assert str(tracker.interpret_utterance("wash the mug").frame) == "wash_up(object=mug)"


def test_save_domain_writes_the_format_of_release_0_2_0(tmp_path):
    save_domain(load_domain(RELEASED_MODEL, include_controls=True), tmp_path / "copy.npz")
    with np.load(RELEASED_MODEL) as expected, np.load(tmp_path / "copy.npz") as actual:
        assert actual.files == expected.files
        assert all(np.array_equal(actual[key], expected[key]) for key in expected.files)
