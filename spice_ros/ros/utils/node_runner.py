"""Start-up, spinning and shutdown of the package's nodes."""

import logging
import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable
from queue import SimpleQueue
from typing import NoReturn

import rclpy
from rclpy.exceptions import ParameterException
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions

from spice_ros.errors import SpiceError

_SHUTDOWN_TIMEOUT_S = 0.5  # Maximum wait for the running callback after SIGINT or SIGTERM.


class ExecutorThread(threading.Thread):
    """Spin `node` until stopped, and pass each exception of a callback to `on_error`."""

    def __init__(self, node: Node, on_error: Callable[[BaseException], None]) -> None:
        super().__init__(name="executor", daemon=True)
        self._on_error = on_error
        self._is_stop_requested = False
        self._executor = SingleThreadedExecutor(context=node.context)
        self._executor.add_node(node)

    def run(self) -> None:
        while not self._is_stop_requested:
            try:
                self._executor.spin_once()
            except (Exception, SystemExit) as error:
                if not self._is_stop_requested:
                    self._on_error(error)

    def request_stop(self) -> None:
        self._is_stop_requested = True
        # `spin_once` returns only after it runs a callback or task; `wake` is not sufficient.
        self._executor.create_task(lambda: None)

    def stop(self, timeout_s: float | None = None) -> None:
        """Request a stop, and wait at most `timeout_s` for the running callback."""
        self.request_stop()
        self.join(timeout_s)


class _RosLogHandler(logging.Handler):
    """Forward the package's `logging` records to the node's logger."""

    def __init__(self, node: Node) -> None:
        super().__init__()
        self._logger = node.get_logger()

    def emit(self, record: logging.LogRecord) -> None:
        # rclpy allows only one severity per call site.
        if record.levelno >= logging.ERROR:
            self._logger.error(self.format(record))
        elif record.levelno >= logging.WARNING:
            self._logger.warning(self.format(record))
        else:
            self._logger.info(self.format(record))


def run_node(create_node: Callable[[], Node]) -> NoReturn:
    """Spin a node until SIGINT or SIGTERM, or until a callback raises `SystemExit` or `SpiceError`.

    The executor has its own thread, so that the main thread handles signals while models load.
    """
    exit_codes: SimpleQueue[int] = SimpleQueue()
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, lambda *_: exit_codes.put(0))
    try:
        rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    except RuntimeError as error:  # rcl rejected an argument or a parameter file.
        sys.exit(f"spice_ros: {error}")
    try:
        node = create_node()
    except (SpiceError, ParameterException) as error:
        sys.exit(f"spice_ros: {error}")
    logger = logging.getLogger("spice_ros")
    logger.handlers, logger.propagate = [_RosLogHandler(node)], False
    logger.setLevel(logging.INFO)

    def on_error(error: BaseException) -> None:
        if isinstance(error, SpiceError):
            node.get_logger().fatal(str(error))
        if isinstance(error, SpiceError | SystemExit):
            executor_thread.request_stop()
            exit_codes.put(1 if isinstance(error, SpiceError) else 0)
        else:  # Keep spinning: rclpy itself raises on a message whose string is not UTF-8.
            node.get_logger().error(traceback.format_exc(), throttle_duration_sec=5.0)

    executor_thread = ExecutorThread(node, on_error)
    executor_thread.start()
    exit_code = exit_codes.get()
    logger.setLevel(logging.CRITICAL)  # Threads that are still running will hit closed resources.
    executor_thread.stop(_SHUTDOWN_TIMEOUT_S)
    try:
        node.destroy_node()
        rclpy.try_shutdown()
    finally:
        # A normal exit would wait for, or abort in, a thread that is running inference.
        sys.stdout.flush()
        os._exit(exit_code)
