"""The thread that runs the pipeline, so that the node's executor never blocks on a model."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import NamedTuple

from spice_ros.errors import SpiceError
from spice_ros.graph.update import Update
from spice_ros.inputs.frame_buffer import CameraFrame
from spice_ros.inputs.utterance_assembler import UtteranceEvent
from spice_ros.inputs.utterance_input import ImageInput
from spice_ros.pipeline import Picture, Pipeline, Proposal

_ERROR_RETENTION_S = 10.0
_STOPPED_MESSAGE = "the node is no longer active"
_log = logging.getLogger(__name__)


class WorkerStatistics(NamedTuple):
    queue_depth: int
    counts: dict[str, int]
    stage_durations_s: dict[str, float]  # Of the last committed utterance.
    recent_error: str  # Empty if there was none in the last `_ERROR_RETENTION_S`.


class _Job(NamedTuple):
    run: Callable[[], Update | None]
    future: Future[Update | None]


class InferenceWorker:
    """Commits final utterances in order. When idle, it processes the current one speculatively."""

    def __init__(self, pipeline: Pipeline) -> None:
        self.utterance_callbacks: list[Callable[[Update, CameraFrame | None], None]] = []
        self._pipeline = pipeline
        self._queue: deque[_Job] = deque()
        self._speculative_event: UtteranceEvent | None = None
        self._condition, self._commit_lock = threading.Condition(), threading.Lock()
        self._is_stopping = self._is_processing = False
        # Single-entry caches of the speculative work, by camera frame and by candidate id.
        self._pictures: dict[ImageInput, Picture | None] = {}
        self._proposals: dict[int | None, Proposal | None] = {}
        self._counts = dict.fromkeys(("parsed", "with_frame", "ignored", "failed", "dropped"), 0)
        self._stage_durations_s: dict[str, float] = {}
        self._error, self._error_time_s = "", 0.0
        self._thread = threading.Thread(target=self._run_loop, name="worker", daemon=True)
        self._thread.start()

    @property
    def is_busy(self) -> bool:
        """Whether an event is queued or in progress. Background work then yields the CPU."""
        return bool(self._is_processing or self._queue or self._speculative_event)

    def submit_event(self, event: UtteranceEvent) -> Future[Update | None] | None:
        """Queue a final utterance or a speculative event. It supersedes a pending speculation.

        Returns:
            For a final utterance, the future of its update, which is None if it is ignored.
        """
        with self._condition:
            self._speculative_event = None
            if event.state == "ended":
                return self._submit_job(partial(self._commit_utterance, event))
            self._speculative_event = event
            self._condition.notify()
        return None

    def submit_call(self, function: Callable[[], Update]) -> Future[Update | None]:
        """Commit with `function` on the worker thread, in order with the utterances."""

        def run_call() -> Update:
            return self._run_callbacks(self._commit_unless_stopped(function), None)

        return self._submit_job(run_call)

    def get_statistics(self) -> WorkerStatistics:
        error = self._error if time.monotonic() - self._error_time_s < _ERROR_RETENTION_S else ""
        return WorkerStatistics(len(self._queue), {**self._counts}, self._stage_durations_s, error)

    def stop(self) -> None:
        """Discard the queue, and wait for a commit in progress. No commit follows this call."""
        with self._commit_lock, self._condition:
            if self._queue:
                _log.warning("stopped with %d utterances not parsed", len(self._queue))
            while self._queue:
                self._queue.pop().future.set_exception(SpiceError(_STOPPED_MESSAGE))
            self._is_stopping = True
            self._condition.notify()

    def join(self) -> None:
        self._thread.join()

    def _submit_job(self, run: Callable[[], Update | None]) -> Future[Update | None]:
        job, limit = _Job(run, Future()), self._pipeline.settings.queue_size
        with self._condition:
            if self._is_stopping:
                job.future.set_exception(SpiceError(_STOPPED_MESSAGE))
            elif len(self._queue) >= limit:
                self._counts["dropped"] += 1
                message = f"dropped an utterance: the queue is full (queue_size={limit})"
                self._report_error(message)
                job.future.set_exception(SpiceError(message))
            else:
                self._queue.append(job)
                self._condition.notify()
        return job.future

    def _run_loop(self) -> None:
        while job := self._wait_for_job():
            try:
                job.future.set_result(job.run())
            except Exception as error:
                job.future.set_exception(error)

    def _wait_for_job(self) -> _Job | None:
        """Return the next job, final utterances first, or None after `stop`."""
        with self._condition:
            self._is_processing = False
            self._condition.wait_for(lambda: self._is_stopping or self.is_busy)
            if self._is_stopping:
                return None
            self._is_processing = True
            if self._queue:
                return self._queue.popleft()
            event, self._speculative_event = self._speculative_event, None
            assert event
            return _Job(partial(self._speculate, event), Future())

    def _speculate(self, event: UtteranceEvent) -> None:
        """An error is not reported, since it recurs in the final event."""
        self._propose_update(event)

    def _commit_utterance(self, event: UtteranceEvent) -> Update | None:
        try:
            if (proposal := self._propose_update(event)) is None:
                self._counts["ignored"] += 1
                return None
            update = self._commit_unless_stopped(partial(self._pipeline.commit, proposal))
        except Exception as error:
            self._counts["failed"] += 1
            self._report_error(f"failed to process an utterance: {error}", error)
            raise
        frame = event.utterance.image if isinstance(event.utterance.image, CameraFrame) else None
        self._stage_durations_s = proposal.stage_durations_s
        self._counts["parsed"] += 1
        if frame:
            self._counts["with_frame"] += 1
        return self._run_callbacks(update, frame)

    def _commit_unless_stopped(self, commit: Callable[[], Update]) -> Update:
        with self._commit_lock:
            if self._is_stopping:
                raise SpiceError(_STOPPED_MESSAGE)
            return commit()

    def _run_callbacks(self, update: Update, frame: CameraFrame | None) -> Update:
        for callback in self.utterance_callbacks:
            try:
                callback(update, frame)
            except Exception as error:
                self._report_error(f"an utterance callback failed: {error}", error)
        return update

    def _propose_update(self, event: UtteranceEvent) -> Proposal | None:
        if event.candidate_id in self._proposals:
            return self._proposals.pop(event.candidate_id)
        content, frame, start_time_s = event.utterance
        picture = self._encode_frame(frame)
        if event.state == "speaking":
            return None
        proposal = self._pipeline.propose(content, picture, start_time_s)
        if event.state == "paused":
            self._proposals = {event.candidate_id: proposal}
        return proposal

    def _encode_frame(self, frame: ImageInput) -> Picture | None:
        if frame not in self._pictures:
            try:
                self._pictures = {frame: self._pipeline.see(frame)}
            except SpiceError as error:
                _log.warning("dropped a frame: %s", error)
                self._pictures = {frame: None}
        return self._pictures[frame]

    def _report_error(self, message: str, error: Exception | None = None) -> None:
        """Log `message`, with a traceback if `error` is unexpected, unless it is a repetition."""
        is_repeated = message == self.get_statistics().recent_error
        if not (self._is_stopping or is_repeated):
            self._error, self._error_time_s = message, time.monotonic()
            _log.error(message, exc_info=None if isinstance(error, SpiceError) else error)
