"""The scene graph and its history, persisted in SQLite."""

import logging
import os
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from spice_ros.errors import SpiceError
from spice_ros.graph import database, evidence, facts, tables
from spice_ros.graph.database import StoreBusyError, StoreError
from spice_ros.graph.file_monitor import FileMonitor
from spice_ros.graph.locks import check_locks
from spice_ros.graph.operations import AddNode, Operation, RemoveNode
from spice_ros.graph.scene_graph import OperationError, SceneGraph
from spice_ros.graph.update import Update

__all__ = ["Store", "StoreBusyError", "StoreError", "get_default_store_path"]

_logger = logging.getLogger(__name__)
_TableWriter = Callable[[sqlite3.Connection, Update], None]  # Receives the stamped update.


def get_default_store_path(namespace: str = "") -> Path:
    home = Path(os.environ.get("ROS_HOME") or "~/.ros").expanduser()
    return home / "spice_ros" / namespace.strip("/") / "scene_graph.db"


class _NoChangeError(Exception):
    """The operations have no net effect on the graph."""


class Store:
    """An in-memory graph that is consistent with its SQLite file. Use it as a context manager.

    A file has one writer and any number of readers. To use `graph` while another thread may
    commit, enter `transaction()` or hold `lock`.

    Lock order: (1) the intent tracker's lock, (2) `Store.lock`, (3) the locks that listeners take,
    such as the graph publisher's. Never acquire an earlier lock while holding a later one, and run
    no model while holding `Store.lock`.

    Args:
        path: The SQLite file, which a writer creates if necessary. None for an in-memory store.
        read_only: Open the file as a reader, which may run concurrently with the writer.

    Attributes:
        graph: The current graph. Do not mutate it.
        lock: The reentrant lock that guards the store.
        revision: The current revision.
        first_revision: The oldest available revision: 0, or that of the last snapshot.
        needs_vacuum: Whether erased data may still be in the file.
        vacuum_error: Why the last VACUUM failed; empty after one succeeds.

    Raises:
        StoreBusyError: Another writer has the file open.
        StoreError: The file is inaccessible, corrupt or of a newer format, or is missing and
            `read_only` is set.
    """

    def __init__(self, path: str | Path | None = None, read_only: bool = False) -> None:
        self.path = None if path is None else Path(os.path.realpath(Path(path).expanduser()))
        self.read_only = read_only
        self.lock = threading.RLock()
        self.graph = SceneGraph()
        self.revision = self.first_revision = 0
        self.needs_vacuum, self.vacuum_error = False, ""
        self._listeners: dict[object, Callable[[Update], None]] = {}
        self._monitor: FileMonitor | None = None
        self._file_error = ""
        with database.translate_errors(self.path, "open"), ExitStack() as resources:
            if self.path is None:
                self._db = resources.enter_context(database.open_in_memory())
            elif read_only:
                self._db = resources.enter_context(database.open_reader(self.path))
                self.refresh_graph()
            else:
                resources.enter_context(database.acquire_writer_lock(self.path))
                if database.has_data(self.path):
                    # Validate the whole file before a writable connection can modify it.
                    with Store(self.path, read_only=True) as reader:
                        self.graph, self.revision = reader.graph, reader.revision
                self._db = resources.enter_context(database.open_writer(self.path))
                self.first_revision = tables.select_state(self._db, "first_revision")
                self.needs_vacuum = bool(tables.select_state(self._db, "needs_scrub"))
                self._monitor = FileMonitor(self.path)
                self._vacuum_erased_data()
            self._resources = resources.pop_all()

    def __enter__(self) -> "Store":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the file and release the writer lock."""
        with self.lock:
            try:
                if self._monitor and self._monitor.find_fault():
                    self._close_file(self._monitor)
            finally:
                self._monitor = None
                self._resources.close()

    def check_file(self) -> str:
        """Check that no other program has deleted, replaced or overwritten the writer's files.

        After such a fault the store refuses all commits, and continues in memory: it can be read,
        and `mend.backup` saves it. An overwritten file's history is lost, but not the graph.

        Returns:
            The error message, which is permanent, or an empty string if the files are intact.
        """
        with self.lock, database.translate_errors(self.path, "check"):
            if (monitor := self._monitor) and (fault := monitor.find_fault()):
                self._file_error = (
                    f"cannot write to the store {self.path}: {fault} while it was open. Save the "
                    "graph from memory with `spice graph backup --from-node FILE`, then restart"
                )
                self._continue_in_memory(monitor)
            return self._file_error

    @contextmanager
    def transaction(self) -> Iterator[SceneGraph]:
        """Block commits from other threads. A commit inside the context is not rolled back.

        Yields:
            The current graph.
        """
        with self.lock:
            yield self.graph

    def add_listener(self, callback: Callable[[Update], None]) -> Callable[[], None]:
        """Subscribe to each commit, undo and erasure, including commits that change nothing.

        Args:
            callback: Called with each durable update, in commit order, while `lock` is held. It
                must not commit. An exception that it raises is logged and does not fail the commit.

        Returns:
            A function that unsubscribes `callback`, which is not called after that returns.
        """

        def unsubscribe() -> None:
            with self.lock:
                self._listeners.pop(unsubscribe, None)

        with self.lock:
            self._listeners[unsubscribe] = callback
        return unsubscribe

    def commit(self, update: Update) -> Update:
        """Apply `update` atomically and durably.

        An update with no net effect gets no revision. Its `asserted_facts` and `denied_facts` are
        still recorded as evidence, with its transcript; if it has none, nothing is stored.

        Args:
            update: The update; its `revision` and `time` are ignored.

        Returns:
            The update with `revision` and `time` set, and with no operations if it had no effect.

        Raises:
            OperationError: An operation refers to a missing node or reuses a node ID.
            LockedNodeError: Speech, text or the detector would change a locked node.
            StoreError: The store is read-only, or the write failed.
        """
        with self.lock:
            self._check_ids_unused(update.operations)
            check_locks(self.graph, update)

            def write_tables(db: sqlite3.Connection, update: Update) -> None:
                evidence.record_statements(db, self.graph, update)

            return self.commit_edit(update, write_tables)

    def commit_edit(self, update: Update, write_tables: _TableWriter) -> Update:
        """Commit without the checks of `commit`, so that `update` may restore removed node IDs.

        `write_tables` runs in the same SQL transaction, also if the update has no net effect.
        """
        with self.lock:
            try:
                with self._begin_write_transaction(update) as (update, inverse):
                    is_undoable = update.cause not in ("locate", "undo")
                    tables.insert_update(self._db, update, inverse if is_undoable else ())
                    write_tables(self._db, update)
            except _NoChangeError:
                update = replace(update, operations=(), revision=self.revision, time=time.time())
                with self._begin_sql_transaction():
                    write_tables(self._db, update)
            return self._finish_commit(update)

    def undo(self) -> Update:
        """Revert the latest update that has not been undone, skipping those with cause "locate".

        Returns:
            The committed update, with cause "undo".

        Raises:
            SpiceError: There is nothing to undo, or the write failed.
        """
        with self.lock:
            with self.begin_read_transaction() as db:
                if (undoable := tables.select_last_undoable(db)) is None:
                    raise SpiceError("there is nothing to undo")
            revision, operations = undoable

            def write_tables(db: sqlite3.Connection, _: Update) -> None:
                tables.set_origins(db, tables.select_facts(db, "removed = ?", revision))
                db.execute("UPDATE updates SET inverse = NULL WHERE revision = ?", (revision,))
                evidence.retract_statements(db, revision)

            operations = tuple(_filter_applicable(self.graph, operations))
            return self.commit_edit(Update("undo", operations), write_tables)

    def get_last_undoable(self) -> Update | None:
        """Return the update that `undo` would revert, or None if there is nothing to undo."""
        with self.begin_read_transaction() as db:
            undoable = tables.select_last_undoable(db)
            return tables.select_update(db, undoable[0]) if undoable else None

    def commit_erasure(self, operations: Sequence[Operation], write_tables: _TableWriter) -> Update:
        """Apply `operations`, rewrite the tables with `write_tables`, and vacuum the file.

        The operations contain the erased terms, so they are returned but not stored.
        `write_tables` must insert the update.
        """
        with self.lock:
            with self._begin_write_transaction(Update("erase", tuple(operations))) as (update, _):
                write_tables(self._db, update)
                self._db.execute("UPDATE state SET needs_scrub = 1")
                first_revision = tables.select_state(self._db, "first_revision")
            self.first_revision, self.needs_vacuum = first_revision, True
            return self._finish_commit(update)

    def history(self, after: int = 0, last: int | None = None) -> list[Update]:
        """List the stored updates.

        Args:
            after: Include only revisions greater than this.
            last: Include only this many of the newest updates. None for all.

        Returns:
            The updates, oldest first.

        Raises:
            StoreError: The file is unreadable or corrupt.
        """
        with self.begin_read_transaction() as db:
            return tables.select_updates(db, after, last)

    def graph_at(self, revision: int) -> SceneGraph:
        """Rebuild the graph of a past revision.

        Args:
            revision: An integer from `first_revision` to the current revision.

        Returns:
            A new graph.

        Raises:
            SpiceError: `revision` is not available, or the file is unreadable or corrupt.
        """
        with self.begin_read_transaction() as db:
            if revision not in range(self.first_revision, self.revision + 1):
                raise SpiceError(
                    f"there is no revision {revision!r}: "
                    f"the store has {self.first_revision} to {self.revision}"
                )
            return tables.load_past_graph(db, revision)

    def copy_to(self, empty_file: Path) -> None:
        with self.lock:
            self.check_file()
            self._db.execute("VACUUM INTO ?", (str(empty_file),))

    def refresh_graph(self) -> None:
        """Reload a reader's `graph` and `revision` if the writer has committed."""
        with self.begin_read_transaction():
            pass

    @contextmanager
    def begin_read_transaction(self) -> Iterator[sqlite3.Connection]:
        """Yield the connection, in a transaction whose rows are consistent with `graph`."""
        with self.lock, database.translate_errors(self.path, "read"):
            self.check_file()
            self._db.execute("BEGIN")
            try:
                revision = tables.select_state(self._db, "revision")
                if self.read_only and revision != self.revision:
                    self.graph, self.revision = tables.load_current_graph(self._db), revision
                    self.first_revision = tables.select_state(self._db, "first_revision")
                yield self._db
            finally:
                self._db.rollback()

    def _check_ids_unused(self, operations: Sequence[Operation]) -> None:
        new_ids: set[int] = set()
        for operation in operations:
            if isinstance(operation, AddNode):
                if operation.id < self.graph.next_id or operation.id in new_ids:
                    raise OperationError(f"the id {operation.id} has been used before")
                new_ids.add(operation.id)

    @contextmanager
    def _begin_write_transaction(self, update: Update) -> Iterator[tuple[Update, list[Operation]]]:
        """Apply `update` to the graph and the facts table, atomically with the body's writes."""
        if self.read_only:
            raise StoreError(f"the store {self.path} was opened read-only")
        if error := self.check_file():
            raise StoreError(error)
        update = replace(update, revision=self.revision + 1, time=time.time())
        next_id = self.graph.next_id
        inverse = self.graph.apply(update.operations)
        try:
            added, removed = facts.compute_fact_diff(self.graph, inverse)
            if not (added or removed or update.cause in ("undo", "erase")):
                raise _NoChangeError
            with self._begin_sql_transaction():
                tables.update_facts(self._db, update.revision, added, removed)
                self._db.execute("UPDATE state SET next_id = ?", (self.graph.next_id,))
                yield update, inverse
        except BaseException:
            self.graph.apply(inverse)
            self.graph.next_id = next_id
            raise
        self.revision = update.revision

    @contextmanager
    def _begin_sql_transaction(self) -> Iterator[None]:
        with database.translate_errors(self.path, "write to"):
            try:
                self._db.execute("BEGIN")  # There is one writer, so no other can take the lock.
                yield
                self._db.commit()
            except BaseException:
                with suppress(sqlite3.Error):
                    self._db.rollback()
                raise
            finally:
                self._record_write()

    def _record_write(self) -> None:
        if self._monitor:
            self._monitor.record_write()

    def _continue_in_memory(self, monitor: FileMonitor) -> None:
        """Replace the connection with an in-memory copy, or with a snapshot of `graph`."""
        memory = self._resources.enter_context(database.open_in_memory())
        if not monitor.is_overwritten:
            with suppress(sqlite3.Error):
                self._db.backup(memory)
        if tables.select_state(memory, "revision") != self.revision:
            snapshot = Update("import", revision=self.revision, time=time.time())
            memory.execute("BEGIN")
            tables.replace_history(memory, self.graph, snapshot)
            memory.commit()
            self.first_revision = self.revision
        self._close_file(monitor)
        self._db, self._monitor = memory, None

    def _close_file(self, monitor: FileMonitor) -> None:
        monitor.detach_wal(self._db)
        self._db.close()

    def _finish_commit(self, update: Update) -> Update:
        if update.operations or update.cause in ("undo", "erase"):
            self._vacuum_erased_data()
        for listener in list(self._listeners.values()):
            try:
                listener(update)
            except Exception:
                _logger.exception("a store listener failed at revision %d", update.revision)
        return update

    def _vacuum_erased_data(self) -> None:
        """Rewrite the file, so that no erased data remains in its free pages or its WAL.

        The erasure is already committed and must be published, so a failure is only logged. It is
        retried at the next write or open.
        """
        if not self.needs_vacuum:
            return
        try:
            self._db.execute("VACUUM")
            database.truncate_wal(self._db)
            self._db.execute("UPDATE state SET needs_scrub = 0")
            self.needs_vacuum, self.vacuum_error = False, ""
        except sqlite3.Error as error:
            self.vacuum_error = str(error)
            _logger.warning("VACUUM failed, so erased data is still in %s: %s", self.path, error)
        self._record_write()


def _filter_applicable(graph: SceneGraph, operations: Sequence[Operation]) -> Iterator[Operation]:
    """Skip inverse operations that an erasure invalidated by deleting or restoring a node."""
    exists: dict[int, bool] = {}
    for operation in operations:
        has_nodes = all(exists.get(node_id, node_id in graph) for node_id in operation.node_ids)
        if has_nodes != isinstance(operation, AddNode):
            if isinstance(operation, AddNode | RemoveNode):
                exists[operation.id] = not has_nodes
            yield operation
