"""What `/metrics` shows. No label holds a caller's text."""

from collections.abc import Callable, Iterator, Mapping

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from tembr import replies


class _Speakers(Collector):
    def __init__(self, by_model: Callable[[], Mapping[str, int]]) -> None:
        self._by_model = by_model

    def collect(self) -> Iterator[GaugeMetricFamily]:
        counts = self._by_model()
        yield GaugeMetricFamily("tembr_gallery_speakers", "Speakers enrolled", sum(counts.values()))
        each = GaugeMetricFamily(
            "tembr_model_speakers", "Speakers a model judges", labels=["model"]
        )
        for fingerprint, count in counts.items():
            each.add_metric([fingerprint], count)
        yield each


class Metrics:
    def __init__(self, speakers_by_model: Callable[[], Mapping[str, int]]) -> None:
        registry = self.registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        registry.register(_Speakers(speakers_by_model))
        self.requests = Counter(
            "tembr_requests", "Requests answered", ["method", "route", "status"], registry=registry
        )
        self.decisions = Counter(
            "tembr_decisions", "Decisions made", ["route", "decision"], registry=registry
        )
        self.refusals = Counter(
            "tembr_refusals",
            "Errors, and reasons for no match",
            ["route", "reason"],
            registry=registry,
        )
        self.flags = Counter(
            "tembr_flags", "Watchlist hits and duplicates", ["route", "flag"], registry=registry
        )
        self.calls = Gauge("tembr_live_calls", "Live calls under way", registry=registry)
        self.latency = Histogram(
            "tembr_request_seconds", "Time to answer, upload included", ["route"], registry=registry
        )

    def count(self, route: str, reply: replies.Judged) -> None:
        self.decisions.labels(route, reply.decision).inc()
        if reply.reason:
            self.refusals.labels(route, reply.reason).inc()
        if reply.watchlist_hit:
            self.flags.labels(route, "watchlist").inc()

    def count_call(self, final: replies.CallEvent) -> None:
        if final.decision:
            self.decisions.labels("/sessions", final.decision).inc()
        if reason := final.error.code if final.error else final.reason:
            self.refusals.labels("/sessions", reason).inc()
        for flag, field in (("watchlist", "watchlist_hit"), ("duplicate", "duplicate")):
            if getattr(final, field, False):
                self.flags.labels("/sessions", flag).inc()
