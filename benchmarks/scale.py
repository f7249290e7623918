"""What changes between a hundred speakers and very many."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from itertools import count

import numpy as np
import sqlalchemy as sa

from benchmarks.bench import Bench, built_in_model, served
from benchmarks.population import Population
from benchmarks.server import Server, request, wav
from benchmarks.timing import Rival, Row, against, compared
from tembr.core.sound.quality import Quality
from tembr.core.spectrum.features import Spectra
from tembr.service.arrivals import KeptVoiceprints
from tembr.service.gallery import Gallery
from tembr.settings import Settings
from tembr.store import schema
from tembr.store.records import StoredRecording, StoredSpeaker, voiceprint_to_bytes
from tembr.store.store import Store
from tembr.store.writer import StoreWriter

_FEW, _BATCH, _PROBES, _SHORTLIST = 100, 5000, 3000, 7


def _batches(people: Population, total: int) -> Iterator[list[StoredSpeaker]]:
    return (people.speakers(min(_BATCH, total - start)) for start in range(0, total, _BATCH))


def _with_recording(speaker: StoredSpeaker) -> tuple[StoredSpeaker, list[StoredRecording]]:
    spectra = Spectra(np.ones(50, np.float32), np.ones(100, np.float32))
    heard, quality = {speaker.graph_id: speaker.voiceprint}, Quality(9, 30, 0, 7700)
    return replace(speaker, recordings=1), [StoredRecording(heard, spectra, quality, "", False, 0)]


def _put_bare(writer: StoreWriter, speakers: list[StoredSpeaker]) -> None:
    """Without recordings, which only a request about that very speaker reads."""
    names = ("id", "serial", "created_at", "updated_at", "recordings", "kind", "graph_id")
    rows = [
        {**{name: getattr(each, name) for name in names}, **vars(each.standing), "written_in": 0}
        for each in speakers
    ]
    writer.connection.execute(sa.insert(schema.speakers), rows)
    rows = [
        {
            "speaker_serial": each.serial,
            "graph_id": each.graph_id,
            "voiceprint": writer.cipher.seal(voiceprint_to_bytes(each.voiceprint), each.id),
        }
        for each in speakers
    ]
    writer.connection.execute(sa.insert(schema.voiceprints), rows)


def fill(total: int, *, with_recordings: bool = False, **settings: object) -> None:
    model = built_in_model()
    given = Settings.model_validate({"database_url": None, "encryption_key": None, **settings})
    with closing(Store.from_settings(given, create=True)) as store:
        with store.writing() as writer:
            if writer.has_any():
                raise SystemExit("The benchmark needs an empty database.")
            writer.set_model(model)
        for speakers in _batches(Population(model), total):
            with store.writing(600) as writer:
                if with_recordings:
                    writer.put_all(list(map(_with_recording, speakers)))
                else:
                    _put_bare(writer, speakers)


def search(bench: Bench) -> Iterator[Row]:
    model, gallery = built_in_model(), Gallery()
    people, scorer = Population(model), model.calibration.scorer
    sought = people.speakers(_PROBES)  # half of them are enrolled
    probes = people.probes(sought)
    asked, columns = model.normalised(probes), []
    best_scores, best_serials = np.full(_PROBES, -np.inf), np.zeros(_PROBES, np.int64)
    for number, speakers in enumerate(_batches(people, bench.many - _PROBES // 2)):
        speakers += sought[::2] if number == 0 else []
        gallery.update((), speakers, {model.graph_id: model})
        enrolled = model.normalised([each.voiceprint for each in speakers])
        columns.append(enrolled.directions)
        scores = scorer.scores(asked, enrolled)
        better = scores.max(axis=1) > best_scores
        best_scores[better] = scores.max(axis=1)[better]
        best_serials[better] = [speakers[row].serial for row in scores.argmax(axis=1)[better]]
    kept, matrix = [KeptVoiceprints({model.graph_id: each}) for each in probes], np.vstack(columns)
    yield compared(
        f"Search of {bench.many:,} : one matrix–vector product",
        Rival(lambda probe: gallery.shortlist(probe, _SHORTLIST), kept[:40]),
        Rival(lambda direction: matrix @ direction, asked.directions[:5]),
        at_most=0.15,
    )
    found = [gallery.shortlist(each, _SHORTLIST) for each in kept]
    missed = ~np.array([serial in own for serial, own in zip(best_serials, found, strict=True)])
    # Whatever the threshold, only these could end in a right match.
    is_own = best_serials == [each.serial for each in sought]
    alike = 100 * (1 - np.mean(missed & is_own))
    yield Row(
        f"Of {_PROBES:,} searches, {is_own.sum():,} of them for their own speaker: as if exact",
        f"{alike:.2f}%",
        target=against(alike, at_least=99.9),
    )
    yield Row("The exact best is found, whoever it is", f"{1 - missed.mean():.2%}")


def deployment(bench: Bench) -> Iterator[Row]:
    """Two replicas of one process each. With `--database-url`, the small gallery is beside it."""
    shared = {"processes": 1, "encryption_key": "benchmark" * 4}
    large = shared | ({"database_url": bench.database_url} if bench.database_url else {})
    many, folder = f"{bench.many:,}", bench.scratch / "many"
    with ExitStack() as stack:

        def start(**settings: object) -> Server:
            return stack.enter_context(closing(Server(**settings)))

        few_settings = stack.enter_context(_beside(large, bench))
        fill(0, **few_settings)
        empty = start(**few_settings)
        idle_mb, empty_seconds = empty.megabytes(), empty.start_seconds
        empty.close()
        fill(_FEW, **few_settings)
        fill(bench.many, data_dir=folder, **large)
        started, first = time.perf_counter(), start(data_dir=folder, **large)
        ratio = first.start_seconds / empty_seconds
        yield Row(
            f"Start, until /verify answers, with {many} : with none",
            *(f"{each:.1f} s" for each in (first.start_seconds, empty_seconds)),
            f"{ratio:.2f}",
            against(ratio, at_most=2),
        )
        second = start(data_dir=folder, **large)
        for each in (first, second):
            each.wait_until_ready()
        yield Row("Until both replicas can search", f"{time.perf_counter() - started:.0f} s")
        extra_mb = first.megabytes() - idle_mb
        yield Row(
            f"Memory of a process for {many}, beyond its {idle_mb:.0f} MB",
            f"{extra_mb:.0f} MB",
            target=against(extra_mb, at_most=300),
        )
        few = start(**few_settings)
        rivals = (replace(bench.verifying(each), clock=time.perf_counter) for each in (first, few))
        yield compared(f"/verify among {many} : among {_FEW}", *rivals, at_most=1.2)
        sent = [request("POST", "/identify", wav(clip)) for clip in bench.clips]
        rivals = (replace(served(each, sent), clock=time.perf_counter) for each in (second, few))
        yield compared(f"/identify among {many} : among {_FEW}", *rivals)
        rivals = (_coming_and_going(bench, each) for each in (first, few))
        yield compared(f"Enrolling and erasing among {many} : among {_FEW}", *rivals)


@contextmanager
def _beside(large: dict[str, object], bench: Bench) -> Iterator[dict[str, object]]:
    """The settings of a second database of the same kind, for the while."""
    settings = large | {"data_dir": bench.scratch / "few"}
    if not bench.database_url:
        yield settings
        return
    url, name = sa.make_url(bench.database_url), "tembr_benchmark_few"
    engine = sa.create_engine(url.set("postgresql+psycopg"), isolation_level="AUTOCOMMIT")
    with engine.connect() as connection:
        connection.exec_driver_sql(f"CREATE DATABASE {name}")
        try:
            other = url.set(database=name).render_as_string(hide_password=False)
            yield settings | {"database_url": other}
        finally:
            connection.exec_driver_sql(f"DROP DATABASE {name} WITH (FORCE)")


def _coming_and_going(bench: Bench, server: Server) -> Rival:
    """/health makes the gallery catch up, so that its share of the cost is counted."""
    numbers = count()

    def work(audio: bytes) -> None:
        name = f"new-{next(numbers)}"
        server.send(request("POST", "/enroll", audio, speaker_id=name, force="true"), keep=True)
        server.send(request("DELETE", f"/speakers/{name}"), keep=True)
        server.send(request("GET", "/health"), keep=True)

    return Rival(work, list(map(wav, bench.clips[:10])), time.perf_counter)
