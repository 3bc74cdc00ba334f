"""A checkpoint is one safetensors file: tensors and JSON, so loading it runs no code."""

import json
from collections import defaultdict
from pathlib import Path
from typing import Literal

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn
from torch.optim import Optimizer

from floatpose.runtime.errors import InputError
from floatpose.runtime.files import Value, validated, write_atomically

CHECKPOINT_NAME = "checkpoint.safetensors"


class Progress(Value):
    version: Literal[1] = 1
    step: int = 0
    seconds: float = 0.0
    history: tuple[dict[str, float], ...] = ()
    """Losses and validation figures, a row for each report."""


def save_checkpoint(run: Path, net: nn.Module, optimiser: Optimizer, progress: Progress) -> None:
    tensors = {f"net/{name}": tensor for name, tensor in net.state_dict().items()}
    for name, parameter in net.named_parameters():
        for part, tensor in optimiser.state.get(parameter, {}).items():
            tensors[f"optimiser/{name}/{part}"] = tensor
    packed = {name: tensor.cpu().contiguous() for name, tensor in tensors.items()}
    write_atomically(run / CHECKPOINT_NAME, save(packed, {"progress": progress.model_dump_json()}))


def load_checkpoint(run: Path, net: nn.Module, optimiser: Optimizer | None = None) -> Progress:
    path = run / CHECKPOINT_NAME
    if not path.is_file():
        raise InputError(f"{run} has no checkpoint yet")
    weights: dict[str, Tensor] = {}
    moments: dict[str, dict[str, Tensor]] = defaultdict(dict)
    try:
        with safe_open(path, "pt") as file:
            progress = json.loads((file.metadata() or {})["progress"])
            for key in file.keys():  # noqa: SIM118 (not a dict)
                section, name, *part = key.split("/")
                if section == "net":
                    weights[name] = file.get_tensor(key)
                elif optimiser:
                    moments[name][part[0]] = file.get_tensor(key)
    except (SafetensorError, KeyError, ValueError) as error:
        raise InputError(f"{path} is damaged or not a checkpoint ({error})") from None
    try:
        net.load_state_dict(weights)
    except RuntimeError:
        raise InputError(f"{path} holds another network than its settings describe") from None
    if optimiser:
        for name, parameter in net.named_parameters():
            for part_name, tensor in moments[name].items():
                # The fused optimiser needs each moment laid out in memory as its parameter is.
                like = parameter if tensor.ndim else parameter.new_empty(())
                optimiser.state[parameter][part_name] = like.detach().clone().copy_(tensor)
    return validated(Progress, progress, path)
