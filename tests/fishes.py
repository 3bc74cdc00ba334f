"""Drawn fish, seen from above, whose midlines are known exactly."""

import json
from dataclasses import dataclass
from itertools import pairwise

import cv2
import numpy as np
from support import write_frames

from floatpose.runtime.crop import rotation

NAMES = ("snout", "spine_1", "spine_2", "spine_3", "spine_4", "spine_5", "tail_base")
SIZE = (320, 240)
WATER = (190, 185, 170)


@dataclass(frozen=True)
class Fish:
    x: float
    y: float
    angle: float = 0.0
    length: float = 90.0
    bend: float = 0.0

    @property
    def keypoints(self):
        along = np.linspace(-0.5, 0.5, len(NAMES))
        upright = np.column_stack([self.bend * (along + 0.5) ** 2, along])
        return upright * self.length @ rotation(self.angle).T + (self.x, self.y)


def swimming(frame, x=80.0, y=120.0, speed=2.0, length=90.0):
    """To the right, with its tail beating."""
    return Fish(x + speed * frame, y, 90, length, 0.1 * np.sin(frame / 3))


def picture(school, size=SIZE):
    image = np.full((size[1], size[0], 3), WATER, np.uint8)
    for fish in school:
        points = np.concatenate([np.linspace(a, b, 8) for a, b in pairwise(fish.keypoints)])[2:]
        radii = fish.length * np.interp(
            range(len(points)), [0, 6, 20, 45], [0.04, 0.065, 0.055, 0.012]
        )
        for point, radius in zip(np.rint(16 * points).astype(int).tolist(), radii, strict=True):
            cv2.circle(image, point, round(16 * radius), (60, 65, 70), -1, cv2.LINE_AA, 4)
    return image


def write_video(path, scenes):
    return write_frames(path, map(picture, scenes), SIZE)


def write_labelled_video(folder, name, labelled, count=40, y=120.0):
    """A COCO file that labels those frames of a new video."""
    write_video(folder / f"{name}.avi", [[swimming(n, y=y)] for n in range(count)])
    images = [{"id": n, "file_name": f"{name}.avi", "frame_index": n} for n in labelled]
    annotations = [
        {"image_id": n, "keypoints": [v for xy in swimming(n, y=y).keypoints for v in (*xy, 2)]}
        for n in labelled
    ]
    category = {"id": 1, "keypoints": NAMES, "skeleton": [*pairwise(range(1, len(NAMES) + 1))]}
    content = {"categories": [category], "images": images, "annotations": annotations}
    (folder / f"{name}.json").write_text(json.dumps(content))
    return folder / f"{name}.json"


def write_project(project, labelled=(5, 12, 19, 26, 33)):
    """As DeepLabCut keeps it: stills, a table, and the video that they came from."""
    stills = project / "labeled-data" / "tank"
    stills.mkdir(parents=True)
    (project / "videos").mkdir()
    edges = "".join(f"- [{start}, {end}]\n" for start, end in pairwise(NAMES))
    (project / "config.yaml").write_text(f"scorer: Lab\nskeleton:\n{edges}")
    write_video(project / "videos" / "tank.avi", [[swimming(n)] for n in range(40)])
    rows = [
        ["scorer", *["Lab"] * 2 * len(NAMES)],
        ["bodyparts", *(name for name in NAMES for _ in "xy")],
        ["coords", *"xy" * len(NAMES)],
    ]
    for n in labelled:
        cv2.imwrite(str(stills / f"img{n:03}.png"), picture([swimming(n)]))
        rows.append([f"labeled-data/tank/img{n:03}.png", *map(str, swimming(n).keypoints.ravel())])
    (stills / "CollectedData_Lab.csv").write_text("".join(",".join(row) + "\n" for row in rows))
    return project
