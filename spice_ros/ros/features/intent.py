"""The `intent` feature: plan recognition from actions, and instructions from utterances."""

import logging
import threading
import time
from collections.abc import Iterable, Mapping

from std_msgs.msg import Header, String

from spice_ros import msg
from spice_ros.errors import SpiceError
from spice_ros.graph.scene_graph import Node
from spice_ros.graph.update import Update
from spice_ros.inputs.frame_buffer import CameraFrame
from spice_ros.intent.domain import load_domain
from spice_ros.intent.intent_tracker import Intention, IntentTracker
from spice_ros.intent.plan_recognition.parse_trees import IntentionTree
from spice_ros.intent.requests.linking import find_phrase_node
from spice_ros.intent.semantic_frames import MAX_LINE_CHARACTERS, SemanticFrame, parse_frame
from spice_ros.parser.context_selection import COREFERENCE_TIMEOUT_S
from spice_ros.ros.diagnostics.monitors import LogThrottle
from spice_ros.ros.session import Session
from spice_ros.ros.utils import qos
from spice_ros.settings import Settings

_logger = logging.getLogger(__name__)


class IntentFeature:
    """Publish intentions and instructions. The tracker's state persists until cleanup."""

    def __init__(self, settings: Settings) -> None:
        sources = filter(None, map(str.strip, settings.intent_models.split(",")))
        self._tracker = IntentTracker([load_domain(source) for source in sources])
        # The executor and the inference worker share the tracker. Acquire it before `store.lock`.
        self._lock = threading.Lock()
        self._throttle = LogThrottle()

    def attach(self, session: Session) -> None:
        entities = session.entities
        self._pipeline, self._clock = session.pipeline, entities.node.get_clock()
        self._intentions = entities.create_publisher(msg.Intention, "spice/intention", qos.LATCHED)
        self._instructions = entities.create_publisher(
            msg.Instruction, "spice/instruction", qos.EVENTS
        )
        entities.create_subscription(String, "spice/actions", self._on_action, qos.EVENTS)
        session.worker.utterance_callbacks.append(self._on_utterance)
        self._publish_intention(self._tracker.get_intention())

    def _on_action(self, message: String) -> None:
        try:
            with self._lock:
                intention = self._tracker.observe_action(parse_frame(message.data))
        except SpiceError as error:
            if self._throttle.should_log(str(error)):
                _logger.warning("dropped an action: %s", error)
        else:
            self._publish_intention(intention)

    def _on_utterance(self, update: Update, _frame: CameraFrame | None) -> None:
        """Interpret an utterance that changed nothing and is short enough to be an instruction."""
        is_statement = update.operations or update.clarification
        if is_statement or len(update.transcript) > MAX_LINE_CHARACTERS:
            return
        with self._pipeline.store.transaction() as graph:
            nodes = [graph[node_id] for node_id in graph.ids]  # `graph.nodes` would also sort.
        recent_ids = self._pipeline.dialogue_state.recent_ids
        with self._lock:
            result = self._tracker.interpret_utterance(
                update.transcript, nodes, recent_ids, self._find_node
            )
        if result:
            frame = _to_frame_message(result.frame, result.probability, result.nodes)
            message = msg.Instruction(transcript=result.text, domain=result.domain, frame=frame)
            message.header.stamp = self._clock.now().to_msg()
            self._instructions.publish(message)

    def _find_node(self, phrase: str) -> Node | None:
        state = self._pipeline.dialogue_state
        has_focus = time.monotonic() - state.focus_time_s <= COREFERENCE_TIMEOUT_S
        focus_ids = state.focus_ids if has_focus else ()
        with self._pipeline.store.transaction() as graph:
            return find_phrase_node(graph, phrase, state.recent_ids, focus_ids, state.room_id)

    def _publish_intention(self, intention: Intention) -> None:
        header = Header(stamp=self._clock.now().to_msg())
        self._intentions.publish(_to_intention_message(intention, header))


def _to_intention_message(intention: Intention, header: Header) -> msg.Intention:
    frames: list[msg.IntentFrame] = []
    parents: list[int] = []

    def append_preorder(trees: Iterable[IntentionTree], parent: int, probability: float) -> None:
        for tree in trees:
            frames.append(_to_frame_message(tree.frame, probability))
            parents.append(parent)
            append_preorder(tree.steps, len(frames) - 1, probability)

    for roots, probability in intention.trees[:1]:
        append_preorder(roots, -1, probability)
    return msg.Intention(
        header=header,
        domain=intention.domain,
        domain_probability=intention.domain_probability,
        expected=intention.expected,
        finished=intention.finished,
        goals=[_to_frame_message(*goal) for goal in intention.goals],
        tree=frames,
        parents=parents,
        next_steps=[_to_frame_message(*step) for step in intention.next_steps],
        next_actions=[_to_frame_message(*action) for action in intention.next_actions],
    )


def _to_frame_message(
    frame: SemanticFrame, probability: float, node_ids: Mapping[str, int] = {}
) -> msg.IntentFrame:
    roles = [
        msg.IntentRole(name=role, filler=filler, node_id=node_ids.get(role, 0))
        for role, filler in frame.roles
    ]
    return msg.IntentFrame(action=frame.action, roles=roles, probability=probability)
