"""`spice intent`: train, run and evaluate an intent model."""

import argparse
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from spice_ros.errors import SpiceError
from spice_ros.graph.formatting import escape_unprintable
from spice_ros.runtime.file_io import read_numbered_lines

if TYPE_CHECKING:
    from spice_ros.intent.intent_tracker import Instruction, Intention
    from spice_ros.intent.plan_recognition.parse_trees import Forest

_EPISODES_HELP = "a JSON Lines file of episodes, or a directory of ALFRED's traj_data.json"


def configure_parser(parser: argparse.ArgumentParser) -> None:
    verbs = parser.add_subparsers(metavar="VERB", required=True)

    train = verbs.add_parser("train", help="train a grammar and a lexicon on episodes")
    train.add_argument(
        "episodes", nargs="+", type=Path, help=f"{_EPISODES_HELP}; or one YAML file of requests"
    )
    train.add_argument(
        "--non-requests", type=Path, metavar="FILE", help="for a YAML file: lines to stay silent on"
    )
    train.add_argument("-o", "--out", type=Path, required=True, help="the model to write (.npz)")
    train.add_argument("--grammar", type=Path, help="use this grammar; train only the lexicon")
    train.add_argument(
        "--unknown-level",
        action="store_true",
        help="treat each utterance's tree level (goal, step or action) as a latent variable",
    )
    train.set_defaults(run=_run_train)

    follow = verbs.add_parser("follow", help="recognize plans and interpret utterances")
    follow.add_argument(
        "events", nargs="?", type=Path, help="lines of `see`, `do` and `say` (default: stdin)"
    )
    follow.add_argument(
        "--model",
        action="append",
        default=[],
        help="a model, a grammar file, `robot` or `alfred` (the default); may be repeated",
    )
    follow.add_argument("--json", action="store_true", help="print one JSON line per event")
    follow.set_defaults(run=_run_follow)

    evaluate = verbs.add_parser("evaluate", help="score a model and run the paper's experiments")
    evaluate.add_argument("episodes", type=Path, help=_EPISODES_HELP)
    evaluate.add_argument("--json", action="store_true", help="print the report as JSON")
    evaluate.add_argument("--plot", type=Path, help="draw the alpha sweep (.svg, .png or .pdf)")
    evaluate.set_defaults(run=_run_evaluate)

    grammar = verbs.add_parser("grammar", help="print a model's grammar, as editable text")
    grammar.set_defaults(run=_print_grammar)
    for subparser in (evaluate, grammar):
        subparser.add_argument("--model", default="alfred", help="a model or a grammar file")


def _run_train(options: argparse.Namespace) -> None:
    from spice_ros.intent.domain import save_domain, train_domain
    from spice_ros.intent.episode_readers import read_episodes
    from spice_ros.intent.plan_recognition.grammar import read_grammar

    if options.out.suffix != ".npz" or not options.out.parent.is_dir():
        raise SpiceError(f"--out must be a .npz file in an existing directory, got {options.out}")
    if options.non_requests or any(path.suffix in (".yaml", ".yml") for path in options.episodes):
        return _train_requests(options)
    grammar = read_grammar(options.grammar) if options.grammar else None
    episodes = [episode for path in options.episodes for episode in read_episodes(path)]
    domain = train_domain(options.out.stem, episodes, grammar, not options.unknown_level)
    save_domain(domain, options.out)
    rule_count, word_count = len(domain.grammar.rules), len(domain.model.lexicon.words)
    print(f"{options.out}: {rule_count} rules and {word_count} words from {len(episodes)} episodes")


def _train_requests(options: argparse.Namespace) -> None:
    from spice_ros.intent.domain import save_domain, train_request_domain

    if len(options.episodes) > 1 or options.grammar or options.unknown_level:
        raise SpiceError(
            "requests are trained on one YAML file, with no --grammar or --unknown-level"
        )
    lines = read_numbered_lines(options.non_requests) if options.non_requests else ()
    domain = train_request_domain(
        options.out.stem, options.episodes[0], (text for _, text in lines)
    )
    save_domain(domain, options.out)
    print(f"{options.out}: {len(domain.grammar.rules)} rules from {options.episodes[0]}")


def _print_grammar(options: argparse.Namespace) -> None:
    from spice_ros.intent.domain import load_domain

    print(load_domain(options.model).grammar, end="")


def _run_follow(options: argparse.Namespace) -> int:
    from spice_ros.graph.operations import AddNode
    from spice_ros.graph.scene_graph import SceneGraph
    from spice_ros.intent.domain import load_domain
    from spice_ros.intent.intent_tracker import IntentTracker
    from spice_ros.intent.semantic_frames import parse_frame

    tracker = IntentTracker([load_domain(source) for source in options.model])
    graph, exit_status = SceneGraph(), 0
    for line_number, line in read_numbered_lines(options.events):
        if line.startswith("#"):
            continue
        keyword, *arguments = line.split(maxsplit=1)
        keyword, text = keyword.lower(), "".join(arguments)
        result: Intention | Instruction | None
        try:
            if keyword == "see":
                for name in filter(None, map(str.strip, text.lower().split(","))):
                    graph.apply([AddNode(graph.next_id, name)])
                continue
            if keyword == "do":
                key, result = "intention", tracker.observe_action(parse_frame(text))
                output_lines = _format_intention(result)
            elif keyword == "say":
                key, result = "instruction", tracker.interpret_utterance(text, graph)
                output_lines = _format_instruction(result)
            else:
                raise SpiceError(f"expected `see`, `do` or `say`, got {keyword[:80]!r}")
        except SpiceError as error:  # An invalid line must not end a live stream.
            print(f"spice: line {line_number}: {error}", file=sys.stderr)
            exit_status = 1
            continue
        if options.json:
            print(json.dumps({keyword: text, key: result and result.to_json()}), flush=True)
        else:
            print(*map(escape_unprintable, (line, *output_lines)), sep="\n    ", flush=True)
    return exit_status


def _format_intention(intention: "Intention") -> Iterator[str]:
    if not intention.expected:
        yield "(unexpected, and passed over)"
    for roots, probability in intention.trees[:1]:
        yield f"tree  {probability:.2f} in {intention.domain}, finished {intention.finished:.2f}"
        yield from _format_trees(roots, "      ")
    predictions = intention.next_steps or intention.next_actions
    for label, frames in (("goal", intention.goals), ("next", predictions)):
        if frames:
            yield f"{label}  " + "; ".join(f"{p:.2f} {frame}" for frame, p in frames[:3])


def _format_trees(trees: "Forest", indent: str) -> Iterator[str]:
    for tree in trees:
        yield f"{indent}{tree.frame}"
        if any(step.steps for step in tree.steps):
            yield from _format_trees(tree.steps, indent + "  ")
        elif tree.steps:
            yield f"{indent}  " + " ".join(str(step.frame) for step in tree.steps)


def _format_instruction(result: "Instruction | None") -> Iterator[str]:
    if result is None:
        yield "fits no frame"
    else:
        nodes = "".join(f", {role} is node {node_id}" for role, node_id in result.nodes.items())
        yield f"means {result.probability:.2f} {result.frame} in {result.domain}{nodes}"


def _run_evaluate(options: argparse.Namespace) -> None:
    from spice_ros.evaluation.intent_experiments import plot_alpha_sweep, run_experiments
    from spice_ros.intent.domain import load_domain
    from spice_ros.intent.episode_readers import read_episodes

    domain = load_domain(options.model, include_controls=True)
    if domain.request_model:
        raise SpiceError(
            f"{options.model} is a request model; score it with bench/robot_requests.py"
        )
    report = run_experiments(domain, read_episodes(options.episodes))
    print(json.dumps(report) if options.json else "\n".join(_format_report(report)))
    if options.plot:
        plot_alpha_sweep(report, options.plot)


def _format_report(report: dict[str, Any]) -> Iterator[str]:
    def format_row(label: str, scores: dict[str, float]) -> str:
        return f"  {label:<28}{scores['frame_accuracy']:.3f}  {scores['role_accuracy']:.3f}"

    yield f"{report['utterances']} utterances, each ranked against {report['frames']} frames"
    yield f"{'':<30}frame  role"
    yield format_row("this model", report)
    yield format_row("most frequent frame", report["baseline"])
    if "alignment" in report:
        yield "Known against unknown level (model1: no context; full: this model)"
        for system, result in report["alignment"].items():
            yield format_row(f"{system}, known", result["known"])
            loss = result["frame_accuracy_lost"]
            yield format_row(f"{system}, unknown", result["unknown"]) + f"  {loss:.1%} lost"
    yield "Frame accuracy against alpha (0: context only, 1: words only)"
    yield "  alpha  " + "".join(f"{name:<18}" for name in report["alpha_sweep"]).rstrip()
    for points in zip(*report["alpha_sweep"].values(), strict=True):
        scores = (point["frame_accuracy"] for point in points)
        bars = "".join(f"{score:.3f} {'#' * round(10 * score):<12}" for score in scores)
        yield f"  {points[0]['alpha']:.1f}    {bars}".rstrip()
    if "structure" in report:
        yield "Trees against leaves only (model1, no context)"
        for key in ("trees", "trees_baseline", "leaves", "leaves_baseline"):
            yield format_row(key.replace("_baseline", ", most frequent"), report["structure"][key])
