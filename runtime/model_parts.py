"""The graphs that go into a model folder, each with its entry for model.json."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, TypeVar

from floatpose.runtime.arrays import Size
from floatpose.runtime.backends.cpu import CpuGraph
from floatpose.runtime.detector import DETECTOR_SIZE
from floatpose.runtime.errors import InputError
from floatpose.runtime.files import validated, write_atomically
from floatpose.runtime.manifest import DetectorSpec, GraphSpec, Manifest, PoseSpec, Thresholds
from floatpose.runtime.model_folder import MANIFEST_NAME, checksum
from floatpose.runtime.reference import reference_path
from floatpose.runtime.skeleton import Skeleton

# What MMPose and PaddleDetection enlarge a box by.
FOREIGN_PADDING = 1.25

Spec = TypeVar("Spec", bound=GraphSpec)


@dataclass(frozen=True)
class Part(Generic[Spec]):
    spec: Spec
    content: bytes
    reference: bytes | None = None


@dataclass(frozen=True)
class PoseParts:
    pose: Part[PoseSpec]
    skeleton: Skeleton
    accuracy: dict[str, dict[str, float | None]] = field(default_factory=dict)
    fusion: Part[GraphSpec] | None = None


def described(
    file: str, content: bytes, graph: CpuGraph, size: Size, precision: str
) -> dict[str, Any]:
    """The fields that every graph's entry has."""
    return {
        "file": file,
        "sha256": checksum(content),
        "precision": precision,
        "size": size,
        "inputs": graph.inputs,
        "outputs": graph.outputs,
    }


def foreign_pose(
    content: bytes,
    name: str,
    skeleton: Skeleton,
    options: dict[str, Any],
    size: Size | None = None,
) -> PoseParts:
    """Wrap a third party's pose network. `options` are the fields of `Foreign` but its head."""
    graph = CpuGraph(content, name)
    ranks = [len(output.shape) for output in graph.outputs.values()]
    if ranks[0] != 4 and ranks != [3, 3]:
        raise InputError(
            f"{name} returns neither heatmaps (B, K, H, W) nor SimCC (B, K, X) and (B, K, Y)"
        )
    foreign = {"head": "heatmap" if ranks[0] == 4 else "simcc"} | options
    fields = _foreign_fields("pose.onnx", content, graph, name, size, foreign)
    spec = validated(PoseSpec, fields | {"padding": FOREIGN_PADDING, "upright_only": True}, name)
    return PoseParts(Part(spec, content), skeleton)


def foreign_detector(
    content: bytes, name: str, options: dict[str, Any], size: Size | None = None
) -> Part[DetectorSpec]:
    graph = CpuGraph(content, name)
    shape = next(iter(graph.outputs.values())).shape
    if len(shape) != 3 or (isinstance(shape[2], int) and shape[2] != 5):
        raise InputError(f"{name} does not return (B, N, 5): x1, y1, x2, y2 and a score")
    foreign = {"head": "boxes", "colour": "bgr"} | options
    fields = _foreign_fields("detector.onnx", content, graph, name, size or DETECTOR_SIZE, foreign)
    return Part(validated(DetectorSpec, fields, name), content)


def assemble(
    path: Path, parts: PoseParts, detector: Part[DetectorSpec] | None, thresholds: Thresholds
) -> None:
    manifest = Manifest(
        skeleton=parts.skeleton,
        pose=parts.pose.spec,
        fusion=parts.fusion.spec if parts.fusion else None,
        detector=detector.spec if detector else None,
        thresholds=thresholds,
        accuracy=parts.accuracy,
    )
    for part in (parts.pose, parts.fusion, detector):
        if part:
            write_atomically(path / part.spec.file, part.content)
        if part and part.reference:
            write_atomically(reference_path(path / part.spec.file), part.reference)
    write_atomically(path / MANIFEST_NAME, manifest.model_dump_json(indent=1).encode() + b"\n")


def _foreign_fields(
    file: str,
    content: bytes,
    graph: CpuGraph,
    name: str,
    size: Size | None,
    foreign: dict[str, Any],
) -> dict[str, Any]:
    first, *others = graph.inputs.values()
    if others or first.dtype != "float" or len(first.shape) != 4 or first.shape[1] != 3:
        raise InputError(f"{name} must take one float32 input of (B, 3, H, W)")
    height, width = first.shape[2:]
    if isinstance(width, int) and isinstance(height, int):
        size = width, height
    if size is None:
        raise InputError(f"{name} takes any size: say which with --pose-size")
    fields = described(file, content, graph, size, "fp32")
    return fields | {"foreign": foreign, "training": {"wrapped": Path(name).name}}
