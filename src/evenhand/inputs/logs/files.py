"""A log and the files that it is rotated into, or a folder of exports. Each row is read once.

A file is known by its first rows, so it may be renamed, copied, truncated or gzipped, also while nothing runs.
"""

import hashlib
import os
import re
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from io import BufferedIOBase
from itertools import islice
from pathlib import Path
from time import time
from typing import Any

from evenhand.errors import InputError, first_line
from evenhand.files import open_bytes, storable, suffix_of
from evenhand.inputs.logs import BATCH_RECORDS, Batch, Entry
from evenhand.inputs.logs.rows import SUFFIXES, TABLES, HalfWritten, Row, Rows, rows_of
from evenhand.spec.monitor import Monitor

_HEAD_ROWS = 20
_BATCH_BYTES = 16 * 2**20
_SECONDS_TO_SETTLE = 3
# Beside Langfuse's observations, and the marks of evenhand's own folders.
_OTHER_FOLDERS, _OUR_FILES = ("scores", "traces", "manifests"), ("monitor.json", "card.html")


@dataclass
class _Bookmark:
    key: str
    heads: list[str] = field(default_factory=list)
    last: str = ""
    """A hash of the last row that was read, which is at `start`."""
    start: int = 0
    number: int = 1
    is_skipped: bool = False
    name: str = ""

    def move_past(self, rows: Sequence[Row], prefix: str) -> Batch:
        """Moves to the last of the rows, and returns them as a batch. `prefix` stands before each row's number."""
        self.last, self.start, self.number = _hash(rows[-1]), rows[-1].start, rows[-1].number
        entries = [Entry(f"{prefix} {row.number}", row.record, row.is_too_long) for row in rows]
        return Batch(entries, {self.key: asdict(self)})


class LogFiles:
    def __init__(self, path: Path, settings: Monitor, bookmarks: Mapping[str, Any], *, follows: bool) -> None:
        self._path, self._settings, self._follows = path.expanduser(), settings, follows
        self.troubles, self.notes = list[str](), list[str]()
        self.is_in_order, self.seconds_between_reads = not self._path.is_dir(), 0.5
        self._known: dict[str, list[_Bookmark]] = {}
        self._count = 0
        for key, stored in bookmarks.items():
            if key.startswith("file "):
                self._remember(_Bookmark(**stored))
        self._is_first_read = not self._count
        self._unchanged: dict[Path, tuple[int, ...]] = {}
        self._held: BufferedIOBase | None = None

    def read(self) -> Iterator[Batch]:
        self.troubles, self.notes = [], []
        if self._path.is_dir():
            for path in self._exports():
                yield from self._read_if_changed(path)
            return
        # A file that was moved away or deleted can still be read to its end.
        if self._held and not _is_at(self._held, self._path):
            yield from self._read_open(self._path, self._held)
        rotated, marks = self._rotated(), {}
        if self._is_first_read:
            self._is_first_read, marks = False, self._skip([path for path in rotated if rotated[path]])
        else:
            for path in rotated:
                yield from self._read_if_changed(path, only_if_known=not rotated[path])
        for batch in self._read_if_changed(self._path):
            yield batch._replace(bookmarks=marks | batch.bookmarks)
        yield Batch([], marks)

    def _exports(self) -> Iterator[Path]:
        for folder, folders, names in os.walk(self._path):
            if not set(_OUR_FILES).isdisjoint(names):
                folders.clear()
                continue
            folders[:] = sorted(name for name in folders if name not in _OTHER_FOLDERS and name[0] != ".")
            for name in sorted(names):
                if name[0] not in ".~_" and suffix_of(Path(re.sub(r"[.-][\d-]+(?=(\.gz)?$)", "", name))) in SUFFIXES:
                    yield Path(folder, name)

    def _rotated(self) -> dict[Path, bool]:
        """The log's namesakes, oldest first, and whether each has a name that rotation gives."""
        name, (stem, _, rest) = self._path.name, self._path.name.partition(".")
        whole, stem, rest = map(re.escape, (name, stem, rest))
        by_rotation = re.compile(
            rf"(?:{whole}[._-]\d[\dT._-]*|{stem}(?:\.\d+|[._-]\d{{4}}-?\d\d[\dT._-]*)\.{rest})(?:\.gz)?"
        )
        times = {}
        with suppress(OSError):
            for path in self._path.parent.iterdir():
                if path.name != name and re.match(rf"{whole}\W|{stem}\W.*\.{rest}", path.name) and path.is_file():
                    times[path] = path.stat().st_mtime_ns
        return {path: bool(by_rotation.fullmatch(path.name)) for path in sorted(times, key=times.__getitem__)}

    def _skip(self, paths: Sequence[Path]) -> dict[str, Any]:
        """Marks as skipped what was rotated before the first read: it is no part of the file that was named."""
        marks, live = {}, self._heads_at(self._path) if paths else []
        for heads in filter(None, map(self._heads_at, paths)):
            if not (live and _agree(heads, live)):
                mark = self._remember(_Bookmark(f"file {self._count}", heads, is_skipped=True))
                marks[mark.key] = asdict(mark)
        return marks

    def _heads_at(self, path: Path) -> list[str]:
        with suppress(OSError, EOFError, zlib.error, InputError), open_bytes(path) as file:
            return _heads(self._rows(path, file))
        return []

    def _rows(self, path: Path, file: BufferedIOBase) -> Rows:
        named = self._settings
        return rows_of(path, file, [*filter(None, (named.time, named.text)), *named.by, *named.scores], [*named.scores])

    def _read_if_changed(self, path: Path, *, only_if_known: bool = False) -> Iterator[Batch]:
        try:
            found = path.stat()
            state = (found.st_ino, found.st_size, found.st_mtime_ns)
            # A table's last row does not show whether it is whole.
            is_settling = (
                self._follows and suffix_of(path) in TABLES and 0 <= time() - found.st_mtime < _SECONDS_TO_SETTLE
            )
            if self._unchanged.get(path) == state or is_settling or not found.st_size:
                return
            file = open_bytes(path)
        except OSError as error:
            # In the midst of a rotation, the file is gone for a moment.
            if not isinstance(error, FileNotFoundError):
                self.troubles.append(f"Cannot read {path}: {error.strerror}.")
            return
        troubles = len(self.troubles)
        try:
            yield from self._read_open(path, file, only_if_known=only_if_known)
        finally:
            done: BufferedIOBase | None = file
            if self._follows and path == self._path and os.name == "posix" and suffix_of(path) not in TABLES:
                self._held, done = file, self._held
            if done:
                done.close()
        if only_if_known:
            del self.troubles[troubles:]
        if len(self.troubles) == troubles:
            self._unchanged[path] = state

    def _read_open(self, path: Path, file: BufferedIOBase, *, only_if_known: bool = False) -> Iterator[Batch]:
        waiting, size, mark = list[Row](), 0, None
        name = str(path.relative_to(self._path)) if self._path.is_dir() else path.name
        try:
            rows = self._rows(path, file)
            if not (heads := _heads(rows)):
                next(rows.read_from(0, 1), None)
                return
            mark = next((known for known in self._known.get(heads[0], ()) if _agree(known.heads, heads)), None)
            if mark.is_skipped if mark else only_if_known:
                return
            if mark and self._path.is_dir() and mark.name != name and (self._path / mark.name).is_file():
                note = f"{name} begins as {mark.name} does, so only rows beyond that file's are read."
                self.notes.append(storable(note))
            mark = mark or self._remember(_Bookmark(f"file {self._count}", heads, name=name))
            mark.heads = max(mark.heads, heads, key=len)
            self.notes += [storable(f"{name}: {note}") for note in rows.notes]
            prefix = f"{storable(name)}, {rows.unit}"
            for row in self._after(mark, rows, path):
                waiting.append(row)
                if len(waiting) >= BATCH_RECORDS or (size := size + len(row.content)) > _BATCH_BYTES:
                    yield mark.move_past(waiting, prefix)
                    waiting, size = [], 0
        except HalfWritten:
            self.notes.append(f"The last line of {storable(name)} is half written. It will be read once it is whole.")
        except (OSError, EOFError, zlib.error) as error:
            self.troubles.append(f"Cannot read {path}: {first_line(error)}.")
        except InputError as error:
            self.troubles.append(str(error))
        if waiting and mark:
            yield mark.move_past(waiting, prefix)

    def _after(self, mark: _Bookmark, rows: Rows, path: Path) -> Iterator[Row]:
        rest = rows.read_from(mark.start, mark.number)
        # Where there is no such row, this is an earlier copy of a file that has been read.
        if not mark.last or (last := next(rest, None)) is None or _hash(last) == mark.last:
            return rest
        if self._settings.id:
            return rows.read_from(0, 1)
        raise InputError(
            f"{path} was changed within the part that has been read, so its new rows cannot be told from the old. "
            "Start afresh with another --out. With --id, a record that comes again is counted once."
        )

    def _remember(self, mark: _Bookmark) -> _Bookmark:
        self._known.setdefault(mark.heads[0], []).append(mark)
        self._count += 1
        return mark


def _hash(row: Row) -> str:
    return hashlib.blake2b(row.content, digest_size=8).hexdigest()


def _heads(rows: Rows) -> list[str]:
    heads = []
    with suppress(HalfWritten):
        for row in islice(rows.read_from(0, 1), _HEAD_ROWS):
            heads.append(_hash(row))
    return heads


def _agree(first: Sequence[str], second: Sequence[str]) -> bool:
    return all(one == other for one, other in zip(first, second, strict=False))


def _is_at(file: BufferedIOBase, path: Path) -> bool:
    try:
        return os.path.samestat(os.fstat(file.fileno()), path.stat())
    except OSError:
        return False
