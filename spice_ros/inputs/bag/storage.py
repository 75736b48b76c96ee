"""Access to the storage files of a recording, with or without its `metadata.yaml`."""

import re
import shutil
import sqlite3
from collections.abc import Collection, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from operator import attrgetter
from pathlib import Path
from tempfile import TemporaryDirectory

import yaml
from rosbags import rosbag1, rosbag2
from rosbags.interfaces import Connection

from spice_ros.errors import SpiceError
from spice_ros.inputs.bag.compression import decompress_file
from spice_ros.inputs.bag.mcap_scanner import McapScanner

_STORAGE_SUFFIX = re.compile(r"\.((db3|mcap)(\.zstd)?|bag(\.active)?)$")


def is_bag(path: Path) -> bool:
    return path.is_dir() or path.name == "metadata.yaml" or bool(_STORAGE_SUFFIX.search(path.name))


def make_absolute(topic: str) -> str:
    return "/" + topic.lstrip("/")


class Bag:
    """The storage files of one recording, in time order. Topic names are absolute."""

    def __init__(self, path: Path, stack: ExitStack) -> None:
        self._stack = stack
        self.warnings: list[str] = []  # The parts of the recording that are missing.
        listed_paths = _read_listed_paths(path) if path.is_dir() else [path]
        readers, errors = [], []
        for file_path in listed_paths or _find_storage_paths(path):
            try:
                readers.append(self._open_file(file_path))
            except Exception as error:
                errors.append(f"{file_path.name}: {error}" if path.is_dir() else str(error))
        # Without metadata, the recorder may have been killed while it wrote its last file.
        if errors and (listed_paths or not readers):
            raise ValueError(errors[0])
        self.warnings += [f"skipped {error}" for error in errors]
        self._readers = readers if listed_paths else sorted(readers, key=attrgetter("start_time"))
        self.start_time_ns = min(reader.start_time for reader in readers)
        end_time_ns = max(reader.end_time for reader in readers)
        self.duration_s = max(end_time_ns - self.start_time_ns, 0) / 1e9
        self.connections = [
            connection._replace(topic=make_absolute(connection.topic))
            for reader in self._readers
            for connection in reader.connections
        ]

    def read_messages(
        self, topics: Collection[str]
    ) -> Iterator[tuple[str, Connection, int, bytes]]:
        """Yield the topic, connection, record time in ns and data of the messages on `topics`."""
        for reader in self._readers:
            connections = [c for c in reader.connections if make_absolute(c.topic) in topics]
            if connections:  # To rosbags, an empty list selects every connection.
                for connection, time_ns, data in reader.messages(connections):
                    yield make_absolute(connection.topic), connection, time_ns, data

    def _open_file(self, path: Path) -> rosbag1.Reader | rosbag2.Reader | McapScanner:
        if path.suffix == ".zstd":
            decompress_file(path, path := self._create_temporary_path(path.stem))
        if path.suffix == ".db3":
            return self._stack.enter_context(rosbag2.Reader(self._apply_write_ahead_log(path)))
        if path.suffix != ".mcap":
            return self._stack.enter_context(rosbag1.Reader(path))
        with suppress(Exception):  # The scanner reports the errors that it cannot recover from.
            reader = self._stack.enter_context(rosbag2.Reader(path))
            if getattr(reader.storage, "chunks", None):
                return reader
        scanner = McapScanner(path)
        if scanner.is_truncated:
            duration_s = (scanner.end_time - scanner.start_time) / 1e9
            self.warnings.append(f"{path.name} is truncated; read its first {duration_s:.1f} s")
        return scanner

    def _apply_write_ahead_log(self, path: Path) -> Path:
        """Merge the log that a killed recorder leaves, which rosbags ignores, into a copy."""
        log_path = Path(f"{path}-wal")
        if not (log_path.is_file() and log_path.stat().st_size):
            return path
        copy_path = shutil.copyfile(path, self._create_temporary_path(path.name))
        shutil.copyfile(log_path, f"{copy_path}-wal")
        with closing(sqlite3.connect(copy_path)) as database:
            database.execute("PRAGMA journal_mode = DELETE")
        return copy_path

    def _create_temporary_path(self, name: str) -> Path:
        return Path(self._stack.enter_context(TemporaryDirectory()), name)


@contextmanager
def open_bag(path: Path) -> Iterator[Bag]:
    """Open a bag directory or a storage file. Errors in the block become `SpiceError`s."""
    try:
        with ExitStack() as stack:
            yield Bag(path, stack)
    except SpiceError as error:
        raise SpiceError(f"{path}: {error}") from error
    except Exception as error:  # A corrupt bag raises any error of SQLite, zstd, lz4 or struct.
        raise SpiceError(f"cannot read the bag {path}: {error}") from error


def _read_listed_paths(directory: Path) -> list[Path]:
    """Return the files that `metadata.yaml` lists, or none if it is missing or incomplete."""
    try:
        metadata = yaml.safe_load((directory / "metadata.yaml").read_bytes())
        names = metadata["rosbag2_bagfile_information"]["relative_file_paths"]
        return [directory / Path(name).name for name in names]
    except (FileNotFoundError, yaml.YAMLError, KeyError, TypeError):
        return []


def _find_storage_paths(directory: Path) -> list[Path]:
    paths = {path for path in directory.iterdir() if _STORAGE_SUFFIX.search(path.name)}
    paths = {path for path in paths if path.is_file() and not path.name.startswith(".")}
    # The recorder deletes a file only after its compressed copy is complete.
    paths -= {Path(f"{path}.zstd") for path in paths}
    if not paths:
        raise SpiceError("not a bag: found no metadata.yaml, and no .db3, .mcap or .bag file")
    # The names of a split recording's files differ only in an index and a timestamp.
    if len({re.sub(r"\d+", "", _STORAGE_SUFFIX.sub("", path.name)) for path in paths}) > 1:
        names = ", ".join(sorted(path.name for path in paths)[:5])
        raise SpiceError(f"found no metadata.yaml and several recordings; pass one of: {names}")
    return sorted(paths)
