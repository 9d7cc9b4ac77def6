"""Finding an image again after it was resized, compressed or rescaled.

An image's sketch is a few random projections of its thumbnail, with brightness and contrast taken out. So distances
between sketches are about those between thumbnails. Checkpoints store sketches, so how they are made must not change.
"""

import base64
import math

import numpy as np
import torch
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree
from torch.nn import functional as F

THUMBNAIL_SIDE = 8
PROJECTIONS = 24
IMAGES_AT_ONCE = 512

FURTHEST_COPY = 0.1
"""Thumbnails have length 1, and unrelated ones are about 1.4 apart."""
NEIGHBOURS = 8
STANDS_OUT = 5
"""A copy is also 5 times as near as the eighth neighbour, since in some sets all images look alike."""
SEARCH_SLACK = 2
"""The search may return a neighbour that is 1 + this times as far as the true one."""


def sketch(pixels: np.ndarray) -> np.ndarray:
    """float16 [images, PROJECTIONS], from uint8 [images, channels, height, width].

    An image of one plain colour has a sketch of zeros, and is no near copy of anything.
    """
    # Even a small image is shrunk a little, since resizing blurs its finest detail.
    height, width = (min(math.ceil(0.75 * side), THUMBNAIL_SIDE) for side in pixels.shape[2:])
    random = np.random.RandomState(0)  # NumPy promises that its stream never changes
    directions = random.standard_normal((pixels.shape[1] * height * width, PROJECTIONS)) / PROJECTIONS**0.5
    sketches = np.empty((len(pixels), PROJECTIONS), np.float16)
    for first in range(0, len(pixels), IMAGES_AT_ONCE):
        part = torch.from_numpy(pixels[first : first + IMAGES_AT_ONCE].astype(np.float32))
        thumbnails = F.adaptive_avg_pool2d(part, (height, width)).flatten(2).double()
        is_plain = (thumbnails == thumbnails[..., :1]).flatten(1).all(1, keepdim=True)
        centred = (thumbnails - thumbnails.mean((1, 2), keepdim=True)).flatten(1).masked_fill(is_plain, 0)
        sketches[first : first + IMAGES_AT_ONCE] = F.normalize(centred, dim=1).numpy() @ directions
    return sketches


def near_copies(sketches: np.ndarray, known: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of places: of one of `sketches`, and of one in `known` that shows the same image."""
    distinct, places = np.unique(known, axis=0, return_index=True)
    tree = KDTree(distinct)
    distances, nearest = tree.query(sketches, NEIGHBOURS, eps=SEARCH_SLACK, distance_upper_bound=FURTHEST_COPY)
    # The wider search is slow, so it is made only for those with an inexact match.
    is_doubtful = ((distances > 0) & (distances < FURTHEST_COPY)).any(1)
    limits = np.full((len(sketches), 1), FURTHEST_COPY)
    around, _ = tree.query(
        sketches[is_doubtful], [NEIGHBOURS], eps=SEARCH_SLACK, distance_upper_bound=STANDS_OUT * FURTHEST_COPY
    )
    limits[is_doubtful] = np.minimum(around / STANDS_OUT, FURTHEST_COPY)
    is_copy = (distances < limits) & sketches.any(1, keepdims=True)
    return is_copy.nonzero()[0], places[nearest[is_copy]]


def copy_groups(pixels: np.ndarray, *, mirrored: bool) -> np.ndarray:
    """A number for each image, which it shares with its near copies and, if `mirrored`, with its mirror images."""
    known = sketch(pixels)
    views = [known, sketch(pixels[..., ::-1])] if mirrored else [known]
    first, second = np.concatenate([near_copies(view, known) for view in views], axis=1)
    links = coo_array((np.ones(len(first)), (first, second)), shape=(len(pixels), len(pixels)))
    return connected_components(links, directed=False)[1]


def to_text(sketches: np.ndarray) -> str:
    """Each sketch once, in a form that a checkpoint's spec can hold."""
    return base64.b64encode(np.unique(sketches, axis=0).astype("<f2").tobytes()).decode()


def from_text(text: str) -> np.ndarray:
    return np.frombuffer(base64.b64decode(text), "<f2").reshape(-1, PROJECTIONS)
