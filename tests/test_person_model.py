"""The shipped model, on the demo and on real footage."""

import cv2
import numpy as np
from support import records, succeed

from floatpose.runtime import Estimator, stream
from floatpose.runtime.model_folder import SHIPPED_MODELS
from floatpose.runtime.sources.demo import PHOTOGRAPH, tumbling_view

# The nose, left eye and right eye in the photograph, model-labelled.
FACE = np.array([[224, 124], [246, 103], [203, 101]])


def test_the_package_stays_small():
    assert 0 < sum(path.stat().st_size for path in SHIPPED_MODELS.glob("person/*")) <= 30e6


def test_the_demo_follows_one_person_through_a_full_turn(tmp_path):
    lines = records(succeed("runtime-stream", "--demo", cwd=tmp_path).stdout)
    assert {tuple(subject["id"] for subject in line["subjects"]) for line in lines} == {(1,)}
    photograph, errors, leans = cv2.imread(str(PHOTOGRAPH)), [], []
    for line in lines:
        view, (subject,) = tumbling_view(photograph, line["time"]), line["subjects"]
        face = np.array(list(subject["keypoints"].values()))[:3, :2]
        errors.append(np.linalg.norm(face - view.from_frame(FACE), axis=1).mean())
        leans.append((subject["angle"] + view.angle + 180) % 360 - 180)
    assert len(lines) == 240
    assert np.percentile(errors, 95) < 10
    assert np.percentile(np.abs(leans), 98) < 20
    assert np.abs(leans).max() < 35


def test_legs_out_of_view_score_low():
    poses = Estimator().estimate(cv2.imread(str(PHOTOGRAPH)))
    (scores,) = poses.scores
    assert scores[:7].min() > 0.3
    assert scores[13:].max() < 0.3


def test_an_empty_room_and_then_one_person(shared):
    results = stream(shared / "data" / "videos" / "one-person.mp4", max_frames=421)
    ids = [result.ids for result in results]
    assert not any(ids[:51])
    commonest = max(set(ids[260:]), key=ids[260:].count)
    assert len(commonest) == 1
    assert ids[260:].count(commonest) >= 0.95 * 161
