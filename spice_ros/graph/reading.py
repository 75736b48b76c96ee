"""Parsing of user-written graphs and operations. Each error gives the position of the bad input.

`input_schema` is imported lazily, so that `spice graph show` does not load pydantic.
"""

import json
import logging
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from typing import Any

from spice_ros.errors import SpiceError
from spice_ros.graph import operations as ops
from spice_ros.graph.scene_graph import SceneGraph

MAX_ID = 2**32 - 1
MAX_TERM_LENGTH = 200  # Characters in a name, attribute or predicate.
MAX_INPUT_BYTES = 128 * 2**20

_CALL_START_PATTERN = re.compile(r"#?(\w+)\s*\(\s*")
_SEPARATOR_PATTERN = re.compile(r"\s*,\s*")
_CALL_END_PATTERN = re.compile(r"\s*\)[\s,;]*")
_JSON_DECODER = json.JSONDecoder()

# Includes the keys that `show --json` and networkx add, which hold no facts.
_GRAPH_KEYS = {"nodes", "edges", "links", "revision", "directed", "multigraph", "graph"}
_EDGE_KEYS = {"source", "predicate", "target", "key", "id"}
_NODE_KEYS = {"id", "name", "attributes", "location", *ops.PROPERTY_KEYS}
_LOCATION_KEYS = {field.name for field in fields(ops.Location)}
_JSON_STRING_KEYS = ("attributes", "location", "pose", "aliases")  # As GraphML stores them.
_MAX_REPORTED_KEYS = 100

log_warning: Callable[[str], None] = logging.getLogger(__name__).warning


def read_text(path: Path) -> str:
    with path.open("rb") as file:
        content = file.read(MAX_INPUT_BYTES + 1)
    if len(content) > MAX_INPUT_BYTES:
        raise SpiceError(f"{path} is larger than {MAX_INPUT_BYTES >> 20} MiB")
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise SpiceError(
            f"{path} is not UTF-8 text (see byte {error.start}): save it as UTF-8"
        ) from None


def parse_graph_text(text: str, warn: Callable[[str], None] = log_warning) -> SceneGraph:
    """Parse a graph in JSON or GraphML. Call `warn` with a message if any key is not used."""
    if text.lstrip().startswith("<"):
        from spice_ros.graph.graphml import decode_graphml

        return parse_graph_json(decode_graphml(text), warn)
    return parse_graph_json(_decode_json(text), warn)


def parse_graph_json(data: Any, warn: Callable[[str], None] | None = None) -> SceneGraph:
    """Validate `{"nodes": [...], "edges": [...]}` and build its graph.

    Unknown keys are ignored. `warn`, if given, is called once with a message that names them.
    """
    from spice_ros.graph.input_schema import GraphInput, validate_input, validate_operation

    if not isinstance(data, Mapping) or "nodes" not in data:
        raise SpiceError('a graph must be an object with a list of "nodes"')
    graph_input, graph = validate_input(GraphInput, data), SceneGraph()
    unused_keys = {"the graph": data.keys() - _GRAPH_KEYS, "nodes": set(), "edges": set()}
    if data.get("edges") is not None and data.get("links") not in (None, data["edges"]):
        unused_keys["the graph"].add("links")
    for number, node in enumerate(graph_input.nodes, 1):
        with prefix_errors(f"item {number} of the nodes"):
            graph.apply(_parse_node(node, unused_keys["nodes"]))
    for number, edge in enumerate(graph_input.edges, 1):
        with prefix_errors(f"item {number} of the edges"):
            graph.apply([validate_operation(ops.AddEdge, edge)])
            unused_keys["edges"].update(edge.keys() - _EDGE_KEYS)
    if warn and any(unused_keys.values()):
        groups = (f"{_format_keys(keys)} in {part}" for part, keys in unused_keys.items() if keys)
        warn(f"these keys were not imported: {'; '.join(groups)}")
    return graph


def _parse_node(node: Any, unused_keys: set[str]) -> list[ops.Operation]:
    """Return the operations that create `node`, and add its ignored keys to `unused_keys`."""
    from spice_ros.graph.input_schema import validate_operation

    if not isinstance(node, Mapping):
        return [validate_operation(ops.AddNode, node)]  # Raises the error.
    node = {key: value for key, value in node.items() if value is not None}
    for key in _JSON_STRING_KEYS:
        if isinstance(text := node.get(key), str) and text.startswith(("[", "{")):
            with prefix_errors(f'"{key}"'):
                node[key] = _decode_json(text)
    if isinstance(location := node.pop("location", {}), Mapping):
        node = {**location, **node}
    else:
        unused_keys.add("location")

    operations = [validate_operation(ops.AddNode, node)]
    unused_keys.update(node.keys() - _NODE_KEYS - _LOCATION_KEYS)
    if "box" in node or "point" in node:
        operations.append(validate_operation(ops.SetLocation, {**node, "location": node}))
    else:
        unused_keys.update(node.keys() & _LOCATION_KEYS)
    for key in ops.PROPERTY_KEYS:
        if key in node:
            arguments = {"id": node["id"], "key": key, "value": node[key]}
            operations.append(validate_operation(ops.SetProperty, arguments))
    return operations


def _format_keys(keys: set[str]) -> str:
    text = ", ".join(f"{key!r:.50}" for key in sorted(keys)[:_MAX_REPORTED_KEYS])
    omitted_count = len(keys) - _MAX_REPORTED_KEYS
    return f"{text} and {omitted_count} more" if omitted_count > 0 else text


def operations_from_text(text: str) -> list[ops.Operation]:
    """Parse and validate operations. Terms are lowercased, and their whitespace is collapsed.

    Args:
        text: Calls such as `#ADD_NODE(1, "cup") #ADD_ATTR(1, "red")`, or the JSON form
            `[{"op": "ADD_NODE", "id": 1, "name": "cup"}]`.

    Returns:
        The operations, in order.

    Raises:
        SpiceError: An operation is invalid. The message gives its 1-based position.
    """
    text = text.strip()
    if text.startswith(("[", "{")):
        return parse_operations_json(_decode_json(text))
    operations: list[ops.Operation] = []
    offset = 0
    while offset < len(text):
        with prefix_errors(f"operation {len(operations) + 1}"):
            operation, offset = _parse_call(text, offset)
        operations.append(operation)
    return operations


def _parse_call(text: str, offset: int) -> tuple[ops.Operation, int]:
    """Parse the call at `offset` in linear time. Return it with the offset of the next call."""
    from spice_ros.graph.input_schema import validate_operation

    message = f'expected a call such as #ADD_NODE(1, "cup"), not {text[offset : offset + 50]!r}'
    if not (start := _CALL_START_PATTERN.match(text, offset)):
        raise SpiceError(message)
    operation_type, field_names = _look_up_keyword(start[1])
    values: list[Any] = []
    offset = start.end()
    while not (end := _CALL_END_PATTERN.match(text, offset)):
        if values:
            if not (separator := _SEPARATOR_PATTERN.match(text, offset)):
                raise SpiceError(message)
            offset = separator.end()
        if len(values) == len(field_names):
            raise SpiceError(f"{operation_type.keyword} takes only {', '.join(field_names)}")
        try:
            value, offset = _JSON_DECODER.raw_decode(text, offset)
        except (ValueError, RecursionError) as error:
            raise SpiceError(
                f"arguments are JSON, with strings in double quotes: {error}"
            ) from None
        values.append(value)
    arguments = dict(zip(field_names, values, strict=False))
    return validate_operation(operation_type, arguments), end.end()


def parse_operations_json(data: Any) -> list[ops.Operation]:
    """Validate one `{"op": "ADD_NODE", ...}`, or a list of them. Reject unknown keys."""
    from spice_ros.graph.input_schema import KeywordInput, validate_input, validate_operation

    operations: list[ops.Operation] = []
    for number, item in enumerate(data if isinstance(data, list) else [data], 1):
        with prefix_errors(f"operation {number}"):
            operation_type, field_names = _look_up_keyword(validate_input(KeywordInput, item).op)
            if unknown_keys := set(item) - {"op", *field_names}:
                raise SpiceError(f"{operation_type.keyword} has no {min(unknown_keys)!r:.50}")
            operations.append(validate_operation(operation_type, item))
    return operations


@contextmanager
def prefix_errors(position: object) -> Iterator[None]:
    try:
        yield
    except SpiceError as error:
        raise SpiceError(f"{position}: {error}") from None


def _look_up_keyword(keyword: str) -> tuple[type[ops.Operation], list[str]]:
    """Return the operation class for `keyword`, and the names of its fields."""
    if not (operation_type := ops.OPERATION_TYPES.get(keyword.upper())):
        raise SpiceError(f"{keyword!r:.50} is not one of {', '.join(ops.OPERATION_TYPES)}")
    return operation_type, [field.name for field in fields(operation_type)]


def _decode_json(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise SpiceError(f"not valid JSON: {error}") from None
