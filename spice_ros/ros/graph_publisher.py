"""The publishers of `scene_graph/updates` and `scene_graph`."""

import threading
import time

from rclpy.duration import Duration
from rclpy.publisher import Publisher

from spice_ros.graph.store import Store
from spice_ros.graph.update import Update
from spice_ros.msg import SceneGraph
from spice_ros.ros.conversions.graph_serializer import GraphSerializer
from spice_ros.ros.conversions.messages import to_update_message
from spice_ros.ros.utils import qos
from spice_ros.ros.utils.entity_stack import EntityStack

MAX_GRAPH_BYTES_PER_S = 1_000_000  # A graph message of N bytes delays the next by N / this.
_RETRY_PERIOD_S = 0.01
_FLUSH_TIMEOUT_S = 1.0


class GraphPublisher:
    """Listen to the store, and publish each committed update and then the complete graph.

    Graph messages are rate-limited by size. The last revision is always published.

    Create it before any other thread can commit. Lock order: `store.lock`, then `_lock`.
    """

    def __init__(self, entities: EntityStack, store: Store, update_publisher: Publisher) -> None:
        self._entities, self._store = entities, store
        self._clock = entities.node.get_clock()
        self._update_publisher = update_publisher
        self._lock = threading.Lock()  # Lets the executor serialize without `store.lock`.
        self._serializer = GraphSerializer(store.graph)
        self._revision = store.revision
        self._published_revision: int | None = None
        self._next_publication_s = 0.0
        self._publisher: Publisher | None = None
        entities.callback(self._close_publisher)
        self._retry_timer = entities.create_timer(_RETRY_PERIOD_S, self._publish_if_due)
        self._retry_timer.cancel()
        # The guard condition coalesces any number of commits into one graph message.
        self._graph_changed = entities.node.create_guard_condition(self._publish_if_due)
        entities.callback(entities.node.destroy_guard_condition, self._graph_changed)
        entities.callback(store.add_listener(self._on_update))

    def advertise_graph(self) -> None:
        """Publish the first graph. Call this last: clients take it as the readiness signal."""
        node = self._entities.node
        self._publisher = node.create_publisher(SceneGraph, "scene_graph", qos.LATCHED)
        self._publish_graph()

    def _on_update(self, update: Update) -> None:
        self._update_publisher.publish(to_update_message(update, self._clock.now().to_msg()))
        if update.revision != self._revision:
            with self._lock:
                self._serializer.apply_operations(self._store.graph, update.operations)
                self._revision = update.revision
                if update.cause == "erase":  # The latched message still has the erased data.
                    self._next_publication_s = 0.0
            self._graph_changed.trigger()

    def _publish_if_due(self) -> None:
        if time.monotonic() >= self._next_publication_s:
            self._retry_timer.cancel()
            self._publish_graph()
        elif self._retry_timer.is_canceled():
            self._retry_timer.reset()

    def _publish_graph(self) -> None:
        with self._lock:
            if self._publisher is None or self._published_revision == self._revision:
                return
            message = self._serializer.serialize(self._clock.now().to_msg(), self._revision)
            self._published_revision = self._revision
            self._next_publication_s = time.monotonic() + len(message) / MAX_GRAPH_BYTES_PER_S
        self._publisher.publish(message)

    def _close_publisher(self) -> None:
        """Deliver the last revision, which the rate limit may have delayed."""
        if self._publisher is not None:
            if self._published_revision != self._revision:
                self._publish_graph()
                self._publisher.wait_for_all_acked(Duration(seconds=_FLUSH_TIMEOUT_S))
            self._entities.node.destroy_publisher(self._publisher)
