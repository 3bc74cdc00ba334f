import json
import time
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
import shapes
from support import succeed

from floatpose.benchmarks.fps import measure_speed
from floatpose.benchmarks.scenes import read_counter, with_counter
from floatpose.runtime import Estimator
from floatpose.runtime.poses import Pose
from floatpose.runtime.sources.feed import Feed
from floatpose.train.coco import read_coco
from floatpose.train.scoring import score_poses


def test_fps_prints_a_table_and_writes_the_same_as_json(model, clip, tmp_path):
    options = ["--model", model, "--source", clip, "--start", 10, "--json", tmp_path / "fps.json"]
    table = succeed("benchmark-fps", *options).stdout
    report = json.loads((tmp_path / "fps.json").read_text())
    assert (report["frames"], report["subjects_per_frame"]) == (20, 1)
    for figure in ("fps", "latency_p50_ms", "latency_p99_ms", "peak_memory_mb"):
        assert f"{report[figure]:.1f}" in table
    counted = sum(report["stage_ms"].values()) - report["stage_ms"]["source"]
    assert counted == pytest.approx(1000 / report["fps"])


def test_reported_latency_includes_an_injected_delay(model, clip):
    estimator = Estimator(model)
    real = estimator.reader.graph
    estimator.reader = replace(estimator.reader, graph=lambda x: time.sleep(0.05) or real(x))
    with closing(Feed([clip])) as feed:
        speed = measure_speed(estimator, feed, 10, 5)
    assert min(speed.latency_p50_ms, speed.latency_p99_ms, speed.stage_ms["pose"]) >= 50


@pytest.mark.parametrize(("boxes", "least"), [("given", 85), ("detector", 65)])
def test_accuracy_holds_with_the_images_turned(trained, model, boxes, least):
    options = ["--val", trained / "val.json", "--boxes", boxes, "--turn", 0, 90, 200, "--json"]
    results = json.loads(succeed("benchmark-accuracy", "--model", model, *options).stdout)[
        "results"
    ]
    assert [result["turn"] for result in results] == [0, 90, 200]
    assert all(result["ar"] > least and result["median_error_px"] < 3 for result in results)


@pytest.mark.parametrize(("similarity", "ar"), [(1.0, 100), (0.72, 50), (0.3, 0)])
def test_scoring_against_a_known_error(tmp_path, similarity, ar):
    file = read_coco(shapes.write_labels(tmp_path, "val", 10))

    def guess(subject):
        miss = np.sqrt(-np.log(similarity) * 2 * subject.area) * 2 * 0.02
        return Pose(subject.keypoints + np.array([miss, 0]), np.ones(4), subject.box, 0.0)

    predictions = [[guess(subject) for subject in image.subjects] for image in file.images]
    figures = score_poses(file, predictions, np.full(4, 0.02))
    assert (figures.ar, figures.ap, figures.found) == pytest.approx((ar, ar, 100))
    assert score_poses(file, [[] for _ in file.images], np.full(4, 0.02)).found == 0


@pytest.mark.parametrize("number", [0, 1, 54_321, 2**20 - 1])
def test_the_frame_counter_reads_back(number):
    assert read_counter(with_counter(shapes.picture([]), number)) == number
