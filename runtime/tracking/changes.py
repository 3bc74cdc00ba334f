"""Where a source's picture has changed. Elsewhere, a search would find nothing new."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from floatpose.runtime.arrays import Array, Image
from floatpose.runtime.crop import size_of
from floatpose.runtime.poses import Pose

# Along the longer side. The smallest body that a detector finds still covers a few cells.
CELLS = 80
# Each cell is a mean of this many samples each way, which takes out most of a sensor's noise.
SAMPLES = 4
# Of the picture's own contrast, so that a newcomer shows in a dim room too.
CHANGE_SHARE = 0.2
MIN_CHANGE_LEVELS = 2
# A head, feet and clothes reach this share of the body's length past its keypoints.
BODY_MARGIN = 0.12


@dataclass(frozen=True)
class Area:
    """Some cells of a grid over the frame."""

    cells: Array
    cell_pixels: float

    def under(self, box: Array) -> Array:
        """A view of the cells that `box` touches."""
        left, top, right, bottom = (max(int(side / self.cell_pixels), 0) for side in box.tolist())
        return self.cells[top : bottom + 1, left : right + 1]

    def touches(self, boxes: Array) -> Array:
        return np.array([self.under(box).any() for box in boxes], bool)

    def add_boxes(self, boxes: Array) -> None:
        for box in boxes:
            self.under(box).fill(True)

    def remove_body(self, pose: Pose) -> None:
        """By its outline, since a tilted body's box is mostly background."""
        hull = cv2.convexHull((pose.keypoints / self.cell_pixels).astype(np.int32))
        # One more, for the cells that the body only touches.
        margin = math.ceil(BODY_MARGIN * pose.length / self.cell_pixels) + 1
        cv2.fillConvexPoly(self.cells.view(np.uint8), hull, 0)
        cv2.polylines(self.cells.view(np.uint8), [hull], True, 0, 2 * margin)


class Changes:
    def __init__(self) -> None:
        self._before: Image = np.zeros((0, 0, 3), np.uint8)

    def in_picture(self, image: Image) -> Area:
        """The cells that differ from when they were last returned: a slow drift adds up."""
        cell_pixels = max(size_of(image)) / CELLS
        across, down = (math.ceil(side / cell_pixels) for side in size_of(image))
        samples = cv2.resize(image, (SAMPLES * across, SAMPLES * down))
        now = cv2.resize(samples, (across, down), interpolation=cv2.INTER_AREA)
        if now.shape != self._before.shape:
            self._before = now
            return Area(np.ones((down, across), bool), cell_pixels)
        least = max(CHANGE_SHARE * cv2.meanStdDev(now)[1].mean(), MIN_CHANGE_LEVELS)
        same = cv2.inRange(cv2.absdiff(now, self._before), (0, 0, 0), (least, least, least))
        cv2.copyTo(now, ~same, self._before)
        return Area(same == 0, cell_pixels)
