"""Planning of the graph update for a transcript, without mutating the graph."""

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from spice_ros.graph.morphology import get_head_word, stem_word
from spice_ros.graph.operations import Operation
from spice_ros.graph.scene_graph import SceneGraph
from spice_ros.graph.store import Store
from spice_ros.graph.update import Update
from spice_ros.navigation import build_pose_operations, find_current_room
from spice_ros.parser import notation
from spice_ros.parser.context_selection import (
    DialogueState,
    PromptContext,
    find_ambiguous_nodes,
    select_context,
)
from spice_ros.parser.implicit_placement import complete_room_claims
from spice_ros.parser.notation import HERE, THAT, Claim, Question
from spice_ros.parser.prompt import normalize_utterance
from spice_ros.parser.resolution import Resolution, resolve_claims
from spice_ros.parser.semantic_parser import ParseResult, SemanticParser
from spice_ros.parser.text_chunking import split_into_chunks
from spice_ros.pipeline.proposal import BoundQuestion, Proposal, Reply, UpdatePlan
from spice_ros.pipeline.write_policy import compute_required_confidence, is_destructive

_REPLY_CLAIMS: dict[Claim, Reply] = {
    Claim(notation.REMOVED, THAT): "undo",
    Claim(notation.ATTRIBUTE, THAT, "yes"): "yes",
    Claim(notation.ATTRIBUTE, THAT, "no"): "no",
}


@dataclass
class UpdatePlanner:
    """Plans each chunk of a transcript on a preview of the preceding chunks' operations."""

    store: Store
    dialogue_state: DialogueState
    parser: SemanticParser
    withhold_below: float
    proposal: Proposal

    @contextmanager
    def lock_current_plan(self) -> Iterator[UpdatePlan]:
        """Yield a complete plan for the current revision, while holding the store's lock.

        An existing plan is reused unless the revision or the dialogue state has changed. The
        model runs only for prompts that are not cached, and always without the lock.
        """
        proposal = self.proposal
        while True:
            with self.store.transaction():
                with proposal.measure_stage("parse"):
                    plan = self._resume_plan()
                if plan.context is None:
                    yield plan
                    return
            with proposal.measure_stage("parse"):
                text = plan.pending_chunks[0]
                result = self.parser.parse_utterance(plan.context, text, proposal.fusion_embeddings)
                proposal.parse_results[_make_cache_key(plan.context, text)] = result

    def _resume_plan(self) -> UpdatePlan:
        """Plan chunks until one has no cached parse result. The caller holds the store's lock."""
        proposal, plan = self.proposal, self.proposal.plan
        base = (self.store, self.store.revision, self.dialogue_state, self.withhold_below)
        if plan is None or plan.base != base:
            chunks = deque(filter(normalize_utterance, split_into_chunks(proposal.transcript)))
            state = self._get_initial_state()
            plan = proposal.plan = UpdatePlan(base, Update(proposal.cause), state, chunks)
        while plan.pending_chunks:
            graph, text = self.store.graph.preview(plan.update.operations), plan.pending_chunks[0]
            context = plan.context or select_context(
                graph, plan.dialogue_state, text, proposal.time_s
            )
            if (result := proposal.parse_results.get(_make_cache_key(context, text))) is None:
                plan.context = context
                break
            self._add_chunk(plan, graph, context, result)
            plan.pending_chunks.popleft()
            plan.context = None
        return plan

    def _get_initial_state(self) -> DialogueState:
        """The current room follows the robot's pose. A format 1 prompt has no current room."""
        state, pose = self.dialogue_state, self.proposal.pose
        if pose is None or self.parser.vocabulary.is_format_1:
            return state
        room_id = find_current_room(self.store.graph, pose, state.room_id, state.announcement_pose)
        if room_id == state.room_id:
            return state
        return replace(state, room_id=room_id, announcement_pose=None)

    def _add_chunk(
        self, plan: UpdatePlan, graph: SceneGraph, context: PromptContext, result: ParseResult
    ) -> None:
        text, mentioned_ids = plan.pending_chunks[0], context.named_ids
        claims, questions = notation.split_questions(result.claims)
        plan.questions += [_bind_question(question, text, context) for question in questions]
        if not result.claims and not plan.update.transcript:
            plan.update = replace(plan.update, confidence=result.confidence)
        if claims and all(claim.subject == THAT for claim in claims):
            self._add_reply(plan, claims[-1], result.confidence)
        elif claims and self.proposal.is_write_allowed:
            mentioned_ids = self._add_claims(plan, graph, context, claims, result) or mentioned_ids
        plan.dialogue_state = plan.dialogue_state.add_mentions(mentioned_ids, self.proposal.time_s)

    def _add_reply(self, plan: UpdatePlan, claim: Claim, confidence: float) -> None:
        """A retraction after facts in the same utterance cancels those, not an earlier update."""
        reply = _REPLY_CLAIMS.get(claim)
        if confidence < compute_required_confidence(self.withhold_below, reply == "undo"):
            return
        if not plan.update.transcript:
            plan.reply = reply
        elif reply == "undo":
            plan.update, plan.is_confident = Update(self.proposal.cause), True
            plan.dialogue_state, plan.candidate_ids = self._get_initial_state(), []

    def _add_claims(
        self,
        plan: UpdatePlan,
        graph: SceneGraph,
        context: PromptContext,
        claims: list[Claim],
        result: ParseResult,
    ) -> tuple[int, ...]:
        """Extend `plan` with one chunk's claims, and return the ids of the mentioned nodes."""
        chosen_ids, state = self.proposal.chosen_ids, plan.dialogue_state
        node_ids = {r: chosen_ids.get(id_, id_) for r, id_ in context.node_ids.items()}
        completed = complete_room_claims(claims, node_ids, graph, state.room_id)
        resolution = resolve_claims(completed, node_ids, graph, state.room_id)
        operations = resolution.operations + self._build_pose_operations(
            graph, claims + completed, resolution
        )
        room_id = resolution.announced_room_id
        threshold = compute_required_confidence(
            self.withhold_below, is_destructive(operations, graph)
        )
        is_change = bool(operations) or room_id not in (None, state.room_id)
        if result.confidence < threshold and not is_change:
            return ()  # An uncertain repetition must not withhold the other chunks.
        mentioned = tuple(dict.fromkeys(plan.update.mentioned + resolution.mentioned_ids))
        plan.update = replace(plan.update, mentioned=mentioned)
        if not is_change and all(claim.operator == notation.MENTION for claim in claims):
            return resolution.mentioned_ids  # Naming a known node states nothing.

        plan.is_confident &= result.confidence >= threshold
        plan.statement_probability = min(plan.statement_probability, result.nonempty_probability)
        if resolution.operations:
            self._detect_ambiguity(plan, graph, resolution)
        if room_id is not None:
            plan.dialogue_state = replace(
                state, room_id=room_id, announcement_pose=self.proposal.pose
            )
        plan.unbound_denials += [
            claim
            for claim in claims
            if claim.operator in (notation.NOT_ATTRIBUTE, notation.NOT_EDGE)
            and not resolution.node_ids.keys() >= {*claim.references}
        ]
        update = plan.update
        plan.update = replace(
            update,
            operations=update.operations + operations,
            transcript=f"{update.transcript} {plan.pending_chunks[0]}".strip(),
            confidence=min(result.confidence, update.confidence if update.transcript else 1.0),
            asserted_facts=update.asserted_facts + resolution.asserted_facts,
            denied_facts=update.denied_facts + resolution.denied_facts,
        )
        return resolution.mentioned_ids

    def _build_pose_operations(
        self, graph: SceneGraph, claims: list[Claim], resolution: Resolution
    ) -> tuple[Operation, ...]:
        """Store the robot's pose with the announced room and the nodes that are `at: here`."""
        if (pose := self.proposal.pose) is None:
            return ()
        indicated = (c.subject for c in claims if c.operator == notation.EDGE and c.target == HERE)
        node_ids = [resolution.node_ids[r] for r in indicated if r in resolution.node_ids]
        preview = graph.preview(resolution.operations)
        return tuple(build_pose_operations(preview, pose, resolution.announced_room_id, node_ids))

    def _detect_ambiguity(
        self, plan: UpdatePlan, graph: SceneGraph, resolution: Resolution
    ) -> None:
        text, time_s = plan.pending_chunks[0], self.proposal.time_s
        for node_id in resolution.node_ids.values():
            if not plan.candidate_ids and node_id in self.store.graph and node_id in graph:
                plan.ambiguous_id = node_id
                plan.candidate_ids = find_ambiguous_nodes(
                    graph, plan.dialogue_state, text, time_s, node_id
                )


def _bind_question(question: Question, text: str, context: PromptContext) -> BoundQuestion:
    stems = {
        stem_word(word.strip(",.?")) for word in normalize_utterance(text).replace("'", " ").split()
    }
    references = {reference for claim in question.pattern for reference in claim.references}
    pinned_ids = {
        reference: context.node_ids[reference]
        for reference in references & context.node_ids.keys()
        if reference.name not in notation.RESERVED_NAMES
        and get_head_word(reference.name) not in stems
    }
    return BoundQuestion(question, text, pinned_ids)


def _make_cache_key(context: PromptContext, text: str) -> str:
    return repr((context.known, context.focus, text))
