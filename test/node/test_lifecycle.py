"""Lifecycle transitions, signals and resource exhaustion in the running node."""

import resource
import signal
import time

import psutil
import pytest

pytest.importorskip("spice_ros.msg", reason="needs the built package: run `make test`")

from node_samples import BOOK_SENTENCE, CUP_SENTENCE, replay_updates
from rcl_interfaces.srv import DescribeParameters
from std_msgs.msg import String
from std_srvs.srv import SetBool

from spice_ros import msg, srv
from spice_ros.graph.store import Store
from spice_ros.ros.utils import qos
from spice_ros.settings import Settings

pytest_plugins = ["node_fixtures"]


def assert_clean_shutdown(harness, signal_number):
    start_time_s = time.monotonic()
    assert harness.stop_parser(signal_number) == 0
    assert time.monotonic() - start_time_s < 15
    log = harness.read_log()
    assert not any(word in log for word in ("Traceback", "ERROR", "terminate")), log


def test_graph_from_audio_and_images_survives_sigkill(spoken_dialogues, harness):
    turns = [dialogue.turns[0] for dialogue in spoken_dialogues[:3]]
    harness.start_parser()
    for turn in turns:
        count = len(harness.get_utterance_updates())
        player = harness.start_process("play", turn.audio, "--image", turn.image)
        assert player.wait() == 0
        if harness.wait_for_utterances(count + 1)[-1].withheld:  # The robot has asked back.
            assert harness.call_service(SetBool, "spice/confirm", data=True).success
            harness.wait_for_utterances(count + 2)
    assert int(harness.wait_for_diagnostics("utterances")["with_frame"]) >= len(turns)
    harness.stop_parser(signal.SIGKILL)

    with Store(harness.store_path, read_only=True) as store:
        stored_graph = store.graph
        published = store.graph_at(harness.updates[-1].revision)
    assert replay_updates(harness.updates) == published
    expected_names = {node.name for turn in turns for node in turn.graph.nodes}
    assert len(expected_names & {node.name for node in stored_graph.nodes}) >= 0.6 * len(
        expected_names
    )
    assert len(stored_graph.edges) >= len(turns)
    harness.start_parser()
    assert harness.wait_for_graph() == stored_graph


def test_transitions_stop_processing_and_unload_models(harness):
    harness.parser_process = harness.start_process("parser", autostart=False, locate=False)
    assert harness.set_parameters(pause_s=0.4).successful
    assert "device" in harness.set_parameters(device="tpu").reason
    assert harness.change_state("configure") and harness.graph_message is None
    assert "unconfigured" in harness.set_parameters(pause_s=0.5).reason
    assert harness.change_state("activate") and harness.send_text(CUP_SENTENCE).revision == 1

    publisher = harness.connect_publisher(String, "spice/text")
    requests = [harness.send_request(srv.Tell, "spice/tell", text="Thank you.") for _ in range(50)]
    harness.wait_until(requests[0].done, "the first response")
    assert harness.change_state("deactivate")
    harness.wait_until(lambda: all(request.done() for request in requests), "the responses", 30)
    harness.wait_until(lambda: not publisher.get_subscription_count(), "the unsubscription")
    publisher.publish(String(data="There is a dog on the sofa."))
    loaded_rss_bytes = psutil.Process(harness.parser_process.pid).memory_info().rss
    assert harness.change_state("cleanup")
    assert psutil.Process(harness.parser_process.pid).memory_info().rss < loaded_rss_bytes - 200e6
    Store(harness.store_path).close()  # Succeeds only if cleanup released the writer lock.

    assert harness.change_state("configure") and harness.change_state("activate")
    harness.destroy_publisher("spice/text")
    assert harness.send_text(BOOK_SENTENCE).revision == 2
    assert {node.name for node in harness.wait_for_graph().nodes} == {
        "cup",
        "table",
        "book",
        "chair",
    }
    assert_clean_shutdown(harness, signal.SIGINT)


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_signal_during_model_loading_exits_cleanly(harness, signal_number):
    harness.parser_process = harness.start_process("parser")
    harness.wait_until(lambda: "loading models" in harness.read_log(), "model loading")
    assert_clean_shutdown(harness, signal_number)
    assert "listening" not in harness.read_log()


def test_signal_during_parsing_exits_cleanly_and_keeps_published_updates(harness):
    utterance_count = 5
    harness.start_parser(queue_size=utterance_count, locate=False)
    publisher = harness.connect_publisher(String, "spice/text")
    for index in range(utterance_count):
        sentences = (f"There are {20 * index + count} boxes in the hall." for count in range(2, 22))
        publisher.publish(String(data=" ".join(sentences)))

    # With a backlog in its queue, the worker starts the second utterance as it commits the first.
    harness.wait_for_utterances()
    assert_clean_shutdown(harness, signal.SIGTERM)
    with Store(harness.store_path) as store:
        assert harness.updates[-1].revision <= store.revision < utterance_count


def test_full_queue_drops_utterances_and_keeps_order(harness):
    harness.start_parser(queue_size=3, locate=False)
    publisher = harness.connect_publisher(String, "spice/text")
    for index in range(30):
        publisher.publish(String(data=f"There are {index + 2} boxes in the hall."))

    def get_final_counts():
        values = harness.wait_for_diagnostics("utterances")
        return values if int(values["parsed"]) + int(values["dropped"]) == 30 else None

    parsed_count = int(harness.wait_until(get_final_counts, "all 30 utterances")["parsed"])
    updates = harness.wait_for_utterances(parsed_count)
    box_counts = [int(update.transcript.split()[2]) for update in updates]
    assert box_counts == sorted(box_counts) and len(box_counts) == parsed_count < 30
    assert "dropped an utterance" in harness.read_log()


def test_failed_store_write_publishes_nothing_and_node_recovers(harness):
    harness.start_parser(locate=False)
    assert harness.send_text("There is a dog on the sofa.").operations
    expected_graph, pid = harness.wait_for_graph(), harness.parser_process.pid
    original_limits = resource.prlimit(pid, resource.RLIMIT_FSIZE)
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (0, original_limits[1]))  # Simulates a full disk.

    harness.connect_publisher(String, "spice/text").publish(String(data=BOOK_SENTENCE))
    harness.wait_until(
        lambda: harness.wait_for_diagnostics("utterances")["failed"] == "1", "the failure"
    )
    assert "failed to process an utterance" in harness.statuses["utterances"].message
    assert len(harness.updates) == 1 and harness.wait_for_graph() == expected_graph

    resource.prlimit(pid, resource.RLIMIT_FSIZE, original_limits)
    assert harness.send_text(CUP_SENTENCE).operations
    assert harness.stop_parser() == 0 and "Traceback" not in harness.read_log()


def test_nodes_in_different_namespaces_are_isolated(harness, parser_node):
    harness.start_parser(locate=False)
    assert harness.send_text(CUP_SENTENCE).operations
    parser_node.wait_for_diagnostics("utterances")  # Allows time for a misrouted update to arrive.
    assert not parser_node.updates and len(parser_node.wait_for_graph()) == 0


def test_diagnostics_suggest_compatible_audio_topics(harness):
    harness.start_parser(locate=False, audio_topic="unpublished")
    harness.node.create_publisher(msg.AudioChunk, "microphone", qos.AUDIO_OUT)
    warning = f"no publisher on {harness.namespace}/unpublished; compatible topics:"
    harness.wait_for_diagnostics("audio")
    harness.wait_until(lambda: warning in harness.statuses["audio"].message, warning, 30)


@pytest.mark.parametrize(
    ("parameters", "expected_message"),
    [({"pause": 0.5}, "no setting 'pause' (is it 'pause_s'?)"), ({"pause_s": -1}, "pause_s = -1")],
)
def test_invalid_parameter_is_reported(harness, parameters, expected_message):
    assert harness.start_process("parser", **parameters).wait() == 1
    assert expected_message in harness.read_log() and "Traceback" not in harness.read_log()


def test_second_store_writer_is_rejected(harness, parser_node):
    assert harness.start_process("parser", store=parser_node.store_path).wait() == 1
    assert (
        str(parser_node.store_path) in harness.read_log() and "Traceback" not in harness.read_log()
    )
    assert parser_node.send_text(CUP_SENTENCE).operations


def test_every_setting_has_parameter_description(parser_node):
    names = list(Settings.model_fields)
    response = parser_node.call_service(
        DescribeParameters, "parser/describe_parameters", names=names
    )
    assert [descriptor.description for descriptor in response.descriptors] == [
        field.description for field in Settings.model_fields.values()
    ]


def test_diagnostics_report_stage_durations_and_devices(parser_node):
    parser_node.send_text(CUP_SENTENCE)
    values = parser_node.wait_for_diagnostics("utterances")
    assert values["queue_depth"] == "0" and float(values["parse_s"]) > 0
    assert values["parser_device"].startswith(("cpu", "cuda"))
    assert f"parser on {values['parser_device']}" in parser_node.read_log()
