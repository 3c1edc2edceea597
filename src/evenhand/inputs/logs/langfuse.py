"""Langfuse's generations as a monitor's source, and the scores that go back to them."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from time import time
from typing import Any

from evenhand.errors import InputError
from evenhand.files import storable
from evenhand.inputs.logs import Batch, Entry
from evenhand.records import digest
from evenhand.spec.monitor import Monitor

try:
    import httpx
    from langfuse.api.client import LangfuseAPI
    from langfuse.api.commons.types import ScoreDataType
    from langfuse.api.core import ApiError
    from langfuse.api.scores.types import CreateScoreBatchResults, CreateScoreRequest
except ImportError:
    raise InputError("Langfuse's API needs the extra of that name. In a clone: pip install '.[langfuse]'") from None

_KEYS = ("LANGFUSE_PUBLIC_KEY", "LANGFUSE_SECRET_KEY")
_CLOUD = "https://cloud.langfuse.com"
# By default it leaves out the input and the output.
_FIELDS = "core,basic,io,model,metadata,trace_context"
_PAGE = 500
_FIRST_SECONDS = 7 * 86_400
_ADVICE = {
    401: f"Check {' and '.join(_KEYS)}, and that LANGFUSE_BASE_URL is their region.",
    404: "Check LANGFUSE_BASE_URL. A server of your own must be version 4.59 or later.",
}


class Langfuse:
    """A project's generations. Each read goes back a little for late ones, and the monitor drops repeats by id."""

    is_in_order, seconds_between_reads = False, 30.0

    def __init__(self, generation: str, settings: Monitor, bookmarks: Mapping[str, Any], since: float) -> None:
        public, secret = (os.environ.get(name, "").strip() for name in _KEYS)
        if not (public and secret):
            raise InputError(f"Set {' and '.join(_KEYS)}, and LANGFUSE_BASE_URL if it is not {_CLOUD}.")
        if settings.id:
            raise InputError("Langfuse's generations have ids of their own. Leave out --id.")
        base = (os.environ.get("LANGFUSE_BASE_URL") or os.environ.get("LANGFUSE_HOST") or _CLOUD).strip().rstrip("/")
        self._api = LangfuseAPI(base_url=base, username=public, password=secret, follow_redirects=False)
        self._generation, self._lateness = generation or None, settings.late_minutes * 60
        self._start = bookmarks.get("langfuse", since or time() - _FIRST_SECONDS)
        named = (*settings.by, *settings.scores, settings.text, settings.prompt, settings.conversation)
        # Metadata is cut at 200 characters unless it is named.
        keys = {name.split(".")[1] for name in named if name and name.startswith("metadata.")}
        self._expanded = ",".join(sorted(keys)) or None
        self.troubles, self.notes = list[str](), list[str]()

    def read(self) -> Iterator[Batch]:
        self.troubles, end, cursors = [], time(), set[str | None]()
        cursor, overdue = None, end - self._lateness
        # A page may be empty while a cursor remains.
        while cursor not in cursors:
            cursors.add(cursor)
            try:
                with _explained():
                    page = self._api.observations.get_many(
                        type="GENERATION",
                        name=self._generation,
                        fields=_FIELDS,
                        expand_metadata=self._expanded,
                        limit=_PAGE,
                        cursor=cursor,
                        from_start_time=_moment(self._start),
                        to_start_time=_moment(end),
                    )
            except _Passing as error:
                self.troubles.append(str(error))
                return
            ended = (row for row in page.data if row.end_time or row.output or row.start_time.timestamp() < overdue)
            entries = [Entry(storable(f"trace {row.trace_id}, generation {row.id}"), row.dict()) for row in ended]
            yield Batch(entries, {}, may_repeat=True)
            if not (cursor := page.meta.cursor):
                self._start = max(self._start, overdue)
                yield Batch([], {"langfuse": self._start})
                return
        self.troubles.append("Langfuse gave the same page twice.")

    def write(self, scores: Sequence[tuple[str, float, str, float, str | None]]) -> int:
        """Sends scores. Each one's id and time follow from its generation, so one sent twice replaces itself."""
        requests = [
            CreateScoreRequest(
                id=f"evenhand-{digest([id, metric])}",
                trace_id=id.rpartition("/")[0],
                observation_id=id.rpartition("/")[2],
                name=f"evenhand_{metric}",
                value=value,
                data_type=ScoreDataType.NUMERIC if metric == "sentiment" else ScoreDataType.BOOLEAN,
                timestamp=_moment(seconds),
                environment=environment or "default",
            )
            for id, seconds, metric, value, environment in scores
        ]
        with _explained():
            reply = self._api.scores.create(request=requests)
        # Langfuse asks that a batch which it took in part is not sent again.
        return reply.rejected if isinstance(reply, CreateScoreBatchResults) else 0


class _Passing(InputError):
    """A failure that may clear up."""


def _moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


@contextmanager
def _explained() -> Iterator[None]:
    """Replaces the client's errors, which quote headers and addresses, with ours."""
    try:
        yield
    except ApiError as error:
        status = error.status_code or 0
        kind = _Passing if status in (408, 429) or status >= 500 else InputError
        advice = _ADVICE.get(401 if status == 403 else 404 if status < 400 else status, "")
        raise kind(f"Langfuse answered with HTTP {status}. {advice}".strip()) from None
    except (httpx.UnsupportedProtocol, httpx.InvalidURL):
        raise InputError("LANGFUSE_BASE_URL is not a URL that begins with https:// or http://.") from None
    except httpx.HTTPError as error:
        raise _Passing(f"Langfuse could not be reached ({type(error).__name__}).") from None
    except ValueError:
        raise InputError(f"The reply is not Langfuse's. {_ADVICE[404]}") from None
