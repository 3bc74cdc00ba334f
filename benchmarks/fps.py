"""Time the streaming pipeline, stage by stage."""

import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from floatpose.runtime.arrays import Array, Graph
from floatpose.runtime.errors import InputError
from floatpose.runtime.estimator import Estimator
from floatpose.runtime.outputs.json_lines import encoded
from floatpose.runtime.pipeline import Pipeline
from floatpose.runtime.sources.feed import Feed

STAGES = ("source", "detector", "pose", "crops and tracks", "JSON")


@dataclass(frozen=True)
class Speed:
    frames: int
    subjects_per_frame: float
    fps: float
    """Of the pipeline and its JSON, without the source: a camera's frames come on their own."""
    latency_p50_ms: float
    latency_p99_ms: float
    stage_ms: dict[str, float]
    """The mean for each frame."""


class Stopwatch:
    def __init__(self) -> None:
        self.seconds: dict[str, float] = defaultdict(float)

    @contextmanager
    def timing(self, stage: str) -> Iterator[None]:
        began = time.perf_counter()
        yield
        self.seconds[stage] += time.perf_counter() - began

    def timed(self, stage: str, graph: Graph) -> Graph:
        def run(inputs: Mapping[str, Array]) -> Mapping[str, Array]:
            with self.timing(stage):
                return graph(inputs)

        return run


def measure_speed(estimator: Estimator, feed: Feed, start: int, count: int) -> Speed:
    """Time `count` frames after skipping `start`. This wraps the estimator's graphs for good."""
    watch, detector = Stopwatch(), estimator.require_detector()
    estimator.detector = replace(detector, graph=watch.timed("detector", detector.graph))
    estimator.reader = replace(estimator.reader, graph=watch.timed("pose", estimator.reader.graph))
    pipeline, batches = Pipeline(estimator), iter(feed)
    for _ in islice(batches, start):
        pass
    latencies: list[float] = []
    subjects = 0
    while len(latencies) < count:
        with watch.timing("source"):
            frames = next(batches, None)
        if frames is None:
            break
        with watch.timing("pipeline"):
            results = pipeline.process(frames)
        for result in results:
            with watch.timing("JSON"):
                encoded(result.record())
            latencies.append(result.latency_ms)
            subjects += len(result.ids)
    if not latencies:
        raise InputError(f"the source ends before frame {start}")
    seconds = watch.seconds
    seconds["crops and tracks"] = seconds["pipeline"] - seconds["detector"] - seconds["pose"]
    return Speed(
        frames=len(latencies),
        subjects_per_frame=subjects / len(latencies),
        fps=len(latencies) / (seconds["pipeline"] + seconds["JSON"]),
        latency_p50_ms=float(np.percentile(latencies, 50)),
        latency_p99_ms=float(np.percentile(latencies, 99)),
        stage_ms={stage: 1000 * seconds[stage] / len(latencies) for stage in STAGES},
    )
