"""What `/metrics` shows. No label holds a caller's text."""

import os
from collections.abc import Callable, Iterator, Mapping

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Histogram,
    Metric,
    ProcessCollector,
    values,
)
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

from tembr import replies
from tembr.api.ledger import Account

_FOLDER_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"


def share_through(folder: str) -> None:
    """From now on this process counts in files there, which any other adds up."""
    os.environ[_FOLDER_VARIABLE] = folder
    values.ValueClass = values.get_value_class()  # type: ignore[no-untyped-call]


class _Present(Collector):
    """What is measured when it is asked for."""

    def __init__(self, by_model: Callable[[], Mapping[str, int]], account: Account) -> None:
        self._by_model, self._account = by_model, account

    def collect(self) -> Iterator[Metric]:
        counts = self._by_model()
        yield GaugeMetricFamily("tembr_gallery_speakers", "Speakers enrolled", sum(counts.values()))
        each = GaugeMetricFamily(
            "tembr_model_speakers", "Speakers a model judges", labels=["model"]
        )
        for fingerprint, count in counts.items():
            each.add_metric([fingerprint], count)
        yield each
        calls = self._account.total("calls")
        yield GaugeMetricFamily("tembr_live_calls", "Live calls under way", calls)
        pids = [pid for pid in self._account.ledger.column("pid") if pid]
        yield GaugeMetricFamily("tembr_processes", "Processes that answer", len(pids))
        yield from _summed_over(pids)


def _summed_over(pids: list[int]) -> Iterator[Metric]:
    """The usual `process_` metrics. The time of the start is the earliest."""
    families: dict[str, Metric] = {}
    for pid in pids:
        for family in ProcessCollector(pid=str(pid).format, registry=None).collect():
            if (known := families.setdefault(family.name, family)) is not family:
                join = min if "start_time" in family.name else sum
                value = join([known.samples[0].value, family.samples[0].value])
                known.samples = [known.samples[0]._replace(value=value)]
    yield from families.values()


class Metrics:
    def __init__(
        self, speakers_by_model: Callable[[], Mapping[str, int]], account: Account
    ) -> None:
        self.registry = CollectorRegistry()
        self.registry.register(_Present(speakers_by_model, account))
        account.set("pid", os.getpid())
        registry: CollectorRegistry | None = self.registry
        if _FOLDER_VARIABLE in os.environ:
            MultiProcessCollector(self.registry)  # type: ignore[no-untyped-call]
            registry = None
        Counter("tembr_process_starts", "Replacements included", registry=registry).inc()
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
        self.latency = Histogram(
            "tembr_request_seconds", "Time to answer, upload included", ["route"], registry=registry
        )
        self.latency.labels("other")  # its file is made now, and not once a disk is full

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
