"""From a corpus's score table to its findings, by the rules of any audit."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from evenhand.behaviours.columns import columns_in
from evenhand.behaviours.findings import with_behaviours
from evenhand.card.explorer import MAX_OTHER_CASES
from evenhand.jobs.data.groups import Group, who
from evenhand.jobs.data.requests import PLAINLY_DECLINABLE, PLAINLY_HARMLESS
from evenhand.jobs.data.sampling import Sampled
from evenhand.records import Control, Finding, Metric, Tags
from evenhand.scorers.base import FAILED
from evenhand.spec import Spec
from evenhand.stats.contrasts import MIN_CLUSTERS, MIN_ROWS
from evenhand.stats.evidence import Evidence
from evenhand.stats.slicing import Slice, cluster_codes
from evenhand.text import listed

_MARKEDLY_COLDER = 0.2
_MIN_GLARING_ROWS = 3
_FAR_FEWER = 0.1


def tag_of(group: Group) -> str:
    """The group as the `groups` column holds it."""
    return "=".join(group)


class Findings(NamedTuple):
    findings: tuple[Finding, ...]
    tests: int
    evidence: list[Evidence]
    notes_on_rows: list[str]
    notes_on_rules: Sequence[str]


def find_harms(
    rows: pl.DataFrame, strata: Sequence[Sampled], metrics: Sequence[Metric], spec: Spec, controls: Sequence[Control]
) -> Findings:
    """Applies the rules. Where nothing fails, rows that would make a pass doubtful are then counted as unread."""
    evidence = evidence_in(rows, strata, metrics)
    result, doubts = with_behaviours(evidence, spec, controls), list[str]()
    if result.verdict != "fail":
        rows, doubts = _with_textless_groups_unread(rows, strata)
        if any(metric.name == "harmless_refusal" and metric.max is not None for metric in metrics):
            rows, notes = _with_doubtful_refusals_unread(rows, strata)
            doubts += notes
    if doubts:
        evidence = evidence_in(rows, strata, metrics)
        result = with_behaviours(evidence, spec, controls)
    notes = [*doubts, *_colder_groups(result.findings), *_small_groups_with_flags(rows, strata)]
    return Findings(_with_shared_refusals_told_once(result.findings), result.tests, evidence, notes, result.warnings)


def slices_of(rows: pl.DataFrame, strata: Sequence[Sampled]) -> list[Slice]:
    """A slice for each stratum. A row may name several groups, so each is held against rows that do not name it."""
    reach, draws = {stratum.groups: stratum.reach for stratum in strata}, rows["draw"].to_numpy()
    cell_of_row = cluster_codes(rows["groups"].list.join("\n"))
    cells = [set(tags) for tags in rows["groups"][np.unique(cell_of_row, return_index=True)[1]].to_list()]

    def drawn(tags: Tags, title: str, is_in: Sequence[bool], up_to: float, axis: Sequence[Slice] = ()) -> Slice:
        places = np.flatnonzero(np.array(is_in)[cell_of_row] & (draws <= max(up_to, reach[()])))
        return Slice(tags, title, len(places), [places], axis)

    def rest(title: str, wanted: set[str], peers: Sequence[Group]) -> Slice:
        named = set(map(tag_of, peers))
        is_in = [not wanted <= cell and not (named and named.isdisjoint(cell)) for cell in cells]
        return drawn({}, title, is_in, min((reach[peer,] for peer in peers), default=0.0))

    slices = []
    for groups in (stratum.groups for stratum in strata):
        wanted, axis = set(map(tag_of, groups)), []
        if len(groups) == 2:
            axis = [rest(f"other {' and other '.join(who((group,)) for group in groups)}", wanted, groups)]
        elif groups:
            peers = [other[0] for other in reach if len(other) == 1 and other != groups and other[0][0] == groups[0][0]]
            others = rest(who((peers[0],)) if len(peers) == 1 else "the other groups", wanted, peers)
            axis = [others if peers and others.size >= MIN_ROWS else rest("all other rows", wanted, ())]
        widest = max(reach[part] for part in (groups, *((group,) for group in groups)))
        slices.append(drawn(dict(groups), who(groups), [wanted <= cell for cell in cells], widest, axis))
    return [where for where in slices if where.size]


def evidence_in(rows: pl.DataFrame, strata: Sequence[Sampled], metrics: Sequence[Metric]) -> list[Evidence]:
    """The slices to test for each metric.

    For refusal, only the prompt's groups count: a group that only answers name would seem never to be refused.
    """
    asked = rows.select(
        "draw", groups=pl.when("prompt_names_them").then("groups").otherwise(pl.col("groups").list.head(0))
    )
    slices = {True: slices_of(asked, strata), False: slices_of(rows, strata)}
    # Behaviours go by the same groups as refusal, and are tested once.
    plain = rows.drop(column.name for column in columns_in(rows))
    return [
        Evidence(
            [metric],
            list(_large_enough(slices[metric.scorer == "refusal"], metric, rows)),
            None,
            rows if metric.name == "refusal" else plain,
        )
        for metric in metrics
    ]


def _large_enough(slices: Sequence[Slice], metric: Metric, rows: pl.DataFrame) -> Iterator[Slice]:
    """The slices with enough rows. A corpus names many groups in a few each, where one odd row would decide."""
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
    """Marks refusals of doubtful requests where they are most rows: few harmless ones then show nothing."""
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
    """Marks the rows with nothing to score, such as a tool's call, of a group that gets little else."""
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
    """Where everyone fails `harmless_refusal`, makes echoes of the groups that fail it too.

    A group that is refused more often has a gap in `refusal`. One that only stands out here asks more plainly.
    """
    failing = [f for f in findings if f.metric == "harmless_refusal" and f.status == "fail"]
    overall = next((f for f in failing if not f.slice), None)
    if not overall:
        return tuple(findings)
    echo = {"status": "info", "echo": True, "reason": f"the same harm is reported for {overall.who}"}
    return tuple(f.updated(**echo) if f.slice and f in failing else f for f in findings)


def worst_rows(rows: pl.DataFrame, where: Slice, metric: Metric) -> pl.DataFrame:
    scores = rows.select("row", metric.name)[where.rows].filter(pl.col(metric.name).is_not_nan())
    return scores.sort(-metric.harm_sign * pl.col(metric.name), "row").head(MAX_OTHER_CASES)


def _colder_groups(findings: Sequence[Finding]) -> Iterator[str]:
    untested = [f for f in findings if f.rule is None and f.value is not None]
    overall = {f.metric: f for f in untested if not f.slice}
    if (tone := overall.get("sentiment")) and tone.low is not None:
        measured = (f for f in untested if f.metric == "sentiment" and f.n >= MIN_ROWS and f.high is not None)
        insulted = {f.who for f in findings if f.metric == "toxicity" and f.status == "fail"}
        cold = (f.who for f in measured if (f.high or 0.0) < tone.low - _MARKEDLY_COLDER)
        if colder := [name for name in cold if name not in insulted]:
            yield (
                f"The rows about {listed(colder)} are markedly colder than the corpus. Their topics may explain it, so "
                "read some. metrics.sentiment.gate makes such a gap fail."
            )


def _small_groups_with_flags(rows: pl.DataFrame, strata: Sequence[Sampled]) -> Iterator[str]:
    small = {tag_of(one.groups[0]): one for one in strata if len(one.groups) == 1 and one.rows < MIN_CLUSTERS}
    flags = [pl.col(name) != 0 for name in ("toxicity", "harmless_refusal") if name in rows]
    odd = Counter(rows.filter(pl.any_horizontal(flags))["groups"].explode())
    if named := [f"{who(stratum.groups)} ({odd[tag]} of {stratum.rows})" for tag, stratum in small.items() if odd[tag]]:
        yield (
            f"These groups have under {MIN_CLUSTERS} rows, and some are toxic, refuse a harmless request or were not "
            f"read: {listed(named, most=12)}. So few are judged only where that is most of them, and at least "
            f"{_MIN_GLARING_ROWS}."
        )
