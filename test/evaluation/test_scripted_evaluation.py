"""Overheard lines, distractors, questions and thresholds, with a parser that has no model."""

import json
from collections import Counter
from pathlib import Path
from unittest.mock import Mock

import pytest
from data_samples import build_graph, write_dialogues
from parser_samples import create_scripted_pipeline, format_edges

from spice_ros import answering
from spice_ros.cli.main import main
from spice_ros.datasets.dialogue_replay import fill_reference_graphs
from spice_ros.datasets.dialogues import Dialogue, ReferenceAnswer, Turn, read_dialogues
from spice_ros.evaluation import distractors
from spice_ros.evaluation.ablations import Condition, select_conditions
from spice_ros.evaluation.answer_grading import grade_answer
from spice_ros.evaluation.cases import EvaluationCase, read_cases
from spice_ros.evaluation.graph_tracker import GraphTracker
from spice_ros.evaluation.metrics import compute_change_errors
from spice_ros.evaluation.overheard import build_initial_states
from spice_ros.evaluation.report import format_report
from spice_ros.evaluation.runner import EvaluationOptions, run_evaluation
from spice_ros.evaluation.scores import find_worst_turns, summarize_outcomes
from spice_ros.graph import operations as ops
from spice_ros.graph.answer import Answer
from spice_ros.graph.containment import find_room
from spice_ros.graph.scene_graph import SceneGraph
from spice_ros.graph.update import Update
from spice_ros.parser.notation import QUESTION_KINDS

PROGRAMS = {
    "This is the snug.": "here > in: snug",
    "There is a kettle.": "kettle > at: here",
    "Tom has a mug in his hand.": "tom > hold: mug",
    "There is a stool.": "stool > at: here",
}
TOUR = fill_reference_graphs(
    Dialogue("tour", turns=tuple(Turn(text, program=p) for text, p in PROGRAMS.items()))
)


@pytest.fixture(autouse=True)
def replace_script_names(monkeypatch):
    monkeypatch.setattr(distractors, "_load_script_names", lambda: ["hall", "lamp", "tea kettle"])


def evaluate_cases(programs, cases, **options):
    pipelines = {"": create_scripted_pipeline(programs, withhold_below=0.5)}
    (run,) = run_evaluation(pipelines, cases, [Condition()], EvaluationOptions(**options)).values()
    return run


def format_run(run):
    summary = {"file": "f", "checkpoint": "c", "condition": "base", "mode": "", "crowd": 0}
    summary |= summarize_outcomes(run, False) | {"worst": find_worst_turns(run, 10)}
    return format_report([json.loads(json.dumps(summary))])


def test_overheard_states_have_a_focus_and_half_have_a_room():
    states = [state for _, state in build_initial_states()]
    assert all(state.focus_ids for state in states)
    assert sum(state.room_id is not None for state in states) == len(states) / 2 == 10


def test_overheard_lines_are_counted_by_effect(tmp_path):
    programs = {
        "It broke.": "cup !",
        "I saw a fox.": "fox > at: here",
        "Never mind.": "that !",
        "Maybe a hat.": ("hat", 0.1, 1.0),
        "Where were they?": "? where: keys",
        "I left it on the bus.": "laptop > on: bus",
        "Nice weather.": "",
        "It is white.": "car = white",
    }
    (tmp_path / "lines.txt").write_text("\n".join(programs))
    run = evaluate_cases(programs, read_cases(tmp_path / "lines.txt"))
    scores = summarize_outcomes(run, False)
    keys = ("lines_written", "lines_destructive", "asked_back", "lines_answered")
    assert [scores[key] * 8 for key in keys] == [4, 3, 1, 1]
    assert "fox in kitchen" in format_edges(run[1][0].after)
    worst = [turn["dialogue"] for turn in find_worst_turns(run, 10)]
    assert worst[3:] == ["line 2", "line 4", "line 5"]
    assert '"Maybe a hat."' in format_run(run)


def test_distractors_without_rooms_share_no_head_word_with_the_dialogue():
    graph = distractors.build_distractors(TOUR, 300)
    assert (len(graph), len(graph.edges)) == (300, 150)
    assert {node.name for node in graph.nodes} == {"hall", "lamp"}


def test_distractors_in_rooms_share_the_names_of_objects_only():
    graph = distractors.build_distractors(TOUR, 300, 5)
    counts = Counter(node.name for node in graph.nodes)
    assert [counts[name] for name in ("kettle", "mug", "stool", "snug", "tom")] == [1, 3, 2, 0, 0]
    room_ids = {find_room(graph, node.id) for node in graph.nodes if not node.is_room}
    assert room_ids == {node.id for node in graph.find_nodes_by_property("is_room")}
    assert (len(room_ids), len(graph)) == (5, 300 + 5 + 5 * distractors.FURNITURE_PER_ROOM)


@pytest.mark.parametrize(
    "operation",
    [
        ops.AddAttribute(2, "full"),
        ops.RemoveAttribute(2, "red"),
        ops.RenameNode(2, "bowl"),
        ops.AddEdge(1, "near", 2),
        ops.RemoveEdge(2, "on", 3),
        ops.RemoveNode(2),
        ops.RemoveNode(3),
    ],
)
def test_tracker_scores_and_restores_a_modified_distractor(operation):
    crowd, context = build_graph("unused, cup:red, shelf", (2, "on", 3)), build_graph("table")
    crowd.apply([ops.RemoveNode(1)])
    pipeline = create_scripted_pipeline({})
    pipeline.reset(crowd)
    tracker = GraphTracker(pipeline.store, crowd)
    tracker.load_graph(context)
    original = pipeline.graph.copy()
    assert tracker.extract_graph() == context
    pipeline.store.commit(Update("text", (operation,)))
    reference = (context, build_graph("table, cup:full"))
    errors = compute_change_errors((context, tracker.extract_graph()), reference)
    assert errors.missing == ["+cup", "+cup [full]"]
    assert errors.extra and all("(distractor)" in fact for fact in errors.extra)
    tracker.load_graph(context)
    assert pipeline.graph == original


def test_runner_counts_a_reused_distractor_as_an_error():
    turn = Turn("The kettle is full.", graph=build_graph("kettle:full"))
    cases, programs = [EvaluationCase(Dialogue(1, turns=(turn,)))], {turn.text: "kettle = full"}
    ((alone,),) = evaluate_cases(programs, cases)
    ((crowded,),) = evaluate_cases(programs, cases, distractor_count=20, distractor_room_count=2)
    assert alone.is_correct
    assert "+kettle (distractor) [full]" in crowded.errors.extra


@pytest.mark.parametrize("single_step", [False, True])
def test_runner_reads_all_distractors_only_at_the_start_of_a_dialogue(monkeypatch, single_step):
    scanned_sizes, get_nodes = [], SceneGraph.nodes.fget

    def record_scan(graph):
        scanned_sizes.append(len(graph))
        return get_nodes(graph)

    monkeypatch.setattr(SceneGraph, "nodes", property(record_scan))
    options = {"single_step": single_step, "distractor_count": 200}
    (outcomes,) = evaluate_cases(PROGRAMS, [EvaluationCase(TOUR)], **options)
    assert all(outcome.is_correct for outcome in outcomes)
    assert sum(size >= 200 for size in scanned_sizes) == 1


def test_single_step_mode_uses_the_reference_room():
    programs = PROGRAMS | {"This is the snug.": "here > in: shed"}
    (outcomes,) = evaluate_cases(programs, [EvaluationCase(TOUR)], single_step=True)
    assert [outcome.is_correct for outcome in outcomes] == [False, True, True, True]


def test_thresholds_share_parse_results_and_count_withheld_turns_as_wrong():
    pipeline = create_scripted_pipeline(PROGRAMS | {"There is a stool.": ("stool > at: here", 0.6)})
    parser = pipeline.models.parser
    parser.parse_utterance = Mock(wraps=parser.parse_utterance)
    conditions = select_conditions(TOUR.turns, False, (), [0.0, 0.9])
    runs = run_evaluation({"": pipeline}, [EvaluationCase(TOUR)], conditions, EvaluationOptions())
    scores = [summarize_outcomes(run, False) for run in runs.values()]
    rows = [(row["turns_right"], row["withheld"], row["asked_back"]) for row in scores]
    assert rows == [(1, 0, 0), (0.75, 0.25, 0.25)]
    assert parser.parse_utterance.call_count == len(TOUR.turns)


def test_command_prints_one_run_for_each_threshold(tmp_path, monkeypatch, capsys):
    pipeline = create_scripted_pipeline({"I saw a fox.": ("fox", 0.6, 0.6)})
    monkeypatch.setattr("spice_ros.pipeline.Pipeline", lambda settings: pipeline)
    (tmp_path / "lines.txt").write_text("I saw a fox.\nNice weather.")
    arguments = ["evaluate", str(tmp_path / "lines.txt"), "--withhold-below", "0", "0.9"]
    arguments += ["--crowd", "9", "--crowd-rooms", "2"]
    assert main([*arguments, "--json"]) == 0
    runs = map(json.loads, capsys.readouterr().out.splitlines())
    rows = [(run["withhold_below"], run["lines_written"], run["withheld"]) for run in runs]
    assert rows == [(0, 0.5, 0), (0.9, 0, 0.5)]
    assert main(arguments) == 0
    report = capsys.readouterr().out
    assert "9 distractor nodes in 2 rooms" in report and "base, threshold 0.9" in report


def test_question_set_has_200_answers_of_all_kinds():
    cases = read_cases(Path(__file__).parents[1] / "data" / "questions.jsonl")
    kinds = [turn.answer.kind for case in cases for turn in case.dialogue.turns if turn.answer]
    assert (len(cases), len(kinds), set(kinds)) == (20, 200, set(QUESTION_KINDS.split()))


def test_outcome_transcript_includes_sentences_that_state_nothing():
    turn = Turn("Nice weather. This is the snug.", graph=build_graph("snug"))
    ((outcome,),) = evaluate_cases(PROGRAMS, [EvaluationCase(Dialogue(1, turns=(turn,)))])
    assert outcome.is_correct and outcome.transcript == turn.text


@pytest.mark.parametrize(
    ("expected", "kind", "values", "grade"),
    [
        ("garden", "where", ("mary", "garden"), "right"),
        ("garden", "where", ("garden", "house"), "wrong"),
        ("garden", "before", (), "unanswered"),
        ("two", "count", ("2",), "right"),
        ("none", "count", ("0",), "right"),
        ("none", "count", (), "unanswered"),
        ("garden", "count", (), "unanswered"),
        ("no", "whether", ("yes",), "wrong"),
        ("no", "whether", ("unknown",), "unanswered"),
        ("maybe", "whether", ("unknown",), "right"),
        ("milk,apple", "list", ("apple", "milk"), "right"),
        ("milk,apple", "list", ("milk",), "wrong"),
        ("nothing", "list", (), "right"),
        ("Fred", "list", ("fred",), "right"),
    ],
)
def test_grade_answer_reads_babi_labels(expected, kind, values, grade):
    assert grade_answer(Turn(expected=expected), Answer("", kind, "", values)) == grade


@pytest.mark.parametrize(
    ("reference", "kind", "values", "grade"),
    [
        (("where", ("tool box", "shed")), "where", ("toolbox", "shed"), "right"),
        (("where", ("box", "shed")), "where", ("shed", "box"), "wrong"),
        (("where", ("box", "shed")), "where", ("shed",), "wrong"),
        (("where", ()), "where", (), "right"),
        (("where", ()), "where", ("shed",), "wrong"),
        (("where", ()), "list", (), "unanswered"),
        (("list", ("cups", "pan")), "list", ("pan", "cup"), "right"),
        (("color", ("red",)), "describe", ("red",), "right"),
        (("whether", ("unknown",)), "whether", ("no",), "wrong"),
        (("when", ("any",)), "when", ("2027-01-01T00:00:00Z",), "right"),
        (("when", ("any",)), "where", ("shed",), "wrong"),
        (("when", ("any",)), "when", (), "unanswered"),
    ],
)
def test_grade_answer_reads_reference_answers(reference, kind, values, grade):
    turn = Turn(answer=ReferenceAnswer(*reference))
    assert grade_answer(turn, Answer("", kind, "", values)) == grade
    assert grade_answer(turn, None) == "unanswered"


def test_questions_are_scored_by_task_and_kind(tmp_path, monkeypatch):
    def answer_question(store, question, text, **context):
        return Answer(text, question.kind, "", ("shed",))

    monkeypatch.setattr(answering, "answer_question", answer_question)
    programs = {"Where is Tom?": "? where: tom", "Is Tom in?": "tom"}
    dialogues = [
        Dialogue("task1-0", turns=(Turn("Hello."), Turn("Where is Tom?", expected="shed"))),
        Dialogue("task2-0", turns=(Turn("Where is Tom?", expected="hall"),)),
        Dialogue("a", turns=(Turn("Where is Tom?", answer=ReferenceAnswer("where", ("shed",))),)),
        Dialogue("b", turns=(Turn("Is Tom in?", program="? whether: tom"),)),
    ]
    write_dialogues(tmp_path / "d.jsonl", dialogues)
    assert [d.turns for d in read_dialogues(tmp_path / "d.jsonl")] == [d.turns for d in dialogues]
    run = evaluate_cases(programs, read_cases(tmp_path / "d.jsonl"))
    scores = summarize_outcomes(run, False)
    assert {k: row["answers_right"] for k, row in scores["tasks"].items()} == {
        "task1": 1,
        "task2": 0,
    }
    assert (scores["question_kind_right"], scores["questions_written"]) == (0.5, 0.25)
    assert (scores["questions"], scores["answers_wrong"]) == (3, pytest.approx(1 / 3))
    assert [turn["dialogue"] for turn in find_worst_turns(run, 10)] == ["b", "task2-0"]
    assert 'expected      "hall"' in format_run(run)
