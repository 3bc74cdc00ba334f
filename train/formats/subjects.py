"""What every reader does with the keypoints and names that it finds."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from floatpose.runtime.arrays import Array
from floatpose.runtime.boxes import areas, box_around
from floatpose.runtime.errors import InputError
from floatpose.runtime.skeleton import MAX_KEYPOINTS
from floatpose.train.labels import LabelledImage, Subject, canonical

# The share of its box that a body covers, on average over COCO.
AREA_OF_BOX = 0.53
# A body of which few keypoints are labelled is taken to be at least this share of the usual one.
SMALLEST_SHARE = 0.5


def subject_of(points: Array, box: Array | None = None) -> Subject | None:
    """`points` are (K, 2), with NaN where unlabelled. None if nothing at all is marked."""
    labelled = np.isfinite(points.sum(axis=1))
    if box is None and not labelled.any():
        return None
    box = box_around(points[labelled]) if box is None else box
    keypoints = np.where(labelled[:, None], points, 0.0)
    return Subject(box, AREA_OF_BOX * float(areas(box)), keypoints, labelled)


def with_room_for_unlabelled_parts(images: Sequence[LabelledImage]) -> tuple[LabelledImage, ...]:
    """Widen the boxes that were made from too few keypoints to hold a body."""
    whole = [_length(s) for image in images for s in image.subjects if s.labelled.mean() > 0.5]
    least = SMALLEST_SHARE * float(np.median(whole)) if whole else 0.0

    def widened(subject: Subject) -> Subject:
        if subject.labelled.mean() > 0.5 or _length(subject) >= least:
            return subject
        middle = (subject.box[:2] + subject.box[2:]) / 2
        box = np.concatenate([middle - least / 2, middle + least / 2])
        return replace(subject, box=box, area=AREA_OF_BOX * least**2)

    return tuple(replace(image, subjects=tuple(map(widened, image.subjects))) for image in images)


def checked_names(names: Iterable[str], where: object) -> tuple[str, ...]:
    stripped = tuple(name.strip() for name in names)
    if len(stripped) > MAX_KEYPOINTS:
        raise InputError(f"{where}: more keypoints than the limit of {MAX_KEYPOINTS}")
    if len({canonical(name) for name in stripped}) < len(stripped):
        raise InputError(f"{where}: two keypoints have the same name")
    return stripped


def _length(subject: Subject) -> float:
    return float((subject.box[2:] - subject.box[:2]).max())
