"""The graph that a back end is given."""

import numpy as np
import onnx

from floatpose.runtime.networks import Network, Precision
from floatpose.runtime.precision.half import in_half_precision
from floatpose.runtime.precision.integer import in_integers
from floatpose.runtime.precision.ranges import Peaks, measured_peaks
from floatpose.runtime.precision.widening import widened
from floatpose.runtime.reference import Reference, one_by_one


def derived(network: Network, precision: Precision, reference: Reference | None = None) -> bytes:
    """Anything but FP32 needs the `reference`, for the ranges that the layers work in."""
    model = widened(onnx.load_from_string(network.content))
    if precision != "fp32":
        assert reference
        if precision == "int8":
            model = in_integers(model, _peaks(model, network, reference))
        model = in_half_precision(model, _peaks(model, network, reference))
    return model.SerializeToString()


def _peaks(model: onnx.ModelProto, network: Network, reference: Reference) -> Peaks:
    """Export measured many more inputs than the folder keeps, but only those tensors it knew."""
    peaks = measured_peaks(model, map(network.fed, one_by_one(reference.inputs)))
    return {name: np.maximum(peak, reference.peaks.get(name, 0)) for name, peak in peaks.items()}
