"""Audio input from the two packages named `audio_common_msgs`, built here from their definitions.

Run as a script, this file is the driver: a process can load only one of the two packages.
"""

import io
import subprocess
import sys
import time
from array import array
from pathlib import Path

import av
import numpy as np
import pytest
import soxr

pytest.importorskip("spice_ros.msg", reason="needs the built package: run `make test`")

from node_samples import CUP_SENTENCE, synthesize_utterance
from spice_ros_testing.node_harness import create_temporary_harness, publish_periodically

from spice_ros.ros.utils import qos

pytest_plugins = ["node_fixtures"]

PACKAGES = {
    "ros_drivers": {
        "AudioData": "uint8[] data",
        "AudioDataStamped": "std_msgs/Header header, AudioData audio",
        "AudioInfo": "uint8 channels, uint32 sample_rate, string sample_format, uint32 bitrate, "
        "string coding_format",
    },
    "mgonzs13": {
        "AudioStamped": "std_msgs/Header header, Audio audio",
        "Audio": "AudioData audio_data, AudioInfo info",
        "AudioData": "float32[] float32_data, int32[] int32_data, int16[] int16_data, "
        "int8[] int8_data, uint8[] uint8_data",
        "AudioInfo": "int32 format, int32 channels, int32 rate, int32 chunk",
    },
}
MANIFEST = """<package format="3">
<name>audio_common_msgs</name><version>0.0.0</version><description>For tests.</description>
<maintainer email="test@example.org">test</maintainer><license>Apache-2.0</license>
<member_of_group>rosidl_interface_packages</member_of_group>
<export><build_type>ament_cmake</build_type></export>
</package>"""
CMAKE = """cmake_minimum_required(VERSION 3.16)
project(audio_common_msgs)
find_package(ament_cmake REQUIRED)
find_package(rosidl_default_generators REQUIRED)
find_package(std_msgs REQUIRED)
file(GLOB messages RELATIVE ${CMAKE_SOURCE_DIR} msg/*.msg)
rosidl_generate_interfaces(audio_common_msgs ${messages} DEPENDENCIES std_msgs)
ament_package()
"""


def build_package_environment(package, cache):
    """Build `package` unless it is cached, and return the environment with it sourced."""
    directory = cache.mkdir(f"audio_common_{package}")
    if not (directory / "built").exists():
        source = directory / "src"
        (source / "msg").mkdir(parents=True, exist_ok=True)
        (source / "package.xml").write_text(MANIFEST)
        (source / "CMakeLists.txt").write_text(CMAKE)
        for name, fields in PACKAGES[package].items():
            (source / "msg" / f"{name}.msg").write_text(fields.replace(", ", "\n"))
        subprocess.run(["colcon", "build", "--base-paths", "src"], cwd=directory, check=True)
        (directory / "built").touch()
    script = "source install/local_setup.bash && env -0"
    variables = subprocess.check_output(["bash", "-c", script], cwd=directory, text=True)
    return dict(line.split("=", 1) for line in variables.split("\0") if line)


@pytest.mark.parametrize(
    ("package", "audio_formats"),
    [
        ("ros_drivers", ["mp3_without_info", "wave_with_latched_info", "wave_with_late_info"]),
        ("mgonzs13", ["float32", "int32", "uint8"]),
    ],
)
def test_audio_input_decodes_each_driver_format(harness, request, package, audio_formats):
    environment = build_package_environment(package, request.config.cache)
    environment["PYTHONPATH"] += f":{Path(__file__).parents[1]}"  # For the sample modules.
    recording = harness.directory / "speech.npy"
    np.save(recording, synthesize_utterance(CUP_SENTENCE))
    harness.start_parser(env=environment, locate=False)
    for index, audio_format in enumerate(audio_formats):
        command = [sys.executable, __file__, audio_format, recording, harness.namespace]
        subprocess.run(command, env=environment, check=True, timeout=120)
        (update,) = harness.wait_for_utterances(index + 1, timeout_s=30)[index:]
        assert "cup on the table" in update.transcript.lower(), audio_format
        # Reset the audio decoder; a driver does not change its format while the node is active.
        for label in ("deactivate", "activate"):
            assert harness.change_state(label)


def encode_mp3(samples):
    file = io.BytesIO()
    with av.open(file, "w", format="mp3") as container:
        stream = container.add_stream("mp3", rate=16000, layout="mono")
        frame = av.AudioFrame.from_ndarray(samples[None], format="fltp", layout="mono")
        frame.sample_rate = 16000
        container.mux([*stream.encode(frame), *stream.encode(None)])
    return file.getvalue()


def split_bytes(data, size):
    return (array("B", data[start : start + size]) for start in range(0, len(data), size))


def publish_mp3(harness, namespace, samples):
    from audio_common_msgs import msg

    messages = (msg.AudioData(data=data) for data in split_bytes(encode_mp3(samples), 333))
    publisher = harness.connect_publisher(msg.AudioData, f"{namespace}/audio")
    publish_periodically(publisher, messages, 0.02)


def publish_wave(harness, namespace, samples, is_info_latched):
    from audio_common_msgs import msg

    info_topic = f"{namespace}/audio_info"
    info = msg.AudioInfo(channels=2, sample_rate=44100, sample_format="S16LE")
    info.coding_format = "wave" if is_info_latched else "WAVE"
    if is_info_latched:
        harness.node.create_publisher(msg.AudioInfo, info_topic, qos.LATCHED).publish(info)
    stereo = (soxr.resample(samples, 16000, 44100).repeat(2) * 32767).astype("<i2").tobytes()
    audio = (msg.AudioData(data=data) for data in split_bytes(stereo, 4410))
    messages = (msg.AudioDataStamped(audio=data) for data in audio)
    publisher = harness.connect_publisher(msg.AudioDataStamped, f"{namespace}/audio")
    publish_periodically(publisher, messages, 0.01)
    if not is_info_latched:
        harness.connect_publisher(msg.AudioInfo, info_topic).publish(info)


def publish_typed_samples(harness, namespace, samples, dtype):
    from audio_common_msgs import msg

    resampled = soxr.resample(samples, 16000, 44100)
    portaudio_format, values = {
        "float32": (1, resampled),
        "int32": (2, resampled * 2**31),
        "uint8": (32, (resampled * 127 + 128).round()),
    }[dtype]
    publisher = harness.connect_publisher(msg.AudioStamped, f"{namespace}/audio", qos.AUDIO_IN)
    info = msg.AudioInfo(format=portaudio_format, channels=1, rate=44100, chunk=4096)
    chunks = np.array_split(values.astype(dtype), len(values) // 4096)
    audio = (msg.AudioData(**{f"{dtype}_data": chunk.tolist()}) for chunk in chunks)
    messages = (msg.AudioStamped(audio=msg.Audio(audio_data=data, info=info)) for data in audio)
    publish_periodically(publisher, messages, 0.03)


def run_driver(audio_format, recording_path, namespace):
    samples = np.load(recording_path)
    with create_temporary_harness() as harness:
        if audio_format == "mp3_without_info":
            publish_mp3(harness, namespace, samples)
        elif audio_format.startswith("wave"):
            publish_wave(harness, namespace, samples, audio_format == "wave_with_latched_info")
        else:
            publish_typed_samples(harness, namespace, samples, audio_format)
        time.sleep(0.5)  # Let the middleware deliver the last message.


if __name__ == "__main__":
    run_driver(*sys.argv[1:])
