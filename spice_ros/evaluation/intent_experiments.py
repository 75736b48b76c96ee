"""The accuracy of an intent model, and the paper's three experiments, on annotated episodes."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from spice_ros.errors import SpiceError
from spice_ros.intent.domain import Domain
from spice_ros.intent.episodes import Episode, collect_annotated_steps, collect_target_frames
from spice_ros.intent.language.candidates import CandidateFrames
from spice_ros.intent.language.classifier import extract_context_features
from spice_ros.intent.language.noisy_channel import ALPHA, combine_scores
from spice_ros.intent.language.tokenization import tokenize_text
from spice_ros.intent.plan_recognition.beam_tracker import BeamTracker
from spice_ros.intent.plan_recognition.prior import FramePrior
from spice_ros.intent.semantic_frames import SemanticFrame

ALPHAS = tuple(step / 10 for step in range(11))

_Confusions = Counter[tuple[SemanticFrame, SemanticFrame]]  # By (predicted, reference).


def run_experiments(domain: Domain, episodes: Sequence[Episode]) -> dict[str, Any]:
    """Rank each utterance against all the frames of `episodes`, and return the report.

    The context is only the room's objects and the actions before the utterance. "model1" is the
    paper's system; "full" adds the classifier, as `IntentTracker` does. The keys "alignment" and
    "structure" are present only if `domain` has its control models.
    """
    steps_by_episode = [collect_annotated_steps(episode) for episode in episodes]
    all_steps = [step for steps in steps_by_episode for step in steps]
    if not all_steps:
        raise SpiceError('the episodes have no utterances (key "said") to evaluate on')
    candidates = CandidateFrames(collect_target_frames(episodes))
    leaves = CandidateFrames(sorted({step.path[-1] for step in all_steps}))
    models = {"known": domain.model, **domain.controls}
    leaf_model = models.pop("leaves", None)
    prior = FramePrior(domain.grammar, candidates)
    confusions: dict[object, _Confusions] = defaultdict(Counter)  # By experimental condition.

    for steps in steps_by_episode:
        tracker, action_count = BeamTracker(domain.rule_cache), 0
        for step in steps:
            for action in step.previous_actions[action_count:]:
                tracker.observe_action(action)
            action_count = len(step.previous_actions)
            log_prior = prior.compute_log_prior(tracker)
            context_features = extract_context_features(step.objects, tracker.task_actions)
            for words in map(tokenize_text, step.utterances):
                confusions["baseline"][domain.model.most_frequent_frame, step.frame] += 1
                for level, model in models.items():
                    source = model.score_source(log_prior, context_features, candidates)
                    for system, scores in {
                        "model1": (model.lexicon.score_frames(words, candidates), log_prior),
                        "full": (model.score_channel(words, candidates), source),
                    }.items():
                        rows = combine_scores(*scores, np.array(ALPHAS)[:, None]).argmax(axis=1)
                        for alpha, row in zip(ALPHAS, rows.tolist(), strict=True):
                            predicted = candidates.frames[row]
                            confusions[system, level, alpha][predicted, step.frame] += 1
                if leaf_model:
                    row = int(leaf_model.lexicon.score_frames(words, leaves).argmax())
                    confusions["leaves"][leaves.frames[row], step.path[-1]] += 1
                    confusions["leaf_baseline"][leaf_model.most_frequent_frame, step.path[-1]] += 1

    accuracies = {condition: _compute_accuracy(counts) for condition, counts in confusions.items()}
    report: dict[str, Any] = {
        "frames": len(candidates.frames),
        "utterances": confusions["baseline"].total(),
        "alpha": ALPHA,
        **accuracies["full", "known", ALPHA],
        "baseline": accuracies["baseline"],
        "alpha_sweep": {
            f"{system}/{level}": [{"alpha": a, **accuracies[system, level, a]} for a in ALPHAS]
            for system in ("model1", "full")
            for level in models
        },
    }
    if leaf_model:
        report["alignment"] = {
            system: _compare_levels(
                accuracies[system, "known", a], accuracies[system, "unknown", a]
            )
            for system, a in (("model1", 1.0), ("full", ALPHA))
        }
        report["structure"] = {
            "trees": accuracies["model1", "known", 1.0],
            "trees_baseline": accuracies["baseline"],
            "leaves": accuracies["leaves"],
            "leaves_baseline": accuracies["leaf_baseline"],
            "leaf_frames": len(leaves.frames),
        }
    return report


def _compute_accuracy(confusions: _Confusions) -> dict[str, float]:
    scores = [
        (predicted == reference, np.mean([f in predicted.fillers for f in reference.fillers]))
        for predicted, reference in confusions
    ]
    means = np.average(scores, axis=0, weights=list(confusions.values())).round(4).tolist()
    return {"frame_accuracy": means[0], "role_accuracy": means[1]}


def _compare_levels(known: dict[str, float], unknown: dict[str, float]) -> dict[str, Any]:
    loss = 1 - unknown["frame_accuracy"] / known["frame_accuracy"] if known["frame_accuracy"] else 0
    return {"known": known, "unknown": unknown, "frame_accuracy_lost": round(loss, 4)}


def plot_alpha_sweep(report: dict[str, Any], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 3.6), layout="constrained")
    for index, metric in enumerate(("frame_accuracy", "role_accuracy"), 1):
        axes = figure.add_subplot(1, 2, index, title=metric.replace("_", " "), ylim=(0, 1))
        for name, points in report["alpha_sweep"].items():
            style = "--" if name.endswith("unknown") else "-"
            axes.plot(ALPHAS, [point[metric] for point in points], style, label=name)
        axes.axhline(report["baseline"][metric], color="gray", ls=":", label="most frequent")
        axes.set_xlabel("alpha (0: context only, 1: words only)")
    axes.legend()
    try:
        figure.savefig(path)
    except ValueError as error:
        raise SpiceError(f"cannot plot to {path}: {error}") from None
