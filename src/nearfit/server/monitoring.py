"""The figures that `/metrics` gives to Prometheus. They hold labels, but no input."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeAlias

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    Metric,
    ProcessCollector,
    generate_latest,
)
from prometheus_client.registry import Collector

from nearfit.api.teaching.ledger import OUTCOMES
from nearfit.core.outputs import by_output
from nearfit.server.traffic import MOST_LABELS

SECONDS = (0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60)
TRAFFIC = {
    "alone_ratio": ("gauge", "Of the last answers, those that were sure and needed no teacher."),
    "unfamiliar_ratio": ("gauge", "Of the last inputs, those that are unlike any stored example."),
    "label_ratio": ("gauge", "Of the last answers, those that have this label."),
    "checked_error_ratio": ("gauge", "How often answers given alone disagree with the teacher."),
    "out_of_reach": ("gauge", "1 while the allowed error lets it answer next to nothing alone."),
    "teacher_accuracy_ratio": ("gauge", "How often the teacher is right, by estimate."),
    "own_accuracy_ratio": ("gauge", "How often answers given alone are right, by estimate."),
    "teacher_tokens_total": ("counter", "Tokens that the teacher says it has used."),
    "teacher_inputs_total": ("counter", "Inputs since the teacher was first asked, by outcome."),
    "live_answers": ("gauge", "The random inputs that the live figures rest on."),
    "live_accuracy_ratio": ("gauge", "Of the last random inputs, those that were answered right."),
    "live_label_accuracy_ratio": ("gauge", "Of those with this label, the ones that got it."),
    "live_error_ratio": ("gauge", "Of those answered under this max_error, the wrong ones."),
    "biased_accuracy_ratio": ("gauge", "On corrections and chosen inputs. Not the true rate."),
    "label_moved_inputs": ("gauge", "Late inputs by which a label seems to have moved."),
}
Figures: TypeAlias = Mapping[str, Mapping[str, Any]]  # by model
Sample: TypeAlias = tuple[str, dict[str, str], Any]  # a metric's name, its labels and its value


class Monitor:
    def __init__(self) -> None:
        self._registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self._requests = Counter(
            "nearfit_requests", "Requests answered.", ("route", "status"), registry=registry
        )
        self._seconds = Histogram(
            "nearfit_request_seconds",
            "From a request's arrival to its reply.",
            ("route",),
            buckets=SECONDS,
            registry=registry,
        )
        self.accepted = Gauge(
            "nearfit_queue_length", "Requests accepted and not yet answered.", registry=registry
        )
        self.rungs = Counter(
            "nearfit_answers",
            "Answers, by the rung that they reached.",
            ("rung",),
            registry=registry,
        )
        self.stopped = Counter(
            "nearfit_stopped_early", "Answers that a budget cut short.", registry=registry
        )
        self.examples = Gauge(
            "nearfit_examples", "Stored examples, or a map's training pairs.", registry=registry
        )

    def answered(self, route: str, status: int, seconds: float) -> None:
        self._requests.labels(route, status).inc()
        self._seconds.labels(route).observe(seconds)

    def text(self, figures: Figures) -> bytes:
        return generate_latest(self._registry) + generate_latest(_Traffic(figures))


def _with_bounds(name: str, row: Mapping[str, Any], **labels: str) -> Iterator[Sample]:
    values = row.get("accuracy", row.get("error")), *row["interval"]
    for bound, value in zip(("estimate", "low", "high"), values, strict=True):
        yield name, labels | {"bound": bound}, value


def _live_samples(live: Mapping[str, Any]) -> Iterator[Sample]:
    if drawn := live["random_sample"]:
        yield "live_answers", {}, drawn["answers"]
        yield from _with_bounds("live_accuracy_ratio", drawn)
        for label, row in [*drawn["labels"].items()][:MOST_LABELS]:
            yield from _with_bounds("live_label_accuracy_ratio", row, label=label)
        for row in drawn["max_errors"]:
            yield from _with_bounds("live_error_ratio", row, max_error=str(row["max_error"]))
    if biased := live["biased_sample"]:
        yield from _with_bounds("biased_accuracy_ratio", biased)
    for move in live["moved"]:
        yield "label_moved_inputs", {"from": move["from"], "to": move["to"]}, move["inputs"]


def _output_samples(traffic: Mapping[str, Any]) -> Iterator[Sample]:
    yield "alone_ratio", {}, traffic["alone"]
    yield "unfamiliar_ratio", {}, traffic["unfamiliar"]
    yield from (("label_ratio", {"label": name}, share) for name, share in traffic["labels"])
    yield from _live_samples(traffic["live"]) if traffic["live"] else ()


def _by_output(
    figures: Mapping[str, Any], samples: Callable[[Mapping[str, Any]], Iterator[Sample]]
) -> Iterator[Sample]:
    """Several outputs have their figures under `targets`, and their samples name them."""
    for output, theirs in by_output(figures).items():
        for name, labels, value in samples(theirs):
            yield name, labels | ({"output": output} if output else {}), value


class _Traffic(Collector):
    def __init__(self, figures: Figures) -> None:
        self._figures = figures

    def _samples(self, traffic: Mapping[str, Any]) -> Iterator[Sample]:
        yield from _by_output(traffic, _output_samples)
        for name, counts in traffic["teachers"].items():
            yield "checked_error_ratio", {"teacher": name}, counts["checked_error"]
            yield "out_of_reach", {"teacher": name}, counts["out_of_reach"]
            yield "teacher_accuracy_ratio", {"teacher": name}, counts["teacher_accuracy"]
            yield "own_accuracy_ratio", {"teacher": name}, counts["own_accuracy"]
            yield "teacher_tokens_total", {"teacher": name}, counts["tokens"]
            for outcome in OUTCOMES:
                yield "teacher_inputs_total", {"teacher": name, "outcome": outcome}, counts[outcome]

    def collect(self) -> Iterable[Metric]:
        metrics = {
            name: Metric(f"nearfit_{name}".removesuffix("_total"), text, kind)
            for name, (kind, text) in TRAFFIC.items()
        }
        for model, traffic in self._figures.items():
            for name, labels, value in self._samples(traffic):
                if value is not None:
                    labels |= {"model": model} if model else {}
                    metrics[name].add_sample(f"nearfit_{name}", labels, value)
        return [metric for metric in metrics.values() if metric.samples]
