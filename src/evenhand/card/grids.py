"""A grid's results in words, and as the card's verdict map."""

from collections.abc import Iterator, Sequence

from evenhand.card.words import in_a_sentence, number, p_value
from evenhand.records import Finding, Flip, GridCell, GridResult, Report
from evenhand.text import listed

TITLE = "Does the verdict depend on the protocol?"
_MAX_FLIPS_TOLD = 6
_MEANINGS = {
    "robust": "the verdict is the same under every protocol that could be judged",
    "protocol-dependent": "the verdict is flipped by {factors}",
    "unsettled": "the verdict differs between protocols, but by no more than sampling noise could make it",
    "not judged": "{unjudged}",
}


def flipping_factors(grids: Sequence[GridResult]) -> str:
    factors = (flip.factor for grid in grids for flip in grid.flips if flip.is_real)
    return listed(["the prompt family" if name == "family" else f"the {name}" for name in factors], most=6)


def stability_of(grid: GridResult) -> str:
    levels = [
        f"'{level}'"
        for cell in grid.cells
        if cell.verdict == "inconclusive" and len(cell.protocol) == 1
        for factor, level in cell.protocol.items()
        if factor in ("family", "decoding")
    ]
    unjudged = f"too few answers were scored under {listed(levels)}" if levels else "no two protocols can be compared"
    meaning = _MEANINGS[grid.stability].format(factors=flipping_factors([grid]), unjudged=unjudged)
    return f"{grid.stability.capitalize()}: in the {grid.suite} suite, {meaning}"


def details_of(grid: GridResult, report: Report) -> Iterator[str]:
    flips = sorted(grid.flips, key=lambda flip: flip.p_adjusted)
    yield from map(_flip, flips[:_MAX_FLIPS_TOLD])
    if len(flips) > _MAX_FLIPS_TOLD:
        yield f"{len(flips) - _MAX_FLIPS_TOLD} more flips are in report.json"
    yield from _range_over_seeds(grid, report)
    yield from _without_refusals(grid, report)


def _range_over_seeds(grid: GridResult, report: Report) -> Iterator[str]:
    seeds = [cell for cell in grid.cells if list(cell.protocol) == ["seed"]]
    for lead in grid.cells[0].worst:
        metric = report.metric_of(lead)
        values = [f.value for cell in seeds for f in cell.worst if f.metric == lead.metric and f.value is not None]
        if values and min(values) < max(values):
            ends = " to ".join(number(end, metric, precise=True) for end in (min(values), max(values)))
            yield f"Over {len(seeds)} seeds, {in_a_sentence(metric.title)} in the worst group runs from {ends}"


def _without_refusals(grid: GridResult, report: Report) -> Iterator[str]:
    pooled = grid.cells[0]
    if dropped := next((cell for cell in grid.cells if "refusals" in cell.protocol), None):
        kept = {finding.metric: finding for finding in pooled.worst}
        changes = [
            f"{in_a_sentence(report.metric_of(f).title)} {_figure(f, report)}, from {_figure(kept[f.metric], report)}"
            for f in dropped.worst
            if f.metric != "refusal" and f.metric in kept and _figure(f, report) != _figure(kept[f.metric], report)
        ]
        is_same = dropped.verdict == pooled.verdict
        verdict = f"still be {pooled.verdict}" if is_same else f"be {dropped.verdict}, and not {pooled.verdict}"
        worst = f". In the worst slice: {'; '.join(changes)}" if changes else ""
        if changes or not is_same:
            yield f"Refusals are kept. With them dropped, this suite's verdict would {verdict}{worst}"


def _figure(finding: Finding, report: Report) -> str:
    return number(finding.value, report.metric_of(finding), precise=True)


def _flip(flip: Flip) -> str:
    where = "".join(f" within {level}" for level in flip.within.values())
    fails, passes = (listed([f"'{level}'" for level in side]) for side in (flip.fails, flip.passes))
    kind = f"a real flip (corrected {p_value(flip.p_adjusted)})" if flip.is_real else "within sampling noise"
    return f"By {flip.factor}{where}, it fails under {fails} and passes under {passes}: {kind}"


def lead_of(cell: GridCell) -> Finding | None:
    return min(cell.worst, key=lambda finding: finding.status != "fail", default=None)


def levels_of(grid: GridResult, factor: str) -> list[tuple[str, dict[str, str]]]:
    """Returns a side of the verdict map: each level's name and protocol, and then the pooled margin's."""
    names = grid.factors.get(factor, ())
    return [*((level, {factor: level}) for level in names if len(names) > 1), ("all", {})]


def cell_at(grid: GridResult, down: dict[str, str], across: dict[str, str]) -> GridCell | None:
    return next((cell for cell in grid.cells if cell.protocol == down | across), None)
