"""Geometry of boxes, each (x1, y1, x2, y2)."""

import numpy as np

from floatpose.runtime.arrays import Array, Size

# Flesh reaches past the outermost keypoints by about this share of the body's length.
KEYPOINT_MARGIN = 0.08


def bounds(points: Array) -> Array:
    return np.concatenate([points.min(axis=0), points.max(axis=0)])


def box_around(keypoints: Array) -> Array:
    """The box of a body of which only the keypoints are known."""
    margin = max(KEYPOINT_MARGIN * float(np.ptp(keypoints, axis=0).max()), 1.0)
    return bounds(keypoints) + margin * np.array([-1, -1, 1, 1])


def corners(box: Array) -> Array:
    return box[[0, 1, 2, 1, 2, 3, 0, 3]].reshape(4, 2)


def clipped(boxes: Array, size: Size) -> Array:
    return np.clip(boxes, 0, np.tile(size, 2) - 1)


def areas(boxes: Array) -> Array:
    return np.maximum(boxes[..., 2:] - boxes[..., :2], 0).prod(axis=-1)


def intersections(first: Array, second: Array) -> Array:
    """(N, M) areas that N boxes share with M boxes."""
    low = np.maximum(first[:, None, :2], second[None, :, :2])
    high = np.minimum(first[:, None, 2:], second[None, :, 2:])
    return np.maximum(high - low, 0).prod(axis=-1)


def overlaps(first: Array, second: Array) -> Array:
    """(N, M) intersection over union."""
    shared = intersections(first, second)
    return shared / np.maximum(areas(first)[:, None] + areas(second) - shared, 1e-9)


def clear_of(boxes: Array, others: Array) -> Array:
    """Which `boxes` share at most a tenth of the smaller box with each of `others`."""
    smaller = np.minimum(areas(boxes)[:, None], areas(others))
    return np.asarray((intersections(boxes, others) <= 0.1 * smaller).all(axis=1))


def outline(box: Array, keypoints: Array) -> Array:
    """Points that stand in for a body's silhouette, so that its box can be turned.

    Turning a box's corners would inflate it by up to 41%. The body touches each side of its box,
    and does so near the keypoint that is closest to that side.
    """
    low, high = box[:2], box[2:]
    within = np.clip(keypoints if len(keypoints) else (low + high)[None] / 2, low, high)
    points = [within]
    for axis in (0, 1):
        for side in (low[axis], high[axis]):
            nearest = within[np.abs(within[:, axis] - side).argmin()]
            reach = abs(nearest[axis] - side) / 2
            touching = np.clip(nearest + np.array([[-reach], [reach]]), low, high)
            touching[:, axis] = side
            points.append(touching)
    return np.concatenate(points)
