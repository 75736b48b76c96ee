"""`spice graph` against a writer that serves the edit socket, without ROS."""

import json
import shutil
import socket
import sqlite3
import stat
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
from graph_samples import commit_kitchen

from spice_ros.cli.main import main
from spice_ros.errors import SpiceError
from spice_ros.graph import database, edit_socket
from spice_ros.graph.edit_socket import get_socket_path, send_edit, serve_edits
from spice_ros.graph.store import Store

ADD_ATTRIBUTE = '#ADD_ATTR(1, "hot")'


@pytest.fixture
def store_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with Store("graph.db") as store:
        commit_kitchen(store)
    return store.path


@contextmanager
def serve_store(path):
    """Yield the list of updates that a node would have published."""
    published = []
    with Store(path) as store, serve_edits(store):
        store.add_listener(published.append)
        yield published


@contextmanager
def connect_client():
    with socket.socket(socket.AF_UNIX) as client:
        client.settimeout(30)
        client.connect("graph.db.sock")
        yield client


def run_command(capsys, path, *arguments):
    exit_code = main(["graph", *arguments, "--store", str(path)])
    return exit_code, *capsys.readouterr()


@pytest.mark.parametrize("options", [[], ["--json"]])
def test_output_is_identical_with_and_without_a_server(store_path, capsys, monkeypatch, options):
    monkeypatch.setattr(time, "time", lambda: 1800000000.25)
    Path("rooms.json").write_text('{"nodes": [{"id": 1, "name": "Café", "box": [1, 2, 3, 4]}]}')
    Path("invalid.json").write_text('{"nodes": [{"id": 1}]}')
    commands = [
        (0, "apply", ADD_ATTRIBUTE, '#SET_LOCATION(1, {"box": [0.1, 2, 3, 4]})'),
        (0, "apply", ADD_ATTRIBUTE),
        (1, "apply", '#ADD_NODE(0, "cup") #ADD_ATTR(99, "red")'),
        (1, "apply", " "),
        (0, "undo"),
        (0, "import", "rooms.json"),
        (1, "import", "invalid.json"),
        (0, "erase", "3"),
        (0, "lock", "1"),
        (0, "lock", "--unlock", "1"),
        (1, "lock", "99"),
        (0, "alias", "1", "Big", "Cup"),
        (0, "alias", "--remove", "1", "big cup"),
        (1, "alias", "--remove", "1", "big cup"),
        (1, "alias", "1", " "),
        (0, "merge", "6", "1"),
        (1, "merge", "6", "6"),
        (0, "revert", "13"),
        (1, "revert", "8"),
        (1, "revert", "99"),
        (1, "erase", "0"),
        (1, "erase", "-1"),
        (0, "undo"),
        (0, "clear"),
        (0, "history"),
        (0, "erase", "--all"),
    ]
    direct_path = shutil.copy(store_path, "direct.db")
    with serve_store(store_path) as published:
        for exit_code, *arguments in commands:
            expected = run_command(capsys, direct_path, *arguments, *options)
            assert expected[0] == exit_code
            assert run_command(capsys, store_path, *arguments, *options) == expected
    assert [update.revision for update in published] == [5, *range(5, 18)]


def test_backup_from_node_saves_graph_of_deleted_store(store_path, capsys):
    arguments = ("backup", "--from-node", "saved.db")
    assert "needs an active node" in run_command(capsys, store_path, *arguments)[2]
    with serve_store(store_path):
        store_path.unlink()
        assert run_command(capsys, store_path, *arguments)[1] == "wrote revision 4 to saved.db\n"
    assert "coffee mug" in run_command(capsys, "saved.db", "show")[1]


def test_failed_vacuum_is_reported_with_and_without_a_server(store_path, capsys, monkeypatch):
    monkeypatch.setattr(database, "_BUSY_TIMEOUT_S", 0.05)

    def erase_during_read():
        with closing(sqlite3.connect(store_path, isolation_level=None)) as reader:
            reader.execute("PRAGMA journal_mode = WAL")
            reader.execute("BEGIN")
            reader.execute("SELECT * FROM facts").fetchall()
            return run_command(capsys, store_path, "erase", "3")

    shutil.copy(store_path, "original.db")
    with serve_store(store_path):
        exit_code, output, error = erase_during_read()
        assert exit_code == 1 and output.startswith("[5] erase") and "still in" in error
        assert run_command(capsys, store_path, "clear")[0] == 0
    shutil.copy("original.db", store_path)
    assert erase_during_read() == (exit_code, output, error)


def test_long_and_symlinked_paths_reach_the_private_socket(tmp_path, capsys):
    path, link = tmp_path / ("d" * 200) / ("f" * 200), tmp_path / "link.db"
    link.symlink_to(path)
    with serve_store(path) as published:
        assert stat.S_IMODE(get_socket_path(path).stat().st_mode) == 0o600
        assert run_command(capsys, link, "apply", '#ADD_NODE(0, "cup")')[0] == 0
    assert len(published) == 1
    assert list(path.parent.iterdir()) == [path]


def test_stale_socket_is_refused_and_then_replaced(store_path, capsys):
    with socket.socket(socket.AF_UNIX) as stale_socket:
        stale_socket.bind("graph.db.sock")
    with Store(store_path):
        assert "accepts no edits" in run_command(capsys, store_path, "undo")[2]
    with serve_store(store_path):
        assert send_edit(store_path, "undo", "").update.revision == 5


def test_file_with_the_socket_name_is_kept_and_logged(store_path, capsys, caplog):
    get_socket_path(store_path).write_text("notes")
    with serve_store(store_path):
        assert "accepts no edits" in run_command(capsys, store_path, "undo")[2]
    assert "cannot create the socket" in caplog.text
    assert get_socket_path(store_path).read_text() == "notes"


def test_stalled_client_blocks_neither_edits_nor_shutdown(store_path):
    start_time = time.monotonic()
    with socket.socket(socket.AF_UNIX) as client, serve_store(store_path):
        client.connect("graph.db.sock")
        assert send_edit(store_path, "undo", "").update.revision == 5
    assert time.monotonic() - start_time < edit_socket.CLIENT_IDLE_TIMEOUT_S


def test_stalled_client_is_disconnected(store_path, monkeypatch):
    monkeypatch.setattr(edit_socket, "CLIENT_IDLE_TIMEOUT_S", 0.05)
    with serve_store(store_path), connect_client() as client:
        assert client.recv(1) == b""


@pytest.mark.parametrize(
    ("request_bytes", "expected_error"),
    [
        (b'{"action": "erase", "argument": "1', "must be a JSON object"),
        (b'{"action": "erase"}\n', "must be a JSON object"),
        (b"\xff\n", "must be a JSON object"),
        (b'{"action": "erase", "argument": ""}\n', "expects a revision number"),
        (b'{"action": "split", "argument": ""}\n', "unknown action 'split'"),
    ],
)
def test_invalid_request_is_rejected(store_path, request_bytes, expected_error):
    with serve_store(store_path) as published, connect_client() as client:
        client.sendall(request_bytes)
        client.shutdown(socket.SHUT_WR)
        assert expected_error in json.loads(client.recv(1000))["error"]
    assert not published


def test_oversized_request_is_rejected(store_path, monkeypatch):
    monkeypatch.setattr(edit_socket, "MAX_REQUEST_BYTES", 1000)
    with serve_store(store_path) as published, pytest.raises(SpiceError, match="than 1000 bytes"):
        send_edit(store_path, "apply", ADD_ATTRIBUTE * 100_000)
    assert not published


def test_concurrent_edits_each_get_a_revision(store_path):
    def add_node(_):
        return send_edit(store_path, "apply", '#ADD_NODE(0, "cup")').update.revision

    with serve_store(store_path), ThreadPoolExecutor(10) as pool:
        assert sorted(pool.map(add_node, range(20))) == list(range(5, 25))


def test_response_timeout_reports_unknown_outcome(store_path, monkeypatch):
    monkeypatch.setattr(edit_socket, "RESPONSE_TIMEOUT_S", 0.05)
    committed = threading.Event()
    with Store(store_path) as store, serve_edits(store):
        store.add_listener(lambda _: committed.set())
        with store.lock, pytest.raises(SpiceError, match="may have been committed"):
            send_edit(store_path, "undo", "")
        assert committed.wait(30)


def test_request_completed_after_shutdown_is_rejected(store_path):
    with Store(store_path) as store, socket.socket(socket.AF_UNIX) as client:
        client.settimeout(30)
        with serve_edits(store):
            client.connect("graph.db.sock")
            send_edit(store_path, "undo", "")  # Connections are accepted in order.
        client.sendall(b'{"action": "clear", "argument": ""}\n')
        assert "no longer active" in json.loads(client.recv(1000))["error"]
        assert store.revision == 5
