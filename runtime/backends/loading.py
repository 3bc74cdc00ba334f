"""Load one network on one back end, checking whatever had to be derived for it."""

import logging
from collections.abc import Callable

from floatpose.runtime.arrays import Graph
from floatpose.runtime.backends.cache import cache_path, loaded_or_made
from floatpose.runtime.backends.cpu import CpuGraph
from floatpose.runtime.backends.cuda import CudaGraph, require_cuda
from floatpose.runtime.backends.engine_builder import build_engine
from floatpose.runtime.backends.engine_graph import EngineGraph
from floatpose.runtime.backends.gpu import Gpu
from floatpose.runtime.backends.tensorrt_library import import_tensorrt
from floatpose.runtime.errors import InputError, UnavailableError
from floatpose.runtime.networks import Network, Precision
from floatpose.runtime.reference import (
    Reference,
    check,
    demo_images,
    read_reference,
    reference_path,
)

log = logging.getLogger("floatpose")


def on_cpu(network: Network, precision: Precision, threads: int | None) -> Graph:
    content = network.content if precision == network.spec.precision else _derived(network, "fp32")
    return network.adapted(CpuGraph(content, network.path, threads))


def on_cuda(network: Network, precision: Precision) -> Graph:
    require_cuda()
    reference = _reference(network)
    return loaded_or_made(
        cache_path(f"{network.path.stem}-{precision}.graph", network.spec.sha256),
        lambda: _derived(network, precision, reference),
        _checked(lambda content: CudaGraph(content, network.path), network, reference, precision),
    )


def on_tensorrt(network: Network, precision: Precision) -> Graph:
    trt, gpu = import_tensorrt(), Gpu()
    reference, device = _reference(network), (trt.__version__, gpu.name)

    def build() -> bytes:
        log.info(
            "Building an engine of %s in %s for %s. This happens once, and can take minutes",
            *(network.path.name, precision, gpu.name),
        )
        graph = _derived(network, precision, reference)
        return build_engine(trt, graph, network, cache_path("timings", device))

    name = f"{network.path.stem}-{precision}.engine"
    return loaded_or_made(
        cache_path(name, network.spec.sha256, network.spec.size, network.max_batch, device),
        build,
        _checked(lambda c: EngineGraph(trt, gpu, c, network.path), network, reference, precision),
    )


def _checked(
    load: Callable[[bytes], Graph], network: Network, reference: Reference, precision: Precision
) -> Callable[[bytes], Graph]:
    def load_and_check(content: bytes) -> Graph:
        graph = network.adapted(load(content))
        check(graph, network, reference, precision)
        return graph

    return load_and_check


def _reference(network: Network) -> Reference:
    if stored := read_reference(network):
        return stored
    if network.role == "fusion":
        raise InputError(f"{reference_path(network.path)} is missing")
    log.info("%s has no reference inputs, so the demo photograph stands in", network.path)
    images = demo_images(network.spec.size)
    # A third party's detector may give another number of boxes for each image.
    count = len(images) if network.role == "pose" else 1
    return Reference.of(on_cpu(network, "fp32", None), {"images": images[:count]})


def _derived(network: Network, precision: Precision, reference: Reference | None = None) -> bytes:
    try:
        from floatpose.runtime.precision.deriving import derived  # A cached engine needs no onnx.
    except ModuleNotFoundError as error:
        raise UnavailableError(f"{error.name} is missing: pip install onnx") from None
    return derived(network, precision, reference)
