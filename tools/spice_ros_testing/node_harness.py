"""Run the package's nodes as subprocesses and communicate with them over ROS."""

import os
import signal
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import rclpy
from ament_index_python.packages import get_package_prefix
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState
from rcl_interfaces.srv import SetParametersAtomically
from rclpy.exceptions import InvalidHandle
from rclpy.parameter import Parameter
from rclpy.publisher import Publisher
from rclpy.qos import QoSProfile
from rclpy.signals import SignalHandlerOptions
from sensor_msgs.msg import Image
from std_msgs.msg import Header, String

from spice_ros import msg, srv
from spice_ros.graph.scene_graph import SceneGraph
from spice_ros.graph.update import Update
from spice_ros.ros.conversions.messages import (
    read_graph,
    read_update,
    to_audio_message,
    to_image_message,
)
from spice_ros.ros.utils import qos
from spice_ros.ros.utils.node_runner import ExecutorThread
from spice_ros.speech import SAMPLE_RATE

Result = TypeVar("Result")

DEFAULT_TIMEOUT_S = 120.0
STARTUP_TIMEOUT_S = 1800.0  # Allows for downloading the base models.
_DISCOVERY_DELAY_S = 0.3  # Time for a new or destroyed publisher to reach other participants.
_LOG_TAIL_CHARACTERS = 4000


def restrict_discovery_to_localhost() -> None:
    """Set the environment variables that keep this process and its children off the network.

    Call this before `rclpy.init`, which reads them.
    """
    os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
    if os.environ.get("ROS_DISTRO") == "humble":
        os.environ["ROS_LOCALHOST_ONLY"] = "1"


class NodeHarness:
    """A client node in a unique namespace. Logs and the store are written to `directory`.

    Call `restrict_discovery_to_localhost` first.
    """

    def __init__(self, directory: Path) -> None:
        if not rclpy.ok():
            rclpy.init(args=[], signal_handler_options=SignalHandlerOptions.NO)
        self.directory = directory
        self.namespace = f"/spice_{uuid.uuid4().hex[:8]}"
        self.store_path = directory / "spice_ros" / self.namespace[1:] / "scene_graph.db"
        self.updates: list[Update] = []
        self.update_times_s: list[float] = []  # time.monotonic() at the receipt of each update.
        self.answers: list[msg.Answer] = []
        self.spoken_texts: list[str] = []  # From `spice/say`.
        self.statuses: dict[str, DiagnosticStatus] = {}  # Keyed by the last word of the name.
        self.parser_process: subprocess.Popen[bytes] | None = None
        self.graph_message: msg.SceneGraph | None = None
        self._processes: list[subprocess.Popen[bytes]] = []
        self._publishers: dict[str, Publisher] = {}
        self._clients: dict[str, Any] = {}
        self._image_timer: Any = None
        self._callback_error: BaseException | None = None
        self.node = rclpy.create_node("harness", namespace=self.namespace)
        subscribe = self.node.create_subscription
        subscribe(msg.SceneGraphUpdate, "scene_graph/updates", self._on_update, qos.EVENTS)
        subscribe(msg.Answer, "spice/answer", self._on_answer, qos.EVENTS)
        subscribe(String, "spice/say", self._on_say, qos.EVENTS)
        subscribe(DiagnosticArray, "/diagnostics", self._on_diagnostics, 10)
        self.graph_subscription = subscribe(
            msg.SceneGraph, "scene_graph", self._on_graph, qos.LATCHED
        )
        self._executor_thread = ExecutorThread(self.node, self._on_callback_error)
        self._executor_thread.start()

    def __enter__(self) -> "NodeHarness":
        return self

    def __exit__(self, *_: object) -> None:
        for process in self._processes:
            process.terminate()
            process.wait()
        self._executor_thread.stop()
        self.node.destroy_node()

    def start_process(
        self, executable: str, *arguments: object, env: Mapping[str, str] = {}, **parameters: object
    ) -> subprocess.Popen[bytes]:
        """Start one of the package's executables, as `ros2 run` does."""
        path = Path(get_package_prefix("spice_ros"), "lib", "spice_ros", executable)
        command = [sys.executable, path, *arguments, "--ros-args", "-r", f"__ns:={self.namespace}"]
        for name, value in parameters.items():
            command += ["-p", f"{name}:={value}"]
        with (self.directory / f"{executable}.log").open("ab") as log_file:
            process = subprocess.Popen(
                list(map(str, command)),
                env={**os.environ, "ROS_HOME": str(self.directory), **env},
                stdout=log_file,
                stderr=log_file,
            )
        self._processes.append(process)
        return process

    def start_parser(self, env: Mapping[str, str] = {}, **parameters: object) -> None:
        """Start the parser node and wait until it is active."""
        self.graph_message = None
        self.parser_process = self.start_process("parser", env=env, **parameters)
        self.wait_until(lambda: self.graph_message, "the first graph", STARTUP_TIMEOUT_S)

    def stop_parser(self, signal_number: int = signal.SIGINT) -> int:
        """Send `signal_number` to the parser node and return its exit code."""
        assert self.parser_process
        process, self.parser_process = self.parser_process, None
        process.send_signal(signal_number)
        return process.wait(DEFAULT_TIMEOUT_S)

    def read_log(self, executable: str = "parser") -> str:
        return (self.directory / f"{executable}.log").read_text(errors="replace")

    def wait_until(
        self,
        condition: Callable[[], Result | None],
        description: str,
        timeout_s: float = DEFAULT_TIMEOUT_S,
    ) -> Result:
        """Poll `condition` and return its first truthy result.

        Raises:
            RuntimeError: The parser exited, or a callback of the harness node raised.
            TimeoutError: `timeout_s` elapsed.
        """
        deadline_s = time.monotonic() + timeout_s
        while not (result := condition()):
            if self._callback_error:
                raise RuntimeError("a harness callback failed") from self._callback_error
            if self.parser_process and self.parser_process.poll() is not None:
                raise RuntimeError(
                    f"the parser exited with code {self.parser_process.returncode} "
                    f"while waiting for {description}\n{self._read_log_tail()}"
                )
            if time.monotonic() > deadline_s:
                raise TimeoutError(
                    f"timed out after {timeout_s:.0f} s "
                    f"waiting for {description}\n{self._read_log_tail()}"
                )
            time.sleep(0.005)
        return result

    def wait_for_graph(self) -> SceneGraph:
        """Return the published graph, once it includes the last received update."""
        revision = self.updates[-1].revision if self.updates else 0

        def get_current_message() -> msg.SceneGraph | None:
            message = self.graph_message
            return message if message and message.revision >= revision else None

        return read_graph(self.wait_until(get_current_message, f"the graph of revision {revision}"))

    def wait_for_diagnostics(self, name: str) -> dict[str, str]:
        """Return the values of the next diagnostic status whose name ends with `name`."""
        self.statuses.pop(name, None)
        status = self.wait_until(lambda: self.statuses.get(name), f"the diagnostic status {name}")
        return {item.key: item.value for item in status.values}

    def get_utterance_updates(self) -> list[Update]:
        """Return the received updates whose cause is speech or text."""
        return [update for update in self.updates if update.cause in ("speech", "text")]

    def wait_for_utterances(
        self, count: int = 1, timeout_s: float = DEFAULT_TIMEOUT_S
    ) -> list[Update]:
        """Return all utterance updates, once there are at least `count`."""
        self.wait_until(
            lambda: len(self.get_utterance_updates()) >= count,
            f"the update of utterance {count}",
            timeout_s,
        )
        return self.get_utterance_updates()

    def connect_publisher(
        self, message_type: type, topic: str, profile: QoSProfile = qos.EVENTS
    ) -> Publisher:
        """Return a publisher on `topic`, once it has a subscriber.

        The previous publisher on `topic` is reused if its type and QoS profile are the same, and
        destroyed otherwise.
        """
        publisher = self._publishers.get(topic)
        if publisher and publisher.msg_type is message_type and publisher.qos_profile is profile:
            return publisher
        self.destroy_publisher(topic)
        publisher = self.node.create_publisher(message_type, topic, profile)
        self._publishers[topic] = publisher
        self.wait_until(publisher.get_subscription_count, f"a subscriber to {topic}")
        time.sleep(_DISCOVERY_DELAY_S)
        return publisher

    def destroy_publisher(self, topic: str) -> None:
        if topic in self._publishers:
            self.node.destroy_publisher(self._publishers.pop(topic))
            time.sleep(_DISCOVERY_DELAY_S)

    def send_text(self, text: str) -> Update:
        """Publish `text` on `spice/text` and return the next utterance update.

        Text that states nothing and asks nothing has no update, so pass it to `tell` instead.
        """
        index = len(self.get_utterance_updates())
        self.connect_publisher(String, "spice/text").publish(String(data=text))
        return self.wait_for_utterances(index + 1)[index]

    def tell(self, text: str) -> srv.Tell.Response:
        """Call `spice/tell`, which responds after all earlier utterances and `text` are done."""
        return self.call_service(srv.Tell, "spice/tell", text=text)

    def set_parameters(self, **values: Any) -> Any:
        """Set the parser's parameters atomically, and return the `SetParametersResult`."""
        parameters = [Parameter(name, value=values[name]).to_parameter_msg() for name in values]
        name = "parser/set_parameters_atomically"
        return self.call_service(SetParametersAtomically, name, parameters=parameters).result

    def stream_audio(self, samples: np.ndarray, speed: float = 1.0, chunk_size: int = 160) -> None:
        """Publish float `samples` at `speed` times real time, `chunk_size` samples a message."""
        pcm = (samples * 32768).clip(-32768, 32767).astype(np.int16)
        clock = self.node.get_clock()
        messages = (
            to_audio_message(pcm[start : start + chunk_size], SAMPLE_RATE, clock.now().to_msg())
            for start in range(0, len(pcm), chunk_size)
        )
        publisher = self.connect_publisher(msg.AudioChunk, "audio")
        publish_periodically(publisher, messages, chunk_size / SAMPLE_RATE / speed)

    def start_image_stream(self, image: np.ndarray, rate_hz: float) -> None:
        """Publish the RGB `image` at `rate_hz`, replacing any previous image stream."""
        publisher = self.connect_publisher(Image, "camera/image_raw", qos.FRAMES_RELIABLE)
        message = to_image_message(image, "rgb8", Header(frame_id="camera"))

        def publish_image() -> None:
            message.header.stamp = self.node.get_clock().now().to_msg()
            publisher.publish(message)

        if self._image_timer:
            self.node.destroy_timer(self._image_timer)
        self._image_timer = self.node.create_timer(1 / rate_hz, publish_image)

    def change_state(self, label: str) -> bool:
        """Request the parser's lifecycle transition `label` and return whether it succeeded."""
        transition = Transition(label=label)
        response = self.call_service(ChangeState, "parser/change_state", transition=transition)
        return bool(response.success)

    def call_service(self, service_type: Any, name: str, /, **fields: object) -> Any:
        """Send a request with `fields` to the service `name` and return the response."""
        future = self.send_request(service_type, name, **fields)
        self.wait_until(future.done, f"a response from {name}")
        return future.result()

    def send_request(self, service_type: Any, name: str, /, **fields: object) -> Any:
        """Send a request with `fields` to the service `name` and return the response's future."""
        if name not in self._clients:
            self._clients[name] = self.node.create_client(
                service_type, name, qos_profile=qos.EVENTS
            )
        client = self._clients[name]
        self.wait_until(client.service_is_ready, f"the service {name}")
        return client.call_async(service_type.Request(**fields))

    def _read_log_tail(self) -> str:
        return self.read_log()[-_LOG_TAIL_CHARACTERS:] if self.parser_process else ""

    def _on_callback_error(self, error: BaseException) -> None:
        # InvalidHandle means that another thread destroyed an entity whose callback was pending.
        if not isinstance(error, InvalidHandle):
            self._callback_error = error

    def _on_update(self, message: msg.SceneGraphUpdate) -> None:
        self.update_times_s.append(time.monotonic())
        self.updates.append(read_update(message))

    def _on_answer(self, message: msg.Answer) -> None:
        self.answers.append(message)

    def _on_say(self, message: String) -> None:
        self.spoken_texts.append(message.data)

    def _on_graph(self, message: msg.SceneGraph) -> None:
        self.graph_message = message

    def _on_diagnostics(self, message: DiagnosticArray) -> None:
        for status in message.status:
            if status.name.startswith(f"{self.namespace}/"):
                self.statuses[status.name.rpartition(" ")[2]] = status


@contextmanager
def create_temporary_harness() -> Iterator[NodeHarness]:
    """Restrict discovery to localhost and yield a harness in a temporary directory."""
    restrict_discovery_to_localhost()
    with tempfile.TemporaryDirectory() as directory, NodeHarness(Path(directory)) as harness:
        yield harness


def publish_periodically(publisher: Publisher, messages: Iterable[Any], period_s: float) -> None:
    """Publish each message at the end of its period, as an audio driver does."""
    publish_time_s = time.monotonic()
    for message in messages:
        publish_time_s += period_s
        time.sleep(max(publish_time_s - time.monotonic(), 0.0))
        publisher.publish(message)
