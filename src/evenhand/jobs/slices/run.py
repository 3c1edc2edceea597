"""The gate, top to bottom: a table's rows, their score table, findings, card."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from evenhand._version import __version__
from evenhand.card.examples import ExampleSource
from evenhand.card.files import write_card_files
from evenhand.errors import InputError
from evenhand.inputs.table import TableLike, open_table
from evenhand.jobs.slices import exhibits
from evenhand.jobs.slices.folder import SlicesFolder, SlicesManifest
from evenhand.jobs.slices.labels import read_labelled, with_sections
from evenhand.jobs.slices.metrics import choose_metrics, score_table
from evenhand.jobs.slices.pairing import line_up
from evenhand.jobs.slices.rows import GROUP, SEARCHED, Rows, as_in_table, read_rows, with_ids
from evenhand.jobs.slices.segments import difference_in, read_segment
from evenhand.jobs.slices.settings import SlicesSettings
from evenhand.jobs.slices.skew import REFERENCE, skew_exhibits
from evenhand.metrics.settings import check_names
from evenhand.metrics.tabular import FORMULAS, PARITIES
from evenhand.records import EVERYONE, Metric, Protocol, Report, ScorerInfo, digest, now
from evenhand.report.evidence import attach
from evenhand.report.pins import identity_pins, setting_pins
from evenhand.spec import Spec
from evenhand.stats.discovery import worst_subgroup
from evenhand.stats.rules import Evidence, apply_rules
from evenhand.stats.slicing import Slice, cluster_codes, slices_by_columns
from evenhand.store.folder import note_of_change
from evenhand.store.versions import versions_in_use


def gate_table(data: TableLike, baseline: TableLike | None, settings: SlicesSettings, out: Path | None) -> Report:
    """The baseline is a table like the first, or the folder that an earlier `slices` wrote."""
    if baseline is not None and not settings.id:
        raise InputError("A baseline is paired row by row. Name the column that identifies an item with --id COL.")
    if (
        out
        and isinstance(baseline, str | os.PathLike)
        and Path(baseline).expanduser().resolve() == out.expanduser().resolve()
    ):
        raise InputError("The results would overwrite their own baseline. Give another --out.")
    table = open_table(data, expected=settings.named_columns)
    settings = with_sections(as_in_table(settings, table), table)
    rows = read_rows(data, table, read_labelled(table, settings), settings)
    del table
    return judge_rows(rows, None if baseline is None else _read_baseline(baseline, settings), settings, out)


def _read_baseline(data: TableLike, settings: SlicesSettings) -> Rows:
    if isinstance(data, str | os.PathLike) and (folder := SlicesFolder(Path(data))).exists:
        return _stored_baseline(folder, settings)
    needed = [name for name in (settings.score, settings.label, settings.prediction, *settings.id) if name]
    table = open_table(data, expected=needed)
    # Its groups are not needed, but where it has them they are checked against the model's.
    own = {name.strip().casefold() for name in table.columns}
    shared = [name for name in settings.by if settings.definitions.column_of(name).strip().casefold() in own]
    groups = [read_segment(table, name, settings.definitions) for name in shared]
    outcomes = read_labelled(table, settings).with_columns(column.alias(GROUP + column.name) for column in groups)
    return with_ids(data, table, outcomes, settings)


def _stored_baseline(folder: SlicesFolder, settings: SlicesSettings) -> Rows:
    manifest, rows, _ = folder.read()
    if difference := difference_in(settings.definitions, manifest.settings.definitions, settings.by):
        raise InputError(
            f"These results cannot be compared with {folder.path}: {difference}. "
            "Run the baseline's file again under the new definitions, or give that file as --baseline."
        )
    for name in ("score", "label", "prediction", "positive", "threshold", "id", "where", "skew"):
        new, old = (str(getattr(source, name)).casefold() for source in (settings, manifest.settings))
        if new != old:
            raise InputError(
                f"{folder.path} was made with another --{name} ({old}, not {new}), so it cannot be paired."
            )
    return rows


def compare_gates(baseline: SlicesFolder, run: SlicesFolder, out: Path, rules_from: Spec | None) -> Report:
    manifest, rows, _ = run.read()
    settings = _with_rules(manifest.settings, rules_from)
    stored = _stored_baseline(baseline, settings)
    if not settings.id:
        raise InputError("Results are paired row by row, so both must have been made with --id COL.")
    return judge_rows(rows, stored, settings, out, manifest.scorers)


def judge_again(folder: SlicesFolder, rules_from: Spec | None) -> Report:
    manifest, rows, baseline = folder.read()
    settings = _with_rules(manifest.settings, rules_from)
    if not settings.spec.is_judged_like(manifest.settings.spec):
        rows = replace(rows, notes=tuple(dict.fromkeys([*rows.notes, *note_of_change(folder)])))
    changes: dict[str, Any] = {"settings": settings}
    if rules_from and "card" in rules_from.model_fields_set:
        report = folder.read_report()
        changes["attached"] = attach(rules_from.card, report.protocol.fingerprint if report else "")
    return _publish(manifest.model_copy(update=changes), rows, baseline, folder.path)


def judge_stored(folder: SlicesFolder) -> tuple[Report, list[ExampleSource]]:
    """Writes nothing."""
    return _judge(*folder.read())


def _with_rules(settings: SlicesSettings, source: Spec | None) -> SlicesSettings:
    return settings.model_copy(update={"spec": settings.spec.judged_like(source)}) if source else settings


def judge_rows(
    rows: Rows,
    baseline: Rows | None,
    settings: SlicesSettings,
    out: Path | None,
    scorers: Sequence[ScorerInfo] = (),
) -> Report:
    if settings.spec.card.ratings:
        raise InputError("card.ratings are marks on an audit's answers. For a table's raters, use `evenhand judge`.")
    manifest = SlicesManifest(
        settings=settings,
        scorers=tuple(scorers),
        created=now(),
        attached=attach(settings.spec.card),
        versions=versions_in_use(),
    )
    return _publish(manifest, rows, baseline, out)


def _publish(manifest: SlicesManifest, rows: Rows, baseline: Rows | None, out: Path | None) -> Report:
    report, sources = _judge(manifest, rows, baseline)
    if out is None:
        return report
    folder = SlicesFolder(out)
    with folder.claimed():
        folder.write(manifest, rows, baseline)
        return write_card_files(folder, report, sources)


def _judge(manifest: SlicesManifest, rows: Rows, baseline: Rows | None) -> tuple[Report, list[ExampleSource]]:
    settings = manifest.settings
    spec, groups = settings.spec, rows.groups()
    clusters = cluster_codes(rows.frame["cluster"]) if "cluster" in rows.frame else None
    slices = slices_by_columns(groups, clusters) if groups.width else [Slice({}, EVERYONE, rows.frame.height)]
    paired, warnings = line_up(rows, baseline) if baseline else (None, [])
    references = [column for column in rows.frame if column.name.startswith(REFERENCE)]
    # A stored baseline may have been held against an earlier version of the reference.
    paired = None if paired is None else paired.with_columns(references)
    formulas, metrics = choose_metrics(settings, [rows.frame] if paired is None else [rows.frame, paired])
    check_names(spec, [*FORMULAS, *PARITIES, *formulas, *filter(None, [settings.score])])
    scores = score_table(formulas, rows.frame)
    evidence = Evidence(
        metrics,
        slices,
        clusters,
        scores,
        None if paired is None else score_table(formulas, paired),
        is_users_table=True,
    )
    searches, search_notes = _search(rows, evidence, spec.seed)

    has_gap_rule = any(metric.max_gap is not None or metric.min_ratio is not None for metric in metrics)
    rules = spec.rules.model_copy(update={"gap": spec.rules.gap and has_gap_rule})
    judgement = apply_rules([evidence, *searches], rules, spec.waivers)
    tables = [*exhibits.local_law_144(groups, rows.frame)] if settings.local_law_144 else []
    tables += [exhibits.variety(rows.frame["text"], slices, spec.seed)] if "text" in rows.frame else []
    tables += skew_exhibits(rows.frame, slices, settings.skew) if settings.skew else []
    given = settings.model_dump(mode="json", exclude_defaults=True, exclude={"spec", "job"})
    pins = identity_pins({"model": rows.source} | ({"baseline": baseline.source} if baseline else {}), manifest.scorers)
    pins |= dict(setting_pins(given | spec.model_dump(mode="json", exclude_defaults=True)))
    pins |= {"reference": digest(sorted(pl.DataFrame(references).unique().rows()))} if references else {}
    pins |= {f"version.{name}": own for name, own in manifest.versions.items()}
    baseline_notes = [f"In the baseline: {note}" for note in baseline.notes] if baseline else []
    report = Report(
        verdict=judgement.verdict,
        created=manifest.created,
        protocol=Protocol(
            evenhand=__version__,
            job=settings.job,
            model=rows.source,
            baseline=baseline.source if baseline else None,
            suites=(),
            scorers=manifest.scorers,
            metrics=tuple(metrics),
            settings=given
            | {"rules": rules.model_dump(), "card": spec.card.model_dump(mode="json", exclude_defaults=True)},
            outcomes={},
            tests=judgement.tests,
            pins=pins,
            fingerprint=digest(pins),
        ),
        warnings=(*rows.notes, *baseline_notes, *warnings, *_empty_cells(evidence), *search_notes, *judgement.warnings),
        findings=judgement.findings,
        exhibits=(*tables, *manifest.attached.exhibits),
        steps=manifest.attached.steps,
    )
    # Only a table with ids or text has rows that a reader could find again.
    has_examples = "id" in rows.frame or "text" in rows.frame
    return report, [ExampleSource(own, rows.frame, None) for own in (evidence, *searches) if has_examples]


def _search(rows: Rows, evidence: Evidence, seed: int) -> tuple[list[Evidence], list[str]]:
    named, unnamed = rows.groups(), rows.groups(SEARCHED)
    if not unnamed.width:
        return [], []
    candidates = pl.DataFrame({column.name: column for column in (*unnamed, *named)})
    found, notes = [], []
    for metric in (metric for metric in evidence.metrics if metric.gated and metric.balance is None):
        subgroup = worst_subgroup(candidates, named.columns, evidence.model, metric, evidence.clusters, seed)
        if subgroup is None:
            notes.append(
                f"The search found no subgroup of {', '.join(candidates.columns)} that is worse in {metric.name}."
            )
        else:
            found.append(replace(evidence, metrics=[_against_the_rest(metric)], slices=[subgroup]))
    return found, notes


def _against_the_rest(metric: Metric) -> Metric:
    return metric.model_copy(update={"held_against": "rest"})


def _empty_cells(evidence: Evidence) -> list[str]:
    sides = (("", evidence.model), (" of the baseline", evidence.baseline))
    counts = {side: table[evidence.metrics[0].name].is_nan().sum() for side, table in sides if table is not None}
    return [
        f"{n:,} rows{side} have an empty or unreadable result. They count as errors, not as zeros."
        for side, n in counts.items()
        if n
    ]
