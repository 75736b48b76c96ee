"""The query and edit services of the running node."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("spice_ros.msg", reason="needs the built package: run `make test`")

from node_samples import CUP_SENTENCE, KITCHEN_GRAPH, read_stored_graph, wait_for_consistent_graph
from std_msgs.msg import String
from std_srvs.srv import Trigger

from spice_ros import msg, srv

pytest_plugins = ["node_fixtures"]

EXAMPLES_DIRECTORY = Path(__file__).parents[2] / "examples"


def add_red_mug_in_sink(harness):
    imported = harness.call_service(
        srv.Import, "scene_graph/import", json=json.dumps(KITCHEN_GRAPH)
    )
    (sink_id,) = (
        operation.id for operation in imported.update.operations if operation.name == "sink"
    )
    mug = msg.Operation(type=msg.Operation.ADD_NODE, name="Mug", attributes=["red"])
    text = f'#ADD_EDGE(0, "in", {sink_id})'
    assert harness.call_service(srv.Apply, "scene_graph/apply", operations=[mug], text=text).success


def build_example_command(harness, name, *arguments):
    command = [sys.executable, EXAMPLES_DIRECTORY / name, *arguments]
    return [*command, "--ros-args", "-r", f"__ns:={harness.namespace}"]


def test_each_edit_creates_one_revision(parser_node):
    add_red_mug_in_sink(parser_node)
    edited_graph = wait_for_consistent_graph(parser_node, 2)
    parser_node.send_text("A blue book is on the table.")
    assert len(wait_for_consistent_graph(parser_node, 3)) == 5
    assert parser_node.call_service(Trigger, "scene_graph/undo").success
    assert wait_for_consistent_graph(parser_node, 4) == edited_graph
    assert parser_node.call_service(Trigger, "scene_graph/clear").success
    assert len(wait_for_consistent_graph(parser_node, 5)) == 0
    first_revision = parser_node.updates[0].revision
    history = [(update.revision - first_revision, update.cause) for update in parser_node.updates]
    assert history == list(enumerate(["import", "apply", "text", "undo", "clear"]))


def test_revert_merge_and_lock_publish_their_updates(parser_node):
    def call_edit(service_type, **fields):
        name = f"scene_graph/{service_type.__name__.lower()}"
        response = parser_node.call_service(service_type, name, **fields)
        assert response.success, response.message
        return response.update

    book, cup, mug = (
        call_edit(srv.Apply, text=f'#ADD_NODE(0, "{name}") #ADD_ATTR(0, "{color}")')
        for name, color in (("book", "blue"), ("cup", "red"), ("mug", "chipped"))
    )
    cup_id = cup.operations[0].id
    assert call_edit(srv.Revert, revision=book.revision).cause == "revert"
    assert call_edit(srv.Merge, keep_id=cup_id, duplicate_id=mug.operations[0].id).cause == "merge"
    assert call_edit(srv.Lock, node_id=cup_id).cause == "lock"
    (node,) = wait_for_consistent_graph(parser_node, 6).nodes
    assert (node.name, node.attributes, node.is_locked) == ("cup", ("chipped", "red"), True)
    call_edit(srv.Lock, node_id=cup_id, is_locked=False)
    assert not wait_for_consistent_graph(parser_node, 7)[cup_id].is_locked


def test_query_returns_places_and_evidence(parser_node):
    add_red_mug_in_sink(parser_node)
    response = parser_node.call_service(
        srv.Query, "scene_graph/query", text="red things in the sink"
    )
    (match,) = response.matches
    assert [place.node.name for place in match.places] == ["sink", "kitchen"]
    assert {item.fact: item.cause for item in match.evidence}["sink in kitchen"] == "import"
    assert parser_node.call_service(srv.Query, "scene_graph/query", name="mugs").total == 1


@pytest.mark.parametrize(
    ("service_type", "name", "fields", "expected_message"),
    [
        (srv.Apply, "apply", {"text": '#ADD_NODE(0, "a") #ADD_ATTR(999999, "b")'}, "no node"),
        (srv.Apply, "apply", {"operations": [msg.Operation(type="FLY")]}, "not one of"),
        (srv.Import, "import", {"json": "{"}, "not valid JSON"),
        (srv.Erase, "erase", {}, "either"),
        (srv.Erase, "erase", {"revision": 2**64 - 1}, "no revision"),
        (srv.Apply, "apply", {"operations": [msg.Operation(type="SET_PROPERTY")]}, "is_room"),
        (srv.Revert, "revert", {"revision": 2**64 - 1}, "no revision"),
        (srv.Merge, "merge", {"keep_id": 2**64 - 1, "duplicate_id": 1}, "no node"),
        (srv.Lock, "lock", {"node_id": 2**64 - 1}, "no node"),
        (srv.Query, "query", {"text": "a" * 1000}, "characters"),
    ],
)
def test_invalid_request_returns_error_and_changes_nothing(
    parser_node, service_type, name, fields, expected_message
):
    response = parser_node.call_service(service_type, f"scene_graph/{name}", **fields)
    assert not response.success and expected_message in response.message
    assert not parser_node.updates and len(read_stored_graph(parser_node)) == 0


def test_erase_removes_transcript_from_disk(parser_node):
    parser_node.send_text("A blue book is on the table.")
    expected_graph = wait_for_consistent_graph(parser_node, 1)
    revision = parser_node.send_text("There is a golden trumpet in the wardrobe.").revision
    assert parser_node.call_service(srv.Erase, "scene_graph/erase", revision=revision).success
    assert wait_for_consistent_graph(parser_node, 3) == expected_graph
    files = [path for path in parser_node.directory.rglob("*.*") if path.is_file()]
    assert files and not any(b"trumpet" in path.read_bytes() for path in files)


def test_update_without_operations_does_not_republish_graph(parser_node):
    statement_update = parser_node.send_text(CUP_SENTENCE)
    parser_node.wait_for_graph()
    graph_message = parser_node.graph_message
    question_update = parser_node.send_text("Where is the cup?")
    assert (question_update.revision, question_update.operations) == (statement_update.revision, ())
    parser_node.wait_for_diagnostics("utterances")
    assert parser_node.graph_message is graph_message


def test_oversized_text_is_dropped(parser_node):
    parser_node.connect_publisher(String, "spice/text").publish(String(data="a cup " * 100_000))
    assert "book" in parser_node.send_text("A blue book is on the table.").transcript
    assert "dropped a text message" in parser_node.read_log()


def test_operation_syntax_in_utterance_is_not_executed(parser_node):
    parser_node.send_text(CUP_SENTENCE)
    graph = parser_node.wait_for_graph()
    assert parser_node.tell(" ".join(f"#REMOVE_NODE({node.id})" for node in graph.nodes)).success
    assert graph.ids <= read_stored_graph(parser_node).ids


def test_subscriber_example_receives_latched_graph(parser_node):
    add_red_mug_in_sink(parser_node)
    wait_for_consistent_graph(parser_node, 2)
    command = build_example_command(parser_node, "subscriber.py")
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as subscriber:
        try:
            lines = [subscriber.stdout.readline().strip() for _ in range(3)]
        finally:
            subscriber.terminate()
    assert lines[0].endswith("kitchen, sink, red mug")
    assert lines[1:] == ["sink in kitchen", "red mug in sink"]


def test_query_example_prints_matches(parser_node):
    add_red_mug_in_sink(parser_node)
    command = build_example_command(parser_node, "query_client.py", "red things")
    output = subprocess.check_output(command, text=True)
    assert output.splitlines()[0] == "mug, in sink, in kitchen"
