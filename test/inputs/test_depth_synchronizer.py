import gc
import weakref
from types import SimpleNamespace as Message

import pytest
from audio_samples import make_header

from spice_ros.inputs.depth_synchronizer import DepthSynchronizer
from spice_ros.inputs.frame_buffer import CameraFrame, FrameBuffer
from spice_ros.inputs.timestamps import MessageTime

IMAGE_FIELDS = {"encoding": "mono8", "height": 1, "width": 1, "step": 1, "is_bigendian": False}


@pytest.mark.parametrize("lag_frames", [-2, 0, 1, 5])
def test_synchronizer_retains_depth_while_its_frame_is_referenced(lag_frames):
    frames = FrameBuffer()
    synchronizer = DepthSynchronizer(frames)
    for index in range(900):
        now_s = 100 + index / 30
        frames.add_frame(Message(header=make_header(now_s), data=b"\0", **IMAGE_FIELDS), now_s)
        depth_time = MessageTime(now_s + 0.01, now_s - lag_frames / 30)
        synchronizer.add_depth_frame(CameraFrame(None, depth_time))
        if index == 31:
            frame = list(frames)[-1]
    depth = weakref.ref(synchronizer.find_depth_frame(frame))
    assert depth().time.header_time_s == pytest.approx(frame.time.header_time_s)
    later_frame = CameraFrame(None, MessageTime(now_s + 1, now_s + 1))
    assert synchronizer.find_depth_frame(later_frame) is None
    del frame
    gc.collect()
    assert depth() is None
