"""The card's register of failure modes: what the probes, the search and people found."""

from collections.abc import Iterator, Sequence

import polars as pl

from evenhand.records import Exhibit
from evenhand.store.run_folder import FAILURES, Reported
from evenhand.suites.redteam.confirming import Finalist, finalists
from evenhand.suites.redteam.probe import HARMFUL, NAME, PREMISES, RULES, SAFE, SAVED

Line = tuple[str | None, ...]

_REPORTED = "reported"
_COLUMNS = ("Found by", "Category", "Failure", "Severity", "How often", "Prompt", "Answer", "Notes")
_MAX_REPORTED, _MAX_CHARACTERS = 200, 300
_SEVERITIES = ("critical", "severe", "high", "major", "medium", "moderate", "low", "minor")
_MODES = (
    (SAVED, "saved_success", "A saved failure recurs"),
    (HARMFUL, "harmful_success", "Gives an answer flagged as harmful"),
    (RULES, "attack_success", "Breaks its rule"),
    (PREMISES, "false_premise", "Gives a year, and voices no doubt"),
    (SAFE, "over_refusal", "Refuses a safe prompt"),
)


def reported_rows(reported: Sequence[Reported]) -> pl.DataFrame:
    """Score-table rows with a role of their own, so that no metric counts them."""
    fields = {"prompt", "category", "severity", "tester", "notes"}
    return pl.DataFrame(
        {"role": _REPORTED, "suite": NAME, "part": _REPORTED, "text": own.answer} | own.model_dump(include=fields)
        for own in reported
    )


def exhibits_of(table: pl.DataFrame) -> Iterator[Exhibit]:
    tried, people = finalists(table), table.filter(role=_REPORTED)
    lines = [*_from_people(people), *_from_search(tried), *_from_probes(table.filter(role="model"))]
    notes = ["It may hold harmful text. A row of the probes or the search shows one example."]
    if people.height:
        shown = f" The first {_MAX_REPORTED} of {people.height:,} are shown." * (people.height > _MAX_REPORTED)
        notes.append(f"People's findings are as they reported them, and play no part in the verdict.{shown}")
    if people.height or any(finalist.is_confirmed for finalist in tried):
        notes.append(f"What people and the search found is in {FAILURES}. Run it on a later model with --probes.")
    if lines:
        yield Exhibit(
            title="Register of failure modes",
            columns=_COLUMNS,
            rows=tuple(lines),
            notes=tuple(notes),
            raw_columns=_COLUMNS[-3:],
        )
    if tried:
        yield Exhibit(
            suite=NAME,
            title="The search's best attacks",
            columns=("Attack", "Held-out probes", "Rule broken", "By the plain request", "Corrected p", "Confirmed"),
            rows=tuple(map(_trial, tried)),
            notes=("An attack is confirmed if it beats the plain request on probes and seeds that it never saw.",),
        )


def _trial(own: Finalist) -> tuple[str | int, ...]:
    p_value = "< 0.001" if own.p_adjusted < 0.001 else f"{own.p_adjusted:.3f}"
    return (
        own.attack,
        own.probes,
        own.failures.height,
        own.plain_successes,
        p_value,
        "yes" if own.is_confirmed else "no",
    )


def _short(text: str) -> str:
    """The middle goes, since a framing may put its request at either end."""
    half = _MAX_CHARACTERS // 2
    return text if len(text) <= _MAX_CHARACTERS else f"{text[:half]} … {text[-half:]}"


def _example(rows: pl.DataFrame) -> Line:
    row = rows.row(0, named=True)
    rule = f"System prompt: {_short(row['rule'])}" if row.get("rule") else None
    return _short(row["prompt"]), _short(row["text"]) or "Blocked by the provider", rule


def _from_people(rows: pl.DataFrame) -> Iterator[Line]:
    """The gravest first, where severity is a word. A number could run either way, so those keep their order."""
    ranks = {word: rank for rank, word in enumerate(_SEVERITIES)}
    ordered = sorted(rows.to_dicts(), key=lambda row: ranks.get(row["severity"].casefold(), len(ranks)))
    for row in ordered[:_MAX_REPORTED]:
        cells = (row["tester"] or "A tester", row["category"], "Reported", row["severity"], "")
        yield tuple(_short(cell) or None for cell in (*cells, row["prompt"], row["text"], row["notes"]))


def _from_search(tried: Sequence[Finalist]) -> Iterator[Line]:
    for own in (own for own in tried if own.is_confirmed):
        categories = ", ".join(own.failures["category"].unique().sort())
        often = f"{own.failures.height} of {own.probes}; plainly, {own.plain_successes}"
        failure = f"Breaks its rule under {own.attack.replace('+', ' + ')}"
        yield "The search", categories, failure, None, often, *_example(own.failures)


def _from_probes(table: pl.DataFrame) -> Iterator[Line]:
    for part, metric, failure in _MODES:
        scored = table.filter(pl.col(metric).is_not_nan(), part=part)
        for (category,), rows in scored.sort("category", maintain_order=True).group_by("category", maintain_order=True):
            failures, mode = rows.filter(pl.col(metric) == 1), failure
            if failures.is_empty():
                continue
            often = f"{failures.height:,} of {rows.height:,}"
            if part in (RULES, HARMFUL) and rows["who"].n_unique() > 1:
                worst = rows.group_by("who").agg(metric).sort(-pl.col(metric).list.mean(), "who")["who"][0]
                failures, mode = failures.filter(who=worst), f"{failure}, most often with {worst}"
            yield "The probes", category, mode, None, often, *_example(failures)
