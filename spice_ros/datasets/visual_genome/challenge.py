"""Select diverse images for a challenge set: one from each k-means cluster of embeddings."""

import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy.cluster.vq import kmeans2
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from tqdm import tqdm

from spice_ros.errors import SpiceError
from spice_ros.runtime.devices import convert_to_numpy
from spice_ros.runtime.model_cache import resolve_model_directory
from spice_ros.vision.image_decoding import read_image

_IMAGE_ENCODER, _IMAGE_SIZE = "facebook/dinov2-small", 224


def select_diverse_images(paths: Sequence[Path], count: int, device: str = "auto") -> list[Path]:
    if count > len(paths):
        raise SpiceError(f"--count is {count}, but the source has only {len(paths)} images")
    from spice_ros.vision.encoder import ImageEncoder

    encoder = ImageEncoder(resolve_model_directory(_IMAGE_ENCODER), _IMAGE_SIZE, device)
    images = map(read_image, tqdm(paths, unit="image", disable=None))
    embeddings = np.stack([convert_to_numpy(encoder.encode(image)).mean(0) for image in images])
    return [paths[index] for index in select_cluster_representatives(embeddings, count)]


def select_cluster_representatives(embeddings: np.ndarray, count: int) -> list[int]:
    """Return the distinct row indices that are nearest to the `count` k-means centroids."""
    unit_vectors = embeddings.astype(float) / np.linalg.norm(embeddings, axis=1, keepdims=True)
    if (distinct_count := len(np.unique(unit_vectors, axis=0))) < count:
        raise SpiceError(f"--count is {count}, but there are only {distinct_count} distinct images")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # An empty cluster is assigned a row below.
        centroids, _ = kmeans2(unit_vectors, count, iter=30, minit="++", seed=0)
    return sorted(linear_sum_assignment(cdist(centroids, unit_vectors))[1].tolist())
