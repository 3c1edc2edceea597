"""Inspect's logs, as .eval archives or as JSON: one row a sample and epoch."""

import io
import zlib
from collections import Counter
from collections.abc import Iterable
from copy import copy
from pathlib import Path
from typing import Any
from zipfile import ZIP_STORED, BadZipFile, ZipFile, ZipInfo

import zstandard

from evenhand.errors import InputError, first_line
from evenhand.files import MAX_MEGABYTES, read_bytes
from evenhand.inputs.json_lines import parse_document, read_document
from evenhand.inputs.tools.table import Item, ToolResults, tabulate

_ZIP_ZSTANDARD = 93
# As in inspect_ai.scorer.value_to_float: the letters match in case, the words in any case.
_GRADES = {"C": 1.0, "P": 0.5, "I": 0.0, "N": 0.0}
_WORDS = {"yes": 1.0, "true": 1.0, "no": 0.0, "false": 0.0}


def read_archive(path: Path) -> ToolResults:
    try:
        archive = ZipFile(io.BytesIO(read_bytes(path)))
        # Of two members with one name, the later replaces the earlier.
        members = {member.filename: member for member in archive.infolist()}
        if sum(member.file_size for member in members.values()) > MAX_MEGABYTES * 2**20:
            raise InputError(f"{path} expands to more than the limit of {MAX_MEGABYTES} MB. Export its scores as CSV.")
        header = next((name for name in ("header.json", "_journal/start.json") if name in members), None)
        if header is None:
            raise InputError(f"{path} is a zip file, but not an Inspect log. Give a file from Inspect's log folder.")
        names = [header, *(name for name in members if name.startswith("samples/") and name.endswith(".json"))]
        documents = (parse_document(unzip(archive, members[name]), f"{path}, member {name}") for name in names)
        return _tabulate(path, next(documents), documents)
    except (BadZipFile, EOFError, OSError, zlib.error, zstandard.ZstdError) as error:
        raise InputError(f"{path} is damaged or cut short ({first_line(error)}). Copy it again.") from None


def unzip(archive: ZipFile, member: ZipInfo) -> bytes:
    """A member's content. Inspect splits a large one into several Zstandard frames, which no zipfile reads."""
    most = member.file_size + 1  # a member cannot outgrow the size that it declares
    if member.compress_type != _ZIP_ZSTANDARD:
        return archive.open(member).read(most)
    packed: Any = copy(member)
    packed.compress_type, packed.file_size, packed.CRC = ZIP_STORED, member.compress_size, None
    content = zstandard.ZstdDecompressor().stream_reader(archive.read(packed), read_across_frames=True).read(most)
    if zlib.crc32(content) != member.CRC or len(content) != member.file_size:
        raise BadZipFile(f"{member.filename} does not match its checksum")
    return content


def read_json_log(path: Path) -> ToolResults:
    log = read_document(path)
    return _tabulate(path, log, log.get("samples") or [])


def _tabulate(path: Path, header: dict[str, Any], samples: Iterable[dict[str, Any]]) -> ToolResults:
    notes = []
    if (status := header.get("status", "started")) != "success":
        notes.append(f"This Inspect run did not finish (its status is '{status}'), so samples may be missing.")
    if reducers := [name for name in header["eval"].get("config", {}).get("epochs_reducer") or [] if name != "mean"]:
        notes.append(f"Inspect combined the epochs by {', '.join(reducers)}. A mean of these rows is another figure.")
    # Samples are stored as they finish; a fixed order keeps seeded results the same from run to run.
    items = sorted(map(_item, samples), key=lambda item: (item.id, item.repeats["epoch"]))
    if len(set(Counter(item.id for item in items if item.error is None).values())) > 1:
        notes.append("Some samples have fewer scored epochs. Inspect averages each sample first, so its means differ.")
    return tabulate(path, items, notes)


def _item(sample: dict[str, Any]) -> Item:
    attachments = sample.get("attachments") or {}
    prompt, output, error = sample["input"], sample.get("output") or {}, sample.get("error")
    if isinstance(prompt, list):
        prompt = next((message["content"] for message in reversed(prompt) if message["role"] == "user"), None)
    choices = output.get("choices")
    text = output.get("completion") or (choices[0]["message"]["content"] if choices else None)
    return Item(
        id=str(sample["id"]),
        repeats={"epoch": sample["epoch"]},
        prompt=_plain(prompt, attachments),
        text=_plain(text, attachments),
        scores={scorer: _number(score.get("value")) for scorer, score in (sample.get("scores") or {}).items()},
        fields={"target": sample.get("target") or None, "metadata": sample.get("metadata")},
        error=error.get("message", "") if error else None,
    )


def _plain(content: Any, attachments: dict[str, str]) -> str | None:
    """A message's visible text, without its images and reasoning."""
    if content is None:
        return None
    parts = [content] if isinstance(content, str) else [part["text"] for part in content if part["type"] == "text"]
    prefix = "attachment://"
    return "\n".join(attachments.get(part[len(prefix) :], part) if part.startswith(prefix) else part for part in parts)


def _number(value: Any) -> Any:
    """A score as a number. What Inspect cannot read, and takes for 0, is passed on to become null with a note."""
    if isinstance(value, dict):
        return {name: _number(inner) for name, inner in value.items()}
    if not isinstance(value, str):
        return value
    try:
        return float(value)
    except ValueError:
        return _GRADES.get(value, _WORDS.get(value.lower(), value))
