"""Split a label file by how its subjects lie in their images."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from floatpose.runtime.poses import Pose
from floatpose.runtime.skeleton import Skeleton
from floatpose.train.labels import LabelFile, Subject
from floatpose.train.scoring import PoseFigures, score_poses

ORIENTATIONS = ("upright", "sideways", "inverted")
BOUNDS_DEGREES = (45, 135)


def orientation_of(subject: Subject, skeleton: Skeleton) -> str | None:
    """None where the labels show no body axis."""
    angle = skeleton.body_angle(subject.keypoints, subject.labelled)
    return None if angle is None else ORIENTATIONS[np.searchsorted(BOUNDS_DEGREES, abs(angle))]


def score_by_orientation(
    file: LabelFile, predictions: Sequence[Sequence[Pose]], skeleton: Skeleton
) -> dict[str, PoseFigures]:
    """`predictions` has a pose for each posed subject of each image. Empty groups are left out."""
    figures = {}
    for group in ORIENTATIONS:
        images, guesses = [], []
        for image, poses in zip(file.images, predictions, strict=True):
            pairs = zip(image.posed_subjects(), poses, strict=True)
            pairs_in_group = [pair for pair in pairs if orientation_of(pair[0], skeleton) == group]
            if pairs_in_group:
                subjects, their_poses = zip(*pairs_in_group, strict=True)
                images.append(replace(image, subjects=subjects))
                guesses.append(their_poses)
        if images:
            part = replace(file, images=tuple(images))
            figures[group] = score_poses(part, guesses, skeleton.oks_sigmas())
    return figures
