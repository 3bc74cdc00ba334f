"""From a command line to a run's settings: defaults, presets, and what cannot go together."""

import argparse
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from floatpose.runtime.arrays import Size
from floatpose.runtime.detector import DETECTOR_SIZE
from floatpose.runtime.errors import InputError
from floatpose.runtime.files import validated
from floatpose.runtime.skeleton import Skeleton
from floatpose.train.arguments import DEFAULT_BATCH_SIZE, DEFAULT_MINUTES, DEFAULT_VAL_SHARE
from floatpose.train.backbone_specs import BACKBONES
from floatpose.train.footage.finders import usual_detector
from floatpose.train.methods import (
    LABEL_LOSSES,
    PAPER_WEIGHTS,
    PARTS,
    RECIPES,
    STC_PARTS,
    USUAL_LABEL_LOSSES,
    ClipWeights,
    LossWeights,
    MethodName,
    SemiSupervision,
    Stc,
)
from floatpose.train.origins import Origin, origin_path
from floatpose.train.processes import process_count
from floatpose.train.settings import MAX_VAL_SHARE, Budget, Settings


@dataclass(frozen=True)
class Paper:
    backbones: tuple[str, ...]
    size: Size
    batch_size: int
    epochs: int


PHYSASTRO_PAPER = Paper(("resnet18", "resnet50"), (192, 256), 32, 100)
STC_PAPER = Paper(("resnet50",), (384, 384), 6, 300)
STC_BACKBONE = "mobilenetv3-short"


def chosen_settings(
    kind: Literal["pose", "detector"],
    arguments: argparse.Namespace,
    skeleton: Skeleton | None,
    parent: Origin | None,
    val_share: float,
) -> Settings:
    method = _method(arguments, parent) if skeleton else "supervised"
    is_stc = method == "stc"
    paper = (STC_PAPER if is_stc else PHYSASTRO_PAPER) if arguments.preset == "paper" else None
    usual_backbone = STC_BACKBONE if is_stc else arguments.default_backbone
    usual_backbone = paper.backbones[0] if paper else usual_backbone
    backbone = arguments.backbone or (parent.backbone if parent else usual_backbone)
    if paper and backbone not in paper.backbones:
        raise InputError(f"--preset paper is for {' or '.join(paper.backbones)}, not {backbone}")
    usual_size = BACKBONES[backbone].pose_size if kind == "pose" else DETECTOR_SIZE
    usual_size = paper.size if paper else usual_size
    usual_batch_size = paper.batch_size if paper else DEFAULT_BATCH_SIZE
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
    }
    if skeleton and is_stc:
        content["stc"] = _stc(arguments, skeleton, parent)
    elif skeleton and method != "supervised":
        content["semi"] = _semi_supervision(arguments, method, skeleton, parent)
    settings = validated(Settings, content, "settings")
    if settings.batch_size % process_count():
        raise InputError(f"--batch-size must divide among the {process_count()} processes")
    if parent:
        # A transformer's position embedding fixes its input size.
        fixed_size = ["size"] if settings.spec.is_transformer else []
        for name in ["backbone", "skeleton", "head", *fixed_size]:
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
    epochs = (STC_PAPER if settings.stc else PHYSASTRO_PAPER).epochs
    steps = epochs * math.ceil(samples_per_epoch / settings.batch_size)
    return settings.model_copy(update={"budget": Budget(steps=steps)})


def _method(arguments: argparse.Namespace, parent: Origin | None) -> MethodName:
    usual: MethodName = "physastro" if arguments.unlabelled else "supervised"
    method: MethodName = arguments.method or (
        "stc" if parent and parent.head != "baseline" else usual
    )
    _refuse_unused_options(arguments, method)
    return method


def _detector(
    arguments: argparse.Namespace, skeleton: Skeleton, parent: Origin | None
) -> Path | None:
    if arguments.detector:
        return origin_path(arguments.detector)
    return usual_detector(parent.path if parent else None, skeleton)


def _stc(arguments: argparse.Namespace, skeleton: Skeleton, parent: Origin | None) -> Stc:
    weights = {
        name: 0.0 if name in arguments.without else getattr(arguments, f"{name}_weight") or weight
        for name, weight in ClipWeights()
    }
    usual_losses = ("heatmaps",) if arguments.preset == "paper" else USUAL_LABEL_LOSSES
    return Stc(
        has_context="context" not in arguments.without,
        frame_step=arguments.frame_step or 1,
        losses=tuple(loss for loss in LABEL_LOSSES if loss in (arguments.losses or usual_losses)),
        unlabelled=tuple(path.resolve() for path in arguments.unlabelled),
        detector=_detector(arguments, skeleton, parent) if arguments.unlabelled else None,
        weights=ClipWeights(**weights),
    )


def _semi_supervision(
    arguments: argparse.Namespace, method: Any, skeleton: Skeleton, parent: Origin | None
) -> SemiSupervision:
    if not arguments.unlabelled:
        raise InputError(f"--method {method} needs --unlabelled footage")
    init = parent.path if parent else None
    teacher = origin_path(arguments.teacher) if arguments.teacher else init
    if method == "pseudopose" and teacher is None:
        raise InputError("--method pseudopose needs a trained network: give --teacher or --init")
    weights: dict[str, Any] = dict(PAPER_WEIGHTS if arguments.preset == "paper" else LossWeights())
    return SemiSupervision(
        method=method,
        unlabelled=tuple(path.resolve() for path in arguments.unlabelled),
        detector=_detector(arguments, skeleton, parent),
        teacher=teacher if method == "pseudopose" else None,
        without=tuple(part for part in PARTS if part in arguments.without),
        weights=LossWeights(
            **{name: getattr(arguments, f"{name}_weight") or weights[name] for name in weights}
        ),
    )


def _refuse_unused_options(arguments: argparse.Namespace, method: str) -> None:
    is_stc, has_clips = method == "stc", method == "stc" and bool(arguments.unlabelled)
    is_used = {
        "unlabelled": method != "supervised",
        "detector": has_clips or method in RECIPES,
        "teacher": method == "pseudopose",
        "without": method in ("physastro", "stc"),
        "consistency_weight": method in RECIPES,
        **dict.fromkeys(["orientation_weight", "refinement_weight"], method == "physastro"),
        **dict.fromkeys(["continuity_weight", "plausibility_weight"], has_clips),
        **dict.fromkeys(["frame_step", "losses"], is_stc),
    }
    for option, used in is_used.items():
        if getattr(arguments, option) and not used:
            raise InputError(f"the method {method} has no use for --{option.replace('_', '-')}")
    for part in arguments.without:
        if part not in (STC_PARTS if is_stc else PARTS):
            raise InputError(f"--without {part}: the method {method} has no such part")
