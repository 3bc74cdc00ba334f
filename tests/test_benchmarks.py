import json
import time
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
import shapes
from support import succeed

from floatpose.benchmarks import methods, methods_command
from floatpose.benchmarks.by_orientation import score_by_orientation
from floatpose.benchmarks.fps import measure_speed
from floatpose.benchmarks.label_split import write_split
from floatpose.benchmarks.scenes import read_counter, with_counter
from floatpose.runtime import Estimator
from floatpose.runtime.poses import Pose
from floatpose.runtime.skeleton import Skeleton
from floatpose.runtime.sources.feed import Feed
from floatpose.train import pose_command
from floatpose.train.formats.coco import read_coco
from floatpose.train.run_folder import read_settings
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


def test_a_split_for_the_methods_hides_keypoints_and_shares_no_image(trained, tmp_path):
    file = read_coco(trained / "train.json")
    labelled, unlabelled = map(read_coco, write_split(file, 15, 40, 0, tmp_path / "0"))
    assert sum(len(image.posed_subjects()) for image in labelled.images) == 15
    assert sum(len(image.subjects) for image in unlabelled.images) == 40
    assert not any(image.posed_subjects() for image in unlabelled.images)
    paths = {image.path for image in labelled.images}
    assert paths.isdisjoint(image.path for image in unlabelled.images)
    other_seed = read_coco(write_split(file, 15, 40, 1, tmp_path / "1")[0])
    assert paths != {image.path for image in other_seed.images}


def test_figures_by_orientation_cover_their_own_subjects(trained):
    file, skeleton = read_coco(trained / "val.json"), Skeleton(**shapes.SKELETON)

    def blind_upside_down(subject):
        head, *_, tail = subject.keypoints
        is_inverted = head[1] - tail[1] > abs(head[0] - tail[0])
        return Pose(subject.keypoints + 50 * is_inverted, np.ones(4), subject.box, 0.0)

    poses = [[*map(blind_upside_down, image.subjects)] for image in file.images]
    figures = score_by_orientation(file, poses, skeleton)
    assert {group: round(part.ar) for group, part in figures.items()} == {
        "upright": 100,
        "sideways": 100,
        "inverted": 0,
    }
    assert sum(part.subjects for part in figures.values()) == sum(map(len, poses))


def test_the_methods_benchmark_trains_each_row_from_the_supervised_one(
    trained, tmp_path, monkeypatch, capsys
):
    def in_this_process(trial, threads):
        if trial.row == methods.FIRST:
            return train_in_a_process(trial, threads)
        return pose_command.main([*map(str, ["--out", trial.run, *trial.options])])

    train_in_a_process = methods._train
    monkeypatch.setattr(methods, "_train", in_this_process)  # Nine imports of PyTorch are slow.
    val = shapes.write_labels(tmp_path, "val", 10, seed=2000)
    files = ["--labels", trained / "train.json", "--val", val, "--out", tmp_path / "runs"]
    sizes = [
        "--labelled",
        8,
        "--unlabelled",
        8,
        "--seeds",
        1,
        "--first-steps",
        1,
        "--later-steps",
        1,
    ]
    trainer = ["--", "--init", trained / "pose", "--batch-size", 2]
    methods_command.main(
        [*map(str, [*files, *sizes, "--jobs", 1, "--json", tmp_path / "r.json", *trainer])]
    )
    results = json.loads((tmp_path / "r.json").read_text())["results"]
    assert [result["row"] for result in results] == [methods.FIRST, *methods.LATER_ROWS]
    assert all(result["figures"]["AP"] > 50 for result in results)
    assert "AP inverted" in capsys.readouterr().out
    ablated = read_settings(tmp_path / "runs/seed-0/physastro-less-rotation")
    assert (ablated.init.name, ablated.semi.without) == ("supervised", ("rotation",))
