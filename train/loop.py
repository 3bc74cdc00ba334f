"""The one training loop, for every kind of network."""

import itertools
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset

from floatpose.runtime.arrays import Array, Image
from floatpose.runtime.cli import say
from floatpose.runtime.errors import FloatposeError, InputError
from floatpose.train.backbones import Backbone
from floatpose.train.checkpoint import CHECKPOINT_NAME, Progress, load_checkpoint, save_checkpoint
from floatpose.train.device import has_bf16
from floatpose.train.optimiser import build_optimiser, set_learning_rates
from floatpose.train.reports import progress_bar, write_curves, write_sheet
from floatpose.train.run_folder import opened_run
from floatpose.train.settings import Settings

LOSS_ROWS = 100
VALIDATIONS = 5
MAX_GRADIENT_NORM = 3.0

Draw = Callable[[np.random.Generator], tuple[Array, ...]]


@dataclass(frozen=True)
class Task:
    net: nn.Module
    backbone: Backbone
    draw: Draw
    """Makes one training sample."""
    losses: Callable[..., dict[str, Tensor]]
    """Takes a batch of samples, field by field. The terms are summed."""
    validate: Callable[[], dict[str, float]]
    illustrate: Callable[[], list[Image]]


@dataclass(frozen=True)
class Execution:
    """Choices that may differ from one start of a run to the next."""

    device: torch.device
    workers: int = 0
    checkpoint_seconds: float = 60.0


def train(task: Task, settings: Settings, run: Path, execution: Execution) -> Progress:
    """Train until the budget is spent, from the run's checkpoint if it has one."""
    if settings.freeze > len(task.backbone.stages):
        raise InputError(f"--freeze: {settings.backbone} has {len(task.backbone.stages)} stages")
    task.backbone.freeze(settings.freeze)
    task.net.to(execution.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimiser = build_optimiser(task.net, task.backbone, settings)
    with opened_run(run, settings):
        progress = Progress()
        if (run / CHECKPOINT_NAME).exists():
            progress = load_checkpoint(run, task.net, optimiser)
            say(f"Resuming {run} at step {progress.step}")
        saved_at = time.monotonic()
        for progress in _steps(task, settings, optimiser, progress, execution):  # noqa: B020
            if time.monotonic() - saved_at >= execution.checkpoint_seconds:
                save_checkpoint(run, task.net, optimiser, progress)
                write_curves(run, progress.history)
                saved_at = time.monotonic()
        save_checkpoint(run, task.net, optimiser, progress)
        write_curves(run, progress.history)
        write_sheet(run, task.illustrate())
    return progress


def _steps(
    task: Task,
    settings: Settings,
    optimiser: torch.optim.Optimizer,
    start: Progress,
    execution: Execution,
) -> Iterator[Progress]:
    step, history = start.step, start.history
    began = time.monotonic() - start.seconds
    spent = settings.budget.spent(step, start.seconds)
    recent: dict[str, list[float]] = defaultdict(list)
    batches = _batches(task.draw, settings, step, execution.workers)
    with progress_bar(spent) as show:
        while spent < 1:
            set_learning_rates(optimiser, spent)
            for name, value in _learn(task, optimiser, next(batches), execution.device).items():
                recent[f"loss {name}"].append(value)
            step += 1
            before, spent = spent, settings.budget.spent(step, time.monotonic() - began)
            row = None
            if int(spent * LOSS_ROWS) > int(before * LOSS_ROWS):
                row = {"step": step} | {name: float(np.mean(v)) for name, v in recent.items()}
                if int(spent * VALIDATIONS) > int(before * VALIDATIONS):
                    row |= task.validate()
                history += (row,)
                recent.clear()
            show(spent, row)
            yield Progress(step=step, seconds=time.monotonic() - began, history=history)


def _learn(
    task: Task, optimiser: torch.optim.Optimizer, batch: list[Tensor], device: torch.device
) -> dict[str, float]:
    task.net.train()
    with torch.autocast(device.type, torch.bfloat16, enabled=has_bf16(device)):
        losses = task.losses(*(field.to(device) for field in batch))
    optimiser.zero_grad()
    torch.stack(list(losses.values())).sum().backward()
    if not nn.utils.clip_grad_norm_(task.net.parameters(), MAX_GRADIENT_NORM).isfinite():
        raise FloatposeError("training diverged: start a new run with a lower --learning-rate")
    optimiser.step()
    return {name: loss.item() for name, loss in losses.items()}


class _NumberedBatches(Dataset[Any]):
    """A batch depends only on the seed and its step, so a resumed run sees the same data."""

    def __init__(self, draw: Draw, settings: Settings) -> None:
        self._draw, self._settings = draw, settings

    def __getitem__(self, step: int) -> list[Array] | InputError:
        random = np.random.default_rng([self._settings.seed, step])
        try:
            samples = [self._draw(random) for _ in range(self._settings.batch_size)]
        except InputError as error:
            return error  # Raised in a worker, it would come back wrapped in a traceback.
        return [np.stack(field) for field in zip(*samples, strict=True)]


def _batches(draw: Draw, settings: Settings, first: int, workers: int) -> Iterator[list[Tensor]]:
    batches = _NumberedBatches(draw, settings)
    for batch in DataLoader(batches, None, sampler=itertools.count(first), num_workers=workers):
        if isinstance(batch, InputError):
            raise batch
        yield batch
