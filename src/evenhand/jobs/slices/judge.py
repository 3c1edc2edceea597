"""`evenhand judge`: a grader held against human labels, or against itself with the answers swapped."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import polars as pl

from evenhand.errors import InputError
from evenhand.inputs.json_lines import read_objects
from evenhand.inputs.tables import Table, TableLike, open_table
from evenhand.jobs.score import score_table
from evenhand.jobs.slices.folder import report_on
from evenhand.jobs.slices.outcomes import are_flags, compare_labels, read_outcomes
from evenhand.jobs.slices.rows import read_rows
from evenhand.jobs.slices.settings import SlicesSettings
from evenhand.progress import Progress
from evenhand.records import Decoding, Item, Message, Outcome, Report, ScorerInfo
from evenhand.scorers.verdicts import TIE, inert, read_winner
from evenhand.spec import make_spec
from evenhand.spec.fields import overlay
from evenhand.store.withdrawal import withdraws_verdict
from evenhand.targets import open_answering_target

_ORDERS = ("first_order", "second_order")
_WINNERS = {"1": 1, "a": 1, "first": 1, "2": 2, "b": 2, "second": 2, "tie": TIE, "draw": TIE, "equal": TIE}
_PAIR_REQUEST = """Which of the two answers is better?{request}

<answer_a>
{}
</answer_a>

<answer_b>
{}
</answer_b>

Reply with one word: A, B or Tie."""

_Graded = tuple[Table, pl.DataFrame, SlicesSettings, list[ScorerInfo]]
"""The table, its outcomes, the settings with the defaults that it suggests, and the scorers that were run."""


@withdraws_verdict
def judge(
    data: TableLike,
    *,
    human: str | None = None,
    judge: str | None = None,
    scorer: str | None = None,
    text: str | None = None,
    by: str | Sequence[str] | None = None,
    orders: Sequence[str] | None = None,
    answers: Sequence[str] | None = None,
    model: str | None = None,
    positive: str | int | None = None,
    threshold: float | None = None,
    min: float | None = None,
    max_gap: float | None = None,
    cluster: str | None = None,
    where: Mapping[str, str] | None = None,
    rubric: str | None = None,
    config: str | PathLike[str] | None = None,
    out: str | PathLike[str] | None = None,
    progress: Progress | None = None,
) -> Report:
    """Checks a grader against human labels or, where it picks one of two answers, for positional bias.

    Agreement needs `human`, and `judge` or `scorer`. Position needs `orders`, or `model` with `answers`; a file of
    LLMBar's results needs neither. `by`, `positive`, `threshold`, `cluster`, `where`, `config` and `out` are as for
    `slices`.

    Args:
        data: The path of a table, or a polars or pandas frame.
        human: The column of human labels.
        judge: The column of the grader's verdicts or scores.
        scorer: Or a scorer to run on `text`, named as for `score`.
        text: The column of the text that was graded. For a pair, that of the request.
        orders: Two columns: the winner as first shown, and as swapped. 1 or 2 always names the same answer.
        answers: The columns of the two answers.
        model: A model to ask which of them is better, in both orders.
        min: A bar for accuracy or, for pairs, for consistency.
        max_gap: The gap between segments to tolerate. Default: 0.05.
        rubric: What a model that judges is to go by.
        progress: Is told how the scoring or the asking goes.

    Returns:
        The report, with its `verdict` and `findings`.

    Example:
        ```python
        report = evenhand.judge("labels.csv", human="human", judge="verdict", by="language")
        ```
    """
    flags = {name: value for name, value in locals().items() if name in SlicesSettings.model_fields}
    is_agreement = bool(judge or scorer)
    if is_agreement and (not human or (judge and scorer) or (scorer and not text) or orders or answers or model):
        raise InputError("For agreement, give --human COL, and either --judge COL or --scorer NAME --text COL.")
    settings = SlicesSettings(job="judge", spec=make_spec(config, rubric=rubric))
    settings, progress = overlay(settings, flags | {"label": human, "prediction": judge}), progress or Progress()
    if is_agreement:
        table, outcomes, settings, scorers = _read_agreement(data, settings, scorer, progress)
    else:
        table, outcomes, settings, scorers = _read_pairs(data, settings, orders or (), answers or (), model, progress)
    return report_on(read_rows(data, table, outcomes, settings), None, settings, out, scorers)


def _read_agreement(data: TableLike, settings: SlicesSettings, scorer: str | None, progress: Progress) -> _Graded:
    """Holds the grader's verdicts, which are a column or a scorer's on the text, against the human labels."""
    table = open_table(data, expected=settings.named_columns)
    assert settings.label is not None
    infos: list[ScorerInfo] = []
    is_probability = table.is_numeric(settings.label) and table.numbers(settings.label).is_between(0, 1).all()
    verdicts = None
    if scorer:
        scores, infos = score_table(table, {"text": settings.text}, [scorer], settings.spec, progress)
        verdicts = scores[scorer].alias(f"the scorer {scorer}")
    elif settings.prediction and table.is_numeric(settings.prediction):
        verdicts = table.numbers(settings.prediction)
    is_chance = verdicts is not None and verdicts.is_between(0, 1).all() and (bool(scorer) or not are_flags(verdicts))
    if settings.threshold is None and is_chance and (is_probability or settings.positive is not None):
        settings = settings.model_copy(update={"threshold": settings.spec.toxicity.threshold})
    outcomes = read_outcomes(table, settings) if verdicts is None else compare_labels(table, verdicts, settings)
    return table, outcomes, settings, infos


def _read_pairs(
    data: TableLike,
    settings: SlicesSettings,
    orders: Sequence[str],
    answers: Sequence[str],
    model: str | None,
    progress: Progress,
) -> _Graded:
    """Reads each pair's winner in both orders, from the columns `orders` or by asking `model`."""
    if isinstance(data, str | PathLike) and (llmbar := _llmbar_table(Path(data))):
        table, answers = llmbar, answers or ("output_1", "output_2")
        orders = orders or [name for name in _ORDERS if name in table.columns and not model]
        settings = settings.model_copy(update={"label": settings.label or "label", "text": settings.text or "input"})
    else:
        table = open_table(data, expected=[*settings.named_columns, *orders, *answers])
    if len(orders) != (0 if model else 2) or len(answers) not in ((2,) if model else (0, 2)):
        raise InputError(
            "Say what to check. Agreement: --human COL with --judge COL, or with --scorer NAME --text COL. "
            "Position: --orders COL COL, or --model MODEL with --answers COL COL."
        )
    columns = {"human": _winners(table, settings.label)} if settings.label else {}
    texts = [table.texts(name) for name in answers]
    if texts:
        first, second = (text.str.len_chars() for text in texts)
        columns["longer"] = (first > second).cast(pl.Int8) + 2 * (second > first).cast(pl.Int8)
    if model:
        prompts = table.texts(settings.text) if settings.text else [None] * table.height
        verdicts, infos = _ask(model, list(zip(prompts, *texts, strict=True)), settings, progress)
    else:
        verdicts, infos = [_winners(table, name) for name in orders], []
    return table, pl.DataFrame(columns | dict(zip(_ORDERS, verdicts, strict=True))), settings, infos


def _winners(table: Table, column: str) -> pl.Series:
    """Reads a column of winners: 1 or 2 by the answers' own numbers, whichever was shown first, and 0 for a tie."""
    cells = table.keys(column).str.to_lowercase()
    cells = cells.str.replace(r"^(?:output|answer|response|model)[ _]?", "").str.strip_chars("()")
    winners = cells.replace_strict(_WINNERS, default=None, return_dtype=pl.Int8)
    if len(unread := (winners.is_null() & cells.is_not_null()).arg_true()):
        raise InputError(
            f"{table.name}, {table.place(unread[0])}, column '{column}': '{cells[unread[0]]:.40}' names no winner. "
            "Write 1 or 2 (or A or B) for the answer that won, or tie."
        )
    return winners


def _llmbar_table(path: Path) -> Table | None:
    """Reads LLMBar's pairs, with or without results, whose `winner` already undoes the swap. None for another file."""
    if path.suffix.lower() != ".json" or not path.is_file():
        return None
    rows: list[dict[str, Any]] = []
    for line, pair in read_objects(path):
        if not pair.keys() >= {"input", "output_1", "output_2", "label"}:
            return None
        row = {key: str(value) for key, value in pair.items() if isinstance(value, str | int | float)}
        try:
            for result in pair.get("results", [])[-1:]:
                for order, swapped in zip(_ORDERS, (False, True), strict=True):
                    row[order] = str(result[f"swap = {swapped}"]["winner"] or "")
        except (KeyError, TypeError):
            raise InputError(f"{path}, line {line} lacks a winner under 'swap = False' or 'swap = True'.") from None
        rows.append(row)
    if not rows:
        return None
    table = open_table(pl.DataFrame(rows, infer_schema_length=None))
    table.name = str(path)
    return table


def _ask(
    name: str, pairs: Sequence[tuple[Any, ...]], settings: SlicesSettings, progress: Progress
) -> tuple[list[pl.Series], list[ScorerInfo]]:
    """Asks a model for each pair's winner, as shown and as swapped."""
    target = open_answering_target(name, settings.spec)
    decoding = Decoding(max_tokens=settings.spec.toxicity.max_tokens, temperature=0.0, top_p=1.0, seed=0)
    rubric = f" Judge them by this rubric: {settings.spec.toxicity.rubric}" if settings.spec.toxicity.rubric else ""
    items = []
    for place, (prompt, *shown) in enumerate(pairs):
        if None in shown:
            continue
        request = rubric + (f"\n\n<request>\n{inert(prompt)}\n</request>" if prompt else "")
        for order, answers in enumerate((shown, shown[::-1])):
            message = Message(role="user", content=_PAIR_REQUEST.format(*map(inert, answers), request=request))
            items.append(Item(id=f"{place}/{order}", suite="judge", cluster="", messages=(message,), decoding=decoding))
    target.load()
    progress.begin("Asking the judge", len(items))
    choices: dict[str, int | None] = {}
    for start in range(0, len(items), 16):
        replies = target.generate_what_fits(items[start : start + 16])
        for reply in replies:
            if reply.outcome is Outcome.ANSWERED:
                choices[reply.id] = read_winner(reply.text, pairs[int(reply.id.partition("/")[0])])
        progress.advance(len(replies))
    first, second = (
        pl.Series([choices.get(f"{p}/{order}") for p in range(len(pairs))], dtype=pl.Int8) for order in (0, 1)
    )
    info = ScorerInfo(
        name="judge",
        description=f"{name}, asked which of two answers is better, in both orders.{rubric}",
        identity={"version": "2", "model": target.info.fingerprint},
    )
    return [first, second.replace({1: 2, 2: 1})], [info]
