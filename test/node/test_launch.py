"""parser.launch.py under the real `ros2 launch`, alone and included by a parent."""

import json
import os
import shutil
import signal
import subprocess
from contextlib import contextmanager

import pytest

pytest.importorskip("spice_ros.msg", reason="needs the built package: run `make test`")

from ament_index_python.packages import get_package_share_directory
from parameter_client import get_parameters

from spice_ros.ros.launch.arguments import ARGUMENT_NAMES

pytest_plugins = ["node_fixtures"]
pytestmark = pytest.mark.skipif(not shutil.which("ros2"), reason="needs ROS's `ros2 launch`")

LAUNCH_FILE = f"{get_package_share_directory('spice_ros')}/launch/parser.launch.py"
COMMAND = ["ros2", "launch", "--noninteractive"]
NAV2_PARAMETERS = """
/**: {ros__parameters: {robot_radius: 0.2, device: /dev/ttyUSB0}}
parser: {ros__parameters: {wake_phrase: robot, autostart: false}}
"""
# Declares arguments as Nav2's bringup does, and logs their resolved values.
NAVIGATION_LAUNCH = """<launch>
  <arg name="params_file" default="$(dirname)/nav2.yaml"/>
  <arg name="use_sim_time" default="false"/>
  <arg name="autostart" default="true"/>
  <arg name="namespace" default=""/>
  <log message="navigation got $(var params_file) $(var use_sim_time) $(var autostart)"/>
</launch>"""
INCLUDE_NAVIGATION = '<include file="$(dirname)/navigation.launch.xml"/>'


@contextmanager
def run_launch(harness, path=LAUNCH_FILE, **arguments):
    command = [*COMMAND, path, *(f"{name}:={value}" for name, value in arguments.items())]
    environment = {**os.environ, "ROS_HOME": str(harness.directory), "PYTHONUNBUFFERED": "1"}
    with (harness.directory / "parser.log").open("wb") as log:
        harness.parser_process = subprocess.Popen(command, stdout=log, stderr=log, env=environment)
    try:
        yield
    finally:
        exit_code = harness.stop_parser(signal.SIGINT)
    assert exit_code == 0, harness.read_log()


def write_parent_launch_file(directory, text, extension="xml"):
    (directory / "nav2.yaml").write_text(NAV2_PARAMETERS)
    (directory / "navigation.launch.xml").write_text(NAVIGATION_LAUNCH)
    path = directory / f"parent.launch.{extension}"
    text = text.replace("$(dirname)", str(directory))  # An include can change its value.
    path.write_text(f"<launch>{text}</launch>" if extension == "xml" else text)
    return path


def format_parent_launch_file(extension, arguments):
    """Return a launch file that includes parser.launch.py with `arguments`, then navigation."""
    navigation = "$(dirname)/navigation.launch.xml"
    if extension == "py":
        return (
            "from launch import LaunchDescription\n"
            "from launch.actions import IncludeLaunchDescription as Include\n"
            "def generate_launch_description():\n"
            f"    parser = Include({LAUNCH_FILE!r}, launch_arguments={arguments!r}.items())\n"
            f"    return LaunchDescription([parser, Include({navigation!r})])\n"
        )
    if extension == "yaml":
        pairs = [{"name": name, "value": value} for name, value in arguments.items()]
        includes = [{"file": LAUNCH_FILE, "arg": pairs}, {"file": navigation}]
        return json.dumps({"launch": [{"include": include} for include in includes]})
    pairs = "".join(f'<arg name="{name}" value="{value}"/>' for name, value in arguments.items())
    return f'<include file="{LAUNCH_FILE}">{pairs}</include>{INCLUDE_NAVIGATION}'


def test_show_args_lists_every_argument():
    output = subprocess.check_output([*COMMAND, "--show-args", LAUNCH_FILE], text=True)
    assert all(f"'{name}':" in output for name in ARGUMENT_NAMES)


def test_launch_arguments_override_parameter_file(harness):
    params_file, store = harness.directory / "robot.yaml", harness.directory / "launched.db"
    params_file.write_text("/**:\n  ros__parameters:\n    audio_topic: a\n    image_topic: b\n")
    arguments = {"namespace": harness.namespace, "params_file": params_file, "store": store}
    arguments |= {"audio_topic": "c", "pause_s": 1, "locate": "false", "use_sim_time": "true"}
    with run_launch(harness, **arguments):
        topics = [harness.wait_for_diagnostics(name)["topic"] for name in ("audio", "camera")]
    assert topics == [f"{harness.namespace}/c", f"{harness.namespace}/b"]
    assert store.exists()


def test_string_arguments_are_not_converted(harness):
    strings = {"wake_phrase": "y", "store": "08", "checkpoint": "2027-01-10", "world_frame": "1e3"}
    strings |= {"intent_models": "[a, 1]", "depth_topic": "a: 'é' #b", "backup_recognizer": "null"}
    camera = {"camera": "true", "camera_device": 63}
    with run_launch(harness, namespace=harness.namespace, autostart="false", **strings, **camera):
        assert get_parameters(harness, strings) == strings
        harness.wait_until(
            lambda: "cannot open the camera 63" in harness.read_log(), "the camera's error"
        )


@pytest.mark.parametrize("is_parser_first", [True, False])
def test_unrelated_parent_arguments_are_ignored(harness, is_parser_first):
    includes = [f'<include file="{LAUNCH_FILE}"/>', INCLUDE_NAVIGATION]
    parent = write_parent_launch_file(
        harness.directory,
        '<push-ros-namespace namespace="$(var namespace)"/>'
        '<set_parameter name="robot_name" value="a"/><set_parameter name="pause_s" value="1.5"/>'
        + "".join(includes if is_parser_first else reversed(includes)),
    )
    nav2_file = harness.directory / "nav2.yaml"
    arguments = {"camera": "d435", "device": "/dev/ttyUSB0", "param_file": "a", "map": "a.yaml"}
    arguments |= {"use_sim_time": "true", "params_file": nav2_file, "use_namespace": "true"}
    expected = {"wake_phrase": "robot", "device": "auto", "use_sim_time": True, "pause_s": 1.5}
    with run_launch(harness, parent, namespace=harness.namespace[1:], **arguments):
        assert get_parameters(harness, expected) == expected
    assert f"navigation got {nav2_file} true true" in harness.read_log()


@pytest.mark.parametrize("extension", ["py", "xml", "yaml"])
def test_include_arguments_apply_and_do_not_leak(harness, extension):
    path = harness.directory / "spice.yaml"
    path.write_text("parser: {ros__parameters: {wake_phrase: computer}}")
    explicit = {"params_file": str(path), "namespace": harness.namespace, "device": "cpu"}
    explicit |= {"autostart": "false"}
    parent = write_parent_launch_file(
        harness.directory, format_parent_launch_file(extension, explicit), extension
    )
    expected = {"wake_phrase": "computer", "device": "cpu", "autostart": False}
    with run_launch(harness, parent, autostart="True"):
        assert get_parameters(harness, expected) == expected
    assert f"navigation got {harness.directory}/nav2.yaml false True" in harness.read_log()


@pytest.mark.parametrize("extension", ["py", "xml", "yaml"])
def test_include_arguments_are_validated(tmp_path, extension):
    parent = write_parent_launch_file(
        tmp_path, format_parent_launch_file(extension, {"wake_phrse": "a"}), extension
    )
    result = subprocess.run([*COMMAND, parent], capture_output=True, text=True, timeout=60)
    assert result.returncode == 1 and "is it 'wake_phrase'" in result.stdout + result.stderr
