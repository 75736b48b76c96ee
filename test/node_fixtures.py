"""Fixtures for tests of the running node. List this module in `pytest_plugins`."""

import pytest
from spice_ros_testing.node_harness import NodeHarness, restrict_discovery_to_localhost
from std_srvs.srv import Trigger

restrict_discovery_to_localhost()


@pytest.fixture
def harness(tmp_path):
    """A harness in a new namespace, with no parser started."""
    with NodeHarness(tmp_path) as harness:
        yield harness


@pytest.fixture(scope="session")
def shared_parser_node(tmp_path_factory):
    with NodeHarness(tmp_path_factory.mktemp("node")) as harness:
        harness.start_parser(locate=False, allow_erase=True)
        yield harness


@pytest.fixture
def parser_node(shared_parser_node):
    """The harness of the session's shared parser, with an empty graph and no updates."""
    harness = shared_parser_node
    update_count = len(harness.updates)
    assert harness.call_service(Trigger, "scene_graph/clear").success
    harness.wait_until(lambda: len(harness.updates) > update_count, "the clear update")
    assert len(harness.wait_for_graph()) == 0
    for messages in (harness.updates, harness.answers, harness.spoken_texts):
        messages.clear()
    return harness
