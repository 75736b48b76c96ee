"""The components of the parser node that exist while it is active."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Protocol

from rclpy.publisher import Publisher
from std_srvs.srv import SetBool

from spice_ros.errors import SpiceError
from spice_ros.graph.edit_socket import serve_edits
from spice_ros.inputs.frame_buffer import FrameBuffer
from spice_ros.pipeline import Pipeline
from spice_ros.pipeline.inference_worker import InferenceWorker
from spice_ros.ros.diagnostics.monitors import Status
from spice_ros.ros.diagnostics.publisher import DiagnosticsPublisher
from spice_ros.ros.dialogue import DialogueInterface
from spice_ros.ros.graph_publisher import GraphPublisher
from spice_ros.ros.graph_services import GraphServices
from spice_ros.ros.subscribers import AudioSubscriber, CameraSubscriber, ListenState, TextSubscriber
from spice_ros.ros.utils.entity_stack import EntityStack
from spice_ros.ros.utils.result_service import Result, ResultService, wait_for_future


class Feature(Protocol):
    """An optional component of the parser node, constructed when the node is configured."""

    def attach(self, session: "Session") -> None:
        """Connect the feature to the node. This is called at each activation.

        To store an update, call `session.pipeline.store.commit` from any thread; the node
        publishes it. To observe all updates, pass the result of `store.add_listener` to
        `session.entities.callback`. A feature's threads must stop committing at deactivation.

        Args:
            session: The active session. See `Session` for the attributes that a feature may use.

        Raises:
            SpiceError: The feature cannot start. The activation fails with this message.
        """


class Session:
    """The inference worker, topics and services of one activation of the parser node.

    Attributes:
        entities: Creates ROS entities and registers cleanup callbacks. Closing it, which the node
            does at deactivation, ends the session.
        pipeline: The pipeline, with its `store`, `settings` and `dialogue_state`.
        frames: The recent camera frames.
        worker: The inference worker. Its `utterance_callbacks` receive `(update, frame)` on its
            thread after each utterance is committed, so slow work needs a separate thread.
        diagnostics: Its `add_source` adds a status to `/diagnostics`.
    """

    def __init__(self, entities: EntityStack, pipeline: Pipeline, updates: Publisher) -> None:
        self.entities, self.pipeline = entities, pipeline
        self.frames = FrameBuffer()
        # Created first and so closed last, after every thread that commits has stopped.
        self._graph_publisher = GraphPublisher(entities, pipeline.store, updates)
        self._dialogue = DialogueInterface(entities, pipeline, self.frames)
        self.worker = InferenceWorker(pipeline)
        entities.callback(self.worker.stop)
        self._background_pool = ThreadPoolExecutor(1, "background")
        entities.callback(self._background_pool.shutdown, wait=False, cancel_futures=True)
        self._audio: AudioSubscriber | None = None
        self._store_status = Status({})
        self.diagnostics = DiagnosticsPublisher(entities)
        self.diagnostics.add_source("utterances", self._collect_worker_status)
        self.diagnostics.add_source("store", self._collect_store_status)

    def start(self, features: Sequence[Feature], listen_state: ListenState) -> None:
        """Subscribe to the inputs, attach `features`, accept edits and publish the first graph."""
        entities, settings = self.entities, self.pipeline.settings
        frames, worker = self.frames, self.worker
        GraphServices(entities, self.pipeline.store, settings.allow_erase).advertise_services()
        self._dialogue.attach_worker(worker)
        ResultService(entities, SetBool, "spice/listen", partial(self._on_listen, listen_state))
        if settings.audio_topic:
            is_enabled = listen_state.is_enabled
            self._audio = AudioSubscriber(entities, settings, frames, worker, is_enabled)
            self.diagnostics.add_source("audio", self._audio.collect_status)
        if settings.image_topic:
            camera = CameraSubscriber(entities, settings.image_topic, frames)
            self.diagnostics.add_source("camera", camera.collect_status)
        if settings.text_topic:
            text = TextSubscriber(entities, settings.text_topic, frames, worker, listen_state)
            self.diagnostics.add_source("text", text.collect_status)
        for feature in features:
            feature.attach(self)
        entities.enter_context(serve_edits(self.pipeline.store))
        self._graph_publisher.advertise_graph()

    async def run_in_background(self, function: Callable[[], Result]) -> Result:
        """Run a slow, read-only call of a `ResultService` handler outside the executor thread.

        Args:
            function: The call. Calls run one at a time, independently of the utterance queue.

        Returns:
            The result of `function`, whose exception is raised instead if it fails.

        Raises:
            SpiceError: The session ended before `function` started.
        """
        return await wait_for_future(self.entities.node, self._background_pool.submit(function))

    def join_threads(self) -> None:
        """Wait for the calls in progress, after `entities` is closed."""
        self.worker.join()
        self._background_pool.shutdown()

    def _on_listen(
        self, state: ListenState, request: SetBool.Request, response: SetBool.Response
    ) -> None:
        if self._audio:
            self._audio.set_enabled(request.data)
        state.is_enabled = request.data
        response.message = "listening" if request.data else "not listening"

    def _collect_store_status(self) -> Status:
        """Repeat the previous status while the store is locked, so the executor never waits."""
        store = self.pipeline.store
        if store.lock.acquire(blocking=False):
            try:
                error = store.check_file()
            except SpiceError as check_error:
                error = str(check_error)
            finally:
                store.lock.release()
            values: dict[str, object] = {"path": store.path, "revision": store.revision}
            self._store_status = Status(values, error, is_fatal=bool(error))
        return self._store_status

    def _collect_worker_status(self) -> Status:
        statistics, settings = self.worker.get_statistics(), self.pipeline.settings
        values: dict[str, object] = {"queue_depth": statistics.queue_depth, **statistics.counts}
        for stage, duration_s in statistics.stage_durations_s.items():
            values[f"{stage}_s"] = f"{duration_s:.3f}"
        for model_name, device in self.pipeline.models.devices.items():
            values[f"{model_name.replace(' ', '_')}_device"] = device
        values["mode"], warning = settings.effective_mode, ""
        if settings.mode == "addressed" and not settings.wake_phrase:
            warning = "mode is addressed but wake_phrase is empty, so no speech can write"
        return Status(values, warning, statistics.recent_error)
