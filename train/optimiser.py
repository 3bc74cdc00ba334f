"""AdamW with a learning rate for each depth, or the paper's plain Adam, and their schedules."""

import torch
from torch import nn

from floatpose.train.backbones import Backbone
from floatpose.train.settings import Preset, Settings

WEIGHT_DECAY = 0.05
WARM_UP_SHARE = 0.015
# The rate holds until this share of the budget, and then falls in a line to zero.
DECAY_FROM_SHARE = 0.3
# The paper divides its rate by ten at epochs 70 and 90 of 100.
PAPER_DROPS = (0.7, 0.9)


def build_optimiser(net: nn.Module, backbone: Backbone, settings: Settings) -> torch.optim.AdamW:
    spec, is_plain = settings.spec, settings.preset == "paper"
    factor_of = {}
    if (settings.pretrained or settings.init) and not is_plain:
        for depth, stage in enumerate(reversed(backbone.stages)):
            for parameter in nn.ModuleList(stage).parameters():
                factor_of[parameter] = spec.rate_factor * spec.rate_decay**depth
    groups: dict[tuple[float, bool], list[nn.Parameter]] = {}
    for parameter in net.parameters():
        if parameter.requires_grad:
            key = (factor_of.get(parameter, 1.0), parameter.ndim > 1)
            groups.setdefault(key, []).append(parameter)
    return torch.optim.AdamW(
        [
            {
                "params": parameters,
                "peak_rate": settings.learning_rate * factor,
                "weight_decay": WEIGHT_DECAY if is_matrix and not is_plain else 0.0,
            }
            for (factor, is_matrix), parameters in groups.items()
        ],
        betas=(0.9, 0.999 if is_plain else 0.99),
        fused=True,
    )


def set_learning_rates(optimiser: torch.optim.Optimizer, spent: float, preset: Preset) -> None:
    """`spent` is the share of the budget that is used up."""
    if preset == "paper":
        factor = 0.1 ** sum(spent >= drop for drop in PAPER_DROPS)
    else:
        factor = min(spent / WARM_UP_SHARE + 0.01, 1.0, (1 - spent) / (1 - DECAY_FROM_SHARE))
    for group in optimiser.param_groups:
        group["lr"] = group["peak_rate"] * factor
