"""Put an exported graph's weights back into a PyTorch network, so that it can train on.

Export changes three things. It may round weights to eight bits, it loses the names of those that
it changes, and it folds batch norm into the convolution before it.
"""

import re
from collections.abc import Iterator, Mapping
from itertools import pairwise

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from floatpose.runtime.arrays import Array
from floatpose.runtime.errors import InputError
from floatpose.runtime.precision.editing import constants_of, has_weights
from floatpose.runtime.precision.widening import widened

# STC-Net's few weights for fusion, which an encoder's graph may lack and are soon learnt again.
LEARNT_AFRESH = ("fusion.", "trust.", "trust_in_score")


def load_graph_weights(net: nn.Module, content: bytes, images: Array, origin: object) -> None:
    """`images` are typical inputs, from which the folded batch norms get statistics again."""
    model = widened(onnx.load_from_string(content))
    constants = constants_of(model)
    found = {name: constants[name] for name in net.state_dict() if name in constants}
    layers = dict(_layers(model.graph, constants))
    modules = list(net.named_modules())
    folded: dict[nn.BatchNorm2d, Tensor] = {}
    for position, (name, module) in enumerate(modules):
        if _plain(name) not in layers or not hasattr(module, "weight"):
            continue
        found[f"{name}.weight"], bias = layers[_plain(name)]
        if bias is not None and module.bias is None:
            norm = next(m for _, m in modules[position:] if isinstance(m, nn.BatchNorm2d))
            folded[norm] = torch.tensor(bias)
        elif bias is not None:
            found[f"{name}.bias"] = bias

    to_unfold = {parameter for norm in folded for parameter in norm.parameters()}
    for name, parameter in net.named_parameters():
        is_needed = parameter not in to_unfold and not name.startswith(LEARNT_AFRESH)
        if is_needed and np.shape(found.get(name, ())) != parameter.shape:
            raise InputError(f"{origin} cannot be trained on: its graph lacks {name}")
    net.load_state_dict({name: torch.tensor(value) for name, value in found.items()}, strict=False)
    if folded:
        _unfold(net, folded, images)


def _layers(
    graph: onnx.GraphProto, constants: Mapping[str, Array]
) -> Iterator[tuple[str, tuple[Array, Array | None]]]:
    """The name, weights and bias of each convolution and linear layer, as PyTorch holds them."""
    for node in graph.node:
        if has_weights(node, constants):
            weights, *biases = (constants[name] for name in node.input[1:])
            weights = weights.T if node.op_type == "MatMul" else weights
            yield _module_name(node.name), (weights, biases[0] if biases else None)


def _module_name(scope: str) -> str:
    """/backbone/blocks/blocks.0/attn/qkv/MatMul is backbone.blocks.0.attn.qkv."""
    steps = pairwise(scope.strip("/").split("/"))
    return _plain(".".join(outer for outer, inner in steps if not inner.startswith(f"{outer}.")))


def _plain(name: str) -> str:
    """A scope names a part of the backbone only where that is called as a whole."""
    return re.sub(r"^backbone\.(model|focus)\.", "backbone.", name)


@torch.no_grad()
def _unfold(net: nn.Module, biases: dict[nn.BatchNorm2d, Tensor], images: Array) -> None:
    """Make each norm add its bias and no more, on batch statistics as on stored ones."""

    def adopt_statistics(norm: nn.Module, inputs: tuple[Tensor]) -> None:
        assert isinstance(norm, nn.BatchNorm2d)
        variance, mean = torch.var_mean(inputs[0], dim=(0, 2, 3))
        norm.running_mean, norm.running_var = mean, variance
        norm.weight.copy_((variance + norm.eps).sqrt())
        norm.bias.copy_(mean + biases[norm])

    hooks = [norm.register_forward_pre_hook(adopt_statistics) for norm in biases]
    net.eval()(torch.from_numpy(images))
    for hook in hooks:
        hook.remove()
