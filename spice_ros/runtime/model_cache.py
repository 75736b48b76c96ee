"""Finds base models on this machine, and downloads them from Hugging Face at pinned revisions."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from spice_ros.errors import SpiceError

# The revisions that were tested. A checkpoint's own `revisions` take precedence.
DEFAULT_REVISIONS = {
    "HuggingFaceTB/SmolLM2-360M": "f8027fd0eaeea54caa13c31d31b9fdc459c38b49",
    "facebook/dinov2-small": "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    "google/owlvit-base-patch32": "cbc355fb364588351c5d51c7f74465e8e7ec6f72",
    "openai/whisper-base.en": "911407f4214e0e1d82085af863093ec0b66f9cd6",
    "openai/whisper-small.en": "e8727524f962ee844a7319d92be39ac1bd25655a",
    "rhasspy/piper-voices": "787e2bde51f316fdd6727dbe37b765f37c766413",
    "sentence-transformers/all-MiniLM-L6-v2": "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
}

_FILE_PATTERNS = ["*.json", "*.txt", "*.jinja", "model.safetensors", "model-*.safetensors"]
_TOKENIZER_FILES = ("tokenizer.json", "tokenizer_config.json")
# By `model_type`, where a model needs other files than `_TOKENIZER_FILES`.
_REQUIRED_FILES = {
    "owlvit": ("vocab.json", "merges.txt", "tokenizer_config.json"),
    "whisper": (*_TOKENIZER_FILES, "generation_config.json"),
}
_DOWNLOAD_HINT = "Check the name and the network, or give the directory of a copy."
_MAX_TIMEOUT_S = 86_400  # poll(2) overflows at 25 days, and httpcore2 passes timeouts to it.


def resolve_model_directory(name_or_path: str | Path, revision: str | None = None) -> Path:
    """Return a local directory as it is, or the snapshot directory of a Hugging Face model.

    Args:
        name_or_path: A directory or a model name. Only missing files are downloaded.
        revision: A commit hash. Defaults to the one in `DEFAULT_REVISIONS`, or else to `main`.

    Raises:
        SpiceError: The download failed, or the model lacks a required file.
    """
    if directory := find_local_model_directory(name_or_path, revision):
        return directory

    from huggingface_hub import snapshot_download

    name = str(name_or_path)
    revision = find_revision(name, revision)
    with _guard_download(name):
        directory = Path(snapshot_download(name, revision=revision, allow_patterns=_FILE_PATTERNS))
    if missing_files := _find_missing_files(directory):
        raise SpiceError(f"the model {name} has no {', '.join(missing_files)}. {_DOWNLOAD_HINT}")
    return directory


def find_local_model_directory(
    name_or_path: str | Path, revision: str | None = None
) -> Path | None:
    """Return the model's directory, or None if a required file is not cached. Works offline."""
    if (directory := Path(name_or_path).expanduser()).is_dir():
        return directory
    snapshot = _find_snapshot(str(name_or_path), revision)
    return snapshot if snapshot and not _find_missing_files(snapshot) else None


def find_revision(name_or_path: str, revision: str | None = None) -> str | None:
    """Return the commit hash that `resolve_model_directory` uses, or None if there is none."""
    if Path(name_or_path).expanduser().is_dir():
        return None
    snapshot = _find_snapshot(name_or_path, revision)
    return snapshot.name if snapshot else revision or DEFAULT_REVISIONS.get(name_or_path)


def fetch_file(name: str, filename: str) -> Path:
    """Return one file of the Hugging Face model `name`, and download it only if it is missing."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    revision = DEFAULT_REVISIONS.get(name)
    if isinstance(cached_path := try_to_load_from_cache(name, filename, revision=revision), str):
        return Path(cached_path)
    with _guard_download(name):
        return Path(hf_hub_download(name, filename, revision=revision))


@contextmanager
def _guard_download(name: str) -> Iterator[None]:
    """Cap the hub's timeouts at `_MAX_TIMEOUT_S`, and raise any failure as a `SpiceError`."""
    from huggingface_hub import constants

    for setting in ("HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT"):
        setattr(constants, setting, min(getattr(constants, setting), _MAX_TIMEOUT_S))
    try:
        yield
    except Exception as error:  # Each version of the hub's HTTP library has its own types.
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise SpiceError(f"cannot download the model {name}: {cause}. {_DOWNLOAD_HINT}") from error


def _find_snapshot(name: str, revision: str | None) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    revision = revision or DEFAULT_REVISIONS.get(name)
    try:
        config_path = try_to_load_from_cache(name, "config.json", revision=revision)
    except ValueError as error:
        raise SpiceError(f"{name} is neither a directory nor a model name") from error
    return Path(config_path).parent if isinstance(config_path, str) else None


def _find_missing_files(directory: Path) -> list[str]:
    """Return the weight and tokenizer files that the model in `directory` needs and lacks."""
    config_path, index_path = directory / "config.json", directory / "model.safetensors.index.json"
    if not config_path.is_file():
        return [config_path.name]
    config = _read_json(config_path)
    default_files = _TOKENIZER_FILES if "vocab_size" in config else ()
    required_files = {*_REQUIRED_FILES.get(config.get("model_type", ""), default_files)}
    if index_path.is_file() and not (directory / "model.safetensors").is_file():
        required_files.update(_read_json(index_path)["weight_map"].values())
    else:
        required_files.add("model.safetensors")
    return sorted(name for name in required_files if not (directory / name).is_file())


def _read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except ValueError as error:
        raise SpiceError(f"{path.resolve()} is damaged ({error}); delete it to refetch") from None
