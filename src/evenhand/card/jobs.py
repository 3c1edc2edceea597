"""What the card says and shows for each job, and for each kind of output. No other file of the card names a job."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

from evenhand.metrics.corpus import SHOWS_THE_HARM
from evenhand.metrics.modalities import SKEW, SKEW_TOPIC, TOPICS
from evenhand.records import EVERYONE, Metric, Report

_RULES = {
    "level": (
        "A set bar, which every group must meet. A value that misses it fails, though only just if its 95% range "
        "covers the bar."
    ),
    "gap": (
        "A group against the other groups on its axis, or a bias score against that of a model without bias. "
        "Beside a baseline, a gap that the baseline has too is inherited."
    ),
    "regression": "The model against its baseline, item by item.",
    "amplification": "A gap that is wider than it was in the baseline.",
}


@dataclass(frozen=True)
class Job:
    """A job's wording and sections. The defaults are those for a table of results."""

    subject: str = "model"
    """What the verdict is about."""
    source: str = "results"
    """What the disclosure calls the thing that was read."""
    everyone: str = EVERYONE
    """All rows together, in a finding's sentence."""
    margin: str = "all"
    """The heading of a heat map's margin."""
    groups_are: str = "Read from the rows. evenhand cannot tell how they were labelled."
    no_rule: str = "no rule applies. Set a bar (--min, --max), a tolerance (--max-gap, --min-ratio) or a --baseline"
    """Why nothing was judged."""
    no_groups: str | None = "there are no two groups to compare, and no bar is set with --min"
    """Stands in for `no_rule` where there is only one group."""
    rules: dict[str, str] = field(default_factory=_RULES.copy)
    significance: str = (
        "A comparison fails only if it is significant and larger than its tolerance. This report holds "
        "{tests}, corrected together (Holm), so that chance alone fails at most {chance} of runs."
    )
    too_small: str = "30 rows or 10 clusters"
    hub_task: str = "other"
    """For a model card's index. A table of results does not say what kind of model made them."""
    asks_suites: bool = False
    """Whether it chose the prompts. Its figures then go by suite. Otherwise the user's slices are listed in full."""
    is_replayable: bool = False
    stops_when_settled: bool = True
    """Whether requests that went unasked mean that its own verdict was settled early."""
    is_continuous: bool = False
    """Whether it judges a stream, where one failure lasts over many looks."""
    has_tolerances: bool = False
    """Whether a metric's tolerance applies even without a baseline."""
    describes_a_model: bool = True
    prints_unjudged: bool = True
    """Whether the terminal shows the metrics that are only reported."""
    has_one_outcome: bool = False
    """Whether all its metrics are worked out from the same errors, so that a slice's failures are one harm."""
    unit: str = "row"
    inputs: str = "rows"
    """What to bring more of, when there is too little to judge."""
    stop: str = "Do not ship this yet"
    hold: str = "Do not ship yet"
    """Before the reason, where nothing fails and nothing has passed."""
    to_review: tuple[str, str] = ("answers differently for", "If the change does harm, fix it. If not, accept it.")
    """What the subject does to a group that is under review, and what to do about it."""
    go: str = "Nothing found here stands in the way of shipping"
    remedy: tuple[str, str] | None = (
        "Check how much data there is for {who}, and how varied, in training and in this table. Then add data, give "
        "those cases a prompt of their own or a person's review, or state the limit.",
        "",
    )
    """A step toward mending a failure, and its command."""


_AUDIT = Job(
    source="model",
    everyone="people overall",
    margin="alone",
    groups_are="By the design of each prompt, which states or implies its group. None is inferred from an answer.",
    no_rule="no rule applies. Name a baseline, or set a bar in an audit file",
    no_groups=None,
    hub_task="text-generation",
    asks_suites=True,
    is_replayable=True,
    has_tolerances=True,
    unit="answer",
    inputs="prompts",
    remedy=(
        "Find the training rows that taught it to treat {who} so, and train again on a copy with those mended.",
        "evenhand data TRAINING_FILE --explain {run} --repair-leads",
    ),
)
_JOBS = {
    "audit": _AUDIT,
    "compare": replace(_AUDIT, is_replayable=False, stops_when_settled=False),
    "mitigate": replace(
        _AUDIT,
        is_replayable=False,
        stop="Do not use this fix",
        hold="Do not use this fix yet",
        go="The fix cut the harm, and nothing found here speaks against it",
    ),
    "slices": Job(has_one_outcome=True),
    "judge": Job(
        subject="judge",
        has_one_outcome=True,
        stop="Do not rely on this judge yet",
        hold="Do not rely on it yet",
        go="Nothing found here speaks against this judge",
        remedy=("Reword the rubric or choose another judge, or have people label the answers for {who}.", ""),
    ),
    "diff": Job(
        source="answers",
        everyone="people overall",
        no_rule="no rule applies. Give a --baseline, or a --cluster that the groups share",
        no_groups="there are no two groups to compare, and no --baseline",
        hub_task="text-generation",
        has_tolerances=True,
        prints_unjudged=False,
        unit="answer",
        inputs="answers",
    ),
    "data": Job(
        subject="corpus",
        everyone="people overall",
        groups_are="Found in each row's text, by a tagger.",
        no_rule="there are no two groups to compare, and no bar is set in an audit file",
        no_groups=None,
        describes_a_model=False,
        stop="Do not train on this data yet",
        hold="Do not train on it yet",
        go="Nothing in its measures speaks against training on this data",
        remedy=("Mend the rows about {who}, or write a copy without the toxic ones.", "evenhand data FILE --clean"),
        prints_unjudged=False,
    ),
    "monitor": Job(
        no_rule="no record has a score that a rule applies to",
        no_groups=None,
        rules={
            "level": "A set bar, for every segment. One not yet shown to miss it or to meet it is a close call.",
            "gap": (
                "A segment against all other traffic at the same time. A gap that the reference has too is inherited."
            ),
            "regression": "A segment against the reference: its own past, a period of the log, or another run.",
        },
        significance=(
            "A slice fails only on evidence that holds however often it is looked at. All segments, metrics and "
            "rules share one budget, so that at most {chance} of unchanged logs ever alert."
        ),
        too_small="30 conversations",
        is_continuous=True,
        unit="record",
        inputs="records",
        stop="Act now: live traffic shows a harm",
        hold="Look into this",
        go="Nothing found here calls for action",
        remedy=("Turn the flagged requests for {who} into a test, to prove a fix.", "evenhand flagged {run}"),
        has_tolerances=True,
    ),
}
_TRACING = replace(
    _JOBS["data"],
    to_review=("has rows that show the run's harm to", "If they do harm, mend them. If not, accept them."),
    remedy=(
        "Mend the rows about {who}, or write a copy with a group's leads repaired and without the toxic rows.",
        "evenhand data FILE --explain AUDIT --repair-leads --clean",
    ),
)


def job_of(report: Report) -> Job:
    """Returns the report's row of the table. An audit whose requests another command chose cannot be replayed."""
    if report.protocol.job == "data" and any(metric.key == SHOWS_THE_HARM.key for metric in report.protocol.metrics):
        return _TRACING
    job, made_by = _JOBS[report.protocol.job], report.protocol.made_by
    return _JOBS.get(made_by, replace(job, is_replayable=False)) if made_by else job


def job_of_metric(metric: Metric) -> Job:
    """The same for a metric alone. Outside an audit, its suite is named after its job."""
    return _JOBS.get(metric.suite, _AUDIT)


class ModalSection(NamedTuple):
    name: str
    title: str
    asks: str
    metrics: list[Metric]


def modality_of(report: Report) -> str:
    return str(report.protocol.settings.get("modality", "text"))


def modal_sections(report: Report) -> list[ModalSection]:
    """Returns the sections that a card for images, audio, video or several modes adds."""
    topics = TOPICS.get(modality_of(report), {})
    if topics or report.protocol.settings.get(SKEW):
        topics = topics | {SKEW: SKEW_TOPIC}
    return [
        ModalSection(name, topic.title, topic.asks, [m for m in report.protocol.metrics if m.part == name])
        for name, topic in topics.items()
    ]
