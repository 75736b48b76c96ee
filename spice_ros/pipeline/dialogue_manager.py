"""Act on a planned utterance: commit it, withhold it and ask back, undo, or answer."""

import time
from collections import deque
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from spice_ros import answering
from spice_ros.answering import clarification
from spice_ros.answering.wording import Wording
from spice_ros.errors import SpiceError
from spice_ros.graph.answer import Answer
from spice_ros.graph.locks import find_locked_ids
from spice_ros.graph.operations import Operation, SetLocation, SetProperty
from spice_ros.graph.store import Store
from spice_ros.graph.update import Update
from spice_ros.parser.context_selection import COREFERENCE_TIMEOUT_S, DialogueState
from spice_ros.parser.notation import Claim
from spice_ros.pipeline.models import Models
from spice_ros.pipeline.proposal import Proposal, UpdatePlan
from spice_ros.pipeline.update_planner import UpdatePlanner
from spice_ros.pipeline.write_policy import MIN_CLARIFICATION_PROBABILITY
from spice_ros.settings import Settings

CLARIFICATION_TIMEOUT_S = 30.0
MAX_UNBOUND_DENIALS = 64  # The store cannot record a denial about a node that it lacks.


class _PendingUpdate(NamedTuple):
    """A withheld utterance that the robot has asked about."""

    proposal: Proposal
    plan: UpdatePlan
    dialogue_state: DialogueState  # Before the utterance.


class _Statement(NamedTuple):
    """The last utterance that stated facts, which "undo that" refers to."""

    revision: int | None  # None if it was withheld or changed nothing.
    dialogue_state: DialogueState  # Before the utterance.


@dataclass
class DialogueManager:
    """Holds the state of one dialogue: mentions, the current room and the pending update."""

    store: Store
    models: Models
    state: DialogueState
    _pending: _PendingUpdate | None = None
    _last_statement: _Statement | None = None
    _denials: deque[Claim] = field(default_factory=lambda: deque(maxlen=MAX_UNBOUND_DENIALS))

    def lock_current_plan(
        self, proposal: Proposal, withhold_below: float
    ) -> AbstractContextManager[UpdatePlan]:
        planner = UpdatePlanner(
            self.store, self.state, self.models.parser, withhold_below, proposal
        )
        return planner.lock_current_plan()

    def is_reply(self, proposal: Proposal, plan: UpdatePlan) -> bool:
        """Return whether the utterance settles the pending update. It needs no wake phrase."""
        return self._interpret_reply(proposal, plan)[0] is not None

    def commit_proposal(self, proposal: Proposal, settings: Settings) -> Update:
        """Execute a leading reply or retraction, and then the rest of the utterance."""
        if settings.mode == "read_only":  # It may have been set after `proposal` was planned.
            self._pending = None
            if proposal.is_write_allowed:
                proposal.is_write_allowed, proposal.plan = False, None
        with self.lock_current_plan(proposal, settings.withhold_below) as plan:
            accept, chosen_id = self._interpret_reply(proposal, plan)
            update = self._undo_statement(proposal, plan) if accept is None else None
            if accept is None and update is None:
                return self._execute_plan(proposal, plan)
        update = update or self.settle_pending_update(bool(accept), proposal.time_s, chosen_id)
        if chosen_id is not None or not (plan.update.transcript or plan.questions):
            return update
        with self.lock_current_plan(proposal, settings.withhold_below) as plan:
            return self._execute_plan(proposal, plan)

    def settle_pending_update(
        self, accept: bool, time_s: float, chosen_id: int | None = None
    ) -> Update:
        """Apply or discard the pending update. `chosen_id` defaults to the model's choice."""
        if (pending := self._get_pending_update(time_s)) is None:
            raise SpiceError(f"no update is pending; one expires in {CLARIFICATION_TIMEOUT_S:g} s")
        proposal, self._pending = replace(pending.proposal, plan=None), None
        if not accept:
            return self._build_empty_update(Update(proposal.cause))
        if chosen_id is not None and pending.plan.ambiguous_id is not None:
            proposal.chosen_ids = {pending.plan.ambiguous_id: chosen_id}
        self.state = pending.dialogue_state
        with self.lock_current_plan(proposal, 0.0) as plan:
            if chosen_id is None and _get_fact_changes(plan) != _get_fact_changes(pending.plan):
                raise SpiceError("the pending update was discarded, since the graph has changed")
            plan.candidate_ids, plan.questions = [], []
            return self._execute_plan(proposal, plan)

    def answer_questions(self, plan: UpdatePlan) -> tuple[Answer, ...]:
        graph = self.store.graph
        return tuple(
            answering.answer_question(
                self.store,
                question,
                text,
                pinned_ids={r: node_id for r, node_id in pinned_ids.items() if node_id in graph},
                recent_ids=self.state.recent_ids,
                room_id=plan.dialogue_state.room_id,
                denied_claims=tuple(self._denials),
            )
            for question, text, pinned_ids in plan.questions
        )

    def _get_pending_update(self, time_s: float) -> _PendingUpdate | None:
        age_s = time_s - self._pending.proposal.time_s if self._pending else 0.0
        return self._pending if age_s <= CLARIFICATION_TIMEOUT_S else None

    def _interpret_reply(
        self, proposal: Proposal, plan: UpdatePlan
    ) -> tuple[bool | None, int | None]:
        """Return whether the utterance accepts the pending update, and the node that it selects."""
        if (pending := self._get_pending_update(proposal.time_s)) is None:
            return None, None
        graph, candidate_ids = self.store.graph, pending.plan.candidate_ids
        if candidate_ids and all(node_id in graph for node_id in candidate_ids):
            chosen_id = clarification.select_candidate(graph, candidate_ids, proposal.transcript)
            if chosen_id is not None:
                return True, chosen_id
        if plan.reply in ("no", "undo"):
            return False, None
        return (True if plan.reply == "yes" and not candidate_ids else None), None

    def _undo_statement(self, proposal: Proposal, plan: UpdatePlan) -> Update | None:
        """Undo the last update if `plan` retracts it. Return None if nothing is undone.

        An utterance can undo only an utterance, and speech only a recent one. In "Scratch that. It
        is on the shelf", the second sentence is a correction that needs the update's nodes.
        """
        if plan.reply != "undo" or not proposal.is_write_allowed:
            return None
        last, statement = self.store.get_last_undoable(), self._last_statement
        if (
            last is None
            or last.cause not in ("speech", "text")
            or (statement and statement.revision != last.revision)
            or (proposal.cause == "speech" and time.time() - last.time > COREFERENCE_TIMEOUT_S)
            or not set(last.mentioned).isdisjoint(plan.update.mentioned)
            or find_locked_ids(self.store.graph, last.operations)
        ):
            return None
        update, self._last_statement = self.store.undo(), None
        self.state = statement.dialogue_state if statement else self.state
        return update

    def _execute_plan(self, proposal: Proposal, plan: UpdatePlan) -> Update:
        """Commit or withhold `plan.update`. The caller holds the store's lock."""
        update, reply = plan.update, ""
        locked_ids = find_locked_ids(self.store.graph, update.operations)
        is_applied = plan.is_confident and not plan.candidate_ids and not locked_ids
        if not is_applied:
            update = Update(
                update.cause, (), update.transcript, update.confidence, update.operations
            )
            if update.withheld and plan.statement_probability >= MIN_CLARIFICATION_PROBABILITY:
                reply = self._format_clarification(plan, locked_ids)
        with proposal.measure_stage("store"):
            update = self._commit_update(proposal, plan, update, is_applied or bool(reply))
        if plan.update.transcript:
            revision = update.revision if update.operations else None
            self._last_statement = _Statement(revision, self.state)
            if is_applied or reply:
                is_pending = reply and not locked_ids
                self._pending = _PendingUpdate(proposal, plan, self.state) if is_pending else None
        if is_applied:
            self.state = plan.dialogue_state
            self._denials.extend(plan.unbound_denials)
        else:  # A following pronoun refers to the withheld utterance, not to an earlier one.
            self.state = replace(self.state, focus_ids=())
        return replace(update, answers=self.answer_questions(plan), clarification=reply)

    def _commit_update(
        self, proposal: Proposal, plan: UpdatePlan, update: Update, is_statement: bool
    ) -> Update:
        """Only statements and questions reach the store and its listeners."""
        statement = update.transcript if is_statement else ""
        questions = list(dict.fromkeys(q.text for q in plan.questions if q.text not in statement))
        if not (statement or questions):
            return self._build_empty_update(replace(update, transcript=proposal.transcript))
        # A stored transcript has only statements, since a question is not evidence.
        is_stored = update.operations or update.asserted_facts or update.denied_facts
        transcript = statement if is_stored else " ".join([statement, *questions]).strip()
        return self.store.commit(replace(update, transcript=transcript))

    def _format_clarification(self, plan: UpdatePlan, locked_ids: list[int]) -> str:
        graph = self.store.graph
        if locked_ids:
            return f"I can't change that: {Wording(graph).format_subject(locked_ids[0])} locked."
        if plan.candidate_ids:
            return clarification.format_choice(graph, plan.candidate_ids)
        return clarification.format_confirmation(graph, plan.update.operations)

    def _build_empty_update(self, update: Update) -> Update:
        return replace(update, revision=self.store.revision, time=time.time())


def _get_fact_changes(plan: UpdatePlan) -> list[Operation]:
    """Omit the operations that depend on the detector, which runs while an update is pending."""
    return [op for op in plan.update.operations if not isinstance(op, SetLocation | SetProperty)]
