"""Networks that exist already: a run's, a model folder's or a shipped model's."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from floatpose.runtime.arrays import Array, Size
from floatpose.runtime.boxes import corners
from floatpose.runtime.crop import Crop
from floatpose.runtime.errors import InputError
from floatpose.runtime.model_folder import MANIFEST_NAME, open_model, shipped_models
from floatpose.runtime.skeleton import Skeleton
from floatpose.train.backbone_specs import BACKBONES
from floatpose.train.checkpoint import load_weights
from floatpose.train.graph_weights import load_graph_weights
from floatpose.train.labels import LabelFile, thinned, with_poses
from floatpose.train.networks import Network, build_network
from floatpose.train.run_folder import SETTINGS_NAME, read_settings

TYPICAL_IMAGES = 32


@dataclass(frozen=True)
class Origin:
    path: Path
    backbone: str
    size: Size
    skeleton: Skeleton | None
    """None for a detector."""
    graph: bytes | None
    """None for a run."""

    def fill(self, net: Network, labels: Sequence[LabelFile]) -> None:
        if self.graph is None:
            load_weights(self.path, net)
        else:
            inputs = _typical_inputs(labels, net.size, self.skeleton is not None)
            load_graph_weights(net, self.graph, inputs, self.path)

    def network(self, labels: Sequence[LabelFile]) -> Network:
        net = build_network(self.backbone, self.size, self.skeleton)
        self.fill(net, labels)
        return net.eval()


def origin_path(typed: str) -> Path:
    """A shipped model keeps its bare name, and anything else gets its whole path."""
    path = Path(typed)
    is_shipped = typed in shipped_models() and not (path / SETTINGS_NAME).is_file()
    return path if is_shipped else path.resolve()


def is_run(path: Path) -> bool:
    return path.is_absolute() and not (path / MANIFEST_NAME).is_file()


def open_origin(path: Path, task: Literal["pose", "detector"]) -> Origin:
    if is_run(path):
        settings = read_settings(path)
        if settings.task != task:
            raise InputError(f"{path} is a {settings.task} run, and a {task} is needed")
        return Origin(path, settings.backbone, settings.size, settings.skeleton, None)
    folder = open_model(str(path))
    spec = folder.manifest.pose if task == "pose" else folder.manifest.detector
    backbone = str(spec.training.get("backbone")) if spec else None
    if spec is None or backbone not in BACKBONES:
        raise InputError(f"{path} has no {task} network that train-{task} made")
    skeleton = folder.manifest.skeleton if task == "pose" else None
    return Origin(path, backbone, spec.size, skeleton, folder.graph_bytes(spec))


def _typical_inputs(labels: Sequence[LabelFile], size: Size, are_crops: bool) -> Array:
    inputs = []
    for file in map(with_poses, labels) if are_crops else labels:
        for labelled in thinned(file, max(TYPICAL_IMAGES // len(labels), 1)).images:
            image = labelled.read()
            crop = Crop.of_frame(image, size)
            if are_crops:
                crop = Crop.around(corners(labelled.posed_boxes()[0]), size)
            inputs.append(crop.cut(image))
    return np.stack(inputs)
