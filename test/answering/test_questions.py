import time
from datetime import datetime

import pytest
from answer_samples import ScriptedDialogue

from spice_ros.answering import answer_question, build_not_understood_answer, english
from spice_ros.graph import mend
from spice_ros.parser.notation import NodeReference, Question, parse_program

WARD = (
    "here > in: supply room",
    "gloves > in: drawer = second ; cart = blue > have: drawer > at: here",
    "masks = 20 > in: drawer#2 = top ; cart > have: drawer#2",
    "sink > at: here ; bin > next to: sink > at: here",
    "scissors > belong on: shelf ; shelf > at: here ; rolls of tape = 5 > on: shelf",
    "here > in: room 12b",
    "door = closed > at: here ; fridge = white = empty > at: here",
    "anna > have: badge ; badge > on: bed 4 ; bed 4 > at: here",
    "anna > have: pen > in: lounge",
    "tom = nurse > in: lounge > hold: keys",
    "sofa > in: lounge ; lamp > behind: sofa",
    "pager > on: bed 4",
    "pager ^",
    "swabs = 0 > on: shelf",
    "anna > have: cup = red",
    "cup !",
    "kettle",
    "kettle < in: lounge",
    "sponge > in: sink ; towels > on: cart",
)


@pytest.fixture(scope="module")
def ward():
    return ScriptedDialogue(*WARD)


@pytest.mark.parametrize(
    ("program", "expected_values", "expected_text"),
    [
        ("where: gloves", "drawer, cart, supply room", "The gloves are in the second drawer of"),
        ("where: keys", "tom, lounge", "The keys are with Tom, in the lounge."),
        (
            "where: badge ; anna > have: badge",
            "bed 4, room 12b",
            "Anna's badge is on bed 4, in room 12B",
        ),
        ("where: pen", "", "I don't know where Anna's pen is."),
        ("where: badge ; tom > have: badge", "", "I don't know of Tom's badge. Anna's badge is on"),
        ("where: scissors", "shelf, supply room", "They're usually on the shelf"),
        ("where: bin", "supply room", "next to the sink, in the supply room"),
        ("where: lamp", "sofa, lounge", "behind the sofa, in the lounge"),
        ("where: here", "room 12b", "We're in room 12B."),
        ("where: nurse", "lounge", "Tom is in the lounge."),
        ("where: refrigerator", "room 12b", "The white fridge is in room 12B."),
        ("where: tape", "shelf, supply room", "The rolls of tape are on"),
        ("where: dish sponge", "sink, supply room", "I take that to mean the sponge."),
        ("where: bed 14", "", "I don't know of bed 14. Bed 4 is in room 12B."),
        ("where: cart = red", "", "I don't know of a red cart. The blue cart is in"),
        ("where: spunge", "", "The sponge is in the sink"),
        ("where: umbrella", "", "I don't know of an umbrella."),
        ("where: pager", "", "The pager is missing. It's no longer on bed 4."),
        ("where: cup ; anna > have: cup", "", "Anna's red cup is gone."),
        ("where: swabs", "shelf, supply room", "We're out of swabs."),
        ("home: scissors", "shelf, supply room", "The scissors belong on the shelf"),
        ("home: keys", "", "I don't know where the keys belong, but they're with Tom"),
        ("before: pager", "bed 4, room 12b", "the pager was on bed 4"),
        ("before: gloves", "", "I don't know where the gloves were before."),
        (
            "list: thing > at: here",
            "door, fridge, badge, bed 4",
            "Anna's badge and bed 4 in room 12B",
        ),
        ("list: thing > in: lounge", "keys, sofa", "There are keys and a sofa in the lounge."),
        ("list: thing > on: shelf", "rolls of tape", "There are five rolls of tape on the shelf."),
        ("list: thing > in: cart", "gloves, masks, towels", "in the blue cart"),
        ("list: thing > in: drawer = top ; cart > have: drawer", "masks", "20 masks"),
        ("list: thing > beside: bin", "sink", "There is a sink beside the bin."),
        ("list: thing > in front of: lamp", "sofa", "a sofa"),
        ("list: thing > in: fridge", "", "The white fridge is empty."),
        ("list: person > in: lounge", "anna, tom", "Anna and Tom are in the lounge."),
        ("list: person > hold: keys", "tom", "Tom has the keys."),
        ("list: person > have: badge", "anna", "It is Anna's."),
        ("list: person = nurse", "tom", "Tom is a nurse."),
        ("list: thing ; tom > hold: thing", "keys", "Tom has keys."),
        ("list: thing ; anna > hold: thing", "", "Anna isn't carrying anything."),
        ("count: masks > in: supply room", "20", "There are 20 masks in the supply room."),
        ("count: drawers", "2", "There are two drawers."),
        ("count: person > in: lounge", "2", "There are two people in the lounge."),
        ("count: towels", "", "I know of towels, but not how many."),
        ("count: swabs", "0", "We're out of swabs."),
        ("count: thing ; tom > hold: thing", "1", "Tom has one thing."),
        ("count: thing ; anna > hold: thing", "0", "Anna isn't carrying anything."),
        ("count: thing ; zoe > hold: thing", "", "I don't know of Zoe."),
        ("color: cart", "blue", "The cart is blue."),
        ("color: sofa", "", "I don't know what color the sofa is."),
        ("describe: fridge", "empty, white", "The fridge is empty and white. It's in room 12B."),
    ],
)
def test_answer_question_returns_values_and_text(ward, program, expected_values, expected_text):
    answer = ward.ask(f"? {program}")
    assert (answer.kind, ", ".join(answer.values)) == (program.split(":")[0], expected_values)
    assert expected_text in answer.text


@pytest.mark.parametrize(
    ("expected", "patterns"),
    [
        ("yes", "gloves > in: supply room | gloves > on: cart | keys > in: lounge | door = shut"),
        ("yes", "tom > carry: keys | tom > have: keys | lamp > in: lounge | masks = 20 | tape"),
        ("yes", "thing > on: shelf | person > in: lounge | door ~ open | sink > near: bin"),
        ("no", "tom > in: supply room | tom > in: park | badge > on: shelf | badge > under: bed 4"),
        ("no", "door = open | cart = green | swabs | masks = 19 | cup | pager | gloves > at: here"),
        ("no", "kettle > in: lounge | anna > hold: keys | anna > hold: thing | tom > have: badge"),
        ("no", "thing > in: fridge | person > hold: badge | gloves > in: drawer = top"),
        (
            "unknown",
            "sofa = red | door = locked | umbrella | kettle > in: supply room | towels = 3",
        ),
        ("unknown", "pen > in: lounge | scissors > on: shelf | bin > on: shelf | thing > on: sofa"),
    ],
)
def test_whether_separates_contradicted_from_unknown(ward, expected, patterns):
    verdicts = {item: ward.ask(f"? whether: {item}").values for item in patterns.split(" | ")}
    assert verdicts == dict.fromkeys(verdicts, (expected,))


def test_where_reports_the_age_of_the_latest_statement(monkeypatch):
    dialogue = ScriptedDialogue(*WARD[:2])
    start_s = time.time()
    assert dialogue.ask("? where: gloves", now_s=start_s + 630).text == (
        "The gloves are in the second drawer of the blue cart, in the supply room. "
        "I heard that ten minutes ago."
    )
    monkeypatch.setattr(time, "time", lambda: start_s + 7200)
    dialogue.tell("gloves > in: drawer", confidence=0.5)
    answer = dialogue.ask("? where: gloves")
    assert answer.text.endswith("I heard that just now, but I may have misunderstood.")
    sources = {item.fact: item.source for item in answer.matches[0].evidence}
    assert sources["gloves in drawer"].confidence == 0.5
    assert "cart have drawer" in sources
    (stamp,) = dialogue.ask("? when: gloves").values
    assert datetime.fromisoformat(stamp).timestamp() == int(start_s + 7200)


def test_where_prefers_the_current_room_then_recency():
    dialogue = ScriptedDialogue(
        "here > in: kitchen ; bin > at: here",
        "here > in: lab ; bin#2 > at: here",
        "here > in: kitchen",
    )
    answer = dialogue.ask("? where: bin")
    assert answer.values == ("kitchen",)
    assert answer.text.endswith("I also know of a bin in the lab.")
    dialogue.tell("here > in: hall")
    assert dialogue.ask("? where: bin").values == ("lab",)
    pinned_ids = {NodeReference("bin"): answer.matches[0].node.id}
    assert dialogue.ask("? where: bin", pinned_ids).values == ("kitchen",)


def test_whether_uses_denials_about_nodes_that_the_graph_lacks():
    dialogue = ScriptedDialogue("mia")
    denied_claims = parse_program("mia < in: attic")[1:]
    answer = dialogue.ask("? whether: mia > in: attic", denied_claims=denied_claims)
    assert (answer.text, answer.values) == ("No, Mia is not in the attic.", ("no",))
    answer = dialogue.ask("? whether: mia > in: cellar", denied_claims=denied_claims)
    assert answer.values == ("unknown",)


def test_where_matches_an_alias():
    dialogue = ScriptedDialogue("centrifuge > in: lab")
    mend.alias(dialogue.store, 1, "big spinner")
    assert dialogue.ask("? where: spinner").values == ("lab",)


def test_before_climbs_through_holders_as_they_were():
    dialogue = ScriptedDialogue(
        "mia > in: office",
        "mia > hold: apple",
        "mia > in: kitchen ^",
        "mia > in: garden ^",
        "mia > in: kitchen ^",
        "mia < hold: apple",
        "mia > in: hall ^",
        "apple > in: bowl ^",
        "apple > in: sink ^",
    )
    dialogue.store.undo()
    assert dialogue.ask("? before: apple").values == ("kitchen",)
    assert dialogue.ask("? before: apple > in: kitchen").values == ("mia", "garden")
    assert dialogue.ask("? before: apple > in: garden").values == ("mia", "kitchen")
    assert dialogue.ask("? before: apple > in: hall").values == ()
    assert dialogue.ask("? before: mia > in: hall").values == ("kitchen",)


def test_before_includes_an_adjacent_place():
    dialogue = ScriptedDialogue("hose > behind: planter", "hose > in: shed ^")
    assert dialogue.ask("? before: hose").values == ("planter",)


def test_here_without_a_current_room_is_not_known():
    dialogue = ScriptedDialogue("tom > in: lab", "door = red")
    assert dialogue.ask("? where: here").text == "I don't know which room we're in."
    assert dialogue.ask("? list: thing > at: here").values == ()
    assert dialogue.ask("? whether: tom > at: here").values == ("unknown",)
    assert dialogue.ask("? color: door > at: here").values == ("red",)


def test_person_wildcard_reads_unlisted_names_from_the_transcript():
    dialogue = ScriptedDialogue()
    dialogue.tell("zbigniew > in: lab", "Zbigniew went to the lab.")
    dialogue.tell("rotavap > in: lab", "The Rotavap is in the lab.")
    assert dialogue.ask("? list: person > in: lab").text == "Zbigniew is in the lab."
    assert dialogue.ask("? list: thing > in: lab").values == ("rotavap",)


def test_answer_question_does_not_understand_an_empty_pattern(ward):
    answer = answer_question(
        ward.store, Question("where", []), "Eh?", pinned_ids={}, recent_ids=(), room_id=None
    )
    assert answer == build_not_understood_answer("Eh?")
    assert (answer.kind, answer.values) == ("unknown", ())


@pytest.mark.parametrize(
    ("count", "name", "expected"),
    [
        (2, "box of tea", "two boxes of tea"),
        (1, "batteries", "one battery"),
        (3, "knife", "three knives"),
        (13, "shelf", "13 shelves"),
        (0, "glass", "no glasses"),
    ],
)
def test_format_quantity_inflects_the_head_noun(count, name, expected):
    assert english.format_quantity(count, name) == expected
