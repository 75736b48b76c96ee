"""The settings as ROS parameters."""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError
from rcl_interfaces.msg import FloatingPointRange, IntegerRange, ParameterDescriptor
from rclpy.node import Node
from rclpy.parameter import Parameter

from spice_ros.errors import SpiceError
from spice_ros.runtime.parameter_file import Section, parse_boolean, read_sections, unquote_value
from spice_ros.runtime.parameter_matching import find_section_warnings, qualify_name, select_values
from spice_ros.settings import Settings, validate_settings


def declare_settings(node: Node) -> None:
    """Validate the node's parameter overrides, then declare a parameter for each setting."""
    sections = list(read_argument_sections(sys.argv))
    for message in find_section_warnings(sections, _get_node_name(node)):
        node.get_logger().warning(message)
    settings = validate_settings(_load_overrides(node, sections))
    for name, schema in Settings.model_json_schema()["properties"].items():
        node.declare_parameter(name, getattr(settings, name), _build_descriptor(schema), True)


def read_settings(node: Node, **changes: Any) -> Settings:
    parameters: dict[str, Any] = node.get_parameters_by_prefix("")  # Jazzy's annotation is wrong.
    values = {name: parameter.value for name, parameter in parameters.items()}
    return validate_settings(values | changes)


def declare_option(node: Node, name: str, default: Any, description: str, **bounds: float) -> Any:
    """Declare a read-only parameter of the camera, microphone or play node; return its value."""
    descriptor = _build_descriptor({"description": description, "readOnly": True, **bounds})
    override = _load_overrides(node, list(read_argument_sections(sys.argv))).get(name, default)
    try:
        value = TypeAdapter(type(default)).validate_python(override)
    except ValidationError as error:
        raise SpiceError(f"parameter {name} = {override!r}: {error.errors()[0]['msg']}") from None
    return node.declare_parameter(name, value, descriptor, True).value


def read_argument_sections(arguments: Sequence[str]) -> Iterator[Section]:
    """Yield the sections of each `--params-file` and `-p`, in a command line that rcl accepted.

    rclpy's own overrides are not used: they have lost the text of a value such as `08`, and the
    sections that did not match.
    """
    is_ros_argument = False
    remaining = iter(arguments)
    for argument in remaining:
        if argument in ("--ros-args", "--"):
            is_ros_argument = argument == "--ros-args"
        elif is_ros_argument and argument == "--params-file":
            path = Path(next(remaining))
            if path.is_fifo():  # rcl has consumed its content.
                raise SpiceError(f"--params-file {path} is a pipe; expected a regular file")
            yield from read_sections(path)
        elif is_ros_argument and argument in ("-p", "--param"):
            target, _, text = next(remaining).partition(":=")
            node_name, _, name = target.rpartition(":")
            yield Section(node_name or "/**", {name: unquote_value(text)}, argument)


def _load_overrides(node: Node, sections: Sequence[Section]) -> dict[str, Any]:
    """Return the node's values, and apply `use_sim_time` if rcl did not match its section."""
    values = select_values(sections, _get_node_name(node))
    use_sim_time = parse_boolean("use_sim_time", values.get("use_sim_time", False))
    if use_sim_time != node.get_parameter("use_sim_time").value:
        node.set_parameters([Parameter("use_sim_time", value=use_sim_time)])
    return values


def _get_node_name(node: Node) -> str:
    return qualify_name(node.get_namespace(), node.get_name())


def _build_descriptor(schema: dict[str, Any]) -> ParameterDescriptor:
    descriptor = ParameterDescriptor(
        description=schema["description"],
        additional_constraints=schema.get("pattern", ""),
        read_only=schema.get("readOnly", False),
    )
    minimum, maximum = schema.get("minimum"), schema.get("maximum")
    if minimum is None or maximum is None:
        return descriptor
    if schema.get("type") == "number" or isinstance(minimum, float):
        bounds = FloatingPointRange(from_value=float(minimum), to_value=float(maximum))
        descriptor.floating_point_range = [bounds]
    else:
        descriptor.integer_range = [IntegerRange(from_value=minimum, to_value=maximum)]
    return descriptor
