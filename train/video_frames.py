"""Read chosen frames of a video."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import cv2

from floatpose.runtime.arrays import Image

# A seek decodes from the keyframe before it, so a nearer frame is quicker to reach by reading on.
SEEK_FRAMES = 100


def frames_at(path: Path, numbers: Iterable[int]) -> Iterator[Image]:
    """The frames with these rising numbers, until the video ends."""
    video = cv2.VideoCapture(str(path), cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, 1])
    try:
        video.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)
        position = 0
        for number in numbers:
            if number - position > SEEK_FRAMES:
                video.set(cv2.CAP_PROP_POS_FRAMES, number)
                position = number
            if not all(video.grab() for _ in range(position, number + 1)):
                return
            position = number + 1
            yield video.retrieve()[1]
    finally:
        video.release()
