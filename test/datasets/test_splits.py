import gzip
import json
from collections import Counter

import pytest
from data_samples import write_captions

from spice_ros.cli.main import main
from spice_ros.datasets.splits import SPLITS, assign_split
from spice_ros.training.corpus import read_corpus
from spice_ros.training.recipe import Recipe


def test_assign_split_holds_out_the_papers_fractions():
    counts = Counter(assign_split(str(scene_id)) for scene_id in range(20_000))
    assert 400 < counts["validation"] < 600 and 400 < counts["test"] < 600


@pytest.mark.parametrize(
    ("builder", "sources"),
    [
        ("scripts", ["scripts", "descriptions"]),
        ("factual", ["captions"]),
        ("commands", ["commands"]),
    ],
)
def test_trainer_corpus_follows_the_builders_splits(tmp_path, builder, sources):
    captions_path = tmp_path / "factual/train.csv"
    episodes_path = tmp_path / "alfred/train.jsonl.gz"
    captions_path.parent.mkdir()
    episodes_path.parent.mkdir()
    write_captions(captions_path)
    episode = {"frame": "wash", "said": [f"Wash cup {n}." for n in range(300)], "steps": ["turn"]}
    episodes_path.write_bytes(gzip.compress(json.dumps(episode).encode()))
    arguments = {"scripts": [], "factual": [captions_path], "commands": [episodes_path]}[builder]
    output_directory = tmp_path / "out"
    assert main(["data", builder, *map(str, arguments), "--output", str(output_directory)]) == 0
    builder_ids = {}
    for split in SPLITS:
        lines = (output_directory / f"{split}.jsonl").read_text("utf-8").splitlines()
        builder_ids[split] = {json.loads(line)["id"] for line in lines}

    stage = {"name": "only", "epochs": dict.fromkeys(sources, 1), "learning_rate": [1e-4, 1e-4]}
    recipe = Recipe.model_validate({"rows": 1, "row_tokens": 512, "stages": [stage]})
    corpus = read_corpus(recipe, [tmp_path], [])

    assert builder_ids["test"]
    assert {d.id for source in sources for d in corpus.train[source]} == builder_ids["train"]
    assert set() < {dialogue.id for dialogue in corpus.validation} <= builder_ids["validation"]
