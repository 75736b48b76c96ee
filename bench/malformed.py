"""Send seeded malformed messages and requests; the node must still parse a sentence afterwards.

python bench/malformed.py --count 1000
"""

import argparse
import random
import time
from array import array

import cv2
import numpy as np
from rclpy.serialization import serialize_message
from sensor_msgs.msg import CompressedImage, Image
from spice_ros_testing.node_harness import create_temporary_harness
from std_msgs.msg import Int16MultiArray, String

from spice_ros import msg, srv

BOUNDARY_VALUES = [0, 1, 2, 3, 7, 64, 255, 4096, 16000, 2**31, 2**32 - 1]
ENCODINGS = ["", "rgb8", "bgra8", "mono16", "yuv422", "nv21", "bayer_rggb8", "16UC1", "32FC9", "?"]
TEXT_FRAGMENTS = [
    "",
    " ",
    "\n",
    "\x1b[2J",
    "cup",
    "é杯🙂",
    "#ADD_NODE(",
    '1, "a")',
    "<|im_end|>",
    '{"nodes":',
    "[",
    "'--",
]
JPEG = cv2.imencode(".jpg", np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint8))[1]


def generate_text(rng):
    return "".join(rng.choices(TEXT_FRAGMENTS, k=rng.choice([0, 1, 3, 8, 5000])))


def generate_random_array(rng, typecode):
    return array(typecode, rng.randbytes(2 * rng.choice(BOUNDARY_VALUES[:9])))


def set_random_stamp(rng, message):
    message.header.stamp.sec = rng.choice([-(2**31), -1, 0, 2**31 - 1])
    message.header.stamp.nanosec = rng.choice(BOUNDARY_VALUES)
    return message


def generate_audio_chunk(rng):
    rate, channels = rng.choice(BOUNDARY_VALUES), rng.choice(BOUNDARY_VALUES[:7])
    chunk = msg.AudioChunk(
        sample_rate=rate, channels=channels, samples=generate_random_array(rng, "h")
    )
    return set_random_stamp(rng, chunk)


def generate_audio_array(rng):
    message = Int16MultiArray(data=generate_random_array(rng, "h"))
    message.layout.data_offset = rng.choice(BOUNDARY_VALUES)
    return message


def generate_raw_image(rng):
    height, width, step = rng.choices(BOUNDARY_VALUES, k=3)
    image = Image(height=height, width=width, step=step, encoding=rng.choice(ENCODINGS))
    image.data = generate_random_array(rng, "B")
    return set_random_stamp(rng, image)


def generate_compressed_image(rng):
    data = array("B", JPEG.tobytes()[: rng.randrange(1, 2 * JPEG.size)])
    for _ in range(rng.randrange(20)):
        data[rng.randrange(min(len(data), 700))] = rng.randrange(256)
    return set_random_stamp(rng, CompressedImage(format=generate_text(rng)[:50], data=data))


def generate_text_message(rng):
    if rng.random() < 0.1:  # Latin-1, as a C++ node may send
        return serialize_message(String(data="cafe")).replace(b"cafe", b"caf\xe9")
    return String(data=generate_text(rng))


def generate_request(rng):
    operation = msg.Operation(
        type=rng.choice(["", "ADD_NODE", "ADD_EDGE", "RENAME_NODE", "SET_LOCATION"]),
        id=rng.choice([*BOUNDARY_VALUES, 2**64 - 1]),
        name=generate_text(rng),
        location=rng.choice([[], [msg.Location(score=float("nan"))]]),
    )
    query_fields = {"text": generate_text(rng), "limit": rng.choice(BOUNDARY_VALUES)}
    requests = [
        (srv.Query, "query", query_fields),
        (srv.Apply, "apply", {"text": generate_text(rng)}),
        (srv.Apply, "apply", {"operations": [operation]}),
        (srv.Import, "import", {"json": generate_text(rng)}),
        (srv.Erase, "erase", {"revision": rng.choice(BOUNDARY_VALUES)}),
    ]
    return rng.choice(requests)


def wait_for_empty_queue(harness):
    harness.wait_until(
        lambda: harness.wait_for_diagnostics("utterances")["queue_depth"] == "0", "an empty queue"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    rng = random.Random(options.seed)
    topics = [
        (msg.AudioChunk, "audio", generate_audio_chunk),
        (Int16MultiArray, "audio", generate_audio_array),
        (Image, "camera/image_raw", generate_raw_image),
        (CompressedImage, "camera/image_raw", generate_compressed_image),
        (String, "spice/text", generate_text_message),
    ]
    count_per_topic = options.count // (len(topics) + 1)
    with create_temporary_harness() as harness:
        harness.start_parser(allow_erase=True)
        for message_type, topic, generate_message in topics:
            publisher = harness.connect_publisher(message_type, topic)
            for index in range(count_per_topic):
                publisher.publish(generate_message(rng))
                time.sleep(0.02)
                if topic.startswith("camera") and index % 20 == 0:
                    harness.tell("Hello.")  # An utterance forces a frame to be decoded.
                elif index % 50 == 49:
                    wait_for_empty_queue(harness)
        for _ in range(options.count - count_per_topic * len(topics)):
            service_type, name, fields = generate_request(rng)
            response = harness.call_service(service_type, f"scene_graph/{name}", **fields)
            assert response.success or response.message
        publisher = harness.connect_publisher(String, "spice/text")
        publisher.publish(String(data="A violin is on the piano."))
        harness.wait_until(
            lambda: "violin" in {node.name for node in harness.wait_for_graph().nodes},
            "the final utterance",
        )
        assert harness.stop_parser() == 0
        traceback_count = harness.read_log().count("Traceback")
        print(f"{options.count} malformed messages: no crash; {traceback_count} tracebacks")


if __name__ == "__main__":
    main()
