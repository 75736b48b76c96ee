"""Measure the accuracy and latency of visual grounding on COCO images.

python bench/locate.py DATA/coco
"""

import argparse
import json
import statistics
import time
from collections import defaultdict
from pathlib import Path

from spice_ros.graph.scene_graph import Node
from spice_ros.grounding.box_assignment import BoxAssigner
from spice_ros.grounding.boxes import compute_iou, convert_to_corners
from spice_ros.grounding.detector import Detector
from spice_ros.vision.image_decoding import read_image


def matches_box(predicted, reference) -> bool:
    return bool(compute_iou(convert_to_corners(predicted), convert_to_corners(reference)) >= 0.5)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="contains images/ and an instances_*.json")
    parser.add_argument("--device", default="auto")
    options = parser.parse_args()
    coco = json.loads(next(options.directory.glob("instances_*.json")).read_bytes())
    annotations = defaultdict(list)
    for annotation in coco["annotations"]:
        annotations[annotation["image_id"], annotation["category_id"]].append(annotation)

    detector, durations_s = Detector(options.device), []
    large_box_results, large_mask_results, small_box_results, absent_results = [], [], [], []
    for image_info in coco["images"]:
        image = read_image(options.directory / "images" / image_info["file_name"])
        start_s = time.perf_counter()
        assigner = BoxAssigner(detector, image)
        assigner.assign_boxes([Node(1, "cup", ("red",)), Node(2, "table")])
        durations_s.append(time.perf_counter() - start_s)
        area_threshold = 0.02 * image_info["width"] * image_info["height"]
        for category in coco["categories"]:
            detection = assigner.assign_boxes([Node(1, category["name"])]).get(1)
            match annotations[image_info["id"], category["id"]]:
                case []:
                    absent_results.append(detection is None)
                case [{"bbox": box, "area": mask_area}]:
                    is_correct = detection is not None and matches_box(detection.box, box)
                    if box[2] * box[3] > area_threshold:
                        large_box_results.append(is_correct)
                    else:
                        small_box_results.append(is_correct)
                    if mask_area > area_threshold:
                        large_mask_results.append(is_correct)

    for title, results in (
        ("single instance, box area over 2%: IoU >= 0.5 (target 85%)", large_box_results),
        ("single instance, mask area over 2%: IoU >= 0.5 (target 85%)", large_mask_results),
        ("single instance, box area under 2%: IoU >= 0.5", small_box_results),
        ("absent: no box (target 95%)", absent_results),
    ):
        print(f"{title}: {sum(results)} of {len(results)}, {sum(results) / len(results):.1%}")
    print(f"one frame, two nodes: median {statistics.median(durations_s):.2f} s")


if __name__ == "__main__":
    main()
