"""What is remembered of one subject from frame to frame."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from floatpose.runtime.arrays import Array
from floatpose.runtime.poses import Pose
from floatpose.runtime.tracking.appearance import colour_gap

# Slow enough that the few frames in which two bodies merge do not rewrite either's past.
VELOCITY_SECONDS = 0.4
COLOUR_SECONDS = 2.0
SAGGING_SHARE = 0.88
# How much a pose counts towards motion and colours when it may be partly of something else.
DOUBTFUL_WEIGHT = 0.15
# Having no colour in common counts as much as being this many body lengths away.
COLOUR_WEIGHT = 2.0


@dataclass(frozen=True)
class Sighting:
    pose: Pose
    colours: Array


@dataclass(eq=False)
class Track:
    id: int
    pose: Pose
    colours: Array
    seen_at: float
    vouched_at: float
    """When the detector last agreed that there is a subject here, or its pose was last sure."""
    usual_score: float
    is_lost: bool = False
    detection: Array | None = None
    """The detector's box on the last frame, if it ran."""
    velocity: Array = field(default_factory=lambda: np.zeros(2))
    _sightings: int = 1

    @property
    def is_weak(self) -> bool:
        """Whether its pose is clearly worse than usual, as when its crop slips off the body."""
        return self.sags(self.pose)

    def sags(self, pose: Pose) -> bool:
        return pose.score < SAGGING_SHARE * self.usual_score

    def expected(self, seconds: float) -> Pose:
        """The last pose, moved on to where it should be by now."""
        shift = self.velocity * (seconds - self.seen_at)
        moved = self.pose.keypoints + shift
        return replace(self.pose, keypoints=moved, box=self.pose.box + np.tile(shift, 2))

    def surprise(self, sighting: Sighting, seconds: float) -> float:
        """How unlike this subject `sighting` is, in body lengths."""
        expected, pose = self.expected(seconds), sighting.pose
        distance = np.linalg.norm(pose.centre - expected.centre) / max(pose.length, expected.length)
        growth = abs(math.log(pose.length / expected.length))
        return (
            float(distance)
            + growth / 2
            + COLOUR_WEIGHT * colour_gap(self.colours, sighting.colours)
        )

    def advance(self, sighting: Sighting, seconds: float, is_entangled: bool = False) -> None:
        step = max(seconds - self.seen_at, 1e-4)
        pose = sighting.pose

        def gain(memory_seconds: float, is_doubtful: bool) -> float:
            # A young track takes the plain mean of what it has seen.
            usual = max(1 - math.exp(-step / memory_seconds), 1 / self._sightings)
            return usual * DOUBTFUL_WEIGHT if is_doubtful else usual

        is_doubtful = is_entangled or self.sags(pose)
        # Keypoints that both poses are sure of: a box also moves when a limb comes into view.
        trust = (pose.scores * self.pose.scores) ** 2 + 1e-9
        velocity = np.average(pose.keypoints - self.pose.keypoints, axis=0, weights=trust) / step
        self.velocity = _towards(self.velocity, velocity, gain(VELOCITY_SECONDS, is_doubtful))
        self._sightings += 1
        self.colours = _towards(self.colours, sighting.colours, gain(COLOUR_SECONDS, is_doubtful))
        self.usual_score += gain(COLOUR_SECONDS, is_entangled) * (pose.score - self.usual_score)
        self.pose, self.seen_at, self.is_lost, self.detection = pose, seconds, False, None


def _towards(old: Array, new: Array, gain: float) -> Array:
    return old + gain * (new - old)
