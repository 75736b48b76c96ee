"""The `robot` domain, alone and beside `alfred`, and the training of request domains."""

import json

import pytest

from spice_ros.cli.main import main
from spice_ros.errors import SpiceError
from spice_ros.graph.operations import AddEdge, AddNode
from spice_ros.graph.scene_graph import SceneGraph
from spice_ros.intent.domain import load_domain, train_request_domain
from spice_ros.intent.intent_tracker import IntentTracker
from spice_ros.intent.semantic_frames import parse_frame

NAMES = (
    "kitchen, lab, gloves, bed 4, bed 5, anna, okonkwo, mug, mug, shelf, keys, theodolite, "
    "apple, fridge, crucible, crucible"
)
EDGES = [(6, "have", 8), (7, "have", 9), (15, "in", 1), (16, "in", 2)]


@pytest.fixture(scope="module")
def domains():
    return [load_domain("robot"), load_domain("alfred")]


@pytest.fixture(scope="module")
def graph():
    graph = SceneGraph()
    graph.apply([AddNode(node_id, name) for node_id, name in enumerate(NAMES.split(", "), 1)])
    graph.apply([AddEdge(*edge) for edge in EDGES])
    return graph


@pytest.mark.parametrize(
    ("text", "expected_action", "expected_nodes"),
    [
        ("Bring me the gloves.", "BringObject", {"object": 3}),
        ("take me to bed 4", "GuidePerson", {"location": 4}),
        ("Take me to bed five, please.", "GuidePerson", {"location": 5}),
        ("Go to the kitchen.", "GotoLocation", {"location": 1}),
        ("Put Anna's mug on the shelf.", "PutObject", {"object": 8, "receptacle": 10}),
        ("Give the keys to Anna.", "GiveObject", {"object": 11, "recipient": 6}),
        ("hand okonkwo the theodolite", "GiveObject", {"object": 12, "recipient": 7}),
        ("Could you find Okonkwo's mug?", "FindObject", {"object": 9}),
        ("Show me the crucible in the kitchen.", "FindObject", {"object": 15}),
        ("Fetch the crucible from the kitchen.", "BringObject", {"object": 15, "source": 1}),
        ("Take it to the lab.", "BringObject", {"object": 12, "destination": 2}),
        ("Take the keys to bed 9.", "BringObject", {"object": 11}),
        ("Go to the lab because Anna is waiting.", "GotoLocation", {"location": 2}),
        ("Follow me.", "FollowPerson", {}),
        ("Stop!", "Stop", {}),
    ],
)
def test_robot_domain_links_request_to_nodes(domains, graph, text, expected_action, expected_nodes):
    instruction = IntentTracker(domains[:1]).interpret_utterance(text, graph, [12])
    assert (instruction.frame.action, instruction.nodes) == (expected_action, expected_nodes)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "Where are the gloves?",
        "The mug is on the shelf.",
        "Don't go to the kitchen.",
        "Anna brought me the gloves.",
        "I'll put the mug on the shelf.",
        "Give me a break.",
        "Take it easy.",
        "Bring me the unicorn.",
        "She said, go to the kitchen.",
        "But the rest of it is.",
        "We had to stop.",
        "把它放进冰箱",
    ],
)
def test_robot_domain_returns_none_without_grounded_request(domains, graph, text):
    assert IntentTracker(domains).interpret_utterance(text, graph, [12]) is None


def test_robot_domain_returns_only_the_requesting_sentence(domains, graph):
    text = "My results came back. Take the keys to Dr. Okonkwo. I feel awful."
    instruction = IntentTracker(domains).interpret_utterance(text, graph)
    assert instruction.text == "Take the keys to Dr. Okonkwo."


@pytest.mark.parametrize(
    ("text", "expected_domain", "expected_nodes"),
    [
        ("Now put it in the fridge.", "alfred", {"object": 13, "receptacle": 14}),
        ("heat it up", "alfred", {"object": 13}),
        ("go to the fridge", "alfred", {"location": 14}),
        ("bring me the apple", "robot", {"object": 13}),
        ("go to bed four", "robot", {"location": 4}),
        ("go to bed 9", "robot", {}),
        ("pick up Anna's mug", "robot", {"object": 8}),
    ],
)
def test_tracker_keeps_task_domain_unless_request_differs(
    domains, graph, text, expected_domain, expected_nodes
):
    tracker, alfred_tracker = IntentTracker(domains), IntentTracker(domains[1:])
    action = parse_frame("PickupObject(object=apple)")
    assert tracker.observe_action(action) == alfred_tracker.observe_action(action)
    instruction = tracker.interpret_utterance(text, graph, [12])
    assert (instruction.domain, instruction.nodes) == (expected_domain, expected_nodes)


def test_robot_domain_alone_follows_actions(domains):
    tracker = IntentTracker(domains[:1])
    goal, _ = tracker.observe_action(parse_frame("TrackPerson")).goals[0]
    assert goal.action == "FollowPerson"


def test_cli_trains_and_follows_request_domain(tmp_path, capsys):
    episode = {"frame": "Water", "steps": ["Pour"], "said": "(water|spray) [plant the <plant>]"}
    templates = {
        "episodes": [episode],
        "non_requests": ["i like the <plant>"],
        "phrases": {"plant": ["fern", "rubber tree"]},
        "function_words": "the",
    }
    source, model, events = (tmp_path / name for name in ("a.yaml", "garden.npz", "events.txt"))
    source.write_text(json.dumps(templates))
    events.write_text("see orchid\nsay spray the orchid\nsay I like the \x1b orchid\n")
    assert main(["intent", "train", str(source), "-o", str(model)]) == 0
    assert main(["intent", "follow", str(events), "--model", str(model)]) == 0
    output = capsys.readouterr().out
    assert "Water(plant=orchid) in garden, plant is node 1" in output
    assert "fits no frame" in output and "\x1b" not in output


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[", "not a valid YAML"),
        ("phrases: {}", "'episodes' is missing"),
        ("episodes: [{frame: A, steps: [B]}]", "has `said`"),
        ("episodes: [{frame: A, steps: [B], said: <x>}]", "<x> has no entries"),
        ("episodes: [{frame: A, steps: [B], said: (a}]", "unbalanced"),
        ("{episodes: [{frame: A, steps: [B], said: <x>}], phrases: {x: [<x> <x>]}}", "recursive"),
    ],
)
def test_train_request_domain_reports_invalid_file(tmp_path, text, cause):
    (tmp_path / "a.yaml").write_text(text)
    with pytest.raises(SpiceError, match=cause):
        train_request_domain("a", tmp_path / "a.yaml")
