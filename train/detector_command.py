"""train-detector"""

from collections.abc import Sequence

from floatpose.train.arguments import run_training, training_parser
from floatpose.train.backbone_specs import BACKBONES


def main(argv: Sequence[str] | None = None) -> None:
    pyramids = [n for n, spec in BACKBONES.items() if spec.stride == 32 and not spec.neck_width]
    parser = training_parser(
        "train-detector",
        "Train a detector that finds one kind of subject at any angle.",
        pyramids,
        2e-3,
    )
    parser.add_argument(
        "--skeleton",
        metavar="NAME|FILE",
        help="accepted so that both trainers take the same arguments; a detector needs none",
    )
    run_training("detector", parser, argv)


if __name__ == "__main__":
    main()
