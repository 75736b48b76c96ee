"""The store's SQLite file: its schema, validation, locking and connections."""

import fcntl
import os
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from spice_ros.errors import SpiceError

APPLICATION_ID = int.from_bytes(b"SPCE", "big")
FORMAT_VERSION = 2
_BUSY_TIMEOUT_S = 5.0

_FORMAT_1_SCHEMA = f"""
PRAGMA application_id = {APPLICATION_ID};
CREATE TABLE state (
    revision INTEGER NOT NULL,
    next_id INTEGER NOT NULL,
    checksum INTEGER NOT NULL,        -- of the current facts; SQLite checks only its structure
    first_revision INTEGER NOT NULL,  -- oldest available revision: 0, or the last snapshot
    needs_scrub INTEGER NOT NULL      -- erased data may still be in free pages
);
INSERT INTO state VALUES (0, 1, 0, 0, 0);
CREATE TABLE updates (
    revision INTEGER PRIMARY KEY,
    time REAL NOT NULL,
    cause TEXT NOT NULL,
    transcript TEXT NOT NULL,
    confidence REAL NOT NULL,
    mentioned TEXT NOT NULL,
    operations TEXT NOT NULL,
    inverse TEXT                      -- null unless the update can still be undone
);
CREATE TABLE facts (
    node INTEGER NOT NULL,
    kind TEXT NOT NULL,               -- see facts.Fact
    value TEXT NOT NULL,
    target INTEGER NOT NULL,          -- target node of an edge, else 0
    origin INTEGER NOT NULL,          -- the revision that asserted the fact
    added INTEGER NOT NULL,           -- later than origin if an undo restored the fact
    removed INTEGER                   -- null while the fact is current
);
CREATE UNIQUE INDEX standing ON facts (node, kind, value, target) WHERE removed IS NULL;
"""
_FORMAT_2_MIGRATION = """
PRAGMA user_version = 2;
CREATE INDEX past_facts ON facts (node, kind, value, target) WHERE removed NOT NULL;
CREATE INDEX edges_by_target ON facts (target, value) WHERE kind = 'edge';
CREATE TABLE statements (             -- utterances that repeated or denied a fact
    node INTEGER NOT NULL,
    kind TEXT NOT NULL,
    value TEXT NOT NULL,
    target INTEGER NOT NULL,
    is_denial INTEGER NOT NULL,
    revision INTEGER NOT NULL,        -- erasing or undoing this revision deletes the row
    time REAL NOT NULL,               -- identifies the utterance
    cause TEXT NOT NULL,
    transcript TEXT NOT NULL,
    confidence REAL NOT NULL,
    merge_revision INTEGER,           -- the merge that copied the row from a duplicate, or null
    UNIQUE (node, kind, value, target, is_denial, revision)
);
CREATE INDEX statements_by_time ON statements (time);
"""
_SCHEMA = f"BEGIN; {_FORMAT_1_SCHEMA} {_FORMAT_2_MIGRATION} COMMIT;"


class StoreError(SpiceError):
    """The store cannot be opened, read or written."""


class StoreBusyError(StoreError):
    """Another writer has the store open."""


@contextmanager
def translate_errors(path: Path | None, action: str) -> Iterator[None]:
    """Convert SQLite and OS errors to a `StoreError` that names `path` and `action`."""
    try:
        yield
    except (sqlite3.Error, OSError, UnicodeEncodeError) as error:
        # SQLite raises the bare base class for corruption and for a non-database file.
        if type(error) is sqlite3.DatabaseError:
            raise make_corruption_error(path, error) from error
        raise StoreError(f"cannot {action} the store {path or 'in memory'}: {error}") from error


def make_corruption_error(path: Path | None, reason: object) -> StoreError:
    return StoreError(
        f"{path} is damaged or is not a store ({reason}). It was not modified: "
        "restore a backup, or choose another path"
    )


def open_in_memory() -> "closing[sqlite3.Connection]":
    connection = connect("file::memory:")
    connection.executescript(_SCHEMA)
    return closing(connection)


@contextmanager
def open_reader(path: Path) -> Iterator[sqlite3.Connection]:
    """Open a read-only connection, and check the application ID, format version and integrity."""
    if not has_data(path):
        raise StoreError(f"there is no store at {path}")
    with closing(_connect_reader(path)) as connection:
        if _run_pragma(connection, "application_id") != APPLICATION_ID:
            raise make_corruption_error(path, "it is another program's database")
        if (version := get_format_version(connection)) not in range(1, FORMAT_VERSION + 1):
            raise StoreError(
                f"{path} has store format {version}, and this spice_ros reads formats 1 to "
                f"{FORMAT_VERSION}. It was not modified: install a newer spice_ros"
            )
        if (check_result := _run_pragma(connection, "quick_check(1)")) != "ok":
            raise make_corruption_error(path, str(check_result).splitlines()[-1])
        yield connection


def has_data(path: Path) -> bool:
    """Return False for a missing file, an empty file, or a database that was never initialized."""
    if not path.exists():
        return False
    if not path.is_file():
        raise StoreError(f"the store must be a file, and {path} is not one")
    with closing(_connect_reader(path)) as connection:
        if not _run_pragma(connection, "page_count"):
            return path.stat().st_size > 0  # SQLite treats a one-byte file as empty.
        header_fields = ("schema_version", "application_id", "user_version")
        return any(_run_pragma(connection, field) for field in header_fields)


@contextmanager
def acquire_writer_lock(path: Path) -> Iterator[None]:
    """Hold the exclusive writer lock. The kernel releases it if the process is killed."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    # The lock uses a separate file because closing any descriptor of the database would release
    # the locks that SQLite holds on it for this process.
    lock_path = get_lock_path(path)
    with ExitStack() as stack:
        descriptor = os.open(lock_path, os.O_RDWR | os.O_CREAT, 0o600)
        stack.callback(os.close, descriptor)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            is_acquired = os.path.samestat(os.fstat(descriptor), lock_path.stat())
        except (BlockingIOError, FileNotFoundError):
            is_acquired = False
        if not is_acquired:
            raise StoreBusyError(f"the store {path} is in use by another writer, such as a node")
        try:
            yield
        finally:
            if is_same_file(lock_path, os.fstat(descriptor)):  # Else it is another writer's.
                lock_path.unlink()


def get_lock_path(path: Path) -> Path:
    return path.with_name(f"{path.name}.lock")


def is_same_file(path: Path, expected: os.stat_result) -> bool:
    try:
        return os.path.samestat(path.stat(), expected)
    except (FileNotFoundError, NotADirectoryError):
        return False


def get_format_version(connection: sqlite3.Connection) -> int:
    return int(connection.execute("PRAGMA user_version").fetchone()[0])


@contextmanager
def open_writer(path: Path) -> Iterator[sqlite3.Connection]:
    """Create a store, or open a validated one and migrate it. The caller holds the writer lock."""
    is_new = not has_data(path)
    if is_new:
        path.touch(mode=0o600)
        path.chmod(0o600)
    with closing(connect(f"{path.as_uri()}?mode=rw")) as connection:
        # Changing the journal mode rewrites one page. If the process were killed, a hot journal
        # file from that write would block read-only connections.
        if _run_pragma(connection, "journal_mode") != "wal":
            _run_pragma(connection, "journal_mode = MEMORY")
        if _run_pragma(connection, "journal_mode = WAL") != "wal":
            raise StoreError(f"the file system of {path} does not support WAL: use a local disk")
        connection.executescript(
            "PRAGMA synchronous = FULL; PRAGMA secure_delete = ON; PRAGMA temp_store = MEMORY"
        )
        try:
            if is_new:
                connection.executescript(_SCHEMA)
            elif get_format_version(connection) == 1:
                connection.executescript(f"BEGIN IMMEDIATE; {_FORMAT_2_MIGRATION} COMMIT;")
            yield connection
        finally:
            # Outside WAL mode, readers create no -wal or -shm file. If a reader or a disk error
            # prevents the mode change, the store is still consistent.
            with suppress(sqlite3.Error):
                connection.rollback()
                connection.execute("PRAGMA busy_timeout = 0")
                connection.execute("PRAGMA journal_mode = MEMORY")


def truncate_wal(connection: sqlite3.Connection) -> None:
    if _run_pragma(connection, "wal_checkpoint(TRUNCATE)"):
        raise sqlite3.OperationalError("another connection has an open read transaction")


def connect(uri: str) -> sqlite3.Connection:
    return sqlite3.connect(
        uri, uri=True, timeout=_BUSY_TIMEOUT_S, isolation_level=None, check_same_thread=False
    )


def _connect_reader(path: Path) -> sqlite3.Connection:
    """Connect read-only. If the disk has no space for the WAL index, keep that index in memory."""
    connection = connect(f"{path.as_uri()}?mode=ro")
    try:
        _run_pragma(connection, "schema_version")
    except sqlite3.Error as error:
        connection.close()
        if "disk" not in str(error) or not isinstance(error, sqlite3.OperationalError):
            raise
        return connect(f"{path.as_uri()}?mode=ro&readonly_shm=1")
    return connection


def _run_pragma(connection: sqlite3.Connection, statement: str) -> object:
    return connection.execute(f"PRAGMA {statement}").fetchall()[0][0]
