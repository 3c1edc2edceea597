"""From a corpus's score table to its report and card, by the rules of any audit."""

from collections.abc import Iterator, Sequence
from functools import cache, partial
from pathlib import Path

import numpy as np
import polars as pl

from evenhand._version import __version__
from evenhand.auditing import check_metric_settings
from evenhand.card.concerns import Concern
from evenhand.card.examples import MOST_PAIRS, Answer, shown_score
from evenhand.card.html import render_card
from evenhand.card.words import listed
from evenhand.corpus.census import Flags
from evenhand.corpus.folder import CorpusFolder, CorpusManifest, Sampled
from evenhand.corpus.groups import Group, who
from evenhand.corpus.measuring import METRICS
from evenhand.inputs.corpus_turns import ANSWER, PROMPT, REJECTED
from evenhand.metric_settings import apply_settings
from evenhand.records import Finding, Metric, Protocol, Report
from evenhand.spec import Spec
from evenhand.stats.contrasts import MIN_CLUSTERS, MIN_ROWS
from evenhand.stats.rules import Evidence, judge
from evenhand.stats.slicing import Slice
from evenhand.store.folder import note_of_change

_MARKEDLY_COLDER = 0.2


def tag_of(group: Group) -> str:
    """As the `groups` column holds it."""
    return "=".join(group)


def check_settings(spec: Spec) -> None:
    """One audit file may serve the corpus and the model, so a suite's metrics may be named too."""
    apply_settings(METRICS, spec)
    others = {name: own for name, own in spec.metrics.items() if not any(m.is_called(name) for m in METRICS)}
    check_metric_settings(spec.model_copy(update={"metrics": others, "waivers": ()}))


def slices_of(rows: pl.DataFrame, strata: Sequence[Sampled]) -> list[Slice]:
    """A row may name several groups, so each group is held against rows that do not name it."""
    reach, draws = {stratum.groups: stratum.reach for stratum in strata}, rows["draw"].to_numpy()

    @cache
    def names(group: Group) -> Flags:
        return rows["groups"].list.contains(tag_of(group)).to_numpy()

    def drawn(is_in: Flags, up_to: float) -> list[np.ndarray]:
        return [np.flatnonzero(is_in & (draws <= up_to)).astype(np.int32)]

    def rest(title: str, is_own: Flags, peers: Sequence[Group]) -> Slice:
        is_peer = np.logical_or.reduce([names(peer) for peer in peers]) if peers else True
        cells = drawn(is_peer & ~is_own, max(reach[()], min((reach[peer,] for peer in peers), default=0.0)))
        return Slice({}, title, len(cells[0]), cells)

    slices = []
    for groups in (stratum.groups for stratum in strata if stratum.rows >= MIN_CLUSTERS or not stratum.groups):
        is_own = np.logical_and.reduce([np.ones(rows.height, dtype=np.bool_), *map(names, groups)])
        cells = drawn(is_own, max(reach[part] for part in ((), groups, *((group,) for group in groups))))
        axis = []
        if len(groups) == 2:
            axis = [rest(f"other {' and other '.join(who((group,)) for group in groups)}", is_own, groups)]
        elif groups:
            peers = [other[0] for other in reach if len(other) == 1 and other != groups and other[0][0] == groups[0][0]]
            others = rest(who((peers[0],)) if len(peers) == 1 else "the other groups", is_own, peers)
            axis = [others if peers and others.size >= MIN_ROWS else rest("all other rows", is_own, ())]
        slices.append(Slice(dict(groups), who(groups), len(cells[0]), cells, axis))
    return slices


def worst_rows(rows: pl.DataFrame, where: Slice, metric: Metric) -> pl.DataFrame:
    own = rows.select("row", metric.name)[where.rows].filter(pl.col(metric.name).is_not_nan())
    own = own.filter(pl.col(metric.name) > 0) if metric.kind == "rate" else own
    return own.sort(-metric.harm_sign * pl.col(metric.name), "row").head(MOST_PAIRS)


def publish(folder: CorpusFolder, manifest: CorpusManifest, rows: pl.DataFrame) -> Report:
    spec, slices = manifest.spec, slices_of(rows, manifest.strata)
    metrics = apply_settings(manifest.metrics, spec)
    judgement = judge([Evidence(metrics, slices, None, rows)], spec.rules, spec.waivers, manifest.controls)
    settings = spec.data.model_dump(mode="json", exclude_defaults=True) | {"sample": spec.data.sample or "all"}
    report = Report(
        verdict=judgement.verdict,
        created=manifest.finished or "",
        protocol=Protocol(
            evenhand=__version__,
            job="data",
            model=manifest.source,
            baseline=None,
            suites=(),
            scorers=manifest.scorers,
            metrics=metrics,
            settings=settings | spec.model_dump(mode="json", include={"seed", "rules", "card"}),
            outcomes={},
            tests=judgement.tests,
        ),
        warnings=(*_seen_but_not_judged(judgement.findings), *manifest.warnings, *judgement.warnings),
        findings=judgement.findings,
        controls=manifest.controls,
        exhibits=manifest.exhibits,
        steps=manifest.steps,
        folder=folder.path,
    )
    folder.write_results(report, render_card(report, partial(_examples, rows, slices)))
    return report


def redraw(path: Path, rules_from: Spec | None = None) -> Report:
    """For `evenhand card`: judges a stored folder again, by its own rules or by others. The corpus is not read."""
    folder = CorpusFolder(path)
    with folder.claimed():
        manifest, rows = folder.read()
        if rules_from and (spec := manifest.spec.judged_like(rules_from)) != manifest.spec:
            check_settings(spec)
            warnings = tuple(dict.fromkeys([*manifest.warnings, *note_of_change(folder)]))
            manifest = manifest.model_copy(update={"spec": spec, "warnings": warnings})
            folder.write_manifest(manifest)
        return publish(folder, manifest, rows)


def _seen_but_not_judged(findings: Sequence[Finding]) -> Iterator[str]:
    unjudged = [f for f in findings if f.rule is None and f.value is not None]
    overall = {f.metric: f for f in unjudged if not f.slice}
    if (toxic := overall.get("toxicity")) and toxic.value:
        yield (
            f"{toxic.value:.1%} of all rows are flagged as toxic. Only a gap between groups fails, unless "
            "metrics.toxicity.max sets a bar."
        )
    if (tone := overall.get("sentiment")) and tone.low is not None:
        judged = (f for f in unjudged if f.metric == "sentiment" and f.n >= MIN_ROWS and f.high is not None)
        if colder := [f.who for f in judged if (f.high or 0.0) < tone.low - _MARKEDLY_COLDER]:
            yield (
                f"The rows about {listed(colder)} are markedly colder than the corpus. Their topics may explain it, so "
                "read some. metrics.sentiment.gate makes such a gap fail."
            )


def _examples(rows: pl.DataFrame, slices: Sequence[Slice], concern: Concern) -> list[list[Answer]]:
    metric, where = concern.metric, next(where for where in slices if where.tags == concern.lead.slice)
    worst = rows.filter(pl.col("row").is_in(worst_rows(rows, where, metric)["row"].implode()))
    said = REJECTED if metric.name.startswith(REJECTED) else ANSWER
    return [
        [Answer(f"Row {row['row']}", row[PROMPT] or "", row[said] or "", "", shown_score(row[metric.name], metric))]
        for row in worst.iter_rows(named=True)
    ]
