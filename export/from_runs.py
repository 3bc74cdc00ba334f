"""Turn training runs into checked graphs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from floatpose.export.graphs import to_onnx
from floatpose.export.parity import (
    box_recall,
    check_boxes,
    check_keypoints,
    check_recall,
    pose_figures,
)
from floatpose.export.quantise import quantised
from floatpose.export.references import packed_reference
from floatpose.runtime.arrays import Array
from floatpose.runtime.backends.cpu import CpuGraph
from floatpose.runtime.boxes import corners
from floatpose.runtime.cli import say
from floatpose.runtime.crop import Crop
from floatpose.runtime.detector import Detector
from floatpose.runtime.errors import InputError
from floatpose.runtime.manifest import GraphSpec, PoseSpec
from floatpose.runtime.model_parts import DetectorPart, PosePart, described
from floatpose.runtime.pose_reader import Look, PoseReader
from floatpose.runtime.reference import demo_images
from floatpose.train.checkpoint import Progress
from floatpose.train.device import as_graph
from floatpose.train.holding_out import read_run_labels
from floatpose.train.labels import (
    LabelFile,
    joined,
    short_name,
    thinned,
    with_poses,
)
from floatpose.train.networks import Network, load_network
from floatpose.train.settings import Settings

SAMPLE_IMAGES = 32
# Recall is compared on up to this many images of each file.
RECALL_IMAGES = 1000
# Turned crops too, since the runtime cuts them.
SAMPLE_TURN_STEP_DEGREES = 37.0


@dataclass(frozen=True)
class Request:
    precision: Literal["fp32", "int8"]
    val: Sequence[Path]
    """Label files to check on, in place of the run's own."""
    is_public: bool = False
    """Whether to keep the training images out of the folder."""


def export_pose(run: Path, request: Request) -> PosePart:
    net, settings, progress = _load(run, "pose")
    skeleton = settings.skeleton
    assert skeleton
    held_out, seen = (
        [joined(file, skeleton.names) for file in files] for files in _labels(settings, request)
    )
    reference = PoseReader(as_graph(net, net.output_names), net.size, skeleton)
    model = to_onnx(net)
    graph = CpuGraph(model.SerializeToString(), run)
    check_keypoints(reference, graph, _looks(held_out or seen, reference))
    crops = np.stack([crop.cut(image) for image, crop, _ in _looks(seen or held_out, reference)])
    if request.precision == "int8":
        model = quantised(model, crops, settings.spec.integer_convolutions)
        graph = CpuGraph(model.SerializeToString(), run)

    accuracy = {}
    for file in held_out or seen:
        file = thinned(file, RECALL_IMAGES)
        say(f"Scoring keypoints on {len(file.images)} images of {file.title}")
        figures = pose_figures(replace(reference, graph=graph), file)
        if request.precision == "int8":
            check_recall("keypoints", file, pose_figures(reference, file).ar, figures.ar)
        if held_out:
            accuracy[file.title] = figures.rounded()
    content = model.SerializeToString()
    fields = described("pose.onnx", content, graph, net.size, request.precision)
    spec = PoseSpec(**fields, training=_provenance(settings, progress))
    return PosePart(spec, content, skeleton, accuracy, _reference(content, crops, net, request))


def export_detector(run: Path, request: Request) -> DetectorPart:
    net, settings, progress = _load(run, "detector")
    held_out, seen = _labels(settings, request)

    def inputs(files: Sequence[LabelFile]) -> Array:
        images = (image.read() for file in _sample(files) for image in file.images)
        return np.stack([Crop.of_frame(image, net.size).cut(image) for image in images])

    reference = Detector(as_graph(net, net.output_names), net.size)
    model = to_onnx(net)
    graph = CpuGraph(model.SerializeToString(), run)
    check_boxes(reference.graph, graph, inputs(held_out or seen))
    frames = inputs(seen or held_out)
    if request.precision == "int8":
        model = quantised(model, frames, settings.spec.integer_convolutions)
        graph = CpuGraph(model.SerializeToString(), run)
        for file in held_out or seen:
            file = thinned(file, RECALL_IMAGES)
            actual = box_recall(replace(reference, graph=graph), file)
            check_recall("boxes", file, box_recall(reference, file), actual)
    content = model.SerializeToString()
    fields = described("detector.onnx", content, graph, net.size, request.precision)
    spec = GraphSpec(**fields, training=_provenance(settings, progress))
    return DetectorPart(spec, content, _reference(content, frames, net, request))


def _reference(content: bytes, real: Array, net: Network, request: Request) -> bytes:
    if not request.is_public:
        say("The folder keeps a few labelled images to check engines on (see --reference)")
    return packed_reference(content, real, demo_images(net.size) if request.is_public else None)


def _load(run: Path, task: str) -> tuple[Network, Settings, Progress]:
    net, settings, progress = load_network(run)
    if settings.task != task:
        raise InputError(f"--{task} {run} is a {settings.task} run")
    if settings.budget.spent(progress.step, progress.seconds) < 1:
        say(f"{run} is unfinished: exporting it as it was at step {progress.step}")
    return net, settings, progress


def _labels(settings: Settings, request: Request) -> tuple[list[LabelFile], list[LabelFile]]:
    """The validation files, and the training files if they are still where they were."""
    val = request.val or settings.val
    labels = [path for path in settings.labels if path.exists()]
    has_moved = not request.val and not all(path.exists() for path in settings.val)
    if has_moved or not (val or labels):
        raise InputError("the run's label files have moved: name some to check on with --val")
    read = read_run_labels(labels, val, settings.val_share)
    return read.val, read.train


def _sample(files: Sequence[LabelFile]) -> list[LabelFile]:
    return [thinned(file, max(SAMPLE_IMAGES // len(files), 1)) for file in files]


def _looks(files: Sequence[LabelFile], reader: PoseReader) -> list[Look]:
    looks: list[Look] = []
    for file in _sample([with_poses(file) for file in files]):
        for image in file.images:
            box = image.posed_subjects()[0].box
            angle = len(looks) % 2 * len(looks) * SAMPLE_TURN_STEP_DEGREES
            looks.append(Look(image.read(), Crop.around(corners(box), reader.size, angle), box))
    return looks


def _provenance(settings: Settings, progress: Progress) -> dict[str, Any]:
    public = {"backbone", "pretrained", "freeze", "batch_size", "learning_rate", "seed"}
    return settings.model_dump(include=public) | {
        "labels": [short_name(path) for path in settings.labels],
        "init": settings.init.name if settings.init else None,
        "method": settings.semi.method if settings.semi else "supervised",
        "steps": progress.step,
    }
