"""Build the network that a run's settings describe."""

from pathlib import Path

from floatpose.runtime.arrays import Size
from floatpose.runtime.skeleton import Skeleton
from floatpose.train.backbone_specs import BACKBONES
from floatpose.train.checkpoint import Progress, load_weights
from floatpose.train.detector_net import DetectorNet
from floatpose.train.pose_net import PoseNet
from floatpose.train.run_folder import read_settings
from floatpose.train.settings import Settings

Network = PoseNet | DetectorNet


def build_network(
    backbone: str, size: Size, skeleton: Skeleton | None, pretrained: bool = False
) -> Network:
    """A detector, where there is no skeleton."""
    if skeleton is None:
        return DetectorNet(BACKBONES[backbone], size, pretrained)
    return PoseNet(BACKBONES[backbone], size, len(skeleton.names), pretrained)


def load_network(run: Path) -> tuple[Network, Settings, Progress]:
    settings = read_settings(run)
    net = build_network(settings.backbone, settings.size, settings.skeleton)
    progress = load_weights(run, net)
    return net.eval(), settings, progress
