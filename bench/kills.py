"""Send SIGKILL at random times; check that no published update is lost and the store is intact.

python bench/kills.py --kills 200
"""

import argparse
import random
import signal
import sqlite3
import time
from contextlib import closing

from spice_ros_testing.node_harness import create_temporary_harness
from std_msgs.msg import String
from tqdm import trange

from spice_ros import srv
from spice_ros.graph.scene_graph import SceneGraph
from spice_ros.graph.store import Store

OBJECT_NAMES = ["cup", "book", "lamp", "box", "plate", "towel", "bottle", "phone"]


def kill_under_load(harness, rng, duration_s):
    """Commit utterances and edits for `duration_s`, then kill the parser while commits continue."""
    publisher = harness.connect_publisher(String, "spice/text")
    for _ in range(10):
        sentence = "There is another {} on the {}.".format(*rng.sample(OBJECT_NAMES, 2))
        publisher.publish(String(data=sentence))
    client = harness.node.create_client(srv.Apply, "scene_graph/apply")
    harness.wait_until(client.service_is_ready, "the service")
    deadline_s = time.monotonic() + duration_s
    while time.monotonic() < deadline_s:
        client.call_async(srv.Apply.Request(text=f'#ADD_NODE(0, "tag {rng.randrange(10**6)}")'))
        time.sleep(rng.uniform(0, 0.01))
    harness.stop_parser(signal.SIGKILL)
    harness.node.destroy_client(client)


def read_verified_graph(harness):
    with closing(sqlite3.connect(f"file:{harness.store_path}?mode=ro", uri=True)) as connection:
        assert connection.execute("PRAGMA integrity_check").fetchone() == ("ok",)
    with Store(harness.store_path, read_only=True) as store:
        history = {update.revision: update.operations for update in store.history()}
        graph = store.graph
    for update in harness.updates:
        assert not update.operations or history.get(update.revision) == update.operations, update
    replayed = SceneGraph()
    replayed.apply(operation for operations in history.values() for operation in operations)
    assert replayed == graph
    return graph


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    options = parser.parse_args()
    rng = random.Random(0)
    graph = SceneGraph()
    with create_temporary_harness() as harness:
        for index in trange(options.kills, disable=None):
            if index % 5 == 4:  # Kill during startup and recovery from the previous kill.
                harness.parser_process = harness.start_process("parser", locate=False)
                time.sleep(rng.uniform(0, 2))
                harness.stop_parser(signal.SIGKILL)
            else:
                harness.start_parser(locate=False)
                assert harness.wait_for_graph() == graph
                kill_under_load(harness, rng, rng.uniform(0.05, 1.0))
            time.sleep(0.2)  # Let in-flight updates arrive.
            graph = read_verified_graph(harness)
        published_count = sum(bool(update.operations) for update in harness.updates)
    print(
        f"{options.kills} kills: all {published_count} published changes kept, no store corruption"
    )


if __name__ == "__main__":
    main()
