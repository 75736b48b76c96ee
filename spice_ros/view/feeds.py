"""The viewer's data sources: a store, or a running node."""

import threading
from collections import deque
from dataclasses import replace
from typing import NamedTuple

from spice_ros.graph.scene_graph import Edge, Node, SceneGraph
from spice_ros.graph.store import Store
from spice_ros.graph.update import Update

TIMELINE_LENGTH = 300
_MAX_CACHE_SIZE = 200_000  # Nodes and edges, summed over the cached snapshots.


class Snapshot(NamedTuple):
    nodes: list[Node]
    edges: list[Edge]

    @classmethod
    def from_graph(cls, graph: SceneGraph) -> "Snapshot":
        return cls(graph.nodes, graph.edges)

    @property
    def size(self) -> int:
        return len(self.nodes) + len(self.edges)


class Timeline(NamedTuple):
    first_revision: int  # The oldest revision whose graph is available.
    revision: int
    updates: list[Update]


class StoreFeed:
    """Polls a read-only store."""

    def __init__(self, store: Store) -> None:
        self.title = str(store.path)
        self.frame = b""
        self._store = store

    def get_version(self) -> int:
        """Return a number that changes whenever the feed's content does."""
        self._store.refresh_graph()
        return self._store.revision

    def get_timeline(self) -> Timeline:
        with self._store.transaction():
            updates = self._store.history(last=TIMELINE_LENGTH)
            return Timeline(self._store.first_revision, self._store.revision, updates)

    def get_snapshot(self, revision: int) -> Snapshot | None:
        with self._store.transaction():
            if revision == self._store.revision:
                return Snapshot.from_graph(self._store.graph)
            if self._store.first_revision <= revision < self._store.revision:
                return Snapshot.from_graph(self._store.graph_at(revision))
            return None


class LiveFeed:
    """Caches a node's recent messages. A graph and its update may arrive in either order."""

    def __init__(self, title: str) -> None:
        self.title = title
        self.frame = b""  # The latest annotated camera frame as JPEG, or empty.
        self._lock = threading.Lock()
        self._version = 0
        self._updates: deque[Update] = deque(maxlen=TIMELINE_LENGTH)
        self._snapshots: dict[int, Snapshot] = {}

    def add_graph(self, revision: int, snapshot: Snapshot) -> None:
        with self._lock:
            if revision < max(self._snapshots, default=0):  # The node opened another store.
                self._snapshots.clear()
                self._updates.clear()
            self._snapshots[revision] = snapshot
            cache_size = sum(cached.size for cached in self._snapshots.values())
            while len(self._snapshots) > 2 and (
                cache_size > _MAX_CACHE_SIZE or len(self._snapshots) > TIMELINE_LENGTH + 1
            ):
                cache_size -= self._snapshots.pop(min(self._snapshots)).size
            self._version += 1

    def add_update(self, update: Update) -> None:
        with self._lock:
            if update.cause == "erase":  # Erased data must not stay on the page.
                for revision in [key for key in self._snapshots if key < update.revision]:
                    del self._snapshots[revision]
                self._updates.clear()
                self.frame = b""
                update = replace(update, operations=())
            self._updates.append(update)
            self._version += 1

    def add_frame(self, jpeg: bytes) -> None:
        with self._lock:
            self.frame = jpeg
            self._version += 1

    def get_version(self) -> int:
        """Return a number that changes whenever the feed's content does."""
        return self._version

    def get_timeline(self) -> Timeline:
        with self._lock:
            revisions = self._snapshots.keys() or [0]
            return Timeline(min(revisions), max(revisions), list(self._updates))

    def get_snapshot(self, revision: int) -> Snapshot | None:
        return self._snapshots.get(revision)


Feed = StoreFeed | LiveFeed
