"""Sources that wait for the pipeline and never drop a frame: videos and images."""

import logging
import re
import threading
import time
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import Future
from contextlib import closing
from pathlib import Path

import cv2

from floatpose.runtime.errors import InputError
from floatpose.runtime.images import IMAGE_SUFFIXES, read_image
from floatpose.runtime.sources.frames import Frame, Shot, SourceStatus

VIDEO_SUFFIXES = frozenset(
    {".avi", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".mts", ".ts", ".webm", ".wmv"}
)
USUAL_FPS = 30.0
MAX_FPS = 1000.0
STILLS_FPS = 1.0
# A damaged stretch fails a few reads, and the frames after it are still good.
MAX_FAILED_READS = 30

log = logging.getLogger("floatpose")

Shots = Generator[Shot, None, None]


class Recording:
    def __init__(self, name: str, shots: Shots, fps: float, is_stills: bool = False) -> None:
        self.name, self.fps = name, fps
        self._shots, self._is_stills = shots, is_stills
        self._index = 0
        self._ended = False
        self._next: Shot | None = None
        if self.next_time() is None:
            raise InputError(f"{name} holds no frame that can be decoded")

    def next_time(self) -> float | None:
        """When the next frame was taken, or None at the end."""
        if self._next is None and not self._ended:
            self._next = next(self._shots, None)
            self._ended = self._next is None
        return self._next.time if self._next else None

    def take(self, captured_at: float) -> Frame:
        assert self._next
        (image, seconds, file), self._next = self._next, None
        self._index += 1
        stamps = seconds, captured_at, time.monotonic()
        return Frame(self.name, self._index - 1, image, *stamps, self._is_stills, file)

    def frames(self) -> Iterator[Frame]:
        """All that are left, for a reader that keeps in step with no other source."""
        while self.next_time() is not None:
            yield self.take(time.time())

    def status(self) -> SourceStatus:
        return SourceStatus("ended" if self._ended else "live")

    def close(self) -> None:
        self._shots.close()


def open_recording(path: Path, name: str) -> Recording:
    if path.is_dir():
        files = sorted(filter(is_image, path.iterdir()), key=natural_order)
        if not files:
            raise InputError(f"{name} holds no images ({', '.join(sorted(IMAGE_SUFFIXES))})")
        return Recording(name, _one_ahead(_stills(files)), STILLS_FPS, is_stills=True)
    if path.suffix.lower() in IMAGE_SUFFIXES:
        return Recording(name, _stills([path]), STILLS_FPS, is_stills=True)
    try:
        path.open("rb").close()
    except OSError as error:
        raise InputError(f"cannot read {name}: {error.strerror}") from None
    video = cv2.VideoCapture(str(path.absolute()), cv2.CAP_FFMPEG)
    if not video.isOpened() or codec_of(video) == "ansi":  # FFmpeg plays text files, too.
        raise InputError(f"{name} is damaged, or is not a video that FFmpeg can decode")
    return video_recording(video, name)


def video_recording(video: cv2.VideoCapture, name: str) -> Recording:
    video.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)
    return Recording(name, _one_ahead(_video_shots(video, name)), fps_of(video))


def fps_of(video: cv2.VideoCapture) -> float:
    stated = video.get(cv2.CAP_PROP_FPS)
    return stated if 0 < stated < MAX_FPS else USUAL_FPS


def codec_of(video: cv2.VideoCapture) -> str:
    return (int(video.get(cv2.CAP_PROP_FOURCC)) % 2**32).to_bytes(4, "little").decode("latin-1")


def _one_ahead(shots: Shots) -> Shots:
    """Decode the next frame on another thread, while the networks work on this one."""

    def decode(coming: Future[Shot | None]) -> None:
        try:
            coming.set_result(next(shots, None))
        except Exception as error:
            coming.set_exception(error)

    with closing(shots):
        shot = next(shots, None)
        while shot:
            # A new thread each time, since a pool takes no work once the main thread has ended.
            coming: Future[Shot | None] = Future()
            decoder = threading.Thread(target=decode, args=(coming,))
            decoder.start()
            try:
                yield shot
            finally:
                decoder.join()
            shot = coming.result()


def _video_shots(video: cv2.VideoCapture, name: str) -> Shots:
    interval = 1 / fps_of(video)
    duration = video.get(cv2.CAP_PROP_FRAME_COUNT) * interval
    seconds, failures = -interval, 0
    try:
        while failures < MAX_FAILED_READS:
            found, image = video.read()
            if found and failures:
                log.warning("%s is damaged near %.1f s: frames are missing there", name, seconds)
            failures = 0 if found else failures + 1
            if found:
                stamp = video.get(cv2.CAP_PROP_POS_MSEC) / 1000
                seconds = stamp if stamp > seconds else seconds + interval
                yield Shot(image, seconds)
    finally:
        video.release()
    if 0 <= seconds < 0.9 * duration - 1:
        log.warning("%s is cut short: its frames end at %.1f of %.1f s", name, seconds, duration)


def _stills(files: Sequence[Path]) -> Shots:
    for number, file in enumerate(files):
        yield Shot(read_image(file), number / STILLS_FPS, file.name)


def is_image(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES and not path.name.startswith(".")


def natural_order(path: Path) -> list[str | int]:
    """frame2 before frame10."""
    parts = re.split(r"([0-9]+)", path.name.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]
