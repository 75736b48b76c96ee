"""The pipeline from utterances to graph updates.

Every utterance passes through `Pipeline.propose` and then `Pipeline.commit`. The node's worker
calls the two separately, to propose during the speaker's pause. All other callers use
`Pipeline.process_utterances`.
"""

import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from spice_ros import answering, navigation
from spice_ros.errors import SpiceError
from spice_ros.graph.answer import Answer
from spice_ros.graph.facts import build_snapshot_operations
from spice_ros.graph.scene_graph import SceneGraph
from spice_ros.graph.search import find_best_node
from spice_ros.graph.store import Store
from spice_ros.graph.update import Cause, Update
from spice_ros.inputs.utterance_input import (
    ImageInput,
    Picture,
    UtteranceContent,
    UtteranceInput,
    check_samples,
    check_text_length,
    load_pixels,
)
from spice_ros.parser.context_selection import DialogueState
from spice_ros.parser.text_chunking import split_into_chunks
from spice_ros.pipeline import write_policy
from spice_ros.pipeline.dialogue_manager import DialogueManager
from spice_ros.pipeline.echo_filter import EchoFilter
from spice_ros.pipeline.models import Models
from spice_ros.pipeline.proposal import Proposal
from spice_ros.pipeline.wake_phrase import WakePhraseGate
from spice_ros.settings import Settings, load_settings

_HISTORY_UPDATE_COUNT = 1000  # Stored updates from which the mention history is restored.


class UtteranceResult(NamedTuple):
    utterance: UtteranceInput
    update: Update
    transcript: str  # In full. That of `update` omits the sentences that stated nothing.
    stage_durations_s: dict[str, float]


class Pipeline:
    """Updates one scene graph from utterances, and answers questions about it.

    Call it from one thread at a time. `ask` and `find_goal` may also run on other threads.

    Args:
        store: Holds the graph. Defaults to a new in-memory store.
        settings: Defaults to those of `models`, or else to `load_settings()`.
        models: Models to share with other pipelines. Defaults to `Models(settings)`.

    Attributes:
        settings: Assign it to change `mode`, `wake_phrase` or `withhold_below` at run time.
        pose_history: The robot's poses, by `time.monotonic()`. Rooms and nodes get their poses
            from it.
        echo_filter: The texts that the robot speaks, by the same clock. Their echo is ignored.

    Raises:
        SpiceError: The checkpoint cannot be opened, or the store cannot be read.
    """

    def __init__(
        self,
        store: Store | None = None,
        settings: Settings | None = None,
        models: Models | None = None,
    ) -> None:
        self.settings = settings or (models.settings if models else load_settings())
        self.models = models or Models(self.settings)
        store = store or Store()
        updates = reversed(store.history(last=_HISTORY_UPDATE_COUNT))
        recent_ids = dict.fromkeys(node_id for update in updates for node_id in update.mentioned)
        self.pose_history = navigation.PoseHistory()
        self.echo_filter = EchoFilter()
        self._dialogue = DialogueManager(store, self.models, DialogueState(tuple(recent_ids)))
        self._wake_gate = WakePhraseGate()
        self._clock_offset_s = 0.0  # Time skipped by processing recordings faster than real time.

    @property
    def store(self) -> Store:
        return self._dialogue.store

    @property
    def dialogue_state(self) -> DialogueState:
        return self._dialogue.state

    @dialogue_state.setter
    def dialogue_state(self, state: DialogueState) -> None:
        self._dialogue.state = state

    @property
    def graph(self) -> SceneGraph:
        """The store's graph. Other threads must hold `store.lock` to read it."""
        return self.store.graph

    def reset(self, graph: SceneGraph | None = None, focus_ids: tuple[int, ...] = ()) -> None:
        """Switch to a new in-memory store, and clear the dialogue state and the wake window.

        Args:
            graph: The initial graph, which is copied. Defaults to an empty graph.
            focus_ids: The nodes that pronouns in the next utterance can refer to.
        """
        state = DialogueState().add_mentions(focus_ids, self._get_time_s())
        self._dialogue = DialogueManager(Store(), self.models, state)
        self._wake_gate = WakePhraseGate()
        if graph is not None:
            self.graph.next_id = min(graph.ids | {1})  # A dialogue's ids can start at 0.
            self.store.commit(Update("import", tuple(build_snapshot_operations(graph))))

    def tell(self, text: str, image: ImageInput = None) -> Update:
        """Parse and commit one typed utterance.

        Args:
            text: At most `MAX_TEXT_CHARACTERS` characters. It needs no wake phrase.
            image: The scene, in any form that `see` accepts.

        Returns:
            The update, with the answer if `text` is a question. It has no operations if the graph
            did not change.

        Raises:
            SpiceError: `text` is too long, `image` is invalid, or the store cannot be written.
        """
        (result,) = self.process_utterances([UtteranceInput(text, image)])
        return result.update

    def ask(self, text: str) -> Answer:
        """Answer a typed question, without changing the graph or the dialogue state.

        Args:
            text: At most `MAX_TEXT_CHARACTERS` characters.

        Returns:
            The answer to the last question in `text`; of kind "unknown" if there is none.

        Raises:
            SpiceError: `text` is too long.
        """
        check_text_length(text)
        proposal = self._create_proposal("text", None)
        proposal.transcript, proposal.is_write_allowed = _replace_surrogates(text), False
        with self._dialogue.lock_current_plan(proposal, self.settings.withhold_below) as plan:
            answers = self._dialogue.answer_questions(plan)
        return (
            answers[-1] if answers else answering.build_not_understood_answer(proposal.transcript)
        )

    def find_goal(self, text: str) -> navigation.Goal:
        """Find the pose to drive to for a node.

        Args:
            text: A phrase ("the blue cart") or a where-question.

        Returns:
            The goal.

        Raises:
            SpiceError: `text` matches no node, or no pose is known for it.
        """
        check_text_length(text)
        with self.store.transaction() as graph:
            state = self.dialogue_state
            if (
                node_id := find_best_node(graph, text, state.recent_ids, state.room_id)
            ) is not None:
                return navigation.find_goal(graph, node_id)
        answer = self.ask(text)
        if answer.kind not in ("where", "whether"):  # "Have you seen the keys?" can be either.
            raise SpiceError(f"no node matches {text!r}")
        if not answer.matches:
            raise SpiceError(answer.text)
        with self.store.transaction() as graph:
            return navigation.find_goal(graph, answer.matches[0].node.id)

    def confirm(self, accept: bool) -> Update:
        """Settle the update that the robot has asked about in `Update.clarification`.

        Args:
            accept: Whether to apply it. Of several candidate nodes, the parser's choice is used.

        Returns:
            The committed update; one with no operations if `accept` is false.

        Raises:
            SpiceError: No update is pending, `mode` is read_only, or the store cannot be written.
        """
        if accept and self.settings.mode == "read_only":
            raise SpiceError("cannot apply the pending update: mode is read_only")
        return self._dialogue.settle_pending_update(accept, self._get_time_s())

    def hear(self, audio: np.ndarray | str | Path, image: ImageInput = None) -> list[Update]:
        """Segment a recording into utterances, and parse and commit each.

        Args:
            audio: The path of an audio or video file, or mono samples at 16 kHz.
            image: The scene, in any form that `see` accepts. Defaults to a video's frames.

        Returns:
            One update for each utterance for which `propose` returns a proposal.

        Raises:
            SpiceError: `audio` or `image` is invalid, or the store cannot be written.
        """
        from spice_ros.inputs.media_reader import MediaReader
        from spice_ros.inputs.utterance_assembler import assemble_utterances

        if isinstance(audio, str | Path):
            utterances = MediaReader(audio, self.settings).read_utterances()
        else:
            utterances = assemble_utterances([check_samples(audio)], self.settings)
        return [result.update for result in self.process_utterances(utterances, image)]

    def process_utterances(
        self, utterances: Iterable[UtteranceInput], image: ImageInput = None
    ) -> Iterator[UtteranceResult]:
        """Propose and commit the utterances of one recording, as the result is iterated.

        The pipeline's clock advances to each utterance's time, so a later call continues the
        dialogue from the recording's last utterance, however long the recording was.

        Args:
            utterances: In order, with `start_time_s` relative to the start of the recording.
            image: If given, it replaces the image of each utterance.

        Yields:
            The result of each utterance for which `propose` returns a proposal.

        Raises:
            SpiceError: An utterance or image is invalid, or the store cannot be written.
        """
        picture, recording_start_s = self.see(image), self._get_time_s()
        for utterance in utterances:
            time_s = None
            if utterance.start_time_s is not None:
                time_s = recording_start_s + utterance.start_time_s
                self._clock_offset_s += max(time_s - self._get_time_s(), 0.0)
            if proposal := self.propose(utterance.content, picture or utterance.image, time_s):
                update = self.commit(proposal)
                yield UtteranceResult(
                    utterance, update, proposal.transcript, proposal.stage_durations_s
                )

    def see(self, image: ImageInput) -> Picture | None:
        """Encode an image once, for use with any number of utterances.

        Args:
            image: A file path, an RGB uint8 array of shape [H, W, 3], a `Picture`, or None.

        Returns:
            The encoded image. A `Picture` or None is returned unchanged.

        Raises:
            SpiceError: The file cannot be read, or the array has another dtype or shape.
        """
        if image is None or isinstance(image, Picture):
            return image
        return Picture(self.models.encoders.encode_image(load_pixels(image)))

    def propose(
        self, said: UtteranceContent, image: ImageInput = None, time_s: float | None = None
    ) -> Proposal | None:
        """Run the models on one utterance and plan its update, without changing any state.

        Args:
            said: Typed text, or one utterance of at most 30 s as mono samples at 16 kHz.
            image: The scene, in any form that `see` accepts.
            time_s: The time of the first word, on the same clock in every call. It determines
                the coreference timeout and the wake window. Defaults to the current time.

        Returns:
            The proposal. None if the audio is not speech, is the robot's own, or lacks a required
            wake phrase and is neither a question nor a reply.

        Raises:
            SpiceError: `said` is too long or is not mono audio, or `image` is invalid.
        """
        settings = self.settings
        proposal = self._create_proposal("text" if isinstance(said, str) else "speech", time_s)
        if isinstance(said, np.ndarray):
            with proposal.measure_stage("transcribe"):
                said = self.models.encoders.transcribe_audio(check_samples(said))
        text, audio_features = (said, None) if isinstance(said, str) else (said.text, said.features)
        check_text_length(text)
        has_wake_phrase = False
        if proposal.cause == "speech":
            if not text or self.echo_filter.is_echo(text, proposal.time_s - self._clock_offset_s):
                return None
            phrase = settings.wake_phrase
            text, has_wake_phrase = self._wake_gate.check_transcript(text, phrase, proposal.time_s)
        is_addressed = write_policy.is_addressed(settings, proposal.cause, has_wake_phrase)
        proposal.is_write_allowed = is_addressed and settings.mode != "read_only"
        proposal.transcript = _replace_surrogates(text)
        if len(split_into_chunks(proposal.transcript)) > 1:
            audio_features = None  # They cover the whole utterance, and match no single chunk.
        with proposal.measure_stage("see"):
            picture = self.see(image)
        with proposal.measure_stage("fuse"):
            image_features = picture.features if picture else None
            parser = self.models.parser
            proposal.fusion_embeddings = parser.fuse_features(audio_features, image_features)
        with self._dialogue.lock_current_plan(proposal, settings.withhold_below) as plan:
            is_relevant = plan.questions or self._dialogue.is_reply(proposal, plan)
        return proposal if is_relevant or is_addressed else None

    def commit(self, proposal: Proposal) -> Update:
        """Apply the write policy to a proposal, store its update, and answer its questions.

        If the graph or the dialogue state has changed since `propose`, the update is planned
        again. The model then runs, without the store's lock, only for prompts that changed.

        Args:
            proposal: A result of `propose`.

        Returns:
            The committed update. It has no operations if the graph did not change.

        Raises:
            SpiceError: The store cannot be written.
        """
        update = self._dialogue.commit_proposal(proposal, self.settings)
        if proposal.cause == "speech":  # Typed text neither opens nor closes the wake window.
            self._wake_gate.update_window(proposal.transcript, proposal.time_s)
        return update

    def _create_proposal(self, cause: Cause, time_s: float | None) -> Proposal:
        time_s = self._get_time_s() if time_s is None else time_s
        pose = self.pose_history.find_pose(time_s - self._clock_offset_s)
        return Proposal(cause, time_s, pose=pose)

    def _get_time_s(self) -> float:
        return time.monotonic() + self._clock_offset_s


def _replace_surrogates(text: str) -> str:
    return text.encode(errors="replace").decode().strip()
