"""A source that runs on whether or not the pipeline keeps up."""

import logging
import threading
import time
from collections.abc import Callable, Iterator

import cv2

from floatpose.runtime.arrays import Image
from floatpose.runtime.errors import InputError
from floatpose.runtime.sources.captures import READ_TIMEOUT_MS
from floatpose.runtime.sources.frames import Frame, SourceStatus
from floatpose.runtime.sources.recordings import USUAL_FPS, fps_of

STALL_SECONDS = 2.0
TIMEOUT_SLACK_SECONDS = 0.3
# Nothing decodes until a keyframe, and some cameras send one only this often.
KEYFRAME_SECONDS = 30.0
FIRST_RETRY_SECONDS = 0.25
LONGEST_RETRY_SECONDS = 1.0
# A source's clock that jumps by more than this, beyond the time that really passed, was reset.
CLOCK_JUMP_SECONDS = 5.0

log = logging.getLogger("floatpose")

Connect = Callable[[], cv2.VideoCapture]


class LiveSource:
    """A thread keeps only the newest frame, and reconnects for ever."""

    def __init__(
        self,
        name: str,
        connect: Connect,
        capture: cv2.VideoCapture | None,
        arrival: threading.Event,
        has_clock: Callable[[cv2.VideoCapture], bool] = lambda capture: True,
    ) -> None:
        """`capture` is a connection already made, and `arrival` is set on every new frame."""
        self.name = name
        self.fps = fps_of(capture) if capture else USUAL_FPS
        self._connect, self._arrival, self._has_clock = connect, arrival, has_clock
        self._lock, self._closing = threading.Lock(), threading.Event()
        self._newest: Frame | None = None
        self._is_taken = True
        self._state, self._dropped, self._reconnects = "waiting", 0, 0
        self._thread = threading.Thread(target=self._run, args=(capture,), daemon=True)
        self._thread.start()

    def take(self) -> Frame | None:
        """The newest frame, unless it has been taken already."""
        self._notice_stall()
        with self._lock:
            was_taken, self._is_taken = self._is_taken, True
            return None if was_taken else self._newest

    def status(self) -> SourceStatus:
        self._notice_stall()
        return SourceStatus(self._state, self._dropped, self._reconnects)

    def stop(self) -> None:
        self._closing.set()

    def close(self) -> None:
        self.stop()
        # A thread that returns from OpenCV while Python is exiting can abort the process.
        self._thread.join(timeout=15)

    def _notice_stall(self) -> None:
        # The reading thread cannot: it is the one that is stuck.
        with self._lock:
            age = time.monotonic() - self._newest.arrived if self._newest else 0.0
            if self._state != "live" or age < STALL_SECONDS:
                return
            self._state = "stalled"
        log.warning("%s has stalled: no frame for %.1f s", self.name, age)

    def _run(self, capture: cv2.VideoCapture | None) -> None:
        pause, has_complained = FIRST_RETRY_SECONDS, False
        while not self._closing.is_set():
            try:
                capture = capture or self._connect()
                if self._read_until_failure(capture):
                    pause = FIRST_RETRY_SECONDS
                elif self._state == "waiting":
                    raise InputError(f"{self.name} opens but gives no frames")
            except (InputError, cv2.error) as error:
                if self._state == "waiting" and not has_complained:
                    reason = error if isinstance(error, InputError) else f"{self.name} failed"
                    log.warning("%s; waiting for it", reason)
                    has_complained = True
            finally:
                if capture:
                    capture.release()  # A handle that has failed once never recovers.
                capture = None
            if self._state in ("live", "stalled") and not self._closing.is_set():
                self._state = "lost"
                log.warning("%s is lost; reconnecting", self.name)
            self._closing.wait(pause)
            pause = min(2 * pause, LONGEST_RETRY_SECONDS)

    def _read_until_failure(self, capture: cv2.VideoCapture) -> bool:
        """Whether any frame came."""
        has_clock, last_stamp = self._has_clock(capture), None
        self.fps = fps_of(capture)
        for image in self._images(capture):
            arrived, stamp = time.monotonic(), capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
            index, seconds = 0, 0.0
            if before := self._newest:
                step = arrived - before.arrived
                if has_clock and last_stamp is not None:
                    own_step = stamp - last_stamp
                    step = own_step if 0 < own_step < step + CLOCK_JUMP_SECONDS else step
                index, seconds = before.index + 1, before.time + step
            last_stamp = stamp
            if image.ndim == 2 or image.shape[2] == 4:  # As some pipelines deliver it.
                image = cv2.cvtColor(
                    image, cv2.COLOR_GRAY2BGR if image.ndim == 2 else cv2.COLOR_BGRA2BGR
                )
            self._publish(Frame(self.name, index, image, seconds, time.time(), arrived))
        return last_stamp is not None

    def _images(self, capture: cv2.VideoCapture) -> Iterator[Image]:
        give_up_at, has_begun = time.monotonic() + KEYFRAME_SECONDS, False
        while not self._closing.is_set():
            asked = time.monotonic()
            found, image = capture.read()
            overtime = time.monotonic() - asked - READ_TIMEOUT_MS / 1000
            # On a timeout, FFmpeg hands over a frame that it was holding: no sign of life.
            is_stale = has_begun and 0 <= overtime < TIMEOUT_SLACK_SECONDS
            if found and not is_stale:
                has_begun = True
                yield image
            elif has_begun or overtime < 0 or time.monotonic() > give_up_at:
                return

    def _publish(self, frame: Frame) -> None:
        with self._lock:
            before, self._state = self._state, "live"
            self._dropped += not self._is_taken
            self._reconnects += before == "lost"
            self._newest, self._is_taken = frame, False
        self._arrival.set()
        if before in ("stalled", "lost"):
            log.warning("%s is back", self.name)
