"""The monitor's figures in Prometheus's text format."""

from collections.abc import Iterator, Sequence

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from floatpose.runtime.outputs.monitor import Report


class _Reports(Collector):
    def __init__(self, reports: Sequence[Report]) -> None:
        self._reports = reports

    def collect(self) -> Iterator[Metric]:
        for report in self._reports[:1]:
            for name, (text, _) in _figures(report).items():
                kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
                family = kind(f"floatpose_{name}", text, labels=["source"])
                for each in self._reports:
                    if (value := _figures(each)[name][1]) is not None:
                        family.add_metric([each.source], value)
                yield family


def _figures(report: Report) -> dict[str, tuple[str, float | None]]:
    latency = None if report.latency_ms is None else report.latency_ms / 1000
    return {
        "source_up": ("1 while frames arrive and are processed", float(report.state == "live")),
        "fps": ("Frames processed a second, lately", report.fps),
        "latency_seconds": ("Median time from a frame's arrival to its result, lately", latency),
        "subjects": ("Subjects in the latest frame", len(report.ids)),
        "frames_total": ("Frames processed", report.processed),
        "dropped_frames_total": ("Frames replaced by a newer one unprocessed", report.dropped),
        "reconnects_total": ("Times that the source came back", report.reconnects),
    }


def metrics_text(reports: Sequence[Report]) -> bytes:
    registry = CollectorRegistry()
    registry.register(_Reports(reports))
    ProcessCollector(registry=registry)
    return generate_latest(registry)
