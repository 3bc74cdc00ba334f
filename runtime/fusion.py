"""Read a pose again, from what the network made of its frame and of the frames around it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from floatpose.runtime.arrays import Array, Graph
from floatpose.runtime.pose_reader import MAX_BATCH, PoseReader
from floatpose.runtime.poses import Look, Pose

REACH = 2
OFFSETS = (0, -1, 1, -2, 2)
"""The frames of a ring, in the order that the fusion graph takes them."""
_OPPOSITES = [OFFSETS.index(-offset) for offset in OFFSETS]
# These three are shares of a crop's length. A smaller drift is mostly the neighbours' own error.
LEAST_DRIFT = 0.04
# Neighbours whose shapes lie farther from their mean, as in an escape turn, say nothing of the
# frame between them, and are shifted out of its sight.
MOST_CHANGE, OFF_THE_MAP = 0.07, 100

Ring = Sequence[Pose]
"""One subject's poses at the first one, three or five of `OFFSETS`.

Neighbours come in pairs, since one alone would pull the pose towards the past or the future.
"""


def context_warps(middles: Array, axes: Array, keypoints: Array, length: int) -> Array:
    """(N, 5, 4) how to lay each crop of N rings over its ring's first.

    Points are complex numbers in frame pixels: the crops' (N, 5) `middles`, the `axes` that one
    crop pixel to the right comes to, and (N, 5, K) `keypoints`. A point p, measured from the middle
    of the first crop, lies at turn * p + shift in another. The body's drift is taken out, by
    moving each pair of neighbours to halfway between them. `length` is a crop's longer side.
    """
    halfway = (keypoints - keypoints[:, _OPPOSITES]) / (2 * axes[:, :1, None])
    drifts = halfway.sum(axis=2) / halfway.shape[2]
    changes = np.abs(halfway - drifts[..., None]).sum(axis=2) / halfway.shape[2]
    drifts *= np.abs(drifts) > LEAST_DRIFT * length
    warps = np.empty((*axes.shape, 2), np.complex64)
    warps[..., 0] = turns = axes[:, :1] / axes
    warps[..., 1] = (middles[:, :1] - middles) / axes + turns * drifts
    warps[..., 1][changes > MOST_CHANGE * length] = OFF_THE_MAP * length
    return warps.view(np.float32)


@dataclass(frozen=True)
class Fuser:
    graph: Graph
    reader: PoseReader

    def fused(self, rings: Sequence[Ring]) -> list[Pose]:
        """A pose for each ring. One without neighbours stays as it was read."""
        poses = [ring[0] for ring in rings]
        with_context = [number for number, ring in enumerate(rings) if len(ring) > 1]
        for start in range(0, len(with_context), MAX_BATCH):
            batch = with_context[start : start + MAX_BATCH]
            outputs = self.graph(fusion_inputs([rings[number] for number in batch]))
            for row, number in enumerate(batch):
                first = poses[number]
                assert first.encoded
                keypoints, scores = outputs["keypoints"][row], outputs["scores"][row]
                image, crop, _ = first.encoded.look
                poses[number] = self.reader.pose_in(Look(image, crop, first.box), keypoints, scores)
        return poses


def fusion_inputs(rings: Sequence[Ring]) -> dict[str, Array]:
    """A missing neighbour has maps and scores of zero, which say nothing."""
    assert rings[0][0].encoded
    shape, maps_shape = (len(rings), len(OFFSETS)), rings[0][0].encoded.maps.shape
    maps = np.zeros((*shape, *maps_shape), np.float32)
    scores = np.zeros((*shape, maps_shape[0]), np.float32)
    keypoints = np.zeros((*scores.shape, 2))
    middles, axes = np.zeros(shape, complex), np.ones(shape, complex)
    for row, ring in enumerate(rings):
        for column, pose in enumerate(ring):
            assert pose.encoded
            at, crop = (row, column), pose.encoded.look.crop
            maps[at], scores[at], keypoints[at] = pose.encoded.maps, pose.scores, pose.keypoints
            middles[at], axes[at] = complex(*crop.centre), crop.axis
    warps = context_warps(middles, axes, keypoints.view(complex)[..., 0], max(crop.size))
    return {"maps": maps, "frame_scores": scores, "warps": warps}
