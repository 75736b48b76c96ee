"""The `locate` feature: object detection for the nodes that an utterance mentions."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from sensor_msgs.msg import Image

from spice_ros.errors import SpiceError
from spice_ros.graph.operations import Pose
from spice_ros.graph.update import Update
from spice_ros.grounding.annotation import annotate_image
from spice_ros.grounding.location_updates import CameraView, locate_mentioned_nodes
from spice_ros.inputs.frame_buffer import CameraFrame
from spice_ros.navigation import build_pose_operations
from spice_ros.ros.conversions.messages import to_image_message, to_nanoseconds
from spice_ros.ros.diagnostics.monitors import LogThrottle, Status
from spice_ros.ros.features.depth import DepthProjector
from spice_ros.ros.session import Session
from spice_ros.ros.utils import qos

if TYPE_CHECKING:
    from spice_ros.grounding.detector import Detector

_MAX_QUEUE_DEPTH = 8  # Each entry holds a camera frame.
_LOAD_JOIN_TIMEOUT_S = 0.3  # Loading the detector, which may download it, cannot be interrupted.

_logger = logging.getLogger(__name__)


class _CancelledError(BaseException):
    """The session has ended. As a `BaseException`, it passes through `except Exception`."""


class _Job(NamedTuple):
    update: Update
    frame: CameraFrame
    room_id: int | None  # The current room after the utterance.
    pose: Pose | None  # The robot's pose when `frame` was received.


class LocatingFeature:
    """Store the locations of mentioned nodes, and publish annotated images."""

    def attach(self, session: Session) -> None:
        entities, settings = session.entities, session.pipeline.settings
        self._store = session.pipeline.store
        self._publisher = entities.create_publisher(Image, "spice/annotated", qos.FRAMES_RELIABLE)
        self._projector: DepthProjector | None = None
        if settings.depth_topic:
            self._projector = DepthProjector(entities, settings, session.frames)
            session.diagnostics.add_source("depth", self._projector.collect_status)
        worker = _GroundingWorker(session, self._locate_nodes)
        entities.callback(worker.stop)
        session.worker.utterance_callbacks.append(worker.submit_job)
        session.diagnostics.add_source("locating", worker.collect_status)

    def _locate_nodes(self, detector: "Detector", job: _Job) -> int:
        """Commit the locations of the nodes in `update.mentioned`; return the detection count."""
        update, frame, room_id, pose = job
        header, image = frame.message.header, frame.decode_image()
        estimator = self._projector.create_estimator(frame, image) if self._projector else None
        view = CameraView(
            image,
            to_nanoseconds(header.stamp),
            header.frame_id,
            estimator,
            room_id,
            lambda graph, node_ids: build_pose_operations(graph, pose, None, node_ids),
        )
        nodes = locate_mentioned_nodes(detector, self._store, update, view).nodes
        if self._publisher.get_subscription_count():
            self._publisher.publish(to_image_message(annotate_image(image, nodes), "rgb8", header))
        return sum(node.location is not None for node in nodes)


class _GroundingWorker:
    """A thread that calls `locate_nodes` for each queued utterance while the parser is idle.

    It loads the detector at the first camera frame, and releases it when the session ends.
    """

    def __init__(self, session: Session, locate_nodes: Callable[["Detector", _Job], int]) -> None:
        self._session, self._locate_nodes = session, locate_nodes
        self._detector: Detector | None = None
        self._queue: deque[_Job] = deque(maxlen=_MAX_QUEUE_DEPTH)
        self._wake_event, self._stop_event = threading.Event(), threading.Event()
        self._values: dict[str, object] = {"device": "not loaded", "last_s": ""}
        self._counts = dict.fromkeys(("looked", "found", "dropped"), 0)  # Diagnostics keys.
        self._last_error, self._throttle = "", LogThrottle()
        self._thread = threading.Thread(target=self._run_loop, name="locating", daemon=True)
        self._thread.start()

    def submit_job(self, update: Update, frame: CameraFrame | None) -> None:
        if frame and update.mentioned:
            if len(self._queue) == _MAX_QUEUE_DEPTH:
                self._counts["dropped"] += 1
            pipeline = self._session.pipeline
            pose = pipeline.pose_history.find_pose(frame.time.receive_time_s)
            self._queue.append(_Job(update, frame, pipeline.dialogue_state.room_id, pose))
            self._wake_event.set()

    def collect_status(self) -> Status:
        values = {**self._values, **self._counts, "queue_depth": len(self._queue)}
        return Status(values, last_error=self._last_error)

    def stop(self) -> None:
        """Cancel detection at the next model layer. Nothing is committed after this returns."""
        self._stop_event.set()
        self._wake_event.set()
        self._thread.join(None if self._detector else _LOAD_JOIN_TIMEOUT_S)

    def _run_loop(self) -> None:
        with suppress(_CancelledError):
            while not self._session.frames:
                self._sleep_or_cancel(0.1)
            self._process_job(None)
            while self._wake_event.wait():
                self._wake_event.clear()
                self._sleep_or_cancel(0)
                while self._queue:
                    self._process_job(self._queue.popleft())
        self._detector = None

    def _process_job(self, job: _Job | None) -> None:
        """Load the detector if necessary, and run `job` unless it is None."""
        try:
            self._wait_until_parser_idle()
            self._detector = self._detector or self._load_detector()
            if job:
                start_s = time.perf_counter()
                self._counts["found"] += self._locate_nodes(self._detector, job)
                self._counts["looked"] += 1
                self._values["last_s"] = f"{time.perf_counter() - start_s:.3f}"
            self._last_error = ""
        except Exception as error:
            self._sleep_or_cancel(0)  # Errors are expected while the session closes.
            self._last_error = f"object detection failed: {error}"
            if self._throttle.should_log(self._last_error):
                _logger.error(self._last_error, exc_info=not isinstance(error, SpiceError))

    def _load_detector(self) -> "Detector":
        from spice_ros.grounding.detector import Detector

        detector = Detector(self._session.pipeline.settings.device, self._wait_until_parser_idle)
        self._sleep_or_cancel(0)
        self._values["device"] = detector.device
        _logger.info("detector on %s", detector.device)
        return detector

    def _wait_until_parser_idle(self) -> None:
        """Yield the CPU to the parser. The detector calls this before each linear layer."""
        self._sleep_or_cancel(0)
        while self._session.worker.is_busy:
            self._sleep_or_cancel(0.02)

    def _sleep_or_cancel(self, duration_s: float) -> None:
        if self._stop_event.wait(duration_s):
            raise _CancelledError
