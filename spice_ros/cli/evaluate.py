"""`spice evaluate`"""

import argparse
import json
from pathlib import Path

from spice_ros.cli.arguments import add_noise_arguments, get_snrs_db, parse_positive_int
from spice_ros.errors import SpiceError

PAPER_SNRS_DB = (20.0, 2.0, 0.0)


def configure_parser(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    file_help = "dialogues, overheard lines .txt, FACTUAL .csv, ALFRED .gz"
    add("files", type=Path, nargs="+", metavar="FILE", help=file_help)
    add("--checkpoint", nargs="+", action="extend", help="one or more (default: the bundled one)")
    add("--single-step", action="store_true", help="start each turn from the reference graph")
    add("--red", action="store_true", help="also score RED (implied by --single-step)")
    add("--ablations", action="store_true", help="also remove or replace each input")
    add_noise_arguments(parser, PAPER_SNRS_DB)
    add("--crowd", type=parse_positive_int, default=0, metavar="N", help="add N distractor nodes")
    rooms_help = "put the distractors in R rooms, and give some the dialogue's names"
    add("--crowd-rooms", type=parse_positive_int, default=0, metavar="R", help=rooms_help)
    threshold_help = "run once with each confidence threshold"
    add("--withhold-below", type=float, nargs="+", default=(), metavar="T", help=threshold_help)
    add("--limit", type=parse_positive_int, metavar="N", help="sample N dialogues from each file")
    add("--worst", type=parse_positive_int, default=0, metavar="N", help="list the N worst turns")
    add("--json", action="store_true", help="print a JSON line per file, checkpoint and condition")
    add("--device", default="auto", choices=("auto", "cpu", "cuda"))
    parser.set_defaults(run=run_command)


def run_command(options: argparse.Namespace) -> None:
    snrs_db = get_snrs_db(options, PAPER_SNRS_DB)
    thresholds = options.withhold_below
    if not all(0 <= threshold <= 1 for threshold in thresholds):
        raise SpiceError(f"--withhold-below must be between 0 and 1, got {thresholds}")

    from spice_ros.datasets.noise_mixer import NoiseMixer
    from spice_ros.datasets.sentence_encoder import SentenceEncoder
    from spice_ros.evaluation import ablations, runner, scores
    from spice_ros.evaluation.cases import read_cases
    from spice_ros.evaluation.distractors import check_crowd_size
    from spice_ros.evaluation.report import format_report
    from spice_ros.pipeline import Pipeline
    from spice_ros.settings import load_settings

    check_crowd_size(options.crowd, options.crowd_rooms)
    cases_by_path = {path: read_cases(path, options.limit) for path in options.files}
    noise_mixer = NoiseMixer(options.noise) if options.noise else None
    run_options = runner.EvaluationOptions(
        options.single_step, options.crowd, noise_mixer, options.crowd_rooms
    )
    include_red = options.red or options.single_step
    similarity = SentenceEncoder().compute_similarity if include_red else None
    pipelines = {
        name or "shipped": Pipeline(settings=load_settings(checkpoint=name, device=options.device))
        for name in options.checkpoint or [""]
    }
    for path, cases in cases_by_path.items():
        turns = [turn for case in cases for turn in case.dialogue.turns]
        conditions = ablations.select_conditions(turns, options.ablations, snrs_db, thresholds)
        results = runner.run_evaluation(pipelines, cases, conditions, run_options)
        runs = [
            {
                "file": str(path),
                "checkpoint": name,
                "condition": str(condition),
                "mode": "single-step" if options.single_step else "end to end",
                "crowd": options.crowd,
                "crowd_rooms": options.crowd_rooms,
                "withhold_below": condition.withhold_below
                if thresholds
                else pipelines[name].settings.withhold_below,
                **scores.summarize_outcomes(outcomes, options.single_step, similarity),
                "worst": scores.find_worst_turns(outcomes, options.worst),
            }
            for (name, condition), outcomes in results.items()
        ]
        print("\n".join(map(json.dumps, runs)) if options.json else format_report(runs), flush=True)
