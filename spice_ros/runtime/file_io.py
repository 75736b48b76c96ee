"""Atomic file replacement and line-oriented reading."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from spice_ros.errors import SpiceError


@contextmanager
def replace_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path for the caller to create; on success, fsync it and move it to `path`.

    The temporary path has the name of `path`, in a private directory under `path.parent`, which
    must exist. That directory is always removed, with any other file that the writer created in it.
    The result keeps the permissions that the writer gave it. On failure, `path` is unchanged.
    """
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=path.parent) as directory:
        temporary_path = Path(directory, path.name).absolute()
        yield temporary_path
        sync_path(temporary_path)
        temporary_path.replace(path)
    sync_path(path.parent)


def sync_path(path: Path) -> None:
    """Flush a file's contents, or a directory's entries, to disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def read_numbered_lines(path: Path | None) -> Iterator[tuple[int, str]]:
    """Yield the 1-based number and the stripped text of each non-blank line of a UTF-8 file.

    If `path` is None, standard input is read.
    """
    try:
        with open(path or sys.stdin.fileno(), encoding="utf-8-sig", closefd=bool(path)) as file:
            for line_number, line in enumerate(map(str.strip, file), 1):
                if line:
                    yield line_number, line
    except UnicodeDecodeError as error:
        raise SpiceError(
            f"{path or 'stdin'} is not UTF-8 text; save it as UTF-8 ({error})"
        ) from None
