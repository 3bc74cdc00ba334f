"""FP16 for the layers of a graph that can bear it, and FP32 for the rest."""

from collections.abc import Mapping, Set

import numpy as np
import onnx
from onnx import TensorProto, helper

from floatpose.runtime.arrays import Array
from floatpose.runtime.precision.editing import (
    constants_of,
    has_branches,
    has_weights,
    rebuilt,
    rewired,
)
from floatpose.runtime.precision.ranges import Peaks

# FP16 ends at 65504, and a scene that was not sampled may reach several times higher.
LARGEST = 65504 / 8
# Below this, FP16 runs out of digits.
SMALLEST = 2**-11

HEAVY_OPERATORS = frozenset({"Conv", "ConvTranspose", "Gemm", "MatMul"})
# These are cheap, so they keep the type of what they are given, which saves two casts. Whatever is
# in neither set stays in FP32: normalisation by a sum of squares, for one, overflows early.
LIGHT_OPERATORS = frozenset(
    {"Add", "AveragePool", "BatchNormalization", "Concat", "DepthToSpace", "Div", "Erf", "Flatten"}
    | {"Gather", "GlobalAveragePool", "HardSigmoid", "HardSwish", "Identity", "MaxPool", "Mul"}
    | {"ReduceMean", "Relu", "Reshape", "Resize", "Shape", "Sigmoid", "Slice", "Softmax", "Split"}
    | {"Squeeze", "Sub", "Transpose", "Unsqueeze", "Clip"}
)


def in_half_precision(model: onnx.ModelProto, peaks: Peaks) -> onnx.ModelProto:
    """Inputs, outputs and the decoding after the last layer keep their types."""
    if has_branches(model):
        return model
    constants = constants_of(model)
    weights = {name: value for name, value in constants.items() if value.dtype == np.float32}
    tops = {name: np.abs(value).max(initial=0) for name, value in {**peaks, **weights}.items()}
    risky = {name for name, top in tops.items() if not top <= LARGEST}
    faint = {name for name, top in tops.items() if 0 < top < SMALLEST}
    before_a_layer = _tensors_before_layers(model, constants)
    integer = {node.output[0] for node in model.graph.node if node.op_type == "DequantizeLinear"}

    nodes: list[onnx.NodeProto] = []
    born_half: set[str] = set()
    cast_down: set[str] = set()

    def half_of(name: str) -> str:
        if name in weights:
            constants[f"{name}/half"] = weights[name].astype(np.float16)
        elif name not in born_half and name not in cast_down:
            cast_down.add(name)
            nodes.append(helper.make_node("Cast", [name], [f"{name}/half"], to=TensorProto.FLOAT16))
        return f"{name}/half"

    for node in model.graph.node:
        # Resize's other inputs are scales, which have to be FP32.
        data = node.input[:1] if node.op_type == "Resize" else node.input
        floats = {name for name in (*data, *node.output) if name in tops}
        factors = floats if node.op_type != "Add" else floats - set(node.input)
        is_worth_it = node.op_type in HEAVY_OPERATORS or (
            node.op_type in LIGHT_OPERATORS and floats & born_half and floats <= before_a_layer
        )
        if not is_worth_it or floats & (risky | integer) or factors & faint - set(node.input[2:]):
            nodes.append(node)
            continue
        inputs = [half_of(name) if name in floats else name for name in node.input]
        results = [name for name in node.output if name in floats]
        born_half.update(results)
        outputs = [f"{name}/half" if name in floats else name for name in node.output]
        nodes.append(rewired(node, inputs, outputs))
        # Those of these that nothing reads are dropped again.
        nodes += [
            helper.make_node("Cast", [f"{n}/half"], [n], to=TensorProto.FLOAT) for n in results
        ]
    return rebuilt(model, nodes, constants)


def _tensors_before_layers(model: onnx.ModelProto, constants: Mapping[str, Array]) -> Set[str]:
    found: set[str] = set()
    for node in reversed(model.graph.node):
        if has_weights(node, constants) or found.intersection(node.output):
            found.update(node.input)
    return found
