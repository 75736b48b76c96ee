"""Drive to a thing with Nav2: python examples/navigate_to.py "where are the gloves?"."""

import sys

import rclpy
from action_msgs.msg import GoalStatus
from nav2_msgs.action import NavigateToPose
from rclpy.action import ActionClient
from rclpy.signals import SignalHandlerOptions
from spice_ros.srv import GetGoal

TIMEOUT_S = 30.0


def wait_for_result(future, timeout_s=TIMEOUT_S):
    rclpy.spin_until_future_complete(node, future, timeout_sec=timeout_s)
    if not future.done():
        sys.exit(f"no response within {timeout_s} s")
    return future.result()


if len(sys.argv) < 2:
    sys.exit(__doc__)
# rclpy's SIGINT handler would shut down the context before the goal can be canceled.
rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
node = rclpy.create_node("navigate_to")
goal_client = node.create_client(GetGoal, "scene_graph/get_goal")
navigation_client = ActionClient(node, NavigateToPose, "navigate_to_pose")
if not goal_client.wait_for_service(timeout_sec=TIMEOUT_S):
    sys.exit("the parser node is not running")
response = wait_for_result(goal_client.call_async(GetGoal.Request(text=sys.argv[1])))
if not response.success:
    sys.exit(response.message)
print(f"goal: {response.message}", flush=True)

if not navigation_client.wait_for_server(timeout_sec=TIMEOUT_S):
    sys.exit("Nav2 is not running: there is no navigate_to_pose action server")
handle = wait_for_result(navigation_client.send_goal_async(NavigateToPose.Goal(pose=response.pose)))
if not handle.accepted:
    sys.exit("Nav2 rejected the goal")
result_future = handle.get_result_async()
try:
    while not result_future.done():  # Python handles SIGINT only between calls.
        rclpy.spin_once(node, timeout_sec=0.1)
except KeyboardInterrupt:
    wait_for_result(handle.cancel_goal_async())
    sys.exit("canceled")
if (status := result_future.result().status) != GoalStatus.STATUS_SUCCEEDED:
    reason = getattr(result_future.result().result, "error_msg", "")  # Humble has no such field.
    sys.exit(f"navigation failed with status {status} {reason}")
print("arrived")
