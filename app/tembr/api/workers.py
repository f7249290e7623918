"""Shares the processor so that short requests never queue behind long ones.

A file's size does not tell its work, so this is a multilevel feedback queue. Every job begins on
the first level, and sinks to the next when it outlasts that level's time. Each level has a place
for each worker. At its checkpoints a job pauses for those above it. One that sinks to a full level
is unwound and begins again when it has a place, so a job that waits holds no decoded audio.
"""

import math
import threading
import time
from collections import deque
from collections.abc import Callable
from contextvars import ContextVar

from starlette.requests import ClientDisconnect

# Steep, so that the attempts which a job may lose are a small part of its work.
LEVEL_SECONDS = (0.025, 0.2, 1.6, math.inf)
# However many short requests come, a long one runs for a slice after each pause.
PAUSE_SECONDS, SLICE_SECONDS = 0.1, 0.01
_GLANCE_SECONDS = 0.001  # checkpoints that come closer together than this cost nothing


class PostponedError(Exception):
    """Unwinds a job that has to wait. Its handler is then run again, with the same `Job`."""


class Level:
    def __init__(self, seconds: float, places: int) -> None:
        self.seconds, self._places = seconds, places
        self.placed: list[Job] = []
        self.waiting: deque[Job] = deque()

    @property
    def is_full(self) -> bool:
        return len(self.placed) >= self._places

    def join(self, job: "Job") -> None:
        (self.waiting if self.is_full else self.placed).append(job)

    def leave(self, job: "Job", *, to_newest: bool) -> None:
        (self.placed if job in self.placed else self.waiting).remove(job)
        if self.waiting and not self.is_full:
            self.placed.append(self.waiting.pop() if to_newest else self.waiting.popleft())


class Workers:
    def __init__(self, count: int, clock: Callable[[], float] = time.monotonic) -> None:
        self.count, self.clock, self.lock = count, clock, threading.Lock()
        self.levels = [Level(seconds, count) for seconds in LEVEL_SECONDS]

    def placed(self) -> list["Job"]:
        """In their order of precedence."""
        return [job for level in self.levels for job in level.placed]

    def may_run(self, job: "Job") -> bool:
        # Beside a short job, a long one would keep taking Python's global lock from it.
        return job in (self.levels[0].placed or self.placed()[: self.count])


class Job:
    """One request's work. It takes a place at its first checkpoint."""

    def __init__(self, workers: Workers) -> None:
        self._workers, self._changed = workers, threading.Condition(workers.lock)
        self._depth, self._joined, self._abandoned = 0, False, False
        self._served_seconds = self._resumed_at = self._slice_end = 0.0

    @property
    def _level(self) -> Level:
        return self._workers.levels[self._depth]

    def checkpoint(self) -> None:
        """Returns when the job may go on. Raises `ClientDisconnect` or `PostponedError`."""
        clock = self._workers.clock
        if clock() < self._slice_end:
            return
        with self._changed:
            if self._joined:
                self._served_seconds += clock() - self._resumed_at
                if self._served_seconds > self._level.seconds:
                    self._sink()
            else:
                self._join()
            self._changed.wait_for(lambda: self._abandoned or self in self._level.placed)
            is_its_turn = self._changed.wait_for(
                lambda: self._abandoned or self._workers.may_run(self), PAUSE_SECONDS
            )
            if self._abandoned:
                raise ClientDisconnect
            self._resumed_at = clock()
            self._slice_end = self._resumed_at + (_GLANCE_SECONDS if is_its_turn else SLICE_SECONDS)

    def step_aside(self) -> None:
        """Gives up the job's place, at its end or until its next checkpoint."""
        with self._changed:
            self._leave()

    def abandon(self) -> None:
        """Ends the job at its next checkpoint."""
        with self._changed:
            self._abandoned = True
            self._changed.notify()

    def _join(self) -> None:
        self._level.join(self)
        self._joined = True

    def _leave(self, *, to_newest: bool = False) -> None:
        if self._joined:
            self._level.leave(self, to_newest=to_newest)
            self._joined, self._slice_end = False, 0.0
            for job in self._workers.placed():
                job._changed.notify()

    def _sink(self) -> None:
        # Long uploads come in batches, and a new request must not wait for each to prove long.
        self._leave(to_newest=True)
        self._depth += 1
        if self._level.is_full:
            self._served_seconds = 0.0
            raise PostponedError
        self._join()


current_job: ContextVar[Job] = ContextVar("current_job")
