"""The running node with `intent:=true`."""

import pytest

pytest.importorskip("spice_ros.msg", reason="needs the built package: run `make test`")

from std_msgs.msg import String

from spice_ros import msg, srv
from spice_ros.ros.utils import qos

pytest_plugins = ["node_fixtures"]


def test_intent_feature_tracks_actions_and_resolves_instruction_to_nodes(harness):
    intentions, instructions = [], []
    subscribe = harness.node.create_subscription
    subscribe(msg.Instruction, "spice/instruction", instructions.append, qos.EVENTS)
    harness.start_parser(intent=True, intent_models="robot,alfred", locate=False)
    subscribe(msg.Intention, "spice/intention", intentions.append, qos.LATCHED)
    assert harness.wait_until(lambda: intentions, "the first intention")[0].next_steps
    text = '#ADD_NODE(0, "fridge")\n#ADD_NODE(1, "apple")'
    assert harness.call_service(srv.Apply, "scene_graph/apply", text=text).success

    action_publisher = harness.connect_publisher(String, "spice/actions")
    for action in ("MoveAhead_25", "not ( one", '{"action": "PickupObject", "object": "Apple"}'):
        action_publisher.publish(String(data=action))
    harness.wait_until(lambda: len(intentions[-1].tree) == 5, "the tree after two actions")
    intention = intentions[-1]
    assert list(intention.parents) == [-1, 0, 1, 0, 3]
    assert ("object", "apple") in [(role.name, role.filler) for role in intention.goals[0].roles]
    assert intention.next_steps[0].action == "GotoLocation"
    assert "dropped an action" in harness.read_log()

    harness.tell("What time is it?")
    assert not harness.tell("Now put it in the fridge.").update.operations
    [instruction] = harness.wait_until(lambda: instructions, "the instruction")
    node_ids = {node.name: node.id for node in harness.wait_for_graph().nodes}
    assert instruction.frame.action == "PutObject" and 0 < instruction.frame.probability <= 1
    assert [(role.name, role.node_id) for role in instruction.frame.roles] == [
        ("object", node_ids["apple"]),
        ("receptacle", node_ids["fridge"]),
    ]

    harness.tell("Bring me the apple.")
    harness.wait_until(lambda: len(instructions) == 2, "the request")
    request = instructions[1]
    assert (request.domain, request.frame.action) == ("robot", "BringObject")
    assert [role.node_id for role in request.frame.roles] == [node_ids["apple"]]


def test_missing_intent_model_is_reported(harness):
    parameters = {"intent": True, "intent_models": "missing.npz", "locate": False}
    assert harness.start_process("parser", **parameters).wait() == 1
    assert "missing.npz" in harness.read_log() and "Traceback" not in harness.read_log()
