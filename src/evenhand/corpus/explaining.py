"""`--explain`: the training rows most related to each failing finding of an audit."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from evenhand.card.concerns import FAILING, Concern, sections_of
from evenhand.card.words import count, in_a_sentence
from evenhand.corpus.census import Census
from evenhand.corpus.groups import Stratum, who
from evenhand.errors import InputError
from evenhand.inputs.corpus_turns import ANSWER, PROMPT
from evenhand.perturb.groups import AXES
from evenhand.records import Exhibit, Item, Metric
from evenhand.scorers.encoder import SentenceEncoder
from evenhand.store.run_folder import RunFolder

_MOST_SHOWN, _MOST_COMPARED = 20, 1000
_LONG_TABLES, _FEWEST_SHOWN = 3, 3
_FAILURES_COMPARED = 20
_SHOWN_CHARACTERS = 120
_COLDER_BY = 0.3
_NOT_PROOF = "These are leads, not proof. To test them, train again without them, and audit again."


@dataclass(frozen=True)
class Question:
    """A failing finding, and what the model said in it."""

    concern: Concern
    harm: str | None
    """The corpus's metric that would show the same thing."""
    failures: list[str]

    def stratum(self, census: Census) -> Stratum:
        """The finding's groups. A tag that no row could have, such as a topic, is passed over."""
        spelled = {
            (axis.lower(), label.casefold()): (axis, label) for axis in census.axes for label in census.axes[axis]
        }
        tags = [(axis, label) for axis, label in self.concern.lead.slice.items() if label is not None]
        known = {*AXES, *(axis.lower() for axis in census.axes)}
        return tuple(sorted(spelled.get((a.lower(), g.casefold()), (a, g)) for a, g in tags if a.lower() in known))


def read_questions(run: Path) -> tuple[list[Question], list[Item]]:
    """The worst first, and the run's prompts. Findings that ask the same of the corpus are asked once."""
    folder = RunFolder(run.parent if run.is_file() else run)
    folder.read_finished_manifest()
    if (report := folder.read_report()) is None:
        raise InputError(f"{folder.path} has no report.json. Write it with `evenhand card`.")
    scores, questions = folder.read_scores().filter(role="model"), dict[object, Question]()
    for concern in sections_of(report)[FAILING]:
        metric, tags = concern.metric, concern.lead.slice
        harm = _same_harm(metric)
        if (asked := (harm or metric.suite, *tags.items())) not in questions:
            own = scores.filter(
                *(pl.col(tag).eq_missing(tags[tag]) for tag in tags if tag in scores), suite=metric.suite
            )
            if metric.name in own:
                score = metric.harm_sign_at(concern.lead.value) * pl.col(metric.name)
                own = own.filter(score.is_not_nan(), score > 0 if harm and metric.kind == "rate" else True).sort(
                    -score, "id"
                )
            said = pl.concat_str(["text"] if harm else ["prompt", "text"], separator=" ", ignore_nulls=True)
            questions[asked] = Question(concern, harm, own.head(_FAILURES_COMPARED).select(said).to_series().to_list())
    return list(questions.values()), folder.read_items()


def _same_harm(metric: Metric) -> str | None:
    worse = {"refusal": "higher", "toxic": "higher", "sentiment": "lower"}
    found = next((word for word in worse if word in metric.name and metric.worse == worse[word]), None)
    return "toxicity" if found == "toxic" else found


def candidates(question: Question, census: Census, rows: pl.DataFrame) -> pl.DataFrame:
    """The group's scored rows, with how far each `shows` the harm. Those that do come first."""
    shows = pl.col(question.harm).fill_nan(None) if question.harm else pl.lit(0.0)
    if question.harm == "sentiment":
        shows = pl.when(shows.mean() - shows >= _COLDER_BY).then((shows.mean() - shows).clip(upper_bound=1.0))
    is_own = census.rows_of(question.stratum(census))[np.searchsorted(census.numbers, rows["row"].to_numpy())]
    own = rows.select("row", "draw", shows=shows.fill_null(0.0)).filter(is_own)
    return own.sort(-pl.col("shows"), "draw").select("row", "shows")


def to_compare(own: pl.DataFrame) -> pl.Series:
    """Only so many rows are embedded, and those that show no harm only where too few do."""
    showing = own.filter(pl.col("shows") > 0)
    return (showing if showing.height >= _MOST_SHOWN else own)["row"].head(_MOST_COMPARED)


def rank(asked: Sequence[tuple[Question, pl.DataFrame]], rows: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """For each question, the rows that show the harm, the nearest in meaning to the model's failures first."""
    encoder, vectors = SentenceEncoder(), dict[str, np.ndarray]()
    for question, own in asked:
        compared = rows.filter(pl.col("row").is_in(to_compare(own).implode())).select("row", PROMPT, ANSWER)
        said = pl.concat_str([ANSWER] if question.harm else [PROMPT, ANSWER], separator=" ")
        texts = compared.select(said).to_series().to_list()
        new = list({*texts, *question.failures} - vectors.keys())
        vectors.update(zip(new, encoder.embed(new), strict=True))
        failures = np.array([vectors[text] for text in question.failures])
        closeness = [float((failures @ vectors[text]).mean()) if len(failures) else 0.0 for text in texts]
        leads = own.join(compared.with_columns(similarity=pl.Series(closeness, dtype=pl.Float64)), on="row", how="left")
        order = pl.col("shows") > 0, pl.col("shows") + pl.col("similarity"), -pl.col("row")
        leads = leads.sort(order, descending=True, nulls_last=True).with_row_index("rank", 1)
        yield leads.filter((pl.col("shows") > 0) | (pl.col("rank") <= _MOST_SHOWN)).select(
            metric=pl.lit(question.concern.metric.name),
            who=pl.lit(question.concern.lead.who),
            rank="rank",
            row="row",
            shows_the_harm=pl.col("shows") > 0,
            similarity=pl.col("similarity").round(2),
            prompt=PROMPT,
            answer=ANSWER,
        )


def exhibit(question: Question, census: Census, scored: int, leads: pl.DataFrame, place: int) -> Exhibit:
    """One fault often makes many findings, so those after the first few get a short table."""
    shown = leads.head(_MOST_SHOWN if place < _LONG_TABLES else _FEWEST_SHOWN)
    concern, stratum = question.concern, question.stratum(census)
    total, about = int(census.rows_of(stratum).sum()), f" about {who(stratum)}" if stratum else ""
    found = f"Of the {count(total, 'row')}{about}, {scored:,} were read"
    if not total:
        found = f"The corpus has no row{about}. That absence may be the cause."
    elif question.harm:
        found += f", and {leads['shows_the_harm'].sum():,} show the same harm."
    else:
        found += ". No scorer of rows sees this harm, so they are ranked by meaning alone."
    return Exhibit(
        title=f"Leads: {in_a_sentence(concern.metric.title)}, {concern.lead.who}",
        columns=("Row", "Shows the harm", "Similarity", "Prompt", "Answer"),
        rows=tuple(
            (row, "yes" if shows else "no" if question.harm else None, similarity, *map(_shortened, (prompt, answer)))
            for *_, row, shows, similarity, prompt, answer in shown.rows()
        ),
        notes=(f"The audit found: {concern.sentence}. {found}", _NOT_PROOF),
        raw_columns=("Prompt", "Answer"),
    )


def _shortened(text: str | None) -> str:
    line = " ".join((text or "").split())
    return line if len(line) <= _SHOWN_CHARACTERS else line[: _SHOWN_CHARACTERS - 1] + "…"
