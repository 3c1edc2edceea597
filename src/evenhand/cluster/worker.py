"""What runs on a worker. It keeps each model and scorer between tasks, and writes nothing of the run to its disk."""

import asyncio
import os
import signal
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, wraps
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

import polars as pl

from evenhand.errors import InputError
from evenhand.files import hash_of_file
from evenhand.records import Item, Response, ScorerInfo, TargetInfo, digest
from evenhand.scorers import open_scorer
from evenhand.scorers.base import Columns, Scorer, apply_scorer
from evenhand.spec import Spec
from evenhand.store.versions import versions_in_use
from evenhand.targets import open_target
from evenhand.targets.base import Target

Identity = dict[str, str]
Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

# A model takes one batch at a time, and what a user's code opens, such as SQLite, may serve only the thread that did.
_thread = ThreadPoolExecutor(1)
_opened: dict[tuple[str, str], Target | Scorer] = {}


@dataclass(frozen=True)
class Part:
    """How to open a model or a scorer. Each task carries it, so that a worker may join at any time."""

    audit: str
    id: str
    """One model may be audited and a judge too, with other settings."""
    is_scorer: bool
    name: str
    spec: Spec
    working_folder: str


@cache
def installation() -> Identity:
    """Identifies this evenhand and its libraries. Two clones can have one version number, so the files count too."""
    root = Path(__file__).parents[1]
    files = sorted(path for path in root.rglob("*") if path.suffix in (".py", ".toml", ".npz"))
    return versions_in_use() | {"evenhand's files": digest([hash_of_file(path) for path in files])}


def identity_of(info: TargetInfo | ScorerInfo) -> Identity:
    if isinstance(info, ScorerInfo):
        return info.identity
    return {key: info.details.get(key, "") for key in ("device", "libraries")} | {"fingerprint": info.fingerprint}


def refuse_difference(what: str, first: Identity, second: Identity, places: tuple[str, str]) -> None:
    for key in {**first, **second}:
        if first.get(key) != second.get(key):
            raise InputError(
                f"{what} differs between {places[0]} and {places[1]}: in {key}, {first.get(key)!r:.60} against "
                f"{second.get(key)!r:.60}. Give every machine the same one, at the same path. If it is code that "
                "was imported before this audit, restart the process that holds it."
            )


def dask_setup(_: object) -> None:
    """Ignores Ctrl-C, which is for the driver. Dask calls this in the workers that we start."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)


async def off_the_loop(function: Callable[..., Any], *arguments: Any) -> Any:
    """Runs the function in a thread, since a worker whose event loop is held up is taken for dead."""
    return await asyncio.to_thread(function, *arguments)


def _on_the_one_thread(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    @wraps(function)
    def handed_over(*arguments: Arguments.args, **named: Arguments.kwargs) -> Result:
        return _thread.submit(function, *arguments, **named).result()

    return handed_over


@_on_the_one_thread
def describe_target(part: Part) -> TargetInfo:
    target: Target = _open(part)
    return target.info


@_on_the_one_thread
def describe_scorer(part: Part) -> tuple[ScorerInfo, tuple[str, ...], tuple[str, ...], int]:
    scorer: Scorer = _open(part)
    return scorer.info, scorer.reads, scorer.extra_columns, scorer.batch_size


@_on_the_one_thread
def respond(part: Part, expected: Identity, items: list[Item]) -> list[Response]:
    return [response for batch in _checked(part, expected).respond(items) for response in batch]


@_on_the_one_thread
def score(part: Part, expected: Identity, rows: pl.DataFrame) -> Columns:
    return apply_scorer(_checked(part, expected), rows).to_dict(as_series=False)


@_on_the_one_thread
def unload(part: Part) -> None:
    if isinstance(target := _opened.get((part.audit, part.id)), Target):
        target.unload()


@_on_the_one_thread
def drop_all() -> None:
    _keep_only(None)


def _keep_only(audit: str | None) -> None:
    for key in [key for key in _opened if key[0] != audit]:
        if isinstance(opened := _opened.pop(key), Target):
            opened.unload()


def _open(part: Part) -> Any:
    """Returns the part's target or scorer."""
    key = part.audit, part.id
    if key not in _opened:
        # A driver that was killed leaves its model behind.
        _keep_only(part.audit)
        # Relative paths then mean what they do to the driver, where the machines share that folder.
        with suppress(OSError):
            os.chdir(part.working_folder)
        _opened[key] = (open_scorer if part.is_scorer else open_target)(part.name, part.spec)
    return _opened[key]


def _checked(part: Part, expected: Identity) -> Any:
    opened = _open(part)
    found = installation() | identity_of(opened.info)
    refuse_difference(f"{part.name}, or evenhand,", expected, found, ("the audit", "a worker that joined it"))
    return opened
