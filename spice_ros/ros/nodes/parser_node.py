"""`ros2 run spice_ros parser`: the lifecycle node.

`configure` opens the store and loads the models, and `cleanup` releases them. `activate` starts a
`Session`, and `deactivate` ends it.
"""

import ctypes
import gc
import logging
import sys
import traceback
from collections.abc import Callable

from rcl_interfaces.msg import SetParametersResult
from rclpy.exceptions import NameValidationException
from rclpy.lifecycle import LifecycleNode, LifecycleState, TransitionCallbackReturn
from rclpy.parameter import Parameter

from spice_ros.errors import SpiceError
from spice_ros.graph.store import Store, get_default_store_path
from spice_ros.msg import SceneGraphUpdate
from spice_ros.pipeline import Pipeline
from spice_ros.ros.features.poses import PoseFeature
from spice_ros.ros.session import Feature, Session
from spice_ros.ros.subscribers import ListenState
from spice_ros.ros.utils import qos
from spice_ros.ros.utils.bond import create_bond
from spice_ros.ros.utils.entity_stack import EntityStack
from spice_ros.ros.utils.node_runner import run_node
from spice_ros.ros.utils.parameters import declare_settings, read_settings
from spice_ros.settings import DYNAMIC_SETTINGS, Settings

_logger = logging.getLogger(__name__)


def _create_features(settings: Settings) -> list[Feature]:
    """Construct the pose feature, and the optional features that `settings` enables."""
    features: list[Feature] = [PoseFeature()]
    if settings.locate:
        from spice_ros.ros.features.locating import LocatingFeature

        features.append(LocatingFeature())
    if settings.intent:
        from spice_ros.ros.features.intent import IntentFeature

        features.append(IntentFeature(settings))
    return features


class ParserNode(LifecycleNode):
    def __init__(self) -> None:
        super().__init__("parser")
        declare_settings(self)
        self.add_on_set_parameters_callback(self._on_set_parameters)
        self._store: Store | None = None
        self._pipeline: Pipeline | None = None
        self._features: list[Feature] = []
        self._session: Session | None = None
        self._entities = EntityStack(self)
        self._listen_state = ListenState()
        # This publisher outlives the sessions, so subscribers are matched before the first update.
        self._updates = self.create_publisher(SceneGraphUpdate, "scene_graph/updates", qos.EVENTS)
        if read_settings(self).autostart:
            self._autostart_guard = self.create_guard_condition(self._on_autostart)
            self._autostart_guard.trigger()

    def on_configure(self, state: LifecycleState) -> TransitionCallbackReturn:
        return self._run_transition(self._load_pipeline, self._unload_pipeline)

    def on_activate(self, state: LifecycleState) -> TransitionCallbackReturn:
        return self._run_transition(self._start_session, self._stop_session)

    def on_deactivate(self, state: LifecycleState) -> TransitionCallbackReturn:
        self._stop_session()
        return TransitionCallbackReturn.SUCCESS

    def on_cleanup(self, state: LifecycleState) -> TransitionCallbackReturn:
        self._stop_session()
        self._unload_pipeline()
        return TransitionCallbackReturn.SUCCESS

    on_shutdown = on_error = on_cleanup

    def destroy_node(self) -> None:
        """Close the store between commits, without waiting for the parser's inference."""
        self._entities.close()
        if self._store:
            self._store.close()
        super().destroy_node()

    def _on_autostart(self) -> None:
        for transition in (self.trigger_configure, self.trigger_activate):
            if transition() != TransitionCallbackReturn.SUCCESS:
                raise SpiceError("the parser could not start")

    def _run_transition(
        self, action: Callable[[], None], rollback: Callable[[], None]
    ) -> TransitionCallbackReturn:
        """Run `action`. On an exception, which rclpy would discard, log it and run `rollback`."""
        try:
            action()
        except Exception as error:
            is_user_error = isinstance(error, SpiceError | NameValidationException)
            _logger.error(str(error) if is_user_error else traceback.format_exc())
            rollback()
            return TransitionCallbackReturn.FAILURE
        return TransitionCallbackReturn.SUCCESS

    def _load_pipeline(self) -> None:
        settings = read_settings(self)
        self._store = Store(settings.store or get_default_store_path(self.get_namespace()))
        _logger.info(f"store {self._store.path}, revision {self._store.revision}; loading models")
        self._pipeline = Pipeline(self._store, settings)
        self._pipeline.models.warm_up()
        self._features = _create_features(settings)
        devices = self._pipeline.models.devices.items()
        _logger.info(", ".join(f"{name} on {device}" for name, device in devices))

    def _unload_pipeline(self) -> None:
        if self._store:
            self._store.close()
        self._store, self._pipeline, self._features = None, None, []
        gc.unfreeze()
        gc.collect()
        if torch := sys.modules.get("torch"):
            torch.cuda.empty_cache()
        ctypes.CDLL(None).malloc_trim(0)  # Return the freed model memory from glibc to the OS.

    def _start_session(self) -> None:
        assert self._pipeline
        self._session = Session(self._entities, self._pipeline, self._updates)
        self._session.start(self._features, self._listen_state)
        create_bond(self._entities)
        gc.freeze()  # A full garbage collection of the libraries' objects would delay an utterance.
        _logger.info("listening")

    def _stop_session(self) -> None:
        self._entities.close()
        if self._session:
            self._session.join_threads()
        self._session = None

    def _on_set_parameters(self, parameters: list[Parameter]) -> SetParametersResult:
        changes = {parameter.name: parameter.value for parameter in parameters}
        try:
            settings = read_settings(self, **changes)
        except SpiceError as error:
            return SetParametersResult(successful=False, reason=str(error))
        if self._pipeline:
            current = dict(self._pipeline.settings)
            for name, value in settings:
                if value != current[name] and name not in DYNAMIC_SETTINGS:
                    reason = (
                        f"{name} changes only while the node is unconfigured: deactivate and clean "
                        f"up. At run time, only {', '.join(DYNAMIC_SETTINGS)} change"
                    )
                    return SetParametersResult(successful=False, reason=reason)
            self._pipeline.settings = settings
        return SetParametersResult(successful=True)


def main() -> None:
    run_node(ParserNode)
