"""Format the evaluation runs of one file as terminal tables."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from tabulate import tabulate

from spice_ros.graph.formatting import escape_unprintable

RunSummary = dict[str, Any]

HEADERS = {
    "turns_right": "turns\nright",
    "no_change_kept": "no change\nkept",
    "fact_f1": "fact\nF1",
    "set_match": "set\nmatch",
    "hard_ged": "H-GED",
    "soft_ged": "S-GED",
    "hard_red": "H-RED",
    "soft_red": "S-RED",
    "word_error": "word\nerror",
    "confidence_auroc": "confidence\nAUROC",
    "lines_written": "lines that\nwrite",
    "lines_destructive": "remove,\nrename, move",
    "lines_answered": "lines\nanswered",
    "question_kind_right": "question\nkind right",
    "questions_written": "questions\nthat write",
    "answers_right": "answers\nright",
    "answers_wrong": "confidently\nwrong",
    "unanswered": "\nunanswered",
    "withheld": "\nwithheld",
    "asked_back": "asked\nback",
}
_TURN_COLUMNS = ("turns", "right")
_ANSWER_COLUMNS = ("questions", "right", "confidently wrong", "unanswered")
# An overheard line's reference graph is its context, so these repeat `lines_written`.
_REDUNDANT_FOR_OVERHEARD = ("turns_right", "fact_f1", "set_match", "hard_ged", "soft_ged")


def format_report(runs: Sequence[RunSummary]) -> str:
    """Format all runs, then the breakdowns and worst turns of the first condition."""
    first = runs[0]
    suffix = f", with {first['crowd']} distractor nodes" if first["crowd"] else ""
    suffix += f" in {first['crowd_rooms']} rooms" if first.get("crowd_rooms") else ""
    title = f"{first['file']}: {first['dialogues']} dialogues, {first['total_turns']} turns"
    metric_keys = [key for key in HEADERS if any(run[key] is not None for run in runs)]
    if first["lines_written"] is not None:
        metric_keys = [key for key in metric_keys if key not in _REDUNDANT_FOR_OVERHEARD]
    keys = ["checkpoint", "condition", *metric_keys]
    base_runs = [run for run in runs if run["condition"] == first["condition"]]
    sections = [
        escape_unprintable(f"{title}, {first['mode']}{suffix}"),
        _format_table([[run[k] for k in keys] for run in runs], [HEADERS.get(k, k) for k in keys]),
        _format_breakdown(base_runs, "kinds", "kind", _TURN_COLUMNS),
        _format_breakdown(base_runs, "tasks", "task", _ANSWER_COLUMNS),
        _format_breakdown(base_runs, "answer_kinds", "question kind", _ANSWER_COLUMNS),
        _format_breakdown(base_runs, "confidence_bins", "confidence", _TURN_COLUMNS)
        if first["turns"]
        else "",
    ]
    for run in base_runs:
        if run["worst"]:
            sections.append("\n".join(map(escape_unprintable, _format_worst_turns(run))))
    return "\n\n".join(filter(None, sections)) + "\n"


def _format_table(rows: list[list[Any]], headers: list[str]) -> str:
    return tabulate(rows, headers, floatfmt=".3f", missingval="-")


def _format_breakdown(
    runs: Sequence[RunSummary], key: str, header: str, columns: Sequence[str]
) -> str:
    rows = [
        [escape_unprintable(group), *(value for run in runs for value in run[key][group].values())]
        for group in runs[0][key]
    ]
    headers = [
        f"{'' if index else run['checkpoint']}\n{column}"
        for run in runs
        for index, column in enumerate(columns)
    ]
    return _format_table(rows, [f"\n{header}", *headers]) if rows else ""


def _format_worst_turns(run: RunSummary) -> Iterator[str]:
    yield f"Worst turns of {run['checkpoint']}"
    for turn in run["worst"]:
        fields = [f"{turn['dialogue']}, turn {turn['turn']}", turn["kind"]]
        if turn["confidence"] is not None:
            fields.append(f"confidence {turn['confidence']:.2f}")
        yield from ("", ", ".join(filter(None, fields)))
        for key in ("text", "transcript", "clarification"):
            if turn[key] is not None:
                yield f'  {key:13} "{turn[key]}"'
        has_fact_errors = turn["missing"] or turn["extra"]
        for key in ("missing", "extra", "withheld") if has_fact_errors else ("operations",):
            if turn[key]:
                yield f"  {key:13} {'; '.join(turn[key])}"
        for key in ("expected", "answer"):
            if turn[key] is not None:
                yield f"  {key:13} {json.dumps(turn[key], ensure_ascii=False)}"
