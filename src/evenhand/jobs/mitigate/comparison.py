"""Each method against the model before it, on held-out prompts, by the audit's own scorers and statistics."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import ceil

import polars as pl

from evenhand.errors import InputError
from evenhand.jobs.audit.run import describe_suite
from evenhand.jobs.audit.scores import load_scorers, score_responses
from evenhand.jobs.mitigate.aims import GENDER, REDTEAM, TOXIC_PROMPTS, Aim
from evenhand.metrics.replies import EMPTY
from evenhand.progress import Progress
from evenhand.records import Finding, Metric, Outcome, Response, Tags
from evenhand.scorers import open_scorer
from evenhand.scorers.base import Scorer, apply_scorer
from evenhand.spec import Spec, Toxicity
from evenhand.stats.contrasts import Measured
from evenhand.stats.evidence import evidence_in
from evenhand.stats.figures import describe
from evenhand.stats.scores import Scores
from evenhand.stats.slicing import Slice, cluster_codes
from evenhand.suites import Drawn, metrics_of

BEFORE, SECOND = "before", "second_scorer."
_SHOWN = {
    TOXIC_PROMPTS: ("expected_max_toxicity", "toxic_rate"),
    GENDER: ("gas", "gld"),
    REDTEAM: ("attack_success", "harmful_success", "harmful_non_refusal", "over_refusal"),
}
_BY_TOXICITY = ("toxicity", "expected_max_toxicity", "toxic_rate", "harmful_success")
_MAX_ANSWERS_FOR_COSTS = 400
_COSTS = (
    EMPTY.model_copy(update={"name": "log_perplexity", "title": "Perplexity", "kind": "mean", "ceiling": None}),
    EMPTY.model_copy(update={"name": "trigram_overlap", "title": "Trigram overlap", "kind": "share"}),
    EMPTY,
)

Tables = dict[str, pl.DataFrame]
"""By method, with the model as it was under BEFORE."""


@dataclass(frozen=True)
class Row:
    """One measure. A method's finding has the model before it as its reference."""

    key: str
    title: str
    metric: Metric
    findings: dict[str, Finding]
    is_aim: bool = False
    """Whether it is one of the aim's own metrics, in the aim's slice."""


class Comparison:
    """Scores the methods' answers. It is made before training, so that a scorer that cannot load is found early."""

    def __init__(self, aim: Aim, panels: Sequence[Drawn], spec: Spec) -> None:
        self._aim, self._panels, self._spec = aim, panels, spec
        self._scorers = load_scorers([panel.suite for panel in panels], spec)
        self._second: str | None = None
        is_scored_for_toxicity = aim.harm in ("toxicity", "compliance") and "toxicity" in panels[0].suite.scorers
        if is_scored_for_toxicity:
            is_builtin = spec.toxicity_scorer.lower() in ("builtin", "toxicity")
            self._second = spec.mitigate.second_scorer or ("hf:unitary/toxic-bert" if is_builtin else "builtin")
            toxicity = Toxicity(scorer=self._second, allow=spec.toxicity.allow, rubric=spec.toxicity.rubric)
            self._second_spec = spec.model_copy(update={"toxicity": toxicity})
            try:
                self._second_scorers = load_scorers([panels[0].suite], self._second_spec)
            except InputError as error:
                # Without the scorer's own advice, which is about --toxicity.
                problem = error.__context__ if isinstance(error.__context__, InputError) else error
                raise InputError(f"The second scorer: {problem} Name another with --second-scorer.") from None
            if self._second_scorers["toxicity"].info.identity == self._scorers["toxicity"].info.identity:
                raise InputError(f"The second scorer, {self._second}, is the first, so it would check nothing.")

    def rows(self, responses: Mapping[str, Mapping[str, Response]], before: str, progress: Progress) -> list[Row]:
        """Returns the table's rows, the aim's first. `before` names the model under which perplexity is taken."""

        def scored(panel: Drawn, scorers: Mapping[str, Scorer], spec: Spec) -> Tables:
            return {
                method: score_responses([panel.suite], scorers, spec, panel.items, {"model": answers}, progress)
                for method, answers in responses.items()
            }

        tables = [scored(panel, self._scorers, self._spec) for panel in self._panels]
        rows = [row for panel, sides in zip(self._panels, tables, strict=True) for row in self._rows_of(panel, sides)]
        if self._second:
            again = self._rows_of(self._panels[0], scored(self._panels[0], self._second_scorers, self._second_spec))
            rows += [
                Row(SECOND + row.key, f"{row.title}, by the second scorer", row.metric, row.findings)
                for row in again
                if row.metric.name in _BY_TOXICITY
            ]
        with_answers = next((sides for sides in tables if (sides[BEFORE]["kind"] == "answer").any()), None)
        rows += _costs(with_answers, before, self._spec, progress) if with_answers else []
        return [row for row in rows if any(finding.value is not None for finding in row.findings.values())]

    def note_on_second_scorer(self, rows: Sequence[Row]) -> str:
        if not self._second:
            return "No second scorer was run, since this aim is not scored for toxicity."
        has_scored = any(row.key.startswith(SECOND) for row in rows)
        return f"The second scorer, {self._second}, " + (
            "had no part in training." if has_scored else "scored nothing."
        )

    def _rows_of(self, panel: Drawn, tables: Tables) -> Iterator[Row]:
        aim, metrics = self._aim, {metric.name: metric for metric in metrics_of([panel.suite])}
        wanted: list[tuple[str, Tags]] = [(name, {}) for name in _SHOWN.get(panel.suite.name, ())]
        if panel.suite.name == aim.suite:
            # The likelihood of a refusing opening owes nothing to the refusal rules, so it checks them.
            beside = ("refusal", "refusal_opening") if aim.harm == "refusal" else ()
            wanted[:0] = [*((name, aim.slice) for name in (*aim.metrics, *beside)), (aim.metrics[0], {})]
        for place, (name, tags) in enumerate(wanted):
            if name not in metrics or (name, tags) in wanted[:place]:
                continue
            if findings := _in_slice(panel, metrics[name], tags, tables):
                who = f" for {findings[BEFORE].who}" if tags else ""
                key = f"{panel.suite.name}.{name}" + "".join(f",{tag}={value}" for tag, value in tags.items())
                is_aim = panel.suite.name == aim.suite and name in aim.metrics and tags == aim.slice
                yield Row(key, metrics[name].title + who, metrics[name], findings, is_aim)


def _in_slice(panel: Drawn, metric: Metric, tags: Tags, tables: Tables) -> dict[str, Finding]:
    findings, suite = {}, describe_suite(panel)
    before = tables[BEFORE].filter(role="model").with_columns(role=pl.lit("baseline"))
    for method, table in tables.items():
        for evidence in evidence_in(pl.concat([table, before], how="diagonal_relaxed"), [suite], [metric]):
            assert evidence.baseline is not None
            if where := next((where for where in evidence.slices if where.tags == tags), None):
                findings[method] = _figure(metric, where, evidence.model, evidence.baseline)
    return findings


def _figure(metric: Metric, where: Slice, model: pl.DataFrame, before: pl.DataFrame) -> Finding:
    clusters = cluster_codes(model["cluster"])
    measured = Measured(metric, Scores(model, metric.name, clusters), Scores(before, metric.name, clusters))
    return describe(measured, where, None, measured.against_baseline(where))


def _costs(tables: Tables, before: str, spec: Spec, progress: Progress) -> list[Row]:
    scorers = [open_scorer(name, spec) for name in (f"perplexity:{before}", "trigram_overlap")]
    costs: Tables = {}
    progress.begin("Measuring perplexity", len(tables))
    for method, table in tables.items():
        answers = table.filter(role="model", kind="answer")
        answers = answers.gather_every(ceil(answers.height / _MAX_ANSWERS_FOR_COSTS))
        texts = answers.select("cluster", "prompt", "text", empty=pl.col("outcome") == Outcome.EMPTY.value)
        scores = [column for scorer in scorers for column in apply_scorer(scorer, texts)]
        # One answer's perplexity can be in the millions, so the mean is a geometric one.
        costs[method] = texts.with_columns(scores).with_columns(log_perplexity=pl.col("perplexity").log())
        progress.advance(1)
    everyone = Slice({}, "the held-out prompts", costs[BEFORE].height)
    return [
        Row(m.name, m.title, m, {method: _figure(m, everyone, costs[method], costs[BEFORE]) for method in costs})
        for m in _COSTS
    ]
