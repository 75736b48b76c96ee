"""`spice parse`: build a scene graph from recordings, bags and text, with no ROS dependency."""

import argparse
import json
import sys
import time
from argparse import Namespace
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from spice_ros.errors import SpiceError

if TYPE_CHECKING:
    from spice_ros.graph.update import Update
    from spice_ros.grounding.detector import Detector
    from spice_ros.inputs.bag.reader import BagReader
    from spice_ros.inputs.media_reader import MediaReader
    from spice_ros.inputs.utterance_input import ImageInput, UtteranceInput
    from spice_ros.pipeline import Pipeline
    from spice_ros.settings import Settings

_Source: TypeAlias = "list[str] | BagReader | MediaReader"
_SETTING_NAMES = ("audio_topic", "image_topic", "audio_channel")
_BAR_FORMAT = "{l_bar}{bar}| {n_fmt}/{total_fmt} {unit} [{elapsed}<{remaining}]"


def add_settings_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--settings", "--params-file", type=Path, metavar="FILE", help="the node's parameter file"
    )
    parser.add_argument("--namespace", help="the node's namespace; selects sections of FILE")
    parser.add_argument("--checkpoint", metavar="DIRECTORY", help="default: the bundled checkpoint")
    parser.add_argument("--device", help="auto, cpu, cuda or cuda:N")


def load_settings_from_options(options: Namespace, *extra_names: str) -> "Settings":
    """Load the settings file, with overrides from the options that have a setting's name."""
    from spice_ros.settings import load_settings

    values = {name: getattr(options, name) for name in ("checkpoint", "device", *extra_names)}
    overrides = {name: value for name, value in values.items() if value is not None}
    return load_settings(options.settings, namespace=options.namespace, **overrides)


def configure_parser(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "files",
        nargs="*",
        type=Path,
        metavar="FILE",
        help="an audio or video file, a bag, or a .txt file with one utterance per line",
    )
    parser.add_argument(
        "--text", action="append", default=[], help="an utterance, after the files; may be repeated"
    )
    parser.add_argument(
        "--dialogues",
        type=Path,
        metavar="FILE",
        help="parse each dialogue of this file independently, and print one JSON line for each",
    )
    parser.add_argument("--image", type=Path, help="a scene image; replaces a recording's frames")
    parser.add_argument("--locate", action="store_true", help="detect the mentioned objects")
    parser.add_argument("--json", action="store_true", help="print only the graph, as JSON")
    parser.add_argument("--store", type=Path, help="update this store; default: in memory")
    parser.add_argument("--audio-topic", metavar="TOPIC", help="the bag's audio topic")
    parser.add_argument("--image-topic", metavar="TOPIC", help='the image topic; "" for none')
    parser.add_argument("--audio-channel", type=int, metavar="N", help="zero-based index")
    add_settings_options(parser)
    parser.set_defaults(run=_run_command)


def _run_command(options: Namespace) -> None:
    if options.dialogues:
        if options.files or options.text or options.image or options.store:
            raise SpiceError("--dialogues takes no FILE, --text, --image or --store")
    elif not options.files and not options.text:
        raise SpiceError('nothing to parse: give a FILE, --text "..." or --dialogues FILE')
    elif options.locate and not options.files and not options.image:
        raise SpiceError("--locate needs an image: give --image, a video or a bag")
    parse = _parse_dialogues if options.dialogues else _parse_sources
    parse(options, load_settings_from_options(options, *_SETTING_NAMES))


def _parse_sources(options: Namespace, settings: "Settings") -> None:
    from spice_ros.graph.formatting import format_graph, format_update
    from spice_ros.graph.store import Store
    from spice_ros.inputs.utterance_input import check_text_length
    from spice_ros.pipeline import Models, Pipeline
    from spice_ros.vision.image_decoding import read_image

    # Validate every input before opening the store, so that an invalid one leaves it unchanged.
    image = read_image(options.image) if options.image else None
    if options.image:
        settings = settings.model_copy(update={"image_topic": ""})
    sources = [(path.name, _open_source(path, settings)) for path in options.files]
    for text in options.text:
        check_text_length(text, "--text")
    sources.append(("--text", options.text))
    models, detector = Models(settings), _load_detector(options, settings)

    with Store(options.store) as store:
        pipeline = Pipeline(store, settings, models)
        picture = pipeline.see(image)
        for name, source in sources:
            update = None
            for utterance, update, *_ in pipeline.process_utterances(
                _read_utterances(name, source), picture
            ):
                scene_image = utterance.image if image is None else image
                location_update = _locate_nodes(detector, pipeline, update, scene_image)
                if not options.json:
                    _print_result(
                        "\n".join(map(format_update, filter(None, (update, location_update))))
                    )
            if update is None and not isinstance(source, list):
                print(f"spice: {_describe_missing_speech(name, source, settings)}", file=sys.stderr)
        graph = store.graph
        print(json.dumps(graph.to_json()) if options.json else f"\n{format_graph(graph)}")


def _describe_missing_speech(
    name: str, source: "BagReader | MediaReader", settings: "Settings"
) -> str:
    clause = f' that starts with "{settings.wake_phrase}"' if settings.wake_phrase else ""
    message = f"no speech{clause} detected in {name}"
    if not (channels := source.find_speech_channels()):
        return message
    return (
        f"{message} on channel {settings.audio_channel}; found speech on "
        f"{', '.join(f'channel {index}' for index in channels)}: pass --audio-channel {channels[0]}"
    )


def _open_source(path: Path, settings: "Settings") -> _Source:
    from spice_ros.inputs.bag.reader import BagReader, is_bag
    from spice_ros.inputs.media_reader import MediaReader
    from spice_ros.inputs.utterance_input import check_text_length
    from spice_ros.runtime.file_io import read_numbered_lines

    if not path.exists():
        raise SpiceError(f"there is no file {path}")
    if is_bag(path):
        return BagReader(path, settings)
    if path.suffix.lower() == ".txt":
        lines = dict(read_numbered_lines(path))
        for line_number, line in lines.items():
            check_text_length(line, f"{path}, line {line_number}")
        return list(lines.values())
    if path.suffix.lower() == ".jsonl":
        raise SpiceError(f"{path} is not a recording; for a dialogue file, use --dialogues")
    return MediaReader(path, settings)


def _read_utterances(name: str, source: _Source) -> Iterator["UtteranceInput"]:
    """Yield the utterances of `source`, and show a progress bar."""
    from spice_ros.inputs.utterance_input import UtteranceInput

    def update_progress(position_s: float, duration_s: float) -> None:
        bar.total = int(max(duration_s, position_s)) if duration_s else None
        bar.update(int(position_s) - bar.n)

    if isinstance(source, list):
        yield from map(UtteranceInput, _create_progress_bar(name, "lines", source))
    else:
        with _create_progress_bar(name, "s") as bar:
            yield from source.read_utterances(update_progress)


def _parse_dialogues(options: Namespace, settings: "Settings") -> None:
    from spice_ros.datasets.dialogues import read_dialogues
    from spice_ros.inputs.media_reader import MediaReader
    from spice_ros.inputs.utterance_input import check_text_length
    from spice_ros.pipeline import Pipeline

    dialogues = read_dialogues(options.dialogues)
    for dialogue in dialogues:
        for turn in dialogue.turns:
            if not turn.audio:
                check_text_length(turn.text or "", dialogue.origin)
    pipeline, detector = Pipeline(settings=settings), _load_detector(options, settings)
    pipeline.models.warm_up()
    for dialogue in _create_progress_bar(options.dialogues.name, "dialogues", dialogues):
        pipeline.reset(dialogue.context)
        turns = []
        for turn in dialogue.turns:
            start_s = time.perf_counter()
            source = MediaReader(turn.audio, settings) if turn.audio else [turn.text or ""]
            results = list(
                pipeline.process_utterances(_read_utterances("turn", source), turn.image)
            )
            for result in results:
                _locate_nodes(detector, pipeline, result.update, turn.image)
            replies = [result.update.to_json() for result in reversed(results)]
            turns.append(
                {
                    "transcript": " ".join(result.transcript for result in results),
                    "graph": pipeline.graph.to_json(),
                    **{
                        key: next((reply[key] for reply in replies if key in reply), None)
                        for key in ("answer", "clarification")
                    },
                    "seconds": time.perf_counter() - start_s,
                }
            )
        _print_result(json.dumps({"id": dialogue.id, "turns": turns}))


def _load_detector(options: Namespace, settings: "Settings") -> "Detector | None":
    if not options.locate:
        return None
    from spice_ros.grounding.detector import Detector

    return Detector(settings.device)


def _locate_nodes(
    detector: "Detector | None", pipeline: "Pipeline", update: "Update", image: "ImageInput"
) -> "Update | None":
    if detector is None or image is None:
        return None
    from spice_ros.grounding.location_updates import CameraView, locate_mentioned_nodes
    from spice_ros.inputs.utterance_input import load_pixels

    view = CameraView(load_pixels(image), room_id=pipeline.dialogue_state.room_id)
    return locate_mentioned_nodes(detector, pipeline.store, update, view).update


def _create_progress_bar(name: str, unit: str, items: list[Any] | None = None) -> Any:
    """Create a bar on stderr that appears after 2 s, and refreshes less often in a log file."""
    from tqdm import tqdm

    interval_s = 0.2 if sys.stderr.isatty() else 5.0
    options = {"delay": 2, "mininterval": interval_s, "leave": False, "bar_format": _BAR_FORMAT}
    return tqdm(items, desc=name, unit=unit, **options)


def _print_result(text: str) -> None:
    from tqdm import tqdm

    with tqdm.external_write_mode() if sys.stdout.isatty() else nullcontext():
        print(text, flush=True)
