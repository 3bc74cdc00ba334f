"""Build the network that a run's settings describe."""

from pathlib import Path

from floatpose.train.checkpoint import Progress, load_checkpoint
from floatpose.train.pose_net import PoseNet
from floatpose.train.run_folder import read_settings
from floatpose.train.settings import Settings


def build_network(settings: Settings, pretrained: bool = False) -> PoseNet:
    assert settings.skeleton
    return PoseNet(settings.spec, settings.size, len(settings.skeleton.names), pretrained)
