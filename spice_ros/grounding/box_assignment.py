"""Assignment of detected bounding boxes to graph nodes.

A node's name determines whether it is detected. Its attributes rank the instances of that name,
and a strong color mismatch excludes an instance.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import scipy  # Submodules are imported on first use.

from spice_ros.graph.morphology import get_head_word, singularize_name
from spice_ros.graph.scene_graph import Node
from spice_ros.grounding import boxes, color_matching
from spice_ros.grounding.color_matching import COLORS, compute_color_fraction

if TYPE_CHECKING:
    from spice_ros.grounding.detector import Detector

_MIN_SCORE = 0.115
_MAX_INSTANCES = 20  # Per category.

_MERGE_IOU_THRESHOLD = 0.5  # Above it, two proposals are one instance.
_TRACK_IOU_THRESHOLD = 0.7  # Above it, an instance matches a node's previous box.
_DUPLICATE_IOU_THRESHOLD = 0.85  # Above it, a box is already assigned to another category.
_CONTAINMENT_THRESHOLD = 0.8  # From it, a nested proposal is suppressed.
_PREVIOUS_BOX_LOG_ODDS = 1.5
_MIN_COLOR_LOG_ODDS = -1.0


class Detection(NamedTuple):
    instance_corners: np.ndarray  # [instances, 4]. Only a group has several instances.
    score: float

    @property
    def box(self) -> boxes.Box:
        return boxes.compute_enclosing_box(self.instance_corners)


class _Instance(NamedTuple):
    corners: np.ndarray
    patch_indices: np.ndarray  # The proposals that were merged.
    votes: float


class _Category(NamedTuple):
    head_word: str
    is_group: bool


class BoxAssigner:
    """Runs the detector once on `image`, and assigns its boxes to any number of nodes."""

    def __init__(self, detector: "Detector", image: np.ndarray) -> None:
        self._detector, self._image = detector, image
        self._proposals = detector.propose_boxes(image)
        self._corners = self._proposals.boxes.astype(np.float32)
        self._ious = boxes.compute_iou(self._corners[:, None], self._corners[None])
        self._has_color = not color_matching.is_monochrome(image)

    def assign_boxes(
        self, nodes: Sequence[Node], competing_nodes: Sequence[Node] = ()
    ) -> dict[int, Detection | None]:
        """Return a distinct detection, by node id, for each of `nodes` that is visible.

        `competing_nodes` have a previous box from this camera, and have priority for the instance
        that matches it. One is in the result only if it is displaced: with another box, or None.
        """
        categories: dict[_Category, list[Node]] = defaultdict(list)
        for node in nodes:
            categories[_get_category(node)].append(node)
        scores = {category: self._score_patches(categories[category]) for category in categories}
        detections: dict[int, Detection | None] = {}
        for category in sorted(categories, key=lambda category: -scores[category].max()):
            instances = [
                instance
                for instance in self._cluster_proposals(scores[category])
                if not _is_assigned(instance, detections)
            ]
            if instances and category.is_group:
                detections |= self._match_groups(categories[category], instances)
            elif instances:
                competitors = [node for node in competing_nodes if _get_category(node) == category]
                detections |= self._match_nodes(categories[category], competitors, instances)
        return detections

    def _score_patches(self, nodes: list[Node]) -> np.ndarray:
        """Return each patch's maximum score over the names of `nodes`, or 0 in the padding."""
        has_box = (self._corners[:, 2:] - self._corners[:, :2]).min(axis=1) >= 2
        names = [name for node in nodes for name in _get_names(node)]
        logits = self._detector.compute_logits(self._proposals, names).max(axis=0)
        return np.where(has_box, scipy.special.expit(logits), 0)

    def _cluster_proposals(self, scores: np.ndarray) -> list[_Instance]:
        """Apply non-maximum suppression with box voting.

        The detector distributes one object's score over several patches, so proposals are ranked
        by the IoU-weighted scores of their neighbors, and an instance is their weighted mean.
        """
        is_neighbor = self._ious > _MERGE_IOU_THRESHOLD
        votes = scores @ np.where(is_neighbor, self._ious, 0) ** 2
        is_active = is_neighbor[scores >= _MIN_SCORE].any(axis=0)
        instances: list[_Instance] = []
        while is_active.any() and len(instances) < _MAX_INSTANCES:
            best_index = np.argmax(np.where(is_active, votes, 0))
            indices = np.flatnonzero(is_neighbor[best_index])
            corners = np.average(self._corners[indices], axis=0, weights=scores[indices])
            instances.append(_Instance(corners, indices, float(votes[best_index])))
            is_active[indices] = False
            is_active &= boxes.compute_containment(corners, self._corners) < _CONTAINMENT_THRESHOLD
            is_active &= is_neighbor[(scores >= _MIN_SCORE) & is_active].any(axis=0)
        return instances

    def _match_nodes(
        self, nodes: list[Node], competitors: list[Node], instances: list[_Instance]
    ) -> dict[int, Detection | None]:
        """Solve the linear assignment of nodes (rows) to `instances` (columns)."""
        tracked = {node.id: _find_tracked_index(node, instances) for node in nodes + competitors}
        all_nodes = nodes + [node for node in competitors if tracked[node.id] is not None]
        scores, log_odds = self._score_instances(all_nodes, instances)
        for row, node in enumerate(all_nodes):
            if tracked[node.id] is not None:
                log_odds[row, tracked[node.id]] += _PREVIOUS_BOX_LOG_ODDS
        rows, columns = scipy.optimize.linear_sum_assignment(log_odds.clip(-1000), maximize=True)
        pairs = zip(rows, columns, strict=True)
        assignment = {row: column for row, column in pairs if np.isfinite(log_odds[row, column])}
        detections: dict[int, Detection | None] = {}
        for row, node in enumerate(all_nodes):
            column = assignment.get(row)
            is_displaced = column != tracked[node.id] and tracked[node.id] in assignment.values()
            if node in competitors and not is_displaced:
                continue
            if column is not None:
                corners = instances[column].corners
                detections[node.id] = Detection(corners[None], scores[row, column])
            elif is_displaced:
                detections[node.id] = None
        return detections

    def _match_groups(self, groups: list[Node], instances: list[_Instance]) -> dict[int, Detection]:
        """Assign each instance to its best-matching group, up to the group's count attribute."""
        scores, log_odds = self._score_instances(groups, instances)
        is_free = np.ones(len(instances), bool)
        detections = {}
        for row, group in enumerate(groups):
            is_best = np.isfinite(log_odds[row]) & (log_odds[row] >= log_odds[row:].max(axis=0))
            ranking = np.argsort(-log_odds[row])
            members = ranking[(is_best & is_free)[ranking]]
            if len(members):
                max_score = scores[row, members].max()
                likely_members = members[scores[row, members] >= max_score / 2]
                members = members[:count] if (count := _parse_count(group)) else likely_members
                is_free[members] = False
                corners = np.stack([instances[index].corners for index in members])
                detections[group.id] = Detection(corners, max_score)
        return detections

    def _score_instances(
        self, nodes: list[Node], instances: list[_Instance]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the name scores and the match log odds (-inf for none), [nodes, instances]."""
        name_logits, description_logits = (
            np.array([self._pool_logits(get_phrases(node), instances).max(0) for node in nodes])
            for get_phrases in (_get_names, _build_descriptions)
        )
        scores = scipy.special.expit(name_logits)
        color_log_odds = np.array([self._score_colors(node, instances) for node in nodes])
        log_votes = np.log([instance.votes for instance in instances])
        log_odds = log_votes + 2 * (description_logits - name_logits) + color_log_odds
        is_match = (scores >= _MIN_SCORE) & (color_log_odds > _MIN_COLOR_LOG_ODDS)
        return scores, np.where(is_match, log_odds, -np.inf)

    def _score_colors(self, node: Node, instances: list[_Instance]) -> np.ndarray:
        """Return the log odds that each instance has the node's colors.

        Pixel statistics include background and detector logits are imprecise, so both contribute.
        """
        colors = color_matching.extract_colors(node.attributes) if self._has_color else []
        if not colors:
            return np.zeros(len(instances))
        fractions = [
            sum(compute_color_fraction(self._image, instance.corners, color) for color in colors)
            for instance in instances
        ]
        logits = self._pool_logits(COLORS, instances)
        margin = logits.max(axis=0) - logits[list(map(COLORS.index, colors))].max(axis=0)
        return np.asarray(0.5 * np.log((np.array(fractions) + 0.03) / 0.15) - margin)

    def _pool_logits(self, phrases: Sequence[str], instances: list[_Instance]) -> np.ndarray:
        """Return the maximum logit over each instance's patches, [phrases, instances]."""
        logits = self._detector.compute_logits(self._proposals, phrases)
        pooled = [logits[:, instance.patch_indices].max(axis=1) for instance in instances]
        return np.stack(pooled, axis=1)


def _get_category(node: Node) -> _Category:
    is_group = len(_get_names(node)) > 1 or (_parse_count(node) or 0) > 1
    return _Category(get_head_word(node.name), is_group)


def _get_names(node: Node) -> list[str]:
    """Return the name and, if it is plural, its singular, which the detector scores better."""
    return list(dict.fromkeys([node.name, singularize_name(node.name)]))


def _parse_count(node: Node) -> int | None:
    return next((int(term) for term in node.attributes if term.isdecimal() and len(term) < 4), None)


def _build_descriptions(node: Node) -> list[str]:
    """Prefix each name with at most 4 attributes, so that it is within the 16-token limit."""
    adjectives = [term for term in node.attributes if not term.isdecimal()][:4]
    return [" ".join([*adjectives, name]) for name in _get_names(node)]


def _is_assigned(instance: _Instance, detections: dict[int, Detection | None]) -> bool:
    assigned = (boxes.convert_to_corners(match.box) for match in detections.values() if match)
    ious = (boxes.compute_iou(instance.corners, corners) for corners in assigned)
    return any(iou > _DUPLICATE_IOU_THRESHOLD for iou in ious)


def _find_tracked_index(node: Node, instances: list[_Instance]) -> int | None:
    """Return the index of the instance that matches the node's previous box, if any."""
    if not node.location:
        return None
    corners = np.stack([instance.corners for instance in instances])
    ious = boxes.compute_iou(boxes.convert_to_corners(node.location.box), corners)
    return int(ious.argmax()) if ious.max() > _TRACK_IOU_THRESHOLD else None
