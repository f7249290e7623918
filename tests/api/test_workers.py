"""The order of jobs. Their clock moves only when a test moves it."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from starlette.requests import ClientDisconnect

from tembr.api import workers as module
from tembr.api.workers import LEVEL_SECONDS, SLICE_SECONDS, Job, PostponedError, Workers


class Bench:
    def __init__(self, pool):
        self.now, self._pool, self.jobs = 1.0, pool, []
        self.workers = Workers(1, lambda: self.now)

    def job(self):
        self.jobs.append(Job(self.workers))
        return self.jobs[-1]

    def begun(self, depth=0):
        """A job that has outlasted this many levels."""
        job = self.job()
        job.checkpoint()
        for seconds in LEVEL_SECONDS[:depth]:
            self.now += seconds + 0.001
            job.checkpoint()
        return job

    def held_at_checkpoint(self, job):
        self.now += 0.002
        call = self._pool.submit(job.checkpoint)
        time.sleep(0.05)
        assert not call.done()
        return call


@pytest.fixture
def bench(monkeypatch):
    monkeypatch.setattr(module, "PAUSE_SECONDS", 60)
    with ThreadPoolExecutor(8) as pool:
        bench = Bench(pool)
        yield bench
        for job in bench.jobs:
            job.abandon()


def test_a_short_job_begins_at_once_and_longer_ones_resume_shortest_first(bench):
    longest, long = bench.begun(depth=3), bench.begun(depth=1)
    short = bench.begun()
    longest_call, long_call = map(bench.held_at_checkpoint, (longest, long))
    short.step_aside()
    long_call.result(60)
    assert not longest_call.done()
    long.step_aside()
    longest_call.result(60)


def test_short_jobs_take_the_workers_in_their_order_of_arrival(bench):
    first, second, third = bench.begun(), bench.job(), bench.job()
    second_call, third_call = map(bench.held_at_checkpoint, (second, third))
    first.step_aside()
    second_call.result(60)
    assert not third_call.done()


def test_a_job_that_proves_long_lets_the_newest_pass_the_rest_of_its_batch(bench):
    first, rest, newest = bench.begun(), bench.job(), bench.job()
    rest_call, newest_call = map(bench.held_at_checkpoint, (rest, newest))
    bench.now += LEVEL_SECONDS[0]
    bench.held_at_checkpoint(first)
    newest_call.result(60)
    assert not rest_call.done()
    newest.step_aside()
    rest_call.result(60)


def test_a_long_job_with_no_place_is_unwound_and_keeps_no_short_one_waiting(bench):
    long, late = bench.begun(depth=1), bench.begun()
    bench.now += LEVEL_SECONDS[0] + 0.001
    with pytest.raises(PostponedError):
        late.checkpoint()
    again = bench.held_at_checkpoint(late)
    bench.begun().step_aside()
    assert not again.done()
    long.step_aside()
    again.result(60)


def test_time_spent_paused_does_not_sink_a_job(bench):
    long, short = bench.begun(depth=1), bench.begun()
    call = bench.held_at_checkpoint(long)
    bench.now += 100
    short.step_aside()
    call.result(60)
    bench.now += 0.002
    long.checkpoint()
    assert bench.workers.levels[1].placed == [long]


def test_short_jobs_do_not_starve_a_long_one(bench, monkeypatch):
    long, _ = bench.begun(depth=3), bench.begun()
    monkeypatch.setattr(module, "PAUSE_SECONDS", 0.01)
    bench.now += 0.002
    long.checkpoint()
    monkeypatch.setattr(module, "PAUSE_SECONDS", 60)
    bench.now += 0.9 * SLICE_SECONDS
    long.checkpoint()
    bench.held_at_checkpoint(long)


def test_an_abandoned_job_ends_whether_it_runs_is_paused_or_waits(bench):
    paused, running, waiting = bench.begun(depth=1), bench.begun(), bench.job()
    for job in (paused, waiting):
        call = bench.held_at_checkpoint(job)
        job.abandon()
        assert isinstance(call.exception(60), ClientDisconnect)
    running.abandon()
    with pytest.raises(ClientDisconnect):
        running.checkpoint()
    for job in (waiting, running, paused):
        job.step_aside()
    assert [(level.placed, list(level.waiting)) for level in bench.workers.levels] == [([], [])] * 4
