import csv
import json

import numpy as np
import pytest
import sleap_io
from hypothesis import given
from hypothesis import strategies as st
from movement.io import load_poses
from support import made_up_result

from floatpose.runtime.convert_command import main
from floatpose.runtime.log_reader import read_log
from floatpose.runtime.skeleton import COCO17

# Ids come and go, frames are dropped, and one track spans two HDF5 chunks.
IDS_IN_FRAME = {0: (), 1: (3,), 2: (3, 8), 5: (8,), 1030: (8,), 1031: ()}


def write_log(path, results):
    path.write_text("".join(json.dumps(result.record()) + "\n" for result in results))
    return path


def convert(*arguments):
    *rest, output = map(str, arguments)
    main([*rest, "--output", output])
    return arguments[-1]


@pytest.fixture
def log(tmp_path):
    return write_log(
        tmp_path / "log.jsonl", map(made_up_result, IDS_IN_FRAME, IDS_IN_FRAME.values())
    )


@pytest.mark.parametrize(
    ("name", "load"), [("a.h5", load_poses.from_sleap_file), ("a.csv", load_poses.from_dlc_file)]
)
def test_movement_reads_the_same_points(log, name, load):
    poses = load(convert(log, log.with_name(name)))
    assert poses.position.shape == (1032, 2, 2, 2)
    position, confidence = poses.position.values, poses.confidence.values
    assert np.isfinite(position).sum() == 5 * 2 * 2
    for frame, ids in IDS_IN_FRAME.items():
        for subject in made_up_result(frame, ids).record()["subjects"]:
            column, points = [3, 8].index(subject["id"]), np.array([*subject["keypoints"].values()])
            np.testing.assert_allclose(position[frame, ..., column].T, points[:, :2], atol=1e-3)
            np.testing.assert_allclose(confidence[frame, :, column], points[:, 2], atol=1e-3)


def test_sleap_io_reads_the_tracks(log):
    labels = sleap_io.load_analysis_h5(str(convert(log, log.with_name("a.h5"))))
    assert [track.name for track in labels.tracks] == ["id_3", "id_8"]
    assert labels.skeleton.node_names == ["head", "tail"]
    assert {frame.frame_idx: len(frame.instances) for frame in labels} == {
        1: 1,
        2: 2,
        5: 1,
        1030: 1,
    }


def test_coco_results(log):
    entries = json.loads(convert(log, log.with_name("a.json")).read_text())
    assert [(entry["image_id"], entry["track_id"]) for entry in entries][:3] == [
        (1, 3),
        (2, 3),
        (2, 8),
    ]
    points = made_up_result(1, (3,)).record()["subjects"][0]["keypoints"]
    assert entries[0]["keypoints"] == points["head"] + points["tail"]
    assert entries[0]["bbox"] == [10, 20, 100, 200]


def test_rotated_logs_join_in_any_order_and_a_source_can_be_chosen(tmp_path):
    logs = [
        write_log(tmp_path / name, [made_up_result(frame, source=source) for source in "ab"])
        for name, frame in (("log.0001.jsonl", 1), ("log.jsonl", 0))
    ]
    entries = json.loads(convert(*logs, "--source", "b", tmp_path / "b.json").read_text())
    assert [entry["image_id"] for entry in entries] == [0, 1]


@given(st.data())
def test_a_log_cut_anywhere_gives_its_complete_lines(tmp_path_factory, data):
    path = write_log(tmp_path_factory.getbasetemp() / "cut.jsonl", map(made_up_result, range(3)))
    whole = path.read_bytes()
    cut = data.draw(st.integers(0, len(whole)))
    path.write_bytes(whole[:cut])
    assert len(list(read_log(path))) == whole[: cut + 1].count(b"\n")


def test_a_log_saved_on_windows_reads_the_same(log):
    clean = list(read_log(log))
    log.write_text(log.read_text() + "\n", encoding="utf-8-sig", newline="\r\n")
    assert list(read_log(log)) == clean


def test_a_log_with_sorted_keys_keeps_the_coco_order(tmp_path):
    record = made_up_result(names=COCO17.names).record()
    (tmp_path / "log.jsonl").write_text(json.dumps(record, sort_keys=True))
    (entry,) = json.loads(convert(tmp_path / "log.jsonl", tmp_path / "a.json").read_text())
    assert entry["keypoints"][:3] == record["subjects"][0]["keypoints"]["nose"]


def test_names_stay_text_in_csv(tmp_path):
    log = write_log(tmp_path / "log.jsonl", [made_up_result(names=["=1+1", 'a,"b"'])])
    with convert(log, tmp_path / "a.csv").open() as file:
        assert list(csv.reader(file))[2][1::3] == ["'=1+1", 'a,"b"']


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text.replace('"frame": 2,', '"frame": 2'), "line 3"),
        (lambda text: text.replace('"version": 1', '"version": 2'), "line 1: version"),
        (lambda text: text.replace('"cam"', '"other"', 1), "choose one with --source"),
        (lambda text: text + text, "restart"),
        (lambda text: text.replace('"frame": 1031', f'"frame": {10**15}'), "over the limit"),
        (lambda text: "x" * 2**24, "longer than the limit"),
        (lambda text: "", "no records"),
    ],
)
def test_a_bad_log_is_refused_and_leaves_no_file(log, capsys, change, message):
    log.write_text(change(log.read_text()))
    with pytest.raises(SystemExit, match="2"):
        convert(log, log.with_name("a.csv"))
    assert message in capsys.readouterr().err
    assert list(log.parent.iterdir()) == [log]
