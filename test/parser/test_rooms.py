"""Resolution and context selection with a current room, counts, holders and owners."""

import pytest
from parser_samples import create_scripted_pipeline, format_edges

from spice_ros.graph.containment import find_room
from spice_ros.graph.operations import AddEdge, AddNode
from spice_ros.graph.update import Update
from spice_ros.parser.context_selection import DialogueState, select_context
from spice_ros.parser.notation import format_program


def run_programs(*programs, pipeline=None):
    """Each program's own words serve as its utterance, so that its nodes are in the prompt."""
    scripted = create_scripted_pipeline({program: program for program in programs})
    if pipeline:
        scripted.reset(pipeline.graph)
        scripted.dialogue_state = pipeline.dialogue_state
    for program in programs:
        scripted.tell(program)
    return scripted


@pytest.mark.parametrize(
    ("program", "expected"),
    [
        ("sink > at: here", {"sink in bakehouse"}),
        ("cup > on: desk", {"cup on desk", "desk in bakehouse"}),
        ("cup > on: desk > at: here", {"cup on desk", "desk in bakehouse"}),
        ("cup > near: jug", {"cup near jug", "cup in bakehouse", "jug in bakehouse"}),
        ("tape > belong on: hook", {"tape belong on hook", "hook in bakehouse"}),
        ("cup > in: box > at: here", {"cup in box", "box in bakehouse"}),
        ("cup > next to: jug", {"cup next to jug", "cup in bakehouse", "jug in bakehouse"}),
        ("here > in: lab ; cup > on: desk", {"cup on desk", "desk in lab"}),
        ("key > at: here > to: pharmacy", {"key in bakehouse", "key to pharmacy"}),
        ("tub = white ; anna = nurse", {"tub in bakehouse"}),
        ("bed > in: room", {"bed in bakehouse"}),
        ("here > in: room ; fan > at: here", {"fan in bakehouse"}),
        ("cups = 1 fewer ; cup = broken", set()),
        (
            "tom > stand next to: saw",
            {"tom stand next to saw", "tom in bakehouse", "saw in bakehouse"},
        ),
        ("bakehouse 2 > at: here", set()),
        ("van > in: hangar", {"van in hangar"}),
        ("cup > in: office > near: jug", {"cup in office", "cup near jug"}),
        ("here > in: lab ; cup > at: here", {"cup in lab"}),
    ],
)
def test_outermost_new_node_is_in_the_current_room(program, expected):
    assert format_edges(run_programs("here > in: bakehouse", program).graph) == expected


def test_only_the_predicate_in_announces_a_room():
    assert run_programs("here > with: tattoos").dialogue_state.room_id is None


def test_here_is_no_node_without_a_current_room():
    assert [node.name for node in run_programs("sink > at: here").graph.nodes] == ["sink"]


@pytest.mark.parametrize(
    ("program", "expected"),
    [("= 2 fewer", "3"), ("= 2 more", "7"), ("= 9 fewer", "0"), ("= 4", "4"), ("= 0", "0")],
)
def test_count_is_replaced(program, expected):
    assert run_programs("cups = 5", f"cups {program}").graph[1].attributes == (expected,)


def test_unknown_count_stays_unknown():
    assert run_programs("cups", "cups = 2 fewer").graph[1].attributes == ()


@pytest.mark.parametrize(
    ("program", "expected"),
    [
        ("tom > in: park ^", {"tom in park", "tom hold keys"}),
        ("tom < hold: keys", {"tom in lab", "keys in lab"}),
        ("tom > in: hall ^ < hold: keys", {"tom in hall", "keys in hall"}),
        ("tom ^ > hold: keys", {"tom hold keys"}),
        ("keys > on: hook", {"tom in lab", "keys on hook"}),
        ("anna > hold: keys", {"tom in lab", "anna hold keys"}),
    ],
)
def test_held_node_has_one_holder(program, expected):
    pipeline = run_programs("keys > on: desk ; tom > in: lab", "tom > hold: keys", program)
    assert format_edges(pipeline.graph) == expected


@pytest.mark.parametrize(
    ("program", "expected"),
    [
        ("cup > in: lab", {"cup in lab", "table in kitchen", "shelf in lab"}),
        ("cup > on: shelf", {"cup on shelf", "table in kitchen", "shelf in lab"}),
        ("table > in: lab", {"cup on table", "table in lab", "shelf in lab"}),
        ("cup > in: hall > in: lab", {"cup in lab", "table in kitchen", "shelf in lab"}),
    ],
)
def test_node_is_in_one_room(program, expected):
    start = "cup > on: table > in: kitchen ; table > in: kitchen ; shelf > in: lab"
    assert format_edges(run_programs(start, program).graph) == expected


def test_room_of_an_owner_is_no_conflict():
    graph = run_programs(
        "cup > in: locker > in: kitchen ; anna > have: locker", "anna > in: lab"
    ).graph
    assert format_edges(graph) >= {"cup in locker", "cup in kitchen"}


def test_nested_rooms_do_not_conflict():
    pipeline = run_programs("bay 2 > in: ward ; bed > in: bay 2", "bed > in: ward")
    assert format_edges(pipeline.graph) == {"bay 2 in ward", "bed in bay 2", "bed in ward"}


@pytest.fixture
def building():
    """100 imported rooms, each with a desk that has a mug on it. Anna owns the mug in room 207."""
    pipeline, operations = run_programs("here > in: lab"), [AddNode(2, "anna")]
    for number in range(200, 300):
        room_id = 3 * number
        names = (f"room {number}", "desk", "mug")
        attributes = ("teal",) if number == 203 else ()
        operations += [
            AddNode(room_id + i, names[i], attributes if i == 2 else ()) for i in range(3)
        ]
        operations += [AddEdge(room_id + 1, "in", room_id), AddEdge(room_id + 2, "on", room_id + 1)]
    pipeline.store.commit(Update("import", (*operations, AddEdge(2, "have", 3 * 207 + 2))))
    return pipeline


@pytest.mark.parametrize(
    ("text", "expected_room"),
    [
        ("the mug in room two oh four is dirty", 204),
        ("the mug in room two hundred and eleven is dirty", 211),
        ("Anna's mug is dirty", 207),
    ],
)
def test_select_context_finds_a_node_by_room_or_owner(building, text, expected_room):
    context = select_context(building.graph, building.dialogue_state, text, 999)
    mug_ids = [node_id for (name, _), node_id in context.node_ids.items() if name == "mug"]
    assert mug_ids == [3 * expected_room + 2]
    assert f"in: room {expected_room}" in format_program(context.known)


def test_select_context_finds_a_node_by_attribute_alone(building):
    building.reset(building.graph)
    context = select_context(building.graph, building.dialogue_state, "the teal one is dirty")
    assert 3 * 203 + 2 in context.node_ids.values()


def test_node_in_the_current_room_is_not_a_same_name_node_elsewhere(building):
    graph = run_programs("mug > on: desk", pipeline=building).graph
    assert [find_room(graph, node.id) for node in graph.nodes[-2:]] == [1, 1]
    assert len(graph) == len(building.graph) + 2


def test_placed_node_is_new_if_many_other_rooms_have_its_name(building):
    graph = run_programs("tom > hold: mug", pipeline=building).graph
    assert [node.name for node in graph.nodes[-2:]] == ["tom", "mug"]


def test_select_context_omits_rooms_whose_label_is_not_uttered(building):
    assert select_context(building.graph, DialogueState(), "this is the staff room").known == []
