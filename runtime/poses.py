"""The poses found in one image."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple

import numpy as np

from floatpose.runtime.arrays import Array, Image
from floatpose.runtime.boxes import areas, intersections
from floatpose.runtime.crop import Crop

# Two keypoints within this share of the body length are in the same place.
SAME_PLACE = 0.08
SAME_BODY_SHARE = 0.65
# A pose with this share of its box under another's may be made of parts of both bodies.
ENTANGLED_SHARE = 0.3
OUTSHONE_SHARE = 0.88


class Look(NamedTuple):
    """One crop for the network, of the subject in `box`."""

    image: Image
    crop: Crop
    box: Array


class Encoded(NamedTuple):
    """What a temporal network made of one look, kept for fusion with the frames around it."""

    look: Look
    maps: Array


@dataclass(frozen=True)
class Pose:
    """One subject, in frame pixels."""

    keypoints: Array
    scores: Array
    box: Array
    angle: float
    encoded: Encoded | None = None

    @property
    def score(self) -> float:
        return float(subject_score(self.scores))

    @property
    def centre(self) -> Array:
        return (self.box[:2] + self.box[2:]) / 2

    @property
    def length(self) -> float:
        return max(float((self.box[2:] - self.box[:2]).max()), 1.0)


@dataclass(frozen=True)
class Poses:
    """N subjects with K keypoints each, in frame pixels. N may be 0."""

    keypoints: Array
    """(N, K, 2) x and y."""
    scores: Array
    """(N, K) from 0 to 1."""
    boxes: Array
    """(N, 4) x1, y1, x2 and y2."""
    angles: Array
    """(N,) degrees clockwise from upright."""
    names: tuple[str, ...]

    @classmethod
    def of(cls, poses: Sequence[Pose], names: tuple[str, ...]) -> "Poses":
        count = len(names)
        return cls(
            np.array([pose.keypoints for pose in poses], np.float32).reshape(-1, count, 2),
            np.array([pose.scores for pose in poses], np.float32).reshape(-1, count),
            boxes_of(poses).astype(np.float32),
            np.array([pose.angle for pose in poses], np.float32),
            names,
        )

    @property
    def subject_scores(self) -> Array:
        """(N,) how sure the model is of each subject as a whole."""
        return subject_score(self.scores)

    def __len__(self) -> int:
        return len(self.keypoints)


def subject_score(scores: Array) -> Array:
    """The mean of the best third of the keypoint scores, so that part of a body is enough."""
    third = -(-scores.shape[-1] // 3)
    return np.sort(scores, axis=-1)[..., -third:].mean(axis=-1)


def boxes_of(poses: Iterable[Pose]) -> Array:
    """(N, 4), even of no poses."""
    return np.array([pose.box for pose in poses]).reshape(-1, 4)


def entangled_with(pose: Pose, others: Sequence[Pose]) -> list[Pose]:
    """Those of `others`, itself apart, whose boxes cover much of this pose's."""
    others = [other for other in others if other is not pose]
    if not others:
        return []
    shared = intersections(pose.box[None], boxes_of(others))[0]
    return list(compress(others, shared > ENTANGLED_SHARE * areas(pose.box)))


def is_outshone(pose: Pose, others: Sequence[Pose]) -> bool:
    """Whether a clearly surer pose covers it, which is how a mixture of two bodies looks."""
    return any(pose.score < OUTSHONE_SHARE * other.score for other in entangled_with(pose, others))


def same_body(first: Pose, second: Pose, threshold: float) -> bool:
    """Whether most of the sparser pose lies on the other, counting keypoints from `threshold`."""
    seen_first, seen_second = first.scores >= threshold, second.scores >= threshold
    fewer = min(seen_first.sum(), seen_second.sum())
    if fewer == 0:
        return False
    length = (first.length * second.length) ** 0.5
    # Any keypoint may be the partner: two readings of one body often disagree on left and right.
    offsets = first.keypoints[seen_first, None] - second.keypoints[seen_second]
    close = np.linalg.norm(offsets, axis=-1) <= SAME_PLACE * length
    if seen_first.sum() == fewer:
        return bool(close.any(axis=1).mean() >= SAME_BODY_SHARE)
    return bool(close.any(axis=0).mean() >= SAME_BODY_SHARE)
