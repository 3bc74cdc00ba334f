import json
import queue
import shutil
import signal
import socket
import subprocess
from contextlib import closing, contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import jsonschema
import pytest
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion
from support import (
    PATIENCE_SECONDS,
    command,
    eventually,
    made_up_result,
    records_in,
    running,
    succeed,
)

from floatpose.benchmarks.rtsp_rig import free_port
from floatpose.runtime.log_reader import FrameRecord
from floatpose.runtime.outputs.json_lines import LinesToFiles
from floatpose.runtime.outputs.mqtt import MqttOutput
from floatpose.runtime.outputs.udp import UdpOutput

SCHEMA = json.loads((Path(__file__).parents[1] / "docs" / "record.schema.json").read_text())
WHOLE_BODY = [f"face_or_hand_point_{number}" for number in range(133)]


def test_the_published_schema_is_current_and_fits_real_records(model, clip, tmp_path):
    assert FrameRecord.model_json_schema() == SCHEMA
    succeed("runtime-stream", "--model", model, "--source", clip, "--output", tmp_path / "a.jsonl")
    lines = records_in(tmp_path / "a.jsonl")
    assert lines[-1]["subjects"]
    for line in lines:
        jsonschema.validate(line, SCHEMA)


def test_logs_rotate_by_size_and_lose_nothing(tmp_path):
    with closing(LinesToFiles(tmp_path / "log.jsonl", rotate_bytes=1000)) as output:
        for frame in range(20):
            output.write(made_up_result(frame))
    paths = [tmp_path / "log.jsonl", *sorted(tmp_path.glob("log.0*.jsonl"))]
    assert all(500 < path.stat().st_size <= 1000 for path in paths[:-1])
    assert [line["frame"] for path in paths for line in records_in(path)] == list(range(20))


def test_numbering_carries_on_after_old_logs_are_cleared(tmp_path):
    (tmp_path / "log.0007.jsonl").write_text("kept")
    LinesToFiles(tmp_path / "log.jsonl").close()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["log.0007.jsonl", "log.0008.jsonl"]


def test_a_video_never_overwrites_its_source(model, clip, tmp_path):
    source = Path(shutil.copy(clip, tmp_path))
    succeed("runtime-stream", "--model", model, "--source", source, "--output", source)
    assert source.read_bytes() == clip.read_bytes()
    assert (tmp_path / "clip.0001.avi").stat().st_size > 0


def udp_receiver(port=0):
    receiver = socket.socket(type=socket.SOCK_DGRAM)
    receiver.bind(("127.0.0.1", port))
    receiver.settimeout(PATIENCE_SECONDS)
    return receiver


def test_udp_outlives_an_absent_a_deaf_and_a_restarted_receiver():
    with udp_receiver() as deaf:
        port = deaf.getsockname()[1]
        output = UdpOutput("127.0.0.1", port)
        for frame in range(100):
            output.write(made_up_result(frame, range(10), WHOLE_BODY))
    output.write(made_up_result(100))
    with udp_receiver(port) as restarted, closing(output):
        output.write(made_up_result(101, range(10), WHOLE_BODY))
        assert (
            json.loads(restarted.recv(65536)) == made_up_result(101, range(10), WHOLE_BODY).record()
        )


def test_a_record_too_large_for_a_datagram_comes_in_parts():
    result = made_up_result(0, range(16), WHOLE_BODY)
    with udp_receiver() as receiver, closing(UdpOutput(*receiver.getsockname())) as output:
        output.write(result)
        parts = [json.loads(receiver.recv(65536)) for _ in range(2)]
    assert [part["part"] for part in parts] == [[1, 2], [2, 2]]
    assert parts[0]["subjects"] + parts[1]["subjects"] == result.record()["subjects"]
    jsonschema.validate(parts[0], SCHEMA)


@contextmanager
def broker(port, tmp_path):
    if not shutil.which("mosquitto"):
        pytest.skip("needs mosquitto on the PATH")
    (tmp_path / "broker.conf").write_text(f"listener {port} 127.0.0.1\nallow_anonymous true\n")
    with running(["mosquitto", "-c", tmp_path / "broker.conf"], stderr=subprocess.PIPE) as process:
        assert any(" running" in line for line in process.stderr)
        yield process


@contextmanager
def subscribed(port, topic):
    """A function that waits for the next message on `topic`."""
    messages, client = queue.Queue(), Client(CallbackAPIVersion.VERSION2)
    client.on_message = lambda _client, _data, message: messages.put(message.payload.decode())
    client.connect("127.0.0.1", port)
    client.subscribe(topic)
    client.loop_start()
    try:
        yield lambda: messages.get(timeout=PATIENCE_SECONDS)
    finally:
        client.disconnect()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_mqtt_carries_records_and_says_when_the_service_is_gone(model, tmp_path, number):
    port = free_port()
    outputs = ["--output", f"mqtt://127.0.0.1:{port}/cabin/1", "--output", "web://:0"]
    with (
        broker(port, tmp_path),
        subscribed(port, "cabin/1/status") as status,
        subscribed(port, "cabin/1/poses") as poses,
        running(command("runtime-stream", "--model", model, "--demo", *outputs)) as service,
    ):
        assert status() == "online"
        jsonschema.validate(json.loads(poses()), SCHEMA)
        service.send_signal(number)
        assert status() == "offline"
        with subscribed(port, "cabin/1/status") as latecomer:
            assert latecomer() == "offline"


def test_mqtt_outlives_an_absent_and_a_frozen_broker_and_drops_the_backlog(tmp_path):
    port, large = free_port(), made_up_result(0, range(16), WHOLE_BODY)
    with closing(MqttOutput(urlsplit(f"mqtt://127.0.0.1:{port}"))) as output:
        output.write(large)
        with broker(port, tmp_path) as process, subscribed(port, "floatpose/#") as message:
            assert message() == "online"
            process.send_signal(signal.SIGSTOP)
            for _ in range(400):
                output.write(large)
            process.send_signal(signal.SIGCONT)
            received = []

            def has_caught_up():
                output.write(made_up_result(1))
                received.append(message())
                return '"frame":1,' in received[-1]

            eventually(has_caught_up)
    assert len(received) < 300
