import pytest
from answer_samples import ScriptedDialogue

from spice_ros.answering.clarification import format_choice, format_confirmation, select_candidate

BINS = "bin = red > in: kitchen ; bin#2 = green > in: lab"


def build_candidates(program):
    graph = ScriptedDialogue(program).store.graph
    return graph, [node.id for node in graph.find_nodes_by_head_word("bin")]


@pytest.mark.parametrize(
    ("program", "expected"),
    [
        ("mug > in: sink ^", "the mug is in the sink"),
        ("mug < on: table", "the mug is not on the table"),
        ("mug !", "the mug is gone"),
        ("mug @ bowl", "the mug is called bowl"),
        ("door = open ~ closed", "the door is open"),
        ("tom > hold: mug", "Tom is holding the mug"),
        ("anna > have: mug", "the mug is Anna's"),
        ("eggs = 6", "there are six eggs"),
        ("mug > belong in: sink", "the mug belongs in the sink"),
        ("coat = red > hang from: hook", "the red coat is hanging from the hook"),
        ("here > in: room 12b", "this is room 12B"),
    ],
)
def test_format_confirmation_states_the_change(program, expected):
    dialogue = ScriptedDialogue("mug > on: table ; door = closed")
    operations = dialogue.resolve(program).operations
    assert format_confirmation(dialogue.store.graph, operations) == f"Did you say that {expected}?"


@pytest.mark.parametrize(
    ("program", "expected"),
    [
        (BINS, "the one in the kitchen or the one in the lab"),
        ("bin = red ; bin#2 = green", "the red one or the green one"),
        ("bin ; bin#2 > under: desk", "the one under the desk or the other one"),
        ("anna > have: bin ; tom > have: bin#2", "Anna's bin or Tom's bin"),
        ("bin 1 ; bin 2", "bin 1 or bin 2"),
        ("bin ; bin#2", "the first one or the second one"),
    ],
)
def test_format_choice_uses_a_distinguishing_feature(program, expected):
    assert format_choice(*build_candidates(program)) == f"Which bin, {expected}?"


@pytest.mark.parametrize(
    ("program", "reply", "expected_index"),
    [
        (BINS, "The one in the kitchen.", 0),
        (BINS, "Um, the lab one, please", 1),
        (BINS, "Kitchen.", 0),
        (BINS, "in the lab", 1),
        (BINS, "No, I meant the green bin.", 1),
        (BINS, "Not the red one.", 1),
        (BINS, "The second one.", 1),
        (BINS, "The bin.", None),
        (BINS, "Yes.", None),
        (BINS, "The one in the garage.", None),
        (BINS, "The kettle is in the kitchen.", None),
        (BINS, "The bin is in the lab.", None),
        ("anna > have: bin ; tom > have: bin#2", "Tom's.", 1),
        ("bin 1 ; bin 2", "Number two.", 1),
        ("bin 1 ; bin 2", "Bin one.", 0),
        ("bin ; bin#2 > under: desk", "The other one.", 0),
    ],
)
def test_select_candidate_requires_one_full_match(program, reply, expected_index):
    graph, candidate_ids = build_candidates(program)
    expected = None if expected_index is None else candidate_ids[expected_index]
    assert select_candidate(graph, candidate_ids, reply) == expected
