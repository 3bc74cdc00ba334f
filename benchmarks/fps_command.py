"""benchmark-fps"""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import asdict

from floatpose.benchmarks.fps import measure_speed
from floatpose.benchmarks.memory import peak_megabytes
from floatpose.benchmarks.report import benchmark_parser, chosen_estimator, publish
from floatpose.runtime.cli import at_least, one_line_errors
from floatpose.runtime.sources.demo import open_demo
from floatpose.runtime.sources.feed import Feed


def main(argv: Sequence[str] | None = None) -> None:
    parser = benchmark_parser("benchmark-fps", "Measure the streaming pipeline's speed and memory.")
    add = parser.add_argument
    add("--source", metavar="FILE|DIR|URL", help="default: the demo")
    add("--start", type=at_least(0), default=0, metavar="N", help="skip the first N frames")
    add("--max-frames", type=at_least(1), default=240, metavar="N", help="default: 240")
    arguments = parser.parse_args(argv)
    with one_line_errors(parser.prog):
        estimator = chosen_estimator(arguments)
        with closing(Feed([arguments.source or open_demo(endless=False)])) as feed:
            speed = measure_speed(estimator, feed, arguments.start, arguments.max_frames)
        source, peak = feed.sources[0].name, peak_megabytes()
        figures = {
            "backend": estimator.backend,
            "precision": estimator.precision,
            "source": source,
            "peak_memory_mb": peak,
        }
        rows = [
            (source, f"{estimator.backend} {estimator.precision}"),
            ("frames", speed.frames),
            ("subjects a frame", speed.subjects_per_frame),
            ("FPS", speed.fps),
            ("latency p50, ms", speed.latency_p50_ms),
            ("latency p99, ms", speed.latency_p99_ms),
            *((f"{stage}, ms a frame", ms) for stage, ms in speed.stage_ms.items()),
            ("peak memory, MB", peak),
        ]
        publish(arguments, figures | asdict(speed), rows)
