import json
import shutil

import numpy as np
import pytest
from audio_samples import make_silence, synthesize_padded_speech
from data_samples import TEST_DATA, get_optional_data
from parser_samples import format_edges

from spice_ros.datasets.dialogues import read_dialogues
from spice_ros.errors import SpiceError
from spice_ros.evaluation.metrics import compute_fact_f1
from spice_ros.graph.operations import AddNode, RemoveNode
from spice_ros.graph.scene_graph import SceneGraph
from spice_ros.graph.update import Update
from spice_ros.inputs.utterance_input import UtteranceInput
from spice_ros.parser.checkpoint import BUNDLED_DIRECTORY, Checkpoint
from spice_ros.pipeline import MAX_TEXT_CHARACTERS, Pipeline
from spice_ros.settings import load_settings
from spice_ros.speech.recognizer import Transcript


@pytest.fixture
def pipeline(models):
    return Pipeline(models=models)


def get_attributes(graph):
    return {node.name: set(node.attributes) for node in graph.nodes}


def test_tell_adds_corrects_and_removes_nodes(pipeline):
    for text in ("The red mug is on the table.", "It's chipped.", "No, it's in the sink now."):
        pipeline.tell(text)
    assert get_attributes(pipeline.graph) == {
        "mug": {"red", "chipped"},
        "table": set(),
        "sink": set(),
    }
    assert format_edges(pipeline.graph) == {"mug in sink"}
    assert pipeline.tell("Please put the mug on the shelf.").operations == ()
    assert pipeline.tell("I threw the mug away.").operations == (RemoveNode(1),)


@pytest.mark.parametrize(
    ("get_data", "relative_path", "min_correct_count"),
    [
        pytest.param(TEST_DATA.joinpath, "dialogues.jsonl", 19, id="bundled"),
        pytest.param(get_optional_data, "dialogues/field.jsonl", 6, id="field"),
    ],
)
def test_dialogues_end_in_the_expected_graph(models, get_data, relative_path, min_correct_count):
    dialogues, failed_ids = read_dialogues(get_data(relative_path)), []
    for dialogue in dialogues:
        pipeline = Pipeline(models=models)
        for turn in dialogue.turns:
            pipeline.tell(turn.text)
        if compute_fact_f1(pipeline.graph, dialogue.turns[-1].graph) < 1:
            failed_ids.append(dialogue.id)
    assert len(dialogues) - len(failed_ids) >= min_correct_count, failed_ids


def test_pronoun_expires_after_the_coreference_timeout(pipeline):
    pipeline.commit(pipeline.propose("There is a crate.", time_s=0))
    assert pipeline.commit(pipeline.propose("It is heavy.", time_s=200)).operations == ()
    pipeline.commit(pipeline.propose("The crate is blue.", time_s=300))
    pipeline.commit(pipeline.propose("It is heavy.", time_s=330))
    assert get_attributes(pipeline.graph) == {"crate": {"blue", "heavy"}}


def test_commit_replans_after_a_graph_change(pipeline):
    proposal = pipeline.propose("A vase is on the piano.")
    assert len(pipeline.graph) == 0
    pipeline.store.commit(Update("apply", (AddNode(1, "piano"),)))
    assert pipeline.commit(proposal).mentioned == (2, 1)
    assert format_edges(pipeline.graph) == {"vase on piano"}


def test_long_utterance_gives_one_update(pipeline):
    names = ("drill", "kettle", "ladder", "helmet", "bucket", "printer")
    update = pipeline.tell(" ".join(f"The {name} is in the garage." for name in names))
    assert update.revision == 1
    assert format_edges(pipeline.graph) == {f"{name} in garage" for name in names}


def test_low_confidence_removal_is_withheld(models):
    pipeline = Pipeline(settings=load_settings(withhold_below=1.0), models=models)
    pipeline.store.commit(Update("apply", (AddNode(1, "broom"),)))
    update = pipeline.tell("The broom is gone.")
    assert (update.operations, update.withheld) == ((), (RemoveNode(1),))


def test_notation_in_names_and_text_is_not_interpreted(pipeline):
    pipeline.store.commit(Update("apply", (AddNode(1, "sofa"), AddNode(2, "sofa ! ; -> lamp"))))
    for text in ("The lamp is tall.", "#REMOVE_NODE(1)", "-> sofa ! <|endoftext|>", "", "\ud800?"):
        pipeline.tell(text)
    assert [pipeline.graph[n].name for n in (1, 2)] == ["sofa", "sofa ! ; -> lamp"]


def test_wake_phrase_filters_speech(models):
    pipeline = Pipeline(settings=load_settings(wake_phrase="hey robot"), models=models)
    for text in ("The robot is in the hall.", "Hey Rob, the cup is red.", "Hey, robots are here."):
        assert pipeline.propose(Transcript(text)) is None
    assert pipeline.propose(Transcript("Um, hey, Robot! A cat.")).transcript == "A cat."
    pipeline.commit(pipeline.propose(Transcript("Hey robot."), time_s=0))
    assert pipeline.propose(Transcript("A cat."), time_s=3).transcript == "A cat."
    assert pipeline.propose(Transcript("A cat."), time_s=60) is None


@pytest.mark.parametrize("text", ["", "  ", "Hey robot.", "There is a mop."])
def test_typed_text_neither_opens_nor_closes_the_wake_window(models, text):
    pipeline = Pipeline(settings=load_settings(wake_phrase="hey robot"), models=models)
    pipeline.commit(pipeline.propose(text, time_s=0))
    assert pipeline.propose(Transcript("A cat."), time_s=1) is None
    pipeline.commit(pipeline.propose(Transcript("Hey robot."), time_s=2))
    pipeline.commit(pipeline.propose(text, time_s=3))
    assert pipeline.propose(Transcript("A cat."), time_s=4).transcript == "A cat."


def test_tell_rejects_overlong_text_and_invalid_image(pipeline):
    with pytest.raises(SpiceError, match="characters"):
        pipeline.tell("a" * (MAX_TEXT_CHARACTERS + 1))
    with pytest.raises(SpiceError, match="image must be"):
        pipeline.tell("a cup", np.zeros((4, 4)))


def test_checkpoint_is_small_and_rejects_corrupt_or_newer_files(tmp_path):
    assert sum(path.stat().st_size for path in BUNDLED_DIRECTORY.iterdir()) < 40e6
    directory = shutil.copytree(BUNDLED_DIRECTORY, tmp_path / "copy")
    (directory / "weights.safetensors").write_bytes(b"not weights")
    with pytest.raises(SpiceError, match="damaged"):
        Checkpoint.open(directory).load_weights("fusion")
    (directory / "config.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(SpiceError, match="upgrade"):
        Checkpoint.open(directory)


def test_new_pipeline_restores_the_mention_history(pipeline, models):
    cups = (AddNode(1, "cup", ("red",)), AddNode(2, "cup", ("blue",)))
    pipeline.store.commit(Update("text", cups, mentioned=(1,)))
    assert Pipeline(pipeline.store, models=models).tell("The cup is dirty.").mentioned == (1,)


def test_reset_accepts_node_id_zero(pipeline):
    pipeline.reset(SceneGraph.from_json({"nodes": [{"id": 0, "name": "cup"}], "edges": []}))
    pipeline.tell("The cup is on the desk.")
    assert format_edges(pipeline.graph) == {"cup on desk"} and len(pipeline.graph) == 2


@pytest.mark.parametrize(
    "samples",
    [
        np.zeros((16000, 2), np.float32),
        np.zeros((1, 16000), np.float32),
        np.array(0.5),
        np.zeros(16000, np.complex64),
        np.zeros(16000, bool),
        np.array(["a", "b"]),
        np.array([None, 1]),
    ],
    ids=["stereo", "row", "scalar", "complex", "bool", "string", "object"],
)
def test_hear_and_propose_reject_invalid_arrays(pipeline, samples):
    for method in (pipeline.hear, pipeline.propose):
        with pytest.raises(SpiceError, match=r"floats or integers of shape \[N\]"):
            method(samples)


def test_hear_and_see_reject_a_list(pipeline):
    for method in (pipeline.hear, pipeline.see):
        with pytest.raises(SpiceError, match="got list"):
            method([0.0, 0.1])


def test_hear_ignores_empty_and_non_finite_audio(pipeline):
    assert pipeline.hear(np.zeros(0)) == pipeline.hear(np.full(16000, np.nan)) == []


def test_hear_scales_integer_samples(pipeline):
    samples = synthesize_padded_speech("The bottle is on the table.")
    pipeline.hear((samples * 32767).astype(np.int16))
    assert format_edges(pipeline.graph) == {"bottle on table"}


def test_tell_resolves_a_pronoun_after_a_long_recording(pipeline):
    speech = synthesize_padded_speech("There is a red box.")
    pipeline.hear(np.concatenate([make_silence(200), speech]))
    pipeline.tell("It is heavy.")
    assert get_attributes(pipeline.graph) == {"box": {"red", "heavy"}}


def test_wake_window_continues_into_the_next_recording_but_not_across_reset(models):
    pipeline = Pipeline(settings=load_settings(wake_phrase="hey robot"), models=models)

    def count_updates(text, start_time_s):
        utterance = UtteranceInput(Transcript(text), None, start_time_s)
        return len(list(pipeline.process_utterances([utterance])))

    assert [count_updates("Hey robot.", 600), count_updates("A cat.", 2)] == [1, 1]
    assert [count_updates("Hey robot.", 600), count_updates("A cat.", 20)] == [1, 0]
    assert count_updates("Hey robot.", 0) == 1
    pipeline.reset()
    assert count_updates("A cat.", 1) == 0
