import json
import random

import numpy as np
import pytest
from data_samples import build_graph

from spice_ros.cli.main import main
from spice_ros.datasets.dataset_writer import DatasetWriter, lock_output_directory
from spice_ros.datasets.dialogue_replay import replay_dialogue
from spice_ros.datasets.dialogues import read_dialogues
from spice_ros.datasets.visual_genome import build, scenes, terms
from spice_ros.datasets.visual_genome.challenge import select_cluster_representatives
from spice_ros.datasets.visual_genome.pair_sampling import sample_context_pair
from spice_ros.datasets.visual_genome.utterances import build_prompt, filter_reply
from spice_ros.errors import SpiceError
from spice_ros.graph.facts import build_snapshot_operations

ROOM = build_graph(
    "cup:red, table:wooden, lamp, man, chair",
    *[(1, "on", 2), (3, "on", 2), (4, "sit on", 5), (5, "near", 2)],
)


def compute_prefix_similarity(first, second):
    return float(first[:3] == second[:3])


def make_object_record(object_id, name, x=0, attributes=()):
    box = {"x": x, "y": 0, "w": 10, "h": 10}
    return {"object_id": object_id, "names": [name], "attributes": list(attributes), **box}


def make_scene_record(image_id, objects, edges):
    keys = ("subject_id", "predicate", "object_id")
    relationships = [dict(zip(keys, edge, strict=True)) for edge in edges]
    return {"image_id": image_id, "objects": objects, "relationships": relationships}


def test_parse_name_separates_noun_from_adjectives():
    assert terms.parse_name("A Red table.") == ("table", ["red"])
    assert terms.parse_name("light switch") == ("light switch", [])
    assert terms.parse_name("hot dog") == ("hot dog", [])
    assert terms.parse_name("head of a person") == ("head", [])
    assert terms.parse_name("in distance") == terms.parse_name("white") == ("", [])


def test_parse_attributes_normalizes_spelling_and_drops_nouns():
    assert terms.parse_attributes("grey and white ") == ["gray", "white"]
    assert terms.parse_attributes("two") == ["2"]
    assert terms.parse_attributes("banana") == terms.parse_attributes("on the ground") == []


def test_merge_attributes_drops_subsumed_terms():
    assert terms.merge_attributes(["reddish", "red", "blue", "dark blue"]) == ("dark blue", "red")


def test_parse_predicate_lemmatizes_verbs_and_rejects_other_phrases():
    labels = ["WEARING", "are sitting on a", "has a", "in front of", "pole holds sign", "and"]
    expected = ["wear", "sit on", "have", "in front of", "", ""]
    assert [terms.parse_predicate(label) for label in labels] == expected


def test_clean_scene_merges_only_overlapping_objects_with_similar_names():
    objects = [
        make_object_record(1, "red cup"),
        make_object_record(2, "cups", 1, ["reddish", "tall"]),
        make_object_record(3, "cup", 5),
        make_object_record(4, "handle"),
    ]
    edges = [(4, "OF", 2), (1, "near", 2), (3, "by", 99)]
    scene = scenes.SceneRecord.model_validate(make_scene_record(7, objects, edges))
    expected = build_graph("cup:red:tall, cup, handle", (1, "have", 3))
    assert scenes.clean_scene(scene, compute_prefix_similarity) == expected


def test_size_filter_raises_threshold_for_duplicate_names():
    assert scenes.is_large_enough(ROOM)
    assert not scenes.is_large_enough(build_graph("a, b, c, d", *ROOM.edges[:2]))
    assert not scenes.is_large_enough(build_graph("a, a, b, c, d", *ROOM.edges))


@pytest.mark.parametrize("seed", range(30))
def test_context_pair_adds_only_facts_of_the_scene(seed):
    context, after = sample_context_pair(ROOM, random.Random(seed))
    assert context != after
    for subgraph, graph in ((context, after), (after, ROOM)):
        assert set(subgraph.edges) <= set(graph.edges)
        assert all({*node.attributes} <= {*graph[node.id].attributes} for node in subgraph.nodes)
    assert len(build_snapshot_operations(after)) - len(build_snapshot_operations(context)) <= 9


def test_filter_reply_removes_artifact_words_and_requires_every_term():
    after = build_graph("chair:old, man:tall", (2, "sit on", 1))
    prompt = build_prompt(build_graph("chair:old"), after)
    assert prompt.text == "a man sitting on the old chair. the man: tall"
    reply = '"Now, there now is a new tall man who sits on the chair."\nAnything else?'
    assert filter_reply(reply, prompt) == "There is a tall man who sits on the chair."
    assert filter_reply("A man sits on the chair.", prompt) == ""
    assert filter_reply("A tall man sits on the chair and", prompt) == ""
    new_car_prompt = build_prompt(build_graph(), build_graph("car:new"))
    assert filter_reply("A new car.", new_car_prompt) == "A new car."


def test_builder_drops_rare_terms_and_resumes_without_repeating_prompts(tmp_path):
    def make_room_record(image_id):
        objects = [make_object_record(n.id, n.name, 20 * n.id, n.attributes) for n in ROOM.nodes]
        objects.append(make_object_record(9, "zebra" if image_id == 1 else "wall", 500))
        return make_scene_record(image_id, objects, ROOM.edges)

    source, prompts = tmp_path / "scene_graphs.json", []
    source.write_text(json.dumps(list(map(make_room_record, range(1, 6)))), "utf-8-sig")

    def run_builder(interrupt_after=None):
        def generate_replies(batch):
            if len(prompts) == interrupt_after:
                raise KeyboardInterrupt
            prompts.extend(batch)
            return ["No." if "lamp" in p.required_terms else f"{p.text}." for p in batch]

        with lock_output_directory(tmp_path / "out", {}):
            writer = DatasetWriter(tmp_path / "out", split="test")
            journal = build.clean_scenes(source, writer.directory, compute_prefix_similarity)
            pairs = build.sample_pairs(build.filter_scenes(journal, None), 4, {})
            build.write_pairs(pairs, generate_replies, writer)
        return writer

    with pytest.raises(KeyboardInterrupt):
        run_builder(interrupt_after=build.BATCH_SIZE)
    writer = run_builder()
    pairs = read_dialogues(tmp_path / "out/test.jsonl")
    assert pairs and writer.rejected.ids
    assert len(prompts) == len(pairs) + len(writer.rejected.ids) > build.BATCH_SIZE
    listed_terms = build.read_terms(tmp_path / "out/terms.txt")
    assert ("name", "wall") in listed_terms and ("name", "zebra") not in listed_terms
    assert all(list(replay_dialogue(pair)) for pair in pairs)


@pytest.mark.parametrize(
    ("content", "message"),
    [("{}", "not a list"), ('[{"image_id": 1}]', "scene 1: objects"), ("[{", "not UTF-8 JSON")],
)
def test_builder_rejects_invalid_source_before_writing(tmp_path, capsys, content, message):
    (tmp_path / "s.json").write_text(content)
    assert main(["data", "vg", str(tmp_path / "s.json"), "--output", str(tmp_path / "out")]) == 1
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_challenge_set_has_one_row_of_each_cluster():
    rng = np.random.default_rng(0)
    clusters = np.repeat(np.arange(4), [40, 3, 10, 2])
    embeddings = np.eye(8)[clusters] + rng.normal(0, 0.01, (len(clusters), 8))
    assert clusters[select_cluster_representatives(embeddings, 4)].tolist() == [0, 1, 2, 3]
    with pytest.raises(SpiceError, match="only 1 distinct"):
        select_cluster_representatives(np.ones((5, 8)), 2)
