"""The resumable stages of the VG-SPICE builder."""

import random
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

from tqdm import tqdm

from spice_ros.datasets.dataset_writer import DatasetWriter, JsonlJournal
from spice_ros.datasets.dialogues import Dialogue, Turn
from spice_ros.datasets.sentence_encoder import SimilarityFunction
from spice_ros.datasets.visual_genome import pair_sampling, scenes
from spice_ros.datasets.visual_genome.utterances import UtterancePrompt, build_prompt, filter_reply
from spice_ros.errors import SpiceError
from spice_ros.graph.scene_graph import SceneGraph
from spice_ros.runtime.file_io import read_numbered_lines

BATCH_SIZE = 8
MIN_TERM_COUNT = 2


def clean_scenes(source: Path, directory: Path, similarity: SimilarityFunction) -> JsonlJournal:
    """Append the cleaned graph of each unprocessed scene to `scenes.jsonl` in `directory`."""
    journal = JsonlJournal(directory / "scenes.jsonl")
    for scene in tqdm(scenes.read_scenes(source), "cleaning", unit="scene", disable=None):
        if scene.image_id not in journal.ids:
            graph = scenes.clean_scene(scene, similarity)
            journal.append({"id": scene.image_id, **graph.to_json()})
    return journal


def filter_scenes(
    journal: JsonlJournal, curated_terms: set[scenes.Term] | None
) -> Iterator[tuple[str, SceneGraph]]:
    """Yield (image id, graph) without rare terms and small graphs. Write `terms.txt` if absent."""
    graphs = map(SceneGraph.from_json, journal)
    counts = Counter(term for graph in graphs for term in scenes.iterate_terms(graph))
    frequent = [term for term, count in counts.most_common() if count >= MIN_TERM_COUNT]
    terms_path = journal.path.with_name("terms.txt")
    if not terms_path.exists():  # The user may have edited it.
        terms_path.write_text("".join(" ".join(term) + "\n" for term in frequent), "utf-8")
    allowed_terms = set(frequent) if curated_terms is None else curated_terms.intersection(frequent)
    for record in journal:
        subgraph = scenes.restrict_to_terms(SceneGraph.from_json(record), allowed_terms)
        if scenes.is_large_enough(subgraph):
            yield str(record["id"]), subgraph


def sample_pairs(
    graphs: Iterator[tuple[str, SceneGraph]], pairs_per_scene: int, image_paths: Mapping[str, Path]
) -> Iterator[Dialogue]:
    """Yield distinct context pairs, as one-turn dialogues without text."""
    for image_id, graph in graphs:
        rng, sampled_pairs = random.Random(image_id), []
        for number in range(1, pairs_per_scene + 1):
            context, after = pair_sampling.sample_context_pair(graph, rng)
            if (context, after) not in sampled_pairs:
                sampled_pairs.append((context, after))
                turn = Turn(image=image_paths.get(image_id), graph=after)
                yield Dialogue(f"{image_id}-{number}", context, (turn,))


def write_pairs(
    pairs: Iterator[Dialogue],
    generate_replies: Callable[[Sequence[UtterancePrompt]], list[str]],
    writer: DatasetWriter,
) -> None:
    """Generate the text of each pair that `writer` lacks, and write the pair or its rejection."""
    pending = iter(tqdm((pair for pair in pairs if pair not in writer), unit="pair", disable=None))
    while batch := list(islice(pending, BATCH_SIZE)):
        prompts = [build_prompt(p.context, p.turns[0].graph or SceneGraph()) for p in batch]
        for pair, prompt, reply in zip(batch, prompts, generate_replies(prompts), strict=True):
            if text := filter_reply(reply, prompt):
                turn = replace(pair.turns[0], text=text)
                writer.add_dialogue(replace(pair, turns=(turn,)), str(pair.id).partition("-")[0])
            else:
                writer.rejected.append({"id": pair.id, "notes": prompt.text, "reply": reply})


def read_terms(path: Path) -> set[scenes.Term]:
    terms = set()
    for number, line in read_numbered_lines(path):
        category, *words = line.lower().split()
        if category not in ("name", "attribute", "predicate") or not words:
            raise SpiceError(f"{path}, line {number}: expected `name|attribute|predicate WORDS`")
        terms.add((category, " ".join(words)))
    if not terms:
        raise SpiceError(f"{path} lists no terms")
    return terms
