"""Videos with the poses drawn in, one for each source."""

import logging
import shutil
from pathlib import Path

import cv2

from floatpose.runtime.arrays import Image
from floatpose.runtime.crop import Crop, size_of
from floatpose.runtime.errors import FloatposeError
from floatpose.runtime.files import MEBIBYTE
from floatpose.runtime.outputs.numbering import claim_next
from floatpose.runtime.outputs.painter import Painter
from floatpose.runtime.result import Result
from floatpose.runtime.sources.feed import Source

CODEC_OF_SUFFIX = {".mp4": "mp4v", ".mkv": "mp4v", ".avi": "MJPG"}
# OpenCV does not report a failed write, and an MP4 that cannot be finished does not play.
RESERVE_BYTES = 32 * MEBIBYTE
# Dropped frames are filled in so that the video plays in real time, but an outage is not.
MAX_FILL_SECONDS = 1.0

log = logging.getLogger("floatpose")


class AnnotatedVideo:
    def __init__(self, path: Path, source: Source, painter: Painter) -> None:
        self._path, self._source, self._painter = claim_next(path), source, painter
        self._writer: cv2.VideoWriter | None = None
        self._last: tuple[int, Image] | None = None
        log.info("Writing %s", self._path)

    def write(self, result: Result) -> None:
        if result.source != self._source.name:
            return
        if shutil.disk_usage(self._path.parent).free < RESERVE_BYTES:
            raise FloatposeError(f"cannot write {self._path}: No space left on device")
        image = self._painter.annotated(result)
        self._writer = self._writer or self._open(image)
        if self._last:
            last_frame, last_image = self._last
            if image.shape != last_image.shape:
                image = Crop.of_frame(image, size_of(last_image)).cut(image)
            dropped = result.frame - last_frame - 1
            for _ in range(min(dropped, round(MAX_FILL_SECONDS * self._source.fps))):
                self._writer.write(last_image)
        self._writer.write(image)
        self._last = result.frame, image

    def close(self) -> None:
        if self._writer:
            self._writer.release()
        else:
            self._path.unlink(missing_ok=True)

    def _open(self, image: Image) -> cv2.VideoWriter:
        codec = cv2.VideoWriter.fourcc(*CODEC_OF_SUFFIX[self._path.suffix.lower()])
        fps = round(self._source.fps, 2)  # MPEG-4 cannot state a finer rate.
        writer = cv2.VideoWriter(
            str(self._path.absolute()), cv2.CAP_FFMPEG, codec, fps, size_of(image)
        )
        if not writer.isOpened():
            raise FloatposeError(f"OpenCV cannot encode {size_of(image)} pixels as {self._path}")
        return writer
