"""The figures that `/metrics` gives to Prometheus. None holds a user's text."""

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    generate_latest,
)

SECONDS = (0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60)


class Monitor:
    def __init__(self) -> None:
        self._registry = own = CollectorRegistry()
        ProcessCollector(registry=own)
        self._requests = Counter(
            "nearfit_requests", "Requests answered.", ("route", "status"), registry=own
        )
        self._seconds = Histogram(
            "nearfit_request_seconds",
            "From a request's arrival to its reply.",
            ("route",),
            buckets=SECONDS,
            registry=own,
        )
        self.accepted = Gauge(
            "nearfit_queue_length", "Requests accepted and not yet answered.", registry=own
        )
        self.rungs = Counter(
            "nearfit_answers", "Answers, by the rung that they reached.", ("rung",), registry=own
        )
        self.stopped = Counter(
            "nearfit_stopped_early", "Answers that a budget cut short.", registry=own
        )
        self.examples = Gauge(
            "nearfit_examples", "Stored examples, or a map's training pairs.", registry=own
        )

    def answered(self, route: str, status: int, seconds: float) -> None:
        self._requests.labels(route, status).inc()
        self._seconds.labels(route).observe(seconds)

    def text(self) -> bytes:
        return generate_latest(self._registry)
