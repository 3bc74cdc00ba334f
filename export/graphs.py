"""PyTorch networks as ONNX graphs."""

import io
import warnings

import onnx
import torch

from floatpose.train.networks import Network

# The newest that TensorRT 8.5 and every supported ONNX Runtime both read.
OPSET = 17
IR_VERSION = 8


def to_onnx(net: Network) -> onnx.ModelProto:
    width, height = net.size
    example = torch.zeros((2, height, width, 3), dtype=torch.uint8)
    buffer = io.BytesIO()
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")  # About sizes that are fixed on purpose.
        torch.onnx.export(
            net.eval(),
            (example,),
            buffer,  # type: ignore[arg-type]
            input_names=["images"],
            output_names=list(net.output_names),
            dynamic_axes={name: {0: "batch"} for name in ("images", *net.output_names)},
            opset_version=OPSET,
            dynamo=False,  # The newer exporter starts at opset 18.
        )
        results = net(example)
    graph = onnx.load_from_string(buffer.getvalue())
    graph.ir_version = IR_VERSION
    # Tracing loses the fixed lengths, which model.json and engine builders want.
    for output, result in zip(graph.graph.output, results, strict=True):
        for axis, length in enumerate(result.shape[1:], 1):
            output.type.tensor_type.shape.dim[axis].dim_value = length
    return graph
