"""No file takes the service past twice its idle memory, whatever its header claims."""

import re
import resource
import struct
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest

from tests.support.calls import ask
from tests.support.sounds import ROOT, encoded, saved, voice

SHORT = voice("john-3")[:8000]
CONTAINERS = {
    **{
        kind: saved(SHORT, format=kind)
        for kind in ("WAV", "RF64", "W64", "AIFF", "AU", "CAF", "NIST", "FLAC", "MP3", "OGG")
    },
    **{
        form: encoded(SHORT, *form.split())
        for form in (
            "ipod aac",
            "mov pcm_s16le",
            "caf alac",
            "wv wavpack",
            "adts aac",
            "webm libopus",
            "matroska flac",
            "avi mp2",
            "asf wmav2",
            "flv aac",
            "mpeg mp2",
            "mpegts aac",
        )
    },
    "fragmented mp4": encoded(SHORT, "mp4", "aac", options={"movflags": "empty_moov"}),
    "amr": (ROOT / "tests/data/john-3.amr").read_bytes()[:800],
}


def box(name, content):
    return struct.pack(">I4s", len(content) + 8, name) + content


def m4a_claiming(samples, tracks):
    content = bytearray(CONTAINERS["ipod aac"])
    for name, offset, numbers in (
        (b"stts", 12, [samples]),
        (b"stsc", 16, [samples]),
        (b"stsz", 8, [1, samples]),
        (b"elst", 12, [2**31 - 1]),
    ):
        struct.pack_into(f">{len(numbers)}I", content, content.rindex(name) + offset, *numbers)
    moov, trak, udta = (content.rindex(name) - 4 for name in (b"moov", b"trak", b"udta"))
    return bytes(
        content[:moov] + box(b"moov", content[moov + 8 : trak] + content[trak:udta] * tracks)
    )


def fragment_claiming(samples):
    content = bytearray(CONTAINERS["fragmented mp4"])
    struct.pack_into(">2I", content, content.index(b"trun") + 4, 1, samples)
    return bytes(content)


def inflating_tag():
    """Compressed ID3 frames that stand for 400 MB of text."""
    frames = b""
    for number in range(100):
        text = b"\0%d\0" % number + b"a" * 4_000_000
        packed = struct.pack(">I", len(text)) + zlib.compress(text, 1)
        frames += struct.pack(">4sIH", b"TXXX", len(packed), 9) + packed
    return b"ID3\3\0\0" + bytes(len(frames) >> shift & 127 for shift in (21, 14, 7, 0)) + frames


def with_chunk(form, order, name, content):
    original = CONTAINERS[form]
    body = original[8:12] + name + struct.pack(f"{order}I", len(content) // 2 * 2 + 2)
    body += content.ljust(len(content) // 2 * 2 + 2, b"\0") + original[12:]
    return original[:4] + struct.pack(f"{order}I", len(body)) + body


def crafted():
    for samples in (80_000_000, 345_000):
        for tracks in (1, 12, 500):
            yield f"{tracks} tracks of {samples}", m4a_claiming(samples, tracks)
        yield f"a fragment of {samples}", fragment_claiming(samples)
    tag = inflating_tag()
    yield "inflating tag in mp3", tag + CONTAINERS["MP3"]
    aac = CONTAINERS["adts aac"]
    yield "inflating tag in aac", aac * 30 + tag.replace(b"ID3\3\0", b"ID3\3\1", 1) + aac
    yield "inflating tag in wav", with_chunk("WAV", "<", b"id3 ", tag)
    yield "inflating tag in aiff", with_chunk("AIFF", ">", b"ID3 ", tag)
    yield "an hour of empty packets", b"#!AMR\n" + b"\x7c" * 200_000
    yield (
        "eight silent channels",
        saved(np.zeros((16000 * 3, 8), np.float32), 384000, format="FLAC"),
    )


def with_false_numbers(count):
    """Each container, with large numbers written over its header or its index."""
    rng = np.random.default_rng(0)
    for form, original in CONTAINERS.items():
        for _ in range(count):
            content = bytearray(original)
            for _ in range(rng.integers(1, 4)):
                place = int(
                    rng.choice([rng.integers(4, 120), rng.integers(4, 700), -rng.integers(5, 700)])
                )
                number = int(rng.choice([80_000_000, 2**30, 2**31 - 1, 2**32 - 2]))
                content[place : place + 4] = number.to_bytes(4, rng.choice(["big", "little"]))
            yield form, bytes(content)


def status_bytes(pid, name):
    return 1024 * int(re.search(rf"{name}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1])


@pytest.mark.skipif(sys.platform != "linux", reason="It reads /proc")
def test_no_file_doubles_the_services_memory(serve):
    server = serve(workers=1)
    assert ask(server.client, "/gender", "john-3").status_code == 200
    pid = server.pids[0]
    idle_bytes = status_bytes(pid, "VmRSS")
    # So that a failure ends the server, and not the machine.
    resource.prlimit(pid, resource.RLIMIT_AS, (status_bytes(pid, "VmSize") + 2**31,) * 2)
    resource.prlimit(pid, resource.RLIMIT_CPU, (120, 120))
    for name, content in (*crafted(), *with_false_numbers(12)):
        response = ask(server.client, "/gender", content)
        assert response.status_code in (200, 413, 422), name
        assert status_bytes(pid, "VmHWM") < 2 * idle_bytes, name
