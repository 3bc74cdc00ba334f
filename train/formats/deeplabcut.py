"""Read DeepLabCut's labels: a project, one video's folder, or one table."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from floatpose.runtime.errors import InputError
from floatpose.runtime.sources.recordings import VIDEO_SUFFIXES
from floatpose.train.formats.deeplabcut_table import parse_table
from floatpose.train.formats.image_size import image_size
from floatpose.train.formats.locating import Locator
from floatpose.train.formats.subjects import subject_of, with_room_for_unlabelled_parts
from floatpose.train.formats.text import read_yaml
from floatpose.train.labels import LabelFile, LabelledImage, joined

# People do label a little beyond a frame's edge. Farther than this many frames, a number is wrong.
FAR_OUTSIDE = 1.0


def tables_in(folder: Path) -> list[Path]:
    """DeepLabCut saves each table twice. Either copy stands for the CSV."""
    patterns = ("labeled-data/*/CollectedData*", "*/CollectedData*", "CollectedData*")
    for pattern in patterns:
        found = [p for p in folder.glob(pattern) if p.suffix in (".csv", ".h5")]
        # Its converters leave the table as it was beside the new one, under these names.
        current = (p for p in found if not p.stem.endswith(("windows", "singleanimal")))
        if tables := sorted({path.with_suffix(".csv") for path in current}):
            return tables
    return []


def read_project(folder: Path) -> LabelFile:
    tables = tables_in(folder)
    if not tables:
        raise InputError(f"{folder} has no labeled-data/*/CollectedData*.csv")
    if scorer := _config(tables[0]).get("scorer"):
        # A second person's table labels the same frames again.
        own = {table.parent: table for table in tables if table.stem == f"CollectedData_{scorer}"}
        tables = sorted({own.get(table.parent, table) for table in tables})
    files = [read_table(table) for table in tables]
    names = files[0].names
    for file in files:
        if set(file.names) != set(names):
            raise InputError(f"{file.path} has other body parts than {files[0].path}")
    images = tuple(image for file in files for image in joined(file, names).images)
    if len({image.path for image in images}) < len(images):
        raise InputError(f"{folder} has several tables for the same frames: name the ones to use")
    return replace(files[0], path=folder, images=images)


def read_table(path: Path) -> LabelFile:
    if (
        path.suffix.lower() == ".h5"
    ):  # Reading pandas' HDF5 would unpickle, and so run, its content.
        path = path.with_suffix(".csv")
    if not path.exists():
        raise InputError(f"{path} is missing: DeepLabCut writes it beside the .h5 when you save")
    names, rows = parse_table(path)
    project = _project_of(path)
    locator, video = Locator([project, path.parent]), _video_of(path)
    images: dict[Path, LabelledImage] = {}
    for row in rows:
        subjects = tuple(filter(None, map(subject_of, row.points)))
        if not subjects:  # A frame that was extracted, and not labelled yet.
            continue
        image = locator.file(row.image_name, row.where)
        if image in images:
            raise InputError(f"{row.where} labels {row.image_name} a second time")
        size = image_size(image)
        if (np.abs(row.points / size - 0.5) > 0.5 + FAR_OUTSIDE).any():
            raise InputError(
                f"{row.where} has a point far outside its image of {size[0]}x{size[1]}: "
                "a spreadsheet may have dropped its decimal point"
            )
        images[image] = LabelledImage(image, None, None, subjects, np.zeros((0, 4)), True, video)
    listed = _config(path).get("skeleton")
    pairs = [e for e in listed if isinstance(e, list) and len(e) == 2] if listed else []
    edges = tuple((start, end) for start, end in pairs if start in names and end in names)
    labelled = with_room_for_unlabelled_parts([*images.values()])
    return LabelFile(path, names, edges, np.ones(len(names), bool), labelled)


def _project_of(table: Path) -> Path:
    folder = table.absolute().parent
    return folder.parent.parent if folder.parent.name == "labeled-data" else folder


def _config(table: Path) -> dict[str, str | list[object]]:
    path = _project_of(table) / "config.yaml"
    return read_yaml(path) if path.is_file() else {}


def _video_of(table: Path) -> Path | None:
    """The project's copy of the video that the table's frames were taken from."""
    name = table.absolute().parent.name
    videos = sorted((_project_of(table) / "videos").glob("*"))
    named = (v for v in videos if v.stem == name and v.suffix.lower() in VIDEO_SUFFIXES)
    return next((video.resolve() for video in named if video.is_file()), None)
