import wave

import numpy as np
import pytest

from spice_ros.speech.audio_files import read_audio, write_wav


def test_write_wav_writes_clipped_16_bit_pcm(tmp_path):
    write_wav(tmp_path / "mono.wav", np.float32([0, 0.5, -1, 3, -3]))
    with wave.open(str(tmp_path / "mono.wav")) as file:
        assert file.getparams()[:4] == (1, 2, 16_000, 5)
        samples = np.frombuffer(file.readframes(5), "<i2")
    assert samples.tolist() == [0, 16383, -32767, 32767, -32767]


@pytest.mark.parametrize("channel", [0, 1])
def test_read_audio_returns_one_channel_of_a_written_file(tmp_path, channel):
    samples = np.random.default_rng(0).uniform(-1, 1, (1600, 2))
    write_wav(tmp_path / "stereo.wav", samples)
    actual = read_audio(tmp_path / "stereo.wav", channel)
    assert actual.dtype == np.float32
    np.testing.assert_allclose(actual, samples[:, channel], atol=1e-4)
