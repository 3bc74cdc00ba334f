"""What a detector mistakes for a subject, which the pose network must learn to turn down."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from floatpose.runtime.arrays import Array
from floatpose.runtime.boxes import clear_of
from floatpose.runtime.detector import Detector
from floatpose.runtime.errors import InputError
from floatpose.train.labels import LabelFile, LabelledImage, thinned

# Of each file. The search is repeated at every start.
MAX_IMAGES = 3000
# A detector is warier on the images that it learned from than it will be on new ones.
THRESHOLD_SHARE = 0.8
# Even full labels pass over smaller subjects, such as spectators.
MIN_PIXELS = 48

log = logging.getLogger("floatpose")


class Decoy(NamedTuple):
    image: LabelledImage
    box: Array


def find_decoys(files: Sequence[LabelFile], detector: Detector) -> list[Decoy]:
    detector = replace(detector, threshold=THRESHOLD_SHARE * detector.threshold)
    # Elsewhere, a box without a label may hold a bystander.
    complete = (replace(f, images=tuple(i for i in f.images if i.complete)) for f in files)
    images = [image for file in complete for image in thinned(file, MAX_IMAGES).images]
    if not images:
        raise InputError("--decoys needs images in which every subject is known to have a box")
    log.info("Decoys: searching %d fully labelled images", len(images))
    decoys = []
    for image in images:
        boxes, _ = detector.detect(image.read())
        boxes = boxes[(boxes[:, 2:] - boxes[:, :2]).max(axis=1) >= MIN_PIXELS]
        is_false = clear_of(boxes, image.boxes()) & clear_of(boxes, image.crowds)
        decoys += [Decoy(image, box) for box in boxes[is_false]]
    log.info("Decoys: %d boxes hold nobody", len(decoys))
    return decoys
