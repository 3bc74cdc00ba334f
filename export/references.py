"""What a device needs in order to derive other precisions from a graph, and to check them."""

import math
from dataclasses import replace

import onnx

from floatpose.runtime.arrays import Array
from floatpose.runtime.backends.cpu import CpuGraph
from floatpose.runtime.model_folder import checksum
from floatpose.runtime.precision.ranges import measured_peaks
from floatpose.runtime.precision.widening import widened
from floatpose.runtime.reference import Reference

MOST_KEPT = 4
# Of a detector's larger inputs, fewer are kept.
KEPT_PIXELS = 2 * 320 * 320


def packed_reference(content: bytes, real: Array, shown: Array | None = None) -> bytes:
    """Ranges come from all the `real` inputs. The file keeps a few of them, or of `shown`."""
    model = widened(onnx.load_from_string(content))
    choice = real if shown is None else shown
    count = min(max(KEPT_PIXELS // choice[0, ..., 0].size, 1), MOST_KEPT)
    kept = choice[:: math.ceil(len(choice) / count)]
    reference = Reference.of(CpuGraph(model.SerializeToString(), "the graph in FP32"), kept)
    peaks = measured_peaks(model, ({"images": image[None]} for image in real))
    return replace(reference, peaks=peaks).packed(checksum(content))
