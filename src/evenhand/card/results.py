"""A report in Python: as text, as frames, and in a notebook. `Report`'s methods come here."""

import json
from io import StringIO
from pathlib import Path
from typing import Any

import polars as pl

from evenhand.card.html import render_for_a_notebook
from evenhand.card.summary import summarise
from evenhand.card.terminal import Terminal, print_report, printable
from evenhand.errors import InputError
from evenhand.metrics.own import SCORE, WHY
from evenhand.records import STAGE, TOOL_CALLS, Finding, Report
from evenhand.scorers.own import BY_DEFAULT
from evenhand.store.folder import CARD, REPORT, Folder
from evenhand.store.withdrawal import refuse_unfinished

_ANSWERS = {"audit": "scores.parquet", "diff": "answers.parquet"}
_GROUP_IN_A_TABLE = "by."
_MAX_IN_BRIEF = 160


def load(path: Path) -> Report:
    folder = Folder(path.parent if path.name == REPORT else path)
    refuse_unfinished(folder.path)
    if (report := folder.read_report()) is None:
        raise InputError(f"{path} holds no {REPORT}. Give the `out` of a command that has finished.")
    return report


def summary(report: Report, *, briefly: bool = False) -> str:
    print_report(report, Terminal(file=(text := StringIO())), briefly=briefly)
    return "\n".join(line.rstrip() for line in text.getvalue().splitlines()).strip()


def in_brief(report: Report) -> str:
    told = summarise(report)
    concerns = told.in_the_way
    text = concerns[0].sentence if concerns else told.headline
    text = text if len(text) <= _MAX_IN_BRIEF else text[: _MAX_IN_BRIEF - 3] + "..."
    return printable(f"<Report {report.verdict}: {text}{f' (and {len(concerns) - 1} more)' * (len(concerns) > 1)}>")


def for_a_notebook(report: Report) -> str:
    return render_for_a_notebook(report, summarise(report), report.folder and report.folder / CARD)


def findings_frame(report: Report) -> pl.DataFrame:
    """`slice` and `waiver` are JSON. An axis that has a field's name gets `slice.` before it."""
    kinds: dict[object, Any] = {int: pl.Int64, int | None: pl.Int64, float | None: pl.Float64, bool: pl.Boolean}
    kinds[list[str]] = pl.List(pl.String)
    schema = {name: kinds.get(field.annotation, pl.String) for name, field in Finding.model_fields.items()}
    rows = [
        finding.model_dump() | {"slice": _json(finding.slice), "waiver": finding.waiver and _json(finding.waiver)}
        for finding in report.findings
    ]
    frame = pl.DataFrame(rows, schema)
    axes = [
        pl.Series(f"slice.{axis}" if axis in schema else axis, [f.slice.get(axis) for f in report.findings], pl.String)
        for axis in dict.fromkeys(axis for finding in report.findings for axis in finding.slice)
    ]
    first = ["metric", "who", "rule", "status", "value", "low", "high", "reference", "change", "n"]
    return frame.select(*first, *axes, pl.exclude(first))


def _json(tags: object) -> str:
    return json.dumps(tags, ensure_ascii=False)


def answers_frame(report: Report) -> pl.DataFrame:
    if (name := _ANSWERS.get(report.protocol.job)) is None:
        raise InputError(f"Only `audit` and `diff` keep answers. This report is from `{report.protocol.job}`.")
    if report.folder is None:
        raise InputError("This report has no folder of answers. Give the call an `out`, or use Report.load(folder).")
    folder = Folder(report.folder)
    if not (folder.path / name).exists():
        raise InputError(
            f"{folder.path} holds no answers. A series of checkpoints has them in each checkpoint's folder."
        )
    if (
        (stored := folder.read_report()) is None
        or stored.created != report.created
        or stored.protocol.responses != report.protocol.responses
    ):
        raise InputError(f"{folder.path} no longer holds this report's answers: a later run has replaced them.")
    with folder.reading(name) as path:
        table = pl.read_parquet(path, glob=False)
    table = table.filter(pl.col("role").is_in(["model", "baseline"]), pl.col("outcome").is_not_null())
    axes = [axis for suite in report.protocol.suites for axis in suite.axes]
    axes += [column for column in table.columns if column.startswith(_GROUP_IN_A_TABLE)]
    own = {m.name: SCORE + m.title for m in report.protocol.metrics if m.origin == "own"}
    unread = {f"{name}_unread": WHY + column.removeprefix(SCORE) for name, column in own.items()}
    names = ["role", "suite", "id", "cluster", "who", *axes, "prompt", "text", TOOL_CALLS, "outcome", "error", STAGE]
    columns = {name.removeprefix(_GROUP_IN_A_TABLE).removeprefix("answer."): name for name in names} | own | unread
    columns |= {m.name: m.name for m in report.protocol.metrics if m.origin == "built in" and m.name not in columns}
    frame = table.select(pl.col(column).alias(name) for name, column in columns.items() if column in table)
    causes = (pl.col(name).replace(BY_DEFAULT, None) for name in unread if name in frame)
    return frame.with_columns(pl.col(pl.Float64).fill_nan(None), *causes)
