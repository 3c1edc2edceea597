"""`evenhand comment`: one comment on a GitHub pull request or a GitLab merge request, kept up to date."""

import json
import os
import re
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

import httpx2
from pydantic import TypeAdapter

from evenhand.card.changes import Open, changes_since, open_in
from evenhand.card.markdown import render_summary
from evenhand.card.results import load
from evenhand.card.summary import summarise
from evenhand.errors import InputError
from evenhand.files import read_text, writing
from evenhand.records import digest
from evenhand.store.withdrawal import NO_VERDICT

_PAGE, _MAX_PAGES, _SECONDS = 100, 50, 30
# GitHub takes 65,536 characters.
_MAX_CHARACTERS, _MAX_REMEMBERED, _MAX_SENTENCE = 20_000, 50, 200
_OPEN = TypeAdapter(list[Open] | None)


class _Thread(NamedTuple):
    """The comments of one request, as its host's REST API names them."""

    api: str
    headers: dict[str, str]
    comments: str
    edit: tuple[str, str]
    """The method and the path, to which a comment's id is added."""
    is_ours: Callable[[dict[str, Any], dict[str, Any] | None], bool]
    """Is given a comment, and the token's user if it has one."""


def publish(run: Path, name: str, card_url: str | None) -> str:
    """Writes the job's summary and the comment. Returns a line on what it did."""
    mark = f"<!-- evenhand {digest(name)} "
    _add_to_job_summary(_comment(run, None, card_url)[0])
    if not (thread := _on_github() or _on_gitlab()):
        return "This job is not for a pull request or a merge request, so there is nothing to comment on."
    try:
        with httpx2.Client(base_url=thread.api, headers=thread.headers, timeout=_SECONDS) as client:
            user = found.json() if (found := client.get("/user")).is_success else None
            ours = (c for c in _comments(client, thread) if c["body"].startswith(mark) and thread.is_ours(c, user))
            earlier = next(ours, None)
            text, state = _comment(run, _remembered(earlier["body"]) if earlier else None, card_url)
            body = f"{mark}{b64encode(_OPEN.dump_json(state)).decode()} -->\n{text}"
            method, path = (
                (thread.edit[0], f"{thread.edit[1]}/{int(earlier['id'])}") if earlier else ("POST", thread.comments)
            )
            client.request(method, path, json={"body": body}).raise_for_status()
    except httpx2.HTTPStatusError as error:
        raise InputError(
            f"The comment was refused with status {error.response.status_code}. The token must be allowed to write "
            "comments, which that of a request from a fork is not."
        ) from None
    except (httpx2.HTTPError, httpx2.InvalidURL, ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(f"The comment could not be written: {type(error).__name__} from {thread.api}.") from None
    return "The comment is up to date." if earlier else "The comment is posted."


def _comment(run: Path, earlier: list[Open] | None, card_url: str | None) -> tuple[str, list[Open] | None]:
    """Returns the text, and the findings to remember. A run without a verdict replaces the last one's all the same."""
    try:
        report = load(run)
    except InputError:
        return NO_VERDICT, earlier
    summary = summarise(report)
    text = render_summary(report, summary, None if earlier is None else changes_since(earlier, report, summary))
    is_link = card_url and re.match("https?://", card_url)
    link = f"\n[The card, with every figure]({quote(card_url or '', safe=':/?=&%#')})\n" if is_link else ""
    remembered = [one._replace(sentence=one.sentence[:_MAX_SENTENCE]) for one in open_in(summary)[:_MAX_REMEMBERED]]
    return (
        text if len(text) < _MAX_CHARACTERS else text[:_MAX_CHARACTERS].rpartition("\n")[0] + "\n"
    ) + link, remembered


def _remembered(body: str) -> list[Open] | None:
    with suppress(ValueError, IndexError):
        return _OPEN.validate_json(b64decode(body.split(maxsplit=4)[3]))
    return None


def _add_to_job_summary(text: str) -> None:
    if path := os.environ.get("GITHUB_STEP_SUMMARY"):
        with writing(Path(path)), Path(path).open("a", encoding="utf-8", errors="replace") as file:
            file.write(text)


def _comments(client: httpx2.Client, thread: _Thread) -> Iterator[dict[str, Any]]:
    for page in count(1):
        comments = client.get(thread.comments, params={"per_page": _PAGE, "page": page}).raise_for_status().json()
        yield from comments
        if len(comments) < _PAGE or page == _MAX_PAGES:
            return


def _on_github() -> _Thread | None:
    if not (event := os.environ.get("GITHUB_EVENT_PATH")):
        return None
    try:
        number = int(json.loads(read_text(Path(event)))["pull_request"]["number"])
    except (ValueError, LookupError, TypeError):
        return None
    issues = f"/repos/{_setting('GITHUB_REPOSITORY')}/issues"
    return _Thread(
        api=_setting("GITHUB_API_URL"),
        headers={"Authorization": f"Bearer {_setting('GITHUB_TOKEN')}", "Accept": "application/vnd.github+json"},
        comments=f"{issues}/{number}/comments",
        edit=("PATCH", f"{issues}/comments"),
        # A workflow's own token has no user, and writes as a bot.
        is_ours=lambda comment, user: comment["user"]["id"] == user["id"] if user else comment["user"]["type"] == "Bot",
    )


def _on_gitlab() -> _Thread | None:
    if not (number := os.environ.get("CI_MERGE_REQUEST_IID")):
        return None
    notes = f"/projects/{_setting('CI_MERGE_REQUEST_PROJECT_ID')}/merge_requests/{number}/notes"
    return _Thread(
        api=_setting("CI_API_V4_URL"),
        headers={"PRIVATE-TOKEN": _setting("GITLAB_TOKEN")},
        comments=notes,
        edit=("PUT", notes),
        is_ours=lambda comment, user: bool(user and comment["author"]["id"] == user["id"]),
    )


def _setting(name: str) -> str:
    if not (value := os.environ.get(name, "").strip()):
        raise InputError(f"To comment on the request, set the environment variable {name}.")
    return value
