"""Prometheus metrics: the run's latest result, and its health as it is when they are asked for."""

import logging
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from prometheus_client import CollectorRegistry, Metric, ProcessCollector, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from online_lr.pipeline.job import Health
from online_lr.schema.results import OnlineModel, Result
from online_lr.utils.errors import UsageError

log = logging.getLogger(__name__)

MOST_TERMS = 50
_OF_MODELS = {
    "rmse": "Root mean squared error over the model's life",
    "baseline_rmse": 'The same for "no change"',
    "mean_rmse": "The same for the mean so far",
    "recent_rmse": "Root mean squared error over about the last 200 records",
    "recent_baseline_rmse": 'The same for "no change"',
    "recent_mean_rmse": "The same for the mean so far",
    "intercept": "The constant term of θ",
    "jumps": "Lasting jumps that the guard has accepted",
}


class Metrics(Collector):
    """An `Observer`."""

    seconds, models = 1.0, 100
    _latest: tuple[Result[OnlineModel], Callable[[], Health]] | None = None

    def __call__(self, result: Result[OnlineModel], health: Callable[[], Health]) -> None:
        self._latest = result, health

    def collect(self) -> Iterator[Metric]:
        if not (latest := self._latest):
            return
        result, health = latest[0], latest[1]()
        yield CounterMetricFamily("online_lr_records", "Records read", result.records)
        yield CounterMetricFamily("online_lr_learned", "Records learned", result.learned)
        skipped = CounterMetricFamily("online_lr_skipped", "Records not learned", labels=["reason"])
        for reason, count in result.skipped.items():
            skipped.add_metric([reason], count)
        yield skipped

        gauges = {
            "waiting": ("Records waiting for their label", result.waiting),
            "keys": ("Keys with a model", health.keys),
            "unsaved_records": ("Records since the last checkpoint", health.unsaved),
            "checkpoint_age_seconds": ("Time since the last checkpoint", health.checkpoint_age),
            "source_up": ("Whether the source answers", health.is_up),
        }
        if lag := health.lag:
            gauges[f"lag_{lag[1]}"] = "What is known to be unread", lag[0]
        for name, (meaning, value) in gauges.items():
            if value is not None:
                yield GaugeMetricFamily(f"online_lr_{name}", meaning, value)

        labels = ["key", "target"] if result.targets else ["key"]

        def values(model: OnlineModel) -> list[str]:
            return [model.key or "", model.target or ""][: len(labels)]

        for name, meaning in _OF_MODELS.items():
            family = GaugeMetricFamily(f"online_lr_{name}", meaning, labels=labels)
            for model in result.models:
                if math.isfinite(figure := getattr(model, name)):
                    family.add_metric(values(model), figure)
            yield family
        slopes = GaugeMetricFamily("online_lr_coefficient", "A slope", labels=[*labels, "feature"])
        for model in result.models:
            for feature, slope in list(model.coefficients.items())[:MOST_TERMS]:
                slopes.add_metric([*values(model), feature], slope)
        yield slopes


@contextmanager
def serving(host: str, port: int) -> Iterator[Metrics]:
    registry = CollectorRegistry()
    registry.register(metrics := Metrics())
    ProcessCollector(registry=registry)
    try:
        server, _ = start_http_server(port, host, registry)
    except OSError as error:
        raise UsageError(f"Cannot serve metrics on {host}:{port}: {error.strerror}.") from None
    log.info("Serving metrics at http://%s:%d/metrics", host, server.server_port)
    with server:
        try:
            yield metrics
        finally:
            server.shutdown()
