"""`make demo`: show the parser node two rooms by speech, then ask it where a thing is.

Speech is synthesized and streamed over ROS topics, with the robot's pose. The exit code is 1 if a
step gives the wrong result.
"""

import random
import textwrap

import numpy as np
from geometry_msgs.msg import PoseStamped
from spice_ros_testing.node_harness import NodeHarness, create_temporary_harness

from spice_ros import srv
from spice_ros.datasets.speech_synthesis import SpeechSynthesizer
from spice_ros.graph.formatting import format_graph, format_update
from spice_ros.graph.places import find_place_chain
from spice_ros.graph.scene_graph import SceneGraph
from spice_ros.navigation.geometry import build_planar_pose
from spice_ros.ros.conversions.messages import to_pose_message
from spice_ros.speech import SAMPLE_RATE

# The robot's x and y in the map frame, in meters.
KITCHEN_XY, TABLE_XY, OFFICE_XY, DESK_XY = (1.0, 1.0), (2.5, 1.0), (12.0, 4.0), (13.5, 5.0)
POSE_PERIOD_S = 0.05


class Tour:
    """A simulated robot and speaker."""

    def __init__(self, harness: NodeHarness) -> None:
        self._harness = harness
        import onnxruntime  # After spice_ros, which disables its telemetry.

        onnxruntime.set_seed(0)  # Seeds Piper's sampling noise.
        self._synthesizer = SpeechSynthesizer(["en_US-john-medium"])
        self._position = (0.0, 0.0, 0.0)
        self._utterance_count = 0
        self._pose_publisher = harness.connect_publisher(PoseStamped, "pose")
        harness.node.create_timer(POSE_PERIOD_S, self._publish_pose)

    def drive_to(self, xy: tuple[float, float]) -> None:
        print(f"\nThe robot drives to {xy}.")
        self._position = (*xy, 0.0)

    def say_sentence(self, sentence: str) -> SceneGraph:
        """Stream `sentence`, print the resulting updates, and return the graph."""
        harness, update_count = self._harness, len(self._harness.updates)
        print(f'\nPerson: "{sentence}"', flush=True)
        speech = self._synthesizer.synthesize(sentence, random.Random(0))
        harness.stream_audio(np.pad(speech, (SAMPLE_RATE // 2, SAMPLE_RATE)))
        self._utterance_count += 1
        harness.wait_until(self._is_parser_done, f"the result of {sentence!r}")
        updates = "\n".join(map(format_update, harness.updates[update_count:]))
        print_topic("/scene_graph/updates", updates or "(nothing is published)")
        return harness.wait_for_graph()

    def _is_parser_done(self) -> bool:
        """Read the diagnostics, because small talk appears on no other topic."""
        values = self._harness.wait_for_diagnostics("utterances")
        count = sum(int(values[key]) for key in ("parsed", "ignored", "failed"))
        return count >= self._utterance_count

    def _publish_pose(self) -> None:
        stamp = self._harness.node.get_clock().now().to_msg()
        pose = build_planar_pose("map", self._position, 0.0)
        self._pose_publisher.publish(to_pose_message(pose, stamp))


def print_topic(topic: str, text: str) -> None:
    print(f"  {topic}\n{textwrap.indent(text, '    ')}", flush=True)


def check_result(description: str, actual: object, expected: object) -> None:
    if actual != expected:
        raise SystemExit(f"Demo failed: {description}: expected {expected!r}, got {actual!r}")


def check_places(graph: SceneGraph, name: str, *expected: str) -> None:
    chains = [
        tuple(place.node.name for place in find_place_chain(graph, node.id))
        for node in graph.nodes
        if node.name == name
    ]
    check_result(f"the places of the {name}", chains, [expected])


def run_demo(harness: NodeHarness) -> None:
    print("Starting the parser node. The first run downloads its base models.", flush=True)
    harness.start_parser(pose_topic="pose", image_topic="''")
    tour = Tour(harness)

    tour.drive_to(KITCHEN_XY)
    check_places(tour.say_sentence("This is the kitchen."), "kitchen")
    tour.drive_to(TABLE_XY)
    check_places(tour.say_sentence("There is a table over here."), "table", "kitchen")
    check_places(
        tour.say_sentence("There is a red bottle on the table."), "bottle", "table", "kitchen"
    )
    tour.drive_to(OFFICE_XY)
    check_places(tour.say_sentence("Now we are in the office."), "office")
    tour.drive_to(DESK_XY)
    check_places(tour.say_sentence("There is a desk over here."), "desk", "office")

    update_count = len(harness.updates)
    tour.say_sentence("I had a really lovely weekend with my family.")
    check_result("updates from small talk", harness.updates[update_count:], [])
    check_result("replies to the tour", harness.spoken_texts, [])

    graph = tour.say_sentence("I moved the bottle to the desk.")
    check_places(graph, "bottle", "desk", "office")
    print_topic("/scene_graph", format_graph(graph))

    tour.drive_to(KITCHEN_XY)
    question = "Where is the red bottle?"
    check_result("the graph after a question", tour.say_sentence(question), graph)
    answers = [(answer.kind, answer.values) for answer in harness.answers]
    print_topic("/spice/answer", "\n".join(f"{kind}: {values}" for kind, values in answers))
    print_topic("/spice/say", "\n".join(harness.spoken_texts))
    check_result("the answers", answers, [("where", ["desk", "office"])])
    check_result("the replies", harness.spoken_texts, [harness.answers[0].text])

    goal = harness.call_service(srv.GetGoal, "scene_graph/get_goal", text=question)
    check_result(f"get_goal's success ({goal.message})", goal.success, True)
    frame_id, position = goal.pose.header.frame_id, goal.pose.pose.position
    goal_xy = (round(position.x, 2), round(position.y, 2))
    print_topic("/scene_graph/get_goal", f"{goal_xy} in {frame_id}: {goal.message}")
    check_result("the goal", (frame_id, goal_xy), ("map", DESK_XY))
    print("\nEvery step gave the expected result.")


if __name__ == "__main__":
    with create_temporary_harness() as demo_harness:
        run_demo(demo_harness)
