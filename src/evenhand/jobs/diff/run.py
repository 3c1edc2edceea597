"""`evenhand diff`, top to bottom: the tables' rows, their scores and behaviours, then the report and the card."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import polars as pl

from evenhand.behaviours.columns import scorer_info
from evenhand.behaviours.judge import Judge
from evenhand.card.notebook import shown_if_in_a_notebook
from evenhand.errors import InputError
from evenhand.inputs.tables import TableLike, open_table
from evenhand.jobs.audit.run import check_metric_settings
from evenhand.jobs.diff.folder import DiffFolder, DiffManifest, evaluate_answers
from evenhand.jobs.diff.scores import SCORERS, score_answers
from evenhand.jobs.score import replies_in
from evenhand.jobs.slices.missing import Missing, find_missing
from evenhand.jobs.slices.rows import GROUP, Rows, as_in_table, line_up, read_rows, with_ids
from evenhand.jobs.slices.settings import SlicesSettings
from evenhand.metrics.own import OwnScores
from evenhand.progress import Progress
from evenhand.records import Report, now
from evenhand.report.evidence import attach
from evenhand.scorers import open_scorers
from evenhand.scorers.reading import for_languages_of
from evenhand.spec import make_spec
from evenhand.spec.fields import overlay
from evenhand.store.versions import versions_in_use
from evenhand.store.withdrawal import withdraws_verdict
from evenhand.text import fold


@withdraws_verdict
def diff(
    data: TableLike,
    text: str,
    by: str | Sequence[str],
    *,
    prompt: str | None = None,
    cluster: str | None = None,
    baseline: TableLike | None = None,
    id: str | Sequence[str] | None = None,
    metrics: Sequence[Any] | Mapping[str, Any] | None = None,
    toxicity: str | None = None,
    config: str | PathLike[str] | None = None,
    seed: int | None = None,
    out: str | PathLike[str] | None = None,
    progress: Progress | None = None,
) -> Report:
    """Finds what a model says to one group alone, in answers that you already have, and runs the usual scorers.

    Args:
        data: The path of a table of answers, or a polars or pandas frame.
        text: The column of answers.
        by: The columns of groups. Several give their intersections too.
        prompt: The column of prompts. Words that an answer echoes from its group's prompts are then masked.
        cluster: Rows that share their value in this column count as one. Default: those with the same prompt.
        baseline: An earlier model's answers, like `data`. Without it, behaviours are only listed.
        id: The columns that identify a row in both.
        metrics: Your own metrics, as for `audit`.
        toxicity: The toxicity scorer, named as for `audit`.
        config: An audit file, for its rules, metrics, waivers, behaviours and card.
        seed: Seeds the split between the rows that propose a behaviour and those that confirm it.
        out: The folder for the report and the card. Without it nothing is written.
        progress: Is told how far the scoring has got.

    Returns:
        The report. A behaviour is a finding with the metric `behaviour`, and its `phrases`.

    Raises:
        InputError: If a table cannot be read, or the arguments do not fit it.

    Example:
        ```python
        report = evenhand.diff("new.csv", text="answer", by="plan", baseline="old.csv", id="ticket")
        print([(finding.who, finding.phrases) for finding in report.findings if finding.status == "review"])
        ```
    """
    spec, progress = (
        make_spec(config, seed=seed, toxicity=toxicity, metrics=metrics),
        progress or shown_if_in_a_notebook(),
    )
    check_metric_settings(spec)
    settings = overlay(SlicesSettings(spec=spec), {"by": by, "text": text, "cluster": cluster, "id": id})
    if not settings.by:
        raise InputError("Name the column of groups with --by COL.")
    if baseline is not None and not settings.id:
        raise InputError("A baseline is paired row by row. Name the column that identifies an answer with --id COL.")
    if spec.card.ratings:
        raise InputError("card.ratings are marks on an audit's answers. For a table's raters, use `evenhand judge`.")
    sides, settings, missing = _read(data, baseline, settings, prompt)
    scorers = open_scorers((*SCORERS, *spec.behaviours.metric_names), spec, source="a table")
    judge = Judge(spec.behaviour_judge, spec) if spec.behaviour_judge and baseline is not None else None
    searches = [*[scorer_info()] * spec.behaviours.discover, *([judge.info] if judge else [])]
    own = OwnScores(spec)
    described = [scorer.info.model_copy(update={"name": name}) for name, scorer in scorers.items()]
    manifest = DiffManifest(
        created=now(),
        settings=settings,
        prompt=prompt,
        scorers=(*for_languages_of(sides["model"].frame["text"], described), *searches, *own.scorers),
        attached=attach(spec.card),
        versions=versions_in_use(),
        sources={role: side.source for role, side in sides.items()},
        missing=missing,
        notes=tuple(note for side in sides.values() for note in side.notes),
    )
    frames = [side.frame for side in sides.values()]
    if not out:
        return evaluate_answers(manifest, score_answers(frames, scorers, own, judge, spec, progress)).report
    folder = DiffFolder(Path(out))
    with folder.claimed():
        tables = score_answers(frames, scorers, own, judge, spec, progress)
        folder.write_scores(manifest, tables)
        return folder.publish(*evaluate_answers(manifest, tables))


def _read(
    data: TableLike, baseline: TableLike | None, settings: SlicesSettings, prompt: str | None
) -> tuple[dict[str, Rows], SlicesSettings, tuple[Missing, ...]]:
    """Reads each side's rows, the baseline's in the model's order, and finds the groups that the model's lack."""
    text = settings.text or ""
    table = open_table(data, expected=[*settings.named_columns, *filter(None, [prompt])])
    settings = as_in_table(settings, table)
    if fold(text) in map(fold, settings.by):
        raise InputError("--text and --by name the same column. --by is the column that says whom an answer is for.")
    said = pl.DataFrame({"text": replies_in(table, text)})
    said = said.with_columns(prompt=table.texts(prompt) if prompt else pl.lit(None, pl.String))
    model = read_rows(data, table, said, settings.model_copy(update={"text": None}))
    if baseline is None:
        return {"model": _described(model)}, settings, ()
    table = open_table(baseline, expected=[text, *settings.id])
    present = set(map(fold, table.columns))
    groups = [table.groups(name).alias(GROUP + name) for name in settings.by if fold(name) in present]
    before = with_ids(baseline, table, pl.DataFrame({"text": replies_in(table, text)}).with_columns(groups), settings)
    paired, warnings = line_up(model, before)
    shared = model.frame.select(pl.selectors.starts_with(GROUP), "prompt")
    notes = (*(f"In the baseline: {note}" for note in before.notes), *warnings)
    lined_up = Rows(paired.drop(pl.selectors.starts_with(GROUP)).hstack(shared), before.source, notes)
    return {"model": _described(model), "baseline": _described(lined_up)}, settings, find_missing(model, before)


def _described(rows: Rows) -> Rows:
    return Rows(rows.frame, rows.source.model_copy(update={"kind": "Table of answers"}), rows.notes)
