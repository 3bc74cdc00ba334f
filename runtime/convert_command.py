"""runtime-convert"""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from floatpose.runtime.cli import Parser, one_line_errors
from floatpose.runtime.conversions import write_coco, write_deeplabcut, write_sleap
from floatpose.runtime.errors import InputError
from floatpose.runtime.log_reader import read_run

WRITER_OF_SUFFIX = {".h5": write_sleap, ".csv": write_deeplabcut, ".json": write_coco}
FORMATS = "SLEAP Analysis HDF5 (.h5), DeepLabCut CSV (.csv) or COCO results (.json)"


def main(argv: Sequence[str] | None = None) -> None:
    parser = Parser(prog="runtime-convert", description=f"Convert a keypoint log to {FORMATS}.")
    add = parser.add_argument
    add("logs", nargs="+", type=Path, metavar="LOG", help="a log, or the rotated logs of one run")
    add("--output", "--out", required=True, type=Path, metavar="FILE", help="its suffix chooses")
    add("--source", metavar="NAME", help="which source to take, where the log has several")
    arguments = parser.parse_args(argv)
    with one_line_errors(parser.prog, extra="hdf5"):
        path: Path = arguments.output
        if path.suffix.lower() not in WRITER_OF_SUFFIX:
            raise InputError(f"--output {path} must be {FORMATS}")
        if path.exists():
            raise InputError(f"{path} already exists: remove it, or choose another --output")
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".partial-") as scratch:
            staged = Path(scratch) / path.name
            WRITER_OF_SUFFIX[path.suffix.lower()](
                read_run(arguments.logs, arguments.source), staged
            )
            staged.replace(path)
        print(path)
