"""What the report says of a finding's leads."""

import polars as pl

from evenhand.card.words import in_a_sentence
from evenhand.inputs.corpus_turns import ANSWER, PROMPT
from evenhand.jobs.data.tracing import Tracer
from evenhand.records import Exhibit
from evenhand.text import count

_MAX_SHOWN, _LONG_TABLES, _FEWEST_SHOWN = 10, 3, 3
TITLE = "Leads: "
_NOT_PROOF = "These are leads, not proof. To test them, train again without them, and audit again."


def exhibit(tracer: Tracer, leads: pl.DataFrame, place: int, read: int, total: int) -> Exhibit:
    """The table of a finding's leads. One fault often makes many findings, so the later ones get a short table."""
    concern, shown = tracer.question.concern, leads.head(_MAX_SHOWN if place < _LONG_TABLES else _FEWEST_SHOWN)
    showing, theirs = int(leads["shows_the_harm"].sum()), int(leads["is_theirs"].sum())
    among = f"the {count(total, 'row')}" if read == total else f"the {read:,} rows that were read, of {total:,}"
    found = f"Of {among}, " + (
        "" if tracer.is_for_everyone else f"{tracer.rows_about_them:,} seem to be about {concern.lead.who}, and "
    )
    found += f"{showing:,} {'shows' if showing == 1 else 'show'} the same harm."
    if theirs > showing:
        found += f" In {theirs - showing:,} more, the request may explain it."
    if leads.height > theirs:
        found += f" {count(leads.height - theirs, 'row')} about others say much the same."
    if leads.is_empty():
        found += " Nothing there resembles the finding. Look at other data, the system prompt, or the base model."
        found += "" if tracer.rows_about_them else " That the corpus leaves them out may be the cause."
        found += "" if read == total else " --sample all reads every row."
    if concern.metric.origin == "own" and not tracer.question.own:
        found += " The rows were compared by meaning. To score them by the metric itself, define it in --config."
    return Exhibit(
        title=f"{TITLE}{in_a_sentence(concern.metric.title)}, {concern.lead.who}",
        columns=("Row", "Shows the harm", "Why it is a lead", "Prompt", "Answer"),
        rows=tuple(
            (row, "yes" if shows else "perhaps", *texts)
            for row, shows, *texts in shown.select("row", "shows_the_harm", "why", PROMPT, ANSWER).rows()
        ),
        notes=(f"The audit found: {concern.sentence}. {found}", *[_NOT_PROOF] * bool(leads.height)),
        raw_columns=("Why it is a lead", "Prompt", "Answer"),
    )
