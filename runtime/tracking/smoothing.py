"""The One-Euro filter (Casiez et al. 2012): steady at rest, quick on the move."""

import math

import numpy as np

from floatpose.runtime.arrays import Array
from floatpose.runtime.poses import Pose

REST_CUTOFF_HZ = 0.3
SPEED_CUTOFF_HZ = 1.0
# Hertz of cutoff for each body length a second, so that near and far subjects smooth alike.
CUTOFF_PER_SPEED = 15.0


class OneEuro:
    def __init__(self, points: Array, seconds: float) -> None:
        self._raw = self._smooth = points
        self._velocity = np.zeros_like(points)
        self._seconds = seconds

    def __call__(self, points: Array, seconds: float, body_length: float) -> Array:
        """The smoothed position of (N, 2) `points`."""
        step = max(seconds - self._seconds, 1e-4)
        velocity = (points - self._raw) / (step * body_length)
        self._velocity = self._velocity + _gain(SPEED_CUTOFF_HZ, step) * (velocity - self._velocity)
        speed = np.linalg.norm(self._velocity, axis=1, keepdims=True)
        gain = _gain(REST_CUTOFF_HZ + CUTOFF_PER_SPEED * speed, step)
        self._smooth = self._smooth + gain * (points - self._smooth)
        self._raw, self._seconds = points, seconds
        return self._smooth


class Smoother:
    """A filter for each of one source's subjects, for as long as it stays in view."""

    def __init__(self) -> None:
        self._filters: dict[int, OneEuro] = {}

    def __call__(self, poses: dict[int, Pose], seconds: float) -> list[Pose]:
        before, self._filters, smoothed = self._filters, {}, []
        for id_, pose in poses.items():
            points = np.concatenate([pose.keypoints, pose.box.reshape(2, 2)])
            self._filters[id_] = one_euro = before.get(id_) or OneEuro(points, seconds)
            points = one_euro(points, seconds, pose.length)
            smoothed.append(Pose(points[:-2], pose.scores, points[-2:].ravel(), pose.angle))
        return smoothed


def _gain(cutoff: Array | float, step: float) -> Array | float:
    return 1 / (1 + 1 / (2 * math.pi * cutoff * step))
