"""Run dialogues through pipelines, and record the predicted graphs of each turn."""

import math
import random
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from tqdm import tqdm

from spice_ros.datasets.context_pairs import add_disjoint_graph
from spice_ros.datasets.dialogue_replay import replay_dialogue
from spice_ros.datasets.dialogues import Turn
from spice_ros.datasets.noise_mixer import NoiseMixer
from spice_ros.errors import SpiceError
from spice_ros.evaluation.ablations import Condition
from spice_ros.evaluation.cases import EvaluationCase
from spice_ros.evaluation.distractors import build_distractors
from spice_ros.evaluation.graph_tracker import GraphTracker
from spice_ros.evaluation.parse_cache import add_parse_cache
from spice_ros.evaluation.scores import TurnOutcome
from spice_ros.graph.scene_graph import SceneGraph
from spice_ros.inputs.utterance_assembler import assemble_utterances
from spice_ros.inputs.utterance_input import UtteranceInput
from spice_ros.parser.context_selection import DialogueState
from spice_ros.pipeline import Picture, Pipeline
from spice_ros.runtime.devices import convert_to_numpy
from spice_ros.speech.audio_files import read_audio
from spice_ros.speech.recognizer import Transcript

_TimedTranscripts = list[tuple[Transcript, float | None]]  # Each with its start time in seconds.


@dataclass(frozen=True)
class EvaluationOptions:
    single_step: bool = False  # Start each turn from the reference graph, not the predicted one.
    distractor_count: int = 0
    noise_mixer: NoiseMixer | None = None
    distractor_room_count: int = 0


def run_evaluation(
    pipelines: Mapping[str, Pipeline],
    cases: Sequence[EvaluationCase],
    conditions: Sequence[Condition],
    options: EvaluationOptions,
) -> dict[tuple[str, Condition], list[list[TurnOutcome]]]:
    """Return the outcomes of each dialogue's turns, for each pipeline name and condition."""
    images = list(dict.fromkeys(t.image for case in cases for t in case.dialogue.turns if t.image))
    mismatched_images = dict(zip(images, images[1:] + images[:1], strict=True))
    runs, counts = defaultdict(list), (options.distractor_count, options.distractor_room_count)
    # Dialogues are the outer loop, so that only one dialogue's features are cached at a time.
    for case in tqdm(cases, unit="dialogue", leave=False, disable=None):
        distractors = build_distractors(case.dialogue, *counts)
        for name, pipeline in pipelines.items():
            models = add_parse_cache(pipeline.models)
            runner = _DialogueRunner(
                Pipeline(models=models, settings=pipeline.settings),
                options,
                distractors,
                mismatched_images,
            )
            for condition in conditions:
                runs[name, condition].append(list(runner.run_dialogue(case, condition)))
    return dict(runs)


@dataclass
class _DialogueRunner:
    pipeline: Pipeline
    options: EvaluationOptions
    distractors: SceneGraph
    mismatched_images: dict[Path, Path]
    _transcripts: dict[tuple[Path, float | None], _TimedTranscripts] = field(default_factory=dict)
    _encoded_images: dict[Path, Picture | None] = field(default_factory=dict)

    def run_dialogue(self, case: EvaluationCase, condition: Condition) -> Iterator[TurnOutcome]:
        dialogue, pipeline = case.dialogue, self.pipeline
        if condition.withhold_below is not None:
            threshold = {"withhold_below": condition.withhold_below}
            pipeline.settings = pipeline.settings.model_copy(update=threshold)
        use_references = self.options.single_step and len(dialogue.turns) > 1
        steps = list(replay_dialogue(dialogue)) if use_references else []
        reference: SceneGraph | None = dialogue.context
        before = dialogue.context
        tracker = self._start_dialogue(case) if condition.use_context else None
        for number, turn in enumerate(dialogue.turns, 1):
            if use_references and number > 1:
                before = steps[number - 1].graph
                if tracker:
                    tracker.load_graph(before)
                    self._set_dialogue_state(steps[number - 1].dialogue_state)
            if not tracker:
                pipeline.reset()
            try:
                image = self._encode_image(turn, condition)
                inputs = self._build_inputs(turn, condition)
                results = list(pipeline.process_utterances(inputs, image))
            except SpiceError as error:
                origin = dialogue.origin or dialogue.id
                raise SpiceError(f"{origin}: turn {number}: {error}") from None
            if tracker:
                after = tracker.extract_graph()
            else:  # The turn was parsed with an empty graph, so all its nodes are new.
                after = before.copy()
                add_disjoint_graph(after, pipeline.graph, before.next_id)
            updates = tuple(result.update for result in results)
            transcript = " ".join(result.transcript for result in results)
            confidence = math.prod(update.confidence for update in updates) if updates else None
            yield TurnOutcome(
                case, number, turn, reference, before, after, transcript, confidence, updates
            )
            before, reference = after, turn.graph

    def _start_dialogue(self, case: EvaluationCase) -> GraphTracker:
        self.pipeline.reset(self.distractors)
        tracker = GraphTracker(self.pipeline.store, self.distractors)
        # An utterance can undo an update with cause "text", but not an import.
        tracker.load_graph(case.dialogue.context, "text" if case.overheard_state else "import")
        if case.overheard_state:
            self._set_dialogue_state(case.overheard_state)
        return tracker

    def _set_dialogue_state(self, state: DialogueState) -> None:
        """Set the mentions and the current room as of now, and discard any pending update."""
        with suppress(SpiceError):
            self.pipeline.confirm(False)
        # An empty utterance runs no model. Its proposal has the time on the pipeline's clock.
        if proposal := self.pipeline.propose(""):
            self.pipeline.dialogue_state = replace(state, focus_time_s=proposal.time_s)

    def _encode_image(self, turn: Turn, condition: Condition) -> Picture | None:
        if not turn.image or condition.image == "none":
            return None
        path = turn.image if condition.image == "matched" else self.mismatched_images[turn.image]
        if path not in self._encoded_images:
            self._encoded_images[path] = self.pipeline.see(path)
        return self._encoded_images[path]

    def _build_inputs(self, turn: Turn, condition: Condition) -> list[UtteranceInput]:
        if not turn.audio:
            return [UtteranceInput(turn.text or "")]
        transcripts = self._transcribe_file(turn.audio, condition.snr_db)
        if condition.use_gold_transcript and turn.text:
            parts = [convert_to_numpy(t.features) for t, _ in transcripts if t.features is not None]
            transcripts = [(Transcript(turn.text, np.concatenate(parts) if parts else None), None)]
        if not condition.use_audio:
            transcripts = [(Transcript(t.text), start_s) for t, start_s in transcripts]
        return [UtteranceInput(t, start_time_s=start_s) for t, start_s in transcripts]

    def _transcribe_file(self, path: Path, snr_db: float | None) -> _TimedTranscripts:
        if (path, snr_db) not in self._transcripts:
            settings, encoders = self.pipeline.settings, self.pipeline.models.encoders
            samples = read_audio(path, settings.audio_channel)
            if self.options.noise_mixer and snr_db is not None and len(samples):
                # Seed with the file name, so that every SNR and checkpoint gets the same noise.
                samples = self.options.noise_mixer.mix(samples, snr_db, random.Random(path.name))
            self._transcripts[path, snr_db] = [
                (encoders.transcribe_audio(np.asarray(utterance.content)), utterance.start_time_s)
                for utterance in assemble_utterances([samples], settings)
            ]
        return self._transcripts[path, snr_db]
