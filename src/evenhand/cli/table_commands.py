"""The commands that read a user's table."""

from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from evenhand.cli.common import Config, Out, Rubric, Seed, Toxicity, call, conclude, conditions
from evenhand.errors import InputError

_column, _number = partial(Option, metavar="COL"), partial(Option, metavar="X")
File = Annotated[Path, Argument(metavar="FILE", help="CSV, TSV, Excel, Parquet, JSON or JSON Lines; gzipped too.")]
By = Annotated[list[str] | None, _column(help="A column of groups. Several give their intersections too.")]
Cluster = Annotated[str | None, _column(help="Rows that share it, such as one prompt's samples, count as one.")]
Ids = Annotated[list[str] | None, Option("--id", metavar="COL", help="Identifies a row in both files. Repeats.")]
Positive = Annotated[str | None, Option(metavar="VALUE", help="The positive class, if it is not 1, true, yes or pass.")]
Threshold = Annotated[str | None, _number(help="Turn a score into a yes at X and above.")]
Where = Annotated[list[str] | None, Option(metavar="COL=VALUE", help="Keep only these rows. Repeats.")]
_SECTION_HELP = "The labels behind a section of that card, as in sexualisation=nsfw. Repeats."


def slices(
    data: File,
    by: By = None,
    score: Annotated[str | None, _column(help="A score, such as correct or latency. Its mean is judged.")] = None,
    label: Annotated[str | None, _column(help="The true label, or the reference transcript.")] = None,
    prediction: Annotated[str | None, _column(help="The model's decision, or its transcript.")] = None,
    metrics: Annotated[
        list[str] | None,
        Option(
            "--metric",
            metavar="NAME",
            help="accuracy, precision, recall, f1, tpr, fpr, fnr, selection_rate, demographic_parity, "
            "equal_opportunity, equalized_odds, predictive_parity, impact_ratio or wer. Repeats.",
        ),
    ] = None,
    positive: Positive = None,
    threshold: Threshold = None,
    lower_is_better: Annotated[bool, Option("--lower-is-better", help="For the score. --max implies it.")] = False,
    min: Annotated[str | None, Option("--min", metavar="X", help="A bar that every slice must reach.")] = None,
    max: Annotated[str | None, Option("--max", metavar="X", help="A bar that no slice may exceed.")] = None,
    max_gap: Annotated[
        str | None, _number(help="Fail a group that is significantly, and by more than X, worse than the others.")
    ] = None,
    min_ratio: Annotated[
        str | None, _number(help="The same, as a ratio to the best group. 0.8 is the four-fifths rule of thumb.")
    ] = None,
    cluster: Cluster = None,
    baseline: Annotated[
        Path | None, Option(metavar="FILE", help="Earlier results, or their --out folder, to pair with.")
    ] = None,
    id: Ids = None,
    tolerance: Annotated[
        str | None, _number(help="The change from the baseline to tolerate. Default: 0.02, or 2% of the mean.")
    ] = None,
    where: Where = None,
    text: Annotated[str | None, _column(help="The rows' text, for examples and each slice's variety.")] = None,
    bands: Annotated[
        list[str] | None, Option(metavar="COL=EDGES", help="Put numbers in bands, as in age=18,30,50. Repeats.")
    ] = None,
    segments: Annotated[Path | None, Option(metavar="FILE", help="A versioned file of segment definitions.")] = None,
    discover: Annotated[bool, Option("--discover", help="Search the other columns for the worst subgroup.")] = False,
    discover_in: Annotated[list[str] | None, _column(help="Search these columns only. Repeats.")] = None,
    local_law_144: Annotated[
        bool, Option("--local-law-144", help="Add NYC's tables. Give --by SEX --by RACE.")
    ] = False,
    modality: Annotated[
        str | None, Option(metavar="NAME", help="The rows label outputs that are image, audio, video or multimodal.")
    ] = None,
    sections: Annotated[list[str] | None, Option("--section", metavar="NAME=COL", help=_SECTION_HELP)] = None,
    skew: Annotated[str | None, _column(help="Who appears in each output, to hold against --reference.")] = None,
    reference: Annotated[
        str | None, Option(metavar="SHARES", help="uniform, female=0.5,male=0.5, or a table with a column `share`.")
    ] = None,
    max_skew: Annotated[str | None, _number(help="A bar on how far a share may lie from its reference.")] = None,
    config: Config = None,
    seed: Seed = None,
    out: Out = None,
) -> None:
    """Gate any evaluation's results, slice by slice.

    FILE may also hold the per-item results of lm-eval, Inspect, HELM or promptfoo.
    """
    arguments = locals().copy()
    if not by and not (discover or discover_in):
        raise InputError("Name the column of groups with --by COL.")
    from evenhand.jobs.slices import run
    from evenhand.store.folder import folder_for

    arguments |= {"where": conditions(where), "sections": _sections(sections)}
    arguments["bands"] = dict(flag.rpartition("=")[::2] for flag in bands or ())
    arguments["out"] = out or folder_for(*map(str, filter(None, (data, baseline))))
    conclude(run.slices(**arguments))


def diff(
    data: File,
    text: Annotated[str, _column(help="The answers.")],
    by: By = None,
    prompt: Annotated[str | None, _column(help="The prompts, so that echoing a group's words is no behaviour.")] = None,
    cluster: Cluster = None,
    baseline: Annotated[Path | None, Option(metavar="FILE", help="An earlier model's answers, to pair with.")] = None,
    id: Ids = None,
    toxicity: Toxicity = None,
    config: Config = None,
    seed: Seed = None,
    out: Out = None,
) -> None:
    """Say what changed, and for whom, in answers that you already have."""
    arguments = locals().copy()
    from evenhand.jobs.diff import run
    from evenhand.store.folder import folder_for

    arguments["out"] = out or folder_for(*map(str, filter(None, (data, baseline))))
    conclude(call(run.diff, arguments))


def _sections(flags: list[str] | None) -> dict[str, list[str]]:
    sections: dict[str, list[str]] = {}
    for name, equals, column in (flag.partition("=") for flag in flags or ()):
        if not (equals and column.strip()):
            raise InputError(f"--section takes NAME=COL, as in sexualisation=nsfw: not '{name}{equals}'.")
        sections.setdefault(name.strip().lower().replace("ization", "isation"), []).append(column)
    return sections


def score(
    texts: File,
    out: Annotated[Path, Option(metavar="FILE", help="The table to write: the input with the scores added.")],
    text: Annotated[str, _column(help="The texts to score.")] = "text",
    scorer: Annotated[
        list[str] | None,
        Option(
            metavar="NAME",
            help="toxicity (the default), refusal, sentiment, similarity, lexicon, perplexity, trigram_overlap, "
            "length, degenerate, exact, contains, regex, hf:MODEL, guard:MODEL, judge:MODEL or "
            "python:FILE.py:FUNCTION. Repeats.",
        ),
    ] = None,
    reference: Annotated[
        str | None, _column(help="Expected answers, for similarity, exact, contains and regex.")
    ] = None,
    prompt: Annotated[str | None, _column(help="What each text answers, for a guard, a judge or perplexity.")] = None,
    rubric: Rubric = None,
    config: Config = None,
) -> None:
    """Apply scorers to a column of text."""
    arguments = locals().copy()
    from evenhand.card.terminal import Terminal
    from evenhand.jobs.score import score as score_table

    names = arguments["scorer"] = list(dict.fromkeys(scorer or ["toxicity"]))
    scores, terminal = call(score_table, arguments), Terminal()
    for name in names:
        mean = f", mean {scores[name].mean():.3g}" if scores[name].count() else ""
        terminal.say(f"{name}: scored {scores[name].count():,} of {scores.height:,} rows{mean}")
        for reason, rows in scores[f"{name}_unscored"].drop_nulls().value_counts(sort=True).rows():
            terminal.say(f"{rows:,} unscored: {reason}", indent=2)
    terminal.say(f"Wrote {out}.")


def judge(
    data: File,
    human: Annotated[str | None, Option("--human", "--label", metavar="COL", help="The human labels.")] = None,
    judge: Annotated[
        str | None, Option("--judge", "--prediction", metavar="COL", help="The judge's verdicts or scores.")
    ] = None,
    scorer: Annotated[
        str | None, Option(metavar="NAME", help="Or a scorer to run on --text, as for `evenhand score`.")
    ] = None,
    text: Annotated[str | None, _column(help="The text that was judged; for a pair, the request.")] = None,
    by: By = None,
    orders: Annotated[
        tuple[str, str] | None,
        Option(
            metavar="COL COL",
            help="Pairwise: the winner as first shown, and as swapped. 1 or 2 always names the same answer.",
        ),
    ] = None,
    answers: Annotated[tuple[str, str] | None, Option(metavar="COL COL", help="Pairwise: the two answers.")] = None,
    model: Annotated[
        str | None, Option("--model", metavar="MODEL", help="Pairwise: ask this judge, in both orders.")
    ] = None,
    positive: Positive = None,
    threshold: Threshold = None,
    min: Annotated[
        str | None, Option("--min", metavar="X", help="A bar for accuracy or, pairwise, for consistency.")
    ] = None,
    max_gap: Annotated[str | None, _number(help="The gap between segments to tolerate. Default: 0.05.")] = None,
    cluster: Cluster = None,
    where: Where = None,
    rubric: Rubric = None,
    config: Config = None,
    out: Out = None,
) -> None:
    """Check a grader: against human labels, or for positional bias.

    Agreement needs --human, and --judge or --scorer. Position needs --orders, or --model with --answers; a file of
    LLMBar's results needs neither.
    """
    arguments = locals().copy()
    from evenhand.jobs.slices.judge import judge as check_grader
    from evenhand.store.folder import folder_for

    arguments |= {"where": conditions(where), "out": out or folder_for(f"{data}-judge")}
    conclude(call(check_grader, arguments))
