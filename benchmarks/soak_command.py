"""benchmark-soak: whether runtime-stream's memory grows while people come and go."""

import secrets
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from urllib.request import urlopen

from floatpose.benchmarks.memory import resident_megabytes
from floatpose.benchmarks.report import benchmark_parser, publish
from floatpose.benchmarks.rtsp_rig import RtspCamera, free_port
from floatpose.benchmarks.scenes import Scenes
from floatpose.runtime.cli import one_line_errors, positive_number, say
from floatpose.runtime.errors import FloatposeError
from floatpose.runtime.log_reader import read_run

SETTLE_SECONDS = 60
UNPLUG_EVERY_SECONDS = 300
STREAM = "floatpose.runtime.stream_command"


def main(argv: Sequence[str] | None = None) -> None:
    parser = benchmark_parser("benchmark-soak", "Measure memory over a long run on an RTSP camera.")
    parser.add_argument("--minutes", type=positive_number, default=30, help="default: 30")
    parser.add_argument(
        "--fps", type=positive_number, default=30, help="the camera's (default: 30)"
    )
    arguments = parser.parse_args(argv)
    if arguments.minutes * 60 <= SETTLE_SECONDS:
        parser.error("--minutes must be above 1, since the first minute is not counted")
    with one_line_errors(parser.prog), ExitStack() as stack:
        scene = Scenes(arguments.fps).coming_and_going
        camera = stack.enter_context(closing(RtspCamera(scene, arguments.fps)))
        camera.plug_in()
        logs = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        deaf = stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        deaf.bind(("127.0.0.1", 0))
        page, token = f"127.0.0.1:{free_port()}", secrets.token_hex()
        outputs = [
            logs / "poses.jsonl",
            f"web://{page}",
            f"udp://127.0.0.1:{deaf.getsockname()[1]}",
        ]
        command = [
            *(sys.executable, "-m", STREAM, "--source", camera.url, "--token", token),
            *("--model", arguments.model, "--backend", arguments.backend, "--rotate-mb", "1"),
            *(("--precision", arguments.precision) if arguments.precision else ()),
            *(["--threads", str(arguments.threads)] if arguments.threads else []),
            *(f"--output={target}" for target in outputs),
        ]
        with subprocess.Popen(command) as stream:
            try:
                watched = [
                    f"http://{page}/{path}?token={token}" for path in ("picture/0", "metrics")
                ]
                memory = _watch(stream, camera, watched, round(arguments.minutes * 60))
            finally:
                stream.terminate()
        frames, ids = 0, set()
        for record in read_run(list(logs.iterdir()), None):
            frames += 1
            ids |= {subject.id for subject in record.subjects}
        settled = memory[SETTLE_SECONDS - 1]
        figures = {
            "minutes": arguments.minutes,
            "frames": frames,
            "ids": len(ids),
            "first_minute_mb": settled,
            "end_mb": memory[-1],
            "peak_mb": max(memory),
            "growth_percent": 100 * (max(memory[SETTLE_SECONDS:]) / settled - 1),
        }
        rows = [(name.replace("_", " "), value) for name, value in figures.items()]
        publish(arguments, figures, [("soak", ""), *rows])


def _watch(
    stream: subprocess.Popen[bytes], camera: RtspCamera, urls: Sequence[str], seconds: int
) -> list[float]:
    """The stream's memory each second, while its page is viewed and its camera is replugged."""
    began, memory = time.monotonic(), []
    for second in range(1, seconds + 1):
        time.sleep(max(began + second - time.monotonic(), 0))
        if stream.poll() is not None:
            raise FloatposeError(f"runtime-stream exited with {stream.returncode} after {second} s")
        memory.append(resident_megabytes(stream.pid))
        for url in urls if second > SETTLE_SECONDS / 2 else ():
            with urlopen(url, timeout=30) as response:
                response.read()
        if second % UNPLUG_EVERY_SECONDS == UNPLUG_EVERY_SECONDS / 2:
            camera.unplug()
            camera.plug_in()
        if second % 60 == 0:
            say(f"Minute {second // 60}: {memory[-1]:.1f} MB")
    return memory
