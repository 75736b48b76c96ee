"""Training, saving and loading of a domain: a task grammar and its noisy channel model.

A model file is a NumPy `.npz` archive of plain arrays and one JSON header. It contains no code.
"""

import json
import zipfile
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from spice_ros.errors import SpiceError
from spice_ros.intent.episodes import Episode, collect_annotated_steps
from spice_ros.intent.language.candidates import CandidateFrames, build_index
from spice_ros.intent.language.classifier import FrameClassifier
from spice_ros.intent.language.ibm_model1 import Lexicon
from spice_ros.intent.language.noisy_channel import ChannelModel, train_channel_model
from spice_ros.intent.plan_recognition.dotted_rules import RuleCache
from spice_ros.intent.plan_recognition.grammar import TaskGrammar, parse_grammar, read_grammar
from spice_ros.intent.plan_recognition.grammar_estimation import estimate_grammar
from spice_ros.intent.requests.model import RequestModel, train_request_model
from spice_ros.intent.requests.templates import read_templates
from spice_ros.intent.semantic_frames import SemanticFrame
from spice_ros.runtime.file_io import replace_atomically

FORMAT_VERSION = 2  # Only a model with a `RequestModel` needs it. Others are written as format 1.
BUNDLED_MODELS = ("alfred", "robot")


@dataclass(frozen=True)
class Domain:
    name: str
    grammar: TaskGrammar
    model: ChannelModel
    controls: dict[str, ChannelModel]  # The experiments' control models, by alignment.
    request_model: RequestModel | None = None  # If set, it interprets utterances, not `model`.

    @cached_property
    def rule_cache(self) -> RuleCache:
        return RuleCache(self.grammar)


def train_domain(
    name: str,
    episodes: Sequence[Episode],
    grammar: TaskGrammar | None = None,
    levels_known: bool = True,
) -> Domain:
    """Train the channel model on `episodes`, and estimate a grammar too if `grammar` is None."""
    steps = [step for episode in episodes for step in collect_annotated_steps(episode)]
    model = train_channel_model(steps, "known" if levels_known else "unknown")
    alignments = ("unknown", "leaves") if levels_known and steps else ()
    controls = {alignment: train_channel_model(steps, alignment) for alignment in alignments}
    return Domain(name, grammar or estimate_grammar(episodes), model, controls)


def train_request_domain(name: str, path: Path, non_requests: Iterable[str] = ()) -> Domain:
    """Train a domain whose fillers are phrases that name nodes of the scene graph.

    Args:
        name: The domain's name.
        path: A YAML file of episodes whose utterances are templates.
        non_requests: More utterances for which the domain must return no instruction.

    Returns:
        The domain, with a `request_model`.

    Raises:
        SpiceError: The file is invalid.
    """
    templates = read_templates(path)
    domain = train_domain(name, [], estimate_grammar(templates.episodes))
    return replace(domain, request_model=train_request_model(templates, non_requests))


def save_domain(domain: Domain, path: Path) -> None:
    """Write a model file atomically. `path` must end in `.npz`."""
    arrays: dict[str, Any] = {}
    metadata = {}
    for key, model in {"language": domain.model, **domain.controls}.items():
        arrays[f"{key}.table"] = model.lexicon.table
        arrays[f"{key}.background"] = model.lexicon.background
        metadata[key] = {
            "words": list(model.lexicon.words),
            "fillers": list(model.lexicon.fillers),
            **_encode_classifier(key, model.classifier, arrays),
            "verbs": model.verb_counts,
            "commonest": model.most_frequent_frame.to_json(),
        }
    header = {"version": 1, "grammar": str(domain.grammar), "languages": metadata}
    if request_model := domain.request_model:
        requests = {
            "vocabulary": sorted(request_model.vocabulary),
            "frames": [frame.to_json() for frame in request_model.frames.frames],
            "tagger": _encode_classifier("tagger", request_model.tagger, arrays),
            "classifier": _encode_classifier("classifier", request_model.classifier, arrays),
        }
        header |= {"version": FORMAT_VERSION, "requests": requests}
    arrays["header"] = np.frombuffer(json.dumps(header).encode(), np.uint8)
    with replace_atomically(path) as temporary_path:
        np.savez_compressed(temporary_path, **arrays)


def load_domain(source: str | Path = "alfred", include_controls: bool = False) -> Domain:
    """Load an intent model.

    Args:
        source: One of `BUNDLED_MODELS`, a `.npz` model file, or a grammar file. The
            vocabulary of a grammar file is the names of its symbols and fillers.
        include_controls: Also decompress the control models, which only the experiments use.

    Raises:
        SpiceError: The file is missing, unreadable or invalid, or has a newer format.
    """
    try:
        is_bundled = source in BUNDLED_MODELS
        path = (
            Path(__file__).with_name(f"{source}.npz") if is_bundled else Path(source).expanduser()
        )
        if path.suffix == ".npz":
            return _read_archive(path, include_controls)
        return train_domain(path.stem, [], read_grammar(path))
    except (OSError, RuntimeError) as error:  # RuntimeError: unknown `~user`, or encrypted archive.
        raise SpiceError(f"cannot read the intent model {source}: {error}") from None
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError, TypeError) as error:
        raise SpiceError(f"{source} is damaged or is not an intent model: {error}") from None


def _read_archive(path: Path, include_controls: bool) -> Domain:
    with zipfile.ZipFile(path), np.load(path, allow_pickle=False) as arrays:
        header = json.loads(arrays["header"].tobytes())
        if header["version"] > FORMAT_VERSION:
            raise SpiceError(f"{path} has the newer format {header['version']}; upgrade spice_ros")
        keys = header["languages"] if include_controls else ["language"]
        models = {key: _read_model(key, header["languages"][key], arrays) for key in keys}
        requests = _read_request_model(header["requests"], arrays) if "requests" in header else None
    grammar = parse_grammar(header["grammar"], str(path))
    return Domain(path.stem, grammar, models.pop("language"), models, requests)


def _read_model(key: str, metadata: dict[str, Any], arrays: Any) -> ChannelModel:
    words, fillers = build_index(metadata["words"]), build_index(metadata["fillers"])
    table = arrays[f"{key}.table"].reshape(len(fillers) + 1, len(words))
    return ChannelModel(
        Lexicon(words, fillers, table, arrays[f"{key}.background"].reshape(len(words))),
        _decode_classifier(key, metadata, arrays),
        metadata["verbs"],
        SemanticFrame.from_roles(**metadata["commonest"]),
    )


def _read_request_model(metadata: dict[str, Any], arrays: Any) -> RequestModel:
    return RequestModel(
        frozenset(metadata["vocabulary"]),
        _decode_classifier("tagger", metadata["tagger"], arrays),
        _decode_classifier("classifier", metadata["classifier"], arrays),
        CandidateFrames([SemanticFrame.from_roles(**frame) for frame in metadata["frames"]]),
    )


def _encode_classifier(
    key: str, classifier: FrameClassifier, arrays: dict[str, Any]
) -> dict[str, Any]:
    """Add the weights to `arrays`, and return the metadata."""
    arrays[f"{key}.weights"] = classifier.weights
    return {"features": list(classifier.features), "units": list(classifier.units)}


def _decode_classifier(key: str, metadata: dict[str, Any], arrays: Any) -> FrameClassifier:
    features, units = build_index(metadata["features"]), build_index(metadata["units"])
    weights = arrays[f"{key}.weights"].reshape(len(features), len(units))
    return FrameClassifier(features, units, weights)
