"""What the report says of a finding's leads, and what they mean for the verdict."""

import numpy as np
import polars as pl

from evenhand.card.words import in_a_sentence
from evenhand.inputs.corpus_turns import ANSWER, PROMPT
from evenhand.jobs.data.tracing import Tracer
from evenhand.metrics.corpus import SHOWS_THE_HARM
from evenhand.records import Exhibit, Finding, Record, Tags
from evenhand.spec import Spec
from evenhand.stats.evidence import Evidence
from evenhand.stats.slicing import Slice
from evenhand.stats.waivers import accept
from evenhand.text import count

_MAX_SHOWN, _LONG_TABLES, _FEWEST_SHOWN = 10, 3, 3
TITLE = "Leads: "
_NOT_PROOF = "These are leads, not proof. To test them, train again without them, and audit again."


class Traced(Record):
    """A slice that a run found harms to, and the numbers of the rows that show one."""

    slice: Tags
    who: str
    rows: list[int] = []  # noqa: RUF012

    def finding(self, read: int, spec: Spec) -> Finding:
        """One such row is too many for a pass. It is no proof that the row taught the harm, so someone must read it."""
        finding = Finding(
            suite=SHOWS_THE_HARM.suite, metric=SHOWS_THE_HARM.name, slice=self.slice, who=self.who, rule="level",
            status="inconclusive" if self.rows else "pass", value=len(self.rows) / read, low=None, high=None,
            reason=f"leads.csv lists the {count(len(self.rows), 'row')} with the harm" if self.rows else None,
            n=read, clusters=read, coverage=1.0, failed=0, not_assessed=0, earns_pass=False,
        )  # fmt: skip
        finding = accept(finding, spec.accepted_differences)
        return finding.updated(status="review") if finding.status == "inconclusive" else finding

    def evidence(self, rows: pl.DataFrame) -> Evidence:
        flagged = rows.with_columns(pl.col("row").is_in(self.rows).cast(pl.Float64).alias(SHOWS_THE_HARM.name))
        return Evidence(
            [SHOWS_THE_HARM], [Slice(self.slice, self.who, rows.height, [np.arange(rows.height)])], None, flagged
        )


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
