"""Services, the text subscriber and the graph publisher on a real executor, with no model.

Run as a script, this file publishes a burst: Fast DDS does not retransmit within a process.
"""

import subprocess
import sys
import threading
from concurrent.futures import Future
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

pytest.importorskip("spice_ros.msg", reason="needs the built package: run `make test`")

from spice_ros_testing.node_harness import create_temporary_harness
from std_msgs.msg import Int32, String
from std_srvs.srv import Trigger

from spice_ros.errors import SpiceError
from spice_ros.graph.operations import AddNode
from spice_ros.graph.store import Store
from spice_ros.graph.update import Update
from spice_ros.inputs.frame_buffer import FrameBuffer
from spice_ros.ros.graph_publisher import GraphPublisher
from spice_ros.ros.subscribers import ListenState, TextSubscriber
from spice_ros.ros.utils import qos
from spice_ros.ros.utils.entity_stack import EntityStack
from spice_ros.ros.utils.result_service import MAX_PENDING_REQUESTS, ResultService, wait_for_future
from spice_ros.speech.recognizer import Transcript

pytest_plugins = ["node_fixtures"]


def run_on_executor(harness, function):
    task = harness.node.executor.create_task(function)
    harness.wait_until(task.done, "the task", 20)
    return task.result()


@pytest.fixture
def entities(harness):
    stack = EntityStack(harness.node)
    yield stack
    run_on_executor(harness, stack.close)


@pytest.fixture
def pending_futures(harness, entities):
    """The future that each request to the service `slow` waits for."""
    futures = []

    async def wait_for_message(request, response):
        futures.append(Future())
        response.message = await wait_for_future(harness.node, futures[-1])

    ResultService(entities, Trigger, "slow", wait_for_message)
    return futures


def wait_for_responses(harness, requests):
    harness.wait_until(lambda: all(request.done() for request in requests), "the responses", 20)
    return [(request.result().success, request.result().message) for request in requests]


def test_result_service_does_not_block_subscriptions(harness, pending_futures):
    requests = [harness.send_request(Trigger, "slow") for _ in range(2)]
    harness.wait_until(lambda: len(pending_futures) == 2, "both requests", 20)
    harness.connect_publisher(String, "spice/say").publish(String(data="received"))
    assert harness.wait_until(lambda: harness.spoken_texts, "the message", 20) == ["received"]
    assert not any(request.done() for request in requests)
    pending_futures[1].set_exception(SpiceError("invalid"))
    pending_futures[0].set_result("done")
    assert wait_for_responses(harness, requests) == [(True, "done"), (False, "invalid")]


def test_result_service_limits_pending_requests_and_responds_after_close(
    harness, entities, pending_futures
):
    requests = [harness.send_request(Trigger, "slow") for _ in range(MAX_PENDING_REQUESTS)]
    assert "limit" in harness.call_service(Trigger, "slow").message
    run_on_executor(harness, entities.close)
    assert "not active" in harness.call_service(Trigger, "slow").message
    for future in pending_futures:
        future.cancel()
    ((success, message),) = set(wait_for_responses(harness, requests))
    assert not success and "deactivated" in message
    harness.wait_until(
        lambda: all(service.srv_name != "slow" for service in harness.node.services),
        "the destruction of the service",
        20,
    )


@pytest.fixture
def text_input(entities):
    events, listen_state = [], ListenState()
    worker = Mock(submit_event=events.append)
    subscriber = TextSubscriber(entities, "text", FrameBuffer(), worker, listen_state)
    return SimpleNamespace(subscriber=subscriber, events=events, listen_state=listen_state)


def test_text_subscriber_receives_or_counts_every_message_of_burst(harness, text_input):
    message_count, resume_event = 6000, threading.Event()
    harness.node.executor.create_task(resume_event.wait)  # Blocks the executor during the burst.
    command = [sys.executable, __file__, f"{harness.namespace}/text", str(message_count)]

    def is_complete():
        lost_count = text_input.subscriber.collect_status().values["lost"]
        return len(text_input.events) + lost_count == message_count

    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as publisher:
        try:
            publisher.stdout.readline()
        finally:
            resume_event.set()
        harness.wait_until(is_complete, "all messages", 30)
    indices = [int(event.utterance.content) for event in text_input.events]
    assert indices == sorted(indices) and indices[-1] == message_count - 1


def test_text_subscriber_rejects_oversized_text_before_queueing(harness, text_input, caplog):
    publisher = harness.connect_publisher(String, "text")
    for text in ("a" * 10_000_000, "short"):
        publisher.publish(String(data=text))
    (event,) = harness.wait_until(lambda: text_input.events, "the short text", 30)
    assert event.utterance.content == "short"
    assert text_input.subscriber.collect_status().values["rejected"] == 1
    assert "10000000 characters; the limit is 4000" in caplog.text


def test_text_subscriber_submits_final_live_speech_as_speech_unless_muted(text_input):
    for final, is_enabled in (("", True), ("The mug is red.", True), ("I am speaking.", False)):
        text_input.listen_state.is_enabled = is_enabled
        text_input.subscriber._on_text(SimpleNamespace(incremental="the red", final=final))
    assert [event.utterance.content for event in text_input.events] == [
        Transcript("The mug is red.")
    ]


def test_text_subscriber_warns_of_other_type_only(harness, entities):
    harness.node.create_publisher(Int32, "numbers", qos.EVENTS)
    idle, mismatched = (
        TextSubscriber(entities, topic, FrameBuffer(), Mock(), ListenState())
        for topic in ("text", "numbers")
    )
    warning = harness.wait_until(lambda: mismatched.collect_status().warning, "the warning", 20)
    assert "numbers has type std_msgs/msg/Int32; expected std_msgs/msg/String" in warning
    assert not idle.collect_status().warning


def test_graph_publisher_delays_graph_until_due_erase_or_close(harness, entities, monkeypatch):
    clock = Mock(monotonic=lambda: now_s)
    monkeypatch.setattr("spice_ros.ros.graph_publisher.time", clock)
    now_s, store = 0.0, Store()

    def commit_and_get_revision(cause):
        store.commit(Update(cause, (AddNode(store.graph.next_id, "cup"),)))
        harness.call_service(Trigger, "synchronize")
        return harness.graph_message.revision

    def wait_for_revision(revision):
        harness.wait_until(lambda: harness.graph_message.revision == revision, "the graph", 20)
        assert len(harness.graph_message.nodes) == revision

    ResultService(entities, Trigger, "synchronize", lambda *_: None)
    GraphPublisher(entities, store, Mock()).advertise_graph()
    harness.wait_for_graph()
    assert [commit_and_get_revision("apply") for _ in range(3)] == [0, 0, 0]
    now_s = 1.0
    wait_for_revision(3)
    commit_and_get_revision("erase")
    wait_for_revision(4)
    assert commit_and_get_revision("apply") == 4
    run_on_executor(harness, entities.close)
    wait_for_revision(5)


def publish_burst(topic, message_count):
    with create_temporary_harness() as harness:
        publisher = harness.connect_publisher(String, topic)
        for index in range(message_count):
            publisher.publish(String(data=str(index)))
        print("published", flush=True)
        sys.stdin.read()


if __name__ == "__main__":
    publish_burst(sys.argv[1], int(sys.argv[2]))
