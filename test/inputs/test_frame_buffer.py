from types import SimpleNamespace as Message

import pytest
from audio_samples import make_header

from spice_ros.errors import SpiceError
from spice_ros.inputs.frame_buffer import FrameBuffer
from spice_ros.inputs.timestamps import MessageTime


def make_image(stamp_s, side=2, encoding="mono8"):
    fields = {"height": side, "width": side, "step": side, "is_bigendian": 0}
    return Message(
        header=make_header(stamp_s), encoding=encoding, data=bytes(side * side), **fields
    )


def fill_buffer(get_stamp_s):
    """Add 8 s of frames at 30 Hz, with receive times from 100 s."""
    frames = FrameBuffer()
    for index in range(240):
        frames.add_frame(make_image(get_stamp_s(index / 30)), 100 + index / 30)
    return frames


def test_header_times_compensate_for_audio_latency():
    frame = fill_buffer(lambda t: 5000 + t).find_nearest_frame(MessageTime(105.5, 5004))
    assert frame.time.header_time_s == pytest.approx(5004, abs=0.12)


@pytest.mark.parametrize(
    ("get_stamp_s", "audio_stamp_s"),
    [
        (lambda t: 5000 + t, 1.7e9),
        (lambda t: 5000 + t, 5002.5),
        (lambda t: 5000 + t, None),
        (lambda t: 0, 5006),
        (lambda t: 0, None),
        (lambda t: 5000 + t % 5, 5001),
    ],
    ids=["other clock", "skewed clock", "no audio header", "zero stamps", "none", "bag loops"],
)
def test_nearest_frame_falls_back_to_receive_time(get_stamp_s, audio_stamp_s):
    frame = fill_buffer(get_stamp_s).find_nearest_frame(MessageTime(106, audio_stamp_s))
    assert frame.time.receive_time_s == pytest.approx(106, abs=0.12)


def test_constant_header_time_selects_the_newest_frame():
    assert (
        fill_buffer(lambda t: 5000).find_nearest_frame(MessageTime(108, 5000)).time.receive_time_s
        > 107.9
    )


def test_buffer_always_keeps_the_newest_frame():
    assert (
        fill_buffer(lambda t: 0).find_nearest_frame(MessageTime(108)).time.receive_time_s
        == 100 + 239 / 30
    )


def test_empty_or_stale_buffer_returns_no_frame():
    assert FrameBuffer().find_nearest_frame(MessageTime(1)) is None
    assert fill_buffer(lambda t: 5000 + t).find_nearest_frame(MessageTime(120, 5020)) is None


@pytest.mark.parametrize(("side", "max_frame_count"), [(2, 52), (4000, 4), (8000, 1)])
def test_buffer_limits_age_and_size(side, max_frame_count):
    frames, message = FrameBuffer(), make_image(0, side)
    for index in range(2000):
        frames.add_frame(message, index / 30)
        assert 1 <= len(frames) <= max_frame_count


def test_invalid_frame_is_not_added():
    frames = FrameBuffer()
    frames.add_frame(make_image(1), 1)
    with pytest.raises(SpiceError, match="depth"):
        frames.add_frame(make_image(2, encoding="16UC1"), 2)
    assert frames.find_nearest_frame(MessageTime(2, 2)).decode_image().shape == (2, 2, 3)
