import random

import pytest
from graph_samples import commit_kitchen, commit_program, generate_operations

from spice_ros.errors import SpiceError
from spice_ros.graph import mend
from spice_ros.graph import operations as ops
from spice_ros.graph.query import query
from spice_ros.graph.reading import operations_from_text, parse_graph_json
from spice_ros.graph.store import Store
from spice_ros.graph.update import Update


@pytest.fixture
def store(tmp_path):
    with Store(tmp_path / "graph.db") as store:
        commit_kitchen(store)
        yield store


def read_all_files(store):
    return b"".join(file.read_bytes() for file in store.path.parent.iterdir()).lower()


def get_origins(store, phrase):
    (match,) = query(store, phrase).matches
    return {item.fact: item.source.revision for item in match.evidence}


@pytest.mark.parametrize("seed", range(5))
def test_undo_restores_each_previous_graph(seed):
    rng, store, graphs = random.Random(seed), Store(), []
    for _ in range(30):
        before = store.graph.copy()
        if store.commit(Update("text", generate_operations(rng, store.graph))).operations:
            graphs.append(before)
    while graphs:
        assert store.undo().cause == "undo"
        assert store.graph == graphs.pop()
    with pytest.raises(SpiceError, match="nothing to undo"):
        store.undo()


def test_undo_skips_location_updates(store):
    commit_program(store, "It is chipped.", '#ADD_ATTR(6, "chipped")')
    commit_program(store, "", '#SET_LOCATION(6, {"box": [1, 2, 3, 4]})', "locate")
    assert store.undo().operations == (ops.RemoveAttribute(6, "chipped"),)
    assert store.graph[6].location.box == (1, 2, 3, 4)


def test_undo_restores_fact_provenance(store):
    before = get_origins(store, "blue mug")
    mend.clear(store)
    store.undo()
    assert get_origins(store, "blue mug") == before


def test_apply_validates_normalizes_and_assigns_ids(store):
    program = '#ADD_NODE(0, "Cat") #ADD_NODE(7, "mat") #ADD_EDGE(0, "on", 7)'
    update = mend.apply(store, operations_from_text(program))
    assert update.operations[::2] == (ops.AddNode(8, "cat"), ops.AddEdge(8, "on", 7))
    with pytest.raises(SpiceError, match="already a node 1; the next free id is 9"):
        mend.apply(store, [ops.AddNode(1, "dog")])
    with pytest.raises(SpiceError, match="blank"):
        mend.apply(store, [ops.AddNode(0, " ")])
    assert store.revision == 5


def test_import_preserves_unused_ids(store):
    rooms = parse_graph_json(
        {
            "nodes": [{"id": 1, "name": "hall"}, {"id": 20, "name": "house"}],
            "edges": [{"source": 1, "predicate": "in", "target": 20}],
        }
    )
    assert mend.import_graph(store, rooms).cause == "import"
    assert (store.graph[1].name, store.graph[21].name) == ("coffee mug", "hall")
    assert store.graph.has_edge(21, "in", 20)
    empty = Store()
    mend.import_graph(empty, rooms)
    assert empty.graph == rooms


@pytest.mark.parametrize(
    "later_edit",
    [
        lambda store: None,
        Store.undo,
        lambda store: commit_program(store, "Forget it.", "#REMOVE_NODE(7)"),
        lambda store: commit_program(store, "It is on the table.", '#ADD_EDGE(7, "on", 3)'),
        lambda store: commit_program(store, "No, it is not.", '#REMOVE_ATTR(1, "poisoned")'),
        lambda store: mend.erase(store, 4),
    ],
)
def test_erase_removes_data_from_all_files(store, later_edit):
    program = '#ADD_NODE(7, "zebulon") #ADD_ATTR(1, "poisoned") #ADD_EDGE(1, "spike", 2)'
    commit_program(store, "Between ourselves, Zebulon poisoned the mug.", program)
    later_edit(store)
    for number in range(40):  # Enough to split pages, which leaves stale copies of rows.
        commit_program(store, "padding " * 30, f'#ADD_ATTR(4, "room {number}")')
    assert b"ourselves" in read_all_files(store)
    before = store.revision
    assert mend.erase(store, 5).revision == before + 1
    for word in (b"ourselves", b"zebulon", b"poisoned", b"spike"):
        assert word not in read_all_files(store)
    assert get_origins(store, "coffee mug")["coffee mug is red"] == 1
    assert store.graph_at(before) == store.graph


def test_erase_keeps_node_named_in_another_transcript(store):
    mend.erase(store, 2)
    assert get_origins(store, "table") == {"table": 3}
    assert query(store, "kitchen").total == query(store, "wooden").total == 0
    assert store.graph.has_edge(5, "sit on", 3)


def test_erase_of_rename_restores_previous_name(store):
    commit_program(store, "That is an urn.", '#RENAME_NODE(6, "urn")')
    assert mend.erase(store, 5).operations == (ops.RenameNode(6, "mug"),)
    assert get_origins(store, "blue mug")["mug"] == 4
    assert b"an urn" not in read_all_files(store)


def test_erase_all_empties_graph_and_history(store):
    mend.erase(store, None)
    assert [(update.revision, update.cause) for update in store.history()] == [(5, "erase")]
    assert len(store.graph) == 0
    assert b"kitchen" not in read_all_files(store)
    with pytest.raises(SpiceError, match="nothing to undo"):
        store.undo()


def test_backup_writes_complete_private_copy_without_overwriting(store, tmp_path):
    target = tmp_path / "backups/monday.db"
    with Store(store.path, read_only=True) as reader:
        assert mend.backup(reader, target) == 4
        with pytest.raises(SpiceError, match="exists already"):
            mend.backup(reader, target)
    assert list(target.parent.iterdir()) == [target]
    assert target.stat().st_mode & 0o777 == 0o600
    with Store(target) as copy:
        assert (copy.graph, copy.history()) == (store.graph, store.history())


def test_erase_leaves_other_revisions_undoable(store):
    commit_program(store, "It is chipped.", '#ADD_ATTR(6, "chipped")')
    mend.erase(store, 3)
    assert [update.revision for update in store.history()] == [1, 2, 4, 5, 6]
    for revision in (4, 2, 1, 0):
        store.undo()
        assert store.graph == store.graph_at(revision)


def test_erase_after_clear_keeps_cleared_graph_restorable(store):
    expected = store.graph.copy()
    expected.apply([ops.RemoveAttribute(5, "3"), ops.RemoveAttribute(5, "red")])
    expected.apply([ops.RemoveEdge(5, "sit on", 3)])  # Revision 4 also names the apples.
    mend.clear(store)
    mend.erase(store, 3)
    assert b"sit on" not in read_all_files(store)
    store.undo()
    assert store.graph == expected


def test_erase_restores_imported_facts_that_the_revision_removed():
    store = Store()
    nodes = [{"id": i, "name": name} for i, name in enumerate(["cart", "hall", "bin"], 1)]
    edges = [{"source": 1, "predicate": "in", "target": 2}]
    graph = parse_graph_json({"nodes": nodes, "edges": edges})
    mend.import_graph(store, graph)
    program = '#REMOVE_EDGE(1, "in", 2) #ADD_NODE(4, "lab") #ADD_EDGE(1, "in", 4) #REMOVE_NODE(3)'
    commit_program(store, "The cart is in the lab and the bin is gone.", program)
    mend.erase(store, 2)
    assert store.graph == graph
    assert get_origins(store, "cart")["cart in hall"] == store.get_last_undoable().revision == 1


def test_erase_leaves_removal_of_spoken_fact_undoable(store):
    commit_program(store, "It moved.", '#REMOVE_EDGE(1, "in", 2) #ADD_EDGE(1, "on", 3)')
    mend.erase(store, 5)
    assert store.graph.edges_from(1) == []
    assert store.undo().operations == (ops.AddEdge(1, "in", 2),)


def test_erase_of_undo_is_refused_and_names_the_undone_revision(store):
    store.undo()
    with pytest.raises(SpiceError, match=r"5 \(undo\).*nothing was erased.*stated in \[4\]"):
        mend.erase(store, 5)
    assert store.revision == 5


def test_erase_removes_alias_from_later_alias_lists(store):
    mend.alias(store, 1, "zebulon")
    mend.alias(store, 1, "beaker")
    mend.erase(store, 5)
    assert store.graph[1].aliases == ("beaker",)
    assert b"zebulon" not in read_all_files(store)


def test_erase_of_creation_keeps_node_that_was_renamed_later(store):
    commit_program(store, "That is an urn.", '#RENAME_NODE(6, "urn")')
    mend.erase(store, 4)
    assert (store.graph[6].name, store.graph[6].attributes) == ("urn", ())
    assert store.undo().operations == (ops.RemoveNode(6),)


def test_revert_takes_back_one_revision_and_is_undoable(store):
    evidence_before = get_origins(store, "coffee mug")
    commit_program(store, "It moved.", '#REMOVE_EDGE(1, "in", 2) #ADD_EDGE(1, "on", 3)')
    commit_program(store, "It is chipped.", '#ADD_ATTR(6, "chipped")')
    update = mend.revert(store, 5)
    assert update.operations == (ops.RemoveEdge(1, "on", 3), ops.AddEdge(1, "in", 2))
    assert get_origins(store, "coffee mug") == evidence_before
    with pytest.raises(SpiceError, match="already taken back"):
        mend.revert(store, 5)
    assert store.get_last_undoable().cause == "revert"
    store.undo()
    assert store.graph == store.graph_at(6)


def test_revert_restores_removed_node_with_its_id(store):
    commit_program(store, "The table is gone.", "#REMOVE_NODE(3)")
    mend.revert(store, 5)
    assert store.graph == store.graph_at(4)


def test_revert_keeps_node_that_a_later_revision_uses(store):
    update = mend.revert(store, 3)
    assert update.withheld == (ops.RemoveNode(5),)
    assert (store.graph[5].attributes, store.graph.edges_from(5)) == ((), [])
    assert store.graph.has_edge(6, "beside", 5)


@pytest.mark.parametrize(
    "programs",
    [
        [
            '#REMOVE_EDGE(1, "in", 2) #ADD_EDGE(1, "on", 3)',
            '#REMOVE_EDGE(1, "on", 3) #ADD_EDGE(1, "in", 4)',
        ],
        ['#REMOVE_ATTR(5, "3") #ADD_ATTR(5, "2")', '#REMOVE_ATTR(5, "2") #ADD_ATTR(5, "1")'],
        ['#RENAME_NODE(6, "urn")', '#RENAME_NODE(6, "vase")'],
        ['#REMOVE_EDGE(1, "in", 2)', "#REMOVE_NODE(2)"],
    ],
)
def test_revert_of_superseded_revision_is_refused(store, programs):
    for program in programs:
        commit_program(store, "A change.", program)
    with pytest.raises(SpiceError, match="later revisions conflict with #"):
        mend.revert(store, 5)
    assert store.revision == 6


def test_merge_transfers_facts_and_evidence_and_is_undoable(store):
    pose = ops.Pose("map", (1.0, 2.0, 0.0))
    mend.apply(store, [ops.SetProperty(6, "pose", pose), ops.AddEdge(6, "near", 1)])
    mend.merge(store, 1, 6)
    node = store.graph[1]
    assert (node.attributes, node.aliases, node.pose) == (("blue", "red"), ("mug",), pose)
    assert sorted(store.graph.edges_from(1)) == [(1, "beside", 5), (1, "on top of", 3)]
    assert get_origins(store, "coffee mug")["coffee mug is blue"] == 4
    assert 6 not in store.graph
    store.undo()
    assert store.graph == store.graph_at(5)


def test_merge_keeps_latest_position_and_surveyed_pose(store):
    observed = ops.Pose("map", (1.0, 2.0, 0.0))
    surveyed = ops.Pose("map", (3.0, 4.0, 0.0), is_surveyed=True)
    mend.apply(store, [ops.SetProperty(6, "pose", observed), ops.SetProperty(1, "pose", surveyed)])
    assert mend.merge(store, 6, 1).withheld == (ops.AddEdge(6, "in", 2),)
    assert store.graph[6].pose == surveyed and store.graph.has_edge(6, "on top of", 3)


@pytest.mark.parametrize(
    ("program", "is_refused"),
    [
        ("#REMOVE_NODE(2)", True),
        ('#RENAME_NODE(2, "tub")', True),
        ('#ADD_EDGE(2, "on", 3)', True),
        ('#ADD_EDGE(6, "hold", 2)', True),
        ('#SET_PROPERTY(2, "is_locked", false)', True),
        ('#SET_LOCATION(2, {"box": [1, 2, 3, 4]})', True),
        ("#REMOVE_NODE(4)", True),
        ('#ADD_EDGE(6, "in", 2) #ADD_EDGE(2, "in", 4)', False),
    ],
)
def test_lock_bars_speech_but_not_edits(store, program, is_refused):
    mend.lock(store, 2, True)
    operations = operations_from_text(program)
    assert mend.find_locked_ids(store.graph, operations) == ([2] if is_refused else [])
    if is_refused:
        for cause in ("speech", "text", "locate"):
            with pytest.raises(SpiceError, match="sink #2 is locked"):
                commit_program(store, "A change.", program, cause)
    assert commit_program(store, "", program, "apply" if is_refused else "speech").revision == 6
