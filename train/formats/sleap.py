"""Read SLEAP's labels, with their videos or with their frames inside."""

from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from floatpose.runtime.arrays import Image
from floatpose.runtime.errors import InputError, missing_extra
from floatpose.train.formats.locating import Locator
from floatpose.train.formats.subjects import (
    checked_names,
    subject_of,
    with_room_for_unlabelled_parts,
)
from floatpose.train.labels import LabelFile, LabelledImage, Subject


def read_sleap(path: Path) -> LabelFile:
    try:
        import sleap_io
    except ModuleNotFoundError as error:
        raise missing_extra(error, "sleap") from None
    try:
        # Unopened, a video that the file names by URL is never fetched.
        labels = sleap_io.load_slp(str(path.resolve()), open_videos=False)
    except Exception as error:  # h5py's errors and its own share no narrower base class.
        raise InputError(f"{path} is damaged or not a SLEAP file ({error})") from None
    if len(labels.skeletons) != 1:
        raise InputError(f"{path} has {len(labels.skeletons)} skeletons: keep one of them")
    (skeleton,) = labels.skeletons
    names = checked_names(skeleton.node_names, path)
    folder = path.absolute().parent
    locator = Locator([folder, folder / "videos", folder.parent])

    images = []
    for frame in labels.labeled_frames:
        # A prediction that nobody has corrected is not a label, though a subject may be there.
        subjects = tuple(filter(None, (subject_of(one.numpy()) for one in frame.user_instances)))
        if subjects or frame.is_negative:
            images.append(_image(frame, subjects, path, locator))
    edges, pairs = (
        tuple((names[start], names[end]) for start, end in listed)
        for listed in (skeleton.edge_inds, skeleton.symmetry_inds)
    )
    covered = np.ones(len(names), bool)
    return LabelFile(path, names, edges, covered, with_room_for_unlabelled_parts(images), pairs)


def _image(
    frame: Any, subjects: tuple[Subject, ...], path: Path, locator: Locator
) -> LabelledImage:
    video, index = frame.video, int(frame.frame_idx)
    labelled = partial(
        LabelledImage,
        size=None,
        subjects=subjects,
        crowds=np.zeros((0, 4)),
        complete=not frame.unused_predictions,
    )
    if isinstance(video.filename, list):
        if index >= len(video.filename):
            raise InputError(f"{path} labels image {index} of {len(video.filename)}")
        return labelled(locator.file(video.filename[index], path), None)
    if dataset := video.backend_metadata.get("dataset"):
        file = locator.file(video.filename, path)
        return labelled(file / dataset, index, fetch=partial(_stored_frame, file, dataset, index))
    return labelled(locator.file(video.filename, path), index)


def _stored_frame(file: Path, dataset: str, index: int) -> Image:
    import sleap_io

    try:
        pixels = sleap_io.Video.from_filename(str(file), dataset=dataset)[index]
    except Exception as error:
        raise InputError(f"cannot read frame {index} of {dataset} in {file} ({error})") from None
    return cv2.cvtColor(pixels, cv2.COLOR_GRAY2BGR if pixels.shape[2] == 1 else cv2.COLOR_RGB2BGR)
