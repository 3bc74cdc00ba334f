"""Put an exported graph's weights back into a PyTorch network, so that it can train on.

Export changes three things. It may round weights to eight bits, it loses the names of those that
it changes, and it folds batch norm into the convolution before it.
"""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
import onnx
import torch
from onnx import numpy_helper
from torch import Tensor, nn

from floatpose.runtime.arrays import Array
from floatpose.runtime.errors import InputError

Constant = Callable[[str], Array | None]


def load_graph_weights(net: nn.Module, content: bytes, images: Array, origin: object) -> None:
    """`images` are typical inputs, from which the folded batch norms get statistics again."""
    graph = onnx.load_from_string(content).graph
    constant = _constants(graph)
    found = {name: value for name in net.state_dict() if (value := constant(name)) is not None}
    layers = dict(_layers(graph, constant))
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
        if parameter not in to_unfold and np.shape(found.get(name, ())) != parameter.shape:
            raise InputError(f"{origin} cannot be trained on: its graph lacks {name}")
    net.load_state_dict({name: torch.tensor(value) for name, value in found.items()}, strict=False)
    if folded:
        _unfold(net, folded, images)


def _constants(graph: onnx.GraphProto) -> Constant:
    """A function that gives a tensor's value, or None if that depends on the input."""
    stored = {tensor.name: tensor for tensor in graph.initializer}
    maker_of = {name: node for node in graph.node for name in node.output}

    def constant(name: str) -> Array | None:
        if name in stored:
            return numpy_helper.to_array(stored[name])
        node = maker_of.get(name)
        if node is None or node.op_type not in ("Identity", "Cast", "Mul", "DequantizeLinear"):
            return None
        first, *others = map(constant, node.input)
        if first is None or not others:
            return first
        if others[0] is None:
            return None
        # Convolutions are quantised symmetrically, with a scale for each output channel.
        is_per_channel = node.op_type == "DequantizeLinear"
        scales = others[0].reshape(-1, *[1] * (first.ndim - 1)) if is_per_channel else others[0]
        return (first * scales).astype(np.float32)

    return constant


def _layers(
    graph: onnx.GraphProto, constant: Constant
) -> list[tuple[str, tuple[Array, Array | None]]]:
    """The name, weights and bias of each convolution and linear layer, as PyTorch holds them."""
    layers = []
    for node in graph.node:
        if node.op_type not in ("Conv", "ConvTranspose", "MatMul", "MatMulInteger"):
            continue
        weights, scope = constant(node.input[1]), node.name
        if weights is None:
            continue
        if node.op_type == "MatMulInteger":
            scope = node.input[1].removesuffix("/levels")
            scales, balance = constant(f"{scope}/scales"), constant(f"{scope}/balance")
            if scales is None or balance is None:
                continue
            weights = weights * scales * balance[:, None]
        is_product = node.op_type.startswith("MatMul")
        bias = None if is_product or len(node.input) < 3 else constant(node.input[2])
        layers.append((_module_name(scope), (weights.T if is_product else weights, bias)))
    return layers


def _module_name(scope: str) -> str:
    """/backbone/blocks/blocks.0/attn/qkv/MatMul is backbone.blocks.0.attn.qkv."""
    steps = pairwise(scope.strip("/").split("/"))
    return _plain(".".join(outer for outer, inner in steps if not inner.startswith(f"{outer}.")))


def _plain(name: str) -> str:
    """A scope names timm's model only where that is called as a whole."""
    return name.replace("backbone.model.", "backbone.")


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
