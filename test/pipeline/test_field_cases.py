"""Utterances from the field that once corrupted the graph, with the bundled model."""

import pytest
from parser_samples import format_edges

from spice_ros.pipeline import Pipeline

GLOVES = "The gloves are on the shelf."


def run_dialogue(models, *texts):
    pipeline = Pipeline(models=models)
    for text in texts:
        pipeline.tell(text)
    return pipeline


@pytest.mark.parametrize(
    ("texts", "expected_names"),
    [
        ([GLOVES, "Those are the masks."], "gloves,shelf,masks"),
        (
            ["The printer is in room 204.", "The scanner is in room two oh five."],
            "printer,room 204,scanner,room 205",
        ),
        (["The drill is in bin 4.", "The hammer is in bin four."], "drill,bin 4,hammer"),
        (
            ["Anna's mug is on the desk.", "Ben's mug is in the sink."],
            "anna,mug,desk,ben,mug,sink",
        ),
        (
            [f"There is a ceiling light in the {room}." for room in ("office", "bedroom")],
            "ceiling light,office,ceiling light,bedroom",
        ),
        (
            ["The syringes are in cupboard A.", "The needles are in the drawer."],
            "syringes,cupboard a,needles,drawer",
        ),
    ],
)
def test_distinct_objects_get_distinct_nodes(models, texts, expected_names):
    nodes = run_dialogue(models, *texts).graph.nodes
    assert ",".join(node.name for node in nodes) == expected_names


@pytest.mark.parametrize(
    "text",
    [
        "I left my gloves on the bus.",
        "La taza roja está sobre la mesa.",
        "Die rote Tasse steht auf dem Tisch.",
        "[BLANK_AUDIO]",
        "(engine humming)",
        "My card number is 4929 1234 5678 9012.",
    ],
)
def test_overheard_text_is_not_stored(models, text):
    assert run_dialogue(models, GLOVES, text).store.revision == 1


@pytest.mark.parametrize(
    "diagnosis",
    [
        "He tested positive for hepatitis.",
        pytest.param(
            "The patient in bed four has pneumonia.",
            marks=pytest.mark.xfail(reason="the model parses `X has Y` as a fact", strict=True),
        ),
    ],
)
def test_diagnosis_beside_a_fact_is_not_stored(models, diagnosis):
    pipeline = run_dialogue(models, f"{diagnosis} The kettle is on the stove.")
    assert [u.transcript for u in pipeline.store.history()] == ["The kettle is on the stove."]


@pytest.mark.parametrize("text", ["Undo that.", "No, that's wrong.", "Scratch that."])
def test_retraction_undoes_the_last_update(models, text):
    pipeline = run_dialogue(models, GLOVES, "I moved the gloves to the drawer.", text)
    assert format_edges(pipeline.graph) == {"gloves on shelf"}
