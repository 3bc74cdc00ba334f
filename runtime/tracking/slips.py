"""A body that darts may leave its crop in one frame. Notice that, and say where to look again."""

from dataclasses import replace

import numpy as np

from floatpose.runtime.boxes import box_around
from floatpose.runtime.crop import inside, size_of
from floatpose.runtime.pose_reader import PoseReader
from floatpose.runtime.poses import Look, Pose

# The network puts a keypoint that is outside its crop about this near to the edge, as a share.
EDGE_SHARE = 0.15
# And the keypoint is sought this much farther from the crop's middle.
OUTWARD = 1.6


def second_look(reader: PoseReader, look: Look, before: Pose, now: Pose) -> Look | None:
    """If a keypoint that was seen `before` has gone at the edge of `look`, and not of the frame."""
    threshold = reader.keypoint_threshold
    gone = [
        index
        for index, (old, new) in enumerate(
            zip(before.scores.tolist(), now.scores.tolist(), strict=True)
        )
        if new < threshold <= old
    ]
    if not gone:
        return None
    crop, points = look.crop, now.keypoints[gone]
    at_edge = np.abs(crop.from_frame(points) / crop.size - 0.5).max(axis=1) > 0.5 - EDGE_SHARE
    beyond = crop.centre + OUTWARD * (points - crop.centre)
    beyond, seen = beyond[at_edge & inside(beyond, size_of(look.image))], now.scores >= threshold
    if not (len(beyond) and seen.any()):
        return None
    box = box_around(np.concatenate([now.keypoints[seen], beyond]))
    return Look(look.image, reader.upright_crop(replace(now, box=box)), box)
