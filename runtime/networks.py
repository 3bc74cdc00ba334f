"""One of a model folder's graphs, as a back end needs to know it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

from floatpose.runtime.arrays import Array, Graph
from floatpose.runtime.foreign import adapted, normalised
from floatpose.runtime.manifest import GraphSpec, PoseSpec
from floatpose.runtime.model_folder import ModelFolder
from floatpose.runtime.pose_reader import MAX_BATCH

Precision = Literal["fp32", "fp16", "int8"]
PRECISIONS: tuple[Precision, ...] = get_args(Precision)


@dataclass(frozen=True)
class Network:
    path: Path
    spec: GraphSpec
    content: bytes

    @property
    def is_pose(self) -> bool:
        return isinstance(self.spec, PoseSpec)

    @property
    def max_batch(self) -> int:
        fixed = next(iter(self.spec.inputs.values())).shape[0]
        return fixed if isinstance(fixed, int) else MAX_BATCH if self.is_pose else 1

    def fed(self, images: Array) -> dict[str, Array]:
        """The graph's own inputs for (B, H, W, 3) images."""
        foreign = self.spec.foreign
        return {next(iter(self.spec.inputs)): normalised(images, foreign) if foreign else images}

    def adapted(self, graph: Graph) -> Graph:
        """The loaded graph, with the inputs and outputs that our own have."""
        return adapted(graph, self.spec, self.spec.foreign) if self.spec.foreign else graph


def networks_in(folder: ModelFolder) -> list[Network]:
    """The pose network, and then the detector if there is one."""
    specs = filter(None, (folder.manifest.pose, folder.manifest.detector))
    return [Network(folder.path / spec.file, spec, folder.graph_bytes(spec)) for spec in specs]
