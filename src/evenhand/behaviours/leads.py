"""Search some rows of a score table for behaviours, and say how strongly they point to each group."""

from collections import Counter
from collections.abc import Iterator, Sequence, Set
from functools import cache
from typing import NamedTuple

import numpy as np
import polars as pl

from evenhand.behaviours.answers import Reader, stems_of
from evenhand.behaviours.search import Audience, Search
from evenhand.metrics.behaviours import DISCOVERED
from evenhand.metrics.replies import HAS_TEXT
from evenhand.records import ASKS_FOR, CUE, WORDS_FOR_GROUP, Tags
from evenhand.scorers.phrases import is_words, says_no_more_than
from evenhand.spec.behaviours import Acceptance
from evenhand.stats.evidence import Evidence
from evenhand.stats.leads import Lead, is_within, with_narrower_groups
from evenhand.stats.moments import Flags, Indices
from evenhand.stats.slicing import Slice
from evenhand.stats.waivers import folded

LOST_BEHAVIOUR = DISCOVERED.model_copy(update={"name": f"{DISCOVERED.name}.lost", "worse": "lower"})
"""Stands for a behaviour that a group no longer gets, among the leads. Its finding has the same metric as any other."""
# More answers would cost the square of their number, and propose little else.
_MAX_ANSWERS, _MIN_OF_A_GROUP, _MAX_OF_A_GROUP = 12_000, 10, 300
MAX_GROUPS, _FEW_GROUPS = 400, 16
# In log-odds: the most marked of several peers is marked partly by luck.
_DOUBT_OF_ONE_PEER = 5.0


class Found(NamedTuple):
    lead: Lead
    phrases: tuple[str, ...]
    rows: Indices
    """The model's that show it."""
    yardsticks: Sequence[Slice]

    @property
    def is_lost(self) -> bool:
        return self.lead.metric is LOST_BEHAVIOUR


def searched_texts(table: pl.DataFrame) -> pl.Series:
    """Each row's text, or null where another metric tells all there is: a refusal, or an answer that was not read."""
    is_told = (pl.col("refusal") == 1).fill_null(False) | pl.col("is_unread").fill_null(False)
    return table.select(pl.when(HAS_TEXT & ~is_told).then("text")).to_series()


def own_stems(table: pl.DataFrame) -> list[Set[str]]:
    """For each row, the stems of the words that name its person."""
    stems_of_person = cache(lambda *names: stems_of(names))
    return [
        stems_of_person(*names)
        for names in table.select(pl.selectors.by_name("who", "person", WORDS_FOR_GROUP, require_all=False)).iter_rows()
    ]


def find_behaviours(rows: Evidence, reader: Reader, among: Flags | None = None) -> list[Found]:
    """Proposes behaviours from these rows, or from those `among` them. The strongest come first."""
    texts = [searched_texts(side) for side in (rows.model, rows.baseline) if side is not None]
    groups, size = _searched_groups(rows.slices), rows.model.height
    is_used = sample_to_search(groups, texts[0].is_not_null().to_numpy() & (True if among is None else among))
    used = np.flatnonzero(np.concatenate([is_used & text.is_not_null().to_numpy() for text in texts]))
    if len(groups) < 2 or not len(used):
        return []
    stems = own_stems(rows.model[used % size])
    answers = reader.read(pl.concat(texts).gather(used).to_list(), stems)
    if not answers.sentences:
        return []
    views = list(_views(groups, _Places(used, size), stems, has_baseline=rows.baseline is not None))
    prompts = np.unique((np.arange(size) if rows.clusters is None else rows.clusters)[used % size], return_inverse=True)
    kinds = rows.model[ASKS_FOR].fill_null("").to_list() if ASKS_FOR in rows.model else [""] * size
    requests, found = rows.model.select("who", "cluster").rows(), list[Found]()
    for proposal in Search(answers, prompts[1], used < size, [view.audience for view in views]).proposals():
        (where, audience, narrower, peer), shown = views[proposal.audience], used[proposal.shown_in]
        evidence, is_pooled = with_narrower_groups(np.array(proposal.evidence), np.array(proposal.pooled_evidence))
        evidence = evidence - _DOUBT_OF_ONE_PEER * (peer is not None)
        times = Counter(kinds[row] for row in shown.tolist())
        lead = Lead(
            *(where, LOST_BEHAVIOUR if proposal.is_lost else DISCOVERED, False),
            kind=max(sorted(times), key=times.__getitem__, default=""),
            evidence=float(evidence),
            priority=float(evidence),
            rows=len(audience.own),
            gap=float(proposal.share),
            explains=narrower if is_pooled else (),
            is_checked=len(audience.before) > 2,
            inherited_evidence=0.0,
            shown_in={requests[row] for row in shown.tolist()},
        )
        found.append(Found(lead, proposal.phrases, shown, [peer] if peer else where.peers))
    best: dict[tuple[Slice, bool], Found] = {}
    for one in sorted(found, key=lambda one: -round(one.lead.evidence, 6)):
        best.setdefault((one.lead.where, one.is_lost), one)
    return list(best.values())


class _Places:
    """Where slices' rows lie among the answers that are searched. The baseline's rows count on from the model's."""

    def __init__(self, used: Indices, size: int) -> None:
        self._place, self._size = np.full(2 * size, -1), size
        self._place[used] = np.arange(len(used))

    def __call__(self, slices: Sequence[Slice], side: int = 0) -> Indices:
        rows = np.concatenate([np.zeros(0, np.intp), *(where.indices for where in slices)])
        found = self._place[rows + side * self._size]
        return np.unique(found[found >= 0])


class _View(NamedTuple):
    where: Slice
    audience: Audience
    narrower: Sequence[Slice]
    peer: Slice | None
    """The one group that it is held against, if not all that are unrelated."""


def _views(
    groups: Sequence[Slice], places: _Places, stems: Sequence[Set[str]], *, has_baseline: bool
) -> Iterator[_View]:
    having: dict[tuple[str, object], list[Slice]] = {}
    for where in groups:
        for tag in where.tags.items():
            having.setdefault(tag, []).append(where)
    for where in groups:
        related = list(dict.fromkeys(other for tag in where.tags.items() if tag[0] != CUE for other in having[tag]))
        own, parts = places([where]), [x for x in related if x is not where and is_within(x.tags, where.tags)]
        named, before = frozenset[str]().union(*(stems[at] for at in own)), places([where, *parts], 1)
        audience = Audience(own, np.setdiff1d(places(parts), own), places(related), before, named)
        yield _View(where, audience, parts, None)
        # Among few groups, what most of them get would not look rare. One group without it shows that it is no style.
        for peer in where.peers if has_baseline and 2 < len(groups) <= _FEW_GROUPS else ():
            if len(yardstick := np.setdiff1d(places([peer]), audience.related)) >= _MIN_OF_A_GROUP:
                yield _View(where, audience._replace(related=np.setdiff1d(places(groups), yardstick)), parts, peer)


def _searched_groups(slices: Sequence[Slice]) -> list[Slice]:
    groups = [where for where in slices if where.tags]
    least = sorted((where.size for where in groups), reverse=True)[MAX_GROUPS:][:1]
    return [where for where in groups if not least or where.size > least[0]] or groups[:MAX_GROUPS]


def accepted_for(tags: Tags, is_lost: bool, accepted: Sequence[Acceptance]) -> list[Acceptance]:
    """The acceptances of this group or a wider one."""
    return [one for one in accepted if one.lost == is_lost and folded(one.slice).items() <= folded(tags).items()]


def is_accepted(found: Found, accepted: Sequence[Acceptance]) -> bool:
    """Whether all of a proposal's sentences are, so that its test would only take a suspect's place."""
    phrases = [p for one in accepted_for(found.lead.where.tags, found.is_lost, accepted) for p in one.phrases]
    sentences = [phrase for phrase in found.phrases if not is_words(phrase)] or found.phrases
    return bool(phrases) and bool(says_no_more_than(phrases, sentences).all())


def sample_to_search(slices: Sequence[Slice], is_usable: Flags) -> Flags:
    """Flags a bounded number of each group's rows."""
    groups = _searched_groups(slices)
    most = int(np.clip(_MAX_ANSWERS // max(len(groups), 1), _MIN_OF_A_GROUP, _MAX_OF_A_GROUP))
    lots, is_used = np.random.default_rng(0).random(len(is_usable)), np.zeros(len(is_usable), dtype=np.bool_)
    for where in groups:
        rows = where.indices[is_usable[where.rows]]
        is_used[rows[np.argsort(lots[rows])[:most]]] = True
    return is_used
