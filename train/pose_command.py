"""train-pose"""

from collections.abc import Sequence

from floatpose.train.arguments import run_training, training_parser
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
    run_training("pose", parser, argv)
