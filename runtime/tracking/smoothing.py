"""Filters that steady a followed subject's keypoints and their scores."""

import math

import numpy as np

from floatpose.runtime.poses import Pose

REST_CUTOFF_HZ = 0.3
SPEED_CUTOFF_HZ = 1.0
# Hertz of cutoff for each body length a second, so that near and far subjects smooth alike.
CUTOFF_PER_SPEED = 15.0
# A keypoint that comes into view with less than this is more often wrong than right.
TRUSTED_SCORE = 0.6
RISE_SECONDS = 0.1


class OneEuro:
    """Steady at rest, and quick on the move (Casiez et al. 2012). Points are complex: x + yj."""

    def __init__(self, points: list[complex], seconds: float) -> None:
        self._states = [(point, point, 0j) for point in points]
        self._seconds = seconds

    def __call__(self, points: list[complex], seconds: float, body_length: float) -> list[complex]:
        step = max(seconds - self._seconds, 1e-4)
        # A low-pass filter's gain is t / (1 + t), where t is its cutoff times this.
        per_hertz, per_pixel = 2 * math.pi * step, 1 / (step * body_length)
        speed_gain = SPEED_CUTOFF_HZ * per_hertz / (1 + SPEED_CUTOFF_HZ * per_hertz)
        states = []
        for point, (raw, smooth, velocity) in zip(points, self._states, strict=True):
            velocity += speed_gain * ((point - raw) * per_pixel - velocity)
            t = (REST_CUTOFF_HZ + CUTOFF_PER_SPEED * abs(velocity)) * per_hertz
            states.append((point, smooth + t / (1 + t) * (point - smooth), velocity))
        self._states, self._seconds = states, seconds
        return [smooth for _, smooth, _ in states]


class SlowRise:
    """Doubtful scores rise gradually, so that a limb guessed for a frame or two is not shown."""

    def __init__(self, scores: list[float], seconds: float) -> None:
        self._means, self._seconds = scores, seconds

    def __call__(self, scores: list[float], seconds: float) -> list[float]:
        gain = 1 - math.exp(-max(seconds - self._seconds, 0) / RISE_SECONDS)
        self._means = [
            score if score >= TRUSTED_SCORE else mean + gain * (score - mean)
            for score, mean in zip(scores, self._means, strict=True)
        ]
        self._seconds = seconds
        return list(map(min, scores, self._means))


class Smoother:
    """Filters for each of one source's subjects, for as long as it stays in view."""

    def __init__(self) -> None:
        self._filters: dict[int, tuple[OneEuro, SlowRise]] = {}

    def __call__(self, poses: dict[int, Pose], seconds: float) -> list[Pose]:
        before, self._filters, smoothed = self._filters, {}, []
        for id_, pose in poses.items():
            points = [
                complex(x, y) for x, y in pose.keypoints.tolist() + pose.box.reshape(2, 2).tolist()
            ]
            scores = pose.scores.tolist()
            filters = before.get(id_) or (OneEuro(points, seconds), SlowRise(scores, seconds))
            one_euro, slow_rise = self._filters[id_] = filters
            flat = np.array(one_euro(points, seconds, pose.length)).view(float)
            shown = np.array(slow_rise(scores, seconds))
            smoothed.append(Pose(flat[:-4].reshape(-1, 2), shown, flat[-4:], pose.angle))
        return smoothed
