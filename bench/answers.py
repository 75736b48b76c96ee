"""Measure the CPU time to match and word each kind of answer in a large graph.

python bench/answers.py [--nodes N] [--repeats N]

Ten object names, five furniture names and five room names are shared by all the nodes.
"""

import argparse
import random
import statistics
import time
from collections.abc import Callable
from functools import partial

from spice_ros.answering import answer_question
from spice_ros.graph import operations as ops
from spice_ros.graph.search import find_best_node
from spice_ros.graph.store import Store
from spice_ros.graph.update import Update
from spice_ros.parser.notation import parse_program, split_questions

ROOMS = ("kitchen", "office", "lab", "workshop", "hall")
FURNITURE = ("table", "shelf", "desk", "cabinet", "cart")
OBJECTS = ("coffee mug", "cup", "book", "laptop", "box", "bottle", "wrench", "keys", "pen", "lamp")
PERSONS = ("anna", "tom", "priya", "dr osei", "kofi")
COLORS = ("red", "blue", "green", "white", "black", "dark grey")
QUESTIONS = (
    "where: mug",
    "where: laptop = blue > in: lab",
    "where: keys ; anna > have: keys",
    "where: spanner",
    "where: elephant",
    "where: here",
    "home: wrench",
    "before: book",
    "list: thing > in: kitchen",
    "list: thing > on: table",
    "list: thing = red",
    "list: person > hold: keys",
    "list: thing > in: drawer ; cart = blue > have: drawer",
    "count: cups",
    "count: bottles > in: office",
    "count: thing ; tom > hold: thing",
    "whether: mug > in: kitchen",
    "whether: lamp = broken",
    "whether: pen > under: desk",
    "color: cart",
    "describe: cabinet",
    "when: box",
)
GOAL_PHRASES = ("the red mug", "anna's keys", "the laptop on the desk in the office")
TARGET_MS = 10


def populate_store(store: Store, node_count: int) -> None:
    """Add rooms of 50 nodes: furniture with drawers, objects, and a person in every fifth room."""
    rng = random.Random(0)
    operations: list[ops.Operation] = []
    room_id = holder_id = 0
    for node_id in range(1, node_count + 1):
        attributes, edges = (rng.choice(COLORS),), []
        if node_id % 50 == 1:
            name, attributes, room_id = rng.choice(ROOMS), (), node_id
        elif node_id % 10 == 2:
            name, edges, holder_id = rng.choice(FURNITURE), [(node_id, "in", room_id)], node_id
        elif node_id % 50 == 7:
            name, edges = "drawer", [(holder_id, "have", node_id)]
        elif node_id % 50 == 8:
            name, edges = rng.choice(OBJECTS), [(node_id, "in", node_id - 1)]
        elif node_id % 250 == 19:
            name, attributes, edges = rng.choice(PERSONS), (), [(node_id, "in", room_id)]
        elif node_id % 250 == 20:
            name, edges = "keys", [(node_id - 1, verb, node_id) for verb in ("hold", "have")]
        else:
            name, edges = rng.choice(OBJECTS), [(node_id, "on", holder_id)]
        operations += [ops.AddNode(node_id, name, attributes), *(ops.AddEdge(*e) for e in edges)]
    store.commit(Update("import", tuple(operations)))


def move_book(store: Store) -> int:
    """Give the newest book a history of 20 moves, and return its ID."""
    graph = store.graph
    book_id = max(graph.index.by_head_word["book"])
    for table_id in sorted(graph.index.by_head_word["table"])[:20]:
        removals = [ops.RemoveEdge(*edge) for edge in graph.edges_from(book_id)]
        store.commit(Update("speech", (*removals, ops.AddEdge(book_id, "on", table_id)), "Moved."))
    return book_id


def measure_median_ms(action: Callable[[], object], repeat_count: int) -> float:
    durations_s = []
    for _ in range(repeat_count):
        start_s = time.process_time()
        action()
        durations_s.append(time.process_time() - start_s)
    return 1000 * statistics.median(durations_s)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=100_000)
    parser.add_argument("--repeats", type=int, default=9)
    options = parser.parse_args()
    with Store() as store:
        populate_store(store, options.nodes)
        book_id = move_book(store)
        recent_ids, room_id = [book_id, 3, 4], 1
        actions: dict[str, Callable[[], object]] = {}
        for program in QUESTIONS:
            (question,) = split_questions(parse_program(f"? {program}"))[1]
            pinned_ids = {question.pattern[0].subject: book_id} if question.kind == "before" else {}
            actions[program] = partial(
                answer_question,
                store,
                question,
                program,
                pinned_ids=pinned_ids,
                recent_ids=recent_ids,
                room_id=room_id,
            )
        for phrase in GOAL_PHRASES:
            action = partial(find_best_node, store.graph, phrase, recent_ids, room_id)
            actions[f"goal: {phrase}"] = action
        times_ms = {name: measure_median_ms(act, options.repeats) for name, act in actions.items()}
    for name, time_ms in times_ms.items():
        print(f"{time_ms:7.2f} ms  {name}")
    print(
        f"{options.nodes} nodes: median {statistics.median(times_ms.values()):.2f} ms, "
        f"slowest {max(times_ms.values()):.2f} ms (target: {TARGET_MS})"
    )


if __name__ == "__main__":
    main()
