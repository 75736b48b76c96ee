"""Measure the store's latency with 10,000 nodes and a long history.

python bench/store.py [--nodes N] [--revisions N] [--folder DIRECTORY]
"""

import argparse
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from spice_ros.graph import operations as ops
from spice_ros.graph.mend import backup
from spice_ros.graph.query import query
from spice_ros.graph.store import Store
from spice_ros.graph.update import Update

ROOMS = ("kitchen", "office", "lab", "workshop", "hall")
FURNITURE = ("table", "shelf", "desk", "cabinet", "cart")
OBJECTS = (
    "coffee mug",
    "cup",
    "book",
    "laptop",
    "box",
    "bottle",
    "wrench",
    "keys",
    "plant",
    "lamp",
)
COLORS = ("red", "blue", "green", "white", "black", "dark grey")
QUERY_PHRASES = (
    "red things on the table",
    "mugs",
    "where is the blue laptop?",
    "things in the kitchen",
    "green bottles on the shelf in the lab",
    "things next to a plant",
    "things on something",
    "purple elephants",
)


def populate_store(store: Store, node_count: int) -> None:
    """Commit one update for each node. Rooms contain furniture, which supports objects."""
    rng = random.Random(0)
    room_id = furniture_id = 0
    while (node_id := store.graph.next_id) <= node_count:
        if node_id % 50 == 1:
            name, edges, room_id = rng.choice(ROOMS), [], node_id
        elif node_id % 10 == 2:
            name, edges, furniture_id = rng.choice(FURNITURE), [("in", room_id)], node_id
        else:
            name, edges = rng.choice(OBJECTS), [("on", furniture_id)]
            if node_id % 10 == 5:
                edges.append(("next to", node_id - 1))
        color = rng.choice(COLORS)
        operations: list[ops.Operation] = [ops.AddNode(node_id, name, (color,))]
        operations += [ops.AddEdge(node_id, predicate, target) for predicate, target in edges]
        store.commit(Update("speech", tuple(operations), f"There is a {color} {name}."))


def toggle_attribute(store: Store) -> None:
    is_set = "dusty" in store.graph[2].attributes
    operation_type = ops.RemoveAttribute if is_set else ops.AddAttribute
    store.commit(Update("speech", (operation_type(2, "dusty"),), "The dust on it has changed."))


def measure_median_ms(action: Callable[[], object], repeat_count: int) -> float:
    durations_s = []
    for _ in range(repeat_count):
        start_s = time.perf_counter()
        action()
        durations_s.append(time.perf_counter() - start_s)
    return 1000 * statistics.median(durations_s)


def report_latencies(store: Store) -> None:
    print(f"{len(store.graph)} nodes, {store.revision} revisions")
    commit_ms = measure_median_ms(partial(toggle_attribute, store), 100)
    print(f"  commit            {commit_ms:8.2f} ms")
    open_ms = measure_median_ms(lambda: Store(store.path, read_only=True).close(), 3)
    print(f"  open              {open_ms:8.2f} ms")
    command = [sys.executable, "-m", "spice_ros.cli", "graph", "show", "--store", str(store.path)]
    show_ms = measure_median_ms(partial(subprocess.check_output, command), 3)
    print(f"  spice graph show  {show_ms:8.2f} ms (target: 500)")
    query_ms = {
        phrase: measure_median_ms(partial(query, store, phrase), 30) for phrase in QUERY_PHRASES
    }
    slowest = max(query_ms, key=query_ms.__getitem__)
    print(f"  median query      {statistics.median(query_ms.values()):8.2f} ms")
    print(f'  slowest query     {query_ms[slowest]:8.2f} ms (target: 5): "{slowest}"')


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=10_000)
    parser.add_argument("--revisions", type=int, default=50_000)
    parser.add_argument("--folder", type=Path, help="a directory on the disk to measure")
    options = parser.parse_args()
    source_store = Store()  # In memory, to avoid an fsync for each revision.
    for node_count, revision_count in ((100, 100), (options.nodes, options.revisions)):
        populate_store(source_store, node_count)
        while source_store.revision < revision_count:
            toggle_attribute(source_store)
        with tempfile.TemporaryDirectory(dir=options.folder) as directory:
            backup(source_store, Path(directory, "graph.db"))
            with Store(Path(directory, "graph.db")) as store:
                report_latencies(store)


if __name__ == "__main__":
    main()
