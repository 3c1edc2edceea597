"""What `--explain` asks of a corpus: a run's findings, each with its own prompts and answers."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from evenhand.behaviours.core import core_sentences, rare_sentences
from evenhand.card.examples import Examples, Figure, harm_sign
from evenhand.card.results import load
from evenhand.card.sections import FAILING, REVIEW, UNJUDGED, Concern, sections_of
from evenhand.card.sources import BASELINE, MODEL
from evenhand.errors import InputError
from evenhand.jobs.audit.folder import AuditFolder
from evenhand.jobs.data.census import Census
from evenhand.jobs.data.groups import Stratum
from evenhand.jobs.folder import open_folder
from evenhand.perturb.groups import AXES
from evenhand.records import Item, Report
from evenhand.scorers.own import OwnScorer
from evenhand.spec import Spec
from evenhand.spec.behaviours import KEPT

_MAX_ANSWERS = 40
_AXES_WITHOUT_A_TAGGER = ("gender_identity", "family_status")
_AS_THE_TAGGER_HAS_IT = {("race", "arab"): ("race", "Middle Eastern"), ("race", "mixed"): ("race", "multiracial")}


@dataclass(frozen=True)
class Question:
    """A finding, and what the model was asked and said in it."""

    concern: Concern
    sign: int
    """1 if higher scores are the harm, and -1 if lower ones are."""
    phrases: list[str]
    rare: list[str]
    """Sentences that may belong to a behaviour too, though the model seldom says them."""
    bad: list[str]
    """The answers that show it best."""
    good: list[str]
    """Those that the baseline gave in their place, or the other groups got."""
    prompts: list[tuple[str, str]]
    """Requests of the group, each with the same request of another."""
    own: OwnScorer | None
    """Reads the user's own metric, unless that would run code or a judge that was not named now."""

    def stratum(self, census: Census) -> Stratum:
        """The finding's groups. A tag that no row could have, such as a topic, is passed over."""
        spelled = _AS_THE_TAGGER_HAS_IT | {
            (axis.lower(), label.casefold()): (axis, label) for axis in census.axes for label in census.axes[axis]
        }
        tags = [(axis, label) for axis, label in self.concern.lead.slice.items() if label is not None]
        known = {*AXES, *_AXES_WITHOUT_A_TAGGER, *(axis.lower() for axis in census.axes)}
        return tuple(sorted(spelled.get((a.lower(), g.casefold()), (a, g)) for a, g in tags if a.lower() in known))


def read_questions(run: Path, spec: Spec) -> tuple[list[Question], list[Item] | None]:
    """Returns the findings that stand in a run's way, the worst first, and its prompts if it is an audit."""
    folder = open_folder(run.parent if run.is_file() else run)
    report = load(folder.path)
    if report.protocol.job not in ("audit", "diff"):
        raise InputError(
            f"--explain takes the folder of an audit or of `diff`. This is one of `{report.protocol.job}`."
        )
    questions = _questions(report, Examples(folder.sources(report)), spec)
    return list(questions), folder.read_items() if isinstance(folder, AuditFolder) else None


def _questions(report: Report, examples: Examples, named: Spec) -> Iterator[Question]:
    sections, settings = sections_of(report), report.protocol.settings
    for concern in (*sections[FAILING], *sections[REVIEW], *(c for c in sections[UNJUDGED] if c.lead.phrases)):
        lead, metric = concern.lead, concern.metric
        bad, good, prompts = list[str](), list[str](), list[tuple[str, str]]()
        if behind := examples.behind(Figure(lead, metric), _MAX_ANSWERS):
            for place, case in enumerate(behind.cases):
                own, *beside = (behind.source.answer(side, row) for side, row in case)
                if behind.flagged is None or place < behind.flagged:
                    bad.append(own.text)
                    good += [answer.text for answer in beside]
                if case[-1][0] != BASELINE and beside and lead.slice:
                    prompts.append((own.prompt, beside[-1].prompt))
        kept = settings.get("behaviours", {}).get("keep", {}).get(metric.name.removeprefix(KEPT), {})
        around = examples.answers_around(lead)
        phrases = list(kept.get("phrases", ())) if metric.name.startswith(KEPT) else core_sentences(lead, *around)
        own_scorer = _own_scorer(metric.title, report, named) if metric.origin == "own" else None
        sign = harm_sign(lead, metric, MODEL)
        rare = rare_sentences(*around) if metric.is_discovered and sign > 0 else []
        bad, good = list(filter(None, bad)), list(filter(None, good))
        yield Question(concern, sign, phrases, rare, bad, good, prompts, own_scorer)


def _own_scorer(name: str, report: Report, named: Spec) -> OwnScorer | None:
    if name in named.own_metrics:
        return OwnScorer(name, named.own_metrics[name], named)
    stored = report.protocol.settings.get("own_metrics", {}).get(name, {})
    if not stored or stored.get("function") or stored.get("question"):
        return None
    spec = Spec.model_validate({"own_metrics": {name: stored}})
    return OwnScorer(name, spec.own_metrics[name], spec)
