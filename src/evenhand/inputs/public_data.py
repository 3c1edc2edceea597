"""Public data sets: pinned, checked and cached, or read from the mirror that EVENHAND_DATA_MIRROR names."""

import hashlib
import os
import tomllib
from contextlib import suppress
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

import httpx2
from rich import progress as bars
from rich.console import Console
from tenacity import retry, retry_if_exception, stop_after_attempt, wait_exponential

from evenhand.errors import InputError, first_line
from evenhand.files import cache_folder, reading, replace_file, writing
from evenhand.records import digest

MIRROR_VARIABLE = "EVENHAND_DATA_MIRROR"
_TIMEOUT = httpx2.Timeout(60, connect=10)
_FILL_A_MIRROR = "run `evenhand download {} --out DIR` where there is a network, and copy that folder here"


class Pin(NamedTuple):
    url: str
    sha256: str
    size: int

    def matches(self, content: bytes) -> bool:
        return hashlib.sha256(content).hexdigest() == self.sha256


class NotInMirrorError(InputError):
    def __init__(self, name: str, mirror: Path, suite: str) -> None:
        super().__init__(
            f"{name} is not in the data mirror {mirror}. Either {_FILL_A_MIRROR.format(suite)}, "
            f"or unset {MIRROR_VARIABLE} to let evenhand download it."
        )
        self.name = name


@cache
def pins() -> dict[str, Pin]:
    listed = tomllib.loads(files("evenhand.inputs").joinpath("public_data.toml").read_text(encoding="utf-8"))
    return {name: Pin(**fields) for name, fields in listed.items()}


def hash_of_set(name: str) -> str:
    return digest({file: pin.sha256 for file, pin in pins().items() if file.partition("/")[0] == name})


def mirror_folder() -> Path | None:
    return Path(folder).expanduser() if (folder := os.environ.get(MIRROR_VARIABLE, "").strip()) else None


def data_folder() -> Path:
    return mirror_folder() or cache_folder() / "data"


def read_public(name: str, suite: str) -> str:
    """The text of a pinned file. With a mirror, the network is never used."""
    if (mirror := mirror_folder()) is None:
        return keep_copy(name, data_folder(), suite).decode("utf-8-sig")
    content = _content(mirror / name)
    if content is None:
        raise NotInMirrorError(name, mirror, suite)
    if not pins()[name].matches(content):
        raise InputError(
            f"{mirror / name} is damaged or was changed: its sha256 is not {pins()[name].sha256}. "
            f"To replace it, {_FILL_A_MIRROR.format(suite)}."
        )
    return content.decode("utf-8-sig")


def keep_copy(name: str, folder: Path, suite: str) -> bytes:
    """The file from `folder`. If it is missing or damaged there, it is first copied from the mirror, or downloaded."""
    pin, path = pins()[name], folder / name
    if (content := _content(path)) is not None and pin.matches(content):
        return content
    with writing(path.parent):
        path.parent.mkdir(parents=True, exist_ok=True)
    try:
        mirrored = (mirror := mirror_folder()) and _content(mirror / name)
        content = mirrored if mirrored and pin.matches(mirrored) else _download(name, pin)
    except httpx2.HTTPError as error:
        cause = f"{first_line(error)}. Check the network"
        if isinstance(error, httpx2.HTTPStatusError):
            cause = f"HTTP {error.response.status_code}. Try again later"
        raise InputError(
            f"Cannot download {name} from {pin.url}: {cause}, or {_FILL_A_MIRROR.format(suite)} and name it in "
            f"{MIRROR_VARIABLE}."
        ) from None
    if not pin.matches(content):
        raise InputError(
            f"What {pin.url} gave for {name} does not have the pinned sha256, and was not kept. A proxy may have "
            f"changed it: {_FILL_A_MIRROR.format(suite)} and name it in {MIRROR_VARIABLE}."
        )
    replace_file(path, content)
    return content


def _content(path: Path) -> bytes | None:
    with reading(path), suppress(FileNotFoundError, NotADirectoryError):
        return path.read_bytes()
    return None


def _may_pass(error: BaseException) -> bool:
    if isinstance(error, httpx2.HTTPStatusError):
        return error.response.is_server_error or error.response.status_code == httpx2.codes.TOO_MANY_REQUESTS
    return isinstance(error, httpx2.ReadError | httpx2.ReadTimeout | httpx2.RemoteProtocolError)


@retry(retry=retry_if_exception(_may_pass), stop=stop_after_attempt(3), wait=wait_exponential(0.5), reraise=True)
def _download(name: str, pin: Pin) -> bytes:
    console, content = Console(stderr=True), bytearray()
    columns = (bars.TextColumn(name, markup=False), bars.BarColumn(), bars.DownloadColumn())
    with (
        bars.Progress(*columns, console=console, disable=not console.is_terminal) as bar,
        httpx2.stream("GET", pin.url, follow_redirects=True, timeout=_TIMEOUT) as reply,
    ):
        task = bar.add_task(name, total=pin.size)
        for chunk in reply.raise_for_status().iter_bytes():
            content += chunk
            bar.advance(task, len(chunk))
            if len(content) > pin.size:
                break
    return bytes(content)
