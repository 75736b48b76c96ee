"""The `microphone`, `camera`, `play` and `train` executables."""

import ctypes.util
import re
import subprocess

import cv2
import numpy as np
import pytest

pytest.importorskip("spice_ros.msg", reason="needs the built package: run `make test`")

from ament_index_python.packages import get_package_prefix
from sensor_msgs.msg import Image
from spice_ros.msg import AudioChunk

from spice_ros.ros.utils import qos
from spice_ros.speech.audio_files import write_wav
from spice_ros.vision.image_decoding import decode_image

pytest_plugins = ["node_fixtures"]


def receive_first_message(harness, executable, message_type, topic, **options):
    messages = []
    harness.node.create_subscription(message_type, topic, messages.append, qos.AUDIO_IN)
    process = harness.start_process(executable, **options)
    harness.wait_until(lambda: messages or process.poll(), f"a message on {topic}")
    process.terminate()
    assert process.wait() == 0 and "Traceback" not in harness.read_log(executable), (
        harness.read_log(executable)
    )
    return messages[0]


@pytest.mark.skipif(not ctypes.util.find_library("portaudio"), reason="needs libportaudio2")
def test_microphone_publishes_alsa_samples(harness):
    recording, alsa_config = harness.directory / "audio.raw", harness.directory / "alsa.conf"
    # A sawtooth through every int16 value, so that the check is valid at any offset in the file.
    recording.write_bytes((np.arange(2**16, dtype="<u2").tobytes()) * 1000)
    device = f'type file; slave.pcm {{ type null }}; file "/dev/null"; infile "{recording}"'
    alsa_config.write_text(f"pcm.default {{ {device} }}")
    chunk = receive_first_message(
        harness, "microphone", AudioChunk, "audio", env={"ALSA_CONFIG_PATH": str(alsa_config)}
    )
    assert chunk.channels == 1 and len(chunk.samples) == round(chunk.sample_rate * 0.02)
    expected_samples = (chunk.samples[0] + np.arange(len(chunk.samples))).astype(np.int16)
    np.testing.assert_array_equal(chunk.samples, expected_samples)


@pytest.mark.parametrize("use_sim_time", [False, True])
def test_camera_publishes_video_frames(harness, use_sim_time):
    video = harness.directory / "red.avi"
    writer = cv2.VideoWriter(str(video), cv2.VideoWriter.fourcc(*"MJPG"), 10, (64, 48))
    for _ in range(600):
        writer.write(np.full((48, 64, 3), (0, 0, 255), np.uint8))
    writer.release()
    parameters = {"camera_device": video, "frame_rate": 20, "use_sim_time": use_sim_time}
    frame = receive_first_message(harness, "camera", Image, "camera/image_raw", **parameters)
    assert np.allclose(decode_image(frame), np.full((48, 64, 3), (255, 0, 0)), atol=8)


@pytest.mark.parametrize(
    ("executable", "arguments", "parameters", "expected_message"),
    [
        ("camera", [], {"camera_device": "no-such.avi"}, "cannot open the camera no-such.avi"),
        ("camera", [], {"frame_rate": "fast"}, "frame_rate = 'fast'"),
        ("camera", [], {"frame_rate": 500}, "frame_rate"),
        ("microphone", [], {"microphone_name": "no-such"}, "microphone_name|libportaudio2"),
        ("play", ["no-such.wav"], {}, "no file no-such.wav"),
    ],
)
def test_invalid_source_is_reported(harness, executable, arguments, parameters, expected_message):
    assert harness.start_process(executable, *arguments, **parameters).wait() == 1
    log = harness.read_log(executable)
    assert re.search(expected_message, log) and "Traceback" not in log


def test_numeric_camera_device_is_opened_as_index(harness):
    environment = {"OPENCV_LOG_LEVEL": "DEBUG", "OPENCV_VIDEOIO_DEBUG": "1"}
    assert harness.start_process("camera", env=environment, camera_device=63).wait() == 1
    assert "cameraNum=63" in harness.read_log("camera")
    assert "cannot open the camera 63" in harness.read_log("camera")


def test_play_finishes_with_sim_time_and_no_clock(harness):
    recording, image_path = harness.directory / "silence.wav", harness.directory / "black.png"
    write_wav(recording, np.zeros(8000, np.float32))
    cv2.imwrite(str(image_path), np.zeros((48, 64, 3), np.uint8))
    chunks, frames = [], []
    harness.node.create_subscription(AudioChunk, "audio", chunks.append, qos.AUDIO_IN)
    harness.node.create_subscription(Image, "camera/image_raw", frames.append, qos.AUDIO_IN)
    assert (
        harness.start_process("play", recording, "--image", image_path, use_sim_time=True).wait(60)
        == 0
    )
    assert chunks and frames


def test_train_executable_runs_spice_train():
    executable = f"{get_package_prefix('spice_ros')}/lib/spice_ros/train"
    assert subprocess.check_output([executable, "--help"], text=True).startswith(
        "usage: spice train"
    )
