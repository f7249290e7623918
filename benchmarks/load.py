"""Many clients at once, many requests in a row, and one very long call."""

import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import cycle, islice
from pathlib import Path

import numpy as np

from benchmarks.server import Request, Server, request, wav
from benchmarks.speed import enrol_each
from benchmarks.timing import Row
from tembr.core.types import RATE_HZ, Samples

_CLIENTS, _SOAK_REQUESTS, _SOAK_STAGES = 8, 20_000, 4


def _drive(
    server: Server, requests: Sequence[Request], count: int, clients: int
) -> tuple[float, list[float], float]:
    """Requests a second, each one's milliseconds, and the cores that the clients took."""

    def client(first: int) -> list[float]:
        latencies_ms = []
        with closing(server.connection()) as connection:
            for sent in islice(cycle(requests), first, count, clients):
                sent_at = time.perf_counter()
                server.send(sent, connection)
                latencies_ms.append(1000 * (time.perf_counter() - sent_at))
        return latencies_ms

    started, cpu_before = time.perf_counter(), time.process_time()
    with ThreadPoolExecutor(clients) as pool:
        latencies_ms = [each for own in pool.map(client, range(clients)) for each in own]
    seconds = time.perf_counter() - started
    return count / seconds, latencies_ms, (time.process_time() - cpu_before) / seconds


def throughput(clips: Sequence[Samples], scratch: Path) -> Iterator[Row]:
    requests = [request("POST", "/identify", wav(clip)) for clip in clips]
    with closing(Server(scratch / "load")) as server, closing(Server(scratch / "load")) as replica:
        enrol_each(server, clips)
        rounds = [
            [_drive(server, requests, 400, clients) for clients in (1, _CLIENTS)] for _ in range(3)
        ]
        with ThreadPoolExecutor(2) as pool:
            halves = pool.map(
                lambda each: _drive(each, requests, 600, _CLIENTS // 2), (server, replica)
            )
            shared = 2 * min(half[0] for half in halves)
    alone, together = zip(*rounds, strict=True)
    one, eight = (np.median([run[0] for run in runs]) for runs in (alone, together))
    yield Row(
        "Requests a second, eight clients : one",
        f"{eight:.0f}",
        f"{one:.0f}",
        f"{eight / one:.2f}",
        "≥ 1.6",
    )
    yield Row("The same, over two processes", f"{shared:.0f}", f"{one:.0f}", f"{shared / one:.2f}")
    yield Row("Cores taken by the eight clients", f"{np.median([run[2] for run in together]):.2f}")
    for name, runs in (("one client", alone), ("eight clients", together)):
        p50, p99 = np.percentile([run[1] for run in runs], [50, 99])
        yield Row(f"Latency p50 and p99, {name}", f"{p50:.0f} and {p99:.0f} ms")


def memory(clips: Sequence[Samples], scratch: Path) -> Iterator[Row]:
    speech, rng = np.concatenate(clips), np.random.default_rng(0)
    with closing(Server(scratch / "soak")) as server:
        enrol_each(server, clips)
        stages = []
        for _ in range(_SOAK_STAGES):
            lengths = (RATE_HZ * np.exp(rng.uniform(np.log(0.6), np.log(12), 500))).astype(int)
            requests = [
                request("POST", str(rng.choice(["/identify", "/gender"])), wav(speech[:length]))
                for length in lengths
            ]
            _drive(server, requests, _SOAK_REQUESTS // _SOAK_STAGES, 4)
            stages.append(f"{server.megabytes():.0f}")
        yield Row(
            "Memory after each 5,000 of 20,000 varied requests",
            f"{', '.join(stages)} MB",
            target="level",
        )
    hour = np.resize(speech, 3600 * RATE_HZ)
    call = request("POST", "/identify", wav(np.stack([hour, hour], axis=1)))
    with closing(Server(scratch / "soak")) as server:
        started = time.perf_counter()
        server.send(call)
        yield Row("An hour of stereo WAV: time", f"{time.perf_counter() - started:.1f} s")
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(server.send, [call] * 2))
        yield Row(
            "Peak memory with two such at once",
            f"{server.megabytes('VmHWM'):.0f} MB",
            target="≤ 500 MB",
        )
