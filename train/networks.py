"""Build the network that a run's settings describe."""

from floatpose.train.detector_net import DetectorNet
from floatpose.train.pose_net import PoseNet
from floatpose.train.settings import Settings

Network = PoseNet | DetectorNet


def build_network(settings: Settings, pretrained: bool = False) -> Network:
    if settings.skeleton is None:
        return DetectorNet(settings.spec, settings.size, pretrained)
    return PoseNet(settings.spec, settings.size, len(settings.skeleton.names), pretrained)
