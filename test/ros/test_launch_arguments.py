"""Which explicit and inherited launch configurations reach the nodes. It needs no ROS."""

import subprocess
import sys

import pytest

from spice_ros.errors import SpiceError
from spice_ros.ros.launch.arguments import LaunchArguments


def resolve_arguments(inherited=None, **explicit):
    """Return the arguments, the parser's merged parameters and the warnings."""
    warnings = []
    arguments = LaunchArguments((inherited or {}) | explicit, explicit, warnings.append)
    from_files, overrides = arguments.get_parameters("parser")
    return arguments, from_files | overrides, "\n".join(warnings)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("camera", "d435"),
        ("camera", "true"),
        ("microphone", "true"),
        ("device", "/dev/ttyUSB0"),
        ("autostart", "false"),
        ("checkpoint", "yolo.pt"),
        ("queue_size", "5000"),
        ("param_file", "robot.yaml"),
        ("params_file", "no-such.yaml"),
        ("wake_phrse", "robot"),
    ],
)
def test_launch_arguments_ignore_ambiguous_inherited_value_with_warning(name, value):
    arguments, parameters, warnings = resolve_arguments({name: value})
    assert (arguments.node_names, arguments.params_file, parameters) == (["parser"], None, {})
    assert name in warnings or value in warnings


def test_launch_arguments_inherit_distinctive_values():
    inherited = {"use_sim_time": "True", "wake_phrase": "y", "map": "a.yaml", "autostart": "True"}
    assert resolve_arguments(inherited)[1:] == ({"use_sim_time": True, "wake_phrase": "y"}, "")


def test_inherited_image_topic_does_not_override_explicit_file():
    assert resolve_arguments({"image_topic": "a"})[1] == {"image_topic": "a"}
    assert resolve_arguments({"image_topic": "a"}, params_file=__file__)[1] == {}


@pytest.mark.parametrize(
    ("explicit", "expected_message"),
    [
        ({"camera": "d435"}, "camera is 'd435'; expected true or false"),
        ({"use_sim_time": "maybe"}, "use_sim_time is 'maybe'"),
        ({"param_file": "a.yaml"}, "is it 'params_file'"),
        ({"params_file": "no-such.yaml"}, "no params_file no-such.yaml"),
    ],
)
def test_invalid_explicit_argument_is_rejected(explicit, expected_message):
    with pytest.raises(SpiceError, match=expected_message):
        resolve_arguments(**explicit)


def test_device_selector_reaches_only_its_node():
    arguments, parameters, _ = resolve_arguments(camera="True", camera_device="0", wake_phrase="")
    assert arguments.node_names == ["parser", "camera"] and parameters == {}
    assert arguments.get_parameters("camera") == ({}, {"camera_device": "0"})


@pytest.mark.parametrize(
    ("inherited", "explicit", "expected"),
    [
        ({}, {}, "/"),
        ({"namespace": "robot1"}, {}, "/robot1"),
        ({"namespace": "robot1", "use_namespace": "False"}, {}, "/"),
        ({"ros_namespace": "/robot1", "namespace": "robot1"}, {}, "/robot1"),
        ({"ros_namespace": "/robot1"}, {"namespace": "robot1"}, "/robot1"),
        ({"ros_namespace": "/robot1"}, {"namespace": "left"}, "/robot1/left"),
        ({"ros_namespace": "/robot1"}, {"namespace": "bot1"}, "/robot1/bot1"),
        ({"ros_namespace": "/robot1"}, {"namespace": "/left"}, "/left"),
    ],
)
def test_namespace_is_applied_once(inherited, explicit, expected):
    assert resolve_arguments(inherited, **explicit)[0].namespace == expected


@pytest.mark.parametrize(
    ("section", "values", "expected"),
    [
        ("/**", "robot_radius: 0.2, device: /dev/ttyUSB0, wake_phrase: a", {"wake_phrase": "a"}),
        ("/**", "autostart: false, use_sim_time: true", {"use_sim_time": True}),
        ("/**", "wake_phrase: a, device: cpu", {"wake_phrase": "a", "device": "cpu"}),
        ("parser", "store: a.db, wake_frase: a", {"store": "a.db", "wake_frase": "a"}),
        ("amcl", "queue_size: 5, alpha1: 0.2", {}),
    ],
)
def test_inherited_file_contributes_only_parser_values(tmp_path, section, values, expected):
    path = tmp_path / "nav2.yaml"
    path.write_text(f"{section}: {{ros__parameters: {{{values}}}}}")
    assert resolve_arguments({"params_file": str(path), "namespace": "left"})[1] == expected


@pytest.mark.parametrize(
    "text",
    [
        "spice: {ros__parameters: {wake_phrase: a}}",
        "/**: {ros__parameters: {wake_phrse: a}}",
        "/**: {ros__parameters: {wake_frase: a}}",
    ],
)
def test_inherited_file_warns_about_unapplied_wake_phrase(tmp_path, text):
    path = tmp_path / "nav2.yaml"
    path.write_text(text)
    _, parameters, warnings = resolve_arguments({"params_file": str(path)})
    assert parameters == {} and "wake_phrase" in warnings


def test_launch_file_imports_no_pip_package():
    code = "import sys, spice_ros.ros.launch.arguments; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"pydantic", "numpy"} & set(modules)
