"""Frames in, tracked and smoothed poses out."""

import os
import time
from collections import defaultdict
from collections.abc import Generator, Sequence
from contextlib import closing
from itertools import islice

from floatpose.runtime.arrays import Size
from floatpose.runtime.detector import MAX_BOXES
from floatpose.runtime.errors import InputError
from floatpose.runtime.estimator import Estimator
from floatpose.runtime.poses import Poses
from floatpose.runtime.result import Result
from floatpose.runtime.sources.captures import CameraMode
from floatpose.runtime.sources.feed import Address, Feed
from floatpose.runtime.sources.frames import Frame
from floatpose.runtime.tracking.tracker import DEFAULT_MAX_SUBJECTS, Tracker


class Pipeline:
    """One loaded model, and a tracker for each source."""

    def __init__(
        self, estimator: Estimator, smooth: bool = True, max_subjects: int = DEFAULT_MAX_SUBJECTS
    ) -> None:
        if not 1 <= max_subjects <= MAX_BOXES:
            raise InputError(f"the most subjects must be from 1 to {MAX_BOXES}")
        estimator.require_detector()
        self._estimator, self._smooth = estimator, smooth
        self._trackers: dict[str, Tracker] = defaultdict(lambda: Tracker(estimator, max_subjects))

    def process(self, frames: Sequence[Frame]) -> list[Result]:
        """`frames` come from different sources, whose followed subjects share one batch."""
        looks = [self._trackers[frame.source].looks(frame) for frame in frames]
        poses = iter(self._estimator.reader.read([look for some in looks for look in some]))
        found = []
        for frame, some in zip(frames, looks, strict=True):
            tracks = self._trackers[frame.source].update(frame, list(islice(poses, len(some))))
            smooth = self._smooth and not frame.is_still
            shown = [track.smoothed() if smooth else track.pose for track in tracks]
            found.append(
                (tuple(t.id for t in tracks), Poses.of(shown, self._estimator.skeleton.names))
            )
        done = time.monotonic()
        return [
            Result(
                source=frame.source,
                frame=frame.index,
                time=frame.time,
                captured_at=frame.captured_at,
                latency_ms=1000 * (done - frame.arrived),
                ids=ids,
                poses=frame_poses,
                image=frame.image,
                file=frame.file,
            )
            for frame, (ids, frame_poses) in zip(frames, found, strict=True)
        ]


def stream(
    source: Address | Sequence[Address],
    model: str | os.PathLike[str] | Estimator = "person",
    *,
    backend: str = "auto",
    precision: str | None = None,
    smooth: bool = True,
    max_subjects: int = DEFAULT_MAX_SUBJECTS,
    max_frames: int | None = None,
    wait: bool = False,
    camera_size: Size | None = None,
    camera_fps: float | None = None,
) -> Generator[Result, None, None]:
    """A result for each frame of a camera number, path, URL or pipeline, or of a list of them.

    The sources open on the first iteration, and close when the generator does.
    """
    estimator = (
        model if isinstance(model, Estimator) else Estimator(model, backend, None, precision)
    )
    pipeline = Pipeline(estimator, smooth, max_subjects)
    addresses = [source] if isinstance(source, int | str | os.PathLike) else source
    with closing(Feed(addresses, CameraMode(camera_size, camera_fps), wait)) as feed:
        yield from islice((r for frames in feed for r in pipeline.process(frames)), max_frames)
