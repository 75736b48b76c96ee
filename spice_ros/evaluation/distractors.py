"""Generate the unrelated nodes of `--crowd`, to measure accuracy in a large graph."""

import random
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import count, cycle, islice

from spice_ros.datasets.dialogue_replay import collect_node_names, replay_dialogue
from spice_ros.datasets.dialogues import Dialogue
from spice_ros.datasets.script_reader import SCRIPTS_DIRECTORY, read_scripts
from spice_ros.errors import SpiceError
from spice_ros.graph.containment import is_room
from spice_ros.graph.morphology import get_head_word, stem_word
from spice_ros.graph.operations import AddEdge, AddNode, Operation, SetProperty
from spice_ros.graph.places import is_person
from spice_ros.graph.scene_graph import Node, SceneGraph

MAX_DISTRACTORS = 100_000
MAX_ROOMS = 10_000
FURNITURE_PER_ROOM = 4
_SAME_NAME_COUNTS = (1, 3, 2, 1, 4)  # Distractors for each name in the dialogue, cyclically.
_FIRST_ROOM_NUMBER = 501
_ATTRIBUTES = ("red", "blue", "white", "black", "small", "large", "old", "wooden", "empty", "open")
_PREDICATES = ("on", "in", "next to", "under")
_ROOM_NOUNS = ("room", "office", "lab", "ward", "storeroom")
_FURNITURE = ("shelf", "table", "desk", "counter", "bench", "cabinet", "trolley", "rack")


def check_crowd_size(node_count: int, room_count: int) -> None:
    """Raise `SpiceError` unless the values of `--crowd` and `--crowd-rooms` are valid."""
    if node_count > MAX_DISTRACTORS:
        raise SpiceError(f"--crowd must be at most {MAX_DISTRACTORS}, got {node_count}")
    if room_count and not node_count:
        raise SpiceError("--crowd-rooms needs --crowd N")
    if room_count > MAX_ROOMS:
        raise SpiceError(f"--crowd-rooms must be at most {MAX_ROOMS}, got {room_count}")


def build_distractors(dialogue: Dialogue, node_count: int, room_count: int = 0) -> SceneGraph:
    """Build a graph of distractors, with ids above all those of `dialogue`.

    Args:
        dialogue: Its words are excluded as head words of the names from the training scripts.
        node_count: The number of objects. Rooms and furniture are additional.
        room_count: If 0, the objects are linked in pairs. Otherwise they are on furniture in this
            many rooms, and 1 to 4 of them have the name of each object in `dialogue`.

    Returns:
        The graph, which depends only on the arguments.

    Raises:
        SpiceError: `node_count` or `room_count` is out of range.
    """
    check_crowd_size(node_count, room_count)
    distractors = SceneGraph()
    if not node_count:
        return distractors
    graphs = [dialogue.context, *(turn.graph for turn in dialogue.turns if turn.graph)]
    texts = [turn.text or "" for turn in dialogue.turns]
    texts += [node.name for graph in graphs for node in graph.nodes]
    used_stems = {stem_word(word) for word in re.findall(r"\w+", " ".join(texts).lower())}
    unused_names = [name for name in _load_script_names() if get_head_word(name) not in used_stems]
    names: list[str] = []
    if room_count:
        unused_names = [name for name in unused_names if not is_room(Node(0, name))]
        repeats = zip(_collect_object_names(dialogue, graphs), cycle(_SAME_NAME_COUNTS))
        names = [name for name, repeat_count in repeats for _ in range(repeat_count)][:node_count]
    rng, first_id = random.Random(0), max(graph.next_id for graph in graphs)
    names += rng.choices(unused_names, k=node_count - len(names))
    rng.shuffle(names)
    ids = range(first_id, first_id + node_count)
    attributes = rng.choices(_ATTRIBUTES, k=node_count)
    distractors.apply(AddNode(i, n, (a,)) for i, n, a in zip(ids, names, attributes, strict=True))
    if room_count:
        numbers = (number for number in count(_FIRST_ROOM_NUMBER) if str(number) not in used_stems)
        distractors.apply(_generate_rooms(list(islice(numbers, room_count)), ids, rng))
    else:
        distractors.apply(AddEdge(i, rng.choice(_PREDICATES), i - 1) for i in ids[1::2])
    return distractors


def _generate_rooms(
    room_numbers: Sequence[int], object_ids: range, rng: random.Random
) -> Iterator[Operation]:
    """Yield the operations that add furnished rooms and put each object on some furniture."""
    new_ids, furniture_ids = count(object_ids.stop), []
    for number, noun in zip(room_numbers, cycle(_ROOM_NOUNS)):
        room_id = next(new_ids)
        yield from (AddNode(room_id, f"{noun} {number}"), SetProperty(room_id, "is_room", True))
        for name in rng.sample(_FURNITURE, FURNITURE_PER_ROOM):
            furniture_ids.append(node_id := next(new_ids))
            yield from (AddNode(node_id, name), AddEdge(node_id, "in", room_id))
    yield from (AddEdge(node_id, "on", rng.choice(furniture_ids)) for node_id in object_ids)


def _collect_object_names(dialogue: Dialogue, graphs: Sequence[SceneGraph]) -> list[str]:
    """Exclude rooms and people: to reuse a known node of such a name would be correct."""
    room_ids = set()
    with suppress(SpiceError):  # The replay stops at a turn with no label.
        for step in replay_dialogue(dialogue):
            room_ids.add(step.dialogue_state.room_id)
    nodes = [(graph, node) for graph in graphs for node in graph.nodes]
    excluded = {n.name for g, n in nodes if n.id in room_ids or is_room(n) or is_person(g, n.id)}
    return list(dict.fromkeys(node.name for _, node in nodes if node.name not in excluded))


@cache
def _load_script_names() -> list[str]:
    return sorted(collect_node_names(read_scripts(SCRIPTS_DIRECTORY)))
