"""Write a log's tracks in other tools' formats."""

import csv
import json
from array import array
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from floatpose.runtime.arrays import Array
from floatpose.runtime.errors import InputError
from floatpose.runtime.log_reader import FrameRecord

# Both table formats have a place for every id in every frame, whether or not it was in view.
MAX_CSV_CELLS = 500_000_000
MAX_HDF5_PLACES = 10_000_000_000
CHUNK_FRAMES = 1024
SCORER = "floatpose"


@dataclass(frozen=True)
class Trajectory:
    frames: Array
    """(T,) the frames in which the subject was in view."""
    scores: Array
    points: Array
    """(T, K, 3) x, y and score."""


@dataclass(frozen=True)
class Tracks:
    source: str
    names: tuple[str, ...]
    frame_count: int
    by_id: dict[int, Trajectory]


def collect_tracks(records: Iterable[FrameRecord]) -> Tracks:
    names: tuple[str, ...] = ()
    source, frame_count = "", 0
    rows: dict[int, array[float]] = defaultdict(lambda: array("d"))
    for record in records:
        source, frame_count = record.source, record.frame + 1
        if len({subject.id for subject in record.subjects}) < len(record.subjects):
            raise InputError(f"frame {record.frame} has one id twice")
        for subject in record.subjects:
            names = names or tuple(subject.keypoints)
            points = (value for point in subject.keypoints.values() for value in point)
            rows[subject.id].extend((record.frame, subject.score, *points))
    if not names:
        raise InputError("nobody is in view in this log, so there are no tracks to write")
    tables = {id_: np.frombuffer(rows[id_]).reshape(-1, 2 + 3 * len(names)) for id_ in sorted(rows)}
    by_id = {
        id_: Trajectory(
            table[:, 0].astype(int), table[:, 1], table[:, 2:].reshape(len(table), -1, 3)
        )
        for id_, table in tables.items()
    }
    return Tracks(source, names, frame_count, by_id)


def write_sleap(records: Iterable[FrameRecord], path: Path) -> None:
    """SLEAP's Analysis HDF5. Only the stretches in which a subject was in view take up space."""
    import h5py  # Optional.

    tracks = collect_tracks(records)
    ids, count, length = len(tracks.by_id), len(tracks.names), tracks.frame_count
    _refuse_over(ids * length, MAX_HDF5_PLACES, tracks, "places")
    chunk = min(CHUNK_FRAMES, length)
    with h5py.File(path, "w") as file:

        def by_frame(name: str, *middle: int) -> h5py.Dataset:
            shape, chunks = (ids, *middle, length), (1, *middle, chunk)
            return file.create_dataset(
                name, shape, "f8", chunks=chunks, fillvalue=np.nan, compression="gzip"
            )

        positions, point_scores = by_frame("tracks", 2, count), by_frame("point_scores", count)
        subject_scores = by_frame("instance_scores")
        by_frame("tracking_scores")
        occupancy = file.create_dataset(
            "track_occupancy", (length, ids), "u1", chunks=(chunk, 1), compression="gzip"
        )
        for row, track in enumerate(tracks.by_id.values()):
            starts = np.flatnonzero(np.diff(track.frames // chunk)) + 1
            for picks in np.split(np.arange(len(track.frames)), starts):
                frames = track.frames[picks]
                span, offsets = slice(frames[0], frames[-1] + 1), frames - frames[0]
                points = np.full((offsets[-1] + 1, count, 3), np.nan)
                scores = np.full(len(points), np.nan)
                points[offsets], scores[offsets] = track.points[picks], track.scores[picks]
                positions[row, ..., span], point_scores[row, :, span] = points.T[:2], points.T[2]
                subject_scores[row, span], occupancy[span, row] = scores, ~np.isnan(scores)
        file["track_names"] = np.array([f"id_{id_}".encode() for id_ in tracks.by_id])
        file["node_names"] = np.array([name.encode() for name in tracks.names])
        file["video_path"] = tracks.source


def write_deeplabcut(records: Iterable[FrameRecord], path: Path) -> None:
    """DeepLabCut's multi-animal table, with every frame, since readers go by row."""
    tracks = collect_tracks(records)
    width = 3 * len(tracks.names)
    _refuse_over(len(tracks.by_id) * width * tracks.frame_count, MAX_CSV_CELLS, tracks, "cells")
    columns = [
        (SCORER, f"id_{id_}", as_text(name), part)
        for id_ in tracks.by_id
        for name in tracks.names
        for part in ("x", "y", "likelihood")
    ]
    in_frame = defaultdict(list)
    for number, track in enumerate(tracks.by_id.values()):
        for frame, points in zip(track.frames.tolist(), track.points, strict=True):
            in_frame[frame].append((number * width, points))
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerows(
            zip(("scorer", "individuals", "bodyparts", "coords"), *columns, strict=True)
        )
        for frame in range(tracks.frame_count):
            cells = [""] * len(columns)
            for start, points in in_frame.get(frame, ()):
                cells[start : start + width] = points.ravel().tolist()
            writer.writerow([frame, *cells])


def write_coco(records: Iterable[FrameRecord], path: Path) -> None:
    """COCO keypoint results, with each frame's number as its image id."""
    with path.open("w", encoding="utf-8") as file:
        file.write("[")
        separator = "\n"
        for record in records:
            for subject in record.subjects:
                left, top, right, bottom = subject.box
                entry = {
                    "image_id": record.frame,
                    **({"file_name": record.file} if record.file else {}),
                    "category_id": 1,
                    "track_id": subject.id,
                    "score": subject.score,
                    "bbox": [left, top, round(right - left, 2), round(bottom - top, 2)],
                    "keypoints": [value for point in subject.keypoints.values() for value in point],
                }
                file.write(separator + json.dumps(entry))
                separator = ",\n"
        file.write("\n]\n")


def _refuse_over(size: int, limit: int, tracks: Tracks, unit: str) -> None:
    if size > limit:
        raise InputError(
            f"{len(tracks.by_id):,} ids in {tracks.frame_count:,} frames make {size:,} {unit}, "
            f"over the limit of {limit:,}: write COCO results (.json), which have no limit"
        )


def as_text(name: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{name}" if name.startswith(("=", "+", "-", "@", "\t", "\r")) else name
