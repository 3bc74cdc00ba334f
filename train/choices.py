"""From a command line to a run's settings: defaults, presets, and what cannot go together."""

import argparse
import math
from typing import Any, Literal

from floatpose.runtime.detector import DETECTOR_SIZE
from floatpose.runtime.errors import InputError
from floatpose.runtime.files import validated
from floatpose.runtime.skeleton import Skeleton
from floatpose.train.arguments import DEFAULT_BATCH_SIZE, DEFAULT_MINUTES, DEFAULT_VAL_SHARE
from floatpose.train.backbone_specs import BACKBONES
from floatpose.train.footage.finders import usual_detector
from floatpose.train.methods import PAPER_WEIGHTS, PARTS, LossWeights, MethodName, SemiSupervision
from floatpose.train.origins import Origin, origin_path
from floatpose.train.processes import process_count
from floatpose.train.settings import MAX_VAL_SHARE, Budget, Settings

PAPER_BACKBONES = ("resnet18", "resnet50")
PAPER_BATCH_SIZE, PAPER_EPOCHS = 32, 100


def chosen_settings(
    kind: Literal["pose", "detector"],
    arguments: argparse.Namespace,
    skeleton: Skeleton | None,
    parent: Origin | None,
    val_share: float,
) -> Settings:
    is_paper = arguments.preset == "paper"
    usual_backbone = PAPER_BACKBONES[0] if is_paper else arguments.default_backbone
    backbone = arguments.backbone or (parent.backbone if parent else usual_backbone)
    if is_paper and backbone not in PAPER_BACKBONES:
        raise InputError(f"--preset paper is for {' or '.join(PAPER_BACKBONES)}, not {backbone}")
    usual_size = BACKBONES[backbone].pose_size if kind == "pose" else DETECTOR_SIZE
    usual_batch_size = PAPER_BATCH_SIZE if is_paper else DEFAULT_BATCH_SIZE
    minutes = arguments.minutes or (None if arguments.steps else DEFAULT_MINUTES)
    content = {
        "task": kind,
        "labels": [path.resolve() for path in arguments.labels],
        "val": [path.resolve() for path in arguments.val],
        "skeleton": skeleton,
        "backbone": backbone,
        "size": arguments.size or (parent.size if parent else usual_size),
        "pretrained": arguments.pretrained and BACKBONES[backbone].timm_name is not None,
        "init": parent.path if parent else None,
        "freeze": arguments.freeze,
        "batch_size": arguments.batch_size or usual_batch_size,
        "learning_rate": arguments.learning_rate,
        "seed": arguments.seed,
        "budget": Budget(steps=arguments.steps, minutes=minutes),
        "val_share": val_share,
        "preset": arguments.preset,
        "semi": _semi_supervision(arguments, skeleton, parent) if skeleton else None,
    }
    settings = validated(Settings, content, "settings")
    if settings.batch_size % process_count():
        raise InputError(f"--batch-size must divide among the {process_count()} processes")
    if parent:
        # A transformer's position embedding fixes its input size.
        for name in ["backbone", "skeleton", *(["size"] if settings.spec.is_transformer else [])]:
            if getattr(parent, name) != getattr(settings, name):
                raise InputError(f"--init {arguments.init} was trained with another {name}")
    return settings


def chosen_val_share(arguments: argparse.Namespace, started: Settings | None) -> float:
    if arguments.val_share is None:
        return started.val_share if started else 0.0 if arguments.val else DEFAULT_VAL_SHARE
    if arguments.val or not 0 <= arguments.val_share <= MAX_VAL_SHARE:
        raise InputError(f"--val-share goes from 0 to {MAX_VAL_SHARE}, and in place of --val")
    return arguments.val_share


def with_paper_budget(settings: Settings, samples_per_epoch: int) -> Settings:
    steps = PAPER_EPOCHS * math.ceil(samples_per_epoch / settings.batch_size)
    return settings.model_copy(update={"budget": Budget(steps=steps)})


def _semi_supervision(
    arguments: argparse.Namespace, skeleton: Skeleton, parent: Origin | None
) -> SemiSupervision | None:
    usual: MethodName = "physastro" if arguments.unlabelled else "supervised"
    method: MethodName = arguments.method or usual
    _refuse_unused_options(arguments, method)
    if method == "supervised":
        return None
    if not arguments.unlabelled:
        raise InputError(f"--method {method} needs --unlabelled footage")
    init = parent.path if parent else None
    teacher = origin_path(arguments.teacher) if arguments.teacher else init
    if method == "pseudopose" and teacher is None:
        raise InputError("--method pseudopose needs a trained network: give --teacher or --init")
    weights: dict[str, Any] = dict(PAPER_WEIGHTS if arguments.preset == "paper" else LossWeights())
    detector = arguments.detector
    return SemiSupervision(
        method=method,
        unlabelled=tuple(path.resolve() for path in arguments.unlabelled),
        detector=origin_path(detector) if detector else usual_detector(init, skeleton),
        teacher=teacher if method == "pseudopose" else None,
        without=tuple(part for part in PARTS if part in arguments.without),
        weights=LossWeights(
            **{name: getattr(arguments, f"{name}_weight") or weights[name] for name in weights}
        ),
    )


def _refuse_unused_options(arguments: argparse.Namespace, method: str) -> None:
    is_used = dict.fromkeys(
        ["unlabelled", "detector", "cache", "consistency_weight"], method != "supervised"
    )
    is_used |= dict.fromkeys(
        ["without", "orientation_weight", "refinement_weight"], method == "physastro"
    )
    is_used["teacher"] = method == "pseudopose"
    for option, used in is_used.items():
        if getattr(arguments, option) and not used:
            raise InputError(f"the method {method} has no use for --{option.replace('_', '-')}")
