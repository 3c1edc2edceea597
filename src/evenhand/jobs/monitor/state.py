"""A monitor's state in SQLite, and every query on it."""

import io
import json
import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from functools import cached_property
from math import inf
from pathlib import Path
from typing import Any, Literal

import numpy as np
import polars as pl
from pydantic import ValidationError

from evenhand.errors import InputError
from evenhand.jobs.monitor.segments import Segments
from evenhand.jobs.monitor.state_models import DAY, HOUR, Alert, MonitorManifest, Summary, Sums
from evenhand.records import Metric
from evenhand.stats.moments import Floats

PART_SUMS = ("total", "scored", "failed")
TALLY_SUMS = ("clusters", "scored", "failed", "total", "squares")
Mode = Literal["read", "write", "create"]

_CONVERSATIONS_KEPT, _MAX_FLAGGED_KEPT = 30 * DAY, 200
_HASHES_FILED_AT_ONCE = 200_000
# A list is passed as JSON, which has no limit on its length.
_LIST = "(SELECT value FROM json_each(?))"
# A part is what one conversation has in one cell. A tally has a slice's sums over the conversations begun in an hour.
# A conversation goes by the number of its first record, negative if it has no id, and `draw` is the hash of that id.
_TABLES = """
CREATE TABLE IF NOT EXISTS kept (key TEXT PRIMARY KEY, value);
CREATE TABLE IF NOT EXISTS bookmarks (key TEXT PRIMARY KEY, value TEXT);
CREATE TABLE IF NOT EXISTS ids (key INTEGER PRIMARY KEY, number INTEGER);
CREATE TABLE IF NOT EXISTS new_ids (key INTEGER, number INTEGER);
CREATE TABLE IF NOT EXISTS conversations (key INTEGER PRIMARY KEY, number INTEGER);
CREATE TABLE IF NOT EXISTS new_conversations (key INTEGER, number INTEGER);
CREATE TABLE IF NOT EXISTS parts (
    conversation INTEGER, cell INTEGER, draw INTEGER, first REAL, last REAL, touched REAL, is_tested INTEGER,
    rows INTEGER, {part_sums}, PRIMARY KEY (conversation, cell)
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS waiting ON parts (first, draw, last, touched) WHERE NOT is_tested;
CREATE INDEX IF NOT EXISTS tested ON parts (last) WHERE is_tested;
CREATE TABLE IF NOT EXISTS tallies (
    hour INTEGER, slice INTEGER, conversations INTEGER, rows INTEGER, {tally_sums}, PRIMARY KEY (hour, slice)
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS of_everyone ON tallies (hour) WHERE slice = 0;
CREATE TABLE IF NOT EXISTS daily_tallies (
    hour INTEGER, slice INTEGER, conversations INTEGER, rows INTEGER, {tally_sums}, PRIMARY KEY (hour, slice)
) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS traffic (cell INTEGER, hour INTEGER, rows INTEGER, PRIMARY KEY (cell, hour)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS flagged (
    metric TEXT, cell INTEGER, time REAL, conversation INTEGER, value REAL, place TEXT, prompt TEXT, answer TEXT
);
CREATE INDEX IF NOT EXISTS flagged_by_time ON flagged (metric, cell, time);
CREATE TABLE IF NOT EXISTS alerts (
    number INTEGER PRIMARY KEY, alert TEXT, to_show INTEGER, to_file INTEGER, to_post INTEGER
);
CREATE TABLE IF NOT EXISTS unsent_scores (
    number INTEGER PRIMARY KEY, id TEXT, time REAL, metric TEXT, value REAL, environment TEXT
);
"""


@contextmanager
def open_state(path: Path, manifest: MonitorManifest, mode: Mode = "read") -> Iterator["State"]:
    """Opens the state, and turns SQLite's errors into advice. A reader gets one snapshot, also of a live monitor."""
    try:
        if mode != "create" and not path.is_file():
            raise sqlite3.DatabaseError("it is missing")
        with closing(sqlite3.connect(path, isolation_level=None, timeout=30)) as database:
            yield State(database, manifest, mode)
    except (sqlite3.ProgrammingError, sqlite3.IntegrityError):
        raise
    except sqlite3.DatabaseError as error:
        code = getattr(error, "sqlite_errorname", "")
        if code.startswith(("SQLITE_FULL", "SQLITE_IOERR")):
            raise InputError(f"Cannot use {path} ({error}). Free some space and run the same command again.") from None
        if code.startswith(("SQLITE_BUSY", "SQLITE_LOCKED", "SQLITE_READONLY", "SQLITE_CANTOPEN", "SQLITE_PERM")):
            raise InputError(f"Cannot use {path} ({error}). Check who may write to it, and what has it open.") from None
        problem = f"{path} is damaged ({error}). Restore it, or run the monitor again with --fresh."
        if (card := path.with_name("card.html.earlier")).is_file():
            problem += f" Until then, the last card is kept as {card}."
        raise InputError(problem) from None


def columns_of(sums: Sequence[str], metrics: int) -> list[str]:
    """The columns for each metric's sums. They are numbered, so that no name of the user's reaches a query."""
    return [f"{name}{number}" for number in range(metrics) for name in sums]


class _Hashes:
    """A table of hashes, each with a number.

    Filed as it came, each hash would rewrite a page of its own once the table is large. So the new ones are appended
    to a second table, looked up in memory, and filed together, in order.
    """

    def __init__(self, database: sqlite3.Connection, table: Literal["ids", "conversations"]) -> None:
        self._execute, self._table = database.execute, table

    @cached_property
    def _new(self) -> dict[int, int]:
        return dict(self._execute(f"SELECT key, number FROM new_{self._table}"))

    def add(self, key: int, number: int) -> int | None:
        """Stores a hash that is new. Of any other, returns the number that it has."""
        if key in self._new:
            return self._new[key]
        if filed := self._execute(f"SELECT number FROM {self._table} WHERE key = ?", [key]).fetchone():
            return int(filed[0])
        if len(self._new) >= _HASHES_FILED_AT_ONCE:
            self._execute(f"INSERT INTO {self._table} SELECT * FROM new_{self._table} ORDER BY key")
            self._execute(f"DELETE FROM new_{self._table}")
            self._new.clear()
        self._execute(f"INSERT INTO new_{self._table} VALUES (?, ?)", [key, number])
        self._new[key] = number
        return None

    def forget(self, query: str, *values: Any) -> None:
        """Deletes the hashes that a query selects."""
        self._execute(f"DELETE FROM {self._table} WHERE key IN ({query})", values)
        if self._execute(f"DELETE FROM new_{self._table} WHERE key IN ({query})", values).rowcount:
            vars(self).pop("_new", None)


class State:
    """All that a monitor knows: its settings, its summary, its segments and its tables."""

    def __init__(self, database: sqlite3.Connection, manifest: MonitorManifest, mode: Mode) -> None:
        self._database, self._execute = database, database.execute
        self.manifest, self.spec, self.settings = manifest, manifest.spec, manifest.spec.monitor
        self.posts_alerts = False
        """Whether new alerts are to wait for a webhook too."""
        self._ids, self._conversations = _Hashes(database, "ids"), _Hashes(database, "conversations")
        self._metrics = len(self.settings.metric_names)
        if mode == "read":
            self._execute("BEGIN")
        stored = self._columns_in("kept") and self._kept("ledger")
        if not stored and mode != "create":
            raise sqlite3.DatabaseError("it is empty")
        try:
            self.summary = Summary.model_validate_json(stored) if stored else Summary()
        except ValidationError:
            raise sqlite3.DatabaseError("its ledger cannot be read") from None
        self.segments = Segments(self.settings.by, self.summary)
        if mode != "read":
            self._create_tables()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Stores all that is written within it, and the summary. After an error, the state must be opened again."""
        with self._database:
            self._execute("BEGIN IMMEDIATE")
            yield
            self._execute("REPLACE INTO kept VALUES ('ledger', ?)", [self.summary.model_dump_json()])

    def read_arrays(self, key: str = "arrays") -> dict[str, Floats]:
        stored = self._kept(key)
        return dict(np.load(io.BytesIO(stored), allow_pickle=False)) if stored else {}

    def write_arrays(self, arrays: Mapping[str, Floats], key: str = "arrays") -> None:
        np.savez(content := io.BytesIO(), allow_pickle=False, **arrays)
        self._execute("REPLACE INTO kept VALUES (?, ?)", [key, content.getvalue()])

    def read_bookmarks(self) -> dict[str, Any]:
        found = self._execute("SELECT key, value FROM bookmarks ORDER BY rowid")
        return {key: json.loads(value) for key, value in found}

    def write_bookmarks(self, bookmarks: Mapping[str, Any]) -> None:
        statement = "INSERT INTO bookmarks VALUES (?, ?) ON CONFLICT DO UPDATE SET value = excluded.value"
        self._database.executemany(statement, [(key, json.dumps(value)) for key, value in bookmarks.items()])

    def add_id(self, key: int) -> bool:
        """Stores the hash of a record's id, and returns whether it is new."""
        return self._ids.add(key, 0) is None

    def number_conversation(self, key: int | None, record: int) -> int:
        """Returns the number of a record's conversation. Numbers rise, so recent ones lie together on the disk."""
        return -record if key is None else self._conversations.add(key, record) or record

    def put(self, table: Literal["parts", "flagged", "unsent_scores"], rows: pl.DataFrame) -> None:
        """Inserts rows, in place of any that have the same key."""
        self._database.executemany(f"REPLACE {_into(table, rows)}", rows.iter_rows())

    def add_to(self, table: Literal["tallies", "daily_tallies", "traffic"], rows: pl.DataFrame) -> None:
        """Adds to a table of sums. The first two columns of `rows` are its key."""
        sums = ", ".join(f"{name} = {name} + excluded.{name}" for name in rows.columns[2:])
        self._database.executemany(f"INSERT {_into(table, rows)} ON CONFLICT DO UPDATE SET {sums}", rows.iter_rows())

    def parts_of(self, conversations: Iterable[int]) -> pl.DataFrame:
        return self._frame(f"SELECT * FROM parts WHERE conversation IN {_LIST}", _as_json(conversations))

    def due_parts(self, quiet_since: float, untouched_since: float, most: int) -> pl.DataFrame:
        """The oldest untested parts of conversations that are over, by the log's clock or by this machine's."""
        query = """SELECT * FROM parts INDEXED BY waiting WHERE NOT is_tested
            AND (conversation < 0 OR last <= ? OR first <= ? OR touched <= ?) ORDER BY first, draw LIMIT ?"""
        return self._frame(query, quiet_since, self.summary.clock - DAY, untouched_since, most)

    def mark_tested(self, conversations: pl.Series) -> None:
        """Deletes the parts of those without an id. The others stay, so that a later turn is no new conversation."""
        self.summary.counts["tested"] += len(conversations)
        unnamed, named = conversations.filter(conversations < 0), conversations.filter(conversations >= 0)
        self._execute(f"DELETE FROM parts WHERE conversation IN {_LIST}", [_as_json(unnamed)])
        self._execute(f"UPDATE parts SET is_tested = 1 WHERE conversation IN {_LIST}", [_as_json(named)])

    def tallies(self, *, hours_each: int = 0, from_hour: int = 0) -> dict[tuple[int, int], list[Sums]]:
        """Each metric's sums, by slice and by the first hour of each period. By default all time is one period, 0."""
        table = (
            "daily_tallies"
            if hours_each % 24 == from_hour % 24 == 0 and self._columns_in("daily_tallies")
            else "tallies"
        )
        present, size = self._columns_in(table), len(TALLY_SUMS)
        columns = ("rows", *columns_of(TALLY_SUMS, self._metrics))
        sums = ", ".join(f"sum({name})" if name in present else "0.0" for name in columns)
        period = "hour / :each * :each" if hours_each else ":each"
        query = f"SELECT slice, {period} AS start, {sums} FROM {table} WHERE hour >= :first GROUP BY slice, start"
        return {
            (number, start): [Sums(rows, *rest[place : place + size]) for place in range(0, len(rest), size)]
            for number, start, rows, *rest in self._execute(query, {"each": hours_each, "first": from_hour})
            if rows
        }

    def tallied_hours(self) -> list[int]:
        return [hour for (hour,) in self._execute("SELECT hour FROM tallies WHERE slice = 0 AND rows > 0")]

    def count_conversations(self, period: tuple[float, float] | None = None) -> float:
        hours = (period[0] // HOUR, period[1] / HOUR) if period else (-inf, inf)
        query = "SELECT total(conversations) FROM tallies WHERE slice = 0 AND hour >= ? AND hour < ?"
        return float(self._execute(query, hours).fetchone()[0])

    def records_by_hour(self, number: int) -> dict[int, int]:
        query = f"SELECT hour, sum(rows) FROM traffic WHERE cell IN {_LIST} GROUP BY 1 ORDER BY 1"
        return dict(self._execute(query, [_as_json(self.segments.cells_in[number])]))

    def worst_flagged(self, metric: Metric, number: int, since: float, until: float, most: int) -> list[Any]:
        """The place, time, value, last request and answer of a slice's worst exchanges, one to a conversation."""
        query = f"""SELECT place, time, max(? * value), prompt, answer FROM flagged
            WHERE metric = ? AND cell IN {_LIST} AND time BETWEEN ? AND ?
            GROUP BY conversation ORDER BY 3 DESC, time DESC LIMIT ?"""
        sign, cells = metric.harm_sign, _as_json(self.segments.cells_in[number])
        found = self._execute(query, [sign, metric.name, cells, since, until, most])
        # Adding 0.0 turns -0.0 into 0.0.
        return [(place, time, sign * worst + 0.0, _last_turn(said), text) for place, time, worst, said, text in found]

    def latest_flagged(self, metric: Metric, most: int) -> pl.DataFrame:
        """The `most` latest flagged exchanges of each cell, preferring those with text."""
        query = """SELECT cell, conversation, value, place, prompt, answer FROM flagged WHERE rowid IN (
            SELECT rowid FROM (
                SELECT rowid, row_number() OVER (PARTITION BY cell ORDER BY prompt IS NULL, time DESC) AS age
                FROM flagged WHERE metric = ?
            ) WHERE age <= ?
        ) ORDER BY time DESC, rowid"""
        rows = [(*rest, _last_turn(prompt), text) for *rest, prompt, text in self._execute(query, [metric.name, most])]
        schema = {"cell": int, "conversation": int, "value": float, "place": str, "prompt": str, "text": str}
        return pl.DataFrame(rows, schema, orient="row")

    def flagged_with_prompts(self) -> Iterator[tuple[str, int, float, str, str, str | None]]:
        columns = "metric, cell, time, place, prompt, answer"
        return self._execute(f"SELECT {columns} FROM flagged WHERE prompt != '[]' ORDER BY time, rowid")

    def forget_old(self) -> None:
        """Deletes old conversations, and all but the latest flagged exchanges with text and without."""
        statement = """DELETE FROM flagged WHERE rowid IN (SELECT rowid FROM (
            SELECT rowid, row_number() OVER (PARTITION BY metric, cell, prompt IS NULL ORDER BY time DESC) AS age
            FROM flagged
        ) WHERE age > ?)"""
        self._execute(statement, [_MAX_FLAGGED_KEPT])
        old, until = "FROM parts WHERE is_tested AND last < ?", self.summary.clock - _CONVERSATIONS_KEPT
        self._conversations.forget(f"SELECT draw {old}", until)
        self._execute(f"DELETE {old}", [until])

    def add_alert(self, number: int, kind: str, **fields: Any) -> None:
        """Stores an `Alert` about a slice, to be delivered. Call it within the transaction that found its cause."""
        counts = self.summary.counts
        counts.update(["told", "alerts"] if kind == "alert" else ["told"])
        fields |= {"id": f"{self.manifest.id}-{counts['told']}", "kind": kind, "source": self.manifest.source}
        alert = Alert(slice=self.segments.tags[number], who=self.segments.who(number), **fields)
        values = [counts["told"], alert.model_dump_json(), self.posts_alerts]
        self._execute("INSERT INTO alerts VALUES (?, ?, 1, 1, ?)", values)

    def undelivered_alerts(self, channel: Literal["to_file", "to_show", "to_post"]) -> Iterator[Alert]:
        """Yields the alerts that wait for a channel. Each is ticked off when the next is asked for."""
        waiting = self._execute(f"SELECT number, alert FROM alerts WHERE {channel} ORDER BY number").fetchall()
        for number, text in waiting:
            yield Alert.model_validate_json(text)
            self._execute(f"UPDATE alerts SET {channel} = 0 WHERE number = ?", [number])

    def latest_alerts(self, most: int) -> list[Alert]:
        found = self._execute("SELECT alert FROM alerts ORDER BY number DESC LIMIT ?", [most])
        return [Alert.model_validate_json(text) for (text,) in found]

    def unsent_scores(self, most: int) -> list[tuple[str, float, str, float, str | None]]:
        query = "SELECT id, time, metric, value, environment FROM unsent_scores ORDER BY number LIMIT ?"
        return self._execute(query, [most]).fetchall()

    def mark_scores_sent(self, amount: int) -> None:
        oldest = "SELECT number FROM unsent_scores ORDER BY number LIMIT ?"
        self._execute(f"DELETE FROM unsent_scores WHERE number IN ({oldest})", [amount])

    def _kept(self, key: str) -> Any:
        return next((value for (value,) in self._execute("SELECT value FROM kept WHERE key = ?", [key])), None)

    def _frame(self, query: str, *values: Any) -> pl.DataFrame:
        cursor = self._execute(query, values)
        names = [column[0] for column in cursor.description]
        return pl.DataFrame(cursor.fetchall(), schema=names, orient="row", infer_schema_length=None)

    def _columns_in(self, table: str) -> set[str]:
        return {name for (name,) in self._execute("SELECT name FROM pragma_table_info(?)", [table])}

    def _create_tables(self) -> None:
        # Deleted text is overwritten. A power cut may undo the last transactions, but each one whole.
        for setting in ("journal_mode = WAL", "synchronous = NORMAL", "secure_delete = ON", "cache_size = -32768"):
            self._execute(f"PRAGMA {setting}")
        self._execute("PRAGMA wal_autocheckpoint = 10000")
        sums = {"parts": columns_of(PART_SUMS, self._metrics), "tallies": columns_of(TALLY_SUMS, self._metrics)}
        part_sums, tally_sums = (", ".join(f"{name} REAL DEFAULT 0.0" for name in names) for names in sums.values())
        script = _TABLES.format(part_sums=part_sums, tally_sums=tally_sums)
        # In an earlier release's state, a conversation goes by its hash, and keeps that as its number.
        if self._columns_in("ids") == {"key"}:
            names = sorted(self._columns_in("tallies") & {"conversations", "rows", *sums["tallies"]})
            script += f"""INSERT INTO daily_tallies (hour, slice, {", ".join(names)})
                SELECT hour / 24 * 24, slice, {", ".join(f"sum({name})" for name in names)} FROM tallies GROUP BY 1, 2;
                ALTER TABLE ids ADD COLUMN number INTEGER DEFAULT 0;
                INSERT INTO conversations SELECT DISTINCT draw, conversation FROM parts WHERE conversation >= 0;"""
        self._database.executescript(f"BEGIN; {script} COMMIT;")
        if "environment" not in self._columns_in("unsent_scores"):
            self._execute("ALTER TABLE unsent_scores ADD COLUMN environment TEXT")
        # A state that was stored with fewer metrics has no sums for the others.
        for table, names in (sums | {"daily_tallies": sums["tallies"]}).items():
            present = self._columns_in(table)
            for name in names:
                if name not in present:
                    self._execute(f"ALTER TABLE {table} ADD COLUMN {name} REAL DEFAULT 0.0")


def _into(table: str, rows: pl.DataFrame) -> str:
    return f"INTO {table} ({', '.join(rows.columns)}) VALUES ({', '.join('?' * rows.width)})"


def _as_json(numbers: Iterable[int]) -> str:
    return json.dumps([int(number) for number in numbers])


def _last_turn(prompt: str | None) -> str | None:
    messages = json.loads(prompt or "[]")
    return str(messages[-1]["content"]) if messages else None
