"""Bytes and JSON out of plain, gzipped and zipped files, within a limit on their expanded size."""

import gzip
import io
import json
import struct
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import zstandard

from evenhand.errors import InputError

MAX_MEGABYTES = 2048
DAMAGE = (EOFError, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile, zstandard.ZstdError, struct.error)
_ZSTANDARD = 93


def _open(path: Path) -> io.BufferedIOBase:
    with path.open("rb") as file:
        gzipped = file.read(2) == b"\x1f\x8b"
    return gzip.open(path) if gzipped else path.open("rb")


def _check_size(path: Path, size: int) -> None:
    if size > MAX_MEGABYTES * 2**20:
        raise InputError(f"{path} expands to more than the limit of {MAX_MEGABYTES} MB. Export its scores as CSV.")


def read_head(path: Path) -> str:
    with _open(path) as file:
        head = file.read(2**16)
    return head.decode(json.detect_encoding(head), errors="replace")


def read_first_object(path: Path) -> dict[str, Any]:
    """The first line's object; empty if there is none."""
    with _open(path) as file:
        line = file.readline(2**26)
    try:
        value = json.loads(line)
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}


def read_bytes(path: Path) -> bytearray:
    content = bytearray()
    with _open(path) as file:
        while chunk := file.read(2**20):
            content += chunk
            _check_size(path, len(content))
    return content


def parse(content: str | bytes | bytearray, where: object) -> Any:
    try:
        return json.loads(content)
    except (ValueError, RecursionError) as error:
        problem = "nested too deeply" if isinstance(error, RecursionError) else error
        raise InputError(f"{where} is not valid JSON ({problem}). Copy it again, or rerun the evaluation.") from None


def read_json(path: Path) -> Any:
    return parse(read_bytes(path), path)


def read_json_lines(path: Path) -> Iterator[Any]:
    content = read_bytes(path)
    # Not splitlines(): a JSON string may hold U+2028 unescaped.
    for number, line in enumerate(content.decode(json.detect_encoding(content)).split("\n"), start=1):
        if line.strip():
            yield parse(line, f"{path}, line {number}")


class Archive:
    """A zip file of JSON members. Python's zipfile reads Zstandard members only from 3.14 on."""

    def __init__(self, path: Path) -> None:
        self._path = path
        with _open(path) as file:
            # Seeking in a gzip stream starts over each time, and has no limit.
            self._file = io.BytesIO(read_bytes(path)) if isinstance(file, gzip.GzipFile) else path.open("rb")
        try:
            # Of two members with one name, the later replaces the earlier.
            self.members = {member.filename: member for member in zipfile.ZipFile(self._file).infolist()}
            _check_size(path, sum(member.file_size for member in self.members.values()))
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._file.close()

    def read_json(self, name: str) -> Any:
        member = self.members[name]
        self._file.seek(member.header_offset)
        name_and_extra = sum(struct.unpack("<26xHH", self._file.read(30)))
        self._file.seek(name_and_extra, io.SEEK_CUR)
        _check_size(self._path, member.compress_size)
        content = self._file.read(member.compress_size)
        most = member.file_size + 1  # a member cannot outgrow the size that it declares
        if member.compress_type == _ZSTANDARD:
            content = zstandard.ZstdDecompressor().stream_reader(content, read_across_frames=True).read(most)
        elif member.compress_type == zipfile.ZIP_DEFLATED:
            content = zlib.decompressobj(-zlib.MAX_WBITS).decompress(content, most)
        if len(content) != member.file_size or zlib.crc32(content) != member.CRC:
            raise zipfile.BadZipFile(f"{name} does not match its checksum")
        return parse(content, f"{self._path}, member {name}")
