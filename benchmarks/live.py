"""Many live calls at once, in real time."""

import asyncio
import json
import time
from collections.abc import Iterator
from contextlib import closing

import av
import numpy as np
import soxr
import uvloop
from websockets.asyncio.client import connect

from benchmarks.bench import Bench
from benchmarks.server import Server, json_request
from benchmarks.timing import Row, against
from tembr.core.types import NARROW_RATE_HZ, RATE_HZ, Samples

_CALLS, _SECONDS, _RAMP_SECONDS = 200, 30, 10
_TURN_SECONDS, _FRAME_SECONDS = 5, 0.1
_FRAME_BYTES = round(_FRAME_SECONDS * NARROW_RATE_HZ)


def _mulaw(samples: Samples) -> bytes:
    encoder = av.AudioCodecContext.create("pcm_mulaw", "w")
    encoder.sample_rate, encoder.layout, encoder.format = NARROW_RATE_HZ, "mono", "s16"
    narrow = (soxr.resample(samples, RATE_HZ, NARROW_RATE_HZ).clip(-1, 1) * 32767).astype("<i2")
    frame = av.AudioFrame.from_ndarray(narrow[None], "s16", "mono")
    frame.sample_rate = NARROW_RATE_HZ
    return b"".join(map(bytes, encoder.encode(frame)))


async def _call(url: str, content: bytes, delay_seconds: float) -> list[float]:
    """For each event, the seconds since the end of its audio was due to be sent."""
    await asyncio.sleep(delay_seconds)
    async with connect(url, compression=None, ping_interval=None, proxy=None) as socket:
        started = time.perf_counter()

        async def talk() -> None:
            for start in range(0, len(content), _FRAME_BYTES):
                due = started + start / NARROW_RATE_HZ + _FRAME_SECONDS
                await asyncio.sleep(due - time.perf_counter())
                await socket.send(content[start : start + _FRAME_BYTES])
            await socket.send('{"event": "stop"}')

        talking, late_seconds = asyncio.create_task(talk()), []
        async for message in socket:
            event = json.loads(message)
            if event["error"]:
                raise RuntimeError(event["error"])
            late_seconds.append(time.perf_counter() - started - event["audio_seconds"])
        await talking
        return late_seconds


def _in_turns(talk: Samples) -> Samples:
    """As a customer's side of a call is: silent while the agent speaks."""
    turns = np.resize(talk, (_SECONDS // _TURN_SECONDS // 2, _TURN_SECONDS * RATE_HZ))
    return np.hstack([turns, np.zeros_like(turns)]).ravel()


def calls(bench: Bench) -> Iterator[Row]:
    talks = [each.talk for each in bench.callers]
    yield from _measured(bench, "talking half of the time", list(map(_in_turns, talks)))
    unbroken = [np.resize(each, _SECONDS * RATE_HZ) for each in talks]
    yield from _measured(bench, "talking without a break", unbroken)


def _measured(bench: Bench, how: str, talks: list[Samples]) -> Iterator[Row]:
    contents = list(map(_mulaw, talks))
    with closing(Server(bench.scratch / "live")) as server:
        urls = []
        for number in range(_CALLS):
            bench.enrol(server, str(number), bench.callers[number % len(contents)])
        for number in range(_CALLS):
            fields = {"speaker_id": str(number), "encoding": "mulaw", "sample_rate": NARROW_RATE_HZ}
            path = json.loads(server.send(json_request("/sessions", fields)))["stream_path"]
            urls.append(server.url.replace("http", "ws") + path)

        async def all_calls() -> list[list[float]]:
            delays = np.random.default_rng(0).uniform(0, _RAMP_SECONDS, _CALLS).tolist()
            return await asyncio.gather(
                *(_call(url, contents[n % len(contents)], delays[n]) for n, url in enumerate(urls))
            )

        before = server.cpu_seconds(), time.process_time()
        late_ms = 1000 * np.concatenate(uvloop.run(all_calls()))
        spent = server.cpu_seconds() - before[0], time.process_time() - before[1]
        peak_mb = server.megabytes("VmHWM")
    p50, p99 = np.percentile(late_ms, [50, 99])
    yield Row(
        f"{_CALLS} calls, {how}: lateness, p50 and p99",
        f"{p50:.0f} and {p99:.0f} ms",
        target=against(p99, at_most=500),
    )
    for who, seconds in zip(("server", "clients"), spent, strict=True):
        milliseconds = 1000 * seconds / _CALLS / _SECONDS
        yield Row(f"Processor time of the {who} for a second of a call", f"{milliseconds:.1f} ms")
    yield Row("Peak memory of a process with them", f"{peak_mb:.0f} MB")
