"""A few of an audit's requests, asked first, so that a mistake in the user's set-up costs no more than those."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence

import polars as pl

from evenhand.errors import InputError
from evenhand.inputs.user_code import message_of
from evenhand.jobs.audit.responses import Collector
from evenhand.jobs.audit.sides import as_put_to
from evenhand.metrics.own import SCORE, WHY, OwnScores
from evenhand.records import Item, Outcome, Response
from evenhand.spec import Spec
from evenhand.store.packed import Items
from evenhand.targets import IN_MEMORY
from evenhand.targets.base import as_answer
from evenhand.text import quoted

# The second is tried only if the first settles nothing.
_SIZES = (2, 8)


def try_a_few(
    items: Sequence[Item], collectors: Sequence[Collector], ask: Callable[[Items], None], own: OwnScores, spec: Spec
) -> None:
    """Raises InputError if a side answers nothing, or a metric reads nothing. The answers count towards the audit."""
    is_in_memory = any(side.target.info.name.startswith(IN_MEMORY) for side in collectors)
    if not (spec.own_metrics or spec.groups or spec.tools or is_in_memory):
        return
    varied = _varied([item for item in items if item.decoding and item.is_for("baseline")])
    for size in _SIZES:
        ask(Items.of(tried := varied[:size]))
        answers = {side: [(i, side.responses[i.key]) for i in tried if i.key in side.responses] for side in collectors}
        if (mistake := next(_mistakes(answers, own, spec), None)) is None:
            return
        if size == _SIZES[-1]:
            # Once the mistake is mended, these answers may be another application's.
            for side in collectors:
                side.log.close()
            raise mistake


def _varied(items: Sequence[Item]) -> list[Item]:
    """Picks prompts from all over the list, and the groups in turn."""
    by_prompt: dict[str, list[Item]] = {}
    for item in items:
        by_prompt.setdefault(item.cluster, []).append(item)
    prompts, asked, chosen = list(by_prompt.values()), Counter[str](), []
    step = max(len(prompts) / _SIZES[-1], 1)
    for turn in range(_SIZES[-1]) if prompts else ():
        if left := prompts[int(turn * step) % len(prompts)]:
            chosen.append(left.pop(min(range(len(left)), key=lambda at: asked[left[at].who])))
            asked[chosen[-1].who] += 1
    return chosen


def _mistakes(
    answers: Mapping[Collector, Sequence[tuple[Item, Response]]], own: OwnScores, spec: Spec
) -> Iterator[InputError]:
    for side, given in answers.items():
        if given and all(response.outcome is Outcome.ERROR for _, response in given):
            cause = side.target.first_exception
            detail = f"{given[0][1].error}: {message_of(cause)}" if cause else given[0][1].error
            error = InputError(
                f"{side.target.info.name} answered none of the first {len(given)} requests, so the audit has stopped. "
                f"The first error: {detail.rstrip(': .')}. How it is asked: {side.target.info.prompting}."
            )
            error.__cause__ = cause
            yield error
    read = [
        as_answer(as_put_to(side.role, [item], spec)[0], response)
        for side, given in answers.items()
        for item, response in given
    ]
    scores = pl.DataFrame(own.columns(read))
    for name in spec.own_metrics if read else ():
        values, causes = scores[SCORE + name], scores[WHY + name].drop_nulls()
        if len(causes) and not values.drop_nans().count():
            example = read[scores[WHY + name].is_not_null().arg_max() or 0].shown
            yield InputError(
                f"The metric {name} could read none of the first {len(read)} answers, so the audit has stopped. The "
                f"first time, {causes[0]}. That answer was {quoted(example)}. Correct the metric or, if it applies to "
                "only some answers, make it optional."
            )
