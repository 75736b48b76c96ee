"""Plan recognition and utterance interpretation, through the API and `spice intent`."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from data_samples import TEST_DATA, get_optional_data

from spice_ros.cli.main import main
from spice_ros.errors import SpiceError
from spice_ros.evaluation.intent_experiments import run_experiments
from spice_ros.graph.operations import AddNode
from spice_ros.graph.scene_graph import SceneGraph
from spice_ros.intent.domain import load_domain
from spice_ros.intent.episode_readers import read_episodes
from spice_ros.intent.intent_tracker import IntentTracker
from spice_ros.intent.plan_recognition.beam_tracker import MAX_TASK_ACTIONS
from spice_ros.intent.semantic_frames import parse_frame

EXAMPLES = Path(__file__).parents[2] / "examples"
PICKUP_ACTIONS = "MoveAhead_25 PickupObject(object=apple)"


@pytest.fixture(scope="module")
def alfred():
    return load_domain(include_controls=True)


@pytest.fixture
def tracker(alfred):
    return IntentTracker([alfred])


def observe_actions(tracker, actions):
    return [tracker.observe_action(parse_frame(action)) for action in actions.split()][-1]


def build_graph(*names):
    """Build a graph with one node for each `name, attribute, ...` string."""
    graph = SceneGraph()
    for name, *attributes in (name.split(", ") for name in names):
        graph.apply([AddNode(graph.next_id, name, tuple(attributes))])
    return graph


def test_goal_probability_increases_with_observed_actions(tracker):
    assert observe_actions(tracker, PICKUP_ACTIONS).goals[0][1] < 0.5
    heating = "MoveAhead_25 OpenObject(object=microwave) PutObject(object=apple)"
    intention = observe_actions(tracker, f"{heating} CloseObject ToggleObjectOn(object=microwave)")
    goal, probability = intention.goals[0]
    assert str(goal) == "pick_heat_then_place_in_recep(object=apple, parent=?)"
    assert probability > 0.99
    assert str(intention.next_actions[0][0]) == "ToggleObjectOff(object=microwave)"
    assert intention.next_steps[0][0].action == "GotoLocation"
    steps = [step.frame.action for step in intention.trees[0][0][0].steps]
    assert steps == ["GotoLocation", "PickupObject", "GotoLocation", "HeatObject"]


@pytest.mark.parametrize("outlier", ["Sneeze", "ToggleObjectOff(object=faucet)"])
def test_tracker_skips_an_outlier_action(tracker, outlier):
    before, after = observe_actions(tracker, PICKUP_ACTIONS), observe_actions(tracker, outlier)
    assert (before.expected, after.expected) == (True, False)
    assert after.trees == before.trees
    assert observe_actions(tracker, "MoveAhead_25").expected


def test_tracker_binds_and_links_an_object_unseen_in_training(tracker):
    intention = observe_actions(tracker, "MoveAhead_25 PickupObject(object=Kumquat)")
    assert all(("object", "kumquat") in goal.roles for goal, _ in intention.goals)
    instruction = tracker.interpret_utterance(
        "put it in the fridge", build_graph("fridge", "kumquats")
    )
    assert str(instruction.frame) == "PutObject(object=kumquat, receptacle=fridge)"
    assert instruction.nodes == {"object": 2, "receptacle": 1}


def test_tracker_handles_unobserved_navigation_and_consecutive_tasks(tracker):
    assert observe_actions(
        tracker, "PickupObject(object=pen) PutObject(object=pen,receptacle=desk)"
    ).expected
    intention = observe_actions(
        tracker, "PickupObject(object=book) ToggleObjectOn(object=desklamp)"
    )
    assert str(intention.goals[0][0]) == "look_at_obj_in_light(object=book, toggle=desklamp)"
    assert intention.finished > 0.99


def test_tracker_restarts_a_task_after_max_task_actions(tmp_path):
    (tmp_path / "pace").write_text("START -> pace\npace -> _r\n_r -> _r !step | !step")
    intention = observe_actions(
        IntentTracker([load_domain(tmp_path / "pace")]), "step " * (MAX_TASK_ACTIONS + 5)
    )
    assert len(intention.trees[0][0][0].steps) <= 5


@pytest.mark.parametrize("object_name", ["apple", "mug"])
@pytest.mark.parametrize(
    ("text", "frame"),
    [
        ("Now put it in the fridge.", "PutObject(object={}, receptacle=fridge)"),
        ("could you please wash it", "CleanObject(object={})"),
        ("put it down", "PutObject(object={}, receptacle=?)"),
        ("put the egg on the sofa", "PutObject(object=egg, receptacle=sofa)"),
        ("put two pens on the desk", "pick_two_obj_and_place(object=pen, parent=desk)"),
    ],
)
def test_interpretation_fills_omitted_roles_from_context(tracker, object_name, text, frame):
    observe_actions(tracker, f"MoveAhead_25 PickupObject(object={object_name})")
    assert str(tracker.interpret_utterance(text).frame) == frame.format(object_name)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "where is the apple?",
        "the apple is in the fridge",
        "don't put it in the fridge",
        "take a nap",
        "turn on the tv",
        "paint the table",
        "make me a large latte",
        "把它放进冰箱",
    ],
)
def test_interpretation_returns_none_if_no_frame_matches(tracker, text):
    observe_actions(tracker, PICKUP_ACTIONS)
    assert tracker.interpret_utterance(text, build_graph("apple", "fridge", "table")) is None


def test_interpretation_rejects_text_over_the_length_limit(tracker):
    with pytest.raises(SpiceError, match="2000 characters"):
        tracker.interpret_utterance("go " * 1000)


def test_entity_linking_uses_attributes_synonyms_and_recency(tracker):
    graph = build_graph("coffee mug, red", "coffee mug, blue", "refrigerator")
    assert tracker.interpret_utterance("pick up the red mug", graph).nodes == {"object": 1}
    assert tracker.interpret_utterance("pick up the mug", graph, mentioned_ids=[1, 2]).nodes == {
        "object": 1
    }
    assert tracker.interpret_utterance("go to the fridge", graph).nodes == {"location": 3}
    assert tracker.interpret_utterance("go to the sofa", graph).nodes == {}


def test_tracker_accepts_a_snapshot_of_the_nodes(tracker):
    nodes = build_graph("coffee mug, red", "coffee mug, blue").nodes
    assert tracker.interpret_utterance("pick up the red mug", nodes).nodes == {"object": 1}


def test_tracker_selects_the_domain_by_likelihood(alfred):
    tracker = IntentTracker([alfred, load_domain(EXAMPLES / "intent_tea.grammar")])
    assert tracker.interpret_utterance("make tea").frame.action == "make_tea"
    assert observe_actions(tracker, PICKUP_ACTIONS).domain == "alfred"
    intention = observe_actions(tracker, "take(object=mug) fill(object=kettle)")
    assert (intention.domain, str(intention.goals[0][0])) == ("intent_tea", "make_tea(cup=mug)")
    assert tracker.interpret_utterance("slice the bread").domain == "alfred"


@pytest.mark.parametrize(
    ("get_data", "relative_path", "stride", "min_frame_accuracy", "min_role_accuracy"),
    [
        pytest.param(TEST_DATA.joinpath, "intent_episodes.jsonl", 1, 0.97, 0.98, id="bundled"),
        pytest.param(get_optional_data, "alfred/valid_seen.jsonl.gz", 10, 0.8, 0.9, id="alfred"),
    ],
)
def test_bundled_model_meets_accuracy_thresholds(
    alfred, get_data, relative_path, stride, min_frame_accuracy, min_role_accuracy
):
    report = run_experiments(alfred, read_episodes(get_data(relative_path))[::stride])
    assert report["frame_accuracy"] > min_frame_accuracy
    assert report["role_accuracy"] > min_role_accuracy
    assert report["alignment"]["full"]["frame_accuracy_lost"] < 0.07
    assert report["alpha_sweep"]["full/known"][-1]["frame_accuracy"] < report["frame_accuracy"]


@pytest.mark.parametrize(
    ("options", "expected_actions"),
    [
        ([], ["boil_water", "boil_water"]),
        # Without levels, EM aligns "heat some water", seen only once, with the step's first leaf.
        (["--unknown-level"], ["fill", "boil_water"]),
    ],
)
def test_cli_trains_follows_and_evaluates_user_episodes(
    tmp_path, capsys, options, expected_actions
):
    episodes, model = str(EXAMPLES / "intent_episodes.jsonl"), str(tmp_path / "tea.npz")
    events, plot = tmp_path / "events.txt", tmp_path / "sweep.svg"
    events.write_text(
        "see mug\ndo take(object=mug)\ndo (\nsay heat some water\nsay boil the kettle\n"
    )
    assert main(["intent", "train", episodes, "-o", model, *options]) == 0
    capsys.readouterr()

    assert main(["intent", "follow", str(events), "--model", model, "--json"]) == 1
    output = capsys.readouterr()
    observation, *utterances = map(json.loads, output.out.splitlines())
    assert observation["intention"]["goals"][0]["roles"] == {"cup": "mug"}
    assert "line 3" in output.err
    assert [line["instruction"]["frame"]["action"] for line in utterances] == expected_actions

    assert main(["intent", "evaluate", episodes, "--model", model, "--json", f"--plot={plot}"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert (report["frames"], report["utterances"], "structure" in report) == (10, 17, not options)
    assert "<svg" in plot.read_text()


def test_cli_follows_stdin_without_importing_torch():
    code = "import sys; from spice_ros.cli.main import main; main(['intent', 'follow']);"
    code += "assert 'torch' not in sys.modules"
    with (EXAMPLES / "intent_kitchen.txt").open() as events:
        output = subprocess.check_output([sys.executable, "-c", code], stdin=events, text=True)
    assert "PutObject(object=apple, receptacle=fridge) in alfred, object is node 1" in output
