"""From a table's rows to its report: the score table, the findings and the exhibits."""

from dataclasses import replace

import polars as pl

from evenhand.card.sources import ExampleSource
from evenhand.jobs.folder import Evaluation
from evenhand.jobs.slices import exhibits
from evenhand.jobs.slices.labels import REFERENCE, skew_exhibit
from evenhand.jobs.slices.metrics import choose_metrics, make_score_table
from evenhand.jobs.slices.missing import find_missing
from evenhand.jobs.slices.rows import GROUP, SEARCHED, Rows, line_up
from evenhand.jobs.slices.settings import SlicesManifest
from evenhand.metrics.settings import check_names, refuse_own_metrics
from evenhand.metrics.tabular import FORMULAS, PARITIES
from evenhand.records import EVERYONE, digest
from evenhand.report.build import build_report
from evenhand.report.pins import identity_pins, setting_pins
from evenhand.stats.discovery import worst_subgroup
from evenhand.stats.evidence import Evidence
from evenhand.stats.rules import apply_rules
from evenhand.stats.slicing import Slice, cluster_codes, slices_by_columns

_RESULT_COLUMNS = ("score", "predicted", "actual", "correct", "word_errors", "words")


def evaluate_rows(manifest: SlicesManifest, rows: Rows, baseline: Rows | None) -> Evaluation:
    """Applies the manifest's rules to the rows. Writes nothing."""
    settings, spec, groups = manifest.settings, manifest.settings.spec, rows.groups()
    clusters = cluster_codes(rows.frame["cluster"]) if "cluster" in rows.frame else None
    slices = slices_by_columns(groups, clusters) if groups.width else [Slice({}, EVERYONE, rows.frame.height)]
    references = [column for column in rows.frame if column.name.startswith(REFERENCE)]
    outcomes, sources, warnings = [rows.frame], {"model": rows.source}, list(rows.notes)
    if baseline:
        paired, unpaired = line_up(rows, baseline)
        # A stored baseline may have been held against an earlier version of the reference.
        outcomes.append(paired.with_columns(references))
        sources["baseline"] = baseline.source
        warnings += [*(f"In the baseline: {note}" for note in baseline.notes), *unpaired]

    formulas, metrics = choose_metrics(settings, outcomes)
    refuse_own_metrics(spec, settings.job)
    check_names(spec, [*FORMULAS, *PARITIES, *formulas, *filter(None, [settings.score])])
    scores = [make_score_table(formulas, table) for table in outcomes]
    evidence = Evidence(metrics, slices, clusters, scores[0], scores[1] if baseline else None, is_users_table=True)
    searches, search_notes = _search(rows, evidence, spec.seed)
    has_gap_rule = any(metric.max_gap is not None or metric.min_ratio is not None for metric in metrics)
    rules = spec.rules.model_copy(update={"gap": spec.rules.gap and has_gap_rule})
    judgement = apply_rules([evidence, *searches], rules, spec.waivers)
    missing = (
        [group.finding(metrics[0].suite, metrics[0].name) for group in find_missing(rows, baseline)] if baseline else []
    )

    tables = list(exhibits.local_law_144(groups, rows.frame)) if settings.local_law_144 else []
    if "text" in rows.frame:
        tables.append(exhibits.variety(rows.frame["text"], slices, spec.seed))
    if settings.skew:
        tables.append(skew_exhibit(rows.frame, slices, settings.skew))
    given = settings.model_dump(mode="json", exclude_defaults=True, exclude={"spec", "job"})
    pins = identity_pins(sources, manifest.scorers)
    pins |= dict(setting_pins(given | spec.model_dump(mode="json", exclude_defaults=True)))
    if references:
        pins["reference"] = digest(sorted(pl.DataFrame(references).unique().rows()))
    card = spec.card.model_dump(mode="json", exclude_defaults=True)
    report = build_report(
        manifest,
        job=settings.job,
        created=manifest.created,
        model=rows.source,
        baseline=sources.get("baseline"),
        metrics=metrics,
        settings=given | {"rules": rules.model_dump(), "card": card},
        pins=pins,
        findings=[*judgement.findings, *missing],
        tests=judgement.tests,
        warnings=(*warnings, *_empty_cells(evidence), *search_notes, *judgement.warnings),
        exhibits=tables,
    )
    details = [name for name in rows.frame.columns if name.startswith(GROUP) or name in _RESULT_COLUMNS]
    details = [name for name in details if name != "predicted" or "score" not in details]
    shown = ExampleSource(evidence, rows.frame, outcomes[1] if baseline else None, details=details)
    return Evaluation(report, [shown, *(replace(shown, evidence=search, is_extra=True) for search in searches)])


def _search(rows: Rows, evidence: Evidence, seed: int) -> tuple[list[Evidence], list[str]]:
    """Finds each gated metric's worst subgroup in the columns to search. A note tells of each metric without one."""
    named, unnamed = rows.groups(), rows.groups(SEARCHED)
    if not unnamed.width:
        return [], []
    candidates = pl.DataFrame({column.name: column for column in (*unnamed, *named)})
    found, notes = [], []
    for metric in evidence.metrics:
        if not metric.gated or metric.balance is not None:
            continue
        subgroup = worst_subgroup(candidates, named.columns, evidence.model, metric, evidence.clusters, seed)
        if subgroup is None:
            notes.append(
                f"The search found no subgroup of {', '.join(candidates.columns)} that is worse in {metric.name}."
            )
        else:
            against_the_rest = metric.model_copy(update={"held_against": "rest"})
            found.append(replace(evidence, metrics=[against_the_rest], slices=[subgroup]))
    return found, notes


def _empty_cells(evidence: Evidence) -> list[str]:
    sides = (("", evidence.model), (" of the baseline", evidence.baseline))
    counts = {side: table[evidence.metrics[0].name].is_nan().sum() for side, table in sides if table is not None}
    return [
        f"{n:,} rows{side} have an empty or unreadable result. They count as errors, not as zeros."
        for side, n in counts.items()
        if n
    ]
