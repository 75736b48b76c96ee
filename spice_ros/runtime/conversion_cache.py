"""The cache of converted models. An entry is verified against its checksums at each use."""

import hashlib
import json
import logging
import os
import shutil
from collections.abc import Callable
from pathlib import Path

import xxhash
from filelock import FileLock

from spice_ros.runtime.file_io import sync_path

_MODEL_SUFFIXES = (".json", ".safetensors", ".bin")
_CHECKSUM_FILE = "checksums.json"
_READ_SIZE_BYTES = 1 << 20
_log = logging.getLogger(__name__)


def get_cache_directory() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "spice_ros"


def get_or_convert_model(
    source_directory: Path, kind: str, convert: Callable[[Path], None], version: object = 1
) -> Path:
    """Return the directory that `convert` filled from `source_directory`.

    The conversion is atomic. It runs again, and replaces the previous result, when the source files
    or `version` have changed, or when the result no longer matches its checksums.

    Args:
        source_directory: The model to convert.
        kind: The name of the conversion; each has its own cache entry.
        convert: Writes its files into the empty directory that it is given.
        version: Everything else that the output depends on. Its `repr` is part of the cache key.
    """
    source_key = compute_cache_key(str(source_directory.resolve()))
    entry_directory = get_cache_directory() / f"{kind}-{source_key}"
    target = entry_directory / compute_cache_key((compute_fingerprint(source_directory), version))
    if _is_intact(target):
        return target
    entry_directory.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{entry_directory}.lock"):  # Two nodes that start together convert once.
        if _is_intact(target):
            return target
        if target.exists():
            _log.warning("the converted model in %s is damaged; converting it again", target)
        shutil.rmtree(entry_directory, ignore_errors=True)
        staging_directory = entry_directory / "staging"
        staging_directory.mkdir(parents=True)
        try:
            convert(staging_directory)
            checksums = {path.name: _compute_checksum(path) for path in staging_directory.iterdir()}
            (staging_directory / _CHECKSUM_FILE).write_text(json.dumps(checksums))
            for path in staging_directory.iterdir():
                sync_path(path)  # Otherwise the rename can reach the disk before the contents.
            staging_directory.rename(target)
        finally:
            shutil.rmtree(staging_directory, ignore_errors=True)
    return target


def compute_fingerprint(directory: Path) -> str:
    """Return a key that changes when a model file is replaced, without reading the weights."""
    paths = sorted(path for path in directory.iterdir() if path.suffix in _MODEL_SUFFIXES)
    return compute_cache_key(
        [(path.name, path.stat().st_size, int(path.stat().st_mtime)) for path in paths]
    )


def compute_cache_key(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]


def _is_intact(directory: Path) -> bool:
    try:
        expected = json.loads((directory / _CHECKSUM_FILE).read_bytes())
        return all(_compute_checksum(directory / name) == value for name, value in expected.items())
    except (OSError, ValueError, AttributeError):
        return False


def _compute_checksum(path: Path) -> str:
    checksum = xxhash.xxh3_64()
    with path.open("rb", buffering=0) as file:
        while block := file.read(_READ_SIZE_BYTES):
            checksum.update(block)
    return checksum.hexdigest()
