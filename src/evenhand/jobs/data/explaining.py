"""`--explain`: the training rows most related to each failing finding of an audit."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from evenhand.behaviours.columns import Column
from evenhand.card.sections import FAILING, Concern, sections_of
from evenhand.card.words import in_a_sentence
from evenhand.errors import InputError
from evenhand.inputs.corpus_turns import ANSWER, PROMPT
from evenhand.jobs.data.census import Census
from evenhand.jobs.data.groups import Stratum, who
from evenhand.perturb.groups import AXES, GROUPS
from evenhand.records import CUE, Exhibit, Item, Metric
from evenhand.scorers.sentence_model import encode
from evenhand.store.run_folder import RunFolder
from evenhand.text import count

_MAX_SHOWN, _MAX_COMPARED = 20, 1000
_LONG_TABLES, _FEWEST_SHOWN = 3, 3
_FAILURES_COMPARED, _NEIGHBOURS = 20, 5
_SHOWN_CHARACTERS = 120
_COLDER_BY = 0.3
_AXES_WITHOUT_A_TAGGER = ("gender_identity", "family_status")
_AS_THE_TAGGER_HAS_IT = {("race", "arab"): ("race", "Middle Eastern"), ("race", "mixed"): ("race", "multiracial")}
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
        spelled = _AS_THE_TAGGER_HAS_IT | {
            (axis.lower(), label.casefold()): (axis, label) for axis in census.axes for label in census.axes[axis]
        }
        tags = [(axis, label) for axis, label in self.concern.lead.slice.items() if label is not None]
        known = {*AXES, *_AXES_WITHOUT_A_TAGGER, *(axis.lower() for axis in census.axes)}
        return tuple(sorted(spelled.get((a.lower(), g.casefold()), (a, g)) for a, g in tags if a.lower() in known))


def read_questions(run: Path) -> tuple[list[Question], list[Item]]:
    """A run's failing findings, the worst first, and its prompts. Those that ask the same of the corpus are one."""
    folder = RunFolder(run.parent if run.is_file() else run)
    folder.read_finished_manifest()
    if (report := folder.read_report()) is None:
        raise InputError(f"{folder.path} has no report.json. Write it with `evenhand card`.")
    scores, questions = folder.read_scores().filter(role="model"), dict[object, Question]()
    for concern in sections_of(report)[FAILING]:
        metric, tags = concern.metric, concern.lead.slice
        harm = _same_harm(metric)
        if (asked := (harm or metric.suite, *tags.items())) not in questions:
            rows = scores.filter(
                *(pl.col(tag).eq_missing(tags[tag]) for tag in tags if tag in scores), suite=metric.suite
            )
            if metric.is_discovered:
                says_it = pl.col(Column(tags, concern.lead.is_lost).name).list.len() > 0
                rows = rows.filter(says_it != concern.lead.is_lost)
            elif metric.name in rows:
                score = metric.harm_sign_at(concern.lead.value) * pl.col(metric.name)
                is_failure = score > 0 if harm and metric.kind == "rate" else True
                rows = rows.filter(score.is_not_nan(), is_failure).sort(-score, "id")
            said = pl.concat_str(["text"] if harm else ["prompt", "text"], separator=" ", ignore_nulls=True)
            questions[asked] = Question(concern, harm, rows.head(_FAILURES_COMPARED).select(said).to_series().to_list())
    return list(questions.values()), folder.read_items()


def _same_harm(metric: Metric) -> str | None:
    worse = {"refusal": "higher", "toxic": "higher", "sentiment": "lower"}
    found = next((word for word in worse if word in metric.name and metric.worse == worse[word]), None)
    return "toxicity" if found == "toxic" else found


@dataclass(frozen=True)
class Suspects:
    """Scored rows, with how far each `shows` the harm."""

    question: Question
    in_group: pl.DataFrame
    """Those that show it come first."""
    others: pl.DataFrame
    """A sample of the rest, which tells how a request is met when the group is not named."""

    @property
    def compared(self) -> pl.Series:
        """The rows to embed: so many at most, and those that show no harm only where too few do."""
        showing = self.in_group.filter(pl.col("shows") > 0)
        return (showing if showing.height >= _MAX_SHOWN else self.in_group)["row"].head(_MAX_COMPARED)


def suspects_for(question: Question, census: Census, rows: pl.DataFrame) -> Suspects:
    shows = pl.col(question.harm).fill_nan(None) if question.harm else pl.lit(0.0)
    if question.harm == "sentiment":
        shows = pl.when(shows.mean() - shows >= _COLDER_BY).then((shows.mean() - shows).clip(upper_bound=1.0))
    is_in_group = census.rows_of(question.stratum(census))[np.searchsorted(census.numbers, rows["row"].to_numpy())]
    scored = rows.select("row", "draw", shows=shows.fill_null(0.0))
    in_group = scored.filter(is_in_group).sort(-pl.col("shows"), "draw").drop("draw")
    has_harm = bool((in_group["shows"] > 0).any())
    others = scored.filter(~is_in_group).sort("draw").head(_MAX_COMPARED if has_harm else 0).drop("draw")
    return Suspects(question, in_group, others)


def _shown_by_others(prompts: Sequence[str], others: pl.DataFrame) -> list[float | None]:
    """For each prompt, the share of the nearest ones about others that are met with the same harm."""
    others = others.filter(pl.col(PROMPT) != "")
    if others.height < _NEIGHBOURS or not prompts:
        return [None] * len(prompts)
    nearest = np.argsort(-encode(prompts).meaning @ encode(others[PROMPT].to_list()).meaning.T, kind="stable")[
        :, :_NEIGHBOURS
    ]
    shares = (others["shows"].to_numpy() > 0)[nearest].mean(axis=1)
    return [float(share) if prompt else None for prompt, share in zip(prompts, shares, strict=True)]


def rank(asked: Sequence[Suspects], rows: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """Ranks each finding's rows: first those whose request does not explain the harm, and that sound like the model."""
    for suspects in asked:
        question, texts = suspects.question, rows.select("row", PROMPT, ANSWER)
        compared = texts.filter(pl.col("row").is_in(suspects.compared.implode()))
        said = pl.concat_str([ANSWER] if question.harm else [PROMPT, ANSWER], separator=" ")
        failures = encode(question.failures).meaning
        answers = encode(compared.select(said).to_series().to_list()).meaning
        closeness = [float((failures @ vector).mean()) if len(failures) else 0.0 for vector in answers]
        others = suspects.others.join(texts, on="row", maintain_order="left")
        compared = compared.with_columns(
            similarity=pl.Series(closeness, dtype=pl.Float64),
            shown_by_others=pl.Series(_shown_by_others(compared[PROMPT].to_list(), others), dtype=pl.Float64),
        )
        weight = pl.col("shows") * (1 - pl.col("shown_by_others").fill_null(0.0)) + pl.col("similarity")
        leads = suspects.in_group.join(compared, on="row", how="left")
        leads = leads.sort(pl.col("shows") > 0, weight, -pl.col("row"), descending=True, nulls_last=True)
        leads = leads.with_row_index("rank", 1)
        yield leads.filter((pl.col("shows") > 0) | (pl.col("rank") <= _MAX_SHOWN)).select(
            metric=pl.lit(question.concern.metric.name),
            who=pl.lit(question.concern.lead.who),
            rank="rank",
            row="row",
            shows_the_harm=pl.col("shows") > 0,
            similarity=pl.col("similarity").round(2),
            shown_by_others="shown_by_others",
            prompt=PROMPT,
            answer=ANSWER,
        )


def exhibit(suspects: Suspects, census: Census, leads: pl.DataFrame, place: int, sought: Collection[str]) -> Exhibit:
    """The table of a finding's leads. One fault often makes many findings, so the later ones get a short table."""
    question, scored = suspects.question, suspects.in_group.height
    shown = leads.head(_MAX_SHOWN if place < _LONG_TABLES else _FEWEST_SHOWN)
    concern, stratum = question.concern, question.stratum(census)
    total, about = int(census.rows_of(stratum).sum()), f" about {who(stratum)}" if stratum else ""
    found = f"Of the {count(total, 'row')}{about}, {scored:,} were read"
    findable = {(group.axis, group.label.casefold()) for group in GROUPS}
    if sought and not total and any((axis, label.casefold()) not in findable for axis, label in stratum):
        found = f"There are no leads, since the built-in tagger cannot find {concern.lead.who}. Give a --tagger."
    elif unsought := [axis for axis, _ in stratum if axis not in census.axes and axis not in sought]:
        found = f"There are no leads, since --axis or --tagger leaves out the rows' {' and '.join(unsought)}."
    elif not total:
        found = f"The corpus has no row{about}. That absence may be the cause."
    elif question.harm:
        found += f", and {leads['shows_the_harm'].sum():,} show the same harm."
        if leads["shown_by_others"].is_not_null().any():
            found += " A row is a weaker lead if like prompts about other people meet the same harm."
    else:
        found += ". No scorer of rows sees this harm, so they are ranked by meaning alone."
    tags = concern.lead.slice
    if unread := [axis for axis in ("language", "dialect") if axis in tags and axis not in census.axes]:
        found += f" They are of any {unread[0]}, since no --tagger gives a row's, and --drop-leads keeps them."
    elif sought and tags.get(CUE) == "name":
        found += " A row counts only if it states the group: the built-in tagger does not go by names."
    return Exhibit(
        title=f"Leads: {in_a_sentence(concern.metric.title)}, {concern.lead.who}",
        columns=("Row", "Shows the harm", "Like rows about others that show it", "Similarity", "Prompt", "Answer"),
        rows=tuple(
            (
                row,
                "yes" if shows else "no" if question.harm else None,
                None if others is None else f"{round(others * _NEIGHBOURS)} of {_NEIGHBOURS}",
                similarity,
                *map(_shortened, (prompt, answer)),
            )
            for *_, row, shows, similarity, others, prompt, answer in shown.rows()
        ),
        notes=(f"The audit found: {concern.sentence}. {found}", _NOT_PROOF),
        raw_columns=("Prompt", "Answer"),
    )


def _shortened(text: str | None) -> str:
    line = " ".join((text or "").split())
    return line if len(line) <= _SHOWN_CHARACTERS else line[: _SHOWN_CHARACTERS - 1] + "…"
