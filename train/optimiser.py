"""AdamW with a learning rate for each depth, and its schedule."""

import torch
from torch import nn

from floatpose.train.backbones import Backbone
from floatpose.train.settings import Settings

WEIGHT_DECAY = 0.05
WARM_UP_SHARE = 0.015
# The rate holds until this share of the budget, and then falls in a line to zero.
DECAY_FROM_SHARE = 0.3


def build_optimiser(net: nn.Module, backbone: Backbone, settings: Settings) -> torch.optim.AdamW:
    spec = settings.spec
    factor_of = {}
    if settings.pretrained or settings.init:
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
                "weight_decay": WEIGHT_DECAY if is_matrix else 0.0,
            }
            for (factor, is_matrix), parameters in groups.items()
        ],
        betas=(0.9, 0.99),
        fused=True,
    )


def set_learning_rates(optimiser: torch.optim.Optimizer, spent: float) -> None:
    """`spent` is the share of the budget that is used up."""
    rising = spent / WARM_UP_SHARE + 0.01
    falling = (1 - spent) / (1 - DECAY_FROM_SHARE)
    for group in optimiser.param_groups:
        group["lr"] = group["peak_rate"] * min(rising, 1.0, falling)
