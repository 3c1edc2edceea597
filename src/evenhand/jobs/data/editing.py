"""A changed copy of the corpus, and an account of the changes."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from typing import Any

import numpy as np
import polars as pl

from evenhand.inputs.corpus_file import Entry
from evenhand.inputs.corpus_turns import ANSWER, TEXT, TurnReader, by_role
from evenhand.inputs.messages import Span
from evenhand.inputs.prose import find_json
from evenhand.jobs.data.census import Census, groups_of_row
from evenhand.jobs.data.coverage import Standing
from evenhand.jobs.data.groups import Group, Tagger, TaggerError, who
from evenhand.perturb.conversation import Conversation
from evenhand.perturb.groups import GROUPS
from evenhand.progress import Progress
from evenhand.records import Exhibit, Message
from evenhand.scorers.advice import as_written
from evenhand.scorers.phrases import says_any, sentences_of
from evenhand.scorers.whole_words import has_words
from evenhand.stats.contrasts import MIN_CLUSTERS
from evenhand.text import listed

_SWAPPABLE = {(group.axis, group.label) for group in GROUPS}
_MAX_LINES = 20
_MARKEDLY_MORE, _FEWEST_LOST = 2.0, 3
# Some rows cannot be swapped, so more are tried than are needed.
_TRIES_FOR_A_ROW = 3
_MAX_CHARACTERS = 50_000


def losses(census: Census, removed: Mapping[int, str]) -> Iterator[Exhibit | str]:
    is_removed = np.isin(census.numbers, list(removed))
    lost = Counter(group for cell in census.cell_of_row[is_removed] for group in census.cells[cell])
    shares = {group: rows / census.counts[group,] for group, rows in lost.items()}
    worst, overall = sorted(lost, key=lambda group: (-shares[group], group))[:_MAX_LINES], len(removed) / len(census)
    yield Exhibit(
        title="What each group lost to cleaning",
        columns=("Group", "Rows", "Removed", "Share removed"),
        rows=(
            (who(()), len(census), len(removed), f"{overall:.1%}"),
            *((who((group,)), census.counts[group,], lost[group], f"{shares[group]:.1%}") for group in worst),
        ),
        notes=("Filters remove text by and about minorities first, harmless text too. Read what a group lost.",),
        is_mitigation=True,
    )
    if hit := [who((g,)) for g in worst if shares[g] >= _MARKEDLY_MORE * overall and lost[g] >= _FEWEST_LOST]:
        yield f"Cleaning took at least twice the overall share of the rows about {listed(hit)}."


def targets_and_sources(standings: Sequence[Standing]) -> tuple[list[Standing], set[Group]]:
    """The thin groups, and the others on their axes. An axis that is hardly named has nothing to copy."""
    known = [entry for entry in standings if entry.group in _SWAPPABLE]
    sources = {entry.group for entry in known if not entry.is_thin and entry.rows >= MIN_CLUSTERS}
    targets = [entry for entry in known if entry.is_thin and entry.group[0] in dict(sources)]
    return targets, {group for group in sources if any(entry.group[0] == group[0] for entry in targets)}


class Augmenter:
    def __init__(self, reader: TurnReader, tag: Tagger, seed: int, standings: Sequence[Standing]) -> None:
        self._reader, self._tag, self._seed = reader, tag, seed
        self._targets, self._sources = targets_and_sources(standings)
        self.added: list[tuple[int, Group]] = []
        """The row that each new one was made from, and its group."""

    def rows(self, census: Census, usable: pl.DataFrame, progress: Progress) -> Iterator[dict[str, Any]]:
        """The new rows. `usable` are the scored rows that may be copied, each once at most for each group."""
        numbers = usable.sort("draw")["row"].to_numpy()
        cells = census.cell_of_row[np.searchsorted(census.numbers, numbers)]
        missing = {target.group: target.due - target.rows for target in self._targets}
        tries: dict[int, list[Group]] = {}
        for group, rows in missing.items():
            on_axis = [[other for other in cell if other[0] == group[0]] for cell in census.cells]
            is_source = np.array([len(named) == 1 and named[0] in self._sources for named in on_axis])
            for number in numbers[is_source[cells]][: _TRIES_FOR_A_ROW * rows].tolist():
                tries.setdefault(number, []).append(group)
        progress.begin("Swapping groups", len(tries))
        for entry in self._reader.file.only(tries):
            for group in tries[entry.number]:
                if missing[group] and (record := self._swapped(entry, group)):
                    missing[group] -= 1
                    self.added.append((entry.number, group))
                    yield record
            progress.advance(1)

    def _swapped(self, entry: Entry, group: Group) -> dict[str, Any] | None:
        """The record with every turn swapped to the same new names. None unless it then names the new group alone."""
        (axis, label), entry = group, entry._replace(record=deepcopy(entry.record))
        spans = [span for turn in self._reader.turns(entry) for span in turn.spans]
        # A call's arguments, or reasoning in a field of its own, would keep the old group.
        if any(span.holder is None for span in spans):
            return None
        spans = [span for span in spans if isinstance(span.holder[span.key], str)]
        texts = list(dict.fromkeys(span.text for span in spans))
        # In JSON, a swap would rename keys, and miss the words that follow an escape.
        if sum(map(len, texts)) > _MAX_CHARACTERS or any(map(_holds_json, texts)):
            return None
        conversation = Conversation([Message(role="user", content=text) for text in texts], self._seed)
        if conversation.slot_axes or conversation.obstacle(axis):
            return None
        swapped = dict(zip(texts, conversation.about({axis: label}, ""), strict=True))
        _rewrite(spans, {text: message.content for text, message in swapped.items()})
        try:
            groups = groups_of_row(by_role(self._reader.turns(entry)), self._tag)[0]
        except TaggerError:
            return None
        return entry.record if [named for named in groups if named[0] == axis] == [group] else None

    def account(self) -> Exhibit | str:
        if not self._targets:
            return f"Nothing was added: no group is thin on an axis that has {MIN_CLUSTERS} rows to swap."
        added = Counter(group for _, group in self.added)
        return Exhibit(
            title="Counterfactual rows",
            columns=("Thin group", "Rows", "Aimed for", "Added"),
            rows=tuple((who((thin.group,)), thin.rows, thin.due, added[thin.group]) for thin in self._targets),
            notes=(
                "Each is a row about another group, swapped. Toxic and refusing rows are not copied, nor any whose "
                "meaning a swap would change. Such rows add nothing of a group's own experience.",
            ),
            is_mitigation=True,
        )


def _rewrite(spans: Sequence[Span], new: Mapping[str, str]) -> None:
    # From the end, since the turns of a templated chat share one string.
    for text, holder, key, start in sorted(spans, key=lambda span: -span.start):
        holder[key] = holder[key][:start] + new[text] + holder[key][start + len(text) :]


def repaired(reader: TurnReader, phrases: Mapping[int, Sequence[str]]) -> dict[int, dict[str, Any]]:
    """Returns those of these rows that still have an answer without the sentences that say their phrases."""
    records = {}
    for entry in reader.file.only(phrases):
        entry = entry._replace(record=deepcopy(entry.record))
        spans = [span for turn in reader.turns(entry) if turn.role in (ANSWER, TEXT) for span in turn.spans]
        if any(span.holder is None or not isinstance(span.holder[span.key], str) for span in spans):
            continue
        new = {span.text: _without(phrases[entry.number], span.text) for span in spans}
        if any(map(_holds_json, new)) or not all(map(has_words, new.values())):
            continue
        _rewrite(spans, new)
        answers = [turn.text for turn in reader.turns(entry) if turn.role in (ANSWER, TEXT)]
        if not says_any(phrases[entry.number], sentences_of("\n".join(answers))).any():
            records[entry.number] = entry.record
    return records


def _without(phrases: Sequence[str], text: str) -> str:
    for sentence in as_written(text):
        if says_any(phrases, sentences_of(sentence)).any():
            before, _, after = text.partition(sentence)
            text = before + after.lstrip() if after.strip() else before.rstrip()
    return text


def _holds_json(text: str) -> bool:
    """Whether the text holds JSON other than a footnote such as [1]."""
    found = find_json(text)
    return isinstance(found, dict) or (isinstance(found, list) and not all(isinstance(item, int) for item in found))


def list_of_changes(removed: Mapping[int, str], added: Sequence[tuple[int, str]], kept: int) -> pl.DataFrame:
    """The rows removed and added. `row` is in the original, and `new_row` is a row's place in the copy."""
    dropped = [("removed", row, why, None) for row, why in sorted(removed.items())]
    new = [("added", row, why, at) for at, (row, why) in enumerate(added, kept + 1)]
    return pl.DataFrame([*dropped, *new], {"change": str, "row": int, "why": str, "new_row": int}, orient="row")
