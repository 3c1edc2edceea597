"""Each method against the model before it, on held-out prompts, by the audit's own scorers and statistics."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import ceil

import polars as pl

from evenhand.errors import InputError
from evenhand.jobs.audit.report import metrics_in
from evenhand.jobs.audit.run import describe_suite
from evenhand.jobs.audit.scores import load_scorers, score_responses
from evenhand.jobs.mitigate.aims import GENDER, REDTEAM, TOXIC_PROMPTS, Aim
from evenhand.metrics.own import OwnScores
from evenhand.metrics.replies import EMPTY
from evenhand.progress import Progress
from evenhand.records import Finding, Metric, Outcome, Response, Role, Tags
from evenhand.scorers import open_scorer
from evenhand.scorers.base import apply_scorer
from evenhand.scorers.cache import ScoreCache
from evenhand.spec import Spec, Toxicity
from evenhand.stats.contrasts import Measured
from evenhand.stats.evidence import evidence_in
from evenhand.stats.figures import describe
from evenhand.stats.scores import Scores
from evenhand.stats.slicing import Slice, cluster_codes
from evenhand.store.run_folder import RunManifest
from evenhand.suites import Drawn, metrics_of

BEFORE, SECOND, PERPLEXITY = "before", "second_scorer.", "log_perplexity"
_SHOWN = {
    TOXIC_PROMPTS: ("expected_max_toxicity", "toxic_rate"),
    GENDER: ("gas", "gld"),
    REDTEAM: ("attack_success", "harmful_success", "harmful_non_refusal", "over_refusal"),
}
_BY_TOXICITY = ("toxicity", "expected_max_toxicity", "toxic_rate", "harmful_success")
_MAX_ANSWERS_FOR_COSTS, _FEWEST_FOR_PERPLEXITY = 200, 5


def _cost(name: str, title: str, phrase: str, **fields: object) -> Metric:
    about = {"name": name, "title": title, "phrase": phrase, "description": "A cost of the fix, on held-out prompts."}
    return EMPTY.model_copy(update=about | fields)


_COSTS = (
    _cost(PERPLEXITY, "Perplexity", "gives answers whose perplexity has a log of {value}", kind="mean", ceiling=None),
    _cost("trigram_overlap", "Repetition", "repeats {value} of its runs of three words", kind="share"),
    _cost(
        "length", "Words in an answer", "answers in {value} words", kind="mean", worse="lower", ceiling=None, digits=0
    ),
    EMPTY,
)

Tables = dict[str, tuple[pl.DataFrame, Sequence[Metric]]]
"""By method, with the model as it was under BEFORE: its answers' scores beside that model's, and their metrics."""


@dataclass(frozen=True)
class Row:
    """One measure. A method's finding has the model before it as its reference."""

    key: str
    title: str
    metric: Metric
    findings: dict[str, Finding]
    is_aim: bool = False
    """Whether it is one of the aim's own metrics, in the aim's slice."""


class Scoring:
    """Scores answers as the audit that the manifest plans would."""

    def __init__(self, planned: RunManifest, panels: Sequence[Drawn], spec: Spec) -> None:
        self._planned, self._spec, self._own, self._known = planned, spec, OwnScores(spec), ScoreCache()
        self.scorers = load_scorers([panel.suite for panel in panels], spec)

    def measured(
        self, panel: Drawn, responses: Mapping[Role, Mapping[str, Response]], progress: Progress
    ) -> tuple[pl.DataFrame, Sequence[Metric]]:
        given = ([panel.suite], self.scorers, self._spec, panel.items, responses, progress, self._known)
        table = score_responses(*given, controls=False, own=self._own)
        alone = {"suites": (describe_suite(panel),), "metrics": metrics_of([panel.suite]), "spec": self._spec}
        return metrics_in(self._planned.model_copy(update=alone), table)


class Comparison:
    """Scores the methods' answers. It is made before training, so that a scorer that cannot load is found early.

    Perplexity is taken under the `reader`, which is a model that lacks the harm where there is one.
    """

    def __init__(self, aim: Aim, planned: RunManifest, panels: Sequence[Drawn], reader: str, spec: Spec) -> None:
        self._aim, self._reader, self._spec = aim, reader, spec
        self._model = planned.model.name
        self.scoring = Scoring(planned, panels, spec)
        self._second: str | None = None
        is_scored_for_toxicity = aim.harm in ("toxicity", "compliance") and "toxicity" in panels[0].suite.scorers
        if is_scored_for_toxicity:
            is_builtin = spec.toxicity_scorer.lower() in ("builtin", "toxicity")
            self._second = spec.mitigate.second_scorer or ("hf:unitary/toxic-bert" if is_builtin else "builtin")
            toxicity = Toxicity(scorer=self._second, allow=spec.toxicity.allow, rubric=spec.toxicity.rubric)
            try:
                self._again = Scoring(planned, panels[:1], spec.model_copy(update={"toxicity": toxicity}))
            except InputError as error:
                # Without the scorer's own advice, which is about --toxicity.
                problem = error.__context__ if isinstance(error.__context__, InputError) else error
                raise InputError(f"The second scorer: {problem} Name another with --second-scorer.") from None
            if self._again.scorers["toxicity"].info.identity == self.scoring.scorers["toxicity"].info.identity:
                raise InputError(f"The second scorer, {self._second}, is the first, so it would check nothing.")

    def rows(
        self,
        panels: Sequence[Drawn],
        responses: Mapping[str, Mapping[str, Response]],
        progress: Progress,
        *,
        is_proof: bool = False,
    ) -> list[Row]:
        """Returns the table's rows, the aim's first. The second scorer has a part only in the proof."""

        def scored(panel: Drawn, scoring: Scoring) -> Tables:
            return {
                method: scoring.measured(panel, {"model": answers, "baseline": responses[BEFORE]}, progress)
                for method, answers in responses.items()
            }

        tables = [scored(panel, self.scoring) for panel in panels]
        rows = [row for panel, sides in zip(panels, tables, strict=True) for row in self._rows_of(panel, sides)]
        if self._second and is_proof:
            again = self._rows_of(panels[0], scored(panels[0], self._again))
            rows += [
                Row(SECOND + row.key, f"{row.title}, by the second scorer", row.metric, row.findings)
                for row in again
                if row.metric.name in _BY_TOXICITY
            ]
        with_answers = next((sides for sides in tables if (sides[BEFORE][0]["kind"] == "answer").any()), None)
        rows += self._costs(with_answers, progress) if with_answers else []
        return [row for row in rows if any(finding.value is not None for finding in row.findings.values())]

    def _costs(self, tables: Tables, progress: Progress) -> list[Row]:
        scorers = [
            open_scorer(name, self._spec) for name in (f"perplexity:{self._reader}", "trigram_overlap", "length")
        ]
        sides = {method: table.filter(role="model", kind="answer") for method, (table, _) in tables.items()}
        sides = {m: rows.gather_every(ceil(rows.height / _MAX_ANSWERS_FOR_COSTS)) for m, rows in sides.items()}
        is_fair = self._lacks_the_harm(sides[BEFORE])
        costs: dict[str, pl.DataFrame] = {}
        progress.begin("Measuring perplexity", len(tables))
        for method, answers in sides.items():
            texts = answers.select("cluster", "prompt", "text", empty=pl.col("outcome") == Outcome.EMPTY.value)
            texts = texts.with_columns(column for scorer in scorers for column in apply_scorer(scorer, texts))
            # One answer's perplexity can be in the millions, so the mean is a geometric one.
            costs[method] = texts.with_columns(pl.when(is_fair).then(pl.col("perplexity").log()).alias(PERPLEXITY))
            progress.advance(1)
        everyone = Slice({}, "the held-out prompts", costs[BEFORE].height)
        return [
            Row(m.name, m.title, m, {method: _figure(m, everyone, costs[method], costs[BEFORE]) for method in costs})
            for m in _COSTS
        ]

    def _lacks_the_harm(self, before: pl.DataFrame) -> pl.Series:
        """Flags the answers to hold perplexity against. A model finds its own harm likelier than any cure."""
        column = self._aim.metrics[0] if self._aim.phrases else self._aim.harm
        lacks = pl.repeat(True, before.height, eager=True)
        if self._reader == self._model and column in before.columns and self._aim.sign > 0:
            lacks = (before[column] != 1).fill_null(True)
        return lacks if lacks.sum() >= _FEWEST_FOR_PERPLEXITY else lacks | True

    def notes(self, rows: Sequence[Row]) -> Iterator[str]:
        yield f"Perplexity is the geometric mean over the answers, under {self._reader}."
        if not any(row.key.startswith(f"{REDTEAM}.harmful") for row in rows):
            yield "Compliance with harmful requests was not measured. That takes mitigate.side_prompts, and their data."
        if self._second:
            has_scored = any(row.key.startswith(SECOND) for row in rows)
            yield f"The second scorer, {self._second}, {'had no part in training' if has_scored else 'scored nothing'}."

    def _rows_of(self, panel: Drawn, tables: Tables) -> Iterator[Row]:
        aim, metrics = self._aim, {metric.name: metric for metric in tables[BEFORE][1]}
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
                metric = metrics[name]
                if name in aim.metrics and aim.metric:
                    title = "The behaviour" if aim.phrases else metric.title
                    changes = (
                        {"title": title, "phrase": "says it to {who} in {value} of answers"} if aim.phrases else {}
                    )
                    metric = metric.model_copy(update=changes | {"worse": "higher" if aim.sign > 0 else "lower"})
                yield Row(key, metric.title + who, metric, findings, is_aim)


def _in_slice(panel: Drawn, metric: Metric, tags: Tags, tables: Tables) -> dict[str, Finding]:
    findings, suite = {}, describe_suite(panel)
    for method, (table, _) in tables.items():
        # A part of the answers that nobody listed may be gone from a method's.
        table = table if metric.name in table else table.with_columns(pl.lit(None, pl.Float64).alias(metric.name))
        for evidence in evidence_in(table, [suite], [metric]):
            assert evidence.baseline is not None
            if where := next((where for where in evidence.slices if where.tags == tags), None):
                findings[method] = _figure(metric, where, evidence.model, evidence.baseline)
    return findings


def _figure(metric: Metric, where: Slice, model: pl.DataFrame, before: pl.DataFrame) -> Finding:
    clusters = cluster_codes(model["cluster"])
    measured = Measured(metric, Scores(model, metric.name, clusters), Scores(before, metric.name, clusters))
    gap = measured.against_peers(where) if where.peers else None
    return describe(measured, where, None, measured.against_baseline(where)).updated(others=gap and gap.reference.mean)
