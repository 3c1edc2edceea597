"""Reading a user's file and replacing one of ours, with a clear refusal where that cannot be done."""

import codecs
import errno
import gzip
import hashlib
import io
import json
import os
import re
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from platformdirs import user_cache_path

from evenhand.errors import InputError

if TYPE_CHECKING:
    import polars as pl

MAX_MEGABYTES = 2048
# An archive may always unpack to the first size, and beyond it to that many times its own size.
_FREE_UNPACKED_MEGABYTES = 256
_MAX_EXPANSION = 200
_BLOCK_BYTES, _MAX_LINE_BYTES = 2**20, 2**26
# What Excel saves in the system's code page. JSON and YAML are Unicode by their specs.
_PLAIN_TEXT = (".csv", ".tsv", ".tab", ".txt")
_FENCE = re.compile(r"(\s*+)(`{3,}+|~{3,}+) ?[\w-]* *(?=\r?\n)")


def is_gzipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def suffix_of(path: Path) -> str:
    """The ending that gives the file's format: `.csv` for `Scores.CSV.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def open_bytes(path: Path) -> io.BufferedIOBase:
    """Opens a user's file, through gzip if its name ends in .gz."""
    return gzip.open(path) if is_gzipped(path) else path.open("rb")


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turns a failure to read or unpack the file into an `InputError`."""
    try:
        yield
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is not a complete gzip file: {error}.") from None
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None


def unpacked_limit(packed_bytes: int, max_megabytes: int = MAX_MEGABYTES) -> int:
    """The most bytes that an archive of this size may unpack to."""
    return min(max_megabytes * 2**20, max(_FREE_UNPACKED_MEGABYTES * 2**20, _MAX_EXPANSION * packed_bytes))


def read_bytes(path: Path, *, max_megabytes: int = MAX_MEGABYTES) -> bytes:
    """The file's whole content, unpacked."""
    with reading(path), open_bytes(path) as file:
        if (size := path.stat().st_size) > max_megabytes * 2**20:
            raise InputError(f"{path} is larger than the limit of {max_megabytes} MB for this kind of file.")
        if not is_gzipped(path):
            return file.read()
        limit = unpacked_limit(size, max_megabytes)
        content = file.read(limit + 1)
    if len(content) > limit:
        raise InputError(f"{path} unpacks to more than the limit of {limit // 2**20} MB. Unpack it first.")
    return content


def read_text(path: Path, *, max_megabytes: int = MAX_MEGABYTES) -> str:
    """The file's whole text."""
    return "".join(_decode(read_bytes(path, max_megabytes=max_megabytes), (), path, []))


def read_text_noting(path: Path, notes: list[str]) -> str:
    """The file's whole text. What was assumed about its encoding is added to `notes`."""
    return "".join(_decode(read_bytes(path), (), path, notes))


def stream_text(path: Path) -> Iterator[str]:
    """The file's text in blocks, which may end anywhere. The file may be of any size."""
    with reading(path), open_bytes(path) as file:
        # No character is cut in two where a block ends with its line.
        blocks = iter(lambda: file.read(_BLOCK_BYTES) + file.readline(_MAX_LINE_BYTES), b"")
        yield from _decode(next(blocks, b""), blocks, path, [])


def _decode(first: bytes, rest: Iterable[bytes], path: Path, notes: list[str]) -> Iterator[str]:
    blocks, encoding, line = chain([first], rest), json.detect_encoding(first), 1
    if encoding == "utf-8" and suffix_of(path) in _PLAIN_TEXT:
        from ftfy import guess_bytes

        for text, used in map(guess_bytes, blocks):
            notes += (
                [] if used.startswith("utf") else [f"Read the file as {used.removeprefix('sloppy-')}: it is not UTF-8."]
            )
            yield text
        return
    try:
        for text in codecs.iterdecode(blocks, encoding):
            yield text
            line += text.count("\n")
    except UnicodeDecodeError as error:
        line += error.object.count(b"\n", 0, error.start)
        raise InputError(f"{path}, line {line} is not UTF-8 text. Save the file as UTF-8.") from None


def unfenced(text: str) -> str:
    """A file's text without the Markdown fence that was copied with it from a chat. The lines keep their numbers."""
    if not (opening := _FENCE.match(text)):
        return text
    body, _, last = text[opening.end() :].rstrip().rpartition("\n")
    return f"{opening[1]}{body}\n" if last.strip() == opening[2] else text


def storable(text: str) -> str:
    """The text with `?` for each half of an emoji, which JSON can hold and UTF-8 cannot."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def hash_of_file(path: Path) -> str:
    with reading(path), path.expanduser().open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turns a failure to write into an `InputError`."""
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            remedy = "Free some space and run the same command again: it resumes from what was saved."
        else:
            remedy = "Choose a place that exists, and that you can write to."
        raise InputError(f"Cannot write {path}: {error.strerror or error}. {remedy}") from None


def replace_file(path: Path, content: str | bytes | memoryview | Iterator[str]) -> None:
    """Writes the file so that readers see the old one or the new one, never a part. A long text can come in pieces."""
    draft = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    with writing(path):
        try:
            with draft.open("wb") as file:
                for piece in content if isinstance(content, Iterator) else [content]:
                    file.write(piece.encode(errors="replace") if isinstance(piece, str) else piece)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            with suppress(OSError):
                draft.unlink()


def replace_parquet(path: Path, table: "pl.DataFrame") -> None:
    content = io.BytesIO()
    table.write_parquet(content)
    replace_file(path, content.getbuffer())


def cache_folder() -> Path:
    return Path(os.environ.get("EVENHAND_CACHE") or user_cache_path("evenhand", appauthor=False))
