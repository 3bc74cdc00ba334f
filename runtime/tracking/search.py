"""When and where to look for one source's new subjects."""

import math
from dataclasses import replace

import numpy as np

from floatpose.runtime.arrays import Array
from floatpose.runtime.boxes import clear_of, overlaps
from floatpose.runtime.crop import size_of
from floatpose.runtime.detector import Detector
from floatpose.runtime.sources.frames import Frame

DETECT_SECONDS = 0.3
# The timer while nobody is in view, or somebody is missing or weak.
SEARCH_SECONDS = 0.09
# Boxes from this share of the detection threshold are faint, and get a glance now and then.
FAINT_SHARE = 0.25
# Of the frame. Anything smaller is a few blurred pixels to either network.
GLANCE_LENGTH_SHARE = 0.06
# A place that was glanced at waits this long for the next glance: most are furniture.
GLANCE_AGAIN_SECONDS = 1.5
SAME_PLACE_IOU = 0.4
ROUNDING_SECONDS = 1e-6


class Search:
    def __init__(self, detector: Detector, phase: float) -> None:
        """`phase`, from 0 to 1, keeps several sources' timers from running out together."""
        self._threshold, self._head_start = detector.threshold, phase * DETECT_SECONDS
        self._detector = replace(detector, threshold=FAINT_SHARE * detector.threshold)
        self._detected_at, self._count = -math.inf, 0
        self._glances: list[tuple[float, Array]] = []

    def is_due(self, seconds: float, is_settled: bool) -> bool:
        timer = DETECT_SECONDS if is_settled else SEARCH_SECONDS
        return seconds - self._detected_at >= timer - ROUNDING_SECONDS

    def detect(self, frame: Frame) -> tuple[Array, Array]:
        """The clear boxes and the faint ones, best first."""
        # A large frame is searched one tile at a time, once a first search has covered all of it.
        tile = self._count if self._count and not frame.is_still else None
        self._detected_at = frame.time - (0 if self._count else self._head_start)
        self._count += 1
        boxes, scores = self._detector.detect(frame.image, tile)
        return boxes[scores >= self._threshold], boxes[scores < self._threshold]

    def glance(self, frame: Frame, faint: Array, taken: Array) -> Array:
        """One of the `faint` boxes or none, to show the pose network, which is the better judge."""
        self._glances = [g for g in self._glances if frame.time - g[0] < GLANCE_AGAIN_SECONDS]
        since = frame.time - self._glances[-1][0] if self._glances else math.inf
        if frame.is_still or not len(faint) or since < DETECT_SECONDS - ROUNDING_SECONDS:
            return faint[:0]
        lengths = (faint[:, 2:] - faint[:, :2]).max(axis=1) / max(size_of(frame.image))
        places = np.array([box for _, box in self._glances]).reshape(-1, 4)
        is_new = overlaps(faint, places).max(axis=1, initial=0) < SAME_PLACE_IOU
        chosen = faint[is_new & clear_of(faint, taken) & (lengths >= GLANCE_LENGTH_SHARE)][:1]
        self._glances += [(frame.time, box) for box in chosen]
        return chosen
