"""Prometheus metrics, from the monitor's latest status."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from prometheus_client import CollectorRegistry, Metric, ProcessCollector, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from online_lr.errors import Mistake
from online_lr.result import Result

log = logging.getLogger(__name__)

MOST_TERMS = 50
_OF_MODELS = {
    "rmse": "Root mean squared error over the model's life",
    "baseline_rmse": 'The same for "no change"',
    "recent_rmse": "Root mean squared error over recent records",
    "recent_baseline_rmse": 'The same for "no change"',
    "intercept": "The constant term of θ",
    "jumps": "Lasting jumps that the guard has accepted",
}


class _Collector(Collector):
    def __init__(self, status: Callable[[], Result | None]) -> None:
        self._status = status

    def collect(self) -> Iterator[Metric]:
        if not (status := self._status()):
            return
        yield CounterMetricFamily("online_lr_records", "Records read", status["records"])
        yield CounterMetricFamily("online_lr_learned", "Records learned", status["learned"])
        skipped = CounterMetricFamily("online_lr_skipped", "Records not learned", labels=["reason"])
        for reason, count in status["skipped"].items():
            skipped.add_metric([reason], count)
        yield skipped

        gauges = {
            "waiting": ("Records waiting for their label", status["waiting"]),
            "keys": ("Keys with a model", status["keys"]),
            "unsaved_records": ("Records since the last checkpoint", status["unsaved"]),
            "checkpoint_age_seconds": ("Time since the last checkpoint", status["checkpoint_age"]),
            "source_up": ("Whether the source answers", status["up"]),
        }
        if lag := status["lag"]:
            gauges[f"lag_{lag[1]}"] = "What is known to be unread", lag[0]
        for name, (meaning, value) in gauges.items():
            if value is not None:
                yield GaugeMetricFamily(f"online_lr_{name}", meaning, value)

        for name, meaning in _OF_MODELS.items():
            family = GaugeMetricFamily(f"online_lr_{name}", meaning, labels=["key"])
            for model in status["models"]:
                if model[name] is not None:
                    family.add_metric([model["key"] or ""], model[name])
            yield family
        slopes = GaugeMetricFamily("online_lr_coefficient", "A slope", labels=["key", "feature"])
        for model in status["models"]:
            for feature, slope in list(model["coefficients"].items())[:MOST_TERMS]:
                if slope is not None:
                    slopes.add_metric([model["key"] or "", feature], slope)
        yield slopes


@contextmanager
def serving(host: str, port: int, status: Callable[[], Result | None]) -> Iterator[None]:
    registry = CollectorRegistry()
    registry.register(_Collector(status))
    ProcessCollector(registry=registry)
    try:
        server, _ = start_http_server(port, host, registry)
    except OSError as error:
        raise Mistake(f"Cannot serve metrics on {host}:{port}: {error.strerror}.") from None
    log.info("Serving metrics at http://%s:%d/metrics", host, server.server_port)
    with server:
        try:
            yield
        finally:
            server.shutdown()
