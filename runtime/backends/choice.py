"""Choose a back end and a precision, and load a model's networks on it."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec

from floatpose.runtime.arrays import Graph
from floatpose.runtime.backends import cuda
from floatpose.runtime.backends.loading import on_cpu, on_cuda, on_tensorrt
from floatpose.runtime.errors import FloatposeError, InputError, UnavailableError
from floatpose.runtime.networks import PRECISIONS, Network, Precision
from floatpose.runtime.reference import MismatchError

BACKENDS = ("auto", "cpu", "cuda", "tensorrt")

log = logging.getLogger("floatpose")


@dataclass(frozen=True)
class Loaded:
    backend: str
    precisions: list[Precision]
    graphs: list[Graph]


def _installed_gpu_backends() -> list[str]:
    """Best first. They may still not work."""
    found = {"tensorrt": find_spec("tensorrt") is not None, "cuda": cuda.is_installed()}
    return [name for name, is_there in found.items() if is_there]


def load_networks(
    networks: Sequence[Network], backend: str, precision: str | None, threads: int | None
) -> Loaded:
    """A back end or precision that is asked for by name is never swapped for another."""
    if backend not in BACKENDS:
        raise InputError(f"the back end must be one of {', '.join(BACKENDS)}")
    asked = next((known for known in PRECISIONS if known == precision), None)
    if precision and not asked:
        raise InputError(f"the precision must be one of {', '.join(PRECISIONS)}")
    for candidate in _installed_gpu_backends() if backend == "auto" else []:
        try:
            return _load_all(networks, candidate, asked, threads)
        except FloatposeError as error:
            log.warning("Not using %s: %s", candidate, error)
    try:
        return _load_all(networks, "cpu" if backend == "auto" else backend, asked, threads)
    except UnavailableError as error:
        raise UnavailableError(f"the back end {backend} is not available: {error}") from None


def _load_all(
    networks: Sequence[Network], backend: str, asked: Precision | None, threads: int | None
) -> Loaded:
    loaded = [_load(network, backend, asked, threads) for network in networks]
    return Loaded(backend, [precision for precision, _ in loaded], [graph for _, graph in loaded])


def _load(
    network: Network, backend: str, asked: Precision | None, threads: int | None
) -> tuple[Precision, Graph]:
    if backend == "cpu":
        precision = asked or network.spec.precision
        if precision not in ("fp32", network.spec.precision):
            raise InputError(f"on a CPU, {network.path} cannot run in {precision}")
        return precision, on_cpu(network, precision, threads)
    if backend == "cuda" and asked == "int8":
        raise InputError("on a GPU, int8 needs the tensorrt back end")
    on_gpu = on_cuda if backend == "cuda" else on_tensorrt
    try:
        return asked or "fp16", on_gpu(network, asked or "fp16")
    except MismatchError as error:
        if asked:
            raise
        log.warning("%s. Using fp32", error)
        return "fp32", on_gpu(network, "fp32")
