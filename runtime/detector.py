"""Find subjects' boxes in a frame."""

from dataclasses import dataclass

import numpy as np

from floatpose.runtime.arrays import Array, Graph, Image, Size
from floatpose.runtime.boxes import areas, clipped, overlaps
from floatpose.runtime.crop import Crop, size_of

DETECTOR_SIZE = (320, 320)
MAX_BOXES = 64
SAME_SUBJECT_IOU = 0.5


@dataclass(frozen=True)
class Detector:
    graph: Graph
    size: Size
    threshold: float = 0.4
    centred: bool = True
    """Whether the network expects the frame in the middle of its input, or at the top left."""

    def detect(self, image: Image) -> tuple[Array, Array]:
        """(N, 4) boxes in frame pixels and their (N,) scores, best first."""
        crop = Crop.of_frame(image, self.size, self.centred)
        outputs = self.graph({"images": crop.cut(image)[None]})
        likely = outputs["scores"][0] >= self.threshold
        boxes = crop.to_frame(outputs["boxes"][0][likely].reshape(-1, 2)).reshape(-1, 4)
        boxes, scores = clipped(boxes, size_of(image)), outputs["scores"][0][likely]
        in_frame = areas(boxes) > 0
        return merge_proposals(boxes[in_frame], scores[in_frame])


def merge_proposals(boxes: Array, scores: Array) -> tuple[Array, Array]:
    """Non-maximum suppression that averages each group, which steadies boxes between frames."""
    merged: list[Array] = []
    best_scores = []
    waiting = np.argsort(-scores)
    while len(waiting) and len(merged) < MAX_BOXES:
        same = overlaps(boxes[waiting[:1]], boxes[waiting])[0] >= SAME_SUBJECT_IOU
        group, waiting = waiting[same], waiting[~same]
        merged.append(np.average(boxes[group], axis=0, weights=scores[group] ** 2))
        best_scores.append(scores[group[0]])
    return np.array(merged).reshape(-1, 4), np.array(best_scores)
