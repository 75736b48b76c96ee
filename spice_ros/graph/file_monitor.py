"""Detection of another program deleting, replacing or overwriting a writer's files."""

import os
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from spice_ros.graph import database


class FileMonitor:
    """Compares a store's files with their state after the writer's last write.

    Attributes:
        is_overwritten: Whether the file's content was found replaced in place, as by `cp`.
    """

    def __init__(self, path: Path) -> None:
        self.is_overwritten = False
        self._path, self._lock_path = path, database.get_lock_path(path)
        self._file_stat, self._lock_stat = path.stat(), self._lock_path.stat()
        self._signature = self._read_signature()
        wal_paths = (path.with_name(path.name + suffix) for suffix in ("-wal", "-shm"))
        self._wal_stats = {wal_path: wal_path.stat() for wal_path in wal_paths if wal_path.exists()}

    def record_write(self) -> None:
        """Accept the file's current content, which a WAL checkpoint may have changed."""
        with suppress(OSError):
            stat = self._path.stat()
            if os.path.samestat(stat, self._file_stat) and self._is_modified(stat):
                self._file_stat, self._signature = stat, self._read_signature()

    def find_fault(self) -> str:
        """Describe what happened to the files, or return an empty string if they are intact."""
        if not database.is_same_file(self._path, self._file_stat):
            return "the file was deleted or replaced"
        if self._is_modified(stat := self._path.stat()):
            if self._read_signature() != self._signature:
                self.is_overwritten = True
                return "another program overwrote the file"
            self._file_stat = stat  # Only the timestamp changed.
        for path, expected in {self._lock_path: self._lock_stat, **self._wal_stats}.items():
            if not database.is_same_file(path, expected):
                return f"{path.name} was deleted or replaced"
        return ""

    def detach_wal(self, db: sqlite3.Connection) -> None:
        """Prevent SQLite from applying the WAL of `db` to the file that replaced the store."""
        if not self.is_overwritten:
            with suppress(sqlite3.Error):
                database.truncate_wal(db)  # Completes the original file, in case it was moved.
            if database.is_same_file(self._path, self._file_stat):
                return
        for path, expected in self._wal_stats.items():
            with suppress(OSError):
                if database.is_same_file(path, expected):
                    if path.name.endswith("-wal"):
                        os.truncate(path, 0)  # Closing `db` would otherwise checkpoint it.
                    path.unlink()

    def _is_modified(self, stat: os.stat_result) -> bool:
        previous = self._file_stat
        return (stat.st_mtime_ns, stat.st_size) != (previous.st_mtime_ns, previous.st_size)

    def _read_signature(self) -> object:
        """Identify the file's content, ignoring its WAL.

        This reads through SQLite, since closing a plain descriptor would release SQLite's locks.
        """
        try:
            with closing(database.connect(f"{self._path.as_uri()}?immutable=1")) as db:
                return db.execute("SELECT * FROM state, pragma_schema_version").fetchall()
        except sqlite3.Error as error:
            return str(error)
