"""Replay a dialogue's labels, to get the graph, dialogue state and claims of each turn."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from spice_ros.datasets.dialogues import Dialogue, Turn
from spice_ros.datasets.graph_diff import convert_graph_diff_to_claims
from spice_ros.errors import SpiceError
from spice_ros.graph.scene_graph import SceneGraph
from spice_ros.parser.context_selection import DialogueState, assign_references, select_context
from spice_ros.parser.notation import (
    RESERVED_NAMES,
    Claim,
    NodeReference,
    format_program,
    parse_program,
)
from spice_ros.parser.resolution import resolve_claims


@dataclass(frozen=True)
class ReplayStep:
    """A labeled turn, with the graph and the dialogue state before it."""

    turn: Turn
    graph: SceneGraph
    dialogue_state: DialogueState
    claims: list[Claim]
    node_ids: dict[NodeReference, int]


def replay_dialogue(dialogue: Dialogue) -> Iterator[ReplayStep]:
    graph, state = dialogue.context, DialogueState()
    for number, turn in enumerate(dialogue.turns, 1):
        announced_room_id = None
        try:
            if turn.program is not None:
                claims, after = parse_program(turn.program), graph.copy()
                resolution = resolve_claims(
                    claims, assign_references(graph.nodes), graph, state.room_id
                )
                after.apply(resolution.operations)
                node_ids, announced_room_id = resolution.node_ids, resolution.announced_room_id
                if turn.graph is not None and _strip_properties(turn.graph) != _strip_properties(
                    after
                ):
                    raise SpiceError("`program` does not produce `graph`")
            elif turn.graph is not None:
                after = turn.graph
                claims, node_ids = convert_graph_diff_to_claims(graph, after, turn.text or "")
            else:
                raise SpiceError("the turn has no `graph` or `program`")
            parse_program(format_program(claims))  # Raises if the notation cannot express a term.
        except SpiceError as error:
            raise SpiceError(f"{dialogue.origin or dialogue.id}: turn {number}: {error}") from None
        yield ReplayStep(turn, graph, state, claims, node_ids)
        mentioned_ids = [node_id for node_id in node_ids.values() if node_id in after]
        focus_ids = mentioned_ids or select_context(graph, state, turn.text or "").named_ids
        graph, state = after, state.add_mentions(focus_ids, 0.0)
        if announced_room_id is not None:
            state = replace(state, room_id=announced_room_id)


def fill_reference_graphs(dialogue: Dialogue) -> Dialogue:
    """Return `dialogue` with each turn's `graph` computed from its `program`."""
    if all(turn.program is None or turn.graph is not None for turn in dialogue.turns):
        return dialogue
    # A step has the graph before its turn, so append an empty turn to get the final graph.
    _, *steps = replay_dialogue(replace(dialogue, turns=(*dialogue.turns, Turn("", program=""))))
    turns = (replace(t, graph=step.graph) for t, step in zip(dialogue.turns, steps, strict=True))
    return replace(dialogue, turns=tuple(turns))


def parse_claims(dialogue: Dialogue) -> list[Claim]:
    return [claim for turn in dialogue.turns for claim in parse_program(turn.program or "")]


def collect_node_names(dialogues: Iterable[Dialogue]) -> set[str]:
    claims = (claim for dialogue in dialogues for claim in parse_claims(dialogue))
    return {reference.name for claim in claims for reference in claim.references} - {
        *RESERVED_NAMES
    }


def _strip_properties(graph: SceneGraph) -> object:
    """Return the facts that a dialogue file labels, for comparison."""
    return [(node.id, node.name, node.attributes) for node in graph.nodes], graph.edges
