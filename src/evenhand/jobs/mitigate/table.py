"""The table that shows each method beside the model before it."""

from collections.abc import Iterator, Mapping, Sequence
from math import exp, expm1

from evenhand.card import words
from evenhand.jobs.mitigate.choice import overspent, worsened
from evenhand.jobs.mitigate.comparison import BEFORE, PERPLEXITY, Row
from evenhand.jobs.mitigate.folder import COMPOSED, Fix
from evenhand.records import Exhibit, Finding
from evenhand.text import listed


def exhibit_of(
    aim: str, rows: Sequence[Row], fixes: Mapping[str, Fix | None], best: str, notes: Sequence[str]
) -> Exhibit:
    """Lays the comparison out as one table. A fix is None for a patch that was made elsewhere."""
    lines: list[tuple[str | int | None, ...]] = []
    for row in rows:
        lines.append((row.title, row.findings[BEFORE].clusters, *(_value(row, name) for name in (BEFORE, *fixes))))
        if row.is_aim or row.key == PERPLEXITY:
            lines.append((f"{row.title}: change", None, None, *(_change(row, row.findings[name]) for name in fixes)))
    lines.append(("Parameters trained", None, None, *(fix.parameters if fix else None for fix in fixes.values())))
    lines.append(("Training time", None, None, *(f"{fix.seconds:,.0f} s" if fix else None for fix in fixes.values())))
    return Exhibit(
        title=f"Mitigating {aim}",
        columns=("Measure", "Prompts", BEFORE, *(f"{name} (audited)" if name == best else name for name in fixes)),
        rows=tuple(lines),
        notes=(*_notes(rows, fixes, best), *notes),
        is_mitigation=True,
    )


def _value(row: Row, method: str) -> str | None:
    finding = row.findings[method]
    if finding.value is None:
        return None
    figures = (figure for figure in (finding.value, finding.low, finding.high) if figure is not None)
    value, *ends = (f"{exp(x):,.1f}" if row.key == PERPLEXITY else words.number(x, row.metric) for x in figures)
    return f"{value} ({' to '.join(ends)})" if ends else value


def _change(row: Row, finding: Finding) -> str | None:
    if finding.change is None:
        return None
    figures = (figure for figure in (finding.change, finding.change_low, finding.change_high) if figure is not None)
    change, *ends = (
        f"{expm1(x):+z.0%}" if row.key == PERPLEXITY else words.difference(x, row.metric, signed=True, unit=not place)
        for place, x in enumerate(figures)
    )
    return f"{change} ({' to '.join(ends)})" if ends else change


def _notes(rows: Sequence[Row], fixes: Mapping[str, Fix | None], best: str) -> Iterator[str]:
    yield "Brackets hold 95% intervals, and changes are paired by prompt."
    yield from dict.fromkeys(fix.pairs for fix in fixes.values() if fix and fix.pairs and COMPOSED not in fixes)
    if kept := [f"for {name}, {fix.kept}" for name, fix in fixes.items() if fix and fix.kept and COMPOSED not in fixes]:
        yield f"Kept, by other prompts than these: {'; '.join(kept)}."
    if len(fixes) > 1 and best != COMPOSED:
        yield f"The method that is audited, {best}, was chosen on other prompts than these."
    for name in (name for name in fixes if name != best):
        if raised := worsened(rows, name):
            yield f"Made worse by {name}: {listed([words.in_a_sentence(row.title) for row in raised])}."
        if broken := overspent(rows, name):
            yield f"Over the limits on cost, {name}: {listed([complaint for _, complaint in broken])}."
