"""Connect to USB cameras, network streams and GStreamer pipelines."""

import logging
import os
import re
import sys
from dataclasses import dataclass
from pathlib import Path

import cv2

from floatpose.runtime.arrays import Size
from floatpose.runtime.errors import InputError
from floatpose.runtime.sources.recordings import codec_of

OPEN_TIMEOUT_MS = 10_000
READ_TIMEOUT_MS = 2_500
NEWEST_FRAME_SINK = "videoconvert ! video/x-raw, format=BGR ! appsink drop=1 max-buffers=1 sync=0"

log = logging.getLogger("floatpose")


@dataclass(frozen=True)
class CameraMode:
    """What to ask of a camera. It may grant something else."""

    size: Size | None = None
    fps: float | None = None


def connect_camera(device: str, mode: CameraMode) -> cv2.VideoCapture:
    """`device` is a number, or a path under /dev."""
    api = cv2.CAP_V4L2 if sys.platform == "linux" else cv2.CAP_ANY
    camera = (
        cv2.VideoCapture(int(device), api) if device.isdecimal() else cv2.VideoCapture(device, api)
    )
    if not camera.isOpened():
        raise InputError(f"cannot open camera {device}: {_why_no_camera(device)}")
    # First, since the sizes on offer depend on it: raw HD does not fit through USB 2 at 30 fps.
    camera.set(cv2.CAP_PROP_FOURCC, cv2.VideoWriter.fourcc(*"MJPG"))
    if mode.size:
        camera.set(cv2.CAP_PROP_FRAME_WIDTH, mode.size[0])
        camera.set(cv2.CAP_PROP_FRAME_HEIGHT, mode.size[1])
    if mode.fps:
        camera.set(cv2.CAP_PROP_FPS, mode.fps)
    if not camera.grab():  # A camera that is in use opens all the same.
        camera.release()
        raise InputError(f"cannot read camera {device}: {_why_no_camera(device)}")
    size = int(camera.get(cv2.CAP_PROP_FRAME_WIDTH)), int(camera.get(cv2.CAP_PROP_FRAME_HEIGHT))
    fps = camera.get(cv2.CAP_PROP_FPS)
    granted = f"camera {device} gives {size[0]}x{size[1]} at {fps:g} fps as {codec_of(camera)}"
    if mode.size in (None, size) and abs((mode.fps or fps) - fps) < 0.5:
        log.info("%s", granted)
    else:
        log.warning("%s, which is not what was asked for", granted)
    return camera


def connect_stream(url: str, name: str) -> cv2.VideoCapture:
    options = [
        *(cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, OPEN_TIMEOUT_MS),
        *(cv2.CAP_PROP_READ_TIMEOUT_MSEC, READ_TIMEOUT_MS),
    ]
    if hasattr(cv2, "CAP_PROP_N_THREADS"):  # OpenCV 4.7 and later.
        options += [cv2.CAP_PROP_N_THREADS, 1]  # Each further thread holds back a frame.
    stream = cv2.VideoCapture(url, cv2.CAP_FFMPEG, options)
    if not stream.isOpened():
        raise InputError(
            f"cannot open {name}: check the address, the network and the password "
            "(in which / ? # and % must be percent-encoded)"
        )
    return stream


def connect_pipeline(pipeline: str, name: str) -> cv2.VideoCapture:
    if "appsink" not in pipeline:
        pipeline = f"{pipeline} ! {NEWEST_FRAME_SINK}"
    capture = cv2.VideoCapture(pipeline, cv2.CAP_GSTREAMER)
    if not capture.isOpened():
        raise InputError(f"cannot start {name}: try its pipeline with gst-launch-1.0 to see why")
    return capture


def require_gstreamer(name: str) -> None:
    if not re.search(r"GStreamer:\s+YES", cv2.getBuildInformation()):
        raise InputError(
            f"{name} needs an OpenCV with GStreamer, which pip's wheels lack: "
            "use JetPack's or your distribution's"
        )


def csi_pipeline(sensor: int, mode: CameraMode) -> str:
    """A Jetson's ribbon-cable camera, through its image processor."""
    width, height = mode.size or (1280, 720)
    return (
        f"nvarguscamerasrc sensor-id={sensor} ! video/x-raw(memory:NVMM), width={width}, "
        f"height={height}, format=NV12, framerate={round(mode.fps or 30)}/1 ! "
        f"nvvidconv ! video/x-raw, format=BGRx ! {NEWEST_FRAME_SINK}"
    )


def _why_no_camera(device: str) -> str:
    if sys.platform != "linux":
        return "it is absent, in use, or not permitted to this program"
    path = Path(f"/dev/video{device}" if device.isdecimal() else device)
    if not path.exists():
        return f"there is no {path} (--demo needs no camera)"
    if not os.access(path, os.R_OK | os.W_OK):
        return f"no permission for {path}; add this user to the video group"
    return f"{path} is in use by another program, or gives no video"
