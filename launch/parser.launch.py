"""Runs the parser, and on request a local microphone and camera. Each setting is an argument.

`ros2 launch` runs in the system's Python, so the imported modules need no pip package.
"""

from typing import Any

from launch.actions import DeclareLaunchArgument, GroupAction, OpaqueFunction
from launch.logging import get_logger
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from launch import LaunchContext, LaunchDescription
from spice_ros.ros.launch.arguments import ARGUMENT_NAMES, DEVICE_SELECTORS, LaunchArguments
from spice_ros.ros.launch.include_scope import IncludeScope
from spice_ros.runtime.parameter_file import DEFAULTS


def generate_launch_description() -> LaunchDescription:
    arguments = [
        ("params_file", "", "A ROS parameter file; arguments override it."),
        ("namespace", "", "The namespace of the nodes, their topics and the default store."),
        ("microphone", "false", "Also publish the local microphone."),
        ("camera", "false", "Also publish the local camera."),
        *(
            (selector, "", f"The {device} device; empty for the default.")
            for device, selector in DEVICE_SELECTORS.items()
        ),
        *(
            (name, "", f"Default, unless set in params_file: {value!r}.")
            for name, value in {**DEFAULTS, "use_sim_time": False}.items()
        ),
    ]
    # The declarations serve --show-args. They come after create_nodes, which would take their
    # defaults for inherited values, and the group keeps those defaults from later includes.
    declarations = [
        DeclareLaunchArgument(name, default_value=default, description=description)
        for name, default, description in arguments
    ]
    scope = IncludeScope(__file__)
    return LaunchDescription(
        [
            GroupAction([OpaqueFunction(function=create_nodes, args=[scope]), *declarations]),
            OpaqueFunction(function=scope.restore_parent_values, args=[ARGUMENT_NAMES]),
        ]
    )


def create_nodes(context: LaunchContext, scope: IncludeScope) -> list[Node]:
    configurations = context.launch_configurations
    warn = get_logger("spice_ros").warning
    arguments = LaunchArguments(configurations, scope.get_explicit_names(context), warn)
    configurations.pop("global_params", None)  # `arguments` has those that apply to our nodes.
    files = [arguments.params_file] if arguments.params_file else []
    nodes = []
    for name in arguments.node_names:
        inherited, overrides = map(wrap_values, arguments.get_parameters(name))
        nodes.append(
            Node(
                package="spice_ros",
                executable=name,
                name=name,
                namespace=arguments.namespace,
                parameters=[inherited, *files, overrides],
                output="screen",
            )
        )
    return nodes


def wrap_values(values: dict[str, Any]) -> dict[str, ParameterValue]:
    """Keep launch_ros from parsing strings as YAML."""
    return {name: ParameterValue(value) for name, value in values.items()}
