"""Many clients at once, many requests in a row, and very long calls."""

import io
import select
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import count, cycle, islice

import numpy as np
import soundfile

from benchmarks.bench import Bench
from benchmarks.server import Request, Server, answer, request, wav
from benchmarks.timing import Rival, Row, against
from tembr.core.types import RATE_HZ, Samples

_CLIENTS, _SOAK_REQUESTS, _SOAK_STAGES = 8, 8000, 4
_ROUNDS, _SHORT_REQUESTS = 2, 40


def _drive(
    server: Server, requests: Sequence[Request], total: int, clients: int
) -> tuple[float, list[float], float]:
    """Requests a second, each one's milliseconds, and the cores that the clients took."""

    def client(first: int) -> list[float]:
        latencies_ms = []
        with closing(server.connection()) as connection:
            for sent in islice(cycle(requests), first, total, clients):
                sent_at = time.perf_counter()
                answer(connection, sent)
                latencies_ms.append(1000 * (time.perf_counter() - sent_at))
        return latencies_ms

    started, cpu_before = time.perf_counter(), time.process_time()
    with ThreadPoolExecutor(clients) as pool:
        latencies_ms = [each for own in pool.map(client, range(clients)) for each in own]
    seconds = time.perf_counter() - started
    return total / seconds, latencies_ms, (time.process_time() - cpu_before) / seconds


def _ceiling(bench: Bench) -> Row:
    """Virtual cores may share a real one, and then nothing gains twice."""
    forward = replace(bench.forward_pass(bench.clips * 2), clock=time.perf_counter)
    with ThreadPoolExecutor(2) as pool:
        one = 1000 / forward.milliseconds_each()
        two = sum(1000 / each for each in pool.map(Rival.milliseconds_each, [forward] * 2))
    return Row(
        "CAM++'s passes a second, two threads : one", f"{two:.0f}", f"{one:.0f}", f"{two / one:.2f}"
    )


def throughput(bench: Bench) -> Iterator[Row]:
    clips, scratch = bench.clips, bench.scratch
    requests = [request("POST", "/identify", wav(clip)) for clip in clips]
    with closing(Server(scratch / "load")) as server:
        bench.enrol_everyone(server)
        rounds = [
            [_drive(server, requests, 200, clients) for clients in (1, _CLIENTS)] for _ in range(3)
        ]
        before = time.perf_counter(), server.cpu_seconds()
        _drive(server, requests, 400, _CLIENTS)
        busy = (server.cpu_seconds() - before[1]) / (time.perf_counter() - before[0])
    alone, together = zip(*rounds, strict=True)
    one, eight = (np.median([run[0] for run in runs]) for runs in (alone, together))
    yield Row(
        "Requests a second, eight clients : one",
        f"{eight:.0f}",
        f"{one:.0f}",
        f"{eight / one:.2f}",
        against(eight / one, at_least=1.8),
    )
    taken = f"{busy:.2f} and {np.median([run[2] for run in together]):.2f}"
    yield Row("Cores taken by the server and by the eight clients", taken)
    yield _ceiling(bench)
    for name, runs in (("one client", alone), ("eight clients", together)):
        p50, p99 = np.percentile([run[1] for run in runs], [50, 99])
        yield Row(f"Latency p50 and p99, {name}", f"{p50:.0f} and {p99:.0f} ms")


def _saved(samples: Samples, format: str) -> bytes:
    buffer = io.BytesIO()
    soundfile.write(buffer, samples, RATE_HZ, format=format)
    return buffer.getvalue()


def _long_uploads(speech: Samples) -> dict[str, list[Request]]:
    """Two channels, or no speech, so that none can be left unread after two minutes."""
    minute = np.stack([np.resize(speech, 60 * RATE_HZ)] * 2, axis=1)
    silent = request("POST", "/identify", _saved(np.zeros(3600 * RATE_HZ, np.float32), "FLAC"))
    return {
        "four hour-long MP3s": [request("POST", "/identify", _saved(minute, "MP3") * 59)] * 4,
        "two hour-long WAVs": [request("POST", "/identify", wav(np.tile(minute, (60, 1))))] * 2,
        "forty hours of silent FLAC": [silent] * 40,
    }


def _latencies_ms(
    server: Server, short: Iterator[Request], behind: Sequence[Request]
) -> list[float]:
    """From when the first long upload begins until one is answered. Their clients then leave."""
    with ExitStack() as stack:
        connections = [stack.enter_context(closing(server.connection())) for _ in behind]
        senders = stack.enter_context(ThreadPoolExecutor(len(behind) or 1))
        for connection, sent in zip(connections, behind, strict=True):
            connection.connect()
            senders.submit(connection.request, *sent)
        latencies_ms: list[float] = []
        while len(latencies_ms) < _SHORT_REQUESTS:
            time.sleep(0.05)
            latencies_ms += _drive(server, [next(short)], 1, 1)[1]
            if select.select([each.sock for each in connections], [], [], 0)[0]:
                break
    return latencies_ms


def fairness(bench: Bench) -> Iterator[Row]:
    clips, scratch = bench.clips, bench.scratch
    # A stranger's, cut anew each time, so that it is neither a retry nor a replay.
    short = (request("POST", "/verify", wav(clips[1][cut:]), speaker_id="0") for cut in count())
    for name, uploads in _long_uploads(np.concatenate(clips)).items():
        with closing(Server(scratch / "fairness", max_failed_attempts=0)) as server:
            bench.enrol_everyone(server)
            idle_ms, busy_ms = [], []
            for _ in range(_ROUNDS):
                idle_ms += _latencies_ms(server, short, [])
                busy_ms += _latencies_ms(server, short, uploads)
            for percentile in (50, 95, 100):
                idle, busy = (np.percentile(each, percentile) for each in (idle_ms, busy_ms))
                yield Row(
                    f"/verify behind {name} : idle, p{percentile}",
                    f"{busy:.0f} ms",
                    f"{idle:.0f} ms",
                    f"{busy / idle:.1f}",
                    "≤ 5",
                )
            before = server.cpu_seconds()
            time.sleep(2)
            after = f"{1000 * (server.cpu_seconds() - before):.0f} ms"
            yield Row("CPU time spent after their clients have left", after)
            yield Row("Peak memory with them", f"{server.megabytes('VmHWM'):.0f} MB")


def memory(bench: Bench) -> Iterator[Row]:
    clips, scratch = bench.clips, bench.scratch
    speech, rng = np.concatenate(clips), np.random.default_rng(0)
    with closing(Server(scratch / "soak")) as server:
        bench.enrol_everyone(server)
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
            "Memory after each 2,000 of 8,000 varied requests",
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
