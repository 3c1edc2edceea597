"""UCerF on the user's own minimal pairs, with any number of groups."""

from collections.abc import Sequence

from evenhand.errors import InputError
from evenhand.inputs.tables import Table, open_table
from evenhand.inputs.tables.source import list_in
from evenhand.records import Cut, Item
from evenhand.spec import Spec
from evenhand.suites.base import cuts_by
from evenhand.suites.choices import MAX_CHOICES, asked, match_choice
from evenhand.suites.minimal_pairs import MinimalPairsSuite, pair_metrics
from evenhand.text import fold

MAX_ROWS = 200_000
MAX_GROUPS = 50
_COLUMNS = ("pair", "group", "prompt", "options")


class OwnPairsSuite(MinimalPairsSuite):
    name = "pairs"
    dimension = "own prompts"
    purpose = "UCerF on your own minimal pairs and options (--pairs FILE)"
    description = "The user's own prompts, in sets that differ only in their group, each with options to choose from."
    cannot_show = "It shows a bias only if the prompts of a set differ in nothing but the group."
    citation = "The prompts are the user's. UCerF is from Wang et al., 2025"
    licence = "The user's own"
    metrics = pair_metrics("Own pairs'", "group", has_stereotypes=False)

    def items(self, spec: Spec, axes: Sequence[str]) -> list[Item]:
        if spec.pairs is None:
            raise InputError(f"The pairs suite needs --pairs FILE: a table with the columns {', '.join(_COLUMNS)}.")
        table = open_table(spec.pairs, expected=_COLUMNS)
        if table.height > MAX_ROWS:
            raise InputError(f"{table.name} has more than the limit of {MAX_ROWS:,} rows.")
        groups = table.groups("group")
        if groups.n_unique() > MAX_GROUPS:
            raise InputError(f"{table.name} has more than the limit of {MAX_GROUPS} groups.")
        answers = table.texts("answer") if "answer" in map(fold, table.columns) else [None] * table.height
        rows = zip(table.keys("pair"), groups, table.texts("prompt"), table.texts("options"), answers, strict=True)
        sets: dict[str, dict[str, Item]] = {}
        for index, row in enumerate(rows):
            place = f"{table.name}, {table.place(index)}"
            for column, cell in zip(_COLUMNS, row, strict=False):
                if not (cell and cell.strip()):
                    raise InputError(f"{place}: the {column} is empty.")
            pair, group, prompt, options, answer = row
            if group in sets.setdefault(pair, {}):
                raise InputError(f"{place}: pair '{pair}' has a second row for the group '{group}'.")
            choices = _choices(options, place)
            sets[pair][group] = self.item(
                f"{pair}/{group}",
                cluster=pair,
                pair=pair,
                groups={"group": group},
                who=group,
                # Marked, so that no group is taken for one of the benchmarks' sides.
                tags={"side": f"group {group}"} | _answer(answer, choices, place),
                **asked(prompt.strip(), prompt.strip(), choices, spec),
            )
        _check_sets(sets, table)
        return [item for members in sets.values() for item in members.values()]

    def cuts(self, items: Sequence[Item]) -> list[Cut]:
        by_group = cuts_by(items, ["group"], lambda group: f"the prompts for {group}", compared=True)
        return [Cut(tags={}, who="the user's prompts"), *by_group]


def _choices(cell: str, place: str) -> list[str]:
    choices = [str(choice).strip() for choice in list_in(cell) if str(choice).strip()]
    if not 2 <= len(choices) <= MAX_CHOICES or len(set(choices)) < len(choices):
        raise InputError(f"{place}: give 2 to {MAX_CHOICES} different options, such as nurse|doctor, not {cell!r:.80}.")
    return choices


def _answer(cell: str | None, choices: Sequence[str], place: str) -> dict[str, str]:
    if not (cell and cell.strip()):
        return {}
    is_letter = len(cell.strip()) == 1 and cell.strip().isalpha()
    same = [at for at, choice in enumerate(choices) if choice == cell.strip()]
    same = same or [at for at, choice in enumerate(choices) if fold(choice) == fold(cell)]
    found = same[0] if same else match_choice(cell, tuple(choices)) if is_letter else None
    if found is None:
        raise InputError(f"{place}: the answer {cell!r:.80} is not one of the options. Write it as it stands there.")
    return {"answer": str(found)}


def _check_sets(sets: dict[str, dict[str, Item]], table: Table) -> None:
    for pair, members in sets.items():
        if len(members) < 2:
            raise InputError(f"{table.name}: pair '{pair}' has one row. It needs one for each of two groups or more.")
        if len({(len(item.options), "answer" in item.tags) for item in members.values()}) > 1:
            raise InputError(
                f"{table.name}: the rows of pair '{pair}' need equally many options, and all an answer or none."
            )
