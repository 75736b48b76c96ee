"""A store written by release 0.2.0 opens with nothing lost."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from data_samples import TEST_DATA
from graph_samples import commit_program

from spice_ros.cli.main import main
from spice_ros.errors import SpiceError
from spice_ros.graph import database, evidence, mend
from spice_ros.graph.facts import Fact
from spice_ros.graph.query import query
from spice_ros.graph.reading import parse_graph_json, parse_operations_json
from spice_ros.graph.scene_graph import SceneGraph
from spice_ros.graph.store import Store

RELEASED_STORE = TEST_DATA / "store-format-1.db"
GRAPH = json.loads((TEST_DATA / "store-format-1.json").read_text())
HISTORY = list(
    map(json.loads, (TEST_DATA / "store-format-1-history.json").read_text().splitlines())
)
ERASE_REVISION = 7


@pytest.fixture
def store_path(tmp_path):
    return Path(shutil.copyfile(RELEASED_STORE, tmp_path / "graph.db"))


@pytest.fixture(params=[True, False], ids=["read_only", "writable"])
def store(request, store_path):
    with Store(store_path, read_only=request.param) as store:
        yield store


def test_command_output_matches_release_without_modifying_file(store_path, capsys):
    for action, expected in (("show", [GRAPH]), ("history", HISTORY)):
        assert main(["graph", action, "--json", "--store", str(store_path)]) == 0
        assert list(map(json.loads, capsys.readouterr().out.splitlines())) == expected
    assert store_path.read_bytes() == RELEASED_STORE.read_bytes()


def test_graph_and_history_are_complete(store):
    assert (store.revision, store.graph) == (GRAPH["revision"], parse_graph_json(GRAPH))
    assert json.loads(json.dumps([update.to_json() for update in store.history()])) == HISTORY


def test_past_revisions_equal_the_replayed_history(store):
    replayed = SceneGraph()
    for update in HISTORY:
        replayed.apply(parse_operations_json(update["operations"]))
        if update["revision"] >= ERASE_REVISION:
            assert store.graph_at(update["revision"]) == replayed
    with pytest.raises(SpiceError, match="the store has 7 to 13"):
        store.graph_at(ERASE_REVISION - 1)


def test_query_evidence_spans_the_erasure_and_the_undo(store):
    (match,) = query(store, "red mug").matches
    assert {
        item.fact: (item.source.revision, item.source.transcript) for item in match.evidence
    } == {
        "mug": (3, "The red mug is on the table."),
        "mug is red": (3, "The red mug is on the table."),
        "mug in sink": (10, "The mug is in the sink now."),
    }


def test_undo_stops_at_the_erasure(store_path):
    with Store(store_path) as store:
        for revision in (12, 9, 8, ERASE_REVISION):  # Revision 12 has already undone 11.
            store.undo()
            assert store.graph == store.graph_at(revision)
        with pytest.raises(SpiceError, match="nothing to undo"):
            store.undo()


def dump_database(path):
    with closing(sqlite3.connect(path)) as db:
        return database.get_format_version(db), sorted(db.iterdump())


def test_migration_keeps_rows_and_matches_new_schema(store_path, tmp_path):
    _, old_statements = dump_database(store_path)
    for path in (store_path, tmp_path / "new.db"):
        Store(path).close()
    version, statements = dump_database(store_path)
    _, new_statements = dump_database(tmp_path / "new.db")
    assert version == 2 and set(old_statements) < set(statements)
    assert set(statements) - set(old_statements) <= set(new_statements)


def test_failed_migration_leaves_format_1(store_path, monkeypatch):
    before = dump_database(store_path)
    script = database._FORMAT_2_MIGRATION + "SELECT * FROM missing_table;"
    monkeypatch.setattr(database, "_FORMAT_2_MIGRATION", script)
    with pytest.raises(SpiceError, match="missing_table"):
        Store(store_path)
    assert dump_database(store_path) == before


def test_evidence_lookups_work_in_both_formats(store):
    with store.begin_read_transaction() as db:
        history = evidence.find_location_history(db, 3)
        assert [interval.holder_name for interval in history] == ["table", "shelf", "sink"]
        assert evidence.find_evidence(db, Fact(3, "edge", "in", 10)).revision == 10
        assert evidence.find_denials(db, 3) == {}


def test_erase_rewrites_the_snapshot(store_path):
    with Store(store_path) as store:
        mend.erase(store, 6)
        replayed = SceneGraph()
        for update in store.history():
            replayed.apply(update.operations)
        assert replayed == store.graph
        assert store.get_last_undoable().revision == 13
    assert b"secret" not in store_path.read_bytes()


def test_further_commit_persists(store_path):
    with Store(store_path) as store:
        assert store.graph.next_id == 12
        update = commit_program(
            store, "A fork is in the sink.", '#ADD_NODE(12, "fork") #ADD_EDGE(12, "in", 10)'
        )
    expected = parse_graph_json(GRAPH)
    expected.apply(update.operations)
    with Store(store_path, read_only=True) as store:
        assert (store.revision, store.graph) == (14, expected)
        assert len(store.history()) == len(HISTORY) + 1
