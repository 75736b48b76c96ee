import pytest
from graph_samples import commit_kitchen, commit_program

from spice_ros.graph import evidence, mend
from spice_ros.graph.facts import Fact
from spice_ros.graph.operations import AddAttribute
from spice_ros.graph.store import Store
from spice_ros.graph.update import Update

IN_SINK = Fact(1, "edge", "in", 2)
ON_TABLE = Fact(1, "edge", "on", 3)
IS_BLUE = Fact(6, "attribute", "blue")
MOVE_TO_TABLE = '#REMOVE_EDGE(1, "in", 2) #ADD_EDGE(1, "on", 3)'


@pytest.fixture
def store(tmp_path):
    with Store(tmp_path / "graph.db") as store:
        commit_kitchen(store)
        yield store


def run_lookup(store, function, argument):
    with Store(store.path, read_only=True) as reader, reader.begin_read_transaction() as db:
        return function(db, argument)


def test_repetition_refreshes_evidence_without_a_revision(store):
    update = store.commit(Update("text", (), "Still there.", 0.8, asserted_facts=(IN_SINK,)))
    assert (update.revision, len(store.history())) == (4, 4)
    expected = (1, update.time, "text", "Still there.", 0.8)
    assert run_lookup(store, evidence.find_evidence, IN_SINK) == expected


def test_undo_retracts_repetitions_and_denials(store):
    facts = {"asserted_facts": (IN_SINK,), "denied_facts": (ON_TABLE,)}
    store.commit(Update("text", (AddAttribute(1, "hot"),), "Hot and in the sink.", **facts))
    assert run_lookup(store, evidence.find_evidence, IN_SINK).revision == 5
    store.undo()
    assert run_lookup(store, evidence.find_evidence, IN_SINK).revision == 1
    assert run_lookup(store, evidence.find_denial, ON_TABLE) is None


def test_denial_holds_until_fact_is_asserted(store):
    store.commit(Update("text", (), "Not on the table.", denied_facts=(ON_TABLE,)))
    assert run_lookup(store, evidence.find_denial, ON_TABLE).transcript == "Not on the table."
    assert list(run_lookup(store, evidence.find_denials, 1)) == [ON_TABLE]
    commit_program(store, "It moved.", MOVE_TO_TABLE)
    assert run_lookup(store, evidence.find_denial, ON_TABLE) is None
    assert run_lookup(store, evidence.find_denials, 1) == {}


def test_statement_that_contradicts_the_graph_is_not_stored(store):
    facts = {"asserted_facts": (ON_TABLE,), "denied_facts": (IN_SINK, Fact(9, "attribute", "x"))}
    store.commit(Update("text", (), "swordfish", **facts))
    store.close()
    assert b"swordfish" not in store.path.read_bytes()


@pytest.mark.parametrize("revision", [1, None])
def test_erase_removes_repetitions_and_denials_from_all_files(store, revision):
    store.commit(Update("text", (), "swordfish again", asserted_facts=(IN_SINK, IS_BLUE)))
    store.commit(Update("text", (), "swordfish denied", denied_facts=(Fact(6, "edge", "on", 1),)))
    mend.erase(store, revision)
    assert not any(b"swordfish" in file.read_bytes() for file in store.path.parent.iterdir())


def test_merge_transfers_statements_until_undone(store):
    denied_facts = (Fact(6, "attribute", "hot"),)
    store.commit(Update("text", (), "Blue.", asserted_facts=(IS_BLUE,), denied_facts=denied_facts))
    mend.merge(store, 1, 6)
    assert run_lookup(store, evidence.find_evidence, IS_BLUE._replace(node=1)).transcript == "Blue."
    assert list(run_lookup(store, evidence.find_denials, 1)) == [Fact(1, "attribute", "hot")]
    store.undo()
    assert run_lookup(store, evidence.find_denials, 1) == {}


def test_find_removal_ignores_undone_facts(store):
    commit_program(store, "It moved.", MOVE_TO_TABLE)
    assert run_lookup(store, evidence.find_removal, IN_SINK).revision == 5
    store.undo()
    assert run_lookup(store, evidence.find_removal, IN_SINK) is None
    assert run_lookup(store, evidence.find_removal, ON_TABLE) is None


def test_location_history_is_ordered_and_omits_undone_moves(store):
    commit_program(store, "A mistake.", MOVE_TO_TABLE)
    store.undo()
    program = '#ADD_NODE(7, "tom") #REMOVE_EDGE(1, "in", 2) #ADD_EDGE(7, "hold", 1)'
    commit_program(store, "Tom took it.", program)
    commit_program(store, "Tom left it.", '#REMOVE_NODE(7) #ADD_EDGE(1, "in", 4)')
    assert [
        (item.holder_name, item.start.revision, item.end and item.end.revision)
        for item in run_lookup(store, evidence.find_location_history, 1)
    ] == [("sink", 1, 7), ("tom", 7, 8), ("kitchen", 8, None)]


def test_lookups_scan_no_table(store):
    commit_program(store, "It moved.", MOVE_TO_TABLE)
    statements = []
    with store.begin_read_transaction() as db:
        db.set_trace_callback(statements.append)
        for fact in (IN_SINK, ON_TABLE):
            for function in (evidence.find_evidence, evidence.find_denial, evidence.find_removal):
                function(db, fact)
        evidence.find_denials(db, 1)
        evidence.find_location_history(db, 1)
        db.set_trace_callback(None)
        steps = [row[3] for sql in statements for row in db.execute(f"EXPLAIN QUERY PLAN {sql}")]
    assert steps and not [step for step in steps if step.startswith("SCAN")]
