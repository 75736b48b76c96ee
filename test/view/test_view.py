import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener
from xml.etree import ElementTree

import cv2
import numpy as np
import pytest
from graph_samples import KITCHEN, commit_kitchen, commit_program

import spice_ros
from spice_ros.errors import SpiceError
from spice_ros.graph import mend
from spice_ros.graph import operations as ops
from spice_ros.graph.store import Store
from spice_ros.view.feeds import LiveFeed, Snapshot, StoreFeed
from spice_ros.view.server import ViewerServer
from spice_ros.view.state import build_page_state

open_url = build_opener(ProxyHandler({})).open


@pytest.fixture
def store(tmp_path):
    with Store(tmp_path / "graph.db") as store:
        commit_kitchen(store)
        yield store


@pytest.fixture
def viewer(store):
    with Store(store.path, read_only=True) as reader, ViewerServer(StoreFeed(reader), 0) as viewer:
        threading.Thread(target=viewer.serve_forever, args=(0.01,)).start()
        yield viewer
        viewer.shutdown()


@contextmanager
def run_view_command(*arguments):
    """Run `spice view`, yield its URL, and assert that SIGINT gives exit code 0."""
    command = [sys.executable, "-m", "spice_ros.cli", "view", "--port", "0", *arguments]
    with subprocess.Popen(
        command,
        cwd=Path(spice_ros.__file__).parents[1],  # The checkout would shadow the built messages.
        stdout=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            yield process.stdout.readline().split()[1]
            process.send_signal(signal.SIGINT)
            assert process.wait(30) == 0
        finally:
            process.kill()


def get_labels(state, css_class):
    """Return the first label of each SVG node or edge that has `css_class`."""
    groups = ElementTree.fromstring(state["svg"]).findall(".//{*}g")
    return sorted(
        group.find("{*}text").text.strip()
        for group in groups
        if css_class in group.get("class").split()
    )


def test_view_command_serves_new_revisions(store):
    with run_view_command("--store", str(store.path)) as url:
        state = json.load(open_url(f"{url}state"))
        assert [entry["transcript"] for entry in state["timeline"]] == list(KITCHEN)
        assert (len(get_labels(state, "node")), len(get_labels(state, "edge"))) == (6, 6)
        assert open_url(f"{url}state?known={state['version']}").status == 204
        commit_program(store, "A cat.", '#ADD_NODE(7, "cat")')
        assert get_labels(json.load(open_url(f"{url}state?known={state['version']}")), "added") == [
            "cat"
        ]
        assert get_labels(json.load(open_url(f"{url}state?revision=1")), "node") == [
            "coffee mug",
            "sink",
        ]


def test_page_state_keeps_highlights_after_location_update(store):
    commit_program(store, "...", '#REMOVE_NODE(5) #ADD_ATTR(2, "full") #ADD_EDGE(6, "behind", 1)')
    commit_program(store, "", '#SET_LOCATION(1, {"box": [1, 2, 3, 4]})', "locate")
    state = build_page_state(StoreFeed(store))
    assert get_labels(state, "added") == ["behind"]
    assert get_labels(state, "changed") == ["sink"]
    assert get_labels(state, "removed") == ["apples", "beside", "sit on"]


def test_page_state_truncates_to_changed_and_newest_nodes(store, monkeypatch):
    monkeypatch.setattr("spice_ros.view.state.MAX_NODES", 40)
    mend.apply(store, [ops.AddNode(node, "box") for node in range(10, 90)])
    commit_program(store, "It is full.", '#ADD_ATTR(2, "full")')
    state = build_page_state(StoreFeed(store))
    assert get_labels(state, "node") == ["box"] * 39 + ["sink"]


@pytest.mark.parametrize("graph_first", [False, True])
def test_page_state_omits_erased_data(graph_first):
    store, live = Store(), LiveFeed("live")

    def publish(update):
        steps = [
            lambda: live.add_update(update),
            lambda: live.add_graph(store.revision, Snapshot.from_graph(store.graph)),
        ]
        for step in reversed(steps) if graph_first else steps:
            step()

    for transcript, program in KITCHEN.items():
        publish(commit_program(store, transcript, program))
    assert get_labels(build_page_state(live), "added") == ["beside", "mug", "on top of"]
    publish(mend.erase(store, 4))
    for feed in (live, StoreFeed(store)):
        for revision in (None, 4):
            assert "blue" not in json.dumps(build_page_state(feed, revision))


def test_server_binds_loopback_and_rejects_invalid_requests(viewer):
    assert viewer.server_address[0] == "127.0.0.1"
    assert "default-src 'self'" in open_url(viewer.url).headers["Content-Security-Policy"]
    for request, status in (
        (Request(f"{viewer.url}state", headers={"Host": "elsewhere.invalid"}), 403),
        (f"{viewer.url}../server.py", 404),
        (f"{viewer.url}state?revision=x", 400),
    ):
        with pytest.raises(HTTPError, match=str(status)):
            open_url(request)
    with pytest.raises(SpiceError, match="--port"):
        ViewerServer(viewer.feed, viewer.server_address[1])


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_page_escapes_user_text_in_browser(store, viewer, tmp_path):
    commit_program(store, "<img src=x> said", '#ADD_NODE(7, "<img src=y>")')
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking "
    flags += "disable-component-update disable-sync dump-dom virtual-time-budget=1000"
    if os.geteuid() == 0:
        flags += " no-sandbox"
    command = ["chromium", *(f"--{flag}" for flag in flags.split())]
    command += [f"--user-data-dir={tmp_path / 'profile'}", viewer.url]
    page = subprocess.check_output(command, text=True, timeout=120)
    assert "revision 5 · 7 nodes · 6 edges" in page
    assert "&lt;img src=x&gt; said" in page and "&lt;img src=y&gt;" in page
    assert "<img src=" not in page


def test_live_view_serves_published_messages(store):
    rclpy = pytest.importorskip("rclpy")
    msg = pytest.importorskip("spice_ros.msg")
    from sensor_msgs.msg import Image
    from std_msgs.msg import Header

    from spice_ros.ros.conversions import messages
    from spice_ros.ros.utils import qos

    def wait_until(condition):
        deadline = time.monotonic() + 60
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.1)

    context, namespace = rclpy.Context(), f"view_test_{os.getpid()}"
    rclpy.init(context=context)
    node = rclpy.create_node("source", namespace=namespace, context=context)
    graphs = node.create_publisher(msg.SceneGraph, "scene_graph", qos.LATCHED)
    updates = node.create_publisher(msg.SceneGraphUpdate, "scene_graph/updates", qos.EVENTS)
    frames = node.create_publisher(Image, "spice/annotated", qos.FRAMES_RELIABLE)
    graphs.publish(
        msg.SceneGraph(revision=4, nodes=list(map(messages.to_node_message, store.graph.nodes)))
    )
    update_message = messages.to_update_message(
        commit_program(store, "Hello.", ""), messages.to_time_message(0)
    )
    red_image = messages.to_image_message(
        np.full((48, 64, 3), (255, 0, 0), np.uint8), "rgb8", Header()
    )

    def publish_and_poll():
        updates.publish(update_message)
        frames.publish(Image(encoding="rgb8", height=9, width=9))  # Truncated, so it is dropped.
        frames.publish(red_image)
        state.update(json.load(open_url(f"{url}state")))
        return state["frame"] and state["timeline"] and state["node_count"]

    try:
        with run_view_command("--live", "--namespace", namespace) as url:
            state = {}
            wait_until(publish_and_poll)
            jpeg = np.frombuffer(open_url(f"{url}frame.jpg").read(), np.uint8)
    finally:
        node.destroy_node()
        rclpy.shutdown(context=context)
    assert (state["revision"], state["node_count"]) == (4, 6)
    assert state["timeline"][0]["transcript"] == "Hello."
    assert cv2.imdecode(jpeg, cv2.IMREAD_COLOR)[0, 0] == pytest.approx((0, 0, 255), abs=5)
