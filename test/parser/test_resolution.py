from itertools import pairwise

import pytest
from parser_samples import format_edges

from spice_ros.datasets.dialogue_replay import replay_dialogue
from spice_ros.datasets.graph_diff import convert_graph_diff_to_claims
from spice_ros.datasets.script_reader import SCRIPTS_DIRECTORY, read_script
from spice_ros.graph.operations import Location, SetLocation
from spice_ros.graph.scene_graph import SceneGraph
from spice_ros.parser.context_selection import DialogueState, assign_references, select_context
from spice_ros.parser.notation import format_program, parse_program
from spice_ros.parser.resolution import resolve_claims

KITCHEN = "cup = red > sit on: table > near: pot ; spoon > in: cup ; jug > next to: cup"


def apply_programs(*programs, graph=None):
    graph = graph or SceneGraph()
    for program in programs:
        graph.apply(
            resolve_claims(parse_program(program), assign_references(graph.nodes), graph).operations
        )
    return graph


def test_move_removes_spatial_edges_and_keeps_contents():
    graph = apply_programs(KITCHEN)
    graph.apply([SetLocation(1, Location((0, 0, 5, 5), 0.9))])
    apply_programs("cup > in: sink ^", graph=graph)
    assert format_edges(graph) == {"cup in sink", "spoon in cup"}
    assert graph[1].location is None


@pytest.mark.parametrize(
    "program", ["cup = red > sit on: table ^", "bowl !", "bowl < on: shelf", "cup ~ blue", "a @ b"]
)
def test_resolve_claims_ignores_known_facts_and_negated_unknown_facts(program):
    graph = apply_programs(KITCHEN)
    assert (
        resolve_claims(parse_program(program), assign_references(graph.nodes), graph).operations
        == ()
    )


def test_negated_preposition_removes_predicate_with_that_suffix():
    assert "cup sit on table" not in format_edges(apply_programs(KITCHEN, "cup < on: table"))


def test_rename_keeps_node_id_and_removal_keeps_contents():
    renamed = apply_programs(KITCHEN, "cup @ bowl ; bowl = deep")
    assert (renamed[1].name, renamed[1].attributes) == ("bowl", ("deep", "red"))
    assert [node.name for node in apply_programs(KITCHEN, "cup !").nodes] == [
        "table",
        "pot",
        "spoon",
        "jug",
    ]


def test_select_context_is_unaffected_by_distractors():
    graph = apply_programs("coffee mug = white > on: desk", "lamp")
    state = DialogueState().add_mentions([1, 2], 0).add_mentions([3], 0)
    expected = select_context(graph, state, "the mugs are empty")
    assert (format_program(expected.known), format_program(expected.focus)) == (
        "coffee mug = white > on: desk",
        "lamp",
    )
    apply_programs(" ; ".join(f"part{n} = empty > on: desk" for n in range(500)), graph=graph)
    assert select_context(graph, state, "the mugs are empty") == expected


def test_select_context_numbers_same_name_nodes_by_recency():
    graph = apply_programs("cup = red ; cup#2 = blue ; pot")
    state = DialogueState().add_mentions([2], 0).add_mentions([1], 0).add_mentions([3], 0)
    assert (
        format_program(select_context(graph, state, "the cup").known) == "cup#2 = blue ; cup = red"
    )


def test_select_context_drops_focus_after_coreference_timeout():
    graph, state = apply_programs("box"), DialogueState().add_mentions([1], 10.0)
    assert select_context(graph, state, "it is red", 125.0).focus
    assert not select_context(graph, state, "it is red", 135.0).focus


def test_graph_diff_claims_resolve_to_target_graph():
    def collect_facts(graph):
        return sorted((node.name, node.attributes) for node in graph.nodes), format_edges(graph)

    checked_count = 0
    for dialogue in read_script(SCRIPTS_DIRECTORY / "change-01.txt"):
        for step, next_step in pairwise(replay_dialogue(dialogue)):
            program = format_program(
                convert_graph_diff_to_claims(step.graph, next_step.graph, step.turn.text)[0]
            )
            assert collect_facts(apply_programs(program, graph=step.graph.copy())) == collect_facts(
                next_step.graph
            ), program
            checked_count += 1
    assert checked_count > 150


def test_move_clears_locations_of_contents_and_added_container_does_not():
    graph = apply_programs(KITCHEN)
    graph.apply(SetLocation(node.id, Location((0, 0, 5, 5), 0.9)) for node in graph.nodes)
    assert all(node.location for node in apply_programs("cup > in: kitchen", graph=graph).nodes[:5])
    apply_programs("cup > in: sink ^", graph=graph)
    assert [node.name for node in graph.nodes if node.location] == ["table", "pot", "jug"]


def test_move_removes_adjacency_edges_and_keeps_ownership():
    program = "table > own by: bob ; chairs > around: table ; cloth > drape over: table"
    expected = {"table own by bob", "cloth drape over table", "table in garden"}
    assert format_edges(apply_programs(program, "table > in: garden ^")) == expected


@pytest.mark.parametrize("name", ["living_room", "living room (east)"])
def test_select_context_matches_imported_name_with_punctuation(name):
    graph = SceneGraph.from_json({"nodes": [{"id": 1, "name": name}], "edges": []})
    assert select_context(graph, DialogueState(), "the sofa is in the living room").named_ids == (
        1,
    )


def test_select_context_includes_exact_name_among_newer_compounds():
    graph = apply_programs("box = red ; tool box ; fuse box ; lunch box")
    assert "box = red" in format_program(
        select_context(graph, DialogueState(), "there is a blue box").known
    )


def test_select_context_limits_same_name_nodes_and_includes_referent():
    distractors = " ; ".join(f"box#{n}" for n in range(3, 500))
    graph = apply_programs(f"box = red ; box#2 > on: shelf ; {distractors}")
    state = DialogueState().add_mentions(range(400, 420), 0)
    for text, expected_id in (("the red box", 1), ("the box on the shelf", 2), ("the box", 400)):
        context = select_context(graph, state, text)
        assert expected_id in context.named_ids
        assert max(reference.number for reference in context.node_ids) < 9


def test_select_context_and_resolve_claims_treat_preview_like_modified_graph():
    graph = apply_programs(KITCHEN)
    claims = parse_program("cup > in: sink ^ ; jug ! ; pot @ pan")
    operations = resolve_claims(claims, assign_references(graph.nodes), graph).operations
    modified = graph.copy()
    modified.apply(operations)
    state, claims = DialogueState().add_mentions([1], 0), parse_program("sink ^ ; pan > by: jug")
    actual, expected = (
        (select_context(view, state, "the pan, jug and sink"), resolve_claims(claims, {}, view))
        for view in (graph.preview(operations), modified)
    )
    assert actual == expected
    assert actual[0].named_ids == (3, 6)
