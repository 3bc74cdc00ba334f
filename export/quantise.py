"""Eight-bit graphs for CPUs.

Matrix products, which are most of a transformer, compute in integers and scale their input afresh
on each run. A ResNet's convolutions compute in integers at calibrated scales. Other convolutions
lose too much that way: they store their weights in eight bits, and compute in FP32.
"""

import logging
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from floatpose.runtime.arrays import Array
from floatpose.runtime.backend import CpuGraph

FULL_RANGE = 127
# Without VNNI, x86 adds two uint8 x int8 products in 16 bits: 2 * 255 * 64 is the most that fits.
PRODUCT_RANGE = 64
# Smaller tensors, such as depthwise and output layers, cost few bytes and are the most fragile.
MIN_WEIGHTS = 8192
OUTPUT_CHANNEL_AXIS = {"Conv": 0, "ConvTranspose": 1, "MatMul": 1}

Replacement = tuple[list[onnx.NodeProto], dict[str, Array]]
"""The nodes that stand in for one node, and the constants that they use."""


def quantised(
    model: onnx.ModelProto, images: Array, integer_convolutions: bool = False
) -> onnx.ModelProto:
    """`images` are real inputs, which show the ranges that the layers work in."""
    if integer_convolutions:
        model = _with_integer_backbone(model, images)
    graph = model.graph
    constants = {tensor.name: tensor for tensor in graph.initializer}

    def is_large(node: onnx.NodeProto) -> bool:
        stored = constants.get(node.input[1]) if node.op_type in OUTPUT_CHANNEL_AXIS else None
        return stored is not None and bool(np.prod(stored.dims) >= MIN_WEIGHTS)

    products = [node for node in graph.node if node.op_type == "MatMul" and is_large(node)]
    peaks = _channel_peaks(model, [node.input[0] for node in products], images)
    nodes = []
    for node in graph.node:
        if not is_large(node):
            nodes.append(node)
            continue
        weights = numpy_helper.to_array(constants[node.input[1]])
        if node.op_type == "MatMul":
            new_nodes, arrays = _integer_product(node, weights, peaks[node.input[0]])
        else:
            new_nodes, arrays = _packed_convolution(node, weights)
        nodes += new_nodes
        constants |= {name: numpy_helper.from_array(array, name) for name, array in arrays.items()}
    used = {name for node in nodes for name in node.input}
    kept = [tensor for name, tensor in constants.items() if name in used]
    return helper.make_model(
        helper.make_graph(nodes, graph.name, graph.input, graph.output, kept),
        opset_imports=[opset for opset in model.opset_import if not opset.domain],
        ir_version=model.ir_version,
    )


def _channel_peaks(model: onnx.ModelProto, names: Sequence[str], images: Array) -> dict[str, Array]:
    """The largest magnitude that each channel of the named tensors reaches."""
    if not names:
        return {}
    probe = onnx.ModelProto()
    probe.CopyFrom(model)
    probe.graph.output.extend(helper.make_empty_tensor_value_info(name) for name in set(names))
    graph = CpuGraph(probe.SerializeToString(), "the calibration graph")
    peaks = {name: np.zeros(1, np.float32) for name in names}
    for image in images:
        tensors = graph({"images": image[None]})
        for name, peak in peaks.items():
            rows = tensors[name].reshape(-1, tensors[name].shape[-1])
            peaks[name] = np.maximum(peak, np.abs(rows).max(axis=0))
    return peaks


def _eight_bit(weights: Array, channel_axis: int, limit: int) -> tuple[Array, Array]:
    """Symmetric levels, and one scale for each output channel."""
    others = tuple(axis for axis in range(weights.ndim) if axis != channel_axis)
    scales = np.maximum(np.abs(weights).max(axis=others, keepdims=True), 1e-12) / limit
    return np.rint(weights / scales).astype(np.int8), scales.astype(np.float32)


def _packed_convolution(node: onnx.NodeProto, weights: Array) -> Replacement:
    def named(part: str) -> str:
        return f"{node.output[0]}/{part}"

    levels, scales = _eight_bit(weights, OUTPUT_CHANNEL_AXIS[node.op_type], FULL_RANGE)
    convolution = onnx.NodeProto()
    convolution.CopyFrom(node)
    convolution.input[1] = named("weights")
    # ONNX Runtime folds a cast and a product once, at load. DequantizeLinear would run every time.
    nodes = [
        helper.make_node("Cast", [named("levels")], [named("floats")], to=TensorProto.FLOAT),
        helper.make_node("Mul", [named("floats"), named("scales")], [named("weights")]),
        convolution,
    ]
    return nodes, {named("levels"): levels, named("scales"): scales}


def _integer_product(node: onnx.NodeProto, weights: Array, input_peaks: Array) -> Replacement:
    def named(*parts: str) -> list[str]:
        return [f"{node.output[0]}/{part}" for part in parts]

    # A few loud channels would use up the input's 8 bits, so the weights take on half of the
    # imbalance (SmoothQuant, Xiao et al. 2023).
    weight_peaks = np.abs(weights).max(axis=1)
    loudness = np.sqrt(_floored(input_peaks) / _floored(weight_peaks))
    levels, scales = _eight_bit(weights * loudness[:, None], 1, PRODUCT_RANGE)
    # ONNX Runtime fuses all but the first of these into one kernel.
    nodes = [
        helper.make_node("Mul", [node.input[0], *named("balance")], named("even")),
        helper.make_node("DynamicQuantizeLinear", named("even"), named("bytes", "step", "zero")),
        helper.make_node("Mul", named("step", "scales"), named("unit")),
        helper.make_node("MatMulInteger", named("bytes", "levels", "zero"), named("sums")),
        helper.make_node("Cast", named("sums"), named("floats"), to=TensorProto.FLOAT),
        helper.make_node("Mul", named("floats", "unit"), node.output),
    ]
    arrays = [(1 / loudness).astype(np.float32), levels, scales[0]]
    return nodes, dict(zip(named("balance", "levels", "scales"), arrays, strict=True))


def _floored(peaks: Array) -> Array:
    """A channel that was quiet during calibration must not be amplified without bound."""
    return np.maximum(peaks, max(0.25 * float(np.median(peaks)), 1e-6))


def _with_integer_backbone(model: onnx.ModelProto, images: Array) -> onnx.ModelProto:
    from onnxruntime import quantization  # After the runtime has turned telemetry off.

    class Calibration(quantization.CalibrationDataReader):  # type: ignore[misc]
        batches = iter(images)

        def get_next(self) -> dict[str, Array] | None:
            image = next(self.batches, None)
            return None if image is None else {"images": image[None]}

    logging.disable(logging.WARNING)  # It recommends steps that these graphs do not need.
    try:
        with tempfile.TemporaryDirectory() as scratch:
            source, target = Path(scratch) / "fp32.onnx", Path(scratch) / "int8.onnx"
            onnx.save(model, source)
            quantization.quantize_static(
                source,
                target,
                Calibration(),
                nodes_to_quantize=[n.name for n in model.graph.node if "/backbone/" in n.name],
                activation_type=quantization.QuantType.QUInt8,
                per_channel=True,
                reduce_range=True,
            )
            return onnx.load(target)
    finally:
        logging.disable(logging.NOTSET)
