"""benchmark-accuracy"""

import math
from collections.abc import Sequence
from pathlib import Path

from floatpose.benchmarks.report import benchmark_parser, chosen_estimator, publish
from floatpose.runtime.cli import one_line_errors, say

HEADINGS = (
    "file",
    "turn",
    "subjects",
    "found %",
    "AP",
    "AP50",
    "AP75",
    "AR",
    "mean px",
    "median px",
)


def main(argv: Sequence[str] | None = None) -> None:
    parser = benchmark_parser("benchmark-accuracy", "Measure AP, AR and pixel error on labels.")
    add = parser.add_argument
    add("--val", "--labels", required=True, nargs="+", type=Path, metavar="PATH", help="labels")
    add("--boxes", choices=["given", "detector"], default="given", help="default: given")
    add("--turn", nargs="+", type=float, default=[0.0], metavar="DEGREES", help="turn the images")
    arguments = parser.parse_args(argv)
    if not all(map(math.isfinite, arguments.turn)):
        parser.error("--turn takes degrees")
    with one_line_errors(parser.prog, extra="accuracy"):
        from floatpose.benchmarks.accuracy import measure_accuracy  # Needs pycocotools.
        from floatpose.train.formats.any_format import read_labels

        estimator = chosen_estimator(arguments)
        results, rows = [], []
        for file in [read_labels(path, "val") for path in arguments.val]:
            for turn in arguments.turn:
                say(
                    f"Scoring {len(file.images)} images of {file.title}, turned by {turn:g} degrees"
                )
                figures = measure_accuracy(estimator, file, arguments.boxes == "detector", turn)
                results.append({"file": file.title, "turn": turn, **figures.rounded()})
                rows.append((file.title, f"{turn:g}", *dict(figures).values()))
        publish(arguments, {"boxes": arguments.boxes, "results": results}, [HEADINGS, *rows])
