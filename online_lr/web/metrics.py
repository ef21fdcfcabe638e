"""Prometheus metrics: the run's latest result, and its health as it is when they are asked for."""

import math
from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Metric, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.exposition import choose_encoder
from prometheus_client.registry import Collector
from starlette.requests import Request
from starlette.responses import Response

from online_lr.pipeline.job import Run
from online_lr.schema.results import OnlineModel, Result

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
    latest: tuple[Result[OnlineModel], Run] | None = None

    def __init__(self) -> None:
        self._registry = CollectorRegistry()
        self._registry.register(self)
        ProcessCollector(registry=self._registry)

    def expose(self, request: Request) -> Response:
        encode, kind = choose_encoder(request.headers.get("accept", ""))
        return Response(encode(self._registry), headers={"Content-Type": kind})

    def collect(self) -> Iterator[Metric]:
        if not (latest := self.latest):
            return
        result, health = latest[0], latest[1].health()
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
            "blocked_seconds": ("For how long the loop has been held up", health.blocked),
            "silence_seconds": ("Time since the last record", health.silence),
            "learning_nothing": ("Whether records come and none is learned", bool(health.trouble)),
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
