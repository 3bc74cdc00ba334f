"""Read poses from a frame with a pose network, turning each body upright first."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from floatpose.runtime.arrays import Array, Graph, Image, Size
from floatpose.runtime.boxes import corners, outline
from floatpose.runtime.crop import Crop, inside, size_of
from floatpose.runtime.poses import Pose
from floatpose.runtime.skeleton import Skeleton

MAX_BATCH = 16
# The network is trained on leans this small, so a second look would gain nothing.
NEAR_UPRIGHT_DEGREES = 25.0


@dataclass(frozen=True)
class PoseReader:
    graph: Graph
    size: Size
    skeleton: Skeleton
    keypoint_threshold: float = 0.3

    def read(self, image: Image, crops: Sequence[Crop], boxes: Sequence[Array]) -> list[Pose]:
        """One pass of the network over `crops`, which look at the subjects in `boxes`."""
        poses = []
        for start in range(0, len(crops), MAX_BATCH):
            batch = crops[start : start + MAX_BATCH]
            outputs = self.graph({"images": np.stack([crop.cut(image) for crop in batch])})
            for index, crop in enumerate(batch):
                keypoints = crop.to_frame(outputs["keypoints"][index])
                scores = outputs["scores"][index]
                angle = self.skeleton.body_angle(keypoints, scores >= self.keypoint_threshold)
                angle = crop.angle if angle is None else angle
                poses.append(Pose(keypoints, scores, boxes[start + index], angle))
        return poses

    def find(self, image: Image, boxes: Array) -> list[Pose]:
        """One pose for each box, whichever way up its subject is."""
        crops = [Crop.around(corners(box), self.size) for box in boxes]
        poses = self.read(image, crops, list(boxes))
        leaning = [i for i, pose in enumerate(poses) if abs(pose.angle) > NEAR_UPRIGHT_DEGREES]
        turned = [self.upright_crop(poses[index]) for index in leaning]
        for index, pose in zip(
            leaning, self.read(image, turned, list(boxes[leaning])), strict=True
        ):
            poses[index] = pose
        return poses

    def upright_crop(self, pose: Pose) -> Crop:
        seen = pose.keypoints[pose.scores >= self.keypoint_threshold]
        return Crop.around(outline(pose.box, seen), self.size, pose.angle)
