"""What changes between a hundred speakers and a hundred thousand."""

import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path

import numpy as np

from benchmarks.server import Server, request, wav
from benchmarks.timing import Rival, Row, compared
from tembr.core.sound.quality import Quality
from tembr.core.spectrum.features import Spectra
from tembr.core.types import Samples
from tembr.core.voiceprint.voiceprint import Voiceprint, unit
from tembr.service.arrivals import KeptVoiceprints
from tembr.service.service import Service
from tembr.settings import Settings
from tembr.store.records import StoredRecording, StoredSpeaker

FEW, MANY = 100, 100_000


def _filled(data_dir: Path, count: int) -> Service:
    service, rng = Service(Settings(data_dir=data_dir, database_url=None)), np.random.default_rng(0)
    model = service.rosters.current().model
    spectra, quality = (
        Spectra(np.ones(50, np.float32), np.ones(100, np.float32)),
        Quality(9, 30, 0, 7700),
    )
    enrolled = []
    for index in range(count):
        embedding, *decoys = unit(rng.standard_normal((3, model.embedding_size), np.float32))
        heard = {model.graph_id: Voiceprint.of(embedding, quality, np.array(decoys))}
        own = [StoredRecording(heard, spectra, quality, "0" * 64, False, 0)]
        enrolled.append((StoredSpeaker.new(f"customer-{index}", own, model.graph_id, 0), own))
    for start in range(0, count, 1000):
        with service.store.writing() as writer:
            writer.put_all(enrolled[start : start + 1000])
    return service


def scale(clips: Sequence[Samples], scratch: Path) -> Iterator[Row]:
    _filled(scratch / "few", FEW).close()
    with closing(_filled(scratch / "many", MANY)) as service:
        gallery, model = (
            service.customers.current(service.store.state()),
            service.rosters.current().model,
        )
        with service.store.reading() as reader:
            probes = [speaker.voiceprint for speaker in reader.page(limit=40)]
    matrix = np.random.default_rng(0).standard_normal((MANY, model.embedding_size), np.float32)
    rivals = (
        Rival(lambda probe: gallery.shortlist(KeptVoiceprints({model.graph_id: probe}), 5), probes),
        Rival(lambda probe: matrix @ probe.embedding, probes),
    )
    yield compared("Search of 100,000 : one matrix–vector product", *rivals, at_most=1.3)

    with closing(Server(scratch / "empty")) as empty:
        idle_mb = empty.megabytes()
        yield Row("Start with an empty store", f"{empty.start_seconds:.1f} s")
        yield Row("Memory when idle", f"{idle_mb:.0f} MB", target="≤ 250 MB")
    with closing(Server(scratch / "many")) as many, closing(Server(scratch / "few")) as few:
        extra_mb, own_mb = many.megabytes() - idle_mb, matrix.nbytes / 2**20
        yield Row("Start with 100,000 speakers", f"{many.start_seconds:.1f} s")
        yield Row(
            "Memory for 100,000 : their voiceprints",
            f"{extra_mb:.0f} MB",
            f"{own_mb:.0f} MB",
            f"{extra_mb / own_mb:.2f}",
            "≤ 2",
        )
        yield Row(
            "Database of 100,000, one recording each",
            f"{(scratch / 'many/tembr.db').stat().st_size / 2**20:.0f} MB",
        )
        enrolments = [
            request("POST", "/enroll", wav(clips[0]), speaker_id=f"new-{index}")
            for index in range(160)
        ]
        deletions = [request("DELETE", f"/speakers/new-{index}") for index in range(160)]
        for what, sent in (("Enrolling", enrolments), ("Deleting", deletions)):
            rivals = (_changing(server, iter(sent)) for server in (many, few))
            yield compared(f"{what} among 100,000 : among 100", *rivals, at_most=1.5)


def _changing(server: Server, changes: Iterator[object]) -> Rival:
    """/health makes the gallery catch up, so that its share of the cost is counted."""
    health = request("GET", "/health")
    return Rival(
        lambda _: (server.send(next(changes)), server.send(health)), range(20), time.perf_counter
    )
