"""Find the frames before and after each labelled one."""

import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

from floatpose.runtime.crop import size_of
from floatpose.runtime.fusion import OFFSETS, REACH
from floatpose.train.footage.reserved import NOTHING
from floatpose.train.footage.thinning import alike, thumbnail
from floatpose.train.formats.image_size import image_size
from floatpose.train.frame_cache import cached_frames
from floatpose.train.labels import Fetch, LabelFile, LabelledImage

Moments = Mapping[tuple[Path, int], Fetch]

log = logging.getLogger("floatpose")


def with_context(
    file: LabelFile, step: int, reserved: Mapping[Path, range], cache: Path
) -> LabelFile:
    """Neighbours come from the video, or else from files numbered alike. None is `reserved`."""
    moments = [image.moment for image in file.images]
    wanted = (
        (video, number + step * offset)
        for video, number in filter(None, moments)
        for offset in OFFSETS
        if video.is_file()  # A SLEAP package holds the labelled frames alone.
    )
    in_videos = cached_frames(
        ((video, n) for video, n in wanted if n >= 0 and n not in reserved.get(video, NOTHING)),
        cache,
    )
    images = []
    for image in file.images:
        from_video = _from_video(image, step, in_videos)
        from_files = _from_siblings(image, step, reserved) if image.frame_index is None else []
        pairs = max(_paired(from_video), _paired(from_files), key=len)
        images.append(replace(image, neighbours=pairs))
    return replace(file, images=tuple(images))


def report_context(files: Sequence[LabelFile]) -> None:
    for file in files:
        pairs = [len(image.neighbours) for image in file.images]
        log.info(
            "Context of %s: %d of %d neighbours are missing; %d of %d frames have none",
            *(file.title, 2 * (REACH * len(pairs) - sum(pairs)), 2 * REACH * len(pairs)),
            *(pairs.count(0), len(pairs)),
        )


def _paired(neighbours: Sequence[Fetch | None]) -> tuple[tuple[Fetch, Fetch], ...]:
    pairs = takewhile(all, zip(neighbours[::2], neighbours[1::2], strict=True))
    return tuple((before, after) for before, after in pairs if before and after)


def _from_video(image: LabelledImage, step: int, in_videos: Moments) -> list[Fetch | None]:
    if image.moment not in in_videos or image.moment is None:
        return []
    video, number = image.moment
    if image.frame_index is None:
        # A still may have been cropped from its frame, or be numbered in another way.
        still, frame = image.read(), in_videos[video, number]()
        if size_of(still) != size_of(frame) or not alike(thumbnail(still), thumbnail(frame)):
            return []
    return [in_videos.get((video, number + step * offset)) for offset in OFFSETS[1:]]


def _from_siblings(
    image: LabelledImage, step: int, reserved: Mapping[Path, range]
) -> list[Fetch | None]:
    numbered = re.fullmatch(r"(.*?)([0-9]{1,9})([^0-9]*)", image.path.stem)
    if not numbered:
        return []
    start, digits, end = numbered.groups()

    def sibling(number: int) -> Fetch | None:
        for written in (str(number).zfill(len(digits)), str(number)):
            path = image.path.with_stem(f"{start}{written}{end}")
            is_usable = number >= 0 and path not in reserved and path.is_file()
            if is_usable and image_size(path) == image_size(image.path):
                return replace(image, path=path).read
        return None

    return [sibling(int(digits) + step * offset) for offset in OFFSETS[1:]]
