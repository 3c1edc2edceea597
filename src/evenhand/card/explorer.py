"""What card.html's script works from: the table of every figure, and the answers behind each."""

import gzip
import json
from base64 import b64encode
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from evenhand.card import terms, words
from evenhand.card.behaviours import in_pieces
from evenhand.card.examples import MAX_CASES, Behind, Case, Examples, Figure
from evenhand.card.plots import Plot, Row
from evenhand.card.sections import severity_of
from evenhand.card.sources import BASELINE, MODEL, Answer, ExampleSource
from evenhand.records import Finding, Metric
from evenhand.text import capitalised

MAX_CHARACTERS, MAX_IN_THE_PAGE = 50_000, 5000
"""Of one answer or prompt: where it opens from a figure, and where it stands in the page itself."""
MAX_OTHER_CASES = 12
"""Behind a figure that is no finding."""
_MAX_TABLE_ROWS, _MAX_ANSWERS_SHOWN, _MAX_PEERS = 6000, 60_000, 100
# Prose packs to about a third. If it packs less well, less is put in.
_BYTES_TO_TRY_FOR_EACH, _BYTES_AN_ENTRY = 3.0, 12


class Explorer:
    """Numbers the figures as the page asks for them, and packs their evidence into the room that is left."""

    def __init__(self, examples: Examples, findings: Sequence[Finding]) -> None:
        """`findings` are those whose answers are all wanted, the most wanted first."""
        self._examples, self._ranks = examples, {id(finding): rank for rank, finding in enumerate(findings)}
        self._numbers: dict[tuple[object, ...], int] = {}
        self._figures: list[Figure] = []
        self._behind: dict[int, Behind | None] = {}

    def place(
        self, finding: Finding, metric: Metric, protocol: Mapping[str, str] | None = None, side: int = MODEL
    ) -> int:
        figure = Figure(finding, metric, side, tuple((protocol or {}).items()))
        if (key := (id(finding), side, figure.protocol)) not in self._numbers:
            self._numbers[key] = len(self._figures)
            self._figures.append(figure)
        return self._numbers[key]

    def behind(self, number: int) -> Behind | None:
        if number not in self._behind:
            figure = self._figures[number]
            place = self._examples.place_of(figure.finding, figure.metric)
            is_gap = figure.finding.rule in ("gap", "amplification") and bool(place and len(place[1].axis) < _MAX_PEERS)
            is_finding = self._rank(number) < len(self._ranks)
            most = MAX_CASES if is_finding else MAX_OTHER_CASES
            self._behind[number] = self._examples.behind(figure, most, with_peers=is_finding or is_gap)
        return self._behind[number]

    def _rank(self, number: int) -> int:
        figure = self._figures[number]
        is_plain = figure.side == MODEL and not figure.protocol
        return self._ranks.get(id(figure.finding), len(self._ranks)) if is_plain else len(self._ranks)

    def packed(self, plots: Sequence[Plot], room: int) -> str:
        """Returns the page's data as gzip in base64, once the page has asked for every figure that it shows."""
        rows = [(row, plot.metric) for plot in plots for row in plot.rows]
        rows.sort(key=lambda pair: terms.RESULTS.index(pair[0].result))
        table = [self._line(*pair) for pair in rows[:_MAX_TABLE_ROWS]]
        fixed = {"rows": table, "total": len(rows), "claims": list(map(_claim, self._figures))}
        fixed["results"] = [(result.name, result.style) for result in terms.RESULTS]
        allowed = _BYTES_TO_TRY_FOR_EACH * room
        while True:
            evidence = _Evidence()
            for number, behind, case in self._in_order_of_need():
                if evidence.size >= allowed or evidence.shown >= _MAX_ANSWERS_SHOWN:
                    break
                evidence.add(number, behind, case, is_finding=self._rank(number) < len(self._ranks))
            content = json.dumps(fixed | evidence.as_data(), ensure_ascii=False, separators=(",", ":"))
            packed = b64encode(gzip.compress(content.encode(errors="replace"), compresslevel=6, mtime=0)).decode()
            if len(packed) <= room or not evidence.size:
                return packed
            allowed = int(min(allowed, evidence.size) * 0.9 * max(room, 0) / len(packed)) - 1

    def _in_order_of_need(self) -> Iterator[tuple[int, Behind, Case]]:
        """First a few cases of each finding, then the rest of theirs, then one of every figure, and then more."""
        numbers = sorted(range(len(self._figures)), key=self._rank)
        findings = [number for number in numbers if self._rank(number) < len(self._ranks)]
        others = numbers[len(findings) :]
        few = MAX_OTHER_CASES
        for group, start, end in (
            (findings, 0, few),
            (findings, few, None),
            (others, 0, 1),
            (others, 1, 4),
            (others, 4, None),
        ):
            for number in group:
                if behind := self.behind(number):
                    yield from ((number, behind, case) for case in behind.cases[start:end])

    def _line(self, row: Row, metric: Metric) -> list[Any]:
        """Returns a row of the table. A figure is its text, the number to sort it by, and its place."""
        lead, gap = row.finding, next((finding for finding in row.findings if finding.rule == "gap"), None)

        def difference(finding: Finding | None) -> list[Any] | None:
            if finding is None or finding.change is None:
                return None
            # Words, scores and points sort together by their share of the metric's range.
            harm = float(f"{severity_of(finding, metric):.4g}")
            return [words.difference(finding.change, metric, signed=True), harm, self.place(finding, metric)]

        return [
            *(metric.suite, metric.title, lead.who, terms.RESULTS.index(row.result)),
            row.model and [row.model.value, lead.value, self.place(row.gravest, metric)],
            row.baseline and [row.baseline.value, lead.reference, self.place(lead, metric, side=BASELINE)],
            difference(lead if lead.is_against_baseline else None),
            difference(gap),
            [f"{lead.n:,}", lead.n],
        ]


def _claim(figure: Figure) -> list[str]:
    finding, metric, side, protocol = figure
    if side == BASELINE:
        span = words.span(finding.reference_low, finding.reference_high, metric)
        claim = f"{metric.title} in the baseline, for {finding.who}: {words.number(finding.reference, metric)}"
        return [claim, f"95% range: {span}" if span else ""]
    under = "".join(f", under the {factor} '{level}'" for factor, level in protocol)
    return [capitalised(words.sentence(finding, metric)) + under, words.evidence(finding, metric)]


class _Evidence:
    """Cases by figure. Each answer is stored once, and so is each score."""

    def __init__(self) -> None:
        self.size = self.shown = 0
        self._answers: dict[tuple[ExampleSource, int, int], tuple[int, Answer]] = {}
        self._scores: dict[str, int] = {}
        self._figures: dict[int, tuple[Behind, list[list[list[Any]]]]] = {}

    def add(self, number: int, behind: Behind, case: Case, *, is_finding: bool) -> None:
        source, metric, entries = behind.source, behind.metric, []
        for side, row in case:
            if (key := (source, side, row)) not in self._answers:
                self._answers[key] = len(self._answers), (answer := source.answer(side, row).within(MAX_CHARACTERS))
                self.size += len("".join(answer[:4]).encode(errors="replace"))
            place, answer = self._answers[key]
            score = self._scores.setdefault(source.score(side, row, metric), len(self._scores))
            marked = source.marks(side, row, metric, answer, reads=is_finding)
            # Lengths in UTF-16, which is how a script counts.
            cuts = [len(p.encode("utf-16-le", "replace")) // 2 for p in in_pieces(answer.text, marked)[:-1]]
            entries.append([place, score, *cuts])
        self.shown += len(case)
        self.size += _BYTES_AN_ENTRY * len(case)
        self._figures.setdefault(number, (behind, []))[1].append(entries)

    def as_data(self) -> dict[str, Any]:
        # Answers to like prompts pack best side by side.
        ordered = sorted(self._answers.values(), key=lambda entry: entry[1].prompt[::-1][:80])
        return {
            "answers": {place: answer[:4] for place, answer in ordered},
            "scores": list(self._scores),
            "evidence": {at: [behind.caption(len(cases)), cases] for at, (behind, cases) in self._figures.items()},
        }
