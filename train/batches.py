"""Batches of samples that depend only on the seed and the step, so that a run can be resumed."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from torch.utils.data import DataLoader, Dataset

from floatpose.runtime.errors import InputError
from floatpose.train.processes import process_count, process_number
from floatpose.train.settings import Settings

Draw = Callable[[np.random.Generator], Any]


def batches(draw: Draw, settings: Settings, first: int, workers: int) -> Iterator[list[Any]]:
    """This process's share of each batch, from step `first` on."""
    share = settings.batch_size // process_count()
    numbered = _NumberedBatches(draw, share, settings.seed, process_number())
    steps = itertools.count(first)
    for batch in DataLoader(numbered, None, sampler=steps, num_workers=workers, collate_fn=_as_is):
        if isinstance(batch, InputError):
            raise batch
        yield batch


@dataclass(frozen=True)
class _NumberedBatches(Dataset[Any]):
    draw: Draw
    count: int
    seed: int
    process: int

    def __getitem__(self, step: int) -> list[Any] | InputError:
        random = np.random.default_rng([self.seed, step, self.process])
        try:
            return [self.draw(random) for _ in range(self.count)]
        except InputError as error:
            return error  # Raised in a worker, it would come back wrapped in a traceback.


def _as_is(batch: Any) -> Any:
    return batch
