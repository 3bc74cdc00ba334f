"""What the pipeline gives for one frame."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from floatpose.runtime.arrays import Array, Image
from floatpose.runtime.poses import Poses

RECORD_VERSION = 1


@dataclass(frozen=True)
class Result:
    source: str
    frame: int
    time: float
    captured_at: float
    latency_ms: float
    ids: tuple[int, ...]
    """One for each of `poses`."""
    poses: Poses
    image: Image = field(repr=False)
    file: str | None = None
    """The image's name, where the source is images."""

    @property
    def width(self) -> int:
        return self.image.shape[1]

    @property
    def height(self) -> int:
        return self.image.shape[0]

    def record(self) -> dict[str, Any]:
        """The JSON object that logs and messages carry."""
        poses = self.poses
        points = np.concatenate(
            [_rounded(poses.keypoints, 2), _rounded(poses.scores, 3)[..., None]], 2
        )
        columns = (
            _rounded(poses.subject_scores, 3),
            _rounded(poses.boxes, 1),
            _rounded(poses.angles, 1),
        )
        subjects = [
            {
                "id": id_,
                "score": score,
                "box": box,
                "angle": angle,
                "keypoints": dict(zip(poses.names, keypoints, strict=True)),
            }
            for id_, score, box, angle, keypoints in zip(
                self.ids, *(column.tolist() for column in (*columns, points)), strict=True
            )
        ]
        return {
            "version": RECORD_VERSION,
            "source": self.source,
            **({"file": self.file} if self.file else {}),
            "frame": self.frame,
            "time": round(self.time, 4),
            "captured_at": round(self.captured_at, 4),
            "width": self.width,
            "height": self.height,
            "latency_ms": round(self.latency_ms, 2),
            "subjects": subjects,
        }


def _rounded(values: Array, decimals: int) -> Array:
    # In FP32, 0.1 would print as 0.10000000149.
    return values.astype(np.float64).round(decimals)
