import os
import random
import re
import resource
import signal
import sqlite3
import subprocess
import sys
import threading
import time
from contextlib import closing, contextmanager

import pytest
from graph_samples import commit_kitchen, commit_program, generate_operations

from spice_ros.errors import SpiceError
from spice_ros.graph import database, mend
from spice_ros.graph import operations as ops
from spice_ros.graph.query import query
from spice_ros.graph.scene_graph import OperationError, SceneGraph
from spice_ros.graph.store import Store, StoreBusyError, StoreError, get_default_store_path
from spice_ros.graph.update import Update


@pytest.fixture
def path(tmp_path):
    return tmp_path / "odd ?name#%41" / "graph.db"


@pytest.fixture
def kitchen_path(path):
    with Store(path) as store:
        commit_kitchen(store)
    return path


def read_directory(path):
    return {file.name: file.read_bytes() for file in path.parent.iterdir()}


def run_sql(path, script):
    with closing(sqlite3.connect(path)) as db:
        db.executescript(script)


@contextmanager
def limit_file_size(size):
    """Make writes beyond `size` bytes fail in the kernel, to simulate a full disk."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_store_reopens_with_same_graph_and_history(path):
    with Store(path) as store:
        updates = commit_kitchen(store)
    with Store(path) as reopened:
        assert (reopened.graph, reopened.revision, reopened.history()) == (store.graph, 4, updates)
        assert [len(reopened.graph_at(revision)) for revision in range(5)] == [0, 2, 4, 5, 6]


def test_default_store_path_differs_per_namespace(monkeypatch, tmp_path):
    monkeypatch.setenv("ROS_HOME", str(tmp_path))
    assert (
        get_default_store_path("/")
        == get_default_store_path()
        == tmp_path / "spice_ros/scene_graph.db"
    )
    assert len({get_default_store_path(namespace) for namespace in ("", "/a", "/a/b", "/a_b")}) == 4


def test_commit_is_atomic(kitchen_path):
    with Store(kitchen_path) as store:
        with pytest.raises(OperationError, match="no node 99"):
            commit_program(store, "half", '#ADD_NODE(7, "cat") #ADD_EDGE(7, "on", 99)')
        with pytest.raises(StoreError):
            commit_program(store, "not text: \udc80", '#ADD_NODE(7, "cat")')
        assert (len(store.graph), store.graph.next_id, store.revision) == (6, 7, 4)
        assert commit_program(store, "whole", '#ADD_NODE(7, "cat")').revision == 5


@pytest.mark.parametrize(
    "program", ["", '#ADD_ATTR(1, "red")', '#REMOVE_ATTR(1, "red") #ADD_ATTR(1, "red")']
)
def test_commit_without_effect_stores_no_transcript(kitchen_path, program):
    with Store(kitchen_path) as store:
        update = commit_program(store, "my password is swordfish", program)
        assert (update.operations, update.revision) == ((), 4)
        assert update.transcript == "my password is swordfish"
    assert b"swordfish" not in kitchen_path.read_bytes()


@pytest.mark.parametrize("remove_all", [mend.clear, lambda store: mend.erase(store, None)])
def test_ids_are_never_reused(kitchen_path, remove_all):
    with Store(kitchen_path) as store:
        remove_all(store)
    with Store(kitchen_path) as store:
        assert (len(store.graph), store.graph.next_id) == (0, 7)
        with pytest.raises(OperationError, match="has been used"):
            commit_program(store, "a cat", '#ADD_NODE(6, "cat")')


def test_store_rejects_second_writer_including_via_symlink(kitchen_path, tmp_path):
    (tmp_path / "link.db").symlink_to(kitchen_path)
    with Store(kitchen_path) as store:
        for name in (kitchen_path, tmp_path / "link.db", kitchen_path):
            with pytest.raises(StoreBusyError, match="another writer"):
                Store(name)
        assert commit_program(store, "a cat", '#ADD_NODE(7, "cat")').revision == 5


def overwrite_page(path):
    with path.open("r+b") as file:
        file.seek(2 * 4096)
        file.write(b"\xa5" * 4096)


def write_foreign_database(path):
    path.unlink()
    run_sql(path, "CREATE TABLE messages (data BLOB)")


@pytest.mark.parametrize("read_only", [False, True])
@pytest.mark.parametrize(
    ("corrupt_file", "message"),
    [
        (lambda path: path.write_text("my notes\n" * 100), "not a store"),
        (lambda path: path.write_text("\n"), "not a store"),
        (lambda path: os.truncate(path, 6000), "damaged"),
        (overwrite_page, "damaged"),
        (lambda path: path.write_bytes(path.read_bytes().replace(b"sink", b"silk")), "damaged"),
        (lambda path: run_sql(path, "DELETE FROM facts WHERE value = 'sink'"), "damaged"),
        (lambda path: run_sql(path, "DELETE FROM updates"), "damaged"),
        (lambda path: run_sql(path, "DROP TABLE state"), "no such table"),
        (write_foreign_database, "another program's"),
        (lambda path: run_sql(path, "PRAGMA user_version = 3"), "format 3.*newer"),
    ],
)
def test_store_rejects_invalid_file_without_modifying_it(
    kitchen_path, corrupt_file, message, read_only
):
    corrupt_file(kitchen_path)
    before = read_directory(kitchen_path)
    with pytest.raises(StoreError, match=message):
        Store(kitchen_path, read_only)
    assert read_directory(kitchen_path) == before


def test_store_rejects_directory_and_initializes_empty_file(tmp_path):
    with pytest.raises(StoreError, match="must be a file"):
        Store(tmp_path)
    (tmp_path / "empty.db").touch()
    with Store(tmp_path / "empty.db") as store:
        assert commit_kitchen(store)[-1].revision == 4


def test_store_files_have_mode_0600(path):
    with Store(path) as store:
        commit_kitchen(store)
        assert {file.stat().st_mode & 0o777 for file in path.parent.iterdir()} == {0o600}


def test_reader_creates_and_modifies_no_files(kitchen_path, tmp_path):
    with pytest.raises(StoreError, match="no store at"):
        Store(tmp_path / "nowhere/graph.db", read_only=True)
    assert not (tmp_path / "nowhere").exists()
    before = read_directory(kitchen_path)
    with Store(kitchen_path, read_only=True) as reader:
        with pytest.raises(StoreError, match="read-only"):
            mend.clear(reader)
        assert len(reader.graph) == 6
        assert read_directory(kitchen_path) == before and list(before) == ["graph.db"]


def test_reader_refreshes_across_successive_writers(kitchen_path):
    with Store(kitchen_path, read_only=True) as reader:
        for node_id in (7, 8):
            with Store(kitchen_path) as writer:
                commit_program(writer, "a cat", f'#ADD_NODE({node_id}, "cat")')
                reader.refresh_graph()
                assert (reader.graph, reader.revision) == (writer.graph, writer.revision)


@pytest.mark.parametrize("size", [0, 10_000], ids=["no write succeeds", "part of one does"])
def test_commit_on_full_disk_keeps_memory_and_file_consistent(kitchen_path, size):
    with Store(kitchen_path) as store:
        before = store.graph.copy()
        with limit_file_size(size):
            for change in (mend.clear, Store.undo, lambda store: mend.erase(store, 1)):
                with pytest.raises(StoreError, match="cannot write"):
                    change(store)
            assert (store.graph, store.revision) == (before, 4)
            assert query(store, "mugs").total == 2
        assert commit_program(store, "a cat", '#ADD_NODE(7, "cat")').revision == 5
    with Store(kitchen_path) as reopened:
        assert reopened.graph == store.graph


def test_reader_opens_store_on_full_disk_after_failed_write(kitchen_path):
    with Store(kitchen_path) as store:
        commit_program(store, "a cat", '#ADD_NODE(7, "cat")')
        with limit_file_size(0):
            with pytest.raises(StoreError, match="cannot write"):
                mend.clear(store)
            store.close()
    for _ in range(2):  # With the WAL that the writer left, then with none and no index.
        with limit_file_size(0), Store(kitchen_path, read_only=True) as reader:
            assert (reader.graph, len(reader.history())) == (store.graph, 5)
        run_sql(kitchen_path, "PRAGMA journal_mode = WAL")


def overwrite_file(path, backup_path):
    subprocess.run(["cp", backup_path, path], check=True)


@pytest.mark.parametrize(
    ("damage", "message", "file_revision", "history_length"),
    [
        (overwrite_file, "overwrote the file", 4, 1),
        (lambda path, backup_path: backup_path.replace(path), "file was deleted or replaced", 4, 5),
        (lambda path, _: path.unlink(), "file was deleted or replaced", 0, 5),
        (lambda path, _: database.get_lock_path(path).unlink(), "db.lock was deleted", 5, 5),
        (lambda path, _: path.with_suffix(".db-wal").unlink(), "db-wal was deleted", 5, 5),
    ],
)
def test_commit_is_refused_after_external_change_to_files(
    kitchen_path, tmp_path, damage, message, file_revision, history_length
):
    with Store(kitchen_path) as store:
        mend.backup(store, tmp_path / "old.db")
        commit_program(store, "a cat", '#ADD_NODE(7, "cat")')
        assert store.check_file() == ""
        damage(kitchen_path, tmp_path / "old.db")
        for _ in range(2):
            with pytest.raises(StoreError, match=message):
                mend.clear(store)
        assert message in store.check_file()
        assert query(store, "cat").total == 1
        assert mend.backup(store, tmp_path / "saved.db") == 5
    with Store(tmp_path / "saved.db") as saved, Store(kitchen_path) as reopened:
        assert (saved.graph, len(saved.history())) == (store.graph, history_length)
        assert reopened.revision == file_revision


def test_close_leaves_overwritten_file_unmodified(kitchen_path, tmp_path):
    with Store(kitchen_path) as store:
        mend.backup(store, tmp_path / "old.db")
        mend.clear(store)
        overwrite_file(kitchen_path, tmp_path / "old.db")
    assert read_directory(kitchen_path) == {"graph.db": (tmp_path / "old.db").read_bytes()}


def test_check_file_accepts_checkpoints_and_metadata_changes(kitchen_path):
    with Store(kitchen_path) as store:
        store._db.execute("PRAGMA wal_autocheckpoint = 5")
        for number in range(10):
            commit_program(store, "a label", f'#ADD_ATTR(1, "{number}")')
            os.utime(kitchen_path, (number, number))
        mend.erase(store, 5)
        kitchen_path.chmod(0o640)
        assert store.check_file() == ""


def test_vacuum_blocked_by_reader_is_retried_at_next_commit(kitchen_path, monkeypatch):
    monkeypatch.setattr(database, "_BUSY_TIMEOUT_S", 0.01)
    with Store(kitchen_path) as store:
        with Store(kitchen_path, read_only=True) as reader, reader.begin_read_transaction():
            assert mend.erase(store, 3).revision == 5
            assert store.needs_vacuum
        commit_program(store, "a cat", '#ADD_NODE(7, "cat")')
        assert not store.needs_vacuum
        assert b"Three red" not in b"".join(read_directory(kitchen_path).values())


def test_store_supports_concurrent_commits_and_queries(path):
    def commit_and_query():
        for _ in range(20):
            mend.apply(store, [ops.AddNode(0, "cup")])
            query(store, "cups")

    with Store(path) as store:
        threads = [threading.Thread(target=commit_and_query) for _ in range(3)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        assert query(store, "cups").total == store.revision == 60


WRITER_SCRIPT = """
import os, sys
from spice_ros.graph import mend, operations as ops
from spice_ros.graph.store import Store
mend.apply(Store(), [ops.AddNode(0, "cup")])  # Run the lazy imports before forking.
for _ in sys.stdin:
    if os.fork():
        os.wait()
        print("ended", flush=True)
        continue
    print(os.getpid(), flush=True)
    while True:
        with Store(sys.argv[1]) as store:
            for _ in range(3):
                revision = mend.apply(store, [ops.AddNode(0, "cup", ("red",))]).revision
                os.write(1, b"%d\\n" % revision)
"""


def test_sigkill_loses_no_acknowledged_commit(tmp_path):
    rng, path = random.Random(0), tmp_path / "graph.db"
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with subprocess.Popen([sys.executable, "-c", WRITER_SCRIPT, path], **options) as writers:
        Store(path).close()
        for _ in range(40):
            writers.stdin.write("\n")
            pid = int(writers.stdout.readline())
            time.sleep(rng.uniform(0, 0.08))
            os.kill(pid, signal.SIGKILL)
            acknowledged = [int(line) for line in iter(writers.stdout.readline, "ended\n")]
            with Store(path, read_only=True) as store:
                assert len(store.graph) == store.revision >= max(acknowledged, default=0)
    assert store.revision > 0


@pytest.mark.parametrize("seed", range(12))
def test_replay_of_updates_or_history_reproduces_graph(path, seed):
    rng, subscriber, graphs, used_ids = random.Random(seed), SceneGraph(), {}, set()
    store = Store(path)
    for _ in range(60):
        sample, node_ids = rng.random(), sorted(store.graph.ids)
        try:
            if sample < 0.5:
                operations = generate_operations(rng, store.graph)
                update = store.commit(Update("speech", operations, rng.choice(["cup", "it"])))
            elif sample < 0.55 and node_ids:
                operation = ops.SetLocation(node_ids[0], ops.Location((1, 2, 3, sample), 1.0))
                update = store.commit(Update("locate", (operation,)))
            elif sample < 0.6 and len(node_ids) > 1:
                update = mend.merge(store, *rng.sample(node_ids, 2))
            elif sample < 0.7:
                update = mend.revert(store, rng.randint(0, store.revision))
            elif sample < 0.8:
                update = store.undo()
            elif sample < 0.82:
                update = mend.clear(store)
            elif sample < 0.86:
                update = mend.import_graph(store, store.graph.copy())
            elif sample < 0.97:
                update = mend.erase(store, rng.randint(0, store.revision) or None)
                graphs.clear()  # An erasure rewrites the earlier revisions.
            else:
                store.close()
                store = Store(path)
                continue
        except SpiceError as error:
            assert re.search("nothing to undo|no revision|be reverted|was erased", str(error))
            continue
        new_ids = {item.id for item in update.operations if isinstance(item, ops.AddNode)}
        assert update.cause in ("undo", "revert", "erase") or not new_ids & used_ids
        used_ids |= new_ids
        subscriber.apply(update.operations)
        assert subscriber == store.graph
        graphs[store.revision] = subscriber.copy()
    store.close()

    with Store(path) as store:
        replayed = SceneGraph()
        for update in store.history():
            replayed.apply(update.operations)
            assert replayed == store.graph_at(update.revision)
            assert replayed == graphs.get(update.revision, replayed)
        assert replayed == store.graph == subscriber
        assert store.graph.index == subscriber.index
        assert all(match.evidence for match in query(store, limit=1000).matches)


def test_listener_receives_each_durable_update_in_order(kitchen_path):
    received = []

    def record_update(update):
        with Store(kitchen_path, read_only=True) as reader:
            received.append((update, reader.revision))

    with Store(kitchen_path) as store:
        unsubscribe = store.add_listener(record_update)
        updates = [
            commit_program(store, "a cat", '#ADD_NODE(7, "cat")'),
            commit_program(store, "hello", ""),
            store.undo(),
            mend.erase(store, 3),
            mend.clear(store),
        ]
        with pytest.raises(OperationError):
            commit_program(store, "invalid", "#REMOVE_NODE(99)")
        unsubscribe()
        unsubscribe()
        store.undo()
    assert received == list(zip(updates, [5, 5, 6, 7, 8], strict=True))


def test_listener_exception_is_logged_and_does_not_fail_commit(caplog):
    store, received = Store(), []
    store.add_listener(lambda _: 1 / 0)
    store.add_listener(received.append)
    assert commit_kitchen(store) == received
    assert "listener failed at revision 4" in caplog.text and "ZeroDivisionError" in caplog.text


def test_transaction_blocks_commits_from_other_threads():
    store = Store()
    thread = threading.Thread(target=commit_kitchen, args=[store])
    with store.transaction() as graph:
        thread.start()
        thread.join(0.1)
        assert graph is store.graph and store.revision == 0
    thread.join()
    assert store.revision == 4


def test_caller_error_is_not_reported_as_corruption(kitchen_path):
    with Store(kitchen_path) as store:
        with pytest.raises(SpiceError, match=r"^there is no revision '0': the store has 0 to 4$"):
            store.graph_at("0")
        with pytest.raises(KeyError), store.begin_read_transaction():
            raise KeyError
        with pytest.raises(TypeError):
            query(store, "mug", limit=1.5)
        assert len(store.graph_at(1)) == 2


@pytest.mark.parametrize(
    ("script", "read"),
    [
        ("UPDATE updates SET operations = '[{'", Store.history),
        ("UPDATE updates SET inverse = '[{}]'", Store.undo),
        ("DELETE FROM updates WHERE revision = 1", lambda store: query(store, "mug")),
    ],
)
def test_undecodable_row_is_reported_as_corruption(kitchen_path, script, read):
    run_sql(kitchen_path, script)
    with Store(kitchen_path) as store, pytest.raises(StoreError, match="is damaged"):
        read(store)
