"""Score a model on a label file, as a device would run it."""

from dataclasses import replace

import numpy as np

from floatpose.runtime.arrays import Array, Image
from floatpose.runtime.boxes import bounds, corners, outline
from floatpose.runtime.crop import Crop, rotation, size_of
from floatpose.runtime.estimator import Estimator
from floatpose.runtime.poses import Pose
from floatpose.train.labels import LabelFile, LabelledImage, Subject, joined
from floatpose.train.scoring import PoseFigures, score_poses


def measure_accuracy(
    estimator: Estimator, file: LabelFile, own_detector: bool = False, turn: float = 0.0
) -> PoseFigures:
    """`turn` rotates each image and its labels clockwise by that many degrees first."""
    file = joined(file, estimator.skeleton.names)
    labels, predictions = [], []
    for labelled_image in file.images:
        image, labelled_image = turned(labelled_image, turn)
        labels.append(labelled_image)
        predictions.append(_poses(estimator, image, labelled_image, own_detector))
    sigmas = estimator.skeleton.oks_sigmas()
    return score_poses(replace(file, images=tuple(labels)), predictions, sigmas)


def turned(labelled_image: LabelledImage, degrees: float) -> tuple[Image, LabelledImage]:
    image = labelled_image.read()
    if degrees == 0:
        return image, labelled_image
    size = np.array(size_of(image))
    width, height = np.rint(np.abs(rotation(degrees)) @ size).astype(int).tolist()
    x, y = (size - 1) / 2
    view = Crop((x, y), 1.0, -degrees, (width, height))

    def moved(subject: Subject) -> Subject:
        silhouette = outline(subject.box, subject.keypoints[subject.labelled])
        box, keypoints = bounds(view.from_frame(silhouette)), view.from_frame(subject.keypoints)
        return replace(subject, box=box, keypoints=keypoints)

    crowds: Array = np.array([bounds(view.from_frame(corners(c))) for c in labelled_image.crowds])
    subjects = tuple(map(moved, labelled_image.subjects))
    return view.cut(image), replace(labelled_image, subjects=subjects, crowds=crowds.reshape(-1, 4))


def _poses(
    estimator: Estimator, image: Image, labelled_image: LabelledImage, own_detector: bool
) -> list[Pose]:
    if own_detector:
        return estimator.subjects_in(image, estimator.detect(image))
    return estimator.reader.find(image, labelled_image.posed_boxes())
