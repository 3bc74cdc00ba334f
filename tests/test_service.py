"""runtime-stream left alone: signals, restarts, settings and secrets."""

import errno
import os
import re
import shlex
import signal
import subprocess
from pathlib import Path

import cv2
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import PASSWORD, command, eventually, records_in, refusal, running, succeed

from floatpose.benchmarks.rtsp_rig import free_port
from floatpose.runtime import InputError
from floatpose.runtime.redaction import redacted
from floatpose.runtime.stream_settings import parse_settings

SERVICE_GUIDE = (Path(__file__).parents[1] / "docs" / "service.md").read_text()


def endless(model, *options):
    return command("runtime-stream", "--model", model, "--demo", "--output=web://:0", *options)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_finishes_every_output(model, tmp_path, number):
    log, video = tmp_path / "log.jsonl", tmp_path / "out.mp4"
    with running(
        endless(model, "--output", log, "--output", video), stderr=subprocess.PIPE
    ) as service:
        eventually(lambda: len(records_in(log)) > 5)
        service.send_signal(number)
        assert service.wait() == 0
        assert "Traceback" not in service.stderr.read()
    assert log.read_text().endswith("}\n")
    assert cv2.VideoCapture(str(video)).get(cv2.CAP_PROP_FRAME_COUNT) == len(records_in(log))


def test_after_kill_9_the_log_converts(model, new_camera, tmp_path):
    camera, log = new_camera(), tmp_path / "log.jsonl"
    camera.plug_in()
    with running(
        command("runtime-stream", "--model", model, "--source", camera.url, "--output", log)
    ):
        eventually(lambda: len(records_in(log)) > 5)
    succeed("runtime-convert", log, "--output", tmp_path / "poses.csv")
    rows = (tmp_path / "poses.csv").read_text().splitlines()
    assert len(rows) == 4 + records_in(log)[-1]["frame"] + 1


def test_the_documented_service_survives_two_restarts(model, new_camera, tmp_path):
    camera = new_camera()
    camera.plug_in()
    settings = re.search(r"```toml\n(.*?)```", SERVICE_GUIDE, re.DOTALL)[1]
    settings = re.sub(r"rtsp://[^\"]+", camera.url, settings).replace(
        "/var/lib/floatpose", str(tmp_path)
    )
    (tmp_path / "stream.toml").write_text(settings.replace('"person"', f'"{model}"'))
    line = re.search(r"^ExecStart=\S*/(.*)", SERVICE_GUIDE, re.MULTILINE)[1]
    start = command(*shlex.split(line.replace("/etc/floatpose", str(tmp_path))))
    logs = {}
    for name in ("poses.jsonl", "poses.0001.jsonl", "poses.0002.jsonl"):
        with running(start) as service:
            eventually(lambda name=name: any(r["subjects"] for r in records_in(tmp_path / name)))
            service.terminate()
            assert service.wait() == 0
        logs[name] = (tmp_path / name).read_bytes()
    assert logs == {path.name: path.read_bytes() for path in tmp_path.glob("*.jsonl")}


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk_is_a_clear_exit(model):
    line = refusal("runtime-stream", "--model", model, "--demo", "--output", "/dev/full", code=1)
    assert line == f"runtime-stream: cannot write /dev/full: {os.strerror(errno.ENOSPC)}"


def test_a_closed_pipe_is_a_clear_exit(model):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with running(endless(model, "--output", "-"), **pipes) as service:
        service.stdout.readline()
        service.stdout.close()
        assert service.wait() == 1
        assert service.stderr.readlines()[-1].endswith("standard output closed the pipe\n")


def test_arguments_override_a_settings_file(tmp_path):
    path = tmp_path / "stream.toml"
    text = 'camera = 0\ncamera_size = "1280x720"\nmax-subjects = 3\nsmooth = false\noutput = "-"\n'
    path.write_text(text, encoding="utf-8-sig", newline="\r\n")
    stored = parse_settings(["--config", str(path)])
    assert (stored.camera, stored.camera_size, stored.output) == ((0,), (1280, 720), ("-",))
    merged = parse_settings(["--config", str(path), "--smooth", "--source", "a.mp4"])
    assert (merged.camera, merged.source, merged.smooth, merged.max_subjects) == (
        (),
        ("a.mp4",),
        True,
        3,
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("camera = 0\nsmoth = true", "smoth: unknown key"),
        ("camera = 0\nmax-subjects = 900", "max-subjects"),
        (f"source = rtsp://a:{PASSWORD}@b", "not valid TOML.*line 1"),
        (f'camera = "rtsp://a:{PASSWORD}@b"', "camera.0"),
        ("#" * 2**21, "larger than the limit"),
    ],
    ids=range(5),
)
def test_a_wrong_setting_is_named(tmp_path, text, message):
    (tmp_path / "stream.toml").write_text(text)
    with pytest.raises(InputError, match=message) as caught:
        parse_settings(["--config", str(tmp_path / "stream.toml")])
    assert PASSWORD not in str(caught.value)


@given(st.text(), st.text())
def test_any_password_is_cut_from_an_address(before, after):
    address = f"rtsp://admin:{before}{PASSWORD}{after}@cam:554/live?channel=1"
    assert redacted(address) in ("rtsp://cam:554/live?channel=1", "rtsp://***")
    assert "=" in before + after or "cam" in redacted(address)


@pytest.mark.parametrize(
    "address",
    [
        "http://cam/video.cgi?user=admin&p={}",
        "http://cam/video.cgi?{}",
        "http://cam/video.cgi?user=admin&pwd=a@{}",
        "rtsp://cam/user=admin_password={}_channel=1",
        "rtsp://cam/user=admin_password=a@{}_channel=1",
        "admin:{}@cam/live",
    ],
)
def test_passwords_elsewhere_in_an_address_are_hidden(address):
    assert PASSWORD not in redacted(address.format(PASSWORD))


@pytest.mark.parametrize(
    "arguments",
    [
        ["--source", "rtsp://admin:{}@127.0.0.1:{}/live"],
        ["--source", "rtsp:/admin:{}@127.0.0.1:{}/live"],
        ["--source", "rtspsrc user-pw={} location=rtsp://127.0.0.1:{} ! nothing"],
        ["--camera", "rtsp://admin:{}@127.0.0.1:{}/live"],
        ["rtsp://admin:{}@127.0.0.1:{}/live"],
        ["--demo", "--output", "mqtt://admin:{}/x@127.0.0.1:{}"],
    ],
)
def test_no_error_shows_a_password(model, arguments):
    typed = [argument.format(PASSWORD, free_port()) for argument in arguments]
    assert PASSWORD not in refusal("runtime-stream", "--model", model, *typed)
