"""The bond that Nav2's lifecycle manager expects from each node that it activates."""

from typing import Any

from spice_ros.ros.utils.entity_stack import EntityStack

_HEARTBEAT_PERIOD_S = 0.1  # The period of Nav2's own nodes.


def create_bond(entities: EntityStack) -> None:
    """Send heartbeats until `entities` is closed. Do nothing if bondpy is not installed.

    If no manager answers within bondpy's connect timeout (10 s), the heartbeats stop.
    """
    try:
        from bondpy.bondpy import Bond
    except ImportError:
        return
    node = entities.node

    # Every managed node's heartbeats share the topic, and each would wake the executor, so the
    # subscription exists only until the bond is formed or times out. The timeout fires on a bondpy
    # thread; the guard condition moves the destruction to the executor's.
    unsubscribe = node.create_guard_condition(lambda: node.destroy_subscription(bond.sub))
    entities.callback(node.destroy_guard_condition, unsubscribe)
    bond: Any = Bond(
        node, "bond", node.get_name(), on_broken=unsubscribe.trigger, on_formed=unsubscribe.trigger
    )
    bond.heartbeat_period = _HEARTBEAT_PERIOD_S
    # Like Nav2's nodes, never time out on the manager. bondpy's handler would also declare a
    # parameter, which the parser rejects.
    bond.heartbeat_timer.on_timeout = None
    bond.start()

    def destroy_bond() -> None:
        bond.set_broken_callback(None)
        bond.shutdown()
        bond.disconnect_timer.cancel()
        # shutdown() destroys the handles but leaves the entities in the node's lists.
        node.destroy_subscription(bond.sub)
        node.destroy_publisher(bond.pub)

    entities.callback(destroy_bond)
