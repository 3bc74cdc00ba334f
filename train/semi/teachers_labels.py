"""A frozen teacher's pose for each subject of the footage, read once and kept in the cache."""

import logging
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from filelock import FileLock

from floatpose.runtime.arrays import Array
from floatpose.runtime.errors import InputError
from floatpose.runtime.estimator import Estimator
from floatpose.runtime.model_folder import checksum
from floatpose.runtime.pose_reader import PoseReader
from floatpose.train.checkpoint import CHECKPOINT_NAME
from floatpose.train.device import as_graph
from floatpose.train.footage.cache import Footage
from floatpose.train.footage.patches import Patch
from floatpose.train.origins import Origin

# Part of every file's name. Raise it when subjects are read or stored in another way.
LABELS_VERSION = 1
SURE_SCORE = 0.45
MIN_SURE_KEYPOINTS = 3
# A stop loses no more than this many readings.
CHUNK = 1024

log = logging.getLogger("floatpose")


@dataclass(frozen=True)
class TeachersLabels:
    footage: Footage
    chunks: tuple[Path, ...]
    """Each holds (CHUNK, K, 3): x and y in the pixels of a patch, and a score."""
    usable: Array
    """The numbers of the patches in which the teacher found somebody."""

    def draw(self, random: np.random.Generator) -> tuple[Patch, Array]:
        number = int(random.choice(self.usable))
        stored = np.load(self.chunks[number // CHUNK], mmap_mode="r")
        return self.footage[number], np.array(stored[number % CHUNK])


def teachers_labels(
    teacher: Origin, footage: Footage, cache: Path, device: torch.device
) -> TeachersLabels:
    weights = teacher.graph or (teacher.path / CHECKPOINT_NAME).read_bytes()
    key = LABELS_VERSION, checksum(weights), [file.name for file in footage.files]
    stem = cache / checksum(repr(key).encode())[:32]
    chunks, usable, reader = [], [], None
    with FileLock(stem.with_suffix(".lock")):
        for first in range(0, len(footage), CHUNK):
            chunks.append(stem.with_suffix(f".{first}.npy"))
            if not chunks[-1].exists():
                log.info("Footage: the teacher has read %d of %d subjects", first, len(footage))
                reader = reader or _reader(teacher, device)
                numbers = range(first, min(first + CHUNK, len(footage)))
                partial = stem.with_suffix(".partial.npy")
                np.save(partial, np.array([_read(reader, footage[n]) for n in numbers], np.float32))
                partial.replace(chunks[-1])
            sure = (np.load(chunks[-1])[..., 2] >= SURE_SCORE).sum(axis=1)
            usable.append(first + np.flatnonzero(sure >= MIN_SURE_KEYPOINTS))
    if not sum(map(len, usable)):
        raise InputError(f"--teacher {teacher.path} is sure of no subject in --unlabelled")
    return TeachersLabels(footage, tuple(chunks), np.concatenate(usable))


def _reader(teacher: Origin, device: torch.device) -> PoseReader:
    if teacher.graph:
        return Estimator(str(teacher.path), "cpu", torch.get_num_threads()).reader
    assert teacher.skeleton
    net = teacher.network(labels=()).to(device)
    return PoseReader(as_graph(net, net.output_names), net.size, teacher.skeleton)


def _read(reader: PoseReader, patch: Patch) -> Array:
    (pose,) = reader.find(patch.image, patch.box[None])
    return np.column_stack([pose.keypoints, pose.scores])
