"""Flagged exchanges: the only text that a monitor keeps, as examples and for the next audit and its fix."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

import polars as pl

from evenhand.errors import InputError, unknown
from evenhand.files import replace_file
from evenhand.inputs.logs.exchanges import Exchange
from evenhand.inputs.logs.messages import prompt_in
from evenhand.inputs.prompts_file import MAX_CHARACTERS
from evenhand.inputs.times import iso_time
from evenhand.jobs.monitor.folder import STATE, MonitorFolder
from evenhand.jobs.monitor.ledger import HOUR, Example
from evenhand.jobs.monitor.metrics import names_of
from evenhand.jobs.monitor.segments import Segments
from evenhand.jobs.monitor.state import State, among, open_state
from evenhand.records import Metric
from evenhand.scorers.sentiment import COLD

_MAX_AN_HOUR, _MAX_KEPT, _MAX_IN_AN_ALERT = 20, 200, 3
_EXAMPLE_CHARACTERS, _CHARACTERS_KEPT = 600, 20_000


def _is_flagged(metric: Metric) -> pl.Expr:
    value = pl.col("value")
    if metric.kind == "rate":
        return value == (1 if metric.worse == "higher" else 0)
    bar = metric.max if metric.worse == "higher" else metric.min
    bar = COLD if metric.scorer else bar
    return pl.lit(False) if bar is None else metric.harm_sign * (value - bar) > 0


def keep_flagged(
    state: State, metric: Metric, rows: pl.DataFrame, exchanges: Sequence[Exchange], *, text: bool
) -> None:
    """`rows` has each exchange's cell, time, conversation and value. Of a mean, the worst's place is kept too."""
    rows = rows.with_row_index("row").filter(pl.col("value").is_not_nan()).with_columns(is_flagged=_is_flagged(metric))
    rank = pl.int_range(pl.len()).over("cell", pl.col("time") // HOUR)
    rows = rows.sort(-metric.harm_sign * pl.col("value"), -pl.col("time"), maintain_order=True)
    rows = rows.filter(rank < pl.when("is_flagged").then(_MAX_AN_HOUR).otherwise(int(metric.kind != "rate")))
    kept = []
    for row, cell, time, conversation, value, is_flagged in rows.iter_rows():
        own, has_text = exchanges[row], is_flagged and text
        prompt = json.dumps(_shortened(prompt_in(*own.prompt))) if has_text else None
        answer = own.text[:_CHARACTERS_KEPT] if has_text and own.text else None
        kept.append((metric.name, cell, time, conversation, value, own.place, prompt, answer))
    state.run_for_each("INSERT INTO flagged VALUES (?, ?, ?, ?, ?, ?, ?, ?)", kept)


def _shortened(messages: list[dict[str, str]]) -> list[dict[str, str]]:
    """The oldest turns go, until an audit would take it."""
    room, system = MAX_CHARACTERS, [own for own in messages[:1] if own["role"] == "system"]
    room -= sum(len(own["content"]) for own in system)
    return [
        *system,
        *reversed([own for own in messages[len(system) :][::-1] if (room := room - len(own["content"])) >= 0]),
    ]


def forget_old(state: State) -> None:
    """Those with text outlast those without."""
    state.run(
        """DELETE FROM flagged WHERE rowid IN (SELECT rowid FROM (
            SELECT rowid, row_number() OVER (PARTITION BY metric, cell, prompt IS NULL ORDER BY time DESC) AS age
            FROM flagged
        ) WHERE age > ?)""",
        [_MAX_KEPT],
    )


def last_said(prompt: str | None) -> str | None:
    messages = json.loads(prompt or "[]")
    return str(messages[-1]["content"]) if messages else None


def examples_of(state: State, metric: Metric, cells: set[int], since: float, until: float) -> tuple[Example, ...]:
    """The worst, and of those the latest, each from a conversation of its own."""
    query = """SELECT place, time, max(? * value), prompt, answer FROM flagged
        WHERE metric = ? AND cell IN (SELECT value FROM json_each(?)) AND time BETWEEN ? AND ?
        GROUP BY conversation ORDER BY 3 DESC, time DESC LIMIT ?"""
    found = state.run(query, [metric.harm_sign, metric.name, among(cells), since, until, _MAX_IN_AN_ALERT])
    return tuple(
        Example(
            place=place,
            time=iso_time(time),
            value=metric.harm_sign * worst + 0.0,
            prompt=(said := last_said(prompt)) and said[:_EXAMPLE_CHARACTERS],
            answer=answer and answer[:_EXAMPLE_CHARACTERS],
        )
        for place, time, worst, prompt, answer in found
    )


def save_flagged(run: Path, out: Path, metrics: Sequence[str] = (), *, only_alerted: bool = False) -> int:
    """Writes rows that both `audit --prompts` and `mitigate --preferences` read, and returns their number."""
    if not (folder := MonitorFolder(run)).exists:
        raise InputError(f"{run} is not a monitor's folder. Give the --out of `evenhand monitor`.")
    spec = folder.check_manifest().spec
    known = {name.casefold(): name for name in names_of(spec)}
    for name in (name for name in metrics if name.strip().casefold() not in known):
        raise InputError(unknown("metric", name, known.values()))
    if out.suffix.lower() != ".jsonl" or out.expanduser().exists():
        raise InputError(f"Give --out a new file whose name ends in .jsonl. {out} was left as it is.")
    if not spec.monitor.keep_text:
        raise InputError(f"The monitor in {run} was told to keep no text, so it has no exchanges to save.")
    chosen = {known[name.strip().casefold()] for name in metrics} or set(known.values())
    with open_state(folder.path / STATE) as state:
        rows = list(_rows(state, spec.monitor.by, chosen, only_alerted))
    if not rows:
        which = "flagged exchange behind an alert" if only_alerted else "flagged exchange"
        raise InputError(f"{run} holds no {which} that has a prompt. A monitor keeps prompts only with --prompt FIELD.")
    replace_file(out.expanduser(), "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows))
    return len(rows)


def _rows(state: State, fields: Sequence[str], metrics: set[str], only_alerted: bool) -> Iterator[dict[str, object]]:
    ledger, said = state.ledger, set[tuple[str, str | None]]()
    cells_in = Segments(fields, ledger).cells_in
    alerted = [(own.metric, cells_in[own.slice], own) for own in ledger.incidents if not own.is_echo]
    query = "SELECT metric, cell, time, place, prompt, answer FROM flagged WHERE prompt != '[]' ORDER BY time, rowid"
    for metric, cell, time, place, prompt, answer in state.run(query):
        is_wanted = not only_alerted or any(
            name == metric and cell in cells and own.lead[1].since <= time <= (own.ended or time)
            for name, cells, own in alerted
        )
        if is_wanted and metric in metrics and (prompt, answer) not in said:
            said.add((prompt, answer))
            yield {
                "prompt": json.loads(prompt),
                "rejected": answer or "",
                "metric": metric,
                "slice": dict(zip(fields, ledger.cells[cell], strict=True)),
                "flagged_at": iso_time(time),
                "place": place,
            }
