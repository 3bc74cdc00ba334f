"""Read poses from frames with a pose network, turning each body upright first."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from floatpose.runtime.arrays import Array, Graph, Image, Size
from floatpose.runtime.boxes import corners, outline
from floatpose.runtime.crop import BODY_PADDING, Crop, inside, size_of
from floatpose.runtime.poses import Encoded, Look, Pose
from floatpose.runtime.skeleton import Skeleton, wrapped

MAX_BATCH = 8
QUARTER_TURNS = (0.0, 90.0, 180.0, -90.0)
# Networks are trained on leans this small, so a second look would gain nothing.
NEAR_UPRIGHT_DEGREES = 25.0
# A turned view has to beat the upright one by this factor: most bodies are upright.
UPRIGHT_PRIOR = 1.2
# A keypoint beyond the frame was not seen, however sure the network is of its guess.
BEYOND_FRAME_SCORE = 0.1
EDGE_GRACE_CROP_PIXELS = 2


@dataclass(frozen=True)
class PoseReader:
    graph: Graph
    size: Size
    skeleton: Skeleton
    keypoint_threshold: float = 0.3
    padding: float = BODY_PADDING
    upright_only: bool = False

    def read(self, looks: Sequence[Look]) -> list[Pose]:
        """One pass of the network, in batches of a bounded size."""
        poses: list[Pose] = []
        for start in range(0, len(looks), MAX_BATCH):
            batch = looks[start : start + MAX_BATCH]
            outputs = self.graph(
                {"images": np.stack([crop.cut(image) for image, crop, _ in batch])}
            )
            maps = outputs.get("maps", [None] * len(batch))
            poses += map(self.pose_in, batch, outputs["keypoints"], outputs["scores"], maps)
        return poses

    def find(self, image: Image, boxes: Array) -> list[Pose]:
        """One pose for each box, whichever way up its subject is."""
        turns = QUARTER_TURNS if self.upright_only else QUARTER_TURNS[:1]
        views = self.read(
            [
                Look(image, Crop.around(corners(box), self.size, turn, self.padding), box)
                for box in boxes
                for turn in turns
            ]
        )
        merits = np.array([view.scores.mean() for view in views]).reshape(-1, len(turns))
        merits[:, 0] *= UPRIGHT_PRIOR
        poses, leaning = [], []
        for index, best in enumerate(merits.argmax(axis=1)):
            poses.append(views[index * len(turns) + best])
            if abs(wrapped(poses[index].angle - turns[best])) > NEAR_UPRIGHT_DEGREES:
                leaning.append(index)
        upright = [Look(image, self.upright_crop(poses[i]), boxes[i]) for i in leaning]
        for index, pose in zip(leaning, self.read(upright), strict=True):
            poses[index] = pose
        return poses

    def upright_crop(self, pose: Pose) -> Crop:
        seen = pose.keypoints[pose.scores >= self.keypoint_threshold]
        body = np.concatenate([outline(pose.box, seen), seen])  # A detected box may be too tight.
        return Crop.around(body, self.size, pose.angle, self.padding)

    def pose_in(
        self, look: Look, crop_keypoints: Array, scores: Array, maps: Array | None = None
    ) -> Pose:
        """The network's output for `look`, in frame pixels."""
        finite = np.isfinite(crop_keypoints).all(axis=1) & np.isfinite(scores)
        keypoints = look.crop.to_frame(np.where(finite[:, None], crop_keypoints, 0))
        grace = EDGE_GRACE_CROP_PIXELS * look.crop.scale
        width, height = size_of(look.image)
        in_frame = inside(keypoints + grace, (width + 2 * grace, height + 2 * grace))
        scores = np.clip(np.where(finite, scores, 0), 0, np.where(in_frame, 1, BEYOND_FRAME_SCORE))
        seen = scores >= self.keypoint_threshold
        angle = self.skeleton.likely_angle(keypoints, seen, look.crop.angle)
        return Pose(
            keypoints, scores, look.box, angle, None if maps is None else Encoded(look, maps)
        )
