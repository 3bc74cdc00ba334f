"""What our pipeline is timed against."""

import json
import subprocess
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from floatpose.benchmarks.fps import Speed
from floatpose.export.model_command import export
from floatpose.runtime.arrays import Image
from floatpose.runtime.errors import InputError
from floatpose.runtime.estimator import Estimator

MEDIAPIPE_SCRIPT = Path(__file__).with_name("mediapipe_peer.py")


def mediapipe_speed(python: str, frames: Sequence[Image], scratch: Path) -> tuple[str, Speed]:
    """With its name. `python` is the interpreter of an environment that has mediapipe."""
    stored = scratch / "frames.npy"
    if not stored.exists():
        np.save(stored, np.array(frames))
    # Isolated, or the script's neighbours could stand in for modules that mediapipe imports.
    command = [python, "-I", str(MEDIAPIPE_SCRIPT), str(stored)]
    try:
        done = subprocess.run(command, capture_output=True, text=True)
    except OSError as error:
        raise InputError(f"--mediapipe {python}: {error.strerror}") from None
    if done.returncode:
        reason = done.stderr.strip().rpartition("\n")[2]
        raise InputError(f"--mediapipe {python} needs mediapipe==0.10.21: {reason}")
    figures = json.loads(done.stdout.splitlines()[-1])
    return f"MediaPipe Pose full {figures.pop('version')}", Speed.of(**figures)


def wrapped_networks(detector: Path, pose: Path, threads: int | None, scratch: Path) -> Estimator:
    folder = scratch / "third-party"
    export(["--pose", str(pose), "--detector", str(detector), "--out", str(folder)])
    return Estimator(folder, "cpu", threads)
