"""From parsed arguments to a finished run."""

import argparse
import os
from pathlib import Path
from typing import Literal

import torch

from floatpose.runtime.cli import say
from floatpose.runtime.detector import DETECTOR_SIZE
from floatpose.runtime.errors import InputError
from floatpose.runtime.files import validated
from floatpose.runtime.skeleton import Skeleton
from floatpose.train.arguments import DEFAULT_MINUTES
from floatpose.train.backbone_specs import BACKBONES
from floatpose.train.checkpoint import CHECKPOINT_NAME, load_checkpoint
from floatpose.train.coco import read_coco
from floatpose.train.detector_net import DetectorNet
from floatpose.train.detector_task import detector_task
from floatpose.train.device import choose_device, has_bf16
from floatpose.train.labels import refuse_shared_images
from floatpose.train.loop import Execution, train
from floatpose.train.networks import build_network
from floatpose.train.pose_task import pose_task
from floatpose.train.reports import summary
from floatpose.train.run_folder import read_settings
from floatpose.train.settings import Budget, Settings
from floatpose.train.skeletons import choose_skeleton, describe

MAX_WORKERS = 8


def launch(kind: Literal["pose", "detector"], arguments: argparse.Namespace) -> None:
    device = choose_device(arguments.device)
    labels = [read_coco(path) for path in arguments.labels]
    val = [read_coco(path) for path in arguments.val]
    refuse_shared_images(labels, val)
    parent = read_settings(arguments.init) if arguments.init else None
    skeleton = None
    if kind == "pose":
        inherited = parent.skeleton if parent and not arguments.skeleton else None
        skeleton = inherited or choose_skeleton(arguments.skeleton, labels)
        say(f"Skeleton: {describe(skeleton)}")
    settings = _settings(kind, arguments, skeleton, parent)

    torch.manual_seed(settings.seed)
    run: Path = arguments.out
    is_new = not (run / CHECKPOINT_NAME).exists()
    net = build_network(settings, pretrained=settings.pretrained and is_new and not parent)
    if parent and is_new:
        load_checkpoint(arguments.init, net)
    if isinstance(net, DetectorNet):
        task = detector_task(net, labels, val)
    else:
        assert skeleton
        task = pose_task(net, skeleton, labels, val)

    workers = arguments.workers
    if workers is None:
        workers = 0 if device.type == "cpu" else min(os.cpu_count() or 1, MAX_WORKERS)
    say(f"Training {settings.backbone} on {device} in {'bf16' if has_bf16(device) else 'FP32'}")
    progress = train(task, settings, run, Execution(device, workers, arguments.checkpoint_seconds))
    print(f"{run}: {summary(progress.history[-1])}")


def _settings(
    kind: str, arguments: argparse.Namespace, skeleton: Skeleton | None, parent: Settings | None
) -> Settings:
    backbone = arguments.backbone or (parent.backbone if parent else arguments.default_backbone)
    usual_size = BACKBONES[backbone].pose_size if kind == "pose" else DETECTOR_SIZE
    minutes = arguments.minutes or (None if arguments.steps else DEFAULT_MINUTES)
    content = {
        "task": kind,
        "labels": [path.resolve() for path in arguments.labels],
        "val": [path.resolve() for path in arguments.val],
        "skeleton": skeleton,
        "backbone": backbone,
        "size": arguments.size or (parent.size if parent else usual_size),
        "pretrained": arguments.pretrained and BACKBONES[backbone].timm_name is not None,
        "init": arguments.init.resolve() if parent else None,
        "freeze": arguments.freeze,
        "batch_size": arguments.batch_size,
        "learning_rate": arguments.learning_rate,
        "seed": arguments.seed,
        "budget": Budget(steps=arguments.steps, minutes=minutes),
    }
    settings = validated(Settings, content, "settings")
    if parent:
        # A transformer's position embedding fixes its input size.
        fixed = ["task", "backbone", "skeleton", *(["size"] if parent.spec.is_transformer else [])]
        for name in fixed:
            if getattr(parent, name) != getattr(settings, name):
                raise InputError(f"--init {arguments.init} was trained with another {name}")
    return settings
