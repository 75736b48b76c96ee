"""Downloads, with the real client against a hub on the loopback interface."""

import hashlib
import json
import threading
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import huggingface_hub
import pytest
from huggingface_hub import constants

from spice_ros.errors import SpiceError
from spice_ros.parser.checkpoint import BUNDLED_DIRECTORY, Checkpoint
from spice_ros.runtime import model_cache

NAME = "some/model"
OLD_REVISION, NEW_REVISION = "a" * 40, "b" * 40


class HubHandler(BaseHTTPRequestHandler):
    """Serves `server.files[revision]`; `server.main` is the revision of the main branch."""

    def do_GET(self):
        path = self.path.partition("?")[0].rstrip("/")
        self.server.paths.append(path)
        revision = next(
            (commit for commit in self.server.files if commit in path), self.server.main
        )
        files = self.server.files[revision]
        if "/tree/" in path:
            entries = [
                {"type": "file", "path": name, "size": len(data), "oid": compute_etag(data)}
                for name, data in files.items()
            ]
            body = json.dumps(entries).encode()
        elif path.startswith("/api/"):
            siblings = [{"rfilename": name} for name in files]
            body = json.dumps({"id": NAME, "sha": revision, "siblings": siblings}).encode()
        else:
            body = files[path.rpartition("/")[2]]
        self.send_response(200)
        self.send_header("X-Repo-Commit", revision)
        self.send_header("ETag", compute_etag(body))
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def do_HEAD(self):
        self.do_GET()

    def log_message(self, *_):
        pass


def compute_etag(data):
    return hashlib.sha1(b"blob %d\0%s" % (len(data), data)).hexdigest()


@pytest.fixture
def server(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), HubHandler) as server:
        small_files = {
            "config.json": b'{"vocab_size": 9}',
            "tokenizer.json": b"{}",
            "tokenizer_config.json": b"{ }",
        }
        server.files = {
            revision: small_files | {"model.safetensors": revision.encode()}
            for revision in (OLD_REVISION, NEW_REVISION)
        }
        server.main, server.paths = OLD_REVISION, []
        endpoint = f"http://127.0.0.1:{server.server_port}"
        for name in ("snapshot_download", "hf_hub_download"):
            download = partial(getattr(huggingface_hub, name), endpoint=endpoint, token=False)
            monkeypatch.setattr(huggingface_hub, name, download)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def read_weights(directory):
    return (directory / "model.safetensors").read_text()


def test_local_directory_is_returned_unchanged(tmp_path):
    assert model_cache.resolve_model_directory(str(tmp_path)) == tmp_path


def test_missing_directory_is_rejected_without_a_download(tmp_path):
    with pytest.raises(SpiceError, match="neither a directory"):
        model_cache.resolve_model_directory(tmp_path / "missing")


def test_cached_files_need_no_network(server):
    expected = (
        model_cache.resolve_model_directory(NAME),
        model_cache.fetch_file(NAME, "tokenizer.json"),
    )
    server.paths.clear()
    assert (
        model_cache.resolve_model_directory(NAME),
        model_cache.fetch_file(NAME, "tokenizer.json"),
    ) == expected
    assert server.paths == []


@pytest.mark.parametrize("filename", ["tokenizer.json", "model.safetensors"])
def test_missing_file_is_fetched_from_the_cached_revision(server, filename):
    path = model_cache.resolve_model_directory(NAME) / filename
    path.resolve().unlink()
    server.main = NEW_REVISION
    assert model_cache.find_local_model_directory(NAME) is None
    assert (
        read_weights(model_cache.resolve_model_directory(NAME)) == OLD_REVISION and path.is_file()
    )


def test_model_with_a_missing_shard_is_refused(server):
    files = server.files[OLD_REVISION]
    index = {"weight_map": {"a": "model-1.safetensors", "b": "model-2.safetensors"}}
    files["model.safetensors.index.json"] = json.dumps(index).encode()
    files["model-1.safetensors"] = files.pop("model.safetensors")
    with pytest.raises(SpiceError, match=r"some/model has no model-2\.safetensors"):
        model_cache.resolve_model_directory(NAME)


def test_failed_download_names_the_model_and_the_cause(server, monkeypatch):
    def raise_connection_error(*_, **__):
        raise ConnectionError("no route to host")

    monkeypatch.setattr(huggingface_hub, "snapshot_download", raise_connection_error)
    with pytest.raises(SpiceError, match="some/model: no route to host"):
        model_cache.resolve_model_directory(NAME)


@pytest.mark.parametrize("setting", ["HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT"])
def test_download_works_with_a_huge_timeout(server, monkeypatch, setting):
    monkeypatch.setattr(constants, setting, 1_500_000_000)
    assert model_cache.fetch_file(NAME, "tokenizer.json").read_bytes() == b"{}"
    monkeypatch.setattr(constants, setting, 1_500_000_000)
    assert read_weights(model_cache.resolve_model_directory(NAME)) == OLD_REVISION


def test_checkpoint_keeps_its_base_model_after_main_has_moved(server, tmp_path, monkeypatch):
    architecture = Checkpoint.open().architecture.model_copy(update={"language_model": NAME})
    architecture.resolve_language_model()
    Checkpoint.save(tmp_path / "checkpoint", architecture, {})
    server.main = NEW_REVISION
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "another_machine"))
    assert read_weights(model_cache.resolve_model_directory(NAME)) == NEW_REVISION
    directory = Checkpoint.open(tmp_path / "checkpoint").architecture.resolve_language_model()
    assert read_weights(directory) == OLD_REVISION


def test_checkpoint_without_revisions_gets_the_tested_ones(tmp_path):
    """Release 0.2.0 wrote only these two keys."""
    config = json.loads((BUNDLED_DIRECTORY / "config.json").read_bytes())
    released = {key: config[key] for key in ("format_version", "architecture")}
    (tmp_path / "config.json").write_text(json.dumps(released))
    for name in ("weights.safetensors", "habits.json"):
        (tmp_path / name).symlink_to(BUNDLED_DIRECTORY / name)
    assert Checkpoint.open(tmp_path).architecture.find_revisions() == config["revisions"]
    assert len(config["revisions"]) == 3
