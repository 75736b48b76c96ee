"""Measure the node's CPU load with 30 Hz VGA frames, 100 Hz audio messages and no speech.

python bench/idle.py
"""

import argparse
import time

import numpy as np
import psutil
from spice_ros_testing.node_harness import create_temporary_harness

from spice_ros.speech import SAMPLE_RATE

DURATION_S = 20
WARM_UP_S = 3


def get_cpu_time_s(process):
    cpu_times = process.cpu_times()
    return cpu_times.user + cpu_times.system


def main():
    argparse.ArgumentParser(description=__doc__).parse_args()
    rng = np.random.default_rng(0)
    noise = rng.normal(0, 0.003, DURATION_S * SAMPLE_RATE).astype(np.float32)
    with create_temporary_harness() as harness:
        harness.start_parser()
        harness.start_image_stream(rng.integers(0, 256, (480, 640, 3), np.uint8), 30)
        harness.stream_audio(noise[: WARM_UP_S * SAMPLE_RATE])
        process = psutil.Process(harness.parser_process.pid)
        start_cpu_s, start_s = get_cpu_time_s(process), time.monotonic()
        harness.stream_audio(noise)
        cpu_load = (get_cpu_time_s(process) - start_cpu_s) / (time.monotonic() - start_s)
        rates_hz = {
            name: next(
                item.value for item in harness.statuses[name].values if item.key == "rate_hz"
            )
            for name in ("audio", "camera")
        }
        memory_mb = process.memory_info().rss / 1e6
    print(f"{cpu_load:.1%} of one core, {memory_mb:.0f} MB; received Hz: {rates_hz}")


if __name__ == "__main__":
    main()
