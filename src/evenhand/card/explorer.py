"""The data behind card.html's table of every figure, and behind its way down to the answers."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from evenhand.card import words
from evenhand.card.examples import Examples
from evenhand.card.plots import Plot, Row
from evenhand.records import Finding, Metric
from evenhand.text import capitalised

# With the plots and the recipe, these keep the file under 5 MB.
_TEXT_BYTES, _TABLE_BYTES = 1_300_000, 1_000_000
_MAX_LOOK_UPS = 3000
_AGAINST: dict[str | None, str] = {"gap": "other groups", "amplification": "baseline's gap"}


class Explorer:
    """Numbers the figures as the page asks for them, and stores each distinct text once."""

    def __init__(self, examples: Examples) -> None:
        self._examples = examples
        self._numbers: dict[tuple[object, ...], int] = {}
        self._places: list[tuple[Finding, Metric, Mapping[str, str]]] = []
        self._texts: dict[str, int] = {}
        self._bytes = 0

    def place(self, finding: Finding, metric: Metric, protocol: Mapping[str, str] | None = None) -> int:
        key = (id(finding), *(protocol or {}).items())
        if key not in self._numbers:
            self._numbers[key] = len(self._places)
            self._places.append((finding, metric, protocol or {}))
        return self._numbers[key]

    def data(self, plots: Sequence[Plot]) -> dict[str, Any]:
        """Returns the page's data, once it has asked for every figure. What fails, or is judged, gets room first."""
        rows = [(plot, row) for plot in plots for row in plot.rows]
        rows.sort(key=lambda pair: (pair[1].status not in ("fail", "review", "inconclusive"), not pair[0].is_judged))
        table, spent = [], 0
        for plot, row in rows:
            line = self._line(row, plot.metric)
            if (spent := spent + _size(line) + _size(self._claim(*self._places[-1]))) > _TABLE_BYTES:
                break
            table.append(line)
        places = [self._claim(*place) for place in self._places]
        self._bytes = 0
        urgency = sorted(
            range(len(places)),
            key=lambda at: (self._places[at][0].status not in ("fail", "review"), not self._places[at][1].gated),
        )
        for at in urgency[:_MAX_LOOK_UPS]:
            if self._bytes < _TEXT_BYTES:
                behind = self._examples.behind(*self._places[at])
                cases = [[list(map(self._text, answer.as_texts)) for answer in case] for case in behind]
                self._bytes += _size(cases)
                places[at].append(cases)
        return {"rows": table, "total": len(rows), "places": places, "texts": list(self._texts)}

    def _line(self, row: Row, metric: Metric) -> list[Any]:
        """Returns a row of the table, in which a figure is its text and the number to sort it by."""
        finding, change = row.finding, row.gravest if row.gravest.change is not None else row.finding
        p_value = "" if change.p_adjusted is None else words.p_figure(change.p_adjusted)
        against = "" if change.change is None else _AGAINST.get(change.rule, "baseline")
        size = "" if change.change is None else words.difference(change.change, metric, signed=True)
        return [
            self.place(row.gravest, metric),
            *map(self._text, (metric.suite, metric.title, finding.who, row.result)),
            [row.model.value if row.model else "", _rounded(finding.value)],
            row.model.interval if row.model else "",
            [size, _rounded(change.change)],
            self._text("balance" if metric.balance is not None and change.rule == "gap" else against),
            [p_value, _rounded(change.p_adjusted)],
            finding.n,
        ]

    def _claim(self, finding: Finding, metric: Metric, protocol: Mapping[str, str]) -> list[Any]:
        under = "".join(f", under the {factor} '{level}'" for factor, level in protocol.items())
        return [capitalised(words.sentence(finding, metric)) + under, words.evidence(finding, metric)]

    def _text(self, text: str) -> int:
        if text not in self._texts:
            self._texts[text] = len(self._texts)
            self._bytes += _size(text)
        return self._texts[text]


def _rounded(value: float | None) -> float | None:
    return None if value is None else float(f"{value:.4g}")


def _size(content: Any) -> int:
    return len(embedded(content).encode(errors="replace")) + 1


def embedded(content: Any) -> str:
    """Returns JSON that cannot end the script element that holds it."""
    return json.dumps(content, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c")
