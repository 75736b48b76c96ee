"""The publisher of `/diagnostics`."""

import logging
from collections.abc import Callable

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue

from spice_ros.ros.diagnostics.monitors import LogThrottle, Status
from spice_ros.ros.utils.entity_stack import EntityStack
from spice_ros.ros.utils.qos import DIAGNOSTICS

_logger = logging.getLogger(__name__)


class DiagnosticsPublisher:
    """Publish the status of each source at 1 Hz."""

    def __init__(self, entities: EntityStack) -> None:
        self._node = entities.node
        self._sources: dict[str, Callable[[], Status]] = {}
        self._warnings: dict[str, tuple[str, int]] = {}  # Source name: warning, consecutive count.
        self._throttle = LogThrottle()
        self._publisher = entities.create_publisher(DiagnosticArray, "/diagnostics", DIAGNOSTICS)
        entities.create_timer(1.0, self._publish_diagnostics)

    def add_source(self, name: str, source: Callable[[], Status]) -> None:
        self._sources[name] = source

    def _publish_diagnostics(self) -> None:
        statuses = [self._build_message(name, source()) for name, source in self._sources.items()]
        message = DiagnosticArray(status=statuses)
        message.header.stamp = self._node.get_clock().now().to_msg()
        self._publisher.publish(message)

    def _build_message(self, name: str, status: Status) -> DiagnosticStatus:
        previous_warning, count = self._warnings.get(name, ("", 0))
        count = count + 1 if status.warning == previous_warning else 1
        self._warnings[name] = (status.warning, count)
        # Log only the second consecutive report: a starting driver causes transient warnings.
        if status.warning and count == 2 and self._throttle.should_log(status.warning):
            _logger.log(logging.ERROR if status.is_fatal else logging.WARNING, status.warning)
        summary = status.warning or status.last_error
        level = DiagnosticStatus.WARN if summary else DiagnosticStatus.OK
        return DiagnosticStatus(
            level=DiagnosticStatus.ERROR if status.is_fatal else level,
            name=f"{self._node.get_fully_qualified_name()}: {name}",
            message=summary or "ok",
            hardware_id="none",
            values=[KeyValue(key=key, value=str(value)) for key, value in status.values.items()],
        )
