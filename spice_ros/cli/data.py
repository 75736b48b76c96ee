"""`spice data`. The argparse destinations are stored in `settings.json`: do not rename them."""

import argparse
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from spice_ros.cli.arguments import add_noise_arguments, get_snrs_db, parse_positive_int
from spice_ros.datasets.splits import SPLITS
from spice_ros.errors import SpiceError

if TYPE_CHECKING:
    from spice_ros.datasets.dataset_writer import DatasetWriter
    from spice_ros.datasets.dialogues import Dialogue

TRAINING_SNRS_DB = (0.0, 2.0, 5.0, 10.0, 20.0)
IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png")
DEFAULT_CHAT_MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"


def configure_parser(parser: argparse.ArgumentParser) -> None:
    builders = parser.add_subparsers(metavar="BUILDER", dest="builder", required=True)

    def add_builder(name: str, run: Callable[..., None], summary: str) -> argparse.ArgumentParser:
        subparser = builders.add_parser(name, help=summary, description=summary)
        subparser.set_defaults(run=run)
        return subparser

    vg = add_builder("vg", _build_vg, "the paper's VG-SPICE, from Visual Genome's scene graphs")
    vg.add_argument("source", type=Path, help="scene_graphs.json")
    vg.add_argument("--model", default=DEFAULT_CHAT_MODEL, help="a chat model (%(default)s)")
    add = vg.add_argument
    add("--pairs-per-scene", type=parse_positive_int, default=6, metavar="N", help="(6)")
    vg.add_argument("--terms", type=Path, help="an edited terms.txt: the terms to keep")

    factual = add_builder("factual", _build_factual, "context pairs from FACTUAL's captions")
    factual.add_argument("source", type=Path, help="a FACTUAL .csv")
    factual.add_argument("--exclude", type=Path, metavar="CSV", help="skip this file's scenes")

    scripts = add_builder("scripts", _build_scripts, "scripts, with the graph after each turn")
    scripts.add_argument("source", type=Path, nargs="*", help="(default: the bundled scripts)")

    commands = add_builder("commands", _build_commands, "ALFRED's instructions, as no-change turns")
    commands.add_argument("source", type=Path, help="episodes, as .jsonl.gz")

    for builder in (vg, factual):
        builder.add_argument("--photos", type=Path, metavar="DIRECTORY", help="IMAGE_ID.jpg files")
    for builder in (vg, factual, scripts, commands):
        _add_output_arguments(builder, default_speech=builder is vg)

    challenge = add_builder("challenge", _print_challenge_set, "print the paths of diverse images")
    challenge.add_argument("source", type=Path, help="an image directory or a dialogue file")
    challenge.add_argument("--count", type=parse_positive_int, default=50, metavar="N", help="(50)")
    for builder in (vg, challenge):
        builder.add_argument("--device", default="auto", choices=("auto", "cpu", "cuda"))


def _add_output_arguments(parser: argparse.ArgumentParser, default_speech: bool) -> None:
    add = parser.add_argument
    add("--output", type=Path, required=True, metavar="DIRECTORY", help="run again to resume")
    add("--limit", type=parse_positive_int, metavar="N", help="process only the first N dialogues")
    add("--split", choices=SPLITS, help="assign every scene to this split")
    add("--speech", action=argparse.BooleanOptionalAction, default=default_speech, help="run TTS")
    add("--voices", nargs="+", metavar="VOICE", help="Piper voices, or their .onnx files")
    add_noise_arguments(parser, TRAINING_SNRS_DB)


def _build_vg(options: argparse.Namespace) -> None:
    from spice_ros.datasets.sentence_encoder import SentenceEncoder
    from spice_ros.datasets.visual_genome import build, scenes, utterances

    # Validate the source and the model before the slow cleaning stage.
    next(scenes.read_scenes(options.source))
    generator = utterances.UtteranceGenerator(options.model, options.device)
    image_paths, similarity = _index_images(options.photos), SentenceEncoder().compute_similarity
    terms = build.read_terms(options.terms) if options.terms else None
    with _open_writer(options) as writer:
        journal = build.clean_scenes(options.source, writer.directory, similarity)
        graphs = build.filter_scenes(journal, terms)
        pairs = build.sample_pairs(graphs, options.pairs_per_scene, image_paths)
        build.write_pairs(islice(pairs, options.limit), generator.generate_replies, writer)


def _build_factual(options: argparse.Namespace) -> None:
    from spice_ros.datasets.context_pairs import build_caption_pairs
    from spice_ros.datasets.factual import read_captions

    excluded = {c.image_id for c in read_captions(options.exclude)} if options.exclude else set()
    captions = [c for c in read_captions(options.source) if c.image_id not in excluded]
    _write_dialogues(build_caption_pairs(captions, _index_images(options.photos)), options)


def _build_scripts(options: argparse.Namespace) -> None:
    from spice_ros.datasets import dialogue_replay, script_reader

    directories = (script_reader.SCRIPTS_DIRECTORY, script_reader.DESCRIPTIONS_DIRECTORY)
    paths = options.source or sorted(path for d in directories for path in d.glob("*.txt"))
    if len({path.stem for path in paths}) < len(paths):
        raise SpiceError("script file names must be unique, because dialogue ids are based on them")
    dialogues = (dialogue for path in paths for dialogue in script_reader.read_script(path))
    items = [(str(d.id), dialogue_replay.fill_reference_graphs(d)) for d in dialogues]
    _write_dialogues(items, options)


def _build_commands(options: argparse.Namespace) -> None:
    from spice_ros.datasets.alfred import read_commands
    from spice_ros.datasets.dialogue_replay import fill_reference_graphs

    dialogues = list(read_commands(options.source))
    _write_dialogues(((str(d.id), fill_reference_graphs(d)) for d in dialogues), options)


def _print_challenge_set(options: argparse.Namespace) -> None:
    from spice_ros.datasets.dialogues import read_dialogues
    from spice_ros.datasets.visual_genome.challenge import select_diverse_images

    if options.source.is_dir():
        paths = _find_images(options.source)
    else:
        turns = (turn for dialogue in read_dialogues(options.source) for turn in dialogue.turns)
        paths = sorted({turn.image.resolve() for turn in turns if turn.image})
    print(*select_diverse_images(paths, options.count, options.device), sep="\n")


def _find_images(directory: Path) -> list[Path]:
    paths = sorted(path for path in directory.rglob("*") if path.suffix.lower() in IMAGE_SUFFIXES)
    if not paths:
        raise SpiceError(f"{directory} contains no images ({', '.join(IMAGE_SUFFIXES)})")
    return paths


def _index_images(directory: Path | None) -> dict[str, Path]:
    return {path.stem: path for path in _find_images(directory)} if directory else {}


def _write_dialogues(items: Iterable[tuple[str, "Dialogue"]], options: argparse.Namespace) -> None:
    """Write each (scene id, dialogue) that the output directory does not have yet."""
    from tqdm import tqdm

    with _open_writer(options) as writer:
        for scene_id, dialogue in tqdm(islice(items, options.limit), unit="dialogue", disable=None):
            if dialogue not in writer:
                writer.add_dialogue(dialogue, scene_id)


@contextmanager
def _open_writer(options: argparse.Namespace) -> Iterator["DatasetWriter"]:
    """Yield the writer of `--output`, and print the record count of each file on exit."""
    from spice_ros.datasets.dataset_writer import DatasetWriter, SpeechWriter, lock_output_directory
    from spice_ros.datasets.noise_mixer import NoiseMixer
    from spice_ros.datasets.speech_synthesis import DEFAULT_VOICES, SpeechSynthesizer

    if (options.noise or options.voices) and not options.speech:
        raise SpiceError("--noise and --voices need --speech")
    snrs_db = get_snrs_db(options, TRAINING_SNRS_DB)
    synthesizer = SpeechSynthesizer(options.voices or DEFAULT_VOICES)
    noise_mixer = NoiseMixer(options.noise) if options.noise else None
    speech_writer = SpeechWriter(synthesizer, noise_mixer, snrs_db) if options.speech else None
    ignored_keys = ("run", "output", "limit", "device")  # These may change when a run resumes.
    settings = {key: value for key, value in vars(options).items() if key not in ignored_keys}
    with lock_output_directory(options.output, settings):
        writer = DatasetWriter(options.output, speech_writer, options.split)
        yield writer
    journals = [journal for journal in writer.journals if journal.ids]
    if not journals:
        raise SpiceError("the source is empty, or all of it was filtered out")
    for journal in journals:
        print(f"{len(journal.ids):7} {journal.path}")
