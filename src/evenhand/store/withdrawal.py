"""Takes an earlier verdict out of a command's folder at its start, so that no failure can leave it there."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import wraps
from inspect import signature
from os import PathLike
from pathlib import Path
from typing import ParamSpec, TypeVar

from filelock import FileLock

from evenhand.errors import InputError
from evenhand.files import replace_file, writing
from evenhand.records import Report
from evenhand.registry import FOLDERS
from evenhand.store.folder import LOCK, REPORT, RESULTS, SUMMARY

INPUTS = ("model", "baseline", "source", "data", "run", "explain", "reference")
"""The arguments that can name a folder which the command reads."""
_UNFINISHED, _EARLIER = "unfinished", ".earlier"
# A comment on a pull request is replaced only if there is a summary to replace it with.
NO_VERDICT = "## evenhand: NO VERDICT\n\nThe last command into this folder has not finished. See its output.\n"
_NOT_OURS = (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError)
_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


def withdraws_verdict(job: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Makes a job's public function withdraw the verdict in its `out` first, so that a call which fails leaves none."""

    @wraps(job)
    def run(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
        given = dict(zip(signature(job).parameters, args, strict=False)) | kwargs
        out = None if given.get("dry_run") else given.get("out")
        with verdict_withdrawn(job.__name__, out, map(given.get, INPUTS)):
            return job(*args, **kwargs)

    return run


@contextmanager
def verdict_withdrawn(job: str, out: object, inputs: Iterable[object] = ()) -> Iterator[None]:
    """Sets aside the results in `out`, which are replaced only once the command `job` has written its own.

    It leaves alone a folder that holds no work of that command, that is among the `inputs`, or that is locked.
    """
    folder, read = _resolved(out), [path for path in map(_resolved, inputs) if path]
    if not (folder and _would_replace(job, folder, read) and _set_aside(folder)):
        yield
        return
    try:
        yield
    finally:
        with suppress(OSError):
            if (folder / REPORT).is_file():
                for name in (*(name + _EARLIER for name in RESULTS), _UNFINISHED):
                    (folder / name).unlink(missing_ok=True)


def refuse_unfinished(folder: Path) -> None:
    """What the folder stores may be an earlier run's, whose verdict must not pass for that of the last command."""
    folder = folder.expanduser()
    if (folder / _UNFINISHED).is_file() and not (folder / REPORT).exists():
        raise InputError(
            f"The last command into {folder} has not finished, so the folder has no verdict. Run that command again. "
            f"To work from what the folder holds, which may be an earlier run, delete {folder / _UNFINISHED}."
        )


def _would_replace(job: str, folder: Path, inputs: Sequence[Path]) -> bool:
    if any(path in (folder, *(folder / name for name in RESULTS)) for path in inputs):
        return False
    held = _job_in(folder)
    if (job, held) == ("compare", "slices"):
        # A comparison of two tables is stored as a table with its baseline.
        return (folder / "baseline-rows.parquet").exists() and not any(_job_in(path) == "audit" for path in inputs)
    return held == job or (job, held) == ("audit", "replay")


def _set_aside(folder: Path) -> bool:
    lock = FileLock(folder / LOCK, blocking=False)
    try:
        lock.acquire()
    except OSError:
        # It is in use, or cannot be written. The command says so when it comes to claim it.
        return False
    try:
        # Renaming works on a full disk too.
        with writing(folder):
            for path in (folder / name for name in RESULTS):
                if path.is_file() and not (path.name == SUMMARY and path.read_bytes() == NO_VERDICT.encode()):
                    path.replace(path.with_name(path.name + _EARLIER))
            (folder / _UNFINISHED).touch()
        replace_file(folder / SUMMARY, NO_VERDICT)
    finally:
        lock.release()
    return True


def _job_in(folder: Path) -> str | None:
    """The command whose work the folder holds. Where the manifest is damaged, the report tells."""
    for name, kind in FOLDERS.items():
        with suppress(*_NOT_OURS):
            manifest = json.loads((folder / name).read_bytes())
            if manifest["format"].startswith("evenhand "):
                if manifest.get("is_comparison") or manifest.get("is_replay"):
                    return "compare" if manifest.get("is_comparison") else "replay"
                return str(manifest.get("settings", {}).get("job", kind.command))
    with suppress(*_NOT_OURS):
        if any((folder / name).is_file() for name in FOLDERS):
            protocol = json.loads((folder / REPORT).read_bytes())["protocol"]
            return str(protocol.get("made_by") or protocol["job"]) if protocol["evenhand"] else None
    return None


def _resolved(value: object) -> Path | None:
    value = value.folder if isinstance(value, Report) else value
    if isinstance(value, str | PathLike) and value != "":
        with suppress(OSError, ValueError, RuntimeError):
            return Path(value).expanduser().resolve()
    return None
