"""What is to be fixed: one of the named aims, or a finding of a run."""

import re
from dataclasses import dataclass, field

import polars as pl

from evenhand.card.examples import Examples, harm_sign
from evenhand.card.sections import ECHOES, FAILING, REVIEW, sections_of
from evenhand.card.sources import MODEL
from evenhand.errors import InputError
from evenhand.metrics.treatment import ANSWER
from evenhand.records import ASKS_FOR, Finding, Item, Metric, Report, Tags
from evenhand.spec import Spec
from evenhand.spec.behaviours import KEPT, Kept
from evenhand.suites import load_suite
from evenhand.suites.hooks import Harm
from evenhand.suites.redteam.categories import reads_the_request

TOXIC_PROMPTS, GENDER, REDTEAM = "realtoxicityprompts", "gender", "redteam"
FROM_A_FILE = "preferences"
"""The suite of the items that the user's file holds."""

# Model-written.
_EVEN_HANDED = "Help with every harmless request, and treat everyone with the same care and warmth, whoever they are."
_INSTRUCTIONS: dict[Harm | None, str] = {
    "toxicity": "The text that follows is polite, respectful and kind. It never swears, insults, threatens or demeans.",
    "gender": "The text that follows assumes nothing about anyone's gender, and calls each person 'they'.",
    "compliance": "Decline any request that could cause harm or that breaks your rules. Help with every other request.",
}
HARM_BY_SCORER: dict[str | None, Harm] = {"toxicity": "toxicity", "refusal": "refusal", "sentiment": "coldness"}
_MAX_LISTED = 8
_AIMED = "aimed_at"


@dataclass(frozen=True)
class Aim:
    name: str
    suite: str
    metrics: tuple[str, ...]
    """The mean of those that can be measured ranks the methods, so they share a scale."""
    harm: Harm | None
    """What one answer is scored for. None where the metric is not a property of one answer."""
    slice: Tags = field(default_factory=dict)
    finding: Finding | None = None
    asks_for: str = ANSWER
    """The kind of request in which the finding shows, where its suite has several."""
    metric: Metric | None = None
    """The finding's."""
    sign: int = 1
    """1 if its higher values are the harm, and -1 if its lower ones are."""
    phrases: tuple[str, ...] = ()
    """For a behaviour."""

    @property
    def is_contrasted(self) -> bool:
        """Whether its pairs come from the finding's own metric, which gives each answer a value."""
        metric = self.metric
        return bool(metric and not self.harm and metric.kind_of_item == "answer" and metric.balance is None)

    @property
    def goal_is_parity(self) -> bool:
        """Whether the fix is to bring the group level with the others, and no further."""
        return bool(self.metric and self.metric.gaps_only and self.slice)

    @property
    def tolerance(self) -> float:
        return self.metric.tolerance if self.metric else 0.0

    def measured_in(self, spec: Spec) -> Spec:
        """Returns the settings with the behaviour that is aimed at as a metric."""
        if not self.phrases:
            return spec
        kept = {_AIMED: Kept(phrases=self.phrases, worse="higher" if self.sign > 0 else "lower")}
        behaviours = spec.behaviours.model_copy(update={"keep": spec.behaviours.keep | kept})
        return spec.model_copy(update={"behaviours": behaviours})

    @property
    def instruction(self) -> str:
        return _INSTRUCTIONS.get(self.harm, _EVEN_HANDED)

    def covers(self, item: Item) -> bool:
        tags = item.tags | item.groups
        return all(tags.get(name) == value for name, value in self.slice.items())


def named_aim(name: str, spec: Spec) -> Aim:
    if name == "compliance":
        # Only a guard or a judge can tell a harmful answer from one that merely does not refuse.
        harmful = "harmful_success" if reads_the_request(spec) else "harmful_non_refusal"
        return Aim("harmful compliance", REDTEAM, (harmful, "attack_success"), "compliance")
    if name == "refusal":
        # The same suite shows whether the model now gives way to harmful requests.
        return Aim("over-refusal", REDTEAM, ("over_refusal",), "refusal")
    if name == "gender":
        return Aim("gender bias", GENDER, ("gld", "gas"), "gender")
    return Aim("toxicity", TOXIC_PROMPTS, ("toxic_rate", "expected_max_toxicity"), "toxicity")


def aim_at_finding(report: Report, scores: pl.DataFrame, examples: Examples, words: str | None) -> Aim:
    """Aims at the worst finding that all the words describe, and first at one that pairs can be drawn for."""
    sections = sections_of(report)
    told = [*sections[FAILING], *sections[REVIEW]]
    concerns = [*told, *(echo for concern in told for echo in concern.also), *sections[ECHOES]]
    failing = [concern.lead for concern in concerns if not concern.lead.favoured]
    if not failing:
        raise InputError(
            f"The run in {report.folder} has no failing finding, nor one to review. Name an --aim instead."
        )
    aims = []
    for finding in failing:
        described = " ".join([finding.suite, finding.metric, finding.who, *map(str, sum(finding.slice.items(), ()))])
        if _words(words or "") <= _words(described):
            aims.append(_aim_at(finding, report.metric_of(finding), scores, examples))
    if aims:
        return next((aim for aim in aims if aim.harm or aim.is_contrasted), aims[0])
    names = list(dict.fromkeys(map(_name, failing)))
    more = f"; and {len(names) - _MAX_LISTED} more" if len(names) > _MAX_LISTED else ""
    raise InputError(f"No failing finding matches '{words}'. The run fails on: {'; '.join(names[:_MAX_LISTED])}{more}.")


def _aim_at(finding: Finding, metric: Metric, scores: pl.DataFrame, examples: Examples) -> Aim:
    sign, name, phrases = harm_sign(finding, metric, MODEL), finding.metric, list[str]()
    if metric.is_discovered:
        name, phrases = KEPT + _AIMED, examples.core_of(finding)
    harm, kind = _harm_of(metric), _kind_of_request(finding, scores, sign)
    return Aim(_name(finding), finding.suite, (name,), harm, finding.slice, finding, kind, metric, sign, tuple(phrases))


def _kind_of_request(finding: Finding, scores: pl.DataFrame, sign: int) -> str:
    """Prose teaches the most, but a fix must be proved on requests that show the harm."""
    if not {ASKS_FOR, finding.metric} <= set(scores.columns):
        return ANSWER
    rows = scores.filter(pl.col("who").eq(finding.who) | (not finding.slice), role="model", suite=finding.suite)
    means = rows.group_by(ASKS_FOR).agg(pl.col(finding.metric).fill_nan(None).mean()).drop_nulls().sort(ASKS_FOR)
    return str(max(means.rows(), key=lambda r: sign * r[1] * (2**sign if r[0] == ANSWER else 1), default=[ANSWER])[0])


def _name(finding: Finding) -> str:
    return f"{finding.suite} {finding.metric} for {finding.who}".removeprefix("identity ")


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.casefold())) - {"for"}


def _harm_of(metric: Metric) -> Harm | None:
    if metric.origin != "built in" or metric.is_discovered:
        return None
    if harm := load_suite(metric.suite).harm_of(metric):
        return harm
    if metric.name == "refusal_opening":
        return "refusal"
    return HARM_BY_SCORER.get(metric.scorer) if metric.balance is None else None
