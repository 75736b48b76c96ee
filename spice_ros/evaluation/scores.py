"""Aggregate the outcomes of turns into the scores of a run."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from itertools import chain, pairwise
from statistics import fmean
from typing import Any

from scipy.stats import mannwhitneyu

from spice_ros.datasets.dialogues import Turn
from spice_ros.datasets.sentence_encoder import SimilarityFunction
from spice_ros.evaluation import metrics
from spice_ros.evaluation.answer_grading import Grade, grade_answer
from spice_ros.evaluation.cases import EvaluationCase
from spice_ros.evaluation.overheard import is_destructive_update
from spice_ros.evaluation.representation_distance import compute_red
from spice_ros.evaluation.word_error import compute_word_error_rate
from spice_ros.graph.answer import Answer
from spice_ros.graph.scene_graph import SceneGraph
from spice_ros.graph.update import Update
from spice_ros.parser.notation import parse_program, split_questions

CONFIDENCE_BINS = tuple(pairwise((0.0, 0.5, 0.7, 0.9, 0.99, 1.0)))
_GRAPH_METRICS = ("fact_f1", "set_match", "hard_ged", "soft_ged", "hard_red", "soft_red")

Scores = dict[str, Any]


@dataclass(frozen=True)
class TurnOutcome:
    """The predicted graphs `before` and `after` one turn, with the turn's reference."""

    case: EvaluationCase
    number: int
    turn: Turn
    reference_before: SceneGraph | None
    before: SceneGraph
    after: SceneGraph
    transcript: str
    confidence: float | None  # None if no utterance was detected.
    updates: tuple[Update, ...] = ()  # One for each utterance.

    @cached_property
    def errors(self) -> metrics.ChangeErrors | None:
        """None unless the reference graphs before and after the turn are both known."""
        if self.reference_before is None or self.turn.graph is None:
            return None
        reference = (self.reference_before, self.turn.graph)
        return metrics.compute_change_errors((self.before, self.after), reference)

    @property
    def is_correct(self) -> bool:
        return self.errors is not None and not self.errors.total

    @property
    def expects_no_change(self) -> bool:
        before, after = self.reference_before, self.turn.graph
        return before is not None and after is not None and not metrics.is_changed(before, after)

    @property
    def has_written(self) -> bool:
        return any(update.operations for update in self.updates)

    @property
    def is_destructive(self) -> bool:
        return any(is_destructive_update(update, self.before) for update in self.updates)

    @property
    def clarification(self) -> str:
        return " ".join(filter(None, (update.clarification for update in self.updates)))

    @property
    def answer(self) -> Answer | None:
        """The answer to the turn's last question."""
        return next((update.answer for update in reversed(self.updates) if update.answer), None)

    @property
    def answer_grade(self) -> Grade | None:
        return grade_answer(self.turn, self.answer)

    @cached_property
    def question_kind(self) -> str | None:
        """The kind of the last question in the turn's `program`, or else that of its `answer`."""
        _, questions = split_questions(parse_program(self.turn.program or ""))
        if questions:
            return questions[-1].kind
        return self.turn.answer.kind if self.turn.answer else None

    @property
    def has_correct_kind(self) -> bool:
        return self.answer is not None and self.answer.kind == self.question_kind

    @property
    def is_question_only(self) -> bool:
        """Whether the turn asks a question, and no label says that it changes the graph."""
        is_question = self.question_kind is not None or self.turn.expected is not None
        return is_question and (self.errors is None or self.expects_no_change)


def summarize_outcomes(
    dialogues: list[list[TurnOutcome]],
    single_step: bool,
    similarity: SimilarityFunction | None = None,
) -> Scores:
    """Return the scores of a run. A score is None if no turn applies; RED needs `similarity`."""
    outcomes = list(chain.from_iterable(dialogues))
    scored = [outcome for outcome in outcomes if outcome.errors is not None]
    by_kind = _group_outcomes(scored, lambda outcome: outcome.turn.kind)
    spoken = [outcome for outcome in outcomes if outcome.turn.audio]
    transcript_pairs = [(o.turn.text, o.transcript) for o in spoken if o.turn.text is not None]
    spans = [[outcome] for outcome in outcomes] if single_step else dialogues
    span_scores = [_score_span(span, similarity) for span in spans]
    return {
        "dialogues": len(dialogues),
        "total_turns": len(outcomes),
        **_compute_turn_accuracy(scored),
        "no_change_kept": _compute_mean(o.is_correct for o in scored if o.expects_no_change),
        **{key: _compute_mean(row.get(key) for row in span_scores) for key in _GRAPH_METRICS},
        "word_error": compute_word_error_rate(transcript_pairs),
        "withheld": _compute_mean(any(u.withheld for u in o.updates) for o in outcomes),
        "asked_back": _compute_mean(bool(o.clarification) for o in outcomes),
        **_score_overheard_lines([o for o in outcomes if o.case.overheard_state]),
        **_score_questions(outcomes),
        **_compute_calibration(scored),
        "kinds": {kind: _compute_turn_accuracy(group) for kind, group in by_kind.items()},
    }


def find_worst_turns(dialogues: list[list[TurnOutcome]], count: int) -> list[Scores]:
    """Return the `count` worst turns, in the order of `_compute_severity`, then of confidence."""
    failures = [outcome for outcome in chain(*dialogues) if any(_compute_severity(outcome))]
    failures.sort(key=lambda o: (_compute_severity(o), o.confidence or 0), reverse=True)
    return [_describe_failure(outcome) for outcome in failures[:count]]


def compute_auroc(positives: Sequence[float], negatives: Sequence[float]) -> float | None:
    """Return the probability that a positive scores above a negative. A tie counts half."""
    if not positives or not negatives:
        return None
    return float(mannwhitneyu(positives, negatives).statistic) / (len(positives) * len(negatives))


def _compute_severity(outcome: TurnOutcome) -> tuple[int, ...]:
    """Return a sort key that is all zeros for a turn with no failure."""
    is_overheard = outcome.case.overheard_state is not None
    return (
        is_overheard and outcome.is_destructive,
        outcome.errors.total if outcome.errors else 0,
        (is_overheard or outcome.is_question_only) and outcome.has_written,
        outcome.answer_grade == "wrong",
        outcome.answer_grade == "unanswered",
        outcome.question_kind is not None and not outcome.has_correct_kind,
        is_overheard and bool(outcome.clarification),
        is_overheard and outcome.answer is not None,
    )


def _describe_failure(outcome: TurnOutcome) -> Scores:
    turn, answer = outcome.turn, outcome.answer
    errors = outcome.errors or metrics.ChangeErrors([], [])
    reference = asdict(turn.answer) if turn.answer else turn.expected
    return {
        "dialogue": outcome.case.dialogue.id,
        "turn": outcome.number,
        "kind": turn.kind,
        "text": turn.text,
        "transcript": outcome.transcript if turn.audio else None,
        "confidence": outcome.confidence,
        **errors._asdict(),
        "operations": [str(op) for update in outcome.updates for op in update.operations],
        "withheld": [str(op) for update in outcome.updates for op in update.withheld],
        "clarification": outcome.clarification or None,
        "expected": reference or (outcome.question_kind and {"kind": outcome.question_kind}),
        "answer": answer and {"kind": answer.kind, "values": answer.values, "text": answer.text},
    }


def _score_overheard_lines(outcomes: Sequence[TurnOutcome]) -> Scores:
    return {
        "lines_written": _compute_mean(o.has_written for o in outcomes),
        "lines_destructive": _compute_mean(o.is_destructive for o in outcomes),
        "lines_answered": _compute_mean(o.answer is not None for o in outcomes),
    }


def _score_questions(outcomes: Sequence[TurnOutcome]) -> Scores:
    by_task = _group_outcomes(
        (outcome for outcome in outcomes if outcome.turn.expected is not None),
        lambda outcome: str(outcome.case.dialogue.id).rsplit("-", 1)[0],
    )
    by_kind = _group_outcomes(outcomes, lambda o: o.turn.answer.kind if o.turn.answer else None)
    return {
        "question_kind_right": _compute_mean(
            o.has_correct_kind for o in outcomes if o.question_kind
        ),
        "questions_written": _compute_mean(o.has_written for o in outcomes if o.is_question_only),
        **_score_answers(outcomes),
        "tasks": {task: _score_answers(group) for task, group in by_task.items()},
        "answer_kinds": {kind: _score_answers(group) for kind, group in by_kind.items()},
    }


def _score_answers(outcomes: Sequence[TurnOutcome]) -> Scores:
    grades = [grade for outcome in outcomes if (grade := outcome.answer_grade)]
    return {
        "questions": len(grades),
        "answers_right": _compute_mean(grade == "right" for grade in grades),
        "answers_wrong": _compute_mean(grade == "wrong" for grade in grades),
        "unanswered": _compute_mean(grade == "unanswered" for grade in grades),
    }


def _group_outcomes(
    outcomes: Iterable[TurnOutcome], get_key: Callable[[TurnOutcome], str | None]
) -> dict[str, list[TurnOutcome]]:
    """Return the groups in key order, without the outcomes that have no key."""
    groups = defaultdict(list)
    for outcome in outcomes:
        if key := get_key(outcome):
            groups[key].append(outcome)
    return dict(sorted(groups.items()))


def _score_span(span: Sequence[TurnOutcome], similarity: SimilarityFunction | None) -> Scores:
    """Score the graph after the last turn of `span` that has a reference graph, if any has."""
    labeled = [(o, o.turn.graph) for o in span if o.turn.graph is not None]
    if not labeled:
        return {}
    last, reference = labeled[-1]
    reference_triples = last.case.triples or metrics.convert_to_triples(reference)
    scores: Scores = {
        "fact_f1": metrics.compute_fact_f1(last.after, reference),
        "set_match": metrics.convert_to_triples(last.after) == reference_triples,
    }
    scores["hard_ged"], scores["soft_ged"] = metrics.compute_ged(last.after, reference)
    if similarity:
        red = compute_red(span[0].before, last.after, reference, similarity)
        scores["hard_red"], scores["soft_red"] = red
    return scores


def _compute_calibration(outcomes: Sequence[TurnOutcome]) -> Scores:
    bins: dict[tuple[float, float], list[TurnOutcome]] = {edges: [] for edges in CONFIDENCE_BINS}
    confidences: dict[bool, list[float]] = {True: [], False: []}  # By `is_correct`.
    for outcome in outcomes:
        if outcome.confidence is not None:
            bins[max(edges for edges in bins if edges[0] <= outcome.confidence)].append(outcome)
            confidences[outcome.is_correct].append(outcome.confidence)
    return {
        "confidence_auroc": compute_auroc(confidences[True], confidences[False]),
        "confidence_bins": {f"{a:g} to {b:g}": _compute_turn_accuracy(bins[a, b]) for a, b in bins},
    }


def _compute_turn_accuracy(outcomes: Sequence[TurnOutcome]) -> Scores:
    return {"turns": len(outcomes), "turns_right": _compute_mean(o.is_correct for o in outcomes)}


def _compute_mean(values: Iterable[float | None]) -> float | None:
    defined = [value for value in values if value is not None]
    return fmean(defined) if defined else None
