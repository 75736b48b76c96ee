"""The executor thread."""

from queue import SimpleQueue

import pytest

pytest.importorskip("rclpy")

import rclpy

from spice_ros.ros.utils.node_runner import ExecutorThread


def test_executor_thread_survives_callback_error_and_stops_when_idle(monkeypatch):
    def raise_error():
        raise ValueError("callback error")

    monkeypatch.setenv("ROS_AUTOMATIC_DISCOVERY_RANGE", "LOCALHOST")
    context, errors = rclpy.Context(), SimpleQueue()
    rclpy.init(context=context, signal_handler_options=rclpy.SignalHandlerOptions.NO)
    node = rclpy.create_node("executor_thread_test", context=context)
    try:
        guard_condition = node.create_guard_condition(raise_error)
        thread = ExecutorThread(node, errors.put)
        thread.start()
        for _ in range(2):
            guard_condition.trigger()
            assert str(errors.get(timeout=10.0)) == "callback error"
        thread.join(0.2)  # Let the executor block in its wait set.
        assert thread.is_alive()
        thread.stop(timeout_s=10.0)
        assert not thread.is_alive()
    finally:
        node.destroy_node()
        context.try_shutdown()
