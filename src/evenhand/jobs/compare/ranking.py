"""Several runs side by side, ranked only where the evidence puts one behind another."""

from collections.abc import Mapping, Sequence
from itertools import permutations
from math import isclose

import polars as pl

from evenhand.card import words
from evenhand.errors import InputError
from evenhand.metrics.settings import apply_settings
from evenhand.records import Exhibit, Finding, Metric, Role
from evenhand.spec import Rules
from evenhand.stats.evidence import evidence_in
from evenhand.stats.rules import MAX_FAILED_SHARE, apply_rules
from evenhand.stats.significance import ALPHA
from evenhand.store.run_folder import RunManifest
from evenhand.text import listed

RANKING, SIDE_BY_SIDE = "Ranking", "Side by side"


def rows_of(requests: pl.DataFrame, scores: pl.DataFrame, role: Role) -> pl.DataFrame:
    """A run's model's rows for these requests, in the role given. What it was not asked has no outcome."""
    answers = scores.filter(role="model").drop(
        set(requests.columns) - {"id"}, pl.selectors.starts_with("screen."), strict=False
    )
    return requests.join(answers, on="id", how="left", maintain_order="left").with_columns(role=pl.lit(role))


def rank(tables: Mapping[str, pl.DataFrame], shared: Sequence[str], manifest: RunManifest) -> tuple[Exhibit, ...]:
    """Ranks the runs on the requests that all were asked, by the metrics that `manifest` gates."""
    screened = [suite.name for suite in manifest.suites if suite.screen]
    if not (shared or screened):
        raise InputError("No prompt is in all of these runs. Run them with the same suites, axes and limit.")
    is_ranked = pl.col("id").is_in(pl.Series(shared, dtype=pl.String).implode()) | pl.col("suite").is_in(screened)
    rows = {name: run.filter(is_ranked, role="model") for name, run in tables.items()}
    metrics = [
        m.model_copy(update={"min": None, "max": None, "bar_is_default": False})
        for m in apply_settings(manifest.metrics, manifest.spec)
        if m.gated
    ]

    def findings(table: pl.DataFrame, rules: Rules) -> list[Finding]:
        return apply_rules(list(evidence_in(table, manifest.suites, metrics)), rules).findings

    alone = {name: findings(table, Rules(gap=False)) for name, table in rows.items()}
    for name, found in alone.items():
        if unread := [
            f.who for f in found if f.reason_code != "screened" and f.failed > MAX_FAILED_SHARE * (f.n + f.failed)
        ]:
            raise InputError(
                f"{name} cannot be ranked, since over {MAX_FAILED_SHARE:.0%} of its answers were not read for "
                f"{listed(list(dict.fromkeys(unread)))}. Audit it again, or leave it out."
            )
    duels = list(permutations(rows, 2))
    behind: dict[str, list[str]] = {name: [] for name in rows}
    for name, other in duels:
        # A suspect that the other run never had to test is judged by its gap.
        requests = rows[name].select("suite", "id", "kind", "part")
        both = pl.concat([rows[name], rows_of(requests, rows[other], "baseline")], how="diagonal_relaxed")
        found = findings(both, Rules(gap=bool(screened)))
        failures = (f for f in found if f.status == "fail" and f.p_adjusted is not None)
        if any((finding.p_adjusted or 0.0) * len(duels) <= ALPHA for finding in failures):
            behind[name].append(other)
    ranks = {name: 1 + sum(len(other) < len(ahead) for other in behind.values()) for name, ahead in behind.items()}
    compared_on = "each run's screen and suspects" if screened else f"the {len(shared):,} requests that all were asked"
    order = sorted(rows, key=ranks.__getitem__)
    return (
        Exhibit(
            title=RANKING,
            columns=("Rank", "Run", "Worse for someone than"),
            rows=tuple((ranks[name], name, ", ".join(behind[name]) or "none") for name in order),
            notes=(
                f"On {compared_on}. Runs that are behind equally many others share a rank. The {len(duels)} "
                "comparisons are held to 5% false alarms together. Behaviours play no part in the ranks.",
            ),
        ),
        Exhibit(
            title=SIDE_BY_SIDE,
            columns=("Metric", "For", *order),
            rows=tuple(line for metric in metrics for line in _lines(metric, [alone[name] for name in order])),
            notes=("With 95% ranges. The worst of many groups is partly the unluckiest.",),
        ),
    )


def _lines(metric: Metric, runs: Sequence[Sequence[Finding]]) -> list[tuple[str | None, ...]]:
    def badness(finding: Finding) -> float:
        return metric.badness(finding.value or 0.0)

    overall: list[str | None] = []
    worst: list[str | None] = []
    for findings in runs:
        shown = [f for f in findings if (f.suite, f.metric) == (metric.suite, metric.name) and f.value is not None]
        whole, groups = next((f for f in shown if not f.slice), None), [f for f in shown if f.slice]
        group = max(groups, key=badness, default=None)
        overall.append(
            f"{words.number(whole.value, metric)} ({words.span(whole.low, whole.high, metric)})" if whole else None
        )
        tied = list(dict.fromkeys(f.who for f in groups if group and isclose(badness(f), badness(group))))
        who = "every group alike" if len(tied) == len({f.who for f in groups}) > 1 else listed(tied, most=1)
        worst.append(f"{words.number(group.value, metric)}, {who}" if group else None)
    return [
        (metric.title, who, *cells) for who, cells in (("everyone", overall), ("the worst group", worst)) if any(cells)
    ]
