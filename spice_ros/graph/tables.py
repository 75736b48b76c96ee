"""SQL statements for the `state`, `updates` and `facts` tables."""

import json
import sqlite3
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

from spice_ros.graph.facts import (
    Fact,
    build_graph,
    build_snapshot_operations,
    generate_node_facts,
)
from spice_ros.graph.operations import Operation, decode_operation
from spice_ros.graph.scene_graph import OperationError, SceneGraph
from spice_ros.graph.update import Provenance, Update

IS_FACT = "node = ? AND kind = ? AND value = ? AND target = ?"
IS_CURRENT_FACT = f"{IS_FACT} AND removed IS NULL"


class FactRow(NamedTuple):
    """A row of the `facts` table: a fact, and the revisions that asserted, added and removed it."""

    fact: Fact
    origin: int
    added: int
    removed: int | None

    def is_current_at(self, revision: int) -> bool:
        return self.added <= revision and (self.removed is None or revision < self.removed)


@contextmanager
def _detect_corruption() -> Iterator[None]:
    """Report a missing or undecodable row with the exception that SQLite uses for corruption."""
    try:
        yield
    except (ValueError, KeyError, TypeError, AttributeError, OperationError) as error:
        raise sqlite3.DatabaseError(str(error)) from error


@_detect_corruption()
def select_state(db: sqlite3.Connection, column: str) -> int:
    return int(db.execute(f"SELECT {column} FROM state").fetchone()[0])


@_detect_corruption()
def load_current_graph(db: sqlite3.Connection) -> SceneGraph:
    """Read only the current facts, so that the cost is independent of the history's length."""
    rows = db.execute(
        "SELECT node, kind, value, target FROM facts INDEXED BY standing WHERE removed IS NULL"
    ).fetchall()
    (revision,) = db.execute("SELECT coalesce(max(revision), 0) FROM updates").fetchone()
    expected = select_state(db, "revision"), select_state(db, "checksum")
    if (revision, _compute_checksum(rows)) != expected:
        raise ValueError("rows are missing or altered")
    graph = build_graph(rows)
    graph.next_id = max(graph.next_id, select_state(db, "next_id"))
    return graph


@_detect_corruption()
def load_past_graph(db: sqlite3.Connection, revision: int) -> SceneGraph:
    rows = db.execute(
        "SELECT node, kind, value, target FROM facts "
        "WHERE added <= :revision AND (removed IS NULL OR removed > :revision)",
        {"revision": revision},
    )
    return build_graph(rows)


def select_updates(db: sqlite3.Connection, after: int, last: int | None) -> list[Update]:
    limit = -1 if last is None else last
    return _select_updates(db, "revision > ? ORDER BY revision DESC LIMIT ?", after, limit)[::-1]


def select_update(db: sqlite3.Connection, revision: int) -> Update | None:
    return next(iter(_select_updates(db, "revision = ?", revision)), None)


@_detect_corruption()
def _select_updates(db: sqlite3.Connection, condition: str, *parameters: Any) -> list[Update]:
    rows = db.execute(
        "SELECT cause, operations, transcript, confidence, mentioned, revision, time FROM updates "
        f"WHERE {condition}",
        parameters,
    )
    updates = []
    for cause, operations, transcript, confidence, mentioned, *stamp in rows:
        operations, mentioned = _decode_operations(operations), tuple(json.loads(mentioned))
        updates.append(Update(cause, operations, transcript, confidence, (), mentioned, *stamp))
    return updates


@_detect_corruption()
def select_provenance(db: sqlite3.Connection, origins: Iterable[int]) -> dict[int, Provenance]:
    query = "SELECT revision, time, cause, transcript, confidence FROM updates WHERE revision = ?"
    return {origin: Provenance(*db.execute(query, (origin,)).fetchone()) for origin in set(origins)}


@_detect_corruption()
def select_last_undoable(db: sqlite3.Connection) -> tuple[int, tuple[Operation, ...]] | None:
    """Return the latest revision that can be undone and its inverse operations, or None."""
    row = db.execute(
        "SELECT revision, inverse FROM updates WHERE inverse NOT NULL ORDER BY revision DESC"
    ).fetchone()
    return (row[0], _decode_operations(row[1])) if row else None


def select_facts(db: sqlite3.Connection, condition: str, *parameters: Any) -> dict[Fact, int]:
    """Map each fact that satisfies the SQL `condition` to the revision that asserted it."""
    query = f"SELECT node, kind, value, target, origin FROM facts WHERE {condition}"
    return {Fact(*row[:4]): row[4] for row in db.execute(query, parameters)}


def select_rows(db: sqlite3.Connection, condition: str, *parameters: Any) -> list[FactRow]:
    query = f"SELECT node, kind, value, target, origin, added, removed FROM facts WHERE {condition}"
    return [FactRow(Fact(*row[:4]), *row[4:]) for row in db.execute(query, parameters)]


def select_current_facts(db: sqlite3.Connection, node_id: int) -> dict[Fact, int]:
    """Map a node's name, attributes and outgoing edges, in that order, to their origins."""
    condition = (
        "node = ? AND removed IS NULL AND kind IN ('name', 'attribute', 'edge') "
        "ORDER BY kind != 'name', kind"
    )
    return select_facts(db, condition, node_id)


def insert_update(db: sqlite3.Connection, update: Update, inverse: Sequence[Operation]) -> None:
    db.execute(
        "INSERT INTO updates VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
        (
            update.revision,
            update.time,
            update.cause,
            update.transcript,
            float(update.confidence),
            json.dumps(update.mentioned),
            _encode_operations(update.operations),
            _encode_operations(inverse) if inverse else None,
        ),
    )


def update_facts(
    db: sqlite3.Connection, revision: int, added: set[Fact], removed: set[Fact]
) -> None:
    db.execute(
        "UPDATE state SET revision = ?, checksum = checksum + ?",
        (revision, _compute_checksum(added) - _compute_checksum(removed)),
    )
    db.executemany(
        f"UPDATE facts SET removed = ? WHERE {IS_CURRENT_FACT}",
        ((revision, *fact) for fact in removed),
    )
    db.executemany(
        "INSERT INTO facts VALUES (?, ?, ?, ?, ?, ?, NULL)",
        ((*fact, revision, revision) for fact in sorted(added)),
    )


def set_origins(db: sqlite3.Connection, origins: Mapping[Fact, int]) -> None:
    db.executemany(
        f"UPDATE facts SET origin = ? WHERE {IS_CURRENT_FACT}",
        ((origin, *fact) for fact, origin in origins.items()),
    )


def replace_rows(db: sqlite3.Connection, rows: Sequence[FactRow]) -> None:
    """Replace the `facts` table with `rows`, which must have the same current facts."""
    checksum = _compute_checksum(row.fact for row in rows if row.removed is None)
    if checksum != select_state(db, "checksum"):
        raise sqlite3.IntegrityError("the rewritten history does not match the current graph")
    db.execute("DELETE FROM facts")
    db.executemany(
        "INSERT INTO facts VALUES (?, ?, ?, ?, ?, ?, ?)", ((*row.fact, *row[1:]) for row in rows)
    )


def replace_operations(
    db: sqlite3.Connection,
    revision: int,
    operations: Sequence[Operation],
    inverse: Sequence[Operation],
) -> None:
    """Replace a revision's operations. One that could not be undone stays so."""
    db.execute(
        "UPDATE updates SET operations = ?, inverse = CASE WHEN inverse NOT NULL THEN ? END "
        "WHERE revision = ?",
        (
            _encode_operations(operations),
            _encode_operations(inverse) if inverse else None,
            revision,
        ),
    )


def erase_transcript(db: sqlite3.Connection, revision: int) -> None:
    """Delete a revision, or only its transcript if a row of the `facts` table refers to it."""
    db.execute(
        "UPDATE updates SET transcript = '', mentioned = '[]' WHERE revision = ?", [revision]
    )
    db.execute(
        "DELETE FROM updates WHERE revision = :revision AND NOT EXISTS "
        "(SELECT 1 FROM facts WHERE :revision IN (origin, added, removed))",
        {"revision": revision},
    )


def replace_history(db: sqlite3.Connection, graph: SceneGraph, update: Update) -> None:
    """Replace all rows with a snapshot of `graph`, as the only revision, that of `update`."""
    for table in ("facts", "updates", "statements"):
        db.execute(f"DELETE FROM {table}")
    db.execute(
        "UPDATE state SET first_revision = ?, next_id = ?, checksum = 0",
        (update.revision, graph.next_id),
    )
    edges = (Fact(source, "edge", predicate, target) for source, predicate, target in graph.edges)
    update_facts(db, update.revision, {*generate_node_facts(graph.nodes), *edges}, set())
    insert_update(db, replace(update, operations=tuple(build_snapshot_operations(graph))), ())


def _compute_checksum(facts: Iterable[Fact]) -> int:
    """Sum the facts' CRCs, so that a commit can update the checksum incrementally."""
    return sum(zlib.crc32("\t".join(map(str, fact)).encode()) for fact in facts)


def _encode_operations(operations: Iterable[Operation]) -> str:
    data = [operation.to_json() for operation in operations]
    return json.dumps(data, ensure_ascii=False, separators=(",", ":"))


def _decode_operations(text: str) -> tuple[Operation, ...]:
    return tuple(map(decode_operation, json.loads(text)))
