"""Tour five rooms over ROS topics, and report the fraction of goals within 1 m of the right pose.

python bench/goals.py

The sentences and the expected goals are model-labelled. The poses have localization noise.
"""

import argparse
import math
import random
import time

from geometry_msgs.msg import PoseStamped
from rclpy.qos import qos_profile_sensor_data
from spice_ros.srv import GetGoal
from spice_ros_testing.node_harness import create_temporary_harness
from std_msgs.msg import String

from spice_ros.navigation.geometry import build_planar_pose
from spice_ros.ros.conversions.messages import to_pose_message

TOLERANCE_M = 1.0
POSE_RATE_HZ = 20
POSE_NOISE_M = 0.03

# Each stop has the robot's position, what is said there, and the requests whose goal it is.
TOUR = [
    ((0, 0), ["This is the supply room."], ["the supply room", "Where is the supply room?"]),
    (
        (2, 1),
        ["Here is the blue cart.", "The gloves are in the second drawer of the cart."],
        ["blue cart", "gloves", "Where are the gloves?"],
    ),
    (
        (-1, 2),
        ["There's a shelf on your left.", "The bandages are on the shelf.", "Nice day, isn't it?"],
        ["the shelf", "Where can I find the bandages?"],
    ),
    ((9, 0), ["Now we're in the kitchen."], ["kitchen"]),
    (
        (11, 1),
        ["This is the fridge.", "The milk is in the fridge."],
        ["the refrigerator", "Where's the milk?"],
    ),
    (
        (9, -2),
        ["And this is the sink.", "There's a red mug in the sink."],
        ["the sink in the kitchen", "Where is the kitchen sink?"],
    ),
    ((18, 0), ["Welcome to the lab."], ["the lab"]),
    (
        (20, 1),
        ["Right here is a workbench.", "The microscope is on the workbench."],
        ["workbench", "Where is the microscope?", "the charger"],
    ),
    ((17, 2), ["The lab has a sink too, right here."], ["the sink in the lab"]),
    ((18, 10), ["This is room twelve."], ["room 12", "Where is room twelve?"]),
    (
        (20, 11),
        ["This is bed four.", "Anna's badge is on bed four."],
        ["bed 4", "Anna's badge", "Where is Anna's badge?"],
    ),
    ((6, 10), ["We are in the office now."], ["the office"]),
    (
        (4, 11),
        ["In front of you is the desk.", "The keys and the charger are on the desk."],
        ["the desk", "Have you seen the keys?", "red mug", "Where is the red mug?"],
    ),
    ((7, 12), ["Here's the printer."], ["printer"]),
    # A return with no announcement, and two moves that are reported from another room.
    ((7, 1), ["This is the toaster."], ["the toaster in the kitchen"]),
    ((13, 6), ["I moved the red mug to the desk.", "The charger is on the workbench now."], []),
]


def run_tour(harness):
    """Stream the robot's pose, and leave each stop once its sentences are processed."""
    rng, position = random.Random(0), TOUR[0][0]
    pose_publisher = harness.connect_publisher(PoseStamped, "pose", qos_profile_sensor_data)
    text_publisher = harness.connect_publisher(String, "spice/text")

    def publish_pose():
        x, y = (rng.gauss(coordinate, POSE_NOISE_M) for coordinate in position)
        stamp = harness.node.get_clock().now().to_msg()
        pose_publisher.publish(to_pose_message(build_planar_pose("map", (x, y, 0), 0), stamp))

    def count_utterances():
        values = harness.wait_for_diagnostics("utterances")
        return sum(int(values[key]) for key in ("parsed", "ignored", "failed"))

    harness.node.create_timer(1 / POSE_RATE_HZ, publish_pose)
    sent_count = 0
    for stop_position, sentences, _ in TOUR:
        position = stop_position
        time.sleep(0.5)
        for sentence in sentences:
            text_publisher.publish(String(data=sentence))
        sent_count += len(sentences)
        harness.wait_until(lambda count=sent_count: count_utterances() >= count, "the utterances")


def main():
    argparse.ArgumentParser(description=__doc__).parse_args()
    requests = {text: position for position, _, texts in TOUR for text in texts}
    correct_count = refused_count = 0
    with create_temporary_harness() as harness:
        harness.start_parser(pose_topic="pose", locate=False)
        run_tour(harness)
        for text, expected in requests.items():
            response = harness.call_service(GetGoal, "scene_graph/get_goal", text=text)
            position = response.pose.pose.position
            if response.success and math.dist((position.x, position.y), expected) <= TOLERANCE_M:
                correct_count += 1
            else:
                refused_count += not response.success
                print(f"{'wrong' if response.success else 'refused'}: {text}: {response.message}")
    print(
        f"{correct_count / len(requests):.1%} of {len(requests)} goals within {TOLERANCE_M:g} m; "
        f"{refused_count} refused, {len(requests) - correct_count - refused_count} wrong"
    )


if __name__ == "__main__":
    main()
