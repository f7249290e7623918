"""What `/metrics` shows. No label holds a caller's text."""

from collections.abc import Callable

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector


class Metrics:
    def __init__(self, gallery_size: Callable[[], float]) -> None:
        registry = self.registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.requests = Counter(
            "tembr_requests", "Requests answered", ["method", "route", "status"], registry=registry
        )
        self.decisions = Counter(
            "tembr_decisions", "Decisions made", ["route", "decision"], registry=registry
        )
        self.latency = Histogram(
            "tembr_request_seconds", "Time to answer, upload included", ["route"], registry=registry
        )
        Gauge("tembr_gallery_speakers", "Speakers enrolled", registry=registry).set_function(
            gallery_size
        )
