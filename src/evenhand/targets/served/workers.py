"""Concurrent requests for a caller that is not async. The loop has its own thread, since a notebook runs one too."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Generator, Iterator, Sequence
from contextlib import suppress
from threading import Event, Thread
from typing import Generic, TypeVar

from evenhand.targets.served.connection import Abandoned, Connection, Server

_SECONDS_BETWEEN_BATCHES = 0.05

Job = TypeVar("Job")
Result = TypeVar("Result")


def as_finished(
    server: Server, work: Callable[[Connection, Job], Awaitable[Result]], jobs: Sequence[Job]
) -> Generator[list[Result], None, None]:
    """Yields results in batches. If a job raises, no more is sent, and the replies on their way are yielded first."""
    pool = _Pool(server, work, jobs)
    try:
        while not pool.done.wait(_SECONDS_BETWEEN_BATCHES):
            yield from pool.take_batch()
    except KeyboardInterrupt:
        pool.cancel()
        yield from pool.take_batch()
        raise
    finally:
        pool.cancel()
    yield from pool.take_batch()
    if pool.errors:
        raise pool.errors[0]


def in_order(server: Server, work: Callable[[Connection, Job], Awaitable[Result]], jobs: Sequence[Job]) -> list[Result]:
    async def numbered(connection: Connection, place: int) -> tuple[int, Result]:
        return place, await work(connection, jobs[place])

    results = dict(result for batch in as_finished(server, numbered, range(len(jobs))) for result in batch)
    return [results[place] for place in range(len(jobs))]


class _Pool(Generic[Job, Result]):
    def __init__(
        self, server: Server, work: Callable[[Connection, Job], Awaitable[Result]], jobs: Sequence[Job]
    ) -> None:
        self.done = Event()
        self.errors: list[BaseException] = []
        self._server = server
        self._work = work
        self._jobs = deque(jobs)
        self._results: deque[Result] = deque()
        self._stopping = asyncio.Event()
        self._loop = asyncio.new_event_loop()
        self._task = self._loop.create_task(self._work_together())
        Thread(target=self._run, name="evenhand-requests", daemon=True).start()

    def take_batch(self) -> Iterator[list[Result]]:
        """Yields the results so far as one batch, if there are any."""
        if self._results:
            yield [self._results.popleft() for _ in range(len(self._results))]

    def cancel(self) -> None:
        # The loop may have closed already.
        with suppress(RuntimeError):
            self._loop.call_soon_threadsafe(self._stopping.set)
            self._loop.call_soon_threadsafe(self._task.cancel)
        self.done.wait()

    def _run(self) -> None:
        try:
            self._loop.run_until_complete(self._task)
        except BaseException as error:
            self.errors.append(error)
        finally:
            self._loop.run_until_complete(self._loop.shutdown_asyncgens())
            self._loop.close()
            self.done.set()

    async def _work_together(self) -> None:
        async with asyncio.TaskGroup() as group:
            for _ in range(min(self._server.settings.concurrency, len(self._jobs))):
                group.create_task(self._work_through())

    async def _work_through(self) -> None:
        try:
            # A client each, because a shared pool looks through all its connections for every request.
            async with self._server.new_client() as client:
                connection = Connection(self._server, client, self._stopping)
                while self._jobs:
                    self._results.append(await self._work(connection, self._jobs.popleft()))
        except Abandoned:
            pass
        except Exception as error:
            self.errors.append(error)
            self._stopping.set()
