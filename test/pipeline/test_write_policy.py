"""What is written, withheld, asked about and undone, given the parser's programs."""

import pytest
from parser_samples import create_scripted_pipeline, format_edges

from spice_ros.errors import SpiceError
from spice_ros.graph import mend
from spice_ros.graph.operations import AddNode, Pose, RemoveNode, SetProperty
from spice_ros.graph.store import Store
from spice_ros.graph.update import Update
from spice_ros.pipeline import dialogue_manager
from spice_ros.pipeline.write_policy import compute_required_confidence
from spice_ros.settings import load_settings
from spice_ros.speech.recognizer import Transcript

THRESHOLD = load_settings().withhold_below
MODERATE_CONFIDENCE = (THRESHOLD + compute_required_confidence(THRESHOLD, True)) / 2
PLACE, MOVE = "The mug is on the table.", "The mug is in the sink."
QUESTION, DIAGNOSIS = "Where is the mug?", "Mr. Lee has pneumonia."
PROGRAMS = {
    PLACE: "mug > on: table",
    MOVE: ("mug > in: sink ^", MODERATE_CONFIDENCE, 1.0),
    QUESTION: "? where: mug",
    "A pot is in the sink.": ("pot > in: sink", MODERATE_CONFIDENCE, 1.0),
    "A lid is in the sink.": ("lid > in: sink", THRESHOLD / 2, 1.0),
    "La taza.": ("taza", THRESHOLD / 2, 0.9),
    "The mug is gone.": "mug !",
    "Tom is not in the lab.": "tom < in: lab",
    "Is Tom in the lab?": "? whether: tom > in: lab",
    "The mug, er, table.": ("mug > on: table", THRESHOLD / 2, 1.0),
    "A kitchen, maybe.": ("here > in: kitchen", THRESHOLD / 2, 0.9),
    "I love that mug.": "mug",
    "It is on the shelf.": "mug > on: shelf ^",
    "Tom took the mug.": "tom > hold: mug",
    "How many objects has Tom got?": "? count: object ; tom > hold: object",
    "The mug is in the box.": ("mug > in: box", MODERATE_CONFIDENCE, 1.0),
    "Undo that.": "that !",
    "Yes.": "that = yes",
    "No.": "that = no",
    "This is the kitchen.": "here > in: kitchen",
    "This is the lab.": "here > in: lab",
    "This is the hall.": "here > in: hall",
    "There is a bin.": "bin > at: here",
    "There is another bin.": "bin#2 > at: here",
    "The bin is full.": "bin = full",
}


@pytest.fixture
def pipeline():
    pipeline = create_scripted_pipeline(PROGRAMS)
    pipeline.tell(PLACE)
    return pipeline


def speak(pipeline, text, time_s=None):
    proposal = pipeline.propose(Transcript(text), time_s=time_s)
    return proposal and pipeline.commit(proposal)


def test_move_needs_more_confidence_than_an_addition(pipeline):
    update = pipeline.tell(MOVE)
    assert (update.operations, len(update.withheld)) == ((), 3)
    assert format_edges(pipeline.graph) == {"mug on table"}
    assert pipeline.tell("A pot is in the sink.").operations


def test_second_holder_needs_the_confidence_of_a_move(pipeline):
    assert pipeline.tell("The mug is in the box.").operations == ()


def test_generic_noun_in_a_question_is_a_wildcard(pipeline):
    assert pipeline.tell("Tom took the mug. How many objects has Tom got?").answer.values == ("1",)


def test_update_with_one_low_confidence_sentence_is_withheld_whole(pipeline):
    update = pipeline.tell("A pot is in the sink. A lid is in the sink.")
    assert (update.operations, len(update.withheld), len(pipeline.graph)) == ((), 5, 2)


def test_only_statements_are_stored_and_published(tmp_path):
    published = []
    with Store(tmp_path / "store.db") as store:
        store.add_listener(lambda update: published.append(update.transcript))
        pipeline = create_scripted_pipeline(PROGRAMS, store)
        for text in (f"{DIAGNOSIS} {PLACE}", DIAGNOSIS, "La taza.", f"{DIAGNOSIS} {PLACE}"):
            assert pipeline.tell(text).clarification == ""
        pipeline.tell(f"{DIAGNOSIS} {QUESTION}")
        assert [update.transcript for update in store.history()] == [PLACE]
    assert published == [PLACE, PLACE, QUESTION]
    assert all(b"pneumonia" not in path.read_bytes() for path in tmp_path.iterdir())


@pytest.mark.parametrize(
    ("mode", "wake_phrase", "expected"),
    [
        ("auto", "", [True, True]),
        ("auto", "hey robot", [False, True, True]),
        ("teach", "hey robot", [True, True, True]),
        ("addressed", "hey robot", [False, True, True]),
        ("addressed", "", [False, True]),
        ("read_only", "hey robot", [False, False, False]),
    ],
)
def test_mode_selects_the_writers_and_keeps_answers(pipeline, mode, wake_phrase, expected):
    graph = pipeline.graph.copy()
    pipeline.settings = load_settings(mode=mode, wake_phrase=wake_phrase)
    assert speak(pipeline, QUESTION).answer.values == ("table",)
    inputs = [Transcript("The mug is gone."), "The mug is gone."]
    if wake_phrase:
        inputs.insert(1, Transcript("Hey robot, The mug is gone."))
    actual = []
    for content in inputs:
        pipeline.reset(graph)
        proposal = pipeline.propose(content)
        actual.append(bool(proposal and pipeline.commit(proposal).operations))
    assert actual == expected


def test_read_only_mode_still_yields_requests_for_the_intent_feature(pipeline):
    pipeline.settings = load_settings(mode="read_only")
    assert speak(pipeline, "Stop.").transcript == "Stop."


def test_undo_reverts_the_last_utterance_but_not_an_edit(pipeline):
    pipeline.tell("The mug is gone.")
    assert speak(pipeline, "Undo that.").cause == "undo"
    assert format_edges(pipeline.graph) == {"mug on table"}
    pipeline.store.commit(Update("import", (AddNode(9, "door"),)))
    assert pipeline.tell("Undo that.").operations == ()


@pytest.mark.parametrize("text", ["La taza.", PLACE])
def test_undo_after_a_statement_with_no_effect_changes_nothing(pipeline, text):
    pipeline.tell(text)
    assert pipeline.tell("Undo that.").operations == ()


def test_undo_restores_the_current_room(pipeline):
    for text in ("This is the kitchen.", "This is the lab.", "Undo that.", "There is a bin."):
        pipeline.tell(text)
    assert format_edges(pipeline.graph) == {"mug on table", "bin in kitchen"}


@pytest.mark.parametrize(
    ("text", "expected"),
    [("A pot is in the sink.", "pot in sink"), ("It is on the shelf.", "mug on shelf")],
)
def test_retraction_is_followed_by_a_new_fact_or_a_correction(pipeline, text, expected):
    pipeline.tell(f"Undo that. {text}")
    assert format_edges(pipeline.graph) == {expected}


def test_uncertain_repetition_and_bare_mention_have_no_effect(pipeline):
    pipeline.tell("This is the kitchen. This is the lab.")
    published = []
    pipeline.store.add_listener(published.append)
    for text in ("The mug, er, table.", "A kitchen, maybe.", "I love that mug."):
        pipeline.tell(text)
    assert (published, pipeline.graph[pipeline.dialogue_state.room_id].name) == ([], "lab")


def test_read_only_mode_applies_to_an_earlier_proposal(pipeline):
    proposal = pipeline.propose("The mug is gone.")
    pipeline.settings = load_settings(mode="read_only")
    assert pipeline.commit(proposal).operations == ()


def test_reply_and_question_in_one_utterance_are_both_handled(pipeline):
    pipeline.tell(MOVE)
    assert pipeline.tell(f"Yes. {QUESTION}").answer.values == ("sink",)


def test_confirm_refuses_an_update_that_the_graph_has_invalidated(pipeline):
    pipeline.tell(MOVE)
    pipeline.store.commit(Update("apply", (RemoveNode(1),)))
    with pytest.raises(SpiceError, match="the graph has changed"):
        pipeline.confirm(True)


def test_spoken_undo_expires(pipeline, monkeypatch):
    monkeypatch.setattr(dialogue_manager, "COREFERENCE_TIMEOUT_S", -1)
    assert speak(pipeline, "Undo that.").operations == ()
    assert pipeline.tell("Undo that.").cause == "undo"


def test_undo_in_the_same_utterance_cancels_only_that_utterance(pipeline):
    assert pipeline.tell("The mug is gone. Undo that.").operations == ()
    assert format_edges(pipeline.graph) == {"mug on table"}


@pytest.mark.parametrize(
    ("reply", "expected"),
    [("Yes.", "mug in sink"), ("No.", "mug on table"), ("Undo that.", "mug on table")],
)
def test_reply_settles_the_pending_update_without_the_wake_phrase(pipeline, reply, expected):
    pipeline.settings = load_settings(wake_phrase="hey robot")
    assert "mug is in the sink" in speak(pipeline, f"Hey robot, {MOVE}").clarification
    assert speak(pipeline, DIAGNOSIS) is None
    speak(pipeline, reply)
    assert format_edges(pipeline.graph) == {expected}
    with pytest.raises(SpiceError, match="no update is pending"):
        pipeline.confirm(True)


def test_confirm_stores_the_original_sentence(pipeline):
    pipeline.tell(MOVE)
    assert pipeline.confirm(True).transcript == MOVE == pipeline.store.history()[-1].transcript


def test_pending_update_expires(pipeline):
    speak(pipeline, MOVE, 0)
    speak(pipeline, "Yes.", dialogue_manager.CLARIFICATION_TIMEOUT_S + 1)
    assert format_edges(pipeline.graph) == {"mug on table"}


@pytest.mark.parametrize(("room", "expected_id"), [("kitchen", 2), ("lab", 4)])
def test_ambiguous_reference_is_settled_by_a_reply(room, expected_id):
    pipeline = create_scripted_pipeline(PROGRAMS)
    pipeline.tell("This is the kitchen. There is a bin. This is the lab. There is another bin.")
    pipeline.tell("This is the hall.")
    update = pipeline.tell("The bin is full.")
    assert update.clarification == "Which bin, the one in the kitchen or the one in the lab?"
    pipeline.tell(f"The one in the {room}.")
    assert [node.id for node in pipeline.graph.nodes if node.attributes] == [expected_id]


def test_reference_prefers_the_current_room():
    pipeline = create_scripted_pipeline(PROGRAMS)
    pipeline.tell("This is the kitchen. There is a bin. This is the lab. There is another bin.")
    pipeline.tell("This is the kitchen.")
    assert pipeline.tell("The bin is full.").mentioned == (2,)


def test_locked_node_is_not_changed_by_speech(pipeline):
    mend.lock(pipeline.store, 1)
    update = speak(pipeline, "The mug is gone.")
    assert update.operations == () and "locked" in update.clarification
    with pytest.raises(SpiceError, match="no update is pending"):
        pipeline.confirm(True)


def test_denial_about_an_unknown_node_is_remembered(pipeline):
    assert pipeline.ask("Is Tom in the lab?").values == ("unknown",)
    assert pipeline.tell("Tom is not in the lab.").operations == ()
    assert pipeline.ask("Is Tom in the lab?").values == ("no",)


@pytest.mark.parametrize(
    ("spoken", "transcript", "time_s", "is_echo"),
    [
        (f"{PLACE} It is in the kitchen.", "in the kitchen", 2, True),
        ("It is on bed 4, in the supply room.", "It is on bed four, in the supply rum.", 1, True),
        (f"{PLACE} It is in the kitchen.", "in the kitchen", 60, False),
        (PLACE, "The mug is under the table.", 2, False),
        (PLACE, f"{PLACE} And the pot is in the sink.", 2, False),
        ("The pump is in room 204, by the door.", "The pump is in room 205.", 2, False),
        (f"{PLACE} I heard that just now.", "The mug is not on the table. I heard that", 2, False),
        ("I don't know.", "No.", 2, False),
        (
            "Which bin, the one in the kitchen or the one in the lab?",
            "The one in the lab.",
            4,
            False,
        ),
    ],
)
def test_echo_of_the_robot_is_ignored(pipeline, spoken, transcript, time_s, is_echo):
    pipeline.echo_filter.add_text(spoken, 0)
    assert (speak(pipeline, transcript, time_s) is None) == is_echo


def test_ask_changes_nothing(pipeline):
    state = pipeline.dialogue_state
    assert pipeline.ask(f"The mug is gone. {QUESTION}").values == ("table",)
    assert pipeline.ask("The mug is gone.").kind == "unknown"
    assert (pipeline.store.revision, pipeline.dialogue_state) == (1, state)


def test_announced_room_holds_although_its_surveyed_pose_is_distant():
    pipeline = create_scripted_pipeline(PROGRAMS)
    pose = Pose("map", (50.0, 0.0, 0.0), is_surveyed=True)
    pipeline.store.commit(Update("import", (AddNode(1, "lab"), SetProperty(1, "pose", pose))))
    pipeline.pose_history.add_pose(0, Pose("map", (0.0, 0.0, 0.0)))
    for text in ("This is the lab.", "There is a bin."):
        speak(pipeline, text, 0)
    assert format_edges(pipeline.graph) == {"bin in lab"}


def test_current_room_follows_the_pose():
    pipeline = create_scripted_pipeline(PROGRAMS)
    for time_s, x, text in (
        (0, 0.0, "This is the kitchen."),
        (10, 20.0, "This is the lab."),
        (20, 0.5, "There is a bin."),
        (30, 90.0, "There is another bin."),
    ):
        pipeline.pose_history.add_pose(time_s, Pose("map", (x, 0.0, 0.0)))
        speak(pipeline, text, time_s)
    assert format_edges(pipeline.graph) == {"bin in kitchen"}
    assert pipeline.find_goal("the bin in the kitchen").pose.position == (0.5, 0.0, 0.0)
    with pytest.raises(SpiceError, match="no node matches"):
        pipeline.find_goal("the unicorn")
