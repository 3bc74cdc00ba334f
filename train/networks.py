"""Build the network that a run's settings describe."""

from pathlib import Path

from floatpose.train.checkpoint import Progress, load_checkpoint
from floatpose.train.detector_net import DetectorNet
from floatpose.train.pose_net import PoseNet
from floatpose.train.run_folder import read_settings
from floatpose.train.settings import Settings

Network = PoseNet | DetectorNet


def build_network(settings: Settings, pretrained: bool = False) -> Network:
    if settings.skeleton is None:
        return DetectorNet(settings.spec, settings.size, pretrained)
    return PoseNet(settings.spec, settings.size, len(settings.skeleton.names), pretrained)


def load_network(run: Path) -> tuple[Network, Settings, Progress]:
    settings = read_settings(run)
    net = build_network(settings)
    progress = load_checkpoint(run, net)
    return net.eval(), settings, progress
