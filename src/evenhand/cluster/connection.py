"""Reaching a Dask cluster, or starting one, and running tasks on it."""

import logging
import os
import re
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import closing, contextmanager, suppress
from itertools import islice
from queue import Empty, SimpleQueue
from time import monotonic, sleep
from typing import Any, TypeVar

import dask.config
from dask.system import CPU_COUNT
from dask.utils import parse_timedelta
from distributed import Client, Future, KilledWorker, LocalCluster

from evenhand.cluster import worker
from evenhand.errors import InputError, first_line
from evenhand.targets.served.failures import RunStopped

Batch = TypeVar("Batch")
Result = TypeVar("Result")

# Given no host, or the in-process transport, Dask finds its own address by opening a socket towards a public one.
_LOOPBACK = "127.0.0.1"
_ADDRESS = re.compile(r"(?:(?:tcp|tls)://)?(?:[\w.-]+|\[[0-9a-f:]+\]):\d{1,5}", re.IGNORECASE)
_THREAD_COUNTS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")
# One to work on and one waiting, so that a worker never idles and a driver that is killed loses little.
_TASKS_A_WORKER = 2
_SECONDS_BETWEEN_COUNTS = 0.5
_SAME_EVENHAND = "Install the same evenhand, with the same libraries, on the scheduler and on every worker."


class _Client(Client):  # type: ignore[misc]
    def start(self, **settings: Any) -> None:
        """Closes a client that fails to connect. Left open, it holds up the interpreter's exit for a minute."""
        try:
            super().start(**settings)
        except BaseException:
            self.close()
            raise


@contextmanager
def connect(address: str) -> Iterator["Connection"]:
    if not _ADDRESS.fullmatch(address := address.strip()):
        raise InputError("--cluster takes a Dask scheduler's address, such as tcp://HOST:8786 or tls://HOST:8786.")
    try:
        client = _Client(address, set_as_default=False, direct_to_workers=False)
    except (OSError, ValueError, TypeError, RuntimeError, OverflowError) as error:
        raise InputError(
            f"Cannot reach a Dask scheduler at {address}: {first_line(error).rstrip('.')}. Check the address, that the "
            "scheduler is running and, for tls://, Dask's certificates."
        ) from None
    with closing(client):
        connection = Connection(client)
        connection.check_installations()
        try:
            yield connection
        finally:
            with suppress(InputError):
                connection.on_each(worker.drop_all)


@contextmanager
def start_here(workers: int) -> Iterator["Connection"]:
    if not 1 <= workers <= 2 * CPU_COUNT:
        raise InputError(f"--workers must lie between 1 and {2 * CPU_COUNT}, twice the cores here, and is {workers}.")
    threads = {name: os.environ.get(name) or max(CPU_COUNT // workers, 1) for name in _THREAD_COUNTS}
    # A daemon could not run a function that starts processes of its own.
    settings = {"distributed.nanny.pre-spawn-environ": threads, "distributed.worker.daemon": False}
    with _environment_kept(), dask.config.set(settings):
        try:
            cluster = LocalCluster(
                n_workers=workers,
                threads_per_worker=1,
                processes=True,
                protocol="tcp",
                host=_LOOPBACK,
                dashboard_address=None,
                # Dask serves its health checks even with no dashboard.
                scheduler_kwargs={"dashboard_address": f"{_LOOPBACK}:0"},
                # Dask would pause, and then kill, a worker whose model takes more than its share.
                memory_limit=0,
                preload=[worker.__name__],
                silence_logs=logging.CRITICAL,
            )
        except (OSError, RuntimeError) as error:
            raise InputError(
                f"Cannot start the workers: {first_line(error).rstrip('.')}. A script that starts them must do so "
                'under `if __name__ == "__main__":`.'
            ) from None
        with closing(cluster), connect(cluster.scheduler_address) as connection:
            yield connection


@contextmanager
def _environment_kept() -> Iterator[None]:
    """Removes the variables that Dask sets in this process in order to hand them to its workers."""
    before = set(os.environ)
    try:
        yield
    finally:
        for name in os.environ.keys() - before:
            del os.environ[name]


class Connection:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._patience = parse_timedelta(dask.config.get("distributed.comm.timeouts.connect"))
        self.workers = 0
        self._counted = 0.0

    def check_installations(self) -> None:
        with self._explaining("The scheduler"):
            found = {"the scheduler": self._client.run_on_scheduler(worker.installation)}
        for place, installation in (found | self.on_each(worker.installation)).items():
            worker.refuse_difference("evenhand", worker.installation(), installation, ("this machine", place))

    def on_each(self, function: Callable[..., Result], *arguments: Any) -> dict[str, Result]:
        """Runs the function on every worker, and returns the results by worker. One that dies meanwhile is left out."""
        results: dict[str, Result] = {}
        with self._explaining("A worker"):
            self._wait_for_a_worker()
            answers = self._client.run(worker.off_the_loop, function, *arguments, on_error="return")
        for address, answer in answers.items():
            if not isinstance(answer, BaseException):
                results[f"the worker {address}"] = answer
            elif not isinstance(answer, OSError):
                with self._explaining(f"The worker {address}"):
                    raise answer
        if not results:
            raise RunStopped("No worker of the cluster answered.")
        return results

    def each_as_finished(
        self, function: Callable[[Batch], Result], batches: Sequence[Batch]
    ) -> Generator[tuple[int, Result], None, None]:
        """Yields each batch's place and result. Dask gives the batch of a worker that dies to another."""
        waiting, running, finished = enumerate(batches), dict[Future[Result], int](), SimpleQueue[Future[Result]]()
        try:
            for _ in batches:
                with self._explaining("A worker"):
                    future = None
                    while future is None:
                        if monotonic() - self._counted > _SECONDS_BETWEEN_COUNTS:
                            self._wait_for_a_worker()
                        for place, batch in islice(waiting, max(_TASKS_A_WORKER * self.workers - len(running), 0)):
                            running[task := self._client.submit(function, batch, pure=False)] = place
                            task.add_done_callback(finished.put)
                        with suppress(Empty):
                            future = finished.get(timeout=_SECONDS_BETWEEN_COUNTS)
                    result = future.result()
                yield running.pop(future), result
        finally:
            for task in running:
                task.release()

    def _wait_for_a_worker(self) -> None:
        deadline = monotonic() + self._patience
        while not (workers := len(self._client.nthreads())):
            if monotonic() > deadline:
                raise RunStopped(
                    f"The cluster has had no workers for {self._patience:g} seconds. Start some or, to wait longer, "
                    "set DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT=20min."
                )
            sleep(_SECONDS_BETWEEN_COUNTS / 2)
        self.workers, self._counted = workers, monotonic()

    @contextmanager
    def _explaining(self, who: str) -> Iterator[None]:
        """Turns the cluster's errors into ones that stop the run with advice."""
        try:
            yield
        except RunStopped:
            raise
        except InputError as error:
            raise RunStopped(f"{who} cannot go on: {error}") from None
        except ImportError as error:
            raise RunStopped(f"{who} lacks a package: {first_line(error)}. {_SAME_EVENHAND}") from None
        except KilledWorker:
            raise RunStopped(
                "Several workers died on the same batch, perhaps for want of memory. To see why, run it without them."
            ) from None
        except Exception as error:
            if isinstance(error, OSError | CancelledError) or self._client.status != "running":
                raise RunStopped(f"The cluster was lost: {first_line(error).rstrip('.')}.") from None
            raise
