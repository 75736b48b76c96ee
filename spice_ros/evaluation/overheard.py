"""Evaluation of overheard lines: each follows a fact, and must leave the graph unchanged."""

from functools import cache

from spice_ros.datasets.dialogue_replay import replay_dialogue
from spice_ros.datasets.dialogues import Dialogue, Turn
from spice_ros.graph.facts import Fact, get_held_id
from spice_ros.graph.operations import AddEdge
from spice_ros.graph.scene_graph import SceneGraph
from spice_ros.graph.update import Update
from spice_ros.parser.context_selection import DialogueState
from spice_ros.pipeline.write_policy import is_destructive

# (current room or "", program of the preceding fact). Changing this list changes the scores.
PRECEDING_FACTS = (
    ("", "cup = red > on: table"),
    ("kitchen", "kettle > on: stove ; stove > at: here"),
    ("", "gloves > in: drawer = second ; cart = blue > have: drawer"),
    ("supply room", "masks > on: shelf = top ; shelf > at: here"),
    ("", "keys > on: hook"),
    ("office", "laptop = silver > on: desk ; desk > at: here"),
    ("", "tom > in: lounge"),
    ("garage", "car = white > at: here"),
    ("", "door = open"),
    ("ward", "anna > have: badge ; badge > on: bed 4 ; bed 4 > at: here"),
    ("", "books = 3 > on: shelf"),
    ("living room", "dog = brown > on: sofa ; sofa > at: here"),
    ("", "box = large > under: bench"),
    ("lab", "bottles = 6 = empty > in: fridge ; fridge > at: here"),
    ("", "maria > hold: phone"),
    ("workshop", "drill > in: toolbox = green ; toolbox > at: here"),
    ("", "scissors > belong in: cupboard"),
    ("room 204", "television > on: wall ; wall > at: here"),
    ("", "plant > next to: window"),
    ("hall", "coats > on: rack ; rack > at: here"),
)


@cache
def build_initial_states() -> list[tuple[SceneGraph, DialogueState]]:
    """Return the graph and the dialogue state after each of `PRECEDING_FACTS`."""
    states = []
    for room, fact in PRECEDING_FACTS:
        programs = (f"here > in: {room}" if room else "", fact, "")
        *_, step = replay_dialogue(Dialogue(fact, turns=tuple(Turn(program=p) for p in programs)))
        states.append((step.graph, step.dialogue_state))
    return states


def is_destructive_update(update: Update, before: SceneGraph) -> bool:
    """Return whether `update` removes or renames anything, or gives a known node a new holder."""
    edges = (operation for operation in update.operations if isinstance(operation, AddEdge))
    held_ids = {get_held_id(Fact(e.source, "edge", e.predicate, e.target)) for e in edges}
    return (
        update.cause == "undo"
        or is_destructive(update.operations, before)
        or bool(held_ids & before.ids)
    )
