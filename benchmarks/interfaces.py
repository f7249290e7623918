"""Each kind of input, each client and each long command."""

import io
import json
import sqlite3
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path

import av
import numpy as np
import soundfile
import soxr

from benchmarks.bench import Bench, served
from benchmarks.scale import fill
from benchmarks.server import KEY, Server, request, tembr, wav
from benchmarks.timing import Rival, Row, compared
from tembr.audio.decode import read_whole
from tembr.client import Client
from tembr.core.types import RATE_HZ, Samples
from tembr.manifest import Clip, by_speaker, read_manifest

_FORMS = {
    "WAV, 8 kHz": ("wav", "pcm_mulaw", 8000),
    "WAV, 48 kHz": ("wav", "pcm_s16le", 48_000),
    "Opus": ("ogg", "libopus", 48_000),
    "M4A": ("ipod", "aac", 48_000),
}
_BACKED_UP = 10_000


def _encoded(samples: Samples, format: str, codec: str, rate_hz: int) -> bytes:
    buffer = io.BytesIO()
    with av.open(buffer, "w", format) as container:
        stream = container.add_stream(codec, rate_hz, layout="mono")
        resampled = soxr.resample(samples, RATE_HZ, rate_hz)
        frame = av.AudioFrame.from_ndarray(resampled[None], "flt", "mono")
        frame.sample_rate = rate_hz
        container.mux([*stream.encode(frame), *stream.encode()])
    return buffer.getvalue()


def inputs(bench: Bench) -> Iterator[Row]:
    lengths = {
        "1 s": [clip[RATE_HZ : 2 * RATE_HZ] for clip in bench.clips],
        "2 min": [np.resize(bench.callers[0].talk, 120 * RATE_HZ)],
    }
    with closing(Server(bench.scratch / "inputs", max_failed_attempts=0)) as server:
        bench.enrol_everyone(server)
        for length, clips in lengths.items():
            for name, form in _FORMS.items():
                ours = bench.verifying(server, [_encoded(clip, *form) for clip in clips])
                what = f"/verify, {length} of {name} : CAM++'s pass"
                yield compared(what, ours, bench.forward_pass(clips), rounds=3)
        forward = bench.forward_pass(bench.clips)
        for method in ("spectrum", "spectrum_published"):
            sent = [request("POST", "/identify", wav(clip), method=method) for clip in bench.clips]
            what = f"/identify by `{method}` : CAM++'s pass"
            yield compared(what, served(server, sent), forward, rounds=4)
        sent = [
            request("POST", "/enroll", wav(clip), speaker_id=str(number), mode="replace")
            for number, clip in enumerate(bench.clips)
        ]
        yield compared("/enroll : CAM++'s pass", served(server, sent), forward, rounds=4)


def _once(work: Callable[[], object]) -> Rival:
    return Rival(lambda _: work(), [None], time.perf_counter)


def clients(bench: Bench) -> Iterator[Row]:
    paths = [bench.scratch / f"{number}.wav" for number in range(len(bench.clips))]
    for path, clip in zip(paths, bench.clips, strict=True):
        soundfile.write(path, clip, RATE_HZ)
    with closing(Server(bench.scratch / "clients")) as server, Client(server.url, KEY) as client:
        bench.enrol_everyone(server)
        sent = [request("POST", "/identify", path.read_bytes()) for path in paths]
        bare = Rival(lambda each: server.send(each, keep=True), sent, time.perf_counter)
        ours = Rival(client.identify, paths, time.perf_counter)
        yield compared("The Python client : a bare request", ours, bare)
        calls = [[(clip * 32767).astype("<i2").tobytes()] for clip in bench.clips]
        ours = Rival(
            lambda pieces: list(client.stream(pieces, purpose="identify", sample_rate=RATE_HZ)),
            calls,
            time.perf_counter,
        )
        yield compared("A five-second live call, at once : a bare request", ours, bare, rounds=4)
        yield compared(
            "`tembr identify` : Python importing httpx",
            _once(lambda: tembr("identify", paths[0], url=server.url)),
            _once(lambda: subprocess.run([sys.executable, "-c", "import httpx"], check=True)),
        )


def _manifest_of(clips: list[Clip], path: Path) -> Path:
    rows = (f"{json.dumps(str(clip.path.absolute()))},{clip.speaker}\n" for clip in clips)
    path.write_text("path,speaker\n" + "".join(rows))
    return path


def _copy(database: Path, to: Path) -> None:
    with closing(sqlite3.connect(database)) as source, closing(sqlite3.connect(to)) as target:
        source.backup(target)


def commands(bench: Bench) -> Iterator[Row]:
    scratch, speakers = bench.scratch, by_speaker(read_manifest(bench.manifest)).values()
    clips = [clip for own in [own for own in speakers if len(own) > 2][:50] for clip in own[:3]]
    manifest = _manifest_of(clips, scratch / "some.csv")
    passes = bench.forward_pass([read_whole(clip.path, clip.channel) for clip in clips])
    baseline, each = _once(passes.milliseconds_each), f"{len(clips)} clips : CAM++'s pass of each"
    with closing(Server(scratch / "bulk")) as server:
        ours = _once(lambda: tembr("enroll", "--from", manifest, "--force", url=server.url))
        yield compared(f"`enroll --from`, {each}", ours, baseline, rounds=1)
    for name, more in (("evaluate", ()), ("calibrate", ("--out", scratch / "calibrated.npz"))):
        ours = _once(lambda name=name, more=more: tembr(name, manifest, *more))
        yield compared(f"`{name}`, {each}", ours, baseline, rounds=1)
    fill(_BACKED_UP, with_recordings=True, data_dir=scratch / "stored")
    baseline = _once(lambda: _copy(scratch / "stored/tembr.db", scratch / "copy.db"))
    for name, folder in (("backup", "stored"), ("restore", "restored")):
        arguments = name, scratch / "backup.db", "--data-dir", scratch / folder
        ours = _once(lambda arguments=arguments: tembr(*arguments))
        what = f"`{name}`, {_BACKED_UP:,} speakers : SQLite's copy of the file"
        yield compared(what, ours, baseline, rounds=1)
