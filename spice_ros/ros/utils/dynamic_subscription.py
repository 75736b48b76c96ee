"""A subscription that selects its message type and QoS at run time."""

import importlib
from collections.abc import Callable, Sequence
from typing import Any

from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.subscription import SubscriptionEventCallbacks  # Humble has no rclpy.event_handler.

from spice_ros.ros.utils.entity_stack import EntityStack

_POLL_PERIOD_S = 0.2


class DynamicSubscription:
    """Match the topic's publishers, including a driver that starts late or is replaced.

    `type_names` are the accepted types, such as "sensor_msgs/msg/Image". The reliable profile
    `preferred_qos` replaces `default_qos` while every publisher offers it. During that switch, a
    message may be delivered twice. `on_lost` receives the middleware's `QoSMessageLostInfo`.
    """

    def __init__(
        self,
        entities: EntityStack,
        topic: str,
        type_names: Sequence[str],
        callback: Callable[[Any], None],
        default_qos: QoSProfile,
        preferred_qos: QoSProfile | None = None,
        on_lost: Callable[[Any], None] | None = None,
    ) -> None:
        self._node = entities.node
        self._topic, self._type_names, self._callback = topic, type_names, callback
        self._default_qos, self._preferred_qos = default_qos, preferred_qos
        self._current_qos = default_qos
        self._event_callbacks = SubscriptionEventCallbacks(message_lost=on_lost)
        self._subscription: Any = None
        self._previous: Any = None  # Kept for one poll period, while its replacement is matched.
        self.topic_name = self._node.resolve_topic_name(topic)
        self.type_name = ""  # Empty while there is no subscription.
        self._poll_publishers()
        entities.callback(self._unsubscribe)
        entities.create_timer(_POLL_PERIOD_S, self._poll_publishers)

    def describe_missing_input(self) -> str:
        """Return the probable reason that no messages are received."""
        topic, accepted = self.topic_name, set(self._type_names)
        if mismatch := self.describe_type_mismatch():
            return mismatch
        if self._node.get_publishers_info_by_topic(self._topic):
            return f"no messages received on {topic}"
        compatible_topics = [
            name
            for name, type_names in self._node.get_topic_names_and_types()
            if accepted.intersection(type_names) and self._node.count_publishers(name)
            if not name.endswith("/spice/annotated")  # The parser's own output.
        ]
        hint = f"; compatible topics: {', '.join(compatible_topics[:5])}"
        return f"no publisher on {topic}{hint if compatible_topics else ''}"

    def describe_type_mismatch(self) -> str:
        """Describe a publisher whose type is not received, or return "" if there is none."""
        publishers = self._node.get_publishers_info_by_topic(self._topic)
        if not (other_types := {info.topic_type for info in publishers} - {self.type_name}):
            return ""
        type_name = min(other_types)
        prefix = f"{self.topic_name} has type {type_name}"
        if type_name not in self._type_names:
            return f"{prefix}; expected {' or '.join(self._type_names)}"
        if self.type_name:
            return f"{prefix} and type {self.type_name}; only the latter is received"
        return (
            f"{prefix}, which is not installed here; "
            "source the workspace that the driver was built in"
        )

    def drain_queue(self) -> None:
        """Run the callback for all queued messages. The executor takes only one per iteration."""
        for _ in range(self._default_qos.depth if self._subscription else 0):
            with self._subscription.handle:
                entry = self._subscription.handle.take_message(self._subscription.msg_type, False)
            if entry is None:
                return
            self._callback(entry[0])

    def _poll_publishers(self) -> None:
        self._destroy_previous()
        publishers = self._node.get_publishers_info_by_topic(self._topic)
        if compatible := [info for info in publishers if info.topic_type in self._type_names]:
            compatible.sort(key=lambda info: info.topic_type != self.type_name)
            qos = self._preferred_qos
            if not qos or not all(_is_qos_compatible(info.qos_profile, qos) for info in compatible):
                qos = self._default_qos
            self._subscribe(compatible[0].topic_type, qos)
        elif publishers:
            self._unsubscribe()
        elif not self.type_name:
            # Subscribe to the most common type, so that a publisher's first messages are received.
            self._subscribe(self._type_names[0], self._default_qos)

    def _subscribe(self, type_name: str, qos: QoSProfile) -> None:
        if type_name == self.type_name and qos is self._current_qos:
            return
        if type_name == self.type_name and qos is self._preferred_qos:
            self._previous = self._subscription
        else:
            self._unsubscribe()  # DDS allows only one type per topic in a process.
        package, _, class_name = type_name.split("/")
        try:  # rosidl_runtime_py has this lookup, but the ROS wheels do not install it.
            message_type = getattr(importlib.import_module(f"{package}.msg"), class_name)
        except (ImportError, AttributeError):
            return
        self._subscription = self._node.create_subscription(
            message_type, self._topic, self._callback, qos, event_callbacks=self._event_callbacks
        )
        self.type_name, self._current_qos = type_name, qos

    def _destroy_previous(self) -> None:
        if self._previous:
            self._node.destroy_subscription(self._previous)
        self._previous = None

    def _unsubscribe(self) -> None:
        self._destroy_previous()
        if self._subscription:
            self._node.destroy_subscription(self._subscription)
        self._subscription, self.type_name = None, ""


def _is_qos_compatible(offered: QoSProfile, requested: QoSProfile) -> bool:
    is_reliable = offered.reliability == ReliabilityPolicy.RELIABLE
    return is_reliable and requested.durability in (DurabilityPolicy.VOLATILE, offered.durability)
