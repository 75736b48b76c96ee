"""Manual edits of a store, and backups."""

import os
import sqlite3
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from spice_ros.errors import SpiceError
from spice_ros.graph import database, evidence, tables
from spice_ros.graph import operations as ops
from spice_ros.graph.erasure import plan_erasure
from spice_ros.graph.facts import build_snapshot_operations
from spice_ros.graph.locks import find_locked_ids as find_locked_ids
from spice_ros.graph.merging import plan_merge
from spice_ros.graph.reading import MAX_ID, parse_operations_json
from spice_ros.graph.reverting import plan_revert
from spice_ros.graph.scene_graph import OperationError, SceneGraph
from spice_ros.graph.store import Store
from spice_ros.graph.update import Cause, Update
from spice_ros.runtime.file_io import replace_atomically


def apply(store: Store, operations: Iterable[ops.Operation]) -> Update:
    """Validate, normalize and commit operations atomically.

    Args:
        store: A writable store.
        operations: The operations. A new node whose ID is 0, or belonged to a removed node, gets
            the next free ID, and references to it are renumbered.

    Returns:
        The committed update, with cause "apply".

    Raises:
        SpiceError: An operation is invalid, or the write failed.
    """
    validated = parse_operations_json([operation.to_json() for operation in operations])
    with store.transaction() as graph:
        for operation in validated:
            if isinstance(operation, ops.AddNode) and operation.id in graph:
                raise OperationError(
                    f"there is already a node {operation.id}; the next free id is {graph.next_id}"
                )
        return _commit_with_free_ids(store, "apply", validated)


def import_graph(store: Store, graph: SceneGraph) -> Update:
    """Add a graph's nodes and edges to a store. Nodes are not merged by name.

    Args:
        store: A writable store.
        graph: The graph to add. A node keeps its ID if that is at least the store's next free ID.

    Returns:
        The committed update, with cause "import".

    Raises:
        SpiceError: The write failed.
    """
    with store.transaction():
        return _commit_with_free_ids(store, "import", build_snapshot_operations(graph))


def clear(store: Store) -> Update:
    """Remove all nodes and edges. The history is kept, and `Store.undo` restores the graph.

    Args:
        store: A writable store.

    Returns:
        The committed update, with cause "clear".

    Raises:
        SpiceError: The write failed.
    """
    with store.transaction() as graph:
        return store.commit(Update("clear", _plan_clear(graph)))


def revert(store: Store, revision: int) -> Update:
    """Take back one revision. Where a later revision conflicts, the later one takes precedence.

    Args:
        store: A writable store.
        revision: The revision. Reverting an undo or a revert restores what it took back.

    Returns:
        The committed update, with cause "revert", which can be undone. Its `withheld` has the
        operations that were skipped because of a conflict.

    Raises:
        SpiceError: `revision` is not in the history, is an erasure, or has no remaining effect
            that can be reverted; or the write failed.
    """
    with store.transaction() as graph:
        with store.begin_read_transaction() as db:
            if _get_update(store, db, revision).cause == "erase":
                raise SpiceError(f"revision {revision} is an erasure, which cannot be reverted")
            if revision <= store.first_revision:
                raise SpiceError(
                    f"revision {revision} cannot be reverted: the history restarts from a snapshot "
                    f"at revision {store.first_revision}"
                )
            rows = tables.select_rows(db, "removed IS NULL OR ? IN (added, removed)", revision)
        plan = plan_revert(graph, rows, revision)
        if not plan.operations:
            reason = (
                f"later revisions conflict with {plan.skipped[0]}"
                if plan.skipped
                else "its changes were already taken back or replaced"
            )
            raise SpiceError(f"revision {revision} cannot be reverted: {reason}")

        def write_tables(db: sqlite3.Connection, _: Update) -> None:
            tables.set_origins(db, plan.origins)
            evidence.retract_statements(db, revision)

        update = Update("revert", plan.operations, withheld=plan.skipped)
        return store.commit_edit(update, write_tables)


def merge(store: Store, keep_id: int, duplicate_id: int) -> Update:
    """Transfer a duplicate's facts and evidence to another node, and remove the duplicate.

    The duplicate's name becomes an alias. Of two incompatible positions, the one stated last is
    kept, with its node's pose and location. Otherwise the kept node's pose, location and count take
    precedence. A surveyed pose or point always takes precedence over an observed one.

    Args:
        store: A writable store.
        keep_id: The node that remains.
        duplicate_id: The node to remove.

    Returns:
        The committed update, with cause "merge". Its `withheld` has the duplicate's facts that
        were discarded because of a conflict.

    Raises:
        SpiceError: A node does not exist, the IDs are equal, or the write failed.
    """
    if keep_id == duplicate_id:
        raise SpiceError(f"cannot merge node {keep_id} with itself")
    with store.transaction() as graph:
        with store.begin_read_transaction() as db:
            plan = plan_merge(db, graph, graph[keep_id], graph[duplicate_id])

        def write_tables(db: sqlite3.Connection, update: Update) -> None:
            tables.set_origins(db, plan.origins)
            evidence.insert_statements(db, plan.statements, update.revision)

        update = Update("merge", plan.operations, withheld=plan.skipped)
        return store.commit_edit(update, write_tables)


def lock(store: Store, node_id: int, is_locked: bool = True) -> Update:
    """Bar speech, text and the detector from changing a node, or allow it again.

    Args:
        store: A writable store.
        node_id: The node.
        is_locked: False to unlock.

    Returns:
        The committed update, with cause "lock".

    Raises:
        SpiceError: The node does not exist, or the write failed.
    """
    return store.commit(Update("lock", (ops.SetProperty(node_id, "is_locked", bool(is_locked)),)))


def alias(store: Store, node_id: int, name: str, is_removed: bool = False) -> Update:
    """Add or remove another name by which queries and questions find a node.

    Args:
        store: A writable store.
        node_id: The node.
        name: The alias. It is lowercased, and its whitespace is collapsed.
        is_removed: True to remove the alias.

    Returns:
        The committed update, with cause "alias".

    Raises:
        SpiceError: The node or the alias to remove does not exist, `name` is invalid, or the write
            failed.
    """
    from spice_ros.graph.input_schema import validate_term

    name = validate_term(name, "alias")
    with store.transaction() as graph:
        aliases = set(graph[node_id].aliases)
        if is_removed and name not in aliases:
            raise SpiceError(f"node {node_id} has no alias {name!r}")
        aliases = aliases - {name} if is_removed else aliases | {name}
        operation = ops.SetProperty(node_id, "aliases", tuple(sorted(aliases)))
        return store.commit(Update("alias", (operation,)))


def erase(store: Store, revision: int | None) -> Update:
    """Permanently delete a revision's transcript and facts, from the graph and from its history.

    Other revisions stay, and can still be undone. Imported or applied facts that `revision` removed
    are restored, unless a later revision conflicts.

    Args:
        store: A writable store. Its `needs_vacuum` stays True if the file could not be rewritten.
        revision: The revision to erase, or None to erase the whole graph and history.

    Returns:
        The committed update, with cause "erase". It has a new revision even with no operations.

    Raises:
        SpiceError: `revision` is not in the history or has nothing to erase, or the write failed.
    """
    with store.transaction() as graph:
        if revision is None:
            return store.commit_erasure(
                _plan_clear(graph), lambda db, update: tables.replace_history(db, graph, update)
            )
        with store.begin_read_transaction() as db:
            erasure = plan_erasure(db, _get_update(store, db, revision).revision)
        return store.commit_erasure(erasure.operations, erasure.write_tables)


def backup(store: Store, target: str | Path) -> int:
    """Copy a store atomically to a new file with mode 0600.

    Args:
        store: The store, which may be read-only.
        target: The path of the copy. Missing parent directories are created.

    Returns:
        The revision of the copy.

    Raises:
        SpiceError: `target` exists, or cannot be written.
    """
    target = Path(target).expanduser()
    if os.path.lexists(target):
        raise SpiceError(f"{target} exists already; a backup never replaces a file")
    with database.translate_errors(store.path, f"write {target} from"):
        target.parent.mkdir(parents=True, exist_ok=True)
        with replace_atomically(target) as temporary_path:
            temporary_path.touch(mode=0o600)
            store.copy_to(temporary_path)
            with Store(temporary_path, read_only=True) as copy:
                return copy.revision


def _commit_with_free_ids(store: Store, cause: Cause, operations: list[ops.Operation]) -> Update:
    next_id = store.graph.next_id
    requested_ids = [operation.id for operation in operations if isinstance(operation, ops.AddNode)]
    if len(set(requested_ids)) < len(requested_ids):
        raise OperationError("two new nodes have the same id")
    # An ID above MAX_ID // 2 is also reassigned, so that one node cannot exhaust the ID range.
    kept_ids = {node_id for node_id in requested_ids if next_id <= node_id <= MAX_ID // 2}
    reassigned_ids = [node_id for node_id in requested_ids if node_id not in kept_ids]
    first_free_id = max(kept_ids, default=next_id - 1) + 1
    id_map = {old_id: new_id for new_id, old_id in enumerate(reassigned_ids, first_free_id)}
    renumbered = tuple(_renumber_operation(operation, id_map) for operation in operations)
    return store.commit(Update(cause, renumbered))


def _renumber_operation(operation: ops.Operation, id_map: dict[int, int]) -> ops.Operation:
    if isinstance(operation, ops.AddEdge | ops.RemoveEdge):
        source, target = (id_map.get(node_id, node_id) for node_id in operation.node_ids)
        return replace(operation, source=source, target=target)
    return replace(operation, id=id_map.get(operation.id, operation.id))


def _plan_clear(graph: SceneGraph) -> tuple[ops.Operation, ...]:
    return tuple(ops.RemoveNode(node.id) for node in graph.nodes)


def _get_update(store: Store, db: sqlite3.Connection, revision: int) -> Update:
    if 0 < revision <= store.revision and (update := tables.select_update(db, revision)):
        return update
    raise SpiceError(f"the history has no revision {revision}")
