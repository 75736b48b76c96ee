import json
import random
import tracemalloc

import pytest
from graph_samples import generate_operations

from spice_ros.errors import SpiceError
from spice_ros.graph import reading
from spice_ros.graph.scene_graph import SceneGraph

CUP = {"id": 1, "name": "cup"}
POSE = '"frame_id": "map", "position": [1, 2, 0]'


def test_operations_and_graphs_round_trip():
    rng, graph = random.Random(0), SceneGraph()
    for _ in range(100):
        operations = reading.parse_operations_json(
            [operation.to_json() for operation in generate_operations(rng, graph)]
        )
        assert reading.operations_from_text("\r\n".join(map(str, operations))) == operations
        as_json = json.dumps([operation.to_json() for operation in operations])
        assert reading.operations_from_text(as_json) == operations
        graph.apply(operations)
    assert reading.parse_graph_text(json.dumps(graph.to_json())) == graph


def test_operation_syntax_inside_string_is_not_parsed():
    (operation,) = reading.operations_from_text(r'#ADD_NODE(1, "a\") #remove_node(2")')
    assert operation.name == 'a") #remove_node(2'


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("#ADD_NODE(1, cup)", "double quotes"),
        ('#ADD_NODE(1, "cup"', "expected a call such as"),
        ('#REMOVE_NODE(1) #ADD_NOD(1, "cup")', "operation 2: 'ADD_NOD' is not one of ADD_NODE"),
        ("#ADD_NODE(1)", '"name" is missing'),
        ("#REMOVE_NODE(1, 2)", "takes only id"),
        ('#ADD_EDGE(1, 2, "on")', '"predicate": expected a valid string'),
        ('#ADD_NODE(1, "cup", "red")', '"attributes": expected a valid list'),
        ("#REMOVE_NODE(-1)", "greater than or equal to 0"),
        ('#ADD_ATTR(1, "\\u001b[2J")', "control character"),
        (f'#ADD_ATTR(1, "{"a" * 201}")', "at most 200 characters"),
        ('#SET_LOCATION(1, {"box": [1, 2, 3, NaN]})', "finite number"),
        ('{"op": "ADD_NODE", "id": 1, "name": "cup", "atributes": []}', "no 'atributes'"),
        ('#ADD_NODE(1, "cup", ["red", 2])', '^operation 1: "attributes": item 2: expected a valid'),
        ('#ADD_ATTR(1, "\\ud800")', '"attribute": '),
        ('#SET_LOCATION(1, {"box": [1, 2, 3]})', '"location": "box": item 4 is missing'),
        ('#SET_LOCATION(1, {"box": [1, 2, 3, true]})', "valid number"),
        ('#SET_LOCATION(1, {"point": [1, 2, 3]})', "point_frame_id"),
        ('#SET_PROPERTY(1, "name", "cup")', '"key": expected'),
        ('#SET_PROPERTY(1, "is_room", "no")', '"is_room": expected a valid boolean'),
        ('#SET_PROPERTY(1, "pose", {"position": [1, 2, 0]})', '"frame_id" is missing'),
        (f'#SET_PROPERTY(1, "pose", {{{POSE}, "yaw": 1}})', '"yaw"'),
        (f'#SET_PROPERTY(1, "pose", {{{POSE}, "orientation": [0, 0, 0, 0]}})', "unit quaternion"),
        ("#REMOVE_NODE(1.5)", "valid integer"),
        ('[{"op": "REMOVE_NODE", "id": 1}, {"id": 1}]', '^operation 2: "op" is missing'),
        ("[" * 100_000, "not valid JSON"),
    ],
    ids=lambda value: value[:30],
)
def test_invalid_operation_error_names_position_and_cause(text, message):
    with pytest.raises(SpiceError, match=message):
        reading.operations_from_text(text)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ([], 'list of "nodes"'),
        ({"nodes": {}}, "expected a valid list"),
        ({"nodes": ["cup"]}, "item 1 of the nodes: expected an object"),
        ({"nodes": [CUP, CUP]}, "item 2 of the nodes: there is already a node 1"),
        ({"nodes": [{"id": True, "name": "cup"}]}, '"id": expected an integer'),
        ({"nodes": [CUP], "edges": [{"source": 1, "predicate": "on", "target": 2}]}, "no node 2"),
    ],
)
def test_invalid_graph_error_names_position_and_cause(data, message):
    with pytest.raises(SpiceError, match=message):
        reading.parse_graph_json(data)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_graph_file_accepts_bom_crlf_and_unknown_keys(tmp_path, encoding):
    text = '\r\n{"nodes": [{"id": "1", "name": " Café  Table", "floor": 2}], "by": "me"}\r\n\r\n'
    (tmp_path / "rooms.json").write_bytes(text.encode(encoding))
    assert reading.parse_graph_text(reading.read_text(tmp_path / "rooms.json")).to_json() == {
        "nodes": [{"id": 1, "name": "café table", "attributes": []}],
        "edges": [],
    }


def test_unterminated_string_needs_memory_proportional_to_input():
    text = '#ADD_NODE(1, "' + "cup " * 250_000
    reading.operations_from_text("#REMOVE_NODE(1)")  # Runs the lazy imports.
    tracemalloc.start()
    try:
        with pytest.raises(SpiceError, match="Unterminated string"):
            reading.operations_from_text(text)
        assert tracemalloc.get_traced_memory()[1] < 4 * len(text)
    finally:
        tracemalloc.stop()


def test_attribute_operations_reindex_a_node_once(monkeypatch):
    graph, calls = reading.parse_graph_json({"nodes": [CUP]}), []
    monkeypatch.setattr(graph.index, "add_node", lambda *arguments: calls.append(arguments))
    graph.apply(reading.operations_from_text("".join(f'#ADD_ATTR(1, "{n}")' for n in range(3000))))
    assert (len(calls), len(graph[1].attributes)) == (1, 3000)


def test_properties_are_indexed_until_the_node_is_removed():
    pose = {"frame_id": "map", "position": {"x": 5, "y": -1, "z": 0}}
    node = {**CUP, "is_room": True, "aliases": ["mugs"], "pose": pose}
    graph = reading.parse_graph_json({"nodes": [node]})
    assert graph.find_nodes_by_property("is_room") == [graph[1]]
    assert graph.index.by_pose_cell == {("map", 1, -1): {1}}
    assert graph.index.by_alias_stem == {"mug": {1}}
    graph.apply(reading.operations_from_text("#REMOVE_NODE(1)"))
    assert graph.index == SceneGraph().index


def test_graph_accepts_links_key_float_ids_and_null_fields():
    nodes = [{**CUP, "attributes": None, "box": None}, {"id": 2.0, "name": "tray"}]
    links = [{"source": "1.0", "predicate": "On", "target": 2}]
    assert reading.parse_graph_json({"nodes": nodes, "links": links}).edges == [(1, "on", 2)]
