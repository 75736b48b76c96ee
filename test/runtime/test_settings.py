from types import SimpleNamespace

import pytest
import yaml

from spice_ros.cli import doctor
from spice_ros.cli.main import main
from spice_ros.errors import SpiceError
from spice_ros.runtime.parameter_file import DEFAULTS_FILE
from spice_ros.settings import MAX_CHANNELS, Settings, load_settings
from spice_ros.speech.message_decoder import AudioDecoder

ROBOT_YAML = """
/**:
  ros__parameters:
    pause_s: 1
    use_sim_time: true

kitchen:
  parser:
    ros__parameters:
      wake_phrase: hé robot
camera:
  ros__parameters:
    frame_rate: 5.0
"""


def test_defaults_are_defined_only_in_the_parameter_file():
    defaults = yaml.safe_load(DEFAULTS_FILE.read_text())["/**"]["ros__parameters"]
    assert defaults == load_settings().model_dump()
    assert all(field.is_required() for field in Settings.model_fields.values())


@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")]
)
def test_load_settings_applies_the_file_and_then_the_overrides(tmp_path, encoding, newline):
    path = tmp_path / "robot.yaml"
    path.write_text(ROBOT_YAML, encoding, newline=newline)
    assert load_settings(path) == load_settings(pause_s=1.0, wake_phrase="hé robot")
    assert load_settings(path, pause_s=2.0).pause_s == 2.0


@pytest.mark.parametrize(
    ("text", "expected_error"),
    [
        ("parser: {ros__parameters: {wake_frase: hi}}", "'wake_frase' .is it 'wake_phrase'"),
        ("parser: {ros__parameters: {pause_s: .nan}}", "pause_s"),
        ("parser: {ros__parameters: {device: gpu}}", "device = 'gpu'"),
        ("pause_s: 1.0", "ros__parameters"),
        ("parser: [", "cannot read"),
        ("ros__parameters: {pause_s: 1.0}", "expected `/\\*\\*:` or `parser:`"),
        ("parser: {ros__parameters: {wake_phrase: }}", "wake_phrase has no value"),
        ("parser: {ros__parameters: {wake_phrase: [hey, robot]}}", "wake_phrase.*string"),
        ("my-parser: {ros__parameters: {pause_s: 1.0}}", "'my-parser' is not a valid node name"),
        ("a: &a\n  b: *a", "line 2: .* aliases"),
        ("a: [[b]]", "line 1: .* nested lists"),
        pytest.param("a: " + "[" * 100_000, "cannot read", id="deep"),
    ],
)
def test_load_settings_reports_an_invalid_file(tmp_path, text, expected_error):
    path = tmp_path / "bad.yaml"
    path.write_text(text)
    with pytest.raises(SpiceError, match=expected_error):
        load_settings(path)


@pytest.mark.parametrize(("name", "value"), [("audio_channels", 65), ("audio_channel", 64)])
def test_load_settings_rejects_channels_that_the_decoder_rejects(name, value):
    with pytest.raises(SpiceError, match=f"{name} = {value}: .* {value - 1}"):
        load_settings(**{name: value})


def test_decoder_accepts_the_maximum_channel_settings():
    settings = load_settings(audio_channels=MAX_CHANNELS, audio_channel=MAX_CHANNELS - 1)
    decoder = AudioDecoder(settings.audio_channel, settings.audio_rate, settings.audio_channels)
    message = SimpleNamespace(layout=SimpleNamespace(data_offset=0), data=range(MAX_CHANNELS))
    assert decoder.decode(message, 0.0).tolist() == [63 / 32768]


def write_sections(directory, sections):
    path = directory / "robot.yaml"
    path.write_text(
        "".join(f"{name}: {{ros__parameters: {{{text}}}}}\n" for name, text in sections)
    )
    return path


TWO_PARSERS = [("/left/parser", "wake_phrase: lefty"), ("/right/parser", "audio_channel: 1")]


@pytest.mark.parametrize(
    ("sections", "namespace", "expected"),
    [
        ([("parser", "wake_phrase: robot")], "left", {"wake_phrase": "robot"}),
        (TWO_PARSERS, "left", {"wake_phrase": "lefty"}),
        (TWO_PARSERS, "/right/", {"audio_channel": 1}),
        (TWO_PARSERS[:1], None, {"wake_phrase": "lefty"}),
        ([("/*/parser", "pause_s: 1")], None, {"pause_s": 1}),
        ([("/left/parser", "pause_s: 1"), ("parser", "pause_s: 2")], "left", {"pause_s": 1}),
        ([("/**", "pause_s: 1"), ("parser", "pause_s: 2")], "left", {"pause_s": 2}),
        (
            [("/**", "wake_phrase: robot"), ("/**", "pause_s: 1")],
            "",
            {"wake_phrase": "robot", "pause_s": 1},
        ),
        ([("microphone", "audio_topic: a"), ("camera", "image_topic: b")], "", {}),
        ([("lifecycle_manager", "autostart: false, node_names: [parser]")], "", {}),
    ],
)
def test_load_settings_applies_only_matching_sections(
    tmp_path, caplog, sections, namespace, expected
):
    path = write_sections(tmp_path, sections)
    assert load_settings(path, namespace=namespace) == load_settings(**expected)
    assert not caplog.messages


@pytest.mark.parametrize(
    ("sections", "namespace", "expected_warnings"),
    [
        ([("/**", "pause_s: 0.8"), ("spice_parser", "wake_phrase: robot")], "", ["spice_parser"]),
        (TWO_PARSERS, None, ["/left/parser", "/right/parser"]),
        (TWO_PARSERS[:1], "", ["/left/parser"]),
        ([("/parser", "wake_phrase: robot")], "left", ["/parser"]),
        ([("/*", "wake_phrase: robot")], "left", ["/*"]),
        ([("microphone", "wake_phrase: robot")], "", ["microphone"]),
        ([("parser", "wake_phrase: robot"), ("/**", "wake_phrase: ''")], "", ["parser"]),
    ],
)
def test_load_settings_logs_a_section_without_effect(
    tmp_path, caplog, sections, namespace, expected_warnings
):
    settings = load_settings(write_sections(tmp_path, sections), namespace=namespace)
    assert (settings.wake_phrase, settings.audio_channel) == ("", 0)
    assert [message.split("`")[1] for message in caplog.messages] == expected_warnings


@pytest.mark.parametrize("text", ["y", "off", "08", "0x10", "1e3", "1.50", "2027-13-45", "null"])
def test_load_settings_preserves_string_values_verbatim(tmp_path, text):
    enumerations = ("device", "mode")
    names = [n for n, value in load_settings() if isinstance(value, str) and n not in enumerations]
    path = write_sections(tmp_path, [("parser", ", ".join(f"{name}: {text}" for name in names))])
    assert load_settings(path) == load_settings(**dict.fromkeys(names, text))


@pytest.mark.parametrize(
    ("arguments", "expected_store"), [([], ""), (["--namespace", "left"], "left.db")]
)
def test_doctor_reads_the_sections_of_its_namespace(
    tmp_path, monkeypatch, capsys, arguments, expected_store
):
    path = write_sections(tmp_path, [("/left/parser", "store: left.db")])
    for name in ("check_microphone", "check_ros", "check_cuda", "check_models"):
        monkeypatch.setattr(doctor, name, lambda *_: [])
    monkeypatch.setattr(doctor, "check_store", lambda store, _: [("ok", f"<{store}>")])
    assert main(["doctor", "--settings", str(path), *arguments]) == 0
    assert f"<{expected_store}>" in capsys.readouterr().out


def test_parse_reads_the_sections_of_its_namespace(tmp_path, capsys):
    path = write_sections(tmp_path, [*TWO_PARSERS, ("/rear/parser", "pause_s: 99")])
    assert main(["parse", "--settings", str(path), "--namespace", "rear", "--text", "Hi."]) == 1
    assert "pause_s = 99" in capsys.readouterr().err


@pytest.mark.parametrize("text", ["", "# wake_phrase: robot\n"])
def test_load_settings_returns_defaults_and_warns_for_an_empty_file(tmp_path, caplog, text):
    (tmp_path / "empty.yaml").write_text(text)
    assert load_settings(tmp_path / "empty.yaml") == load_settings()
    assert "empty.yaml has no settings" in caplog.text
