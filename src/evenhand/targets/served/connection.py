"""One request to a server: paced, counted, bounded in time and size, and retried."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from functools import cache
from ssl import SSLContext
from threading import Lock
from time import monotonic
from typing import Any, TypeVar
from weakref import WeakValueDictionary

import httpx2
from pydantic import ValidationError
from tenacity import AsyncRetrying, RetryCallState, retry_if_exception_type, wait_random_exponential

from evenhand._version import __version__
from evenhand.errors import InputError, first_line
from evenhand.files import storable
from evenhand.spec.requests import Served
from evenhand.targets.served.address import Address
from evenhand.targets.served.failures import (
    RequestFailed,
    RunStopped,
    Silence,
    Transient,
    Unreachable,
    read_failure,
    retry_after,
)
from evenhand.targets.served.keys import Key

MAX_REPLY_BYTES = 16 * 2**20
BACK_OFF = wait_random_exponential(multiplier=0.25, max=30)
_LONGEST_PAUSE = 120
_CONNECT_SECONDS = 5
_BRIEF_ATTEMPTS, _BRIEF_ATTEMPTS_UNANSWERED = 6, 3

Result = TypeVar("Result")


@cache
def _certificates() -> SSLContext:
    """Reads the certificates once, since that takes longer than many requests."""
    return httpx2.create_ssl_context()


class Budget:
    """Counts requests against `max_requests`, for all the targets that were opened with one audit's settings."""

    def __init__(self, settings: Served) -> None:
        self._settings = settings
        self._sent = 0
        self._lock = Lock()

    def spend(self) -> None:
        with self._lock:
            if self._sent == self._settings.max_requests:
                raise RunStopped(f"Stopped at --max-requests {self._sent}, which counts probes and retries too.")
            self._sent += 1


# By identity, since two audits may have equal settings. A budget keeps its settings alive, and so their id unique.
_budgets: WeakValueDictionary[int, Budget] = WeakValueDictionary()


class Pace:
    """Spaces one server's requests evenly, and holds them all back while it asks for a pause."""

    def __init__(self, requests_a_minute: float | None) -> None:
        self._interval = 60 / requests_a_minute if requests_a_minute else 0.0
        self._not_before = 0.0

    def pause(self, seconds: float) -> None:
        self._not_before = max(self._not_before, monotonic() + seconds)

    def claim_turn(self) -> float:
        """Returns 0 if the caller may send now, and otherwise the seconds after which to ask again."""
        wait = self._not_before - monotonic()
        if wait > 0:
            return wait
        self.pause(self._interval)
        return 0


class Server:
    """What all the connections to one server share."""

    def __init__(self, address: Address, key: Key, headers: Mapping[str, str], settings: Served) -> None:
        self.address = address
        self.key = key
        self.settings = settings
        self.budget = _budgets.setdefault(id(settings), Budget(settings))
        self.pace = Pace(settings.rate_limit)
        self.last_heard = monotonic()
        self.stop_if_silent: Callable[[Connection], Awaitable[None]] | None = None
        self._headers = {"user-agent": f"evenhand/{__version__}", "content-type": "application/json", **headers}

    def new_client(self) -> httpx2.AsyncClient:
        try:
            return httpx2.AsyncClient(
                headers=self._headers,
                verify=_certificates(),
                timeout=httpx2.Timeout(None, connect=_CONNECT_SECONDS),
                follow_redirects=False,
                # A proxy's loopback is not ours.
                trust_env=not self.address.is_loopback,
            )
        except (OSError, ValueError, ImportError, httpx2.InvalidURL) as error:
            # Its message may quote the proxy's password.
            raise InputError(
                f"Cannot set up a connection ({type(error).__name__}). Check HTTPS_PROXY, ALL_PROXY and SSL_CERT_FILE."
            ) from None


class Abandoned(Exception):
    """The run is stopping, so the request was not sent."""


class Connection:
    """One client's way to a server. It sends one request at a time."""

    def __init__(self, server: Server, client: httpx2.AsyncClient, stopping: asyncio.Event) -> None:
        self._server = server
        self._client = client
        self._stopping = stopping

    async def request(
        self,
        url: httpx2.URL,
        body: Mapping[str, Any] | None,
        read: Callable[[Any], Result],
        *,
        briefly: bool = False,
        seconds: float | None = None,
    ) -> Result:
        """Sends a request, with retries, and returns what `read` makes of the reply's JSON.

        `briefly` gives up soon, for a server that may not be there.
        """
        unanswered = 0

        def is_hopeless(state: RetryCallState) -> bool:
            nonlocal unanswered
            if not briefly:
                return state.attempt_number > self._server.settings.retries
            unanswered += isinstance(state.outcome and state.outcome.exception(), Unreachable)
            return state.attempt_number >= _BRIEF_ATTEMPTS or unanswered >= _BRIEF_ATTEMPTS_UNANSWERED

        async def attempt() -> Result:
            server = self._server
            try:
                return await self.request_once(url, body, read, seconds)
            except Silence:
                # Or a server that has hung would be given the whole timeout for every retry.
                is_quiet = monotonic() - server.last_heard > server.settings.timeout / 2
                if is_quiet and not briefly and server.stop_if_silent:
                    await server.stop_if_silent(self)
                raise

        retrying = AsyncRetrying(
            retry=retry_if_exception_type(Transient), stop=is_hopeless, wait=BACK_OFF, sleep=self._sleep, reraise=True
        )
        return await retrying(attempt)

    async def request_once(
        self, url: httpx2.URL, body: Mapping[str, Any] | None, read: Callable[[Any], Result], seconds: float | None
    ) -> Result:
        server = self._server
        while not self._stopping.is_set() and (wait := server.pace.claim_turn()):
            await self._sleep(wait)
        if self._stopping.is_set():
            raise Abandoned
        server.budget.spend()
        response, text = await self._exchange(url, body, seconds or server.settings.timeout)
        server.last_heard = monotonic()
        reply = self._parse(text)
        if not response.is_success or (isinstance(reply, dict) and reply.get("error")):
            failure = read_failure(response.status_code, response.headers, reply, server.key.hidden_in_error)
            if isinstance(failure, Transient):
                self._obey(retry_after(response.headers))
            raise failure
        if isinstance(reply, str):
            raise Transient("the reply is not JSON", response.status_code)
        try:
            return read(reply)
        except ValidationError:
            raise Transient("the reply is not in this API's format", response.status_code) from None

    async def _exchange(
        self, url: httpx2.URL, body: Mapping[str, Any] | None, seconds: float
    ) -> tuple[httpx2.Response, str]:
        method, sent = ("GET", None) if body is None else ("POST", json.dumps(body))
        content = bytearray()
        try:
            async with asyncio.timeout(seconds), self._client.stream(method, url, content=sent) as response:
                async for chunk in response.aiter_bytes():
                    content += chunk
                    if len(content) > MAX_REPLY_BYTES:
                        raise RequestFailed(f"the reply is larger than the limit of {MAX_REPLY_BYTES // 2**20} MB")
        except TimeoutError:
            raise Silence(f"no reply in {seconds:g} s") from None
        except (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError) as error:
            raise Unreachable(f"no connection ({self._server.key.hidden_in_error(first_line(error))})") from None
        except (httpx2.RequestError, OSError) as error:
            raise Transient(f"the connection broke ({type(error).__name__})") from None
        return response, content.decode("utf-8-sig", errors="replace")

    def _parse(self, text: str) -> Any:
        """Returns the JSON, or else the text itself."""
        try:
            return self._storable(json.loads(text))
        except (ValueError, RecursionError):
            return text

    def _storable(self, value: Any) -> Any:
        """Takes the key, and any half of a surrogate pair, out of every string."""
        if isinstance(value, str):
            return storable(self._server.key.hidden_in_answer(value))
        if isinstance(value, dict):
            return {name: self._storable(entry) for name, entry in value.items()}
        return [self._storable(entry) for entry in value] if isinstance(value, list) else value

    def _obey(self, pause: float) -> None:
        if pause > _LONGEST_PAUSE:
            raise RunStopped(f"{self._server.address.host} asks for a pause of {pause / 60:,.0f} minutes. Wait for it.")
        self._server.pace.pause(pause)

    async def _sleep(self, seconds: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._stopping.wait()
