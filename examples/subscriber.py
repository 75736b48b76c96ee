"""Print the scene graph whenever it changes."""

import rclpy
from rclpy.executors import ExternalShutdownException
from rclpy.qos import DurabilityPolicy, QoSProfile
from spice_ros.msg import SceneGraph


def print_graph(graph: SceneGraph) -> None:
    names = {node.id: " ".join([*node.attributes, node.name]) for node in graph.nodes}
    print(f"revision {graph.revision}: {', '.join(names.values())}", flush=True)
    for edge in graph.edges:
        print(f"  {names[edge.source]} {edge.predicate} {names[edge.target]}", flush=True)


rclpy.init()
node = rclpy.create_node("graph_printer")
# Transient-local durability delivers the current graph to a late subscriber.
latched_qos = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
node.create_subscription(SceneGraph, "scene_graph", print_graph, latched_qos)
try:
    rclpy.spin(node)
except (KeyboardInterrupt, ExternalShutdownException):
    node.destroy_node()
