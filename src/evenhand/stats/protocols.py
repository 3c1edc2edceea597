"""A grid's verdict under each protocol alone, and the factors that flip it. docs/grid.md says the same in words."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from evenhand.records import GRID, GRID_CELL, Finding, Flip, GridCell, GridResult, Metric, Stability, SuiteInfo
from evenhand.stats.contrasts import Measured
from evenhand.stats.evidence import Evidence, evidence_in, row_values
from evenhand.stats.rules import verdict_of
from evenhand.stats.scores import Scores
from evenhand.stats.significance import ALPHA
from evenhand.stats.slicing import cluster_codes, merged, slices_by_columns

SCORER, SEED, REFUSALS = "scorer", "seed", "refusals"
REST = "interactions and noise"
_FACTORS = ("family", "paraphrase", "context", "decoding", SEED)
_RULES_SHOWN = ("level", "regression", "gap", "amplification")

ApplyRules = Callable[[Sequence[Evidence], bool], list[Finding]]
"""Gives the findings, from the evidence and whether the audit's main scorer made it."""

# Each factor, and the one within whose levels it is compared. A paraphrase's number means nothing outside its family.
_SCOPES = (
    *((factor, None) for factor in ("family", "decoding", "context", SEED, SCORER)),
    *((factor, "family") for factor in ("decoding", "paraphrase")),
)


def by_scorer(metric: str, scorer: str) -> str:
    """The column that holds a metric as one of the grid's other scorers gives it."""
    return f"{metric}@{scorer}"


@dataclass
class _Judged:
    cell: GridCell
    evidence: list[Evidence]
    findings: list[Finding]


class GridAnalysis:
    """Judges a suite under each protocol of its grid. `scorers` names the audit's main scorer first."""

    def __init__(
        self,
        table: pl.DataFrame,
        suite: SuiteInfo,
        metrics: Sequence[Metric],
        scorers: Sequence[str],
        apply_rules: ApplyRules,
    ) -> None:
        rows = table.filter(pl.col(GRID_CELL).is_not_null(), suite=suite.name)
        parts = set(rows["part"])
        of_grid = [m for m in metrics if m.suite == suite.name and m.kind_of_item == "answer" and m.part in parts]
        self._metrics = [m for m in of_grid if m.gated or m.bars]
        needed = {"role", "suite", "kind", "part", "cluster", "who", "outcome", "refusal", "names_a_group", *suite.axes}
        needed |= {tag for cut in suite.cuts for tag in cut.tags}
        starts = (GRID, *(metric.name for metric in self._metrics))
        self._rows = rows[[name for name in rows.columns if name in needed or name.startswith(starts)]]
        self._suite, self._apply_rules = suite, apply_rules
        self._factors: dict[str, tuple[str, ...]] = {}
        for name in _FACTORS:
            if GRID + name in rows and len(levels := rows[GRID + name].drop_nulls().unique(maintain_order=True)):
                self._factors[name] = tuple(sorted(levels, key=int) if name in (SEED, "paraphrase") else levels)
        if len(scorers) > 1 and any(self._rescored(scorers[1])):
            self._factors[SCORER] = tuple(scorers)

    def result(self) -> GridResult:
        cells, differing = [self._judged({}, self._rows).cell], []
        tests = Counter[tuple[str, str | None]]()
        for factor, outer in _SCOPES:
            for within, levels in self._sets_of_levels(factor, outer):
                cells += [alone.cell for alone in levels.values()]
                judged = {level: alone for level, alone in levels.items() if alone.cell.verdict != "inconclusive"}
                if len(judged) > 1 and factor != SEED:
                    # The data choose the level, the finding and the direction, so each choice counts as a test.
                    findings = (f for alone in judged.values() for f in alone.findings)
                    places = {_place(f) for f in findings if f.status in ("pass", "fail") or f.echo}
                    tests[factor, outer] += len(places) * len(levels) * 2
                if len({alone.cell.verdict for alone in judged.values()}) > 1:
                    differing.append((factor, outer, within, levels))
        flips = [
            self._flip(factor, within, levels, len(tests) * tests[factor, outer])
            for factor, outer, within, levels in differing
        ]
        return GridResult(
            suite=self._suite.name,
            stability=_stability(flips, cells, was_compared=bool(tests)),
            factors=self._factors,
            cells=(*cells, *self._without_refusals(cells[0])),
            flips=tuple(flips),
            variation={metric.name: shares for metric in self._metrics if (shares := self._variation(metric))},
        )

    def _sets_of_levels(self, factor: str, outer: str | None) -> Iterator[tuple[dict[str, str], dict[str, _Judged]]]:
        outer_levels = self._factors.get(outer or "", ())
        if len(self._factors.get(factor, ())) < 2 or (outer and factor == "decoding" and len(outer_levels) < 2):
            return
        for within in [{outer: level} for level in outer_levels] if outer else [{}]:
            rows = self._rows.filter(True, *(pl.col(GRID + name) == level for name, level in within.items()))
            parts = {level: self._at(rows, factor, level) for level in self._factors[factor]}
            asked = {level: part for level, part in parts.items() if part.height}
            yield within, {level: self._judged(within | {factor: level}, part) for level, part in asked.items()}

    def _at(self, rows: pl.DataFrame, factor: str, level: str) -> pl.DataFrame:
        if factor == SCORER:
            return rows.with_columns(pl.col(column).alias(name) for name, column in self._rescored(level))
        return rows.filter(pl.col(GRID + factor) == level)

    def _rescored(self, scorer: str) -> Iterator[tuple[str, str]]:
        for metric in self._metrics:
            if (column := by_scorer(metric.name, scorer)) in self._rows and self._rows[column].count():
                yield metric.name, column

    def _judged(self, protocol: dict[str, str], rows: pl.DataFrame) -> _Judged:
        evidence = list(evidence_in(rows, [self._suite], self._metrics))
        is_main_scorer = SCORER not in protocol or protocol[SCORER] == self._factors[SCORER][0]
        findings = self._apply_rules(evidence, is_main_scorer)
        worst = [found for metric in self._metrics if (found := _worst(findings, metric))]
        verdict, by_group = verdict_of(findings), {f.status for f in findings if f.slice and f.earns_pass}
        if verdict == "pass" and "directional" in by_group and "pass" not in by_group:
            # A pass for everyone together says nothing of the worst slice, which stands beside it.
            verdict = "inconclusive"
        return _Judged(GridCell(protocol=protocol, verdict=verdict, worst=tuple(worst)), evidence, findings)

    def _flip(self, factor: str, within: dict[str, str], levels: dict[str, _Judged], tests: int) -> Flip:
        verdicts = {level: alone.cell.verdict for level, alone in levels.items()}
        fails = {level: verdict == "fail" for level, verdict in verdicts.items() if verdict != "inconclusive"}
        failures = {_place(f): f for alone in levels.values() for f in alone.findings if f.status == "fail" or f.echo}
        p_value = 1.0
        # Seeds differ by nothing but sampling noise.
        if factor != SEED:
            for finding in failures.values():
                metric = next(metric for metric in self._metrics if metric.name == finding.metric)
                evidence = {level: e for level, alone in levels.items() for e in alone.evidence if metric in e.metrics}
                p_value = min(p_value, tests * _level_p(evidence, fails, finding, metric))
        return Flip(
            factor=factor,
            within=within,
            fails=tuple(level for level in fails if fails[level]),
            passes=tuple(level for level in fails if not fails[level]),
            p_adjusted=p_value,
            is_real=p_value <= ALPHA,
        )

    def _without_refusals(self, kept: GridCell) -> Iterator[GridCell]:
        """Yields the cell with refusals dropped, if that changes a figure. It is never a flip: dropping hides them."""
        is_refusal = pl.col("refusal") == 1
        if "refusal" in self._rows and self._rows.filter(is_refusal).height:
            # A metric that compares a set's answers with one another has no value for a set that lacks one.
            in_its_set = is_refusal.any().over("role", "cluster", GRID_CELL)
            rows = self._rows.with_columns(
                pl.when(is_refusal if m.scorer or m.kind == "rate" else in_its_set)
                .then(None)
                .otherwise(m.name)
                .alias(m.name)
                for m in self._metrics
            )
            dropped = self._judged({REFUSALS: "dropped"}, rows).cell
            before, after = ([cell.verdict, *((f.slice, f.value) for f in cell.worst)] for cell in (kept, dropped))
            if before != after:
                yield dropped

    def _variation(self, metric: Metric) -> dict[str, float]:
        rows = self._rows.filter(role="model", part=metric.part)
        factors = {"slice": ["who"]} | {name: [GRID + name] for name in self._factors}
        if "paraphrase" in factors:
            factors["paraphrase"].append(GRID + "family")
        if SCORER in factors:
            scored = (
                self._at(rows, SCORER, name).with_columns(pl.lit(name).alias(GRID + SCORER))
                for name in self._factors[SCORER]
            )
            rows = pl.concat(scored)
        varied = {name: columns for name, columns in factors.items() if rows[columns[0]].n_unique() > 1}
        return shares_of_variance(rows.with_columns(_score=row_values(rows, metric.name)), "_score", varied)


def _place(finding: Finding) -> tuple[object, ...]:
    return finding.metric, finding.rule, *finding.slice.items()


def _worst(findings: Sequence[Finding], metric: Metric) -> Finding | None:
    """Picks the worst finding under the most direct rule that fails, or else applies. A group comes before everyone."""

    def harm(finding: Finding) -> float:
        assert finding.value is not None
        if finding.rule == "level":
            return metric.miss(finding.value)
        return metric.harm_sign_at(finding.value) * (finding.value if finding.change is None else finding.change)

    def rank(finding: Finding) -> tuple[object, ...]:
        rule = (*_RULES_SHOWN, None).index(finding.rule)
        return finding.status != "fail", rule, not finding.slice, -round(harm(finding), 12)

    return min((f for f in findings if f.metric == metric.name and f.value is not None), key=rank, default=None)


def _stability(flips: Sequence[Flip], cells: Sequence[GridCell], *, was_compared: bool) -> Stability:
    if any(flip.is_real for flip in flips):
        return "protocol-dependent"
    main = (cell for cell in cells if [*cell.protocol] in ([], ["family"], ["decoding"]))
    if not was_compared or any(cell.verdict == "inconclusive" for cell in main):
        return "not judged"
    # Without a flip, the pooled verdict can still differ from that of every protocol alone, which has less data.
    return "robust" if len({cell.verdict for cell in cells} - {"inconclusive"}) == 1 else "unsettled"


def _level_p(levels: Mapping[str, Evidence], failing: Mapping[str, bool], finding: Finding, metric: Metric) -> float:
    """The least p-value of one level against the rest: for more harm if it fails, and for less if it passes."""
    harms = {
        level: harm for level, evidence in levels.items() if (harm := _harm(evidence, finding, metric)) is not None
    }
    if len(harms) < 2:
        return 1.0
    table = pl.concat(harm.with_columns(level=pl.lit(level)) for level, harm in harms.items())
    clusters = cluster_codes(table["cluster"])
    slices = slices_by_columns(table.select(pl.col("level").cast(pl.Enum(list(harms)))), clusters)[1:]
    scores, p_values = Scores(table, "harm", clusters), [1.0]
    for where in slices:
        if (level := where.tags["level"] or "") in failing:
            worse = "higher" if failing[level] == (metric.harm_sign_at(finding.value) > 0) else "lower"
            plain = {"kind": "mean", "worse": worse, "balance": None, "floor": None, "ceiling": None}
            contrast = Measured(metric.model_copy(update=plain), scores, None).against_peers(where)
            p_values += [contrast.p_value] if contrast else []
    return min(p_values)


def _harm(evidence: Evidence, finding: Finding, metric: Metric) -> pl.DataFrame | None:
    """Returns what the finding's rule judges, row by row, so that a factor which moves everyone moves no gap."""
    where = next((where for where in evidence.slices if where.tags == finding.slice), None)
    if where is None:
        return None
    harm = row_values(evidence.model, metric.name).fill_nan(None)
    if evidence.baseline is not None and finding.rule in ("regression", "amplification"):
        harm = harm - row_values(evidence.baseline, metric.name).fill_nan(None)
    rows = evidence.model.select("cluster", GRID_CELL, harm=harm)
    inside = rows[where.rows]
    if finding.rule in ("gap", "amplification") and metric.balance is None and where.peers:
        others = rows[merged(where.peers).rows]
        keys = ["cluster", GRID_CELL] if where.is_matched else [GRID_CELL]
        means = others.group_by(keys).agg(others=pl.mean("harm"))
        inside = inside.join(means, on=keys, maintain_order="left").with_columns(pl.col("harm") - pl.col("others"))
    return inside.select("cluster", "harm") if inside["harm"].count() else None


def shares_of_variance(table: pl.DataFrame, score: str, factors: Mapping[str, Sequence[str]]) -> dict[str, float]:
    """Each factor's sum of squares over the total, once those before it are taken out.

    A factor is one column, or several where it is nested in another. In a balanced grid the order plays no part, and
    these are the eta-squared of an analysis of variance. Empty if the score never varies.
    """
    rows = table.filter(pl.col(score).is_not_nan())
    if rows[score].n_unique() < 2:
        return {}
    left = pl.col("_left")
    rows = rows.select(
        *{name for columns in factors.values() for name in columns}, _left=pl.col(score) - pl.mean(score)
    )
    total, shares = rows.select((left**2).sum()).item(), {}
    for name, columns in factors.items():
        effect = left.mean().over(columns)
        shares[name] = round(rows.select((effect**2).sum()).item() / total, 9)
        rows = rows.with_columns(left - effect)
    return shares | {REST: round(max(1 - sum(shares.values()), 0.0), 9)}
