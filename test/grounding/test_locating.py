"""Visual grounding of photographs with the pretrained detector and a store."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pytest
import skimage.data
from image_samples import BLUE_CUP_BOX, RED_CUP_BOX, make_two_cups_image, matches_box

from spice_ros.graph.reading import operations_from_text
from spice_ros.graph.scene_graph import Node
from spice_ros.graph.store import Store
from spice_ros.graph.update import Update
from spice_ros.grounding.annotation import annotate_image, get_node_color
from spice_ros.grounding.box_assignment import BoxAssigner, Detection
from spice_ros.grounding.detector import Detector
from spice_ros.grounding.location_updates import CameraView, locate_mentioned_nodes

CUPS = make_two_cups_image()
ONE_CUP = np.ascontiguousarray(CUPS[:, :600])
CAT = skimage.data.chelsea()


class CachingDetector(Detector):
    """Caches the forward pass over each image across tests."""

    def __init__(self):
        self.proposal_cache = {}
        super().__init__()

    def propose_boxes(self, image):
        if (key := image.tobytes()) not in self.proposal_cache:
            self.proposal_cache[key] = super().propose_boxes(image)
        return self.proposal_cache[key]


@pytest.fixture(scope="module")
def detector():
    return CachingDetector()


@pytest.fixture
def store():
    with Store() as store:
        yield store


def commit_operations(store, operations, *mentioned):
    operations = tuple(operations_from_text(operations))
    return store.commit(Update("text", operations, mentioned=mentioned))


def commit_locations(detector, store, update, view):
    return locate_mentioned_nodes(detector, store, update, view).update


def detect_boxes(detector, image, *descriptions):
    nodes = [
        Node(node_id, name, tuple(attributes))
        for node_id, (*attributes, name) in enumerate(descriptions)
    ]
    detections = BoxAssigner(detector, image).assign_boxes(nodes)
    return [detections[node.id].box if node.id in detections else None for node in nodes]


def test_assign_boxes_distinguishes_instances_by_color(detector):
    blue, red = detect_boxes(detector, CUPS, ("dark blue", "cup"), ("chipped", "red", "cup"))
    assert matches_box(red, RED_CUP_BOX) and matches_box(blue, BLUE_CUP_BOX)
    assert matches_box(*detect_boxes(detector, CUPS, ("blue", "cup")), BLUE_CUP_BOX)
    assert matches_box(*detect_boxes(detector, CUPS, ("red", "coffee cup")), RED_CUP_BOX)


def test_assign_boxes_omits_absent_objects(detector):
    assert (
        detect_boxes(detector, ONE_CUP, ("giraffe",), ("blue", "cup"), ("red", "bus")) == [None] * 3
    )
    assert (
        detect_boxes(detector, np.zeros((48, 64, 3), np.uint8), ("cup",), ("person",)) == [None] * 2
    )


def test_assign_boxes_ignores_color_in_a_monochrome_image(detector):
    gray = np.repeat(ONE_CUP[..., :1], 3, axis=2)
    assert matches_box(*detect_boxes(detector, gray, ("red", "cup")), RED_CUP_BOX)


@pytest.mark.parametrize("names", [("cat", "cat"), ("cat", "kitten")])
def test_assign_boxes_assigns_each_box_to_one_node(detector, names):
    assert (
        sum(box is not None for box in detect_boxes(detector, CAT, *zip(names, strict=True))) == 1
    )


@pytest.mark.parametrize("group", [("cups",), ("2", "coffee cups"), ("cups of coffee",)])
def test_assign_boxes_encloses_the_instances_of_a_group(detector, group):
    expected_box = (*RED_CUP_BOX[:2], RED_CUP_BOX[2] + 600, RED_CUP_BOX[3])
    assert matches_box(*detect_boxes(detector, CUPS, group), expected_box)


@pytest.mark.parametrize("shape", [(1, 1), (2, 3000)])
def test_assign_boxes_accepts_degenerate_images_and_names(detector, shape):
    descriptions = [("0", "<|endoftext|> {}s"), ("²", "very " * 99, "猫"), ("s",)]
    assert len(detect_boxes(detector, np.full((*shape, 3), 90, np.uint8), *descriptions)) == 3


def test_detector_calls_yield_callback_in_every_layer(detector, monkeypatch):
    monkeypatch.setattr(detector, "yield_callback", Mock())
    detector.propose_boxes(CAT[::-1])
    assert detector.yield_callback.call_count > 70


def test_locate_commits_a_detection_as_a_separate_update(detector, store):
    update = commit_operations(
        store, '#ADD_NODE(1, "cup") #ADD_NODE(2, "giraffe") #ADD_NODE(3, "spoon")', 1, 2
    )
    view = CameraView(ONE_CUP, 5, "camera", lambda _: (np.array([1, 2, 3]), "map"))
    location_update = commit_locations(detector, store, update, view)
    assert (location_update.cause, location_update.revision, len(location_update.operations)) == (
        "locate",
        2,
        1,
    )
    location = store.graph[1].location
    assert matches_box(location.box, RED_CUP_BOX) and 0.1 < location.score < 1
    assert (location.stamp_ns, location.frame_id) == (5, "camera")
    assert (location.point, location.point_frame_id) == ((1, 2, 3), "map")
    assert commit_locations(detector, store, update, view) is None
    assert commit_locations(detector, store, update, CameraView(CAT, 6, "camera")) is None
    assert store.graph[1].location == location


def test_locate_does_not_reuse_the_box_of_a_same_name_node(detector, store):
    for node_id in (1, 2, 3):
        commit_locations(
            detector,
            store,
            commit_operations(store, f'#ADD_NODE({node_id}, "cup")', node_id),
            CameraView(CUPS),
        )
    first, second, third = (node.location for node in store.graph.nodes)
    left, right = sorted([first.box, second.box])
    assert matches_box(left, RED_CUP_BOX) and matches_box(right, BLUE_CUP_BOX) and third is None


@pytest.mark.parametrize(("color", "expected_box"), [("red", RED_CUP_BOX), ("blue", BLUE_CUP_BOX)])
def test_locate_displaces_a_node_without_matching_attributes(detector, store, color, expected_box):
    commit_locations(
        detector, store, commit_operations(store, '#ADD_NODE(1, "cup")', 1), CameraView(CUPS)
    )
    commit_locations(
        detector,
        store,
        commit_operations(store, f'#ADD_NODE(2, "cup", ["{color}"])', 2),
        CameraView(CUPS),
    )
    assert matches_box(store.graph[2].location.box, expected_box)
    assert matches_box(
        store.graph[1].location.box, RED_CUP_BOX if expected_box == BLUE_CUP_BOX else BLUE_CUP_BOX
    )


@pytest.mark.parametrize(
    ("concurrent_operations", "is_committed"),
    [
        ("#REMOVE_NODE(1)", False),
        ('#RENAME_NODE(1, "bowl")', False),
        ('#ADD_EDGE(1, "in", 2)', False),
        ('#REMOVE_ATTR(1, "red")', False),
        ('#SET_LOCATION(1, {"box": [1, 2, 3, 4]})', False),
        ('#ADD_ATTR(1, "hot") #ADD_EDGE(2, "near", 1) #ADD_NODE(3, "cat")', True),
    ],
)
def test_locate_drops_a_detection_invalidated_by_a_concurrent_update(
    detector, store, monkeypatch, concurrent_operations, is_committed
):
    update = commit_operations(store, '#ADD_NODE(1, "cup", ["red"]) #ADD_NODE(2, "sink")', 1)
    pending = [concurrent_operations]

    def commit_during_detection():
        if pending:
            commit_operations(store, pending.pop())

    monkeypatch.setattr(detector, "yield_callback", commit_during_detection)
    result = locate_mentioned_nodes(detector, store, update, CameraView(ONE_CUP))
    assert [node.id for node in result.nodes] == [1]
    assert not pending
    assert (result.update is not None) == is_committed


def test_detector_never_runs_under_the_store_lock(detector, store, monkeypatch):
    def is_lock_free():
        is_acquired = store.lock.acquire(blocking=False)
        if is_acquired:
            store.lock.release()
        return is_acquired

    update, lock_states = commit_operations(store, '#ADD_NODE(1, "cup")', 1), []
    detector.proposal_cache.pop(ONE_CUP.tobytes(), None)
    with ThreadPoolExecutor(1) as executor:
        monkeypatch.setattr(
            detector,
            "yield_callback",
            lambda: lock_states.append(executor.submit(is_lock_free).result()),
        )
        assert commit_locations(detector, store, update, CameraView(ONE_CUP)) is not None
    assert len(lock_states) > 70 and all(lock_states)


def test_yield_callback_can_cancel_the_commit(detector, store, monkeypatch):
    update = commit_operations(store, '#ADD_NODE(1, "cup")', 1)
    detection = Detection(np.array([[0, 0, 9, 9]]), 0.5)
    monkeypatch.setattr(BoxAssigner, "__init__", lambda *_: None)
    monkeypatch.setattr(BoxAssigner, "assign_boxes", lambda *_: {1: detection})
    monkeypatch.setattr(detector, "yield_callback", Mock(side_effect=InterruptedError))
    with pytest.raises(InterruptedError):
        commit_locations(detector, store, update, CameraView(ONE_CUP))
    assert store.graph[1].location is None


def test_annotate_image_draws_each_box(detector, store):
    update = commit_operations(store, '#ADD_NODE(1, "cup")', 1)
    (cup,) = locate_mentioned_nodes(detector, store, update, CameraView(ONE_CUP)).nodes
    annotated = annotate_image(ONE_CUP, [cup, replace(cup, id=2, location=None)])
    x, y, _, height = map(round, cup.location.box)
    assert (
        tuple(annotated[y + height // 2, x])
        == get_node_color(cup)
        != tuple(ONE_CUP[y + height // 2, x])
    )
    assert np.array_equal(annotate_image(ONE_CUP, []), ONE_CUP)
    assert annotate_image(np.zeros((2160, 3840, 3), np.uint8), [cup]).shape == (720, 1280, 3)
