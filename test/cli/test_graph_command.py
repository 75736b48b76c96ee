import json
import resource
import subprocess
import sys
from types import SimpleNamespace
from xml.etree import ElementTree

import cv2
import networkx as nx
import pytest
from graph_samples import commit_kitchen, commit_program

from spice_ros.cli.main import main
from spice_ros.graph.answer import Answer
from spice_ros.graph.formatting import format_update
from spice_ros.graph.store import Store, get_default_store_path
from spice_ros.graph.update import Update

MARKUP = '<b>&amp; \\n "x" --> \\g'


@pytest.fixture(autouse=True)
def default_store(monkeypatch, tmp_path):
    monkeypatch.setenv("ROS_HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    with Store(get_default_store_path()) as store:
        commit_kitchen(store)


@pytest.fixture
def run_spice(capsys):
    def run_command(*arguments, exit_code=0):
        assert main(["graph", *arguments]) == exit_code
        captured = capsys.readouterr()
        return captured.err if exit_code else captured.out

    return run_command


def test_show_prints_current_and_past_revisions(run_spice):
    assert run_spice("show", "1") == "coffee mug #1 [red]\n    in -> sink #2\nsink #2\n"
    assert run_spice("show", "--revision", "0") == "(empty graph)\n"
    data = json.loads(run_spice("show", "--json"))
    assert (data["revision"], len(data["nodes"]), len(data["edges"])) == (4, 6, 6)
    assert "the store has 0 to 4" in run_spice("show", "9", exit_code=1)


def test_show_imports_no_heavy_library(pytestconfig):
    code = "import sys, spice_ros.cli.graph; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], cwd=pytestconfig.rootpath)
    assert not {b"torch", b"pygraphviz", b"pydantic", b"cv2", b"rclpy", b"networkx"} & set(
        loaded.split()
    )


def test_query_prints_text_and_json(run_spice):
    assert run_spice("query", "red", "mug").startswith("coffee mug #1 [red], in sink, in kitchen\n")
    result = json.loads(run_spice("query", "--attribute", "red", "--predicate", "on", "--json"))
    assert [match["name"] for match in result["matches"]] == ["apples"]


def test_edits_appear_in_history_until_erased(run_spice, tmp_path):
    (tmp_path / "edit.txt").write_bytes(b'\xef\xbb\xbf#ADD_ATTR(1, "hot")\r\n\r\n')
    assert run_spice("apply", "--file", "edit.txt") == '[5] apply\n    #ADD_ATTR(1, "hot")\n'
    assert run_spice("apply", '#ADD_ATTR(1, "hot")') == "apply (no change)\n"
    assert run_spice("undo") == '[6] undo\n    #REMOVE_ATTR(1, "hot")\n'
    run_spice("export", "kitchen.json")
    run_spice("clear")
    run_spice("import", "kitchen.json")
    causes = [json.loads(line)["cause"] for line in run_spice("history", "--json").splitlines()]
    assert causes == ["speech"] * 4 + ["apply", "undo", "clear", "import"]
    assert "Three red apples" in run_spice("history")
    run_spice("erase", "3")
    assert "Three red apples" not in run_spice("history")
    run_spice("erase", "--all")
    assert run_spice("show") == "(empty graph)\n"


def test_writer_without_socket_allows_reads_and_refuses_edits(run_spice):
    with Store(get_default_store_path()):
        assert "coffee mug" in run_spice("show")
        assert run_spice("backup", "copy.db") == "wrote revision 4 to copy.db\n"
        for arguments in (["undo"], ["erase", "--all"]):
            error = run_spice(*arguments, exit_code=1)
            assert (
                f"{get_default_store_path()} is in use by another writer that accepts no edits"
                in error
            )
            assert "ros2" not in error
    assert run_spice("show", "--store", "copy.db") == run_spice("show")


@pytest.mark.parametrize("action", ["show", "history", "undo", "clear"])
def test_command_with_missing_path_creates_no_store(run_spice, tmp_path, action):
    assert "there is no store at" in run_spice(action, "--store", "typo/graph.db", exit_code=1)
    assert not (tmp_path / "typo").exists()


def test_history_escapes_control_characters(run_spice):
    with Store(get_default_store_path()) as store:
        commit_program(store, "hot\x1b[2J\n[9] forged", '#ADD_ATTR(1, "hot")')
    assert r'"hot\x1b[2J\n[9] forged"' in run_spice("history", "--last", "1")


def test_ask_passes_read_only_store_to_pipeline(run_spice, monkeypatch):
    def create_pipeline(store, settings):
        assert store.read_only and settings.device == "cpu"
        return SimpleNamespace(ask=lambda text: Answer(text, "where", store.graph[2].name))

    monkeypatch.setitem(
        sys.modules, "spice_ros.pipeline", SimpleNamespace(Pipeline=create_pipeline)
    )
    assert run_spice("ask", "where is it?", "--device", "cpu") == "sink\n"
    answer = json.loads(run_spice("ask", "where", "is", "it?", "--json", "--device", "cpu"))
    assert (answer["question"], answer["kind"]) == ("where is it?", "where")


def test_format_update_shows_answers_and_clarification():
    answers = (Answer("Where?", "where", "In the sink."),)
    update = Update("text", transcript="Where?", answers=answers, clarification="Which bin?")
    assert format_update(update) == '"Where?"\n    answer: In the sink.\n    asks: Which bin?'


@pytest.mark.parametrize("file_name", ["graph.json", "graph.graphml", "converted.json"])
def test_export_and_import_round_trip(run_spice, tmp_path, capsys, file_name):
    pose = {"frame_id": "map", "position": [1, 2, 0], "orientation": [0, 0, 0.71, 0.71]}
    nodes = [
        {"id": 10, "name": "lab", "is_room": True, "is_locked": True, "pose": pose},
        {
            "id": 11,
            "name": "dock",
            "point": [3, 4, 0],
            "point_frame_id": "map",
            "aliases": ["Base"],
        },
        {"id": 12, "name": "pen", "box": [1, 2, 3, 4], "stamp_ns": 10**18 + 1},
    ]
    (tmp_path / "survey.json").write_text(json.dumps({"nodes": nodes}))
    run_spice("import", "survey.json")
    assert run_spice("show").splitlines()[-3:-1] == [
        "lab #10  pose (1.00, 2.00, 0.00) in map  room  locked",
        "dock #11  at (3.00, 4.00, 0.00) in map  aliases (base)",
    ]
    run_spice("export", "graph.json")
    run_spice("export", "graph.graphml")
    converted = nx.node_link_data(nx.read_graphml("graph.graphml"), edges="edges")
    (tmp_path / "converted.json").write_text(json.dumps(converted))
    assert main(["graph", "import", file_name, "--store", "copy.db"]) == 0
    assert capsys.readouterr().err == ""
    with Store(get_default_store_path()) as original, Store("copy.db") as copy:
        assert copy.graph == original.graph
        assert copy.graph[10].pose.is_surveyed


def test_import_warns_of_each_unused_key(tmp_path, capsys):
    nodes = [{"id": 1, "name": "sink", "attrs": ["steel"], "frame_id": "map"}]
    edges = [{"source": 1, "predicate": "near", "target": 1, "weight": 2}]
    data = {"nodes": nodes, "edges": edges, "relationships": []}
    (tmp_path / "site.json").write_text(json.dumps(data))
    assert main(["graph", "import", "site.json"]) == 0
    assert capsys.readouterr().err == (
        "spice: warning: these keys were not imported: 'relationships' in the graph; "
        "'attrs', 'frame_id' in nodes; 'weight' in edges\n"
    )


def test_export_is_private_and_failure_keeps_previous_file(run_spice, tmp_path):
    run_spice("export", "graph.json", "--revision", "1")
    before = (tmp_path / "graph.json").read_bytes()
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        error = run_spice("export", "graph.json", exit_code=1)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "cannot write graph.json" in error
    assert (tmp_path / "graph.json").read_bytes() == before
    assert (tmp_path / "graph.json").stat().st_mode & 0o777 == 0o600


def test_export_draws_1000_unconnected_nodes(run_spice):
    run_spice("apply", *(f'#ADD_NODE({node_id}, "box")' for node_id in range(7, 1001)))
    run_spice("export", "graph.svg")
    labels = [label.text.strip() for label in ElementTree.parse("graph.svg").findall(".//{*}text")]
    assert labels.count("box") == 994


def test_export_writes_parsable_files_with_escaped_markup(run_spice, tmp_path):
    text = json.dumps(MARKUP)
    run_spice("apply", f"#RENAME_NODE(1, {text}) #ADD_EDGE(1, {text}, 2) #ADD_ATTR(2, {text})")
    run_spice("apply", '#SET_LOCATION(1, {"box": [1, 2, 3, 4]})')
    for suffix in ("json", "graphml", "svg", "png"):
        run_spice("export", f"graph.{suffix}")

    json_graph = nx.node_link_graph(json.loads((tmp_path / "graph.json").read_text()))
    for graph in (json_graph, nx.read_graphml("graph.graphml", node_type=int)):
        assert (len(graph), graph.number_of_edges(), graph.nodes[1]["name"]) == (6, 7, MARKUP)
        assert {edge["predicate"] for edge in graph[1][2].values()} == {"in", MARKUP}
    labels = [label.text.strip() for label in ElementTree.parse("graph.svg").findall(".//{*}text")]
    assert labels.count(MARKUP) == 3 and "kitchen" in labels
    assert cv2.imread("graph.png").std() > 5
    assert "must end in one of" in run_spice("export", "graph.pdf", exit_code=1)
