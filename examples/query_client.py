"""Query the running parser node: python examples/query_client.py "red things"."""

import sys

import rclpy
from spice_ros.srv import Query

rclpy.init()
node = rclpy.create_node("query_client")
client = node.create_client(Query, "scene_graph/query")
if not client.wait_for_service(timeout_sec=30.0):
    sys.exit("the parser node is not running")
future = client.call_async(Query.Request(text=sys.argv[1]))
rclpy.spin_until_future_complete(node, future)
if not future.result().success:
    sys.exit(future.result().message)
for match in future.result().matches:
    places = (f"{place.predicate} {place.node.name}" for place in match.places)
    print(", ".join([match.node.name, *places]))
    for evidence in match.evidence:
        origin = evidence.transcript or evidence.cause
        print(f"  {evidence.fact}: revision {evidence.revision}, {origin}")
