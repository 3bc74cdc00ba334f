"""Read COCO-keypoints JSON."""

from collections import defaultdict
from pathlib import Path

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt

from floatpose.runtime.boxes import areas, box_around
from floatpose.runtime.errors import InputError
from floatpose.runtime.files import MEBIBYTE, read_json, validated
from floatpose.runtime.skeleton import MAX_KEYPOINTS
from floatpose.train.labels import LabelFile, LabelledImage, Subject, canonical

MAX_BYTES = 512 * MEBIBYTE
# The share of its box that a body covers, on average over COCO.
AREA_OF_BOX = 0.53


class _Entry(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)


class _Category(_Entry):
    id: str
    name: str | None = None
    keypoints: list[str] = Field([], max_length=MAX_KEYPOINTS)
    skeleton: list[tuple[int, int]] = []


class _Image(_Entry):
    id: str
    file_name: str
    width: int | None = None
    height: int | None = None
    frame_index: NonNegativeInt | None = None
    people_without_keypoints_missing: bool = False


class _Annotation(_Entry):
    image_id: str
    category_id: str | None = None
    bbox: list[float] | None = None
    area: float | None = None
    keypoints: list[float] | None = None
    iscrowd: bool = False


class _Coco(_Entry):
    categories: list[_Category] = Field(min_length=1)
    images: list[_Image] = Field(min_length=1)
    annotations: list[_Annotation]


def read_coco(path: Path) -> LabelFile:
    coco = validated(_Coco, read_json(path, MAX_BYTES), path)
    category = _subject_category(coco.categories, path)
    names = tuple(name.strip() for name in category.keypoints)
    if len({canonical(name) for name in names}) < len(names):
        raise InputError(f"{path}: two keypoints have the same name")
    image_ids = {image.id for image in coco.images}
    if len(image_ids) < len(coco.images):
        raise InputError(f"{path}: two images have the same id")
    category_ids = {None, *(category.id for category in coco.categories)}

    subjects, crowds = defaultdict(list), defaultdict(list)
    for number, annotation in enumerate(coco.annotations):
        where = f"{path}: annotations.{number}"
        if annotation.image_id not in image_ids:
            raise InputError(f"{where}: no image has the id {annotation.image_id}")
        if annotation.category_id not in category_ids:
            raise InputError(f"{where}: no category has the id {annotation.category_id}")
        if annotation.category_id not in (None, category.id):
            continue
        subject = _subject(annotation, len(names), where)
        if subject and annotation.iscrowd:
            crowds[annotation.image_id].append(subject.box)
        elif subject:
            subjects[annotation.image_id].append(subject)

    # A file that never labels two subjects in one image may well be skipping bystanders.
    labels_everyone = any(len(found) > 1 for found in subjects.values())
    images = tuple(
        LabelledImage(
            path=_image_path(path, image.file_name),
            frame_index=image.frame_index,
            size=(image.width, image.height) if image.width and image.height else None,
            subjects=tuple(subjects[image.id]),
            crowds=np.array(crowds[image.id]).reshape(-1, 4),
            complete=(labels_everyone or not subjects[image.id])
            and not image.people_without_keypoints_missing,
        )
        for image in coco.images
    )
    return LabelFile(path, names, _edges(category, names, path), np.ones(len(names), bool), images)


def _subject_category(categories: list[_Category], path: Path) -> _Category:
    candidates = [category for category in categories if category.keypoints] or categories
    if len(candidates) > 1:
        kinds = ", ".join(category.name or category.id for category in candidates[:5])
        raise InputError(f"{path} labels several kinds of subject ({kinds}): keep one of them")
    return candidates[0]


def _edges(category: _Category, names: tuple[str, ...], path: Path) -> tuple[tuple[str, str], ...]:
    # COCO counts these from 1, and some tools from 0.
    first = 0 if any(0 in edge for edge in category.skeleton) else 1
    name_of = dict(enumerate(names, first))
    try:
        return tuple((name_of[start], name_of[end]) for start, end in category.skeleton)
    except KeyError as error:
        raise InputError(f"{path}: its skeleton joins keypoint {error} of {len(names)}") from None


def _subject(annotation: _Annotation, count: int, where: str) -> Subject | None:
    """The annotation's subject, or None where it marks nothing at all."""
    values = np.array(annotation.keypoints or [0.0] * 3 * count)
    if len(values) != 3 * count:
        raise InputError(
            f"{where}: {count} keypoints need {3 * count} numbers, and it has {len(values)}"
        )
    points = values.reshape(count, 3)
    labelled = (points[:, 2] > 0) & np.isfinite(points).all(axis=1)
    keypoints = np.where(labelled[:, None], points[:, :2], 0.0)

    bbox = np.array(annotation.bbox or [0.0] * 4)
    if len(bbox) != 4 or not np.isfinite(bbox).all() or (bbox[2:] < 0).any():
        raise InputError(f"{where}: bbox must be x, y, width and height")
    if (bbox[2:] > 0).all():
        box = np.concatenate([bbox[:2], bbox[:2] + bbox[2:]])
    elif labelled.any():
        box = box_around(keypoints[labelled])
    else:
        return None
    stated_area = annotation.area or 0.0
    area = stated_area if 0 < stated_area < np.inf else AREA_OF_BOX * float(areas(box))
    return Subject(box, area, keypoints, labelled)


def _image_path(label_path: Path, file_name: str) -> Path:
    path = label_path.parent / file_name.replace("\\", "/")
    if not path.is_file():
        raise InputError(f"{label_path} names {file_name}, but there is no file {path}")
    return path.resolve()
