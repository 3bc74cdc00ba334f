"""AdamW or Muon with a rate for each depth, or the papers' plain Adam, and their schedules."""

from typing import NamedTuple

import torch
from torch import nn

from floatpose.train.backbones import Backbone
from floatpose.train.muon import Muon, muon_weights
from floatpose.train.settings import Settings

WEIGHT_DECAY = 0.05
WARM_UP_SHARE = 0.015
# The rate holds until this share of the budget, and then falls in a line to zero.
DECAY_FROM_SHARE = 0.3
# PhysAstro-Pose divides its rate by ten at epochs 70 and 90 of 100.
PAPER_DROPS = (0.7, 0.9)
# STC-Net halves its rate at epochs 150, 200 and 250 of 300, and holds its backbone for 20.
STC_DROPS, STC_FROZEN_SHARE = (150 / 300, 200 / 300, 250 / 300), 20 / 300


class _Treatment(NamedTuple):
    """What the parameters of one group have in common."""

    rate_factor: float
    is_matrix: bool
    is_backbone: bool
    is_muon: bool


def build_optimiser(net: nn.Module, backbone: Backbone, settings: Settings) -> torch.optim.AdamW:
    spec, is_plain = settings.spec, settings.preset == "paper"
    factor_of = {}
    if (settings.pretrained or settings.init) and not is_plain:
        for depth, stage in enumerate(reversed(backbone.stages)):
            for parameter in nn.ModuleList(stage).parameters():
                factor_of[parameter] = spec.rate_factor * spec.rate_decay**depth
    groups: dict[_Treatment, list[nn.Parameter]] = {}
    in_backbone = set(backbone.parameters())
    by_muon = muon_weights(net) if settings.muon else set()
    for parameter in net.parameters():
        if parameter.requires_grad:
            treatment = _Treatment(
                rate_factor=factor_of.get(parameter, 1.0),
                is_matrix=parameter.ndim > 1,
                is_backbone=parameter in in_backbone,
                is_muon=parameter in by_muon,
            )
            groups.setdefault(treatment, []).append(parameter)
    return (Muon if settings.muon else torch.optim.AdamW)(
        [
            {
                "params": parameters,
                "peak_rate": settings.learning_rate * treatment.rate_factor,
                "weight_decay": WEIGHT_DECAY if treatment.is_matrix and not is_plain else 0.0,
                "is_backbone": treatment.is_backbone,
                "is_muon": treatment.is_muon,
            }
            for treatment, parameters in groups.items()
        ],
        betas=(0.9, 0.999 if is_plain else 0.99),
        fused=True,
    )


def set_learning_rates(optimiser: torch.optim.Optimizer, spent: float, settings: Settings) -> None:
    """`spent` is the share of the budget that is used up."""
    is_held = False
    if settings.preset == "default":
        factor = min(spent / WARM_UP_SHARE + 0.01, 1.0, (1 - spent) / (1 - DECAY_FROM_SHARE))
    elif settings.stc:
        factor, is_held = 0.5 ** sum(spent >= drop for drop in STC_DROPS), spent < STC_FROZEN_SHARE
    else:
        factor = 0.1 ** sum(spent >= drop for drop in PAPER_DROPS)
    for group in optimiser.param_groups:
        group["lr"] = 0.0 if is_held and group["is_backbone"] else group["peak_rate"] * factor
