"""The monitor's figures in Prometheus's text format."""

from collections.abc import Callable, Iterator, Sequence

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from floatpose.runtime.outputs.monitor import Report

FIGURES: dict[str, tuple[str, Callable[[Report], float | None]]] = {
    "source_up": ("1 while frames arrive and are processed", lambda r: float(r.state == "live")),
    "fps": ("Frames processed a second, lately", lambda r: r.fps),
    "latency_seconds": (
        "Median time from a frame's arrival to its result, lately",
        lambda r: r.latency_ms and r.latency_ms / 1000,
    ),
    "subjects": ("Subjects in the latest frame", lambda r: len(r.ids)),
    "frames_total": ("Frames processed", lambda r: r.processed),
    "dropped_frames_total": ("Frames replaced by a newer one unprocessed", lambda r: r.dropped),
    "reconnects_total": ("Times that the source came back", lambda r: r.reconnects),
}


class _Reports(Collector):
    def __init__(self, reports: Sequence[Report]) -> None:
        self._reports = reports

    def collect(self) -> Iterator[Metric]:
        for name, (text, figure) in FIGURES.items():
            kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
            family = kind(f"floatpose_{name}", text, labels=["source"])
            for report in self._reports:
                if (value := figure(report)) is not None:
                    family.add_metric([report.source], value)
            yield family


def metrics_text(reports: Sequence[Report]) -> bytes:
    registry = CollectorRegistry()
    registry.register(_Reports(reports))
    ProcessCollector(registry=registry)
    return generate_latest(registry)
