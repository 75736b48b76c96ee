"""Parameter files and `-p` rules, against the real rcl and the running node."""

import os

import pytest

pytest.importorskip("spice_ros.msg", reason="needs the built package: run `make test`")

import rclpy
from parameter_client import get_parameters
from rclpy.signals import SignalHandlerOptions

from spice_ros.runtime.parameter_file import read_sections
from spice_ros.runtime.parameter_matching import qualify_name, select_values
from spice_ros.settings import Settings, load_settings

pytest_plugins = ["node_fixtures"]

SECTION_PATHS = [
    *(["/**"], ["**"], ["/*"], ["/*/*"], ["/**/parser"], ["/*/parser"], ["/parser"], ["other"]),
    *(["/left/parser"], ["left/parser"], ["/left/*"], ["/left/**"], ["/**/arm/*"], ["/lef/parser"]),
    *(["left", "parser"], ["/left/", "arm", "parser"], ["/", "parser"], ["*", "*"], ["/**"]),
]


@pytest.mark.parametrize("namespace", ["/", "/left", "/left/arm", "/right"])
def test_select_values_matches_sections_like_rcl(tmp_path, namespace):
    lines = []
    for index, keys in enumerate(SECTION_PATHS):
        text = f"ros__parameters: {{p{index}: a, nested: {{p{index}: [b]}}, last: v{index}}}"
        for key in reversed(keys):
            text = f"'{key}': {{{text}}}"
        lines.append(text)
    path = tmp_path / "sections.yaml"
    path.write_text("\n".join(lines))
    context = rclpy.Context()
    arguments = ["--ros-args", "--params-file", str(path)]
    rclpy.init(args=arguments, context=context, signal_handler_options=SignalHandlerOptions.NO)
    node = rclpy.create_node(
        "parser",
        namespace=namespace,
        context=context,
        automatically_declare_parameters_from_overrides=True,
    )
    expected = {
        name: parameter.value for name, parameter in node.get_parameters_by_prefix("").items()
    }
    node.destroy_node()
    context.shutdown()
    for name in ("use_sim_time", "start_type_description_service"):
        expected.pop(name, None)
    assert select_values(read_sections(path), qualify_name(namespace, "parser")) == expected


def test_node_and_load_settings_agree_on_parameter_file(harness, caplog):
    path = harness.directory / "robot.yaml"
    path.write_text(
        "/**: {ros__parameters: {pause_s: 1, autostart: n}}\n"
        "parser: {ros__parameters: {wake_phrase: y, use_sim_time: true}}\n"
        f"{harness.namespace}/parser: {{ros__parameters: {{store: 08}}}}\n"
        "/right/parser: {ros__parameters: {audio_channel: 1}}\n"
        "spice_parser: {ros__parameters: {queue_size: 5}}\n"
    )
    harness.parser_process = harness.start_process("parser", "--ros-args", "--params-file", path)
    expected = load_settings(pause_s=1.0, autostart=False, wake_phrase="y", store="08")
    assert load_settings(path, namespace=harness.namespace) == expected
    assert get_parameters(harness, Settings.model_fields) == expected.model_dump()
    assert get_parameters(harness, ["use_sim_time"]) == {"use_sim_time": True}
    (warning,) = caplog.messages
    assert "`spice_parser`" in warning and warning in harness.read_log()


def test_parameter_rules_preserve_strings_and_override_earlier_file(harness):
    path = harness.directory / "robot.yaml"
    path.write_text(
        "/**: {ros__parameters: {autostart: false}}\nparser: {ros__parameters: {wake_phrase: a}}"
    )
    strings = {"wake_phrase": "y", "store": "08", "checkpoint": "2027-01-10", "world_frame": "1.50"}
    strings |= {"intent_models": "[a, b]", "backup_recognizer": "null"}
    quoted = {"text_topic": "''", "parser:depth_topic": '"on"'}
    arguments = ["--ros-args", "--params-file", path]
    harness.parser_process = harness.start_process("parser", *arguments, **strings, **quoted)
    expected = strings | {"text_topic": "", "depth_topic": "on"}
    assert get_parameters(harness, expected) == expected


@pytest.mark.parametrize(
    ("parameters", "expected_message"),
    [({"wake_phrase": "a: b"}, "wake_phrase:=a: b"), ({"use_sim_time": "maybe"}, "use_sim_time")],
)
def test_parameter_rule_rejected_by_ros_is_reported(harness, parameters, expected_message):
    assert harness.start_process("camera", **parameters).wait() == 1
    assert expected_message in harness.read_log("camera") and "Traceback" not in harness.read_log(
        "camera"
    )


def test_parameter_file_pipe_is_rejected(harness):
    path = harness.directory / "pipe.yaml"
    os.mkfifo(path)
    process = harness.start_process("camera", "--ros-args", "--params-file", path)
    path.write_text("camera: {ros__parameters: {frame_rate: 5.0}}")
    assert process.wait(60) == 1 and "is a pipe" in harness.read_log("camera")


def test_device_section_applies_in_namespace(harness):
    path = harness.directory / "robot.yaml"
    path.write_text("camera: {ros__parameters: {camera_device: no-such.avi}}")
    assert harness.start_process("camera", "--ros-args", "--params-file", path).wait() == 1
    assert "cannot open the camera no-such.avi" in harness.read_log("camera")
