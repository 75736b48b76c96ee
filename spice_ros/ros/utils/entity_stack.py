"""Publishers, subscriptions, services and timers that are destroyed together."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from rclpy.clock import Clock, ClockType
from rclpy.node import Node
from rclpy.qos import QoSProfile


class EntityStack(ExitStack):
    """Create a node's entities, and destroy them in reverse order on `close`."""

    def __init__(self, node: Node) -> None:
        super().__init__()
        self.node = node

    def create_publisher(self, message_type: type, topic: str, qos: QoSProfile) -> Any:
        publisher: Any = self.node.create_publisher(message_type, topic, qos)
        self.callback(self.node.destroy_publisher, publisher)
        return publisher

    def create_subscription(
        self, message_type: type, topic: str, callback: Callable[[Any], None], qos: QoSProfile
    ) -> None:
        subscription = self.node.create_subscription(message_type, topic, callback, qos)
        self.callback(self.node.destroy_subscription, subscription)

    def create_service(self, service_type: type, name: str, callback: Callable[..., Any]) -> None:
        service = self.node.create_service(service_type, name, callback)
        self.callback(self.node.destroy_service, service)

    def create_timer(self, period_s: float, callback: Callable[[], None]) -> Any:
        """Create a timer on the steady clock, because simulated time may pause or jump."""
        clock = Clock(clock_type=ClockType.STEADY_TIME)
        timer = self.node.create_timer(period_s, callback, clock=clock)
        self.callback(self.node.destroy_timer, timer)
        return timer
