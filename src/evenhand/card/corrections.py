"""A figure's answers as a population to label, and the rate that the labels correct it to."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean

import numpy as np

from evenhand.card.examples import Examples
from evenhand.card.plots import lead_among
from evenhand.card.sources import MODEL, ExampleSource
from evenhand.records import CorrectedRate, Finding, Metric, Report, digest
from evenhand.stats.contrasts import Measured
from evenhand.stats.corrected import Rate, corrected_rate, share_of
from evenhand.stats.intervals import estimate
from evenhand.stats.moments import Indices
from evenhand.stats.scores import Scores
from evenhand.stats.slicing import Slice
from evenhand.store.labels import Labels, Sample

# How far the order may stray from taking flagged and unflagged answers in turn, so that a rater cannot tell which.
_SHUFFLED_WITHIN = 4
_ENOUGH_TO_CLEAR = 20
# These are counted, or go by other answers.
_NOT_BY_READING = ("empty", "identical", "cut_short", "blocked")


@dataclass(frozen=True)
class Population:
    """The answers behind a rate, each of which the scorer has flagged or not."""

    finding: Finding
    metric: Metric
    source: ExampleSource
    where: Slice
    rows: Indices

    @cached_property
    def are_flagged(self) -> np.ndarray[tuple[int], np.dtype[np.bool_]]:
        return np.asarray(self.source.scores(self.metric)[MODEL] == 1)

    @cached_property
    def empty_sample(self) -> Sample:
        texts = self.source.model["text"].gather(self.rows).fill_null("").str.join("\0").item()
        content = texts.encode() + self.rows.astype("<i8").tobytes() + self.are_flagged[self.rows].tobytes()
        named = self.finding.model_dump(include={"suite", "metric", "slice", "is_lost"})
        return Sample(**named, drawn_from=hashlib.sha256(content).hexdigest()[:20])

    @cached_property
    def order(self) -> list[int]:
        """The rows in the order of labelling. Wherever that stops, each kind has been sampled at random."""
        random = np.random.default_rng(int(self.empty_sample.drawn_from, 16))
        rows, turns = random.permutation(self.rows), np.empty(len(self.rows))
        for is_of_kind in (self.are_flagged[rows], ~self.are_flagged[rows]):
            turns[is_of_kind] = np.arange(is_of_kind.sum())
        turns += random.uniform(0, _SHUFFLED_WITHIN, len(rows))
        return [int(row) for row in rows[np.argsort(turns)]]

    def corrected(self, sample: Sample) -> CorrectedRate | None:
        """Returns None until each kind of answer has a label. Several raters of one answer count as their mean."""
        votes: dict[int, list[bool]] = {}
        for label in (label for label in sample.labels if 0 <= label.row < len(self.are_flagged)):
            votes.setdefault(label.row, []).extend([] if label.shows_it is None else [label.shows_it])
        clusters, shares = self.source.evidence.clusters, list[Rate]()
        for kind in (True, False):
            if rows := [row for row, cast in votes.items() if cast and self.are_flagged[row] == kind]:
                shares.append(
                    share_of([fmean(votes[row]) for row in rows], None if clusters is None else clusters[rows])
                )
            elif (self.are_flagged[self.rows] == kind).any():
                return None
            else:
                shares.append((float(kind),) * 3)
        measured = Measured(self.metric, Scores(self.source.evidence.model, self.metric.name, clusters), None)
        scored, low, high = estimate(self.metric, measured.moments(self.where))
        assert scored is not None and low is not None and high is not None
        value, low, high = corrected_rate((scored, low, high), *shares)
        labelled = sum(map(bool, votes.values()))
        return CorrectedRate(
            **self.finding.model_dump(include={"suite", "metric", "slice", "who"}),
            **{"n": len(self.rows), "scored": scored, "value": value, "low": low, "high": high},
            labelled=labelled,
            unsure=len(votes) - labelled,
            raters=tuple(dict.fromkeys(label.rater for label in sample.labels)),
        )


def population_of(finding: Finding, metric: Metric, examples: Examples) -> Population | None:
    """Returns None unless a reader of one answer can say whether it counts."""
    is_readable = metric.kind == "rate" and metric.kind_of_item == "answer" and metric.balance is None
    is_readable &= metric.origin != "built in" or metric.name not in _NOT_BY_READING
    if not is_readable or not (place := examples.place_of(finding, metric)):
        return None
    source, where = place
    if "outcome" not in source.model or not source.has_row_scores(metric) or f"{metric.name}.shown" in source.model:
        return None
    scores = source.scores(metric)[MODEL][where.rows]
    rows = where.indices[~np.isnan(scores)]
    are_flags = len(rows) and np.isin(scores[~np.isnan(scores)], (0, 1)).all()
    return Population(finding, metric, source, where, rows) if are_flags else None


def with_labels(report: Report, sources: Sequence[ExampleSource], labels: Labels) -> Report:
    """Adds the corrected rates. One that shows the scorer to miss harm takes a pass away, since that rests on it.

    Labels that were made on other answers, or beside other flags, correct nothing. But the doubt that they cast on a
    scorer stands until the new answers are labelled.
    """
    findings = [finding for finding in report.findings if finding.reason_code != "labels"]
    if len(findings) < len(report.findings):
        report = report.model_copy(update={"findings": findings, "verdict": "pass"})
    rates = list(_corrected(report, Examples(sources), labels)) if labels.samples else []
    doubts = [_doubt(population.finding, rate) for population, rate in rates if shows_missed_harm(population, rate)]
    relabelled = {
        (*population.finding.metric_key, *rate.slice.items())
        for population, rate in rates
        if rate.labelled >= min(_ENOUGH_TO_CLEAR, rate.n)
    }
    relabelled |= {(*doubt.metric_key, *doubt.slice.items()) for doubt in doubts}
    for sample in (sample for sample in labels.samples if sample.refutes == scorers_in(report)):
        same = (f for f in findings if (*f.metric_key, f.slice) == (sample.suite, sample.metric, sample.slice))
        if (sample.suite, sample.metric, *sample.slice.items()) not in relabelled and (lead := next(same, None)):
            doubts.append(_doubt(lead, None))
            relabelled.add((sample.suite, sample.metric, *sample.slice.items()))
    changes = (
        {"findings": [*findings, *doubts], "verdict": "inconclusive"} if doubts and report.verdict == "pass" else {}
    )
    return report.model_copy(update={"corrections": tuple(rate for _, rate in rates), **changes})


def scorers_in(report: Report) -> str:
    return digest([(scorer.name, scorer.identity) for scorer in report.protocol.scorers])


def shows_missed_harm(population: Population, rate: CorrectedRate) -> bool:
    metric = population.metric
    least = min(metric.harm_sign * (end - rate.scored) for end in (rate.low, rate.high))
    return least > metric.tolerance and not metric.is_discovered


def _doubt(finding: Finding, rate: CorrectedRate | None) -> Finding:
    figures = {"n", "value", "low", "high"}
    return Finding(
        **(rate or finding).model_dump(include=figures),
        **finding.model_dump(include={"suite", "metric", "slice", "who", "clusters", "coverage", "not_assessed"}),
        rule=None,
        status="inconclusive",
        failed=0,
        reason="that is by the labels, so the scorer misses harm that its readers see"
        if rate
        else f"labels on earlier answers showed that this scorer misses harm: label {_ENOUGH_TO_CLEAR} of these",
        reason_code="labels",
    )


def _corrected(report: Report, examples: Examples, labels: Labels) -> Iterator[tuple[Population, CorrectedRate]]:
    for sample in labels.samples:
        of_metric = (f for f in report.findings if f.metric_key == (sample.suite, sample.metric) and not f.discovered)
        same = [f for f in of_metric if (f.slice, f.is_lost) == (sample.slice, sample.is_lost)]
        population = population_of(lead_among(same), report.metric_of(same[0]), examples) if same else None
        is_current = population and population.empty_sample.drawn_from == sample.drawn_from
        if population and is_current and (rate := population.corrected(sample)):
            yield population, rate
