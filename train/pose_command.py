"""train-pose"""

from collections.abc import Sequence

from floatpose.runtime.cli import one_line_errors
from floatpose.train.arguments import training_parser
from floatpose.train.backbone_specs import BACKBONES


def main(argv: Sequence[str] | None = None) -> None:
    parser = training_parser(
        "train-pose", "Train a pose network on labelled images.", [*BACKBONES], 1e-3
    )
    parser.add_argument(
        "--skeleton",
        metavar="NAME|FILE",
        help="coco17, or a skeleton's JSON file (default: the label files' own keypoints)",
    )
    arguments = parser.parse_args(argv)
    with one_line_errors(parser.prog, extra="train"):
        from floatpose.train.launch import launch  # Slow to import, and optional.

        launch("pose", arguments)
