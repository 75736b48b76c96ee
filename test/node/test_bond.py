"""The bond, with bondpy as the peer and the topic, id and timing of Nav2's lifecycle manager."""

import threading
import time
from contextlib import contextmanager

import pytest

pytest.importorskip("spice_ros.msg", reason="needs the built package: run `make test`")
pytest.importorskip("bondpy.bondpy", reason="needs ROS's bondpy package")

from bond.msg import Constants, Status
from bondpy.bondpy import Bond
from rclpy.duration import Duration

from spice_ros.ros.utils.bond import create_bond
from spice_ros.ros.utils.entity_stack import EntityStack

pytest_plugins = ["node_fixtures"]

MANAGER_TIMEOUT_S = 4.0


@contextmanager
def connect_manager(node, bond_id="parser"):
    bond = Bond(node, "bond", bond_id)
    bond.heartbeat_timeout, bond.heartbeat_period = MANAGER_TIMEOUT_S, 0.1
    bond.start()
    try:
        assert bond.wait_until_formed(Duration(seconds=MANAGER_TIMEOUT_S / 2))
        yield bond
    finally:
        node.destroy_subscription(bond.sub)
        bond.shutdown()
        node.destroy_publisher(bond.pub)


def test_bond_follows_lifecycle(harness):
    harness.parser_process = harness.start_process(
        "parser", autostart=False, locate=False, use_sim_time=True
    )
    assert harness.change_state("configure")
    for _ in range(3):
        assert harness.change_state("activate")
        with connect_manager(harness.node) as bond:
            assert not bond.is_broken()
            assert harness.change_state("deactivate")
            assert bond.wait_until_broken(Duration(seconds=1))

    assert harness.change_state("activate")
    with connect_manager(harness.node) as bond:
        assert not bond.wait_until_broken(Duration(seconds=MANAGER_TIMEOUT_S + 1))
        assert harness.send_text("The cup is on the table.").operations
        assert not bond.is_broken()
        assert harness.stop_parser() == 0
        assert bond.wait_until_broken(Duration(seconds=1))
    assert "Traceback" not in harness.read_log() and "ERROR" not in harness.read_log()


def test_bond_survives_manager_heartbeat_loss(harness):
    statuses = []
    harness.node.create_subscription(Status, "bond", statuses.append, 100)
    with EntityStack(harness.node) as entities:
        create_bond(entities)
        with connect_manager(harness.node, "harness") as bond:
            time.sleep(0.5)
            bond.is_shutdown = True  # Stops the heartbeats with no final message, as a crash does.
            bond.heartbeat_timer.on_timeout = None
            time.sleep(Constants.DEFAULT_HEARTBEAT_TIMEOUT + 1)
            statuses.clear()
            assert harness.wait_until(lambda: statuses, "a heartbeat", 2)[0].active
    assert not harness.node.has_parameter(Constants.DISABLE_HEARTBEAT_TIMEOUT_PARAM)


def test_bond_stops_heartbeats_without_manager(harness):
    statuses = []
    harness.node.create_subscription(Status, "bond", statuses.append, 100)
    subscription_count = len(list(harness.node.subscriptions))
    with EntityStack(harness.node) as entities:
        create_bond(entities)
        time.sleep(Constants.DEFAULT_CONNECT_TIMEOUT + 1)
        assert statuses and len(list(harness.node.subscriptions)) == subscription_count
        statuses.clear()
        time.sleep(0.5)
        assert not statuses


def test_create_bond_leaks_no_entities_or_threads(harness):
    def count_entities():
        entity_types = ("publishers", "subscriptions", "guards", "waitables")
        return [len(list(getattr(harness.node, entity_type))) for entity_type in entity_types]

    expected_counts, threads = count_entities(), set(threading.enumerate())
    for _ in range(20):
        with EntityStack(harness.node) as entities:
            create_bond(entities)
    assert count_entities() == expected_counts
    harness.wait_until(
        lambda: set(threading.enumerate()) <= threads, "the bonds' threads to end", 2
    )
