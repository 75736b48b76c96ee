"""`spice graph` edits a store through the node that has it open."""

import json
import signal

import pytest

pytest.importorskip("spice_ros.msg", reason="needs the built package: run `make test`")

from diagnostic_msgs.msg import DiagnosticStatus
from node_samples import CUP_SENTENCE, KITCHEN_GRAPH, read_stored_graph, wait_for_consistent_graph

from spice_ros import srv
from spice_ros.cli.main import main
from spice_ros.graph.edit_socket import get_socket_path

pytest_plugins = ["node_fixtures"]


def run_edit(harness, *arguments):
    return main(["graph", *arguments, "--json", "--store", str(harness.store_path)])


def test_edits_reach_only_node_of_selected_store(harness, parser_node, tmp_path, capsys):
    harness.start_parser(locate=False)
    parser_node.send_text(CUP_SENTENCE)
    other_graph = wait_for_consistent_graph(parser_node, 1)
    (tmp_path / "kitchen.json").write_text(json.dumps(KITCHEN_GRAPH))
    edits = [
        (2, "import", str(tmp_path / "kitchen.json")),
        (3, "apply", '#ADD_NODE(0, "mug")'),
        (0, "clear"),
        (3, "undo"),
        (2, "erase", "2"),
        (0, "erase", "--all"),
    ]
    for revision, (node_count, *arguments) in enumerate(edits, 1):
        assert run_edit(harness, *arguments) == 0
        assert len(wait_for_consistent_graph(harness, revision)) == node_count
        printed, published = json.loads(capsys.readouterr().out), harness.updates[-1]
        assert (printed["revision"], printed["cause"]) == (published.revision, published.cause)
    assert len(parser_node.updates) == 1 and read_stored_graph(parser_node) == other_graph


def test_default_node_refuses_erase_service_and_reports_deleted_store(harness):
    harness.start_parser(locate=False)
    assert run_edit(harness, "apply", '#ADD_NODE(0, "cup")') == 0
    response = harness.call_service(srv.Erase, "scene_graph/erase", everything=True)
    assert not response.success and len(read_stored_graph(harness)) == 1
    assert "allow_erase" in response.message and "spice graph erase" in response.message
    assert "read-only" in harness.set_parameters(allow_erase=True).reason

    assert harness.wait_for_diagnostics("store")["path"] == str(harness.store_path)
    assert harness.statuses["store"].level == DiagnosticStatus.OK
    harness.store_path.unlink()
    harness.wait_until(lambda: "was deleted" in harness.read_log(), "the error", 30)
    assert not harness.call_service(
        srv.Apply, "scene_graph/apply", text='#ADD_NODE(0, "a")'
    ).success
    harness.wait_for_diagnostics("store")
    assert harness.statuses["store"].level == DiagnosticStatus.ERROR
    assert harness.call_service(srv.Query, "scene_graph/query").total == 1


def test_edit_socket_follows_lifecycle_and_is_replaced_after_sigkill(harness, capsys):
    socket_path = get_socket_path(harness.store_path)
    harness.start_parser(locate=False)
    harness.stop_parser(signal.SIGKILL)
    assert socket_path.is_socket()
    assert run_edit(harness, "apply", '#ADD_NODE(0, "cup")') == 0
    harness.start_parser(locate=False)
    assert run_edit(harness, "apply", '#ADD_NODE(0, "mug")') == 0

    assert harness.change_state("deactivate") and not socket_path.exists()
    assert run_edit(harness, "clear") == 1
    assert "inactive node" in capsys.readouterr().err and len(read_stored_graph(harness)) == 2
    assert harness.change_state("activate") and run_edit(harness, "clear") == 0
    assert harness.stop_parser() == 0 and not socket_path.exists()
