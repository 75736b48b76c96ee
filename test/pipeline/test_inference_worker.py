"""Queueing and speculative processing, against a stub pipeline that records its calls."""

import threading
import time
from types import SimpleNamespace

import pytest

from spice_ros.errors import SpiceError
from spice_ros.graph.update import Update
from spice_ros.inputs.utterance_assembler import UtteranceEvent
from spice_ros.inputs.utterance_input import UtteranceInput
from spice_ros.pipeline.inference_worker import InferenceWorker

TIMEOUT_S = 10


class StubPipeline:
    settings = SimpleNamespace(queue_size=3)

    def __init__(self):
        self.calls, self.times_s = [], []
        self.unblock = threading.Event()

    def see(self, image):
        if image == "corrupt":
            raise SpiceError("cannot decode")
        if image:
            self.calls.append(f"see {image}")
        return image

    def propose(self, content, picture, time_s):
        self.calls.append(f"propose {content}")
        self.times_s.append(time_s)
        if content == "failing":
            raise RuntimeError("out of memory")
        if content == "blocking":
            assert self.unblock.wait(TIMEOUT_S)
        return SimpleNamespace(transcript=content, stage_durations_s={"parse": 0.5})

    def commit(self, proposal):
        self.calls.append(f"commit {proposal.transcript}")
        return Update("text", transcript=proposal.transcript)

    def wait_for_call(self, call):
        deadline_s = time.monotonic() + TIMEOUT_S
        while call not in self.calls:
            assert time.monotonic() < deadline_s, self.calls
            time.sleep(0.001)


@pytest.fixture
def pipeline():
    return StubPipeline()


@pytest.fixture
def worker(pipeline):
    worker = InferenceWorker(pipeline)
    yield worker
    worker.stop()
    worker.join()


def make_event(state, content="", image=None, candidate_id=None, start_time_s=0.0):
    return UtteranceEvent(state, UtteranceInput(content, image, start_time_s), candidate_id)


def test_worker_reuses_only_the_confirmed_candidate(pipeline, worker):
    worker.submit_event(make_event("speaking", image="photo"))
    pipeline.wait_for_call("see photo")
    for candidate_id, content in enumerate(("partial", "complete")):
        worker.submit_event(make_event("paused", content, "photo", candidate_id))
        pipeline.wait_for_call(f"propose {content}")
    worker.submit_event(make_event("ended", "complete", "photo", 1))
    pipeline.wait_for_call("commit complete")
    assert pipeline.calls == ["see photo", "propose partial", "propose complete", "commit complete"]


def test_worker_discards_a_candidate_that_is_not_confirmed(pipeline, worker):
    worker.submit_event(make_event("paused", "partial", candidate_id=1))
    pipeline.wait_for_call("propose partial")
    worker.submit_event(make_event("ended", "complete"))
    pipeline.wait_for_call("commit complete")
    assert pipeline.calls == ["propose partial", "propose complete", "commit complete"]


def test_worker_continues_after_exceptions(pipeline, worker):
    worker.utterance_callbacks.append(lambda update, frame: 1 / 0)
    worker.submit_event(make_event("paused", "failing", candidate_id=1))
    pipeline.wait_for_call("propose failing")
    worker.submit_event(make_event("ended", "failing", candidate_id=1))
    worker.submit_event(make_event("ended", "first", "corrupt"))
    worker.submit_event(make_event("ended", "second"))
    pipeline.wait_for_call("commit second")
    worker.stop()
    worker.join()
    statistics = worker.get_statistics()
    assert (statistics.counts["failed"], statistics.counts["parsed"]) == (1, 2)
    assert statistics.stage_durations_s == {"parse": 0.5}
    assert statistics.recent_error == "an utterance callback failed: division by zero"


def test_worker_passes_the_first_word_time_after_a_backlog(pipeline, worker):
    for text, start_time_s in (("first", 5.0), ("second", 65.0)):
        worker.submit_event(make_event("ended", text, start_time_s=start_time_s))
    pipeline.wait_for_call("commit second")
    assert pipeline.times_s == [5.0, 65.0]


def test_worker_drops_utterances_beyond_queue_size_and_commits_nothing_after_stop(pipeline, worker):
    worker.submit_event(make_event("ended", "blocking"))
    pipeline.wait_for_call("propose blocking")
    for _ in range(4):
        worker.submit_event(make_event("ended", "queued"))
    statistics = worker.get_statistics()
    assert (statistics.queue_depth, statistics.counts["dropped"]) == (3, 1)
    assert "queue_size=3" in statistics.recent_error
    worker.stop()
    pipeline.unblock.set()
    worker.join()
    assert pipeline.calls == ["propose blocking"]
