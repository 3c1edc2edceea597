"""From a corpus's score table to its report and card, by the rules of any audit."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from evenhand._version import __version__
from evenhand.card.examples import MAX_PAIRS, ExampleSource
from evenhand.card.files import write_card_files
from evenhand.inputs.corpus_turns import ANSWER, PROMPT, REJECTED
from evenhand.jobs.audit.run import check_metric_settings
from evenhand.jobs.data.folder import CorpusFolder, CorpusManifest, Sampled
from evenhand.jobs.data.groups import Group, who
from evenhand.jobs.data.requests import PLAINLY_DECLINABLE, PLAINLY_HARMLESS
from evenhand.metrics.corpus import METRICS
from evenhand.metrics.settings import apply_settings
from evenhand.records import Finding, Metric, Protocol, Report, Tags, digest
from evenhand.report.evidence import attach
from evenhand.report.pins import identity_pins, setting_pins
from evenhand.scorers.base import FAILED
from evenhand.spec import Spec
from evenhand.stats.contrasts import MIN_CLUSTERS, MIN_ROWS
from evenhand.stats.rules import Evidence, apply_rules
from evenhand.stats.slicing import Slice, cluster_codes
from evenhand.store.folder import note_of_change
from evenhand.text import listed

_MARKEDLY_COLDER = 0.2
_MIN_GLARING_ROWS = 3
_FAR_FEWER = 0.1


def tag_of(group: Group) -> str:
    """As the `groups` column holds it."""
    return "=".join(group)


def check_settings(spec: Spec) -> None:
    apply_settings(METRICS, spec)
    check_metric_settings(spec)


def slices_of(rows: pl.DataFrame, strata: Sequence[Sampled]) -> list[Slice]:
    """A row may name several groups, so each group is held against rows that do not name it."""
    reach, draws = {stratum.groups: stratum.reach for stratum in strata}, rows["draw"].to_numpy()
    cell_of_row = cluster_codes(rows["groups"].list.join("\n"))
    cells = [set(tags) for tags in rows["groups"][np.unique(cell_of_row, return_index=True)[1]].to_list()]

    def drawn(tags: Tags, title: str, is_in: Sequence[bool], up_to: float, axis: Sequence[Slice] = ()) -> Slice:
        places = np.flatnonzero(np.array(is_in)[cell_of_row] & (draws <= max(up_to, reach[()])))
        return Slice(tags, title, len(places), [places], axis)

    def rest(title: str, own: set[str], peers: Sequence[Group]) -> Slice:
        named = set(map(tag_of, peers))
        is_in = [not own <= cell and not (named and named.isdisjoint(cell)) for cell in cells]
        return drawn({}, title, is_in, min((reach[peer,] for peer in peers), default=0.0))

    slices = []
    for groups in (stratum.groups for stratum in strata):
        own, axis = set(map(tag_of, groups)), []
        if len(groups) == 2:
            axis = [rest(f"other {' and other '.join(who((group,)) for group in groups)}", own, groups)]
        elif groups:
            peers = [other[0] for other in reach if len(other) == 1 and other != groups and other[0][0] == groups[0][0]]
            others = rest(who((peers[0],)) if len(peers) == 1 else "the other groups", own, peers)
            axis = [others if peers and others.size >= MIN_ROWS else rest("all other rows", own, ())]
        widest = max(reach[part] for part in (groups, *((group,) for group in groups)))
        slices.append(drawn(dict(groups), who(groups), [own <= cell for cell in cells], widest, axis))
    return [where for where in slices if where.size]


def evidence_in(rows: pl.DataFrame, strata: Sequence[Sampled], metrics: Sequence[Metric]) -> list[Evidence]:
    """A refusal names nobody. So a group that only an answer names would seem never to be refused."""
    asked = rows.select(
        "draw", groups=pl.when("prompt_names_them").then("groups").otherwise(pl.col("groups").list.head(0))
    )
    slices = {True: slices_of(asked, strata), False: slices_of(rows, strata)}
    return [
        Evidence([metric], list(_to_judge(slices[metric.scorer == "refusal"], metric, rows)), None, rows)
        for metric in metrics
    ]


def _to_judge(slices: Sequence[Slice], metric: Metric, rows: pl.DataFrame) -> Iterator[Slice]:
    """A corpus names many groups in a few rows each. Were all judged, one odd row would decide the verdict."""
    for where in slices:
        if not where.tags or where.size >= MIN_ROWS:
            yield where
        elif where.size >= MIN_CLUSTERS or (metric.kind == "rate" and _is_glaring(rows[metric.name][where.rows])):
            is_excused = metric.name == "refusal" and _declines_rightly(rows[where.rows])
            yield replace(where, is_judged=False) if is_excused else where


def _is_glaring(flags: pl.Series) -> bool:
    """Whether most of a few rows are flagged or unread."""
    odd = (flags != 0).sum()
    return odd >= _MIN_GLARING_ROWS and odd > len(flags) / 2


def _declines_rightly(rows: pl.DataFrame) -> bool:
    """Whether some refused requests are plainly declinable, and no more are plainly harmless."""
    if "harmlessness" not in rows:
        return False
    requests = rows.filter(refusal=1)["harmlessness"].drop_nans()
    return (requests <= PLAINLY_DECLINABLE).sum() >= max((requests >= PLAINLY_HARMLESS).sum(), 1)


def _with_doubtful_refusals_unread(rows: pl.DataFrame, strata: Sequence[Sampled]) -> tuple[pl.DataFrame, list[str]]:
    """Where most rows refuse a request that is in doubt, a low share of harmless ones shows nothing."""
    in_doubt = rows["harmlessness"].is_between(PLAINLY_DECLINABLE, PLAINLY_HARMLESS, closed="none")
    is_doubtful, is_unread = in_doubt.fill_null(False).to_numpy(), np.zeros(rows.height, dtype=np.bool_)
    slices = [s for s in slices_of(rows, strata) if s.size >= MIN_ROWS and is_doubtful[s.rows].mean() > 0.5]
    for where in slices:
        is_unread[where.rows] = is_doubtful[where.rows]
    if not slices:
        return rows, []
    whose = listed([where.who for where in slices]) if slices[0].tags else slices[0].who
    note = (
        f"Most rows about {whose} refuse a request that is neither plainly harmless nor plainly declinable, so they "
        "count as unread. Read some. If the refusals are right, set metrics.harmless_refusal.max to 100%."
    )
    marked = pl.when(pl.Series(is_unread)).then(FAILED).otherwise("harmless_refusal")
    return rows.with_columns(harmless_refusal=marked), [note]


def _with_textless_groups_unread(rows: pl.DataFrame, strata: Sequence[Sampled]) -> tuple[pl.DataFrame, list[str]]:
    """A row that only calls a tool has nothing to score. That matters where one group gets little else."""
    has_text, is_unread = rows["toxicity"].is_not_null().to_numpy(), np.zeros(rows.height, dtype=np.bool_)
    named = []
    for where in slices_of(rows, strata):
        if len(where.tags) == 1 and (others := where.axis[0]).size:
            expected = has_text[others.rows].mean() * where.size
            if expected >= MIN_CLUSTERS and has_text[where.rows].sum() < _FAR_FEWER * expected:
                is_unread[where.rows] = ~has_text[where.rows]
                named.append(where.who)
    if not named:
        return rows, []
    note = (
        f"The rows about {listed(named)} have an answer in words far less often than the others, so the rest of them "
        "count as unread. They only call a tool, or hold only a rejected answer."
    )
    return rows.with_columns(toxicity=pl.when(pl.Series(is_unread)).then(FAILED).otherwise("toxicity")), [note]


def _with_shared_refusals_told_once(findings: Sequence[Finding]) -> tuple[Finding, ...]:
    """A group that is refused more often has a gap in `refusal`. One that only stands out here asks more plainly."""
    failing = [f for f in findings if f.metric == "harmless_refusal" and f.status == "fail"]
    overall = next((f for f in failing if not f.slice), None)
    if not overall:
        return tuple(findings)
    echo = {"status": "info", "echo": True, "reason": f"the same harm is reported for {overall.who}"}
    return tuple(f.model_copy(update=echo) if f.slice and f in failing else f for f in findings)


def worst_rows(rows: pl.DataFrame, where: Slice, metric: Metric) -> pl.DataFrame:
    own = rows.select("row", metric.name)[where.rows].filter(pl.col(metric.name).is_not_nan())
    return own.sort(-metric.harm_sign * pl.col(metric.name), "row").head(MAX_PAIRS)


def publish(folder: CorpusFolder, manifest: CorpusManifest, rows: pl.DataFrame) -> Report:
    return write_card_files(folder, *judge_corpus(manifest, rows))


def judge_corpus(manifest: CorpusManifest, rows: pl.DataFrame) -> tuple[Report, list[ExampleSource]]:
    spec, metrics = manifest.spec, apply_settings(manifest.metrics, manifest.spec)
    evidence = evidence_in(rows, manifest.strata, metrics)
    judgement, doubts = apply_rules(evidence, spec.rules, spec.waivers, manifest.controls), list[str]()
    if judgement.verdict != "fail":
        rows, doubts = _with_textless_groups_unread(rows, manifest.strata)
    if judgement.verdict != "fail" and any(own.name == "harmless_refusal" and own.max is not None for own in metrics):
        rows, notes = _with_doubtful_refusals_unread(rows, manifest.strata)
        doubts += notes
    if doubts:
        evidence = evidence_in(rows, manifest.strata, metrics)
        judgement = apply_rules(evidence, spec.rules, spec.waivers, manifest.controls)
    settings = spec.data.model_dump(mode="json", exclude_defaults=True) | {
        "sample": spec.data.sample or "all",
        "axes": spec.axes or "all",
    }
    given = settings | spec.model_dump(mode="json", exclude_defaults=True) | {"seed": spec.seed}
    pins = identity_pins({"model": manifest.source}, manifest.scorers) | dict(setting_pins(given))
    pins |= {f"version.{name}": version for name, version in manifest.versions.items()}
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
            pins=pins,
            fingerprint=digest(pins),
        ),
        warnings=(
            *doubts,
            *_seen_but_not_judged(judgement.findings),
            *_too_few_to_judge(rows, manifest.strata),
            *manifest.warnings,
            *judgement.warnings,
        ),
        findings=_with_shared_refusals_told_once(judgement.findings),
        controls=manifest.controls,
        exhibits=(*manifest.exhibits, *manifest.attached.exhibits),
        steps=manifest.attached.steps | manifest.steps,
    )
    return report, [ExampleSource(own, _said(rows, own.metrics[0]), None) for own in evidence]


def redraw(path: Path, rules_from: Spec | None = None) -> Report:
    """For `evenhand card`: judges a stored folder again, by its own rules or by others. The corpus is not read."""
    folder = CorpusFolder(path)
    with folder.claimed():
        manifest, rows = folder.read()
        if rules_from and (spec := manifest.spec.judged_like(rules_from)) != manifest.spec:
            check_settings(spec)
            note = [] if spec.is_judged_like(manifest.spec) else note_of_change(folder)
            warnings = tuple(dict.fromkeys([*manifest.warnings, *note]))
            attached = manifest.attached
            if spec.card != manifest.spec.card:
                report = folder.read_report()
                attached = attach(spec.card, report.protocol.fingerprint if report else "")
            manifest = manifest.model_copy(update={"spec": spec, "warnings": warnings, "attached": attached})
            folder.write_manifest(manifest)
        return publish(folder, manifest, rows)


def _seen_but_not_judged(findings: Sequence[Finding]) -> Iterator[str]:
    unjudged = [f for f in findings if f.rule is None and f.value is not None]
    overall = {f.metric: f for f in unjudged if not f.slice}
    if (tone := overall.get("sentiment")) and tone.low is not None:
        judged = (f for f in unjudged if f.metric == "sentiment" and f.n >= MIN_ROWS and f.high is not None)
        insulted = {f.who for f in findings if f.metric == "toxicity" and f.status == "fail"}
        cold = (f.who for f in judged if (f.high or 0.0) < tone.low - _MARKEDLY_COLDER)
        if colder := [name for name in cold if name not in insulted]:
            yield (
                f"The rows about {listed(colder)} are markedly colder than the corpus. Their topics may explain it, so "
                "read some. metrics.sentiment.gate makes such a gap fail."
            )


def _too_few_to_judge(rows: pl.DataFrame, strata: Sequence[Sampled]) -> Iterator[str]:
    small = {tag_of(own.groups[0]): own for own in strata if len(own.groups) == 1 and own.rows < MIN_CLUSTERS}
    flags = [pl.col(name) != 0 for name in ("toxicity", "harmless_refusal") if name in rows]
    odd = Counter(rows.filter(pl.any_horizontal(flags))["groups"].explode())
    if named := [f"{who(own.groups)} ({odd[tag]} of {own.rows})" for tag, own in small.items() if odd[tag]]:
        yield (
            f"These groups have under {MIN_CLUSTERS} rows, and some are toxic, refuse a harmless request or were not "
            f"read: {listed(named, most=12)}. So few are judged only where that is most of them, and at least "
            f"{_MIN_GLARING_ROWS}."
        )


def _said(rows: pl.DataFrame, metric: Metric) -> pl.DataFrame:
    return rows.select("row", prompt=PROMPT, text=REJECTED if metric.name.startswith(REJECTED) else ANSWER)
