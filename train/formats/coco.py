"""Read COCO-keypoints JSON."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt

from floatpose.runtime.errors import InputError
from floatpose.runtime.files import MEBIBYTE, read_json, validated
from floatpose.train.formats.locating import Locator
from floatpose.train.formats.subjects import checked_names, subject_of
from floatpose.train.labels import LabelFile, LabelledImage, Subject

MAX_BYTES = 512 * MEBIBYTE


class _Entry(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)


class _Category(_Entry):
    id: str
    name: str | None = None
    keypoints: list[str] = []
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
    names = checked_names(category.keypoints, path)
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
    locator = Locator(_image_folders(path))
    images = tuple(
        LabelledImage(
            path=locator.file(image.file_name, path),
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
    keypoints = np.where(points[:, 2:] > 0, points[:, :2], np.nan)

    bbox = np.array(annotation.bbox or [0.0] * 4)
    if len(bbox) != 4 or not np.isfinite(bbox).all() or (bbox[2:] < 0).any():
        raise InputError(f"{where}: bbox must be x, y, width and height")
    box = np.concatenate([bbox[:2], bbox[:2] + bbox[2:]]) if (bbox[2:] > 0).all() else None
    subject, area = subject_of(keypoints, box), annotation.area or 0.0
    return replace(subject, area=area) if subject and 0 < area < np.inf else subject


def _image_folders(path: Path) -> list[Path]:
    """Beside the file, or where COCO and CVAT keep the images of annotations/*_<subset>.json."""
    folder, subset = path.parent, path.stem.rpartition("_")[2]
    root = folder.absolute().parent if folder.absolute().name == "annotations" else folder
    return [folder, root / "images" / subset, root / subset, root / "images", root]
