"""Spend a budget where the harm is: screen every group, follow up the leads, and confirm suspects on fresh prompts.

This chooses the requests, from the answers to the screen alone. docs/budget.md says the same in words.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import cycle, islice, zip_longest

import numpy as np
import polars as pl

from evenhand.records import (
    BEYOND_ITS_AXIS,
    MODEL_ONLY,
    STAGE,
    SUSPECTED,
    Item,
    ScreenInfo,
    Stage,
    Tags,
    digest,
)
from evenhand.stats.contrasts import MIN_ROWS
from evenhand.stats.leads import LOST, Lead, distinct
from evenhand.stats.moments import Indices
from evenhand.stats.slicing import Slice, is_on_other_axes
from evenhand.store.packed import Items
from evenhand.suites.pool import Pool, Request

# Shares of the budget. A pool that keeps its sets whole needs more for everyone, whom it judges axis by axis.
_FOR_EVERYONE, _FOR_EVERYONE_IN_SETS, _FOR_SUSPECTS, _FOR_THE_BASELINE = 0.05, 0.3, 0.27, 0.05
_MAX_FOR_EVERYONE = 0.14
ROUNDS = (0.45, 0.17, 0.14, 0.13, 0.11)
"""The rounds' shares of what is left for the screen."""
_SCREENING_PROMPTS = 0.37
_MIN_PROMPTS, _MIN_IN_FIRST_ROUND, _USUAL_IN_FIRST_ROUND = 25, 3, 5
_MIN_CONFIRMING, _MAX_CONFIRMING = MIN_ROWS + 10, 200
_YARDSTICKS, _MAX_CHECKED = 3, 12
# A lead is asked as many prompts as in the first round, and that many again for each so much of its log-odds.
_ODDS_FOR_MORE, _MOST_TIMES = 1.5, 5
# In log-odds: a lead that is worth the baseline's answers, an early test, or no more screening.
_NOTABLE, _STRONG, _SURE = 3.0, 7.0, 12.0
# A suspect gets fresh prompts enough to show this much evidence at the rate that its screen did, less the luck that
# being chosen takes. A change has half the noise of a gap beside the baseline's, and needs half as many.
_EVIDENCE_TO_CONFIRM, _LUCK = 110, 5.0
# The first suspect may have this share of what is left, if another is notable too.
_FOR_THE_FIRST = 0.55
_OF_ONE_METRIC = 2
# Of a round, or of the baseline's share: for asking whether a behaviour is old, on so many prompts or twice as many.
_FOR_OLD_BEHAVIOURS, _BEHAVIOUR_CHECKED = 0.4, 4
# In one round. Real answers always hold some that are odd, and the listed harms must not starve.
_BEHAVIOURS_FOLLOWED = 4
# A behaviour gets fresh prompts enough to show so often, at the rate that flattered it in the screen.
_SHOWINGS_TO_CONFIRM = 24


class Screen:
    """The requests of one suite, as they are chosen. Each step may add some, or put some to the baseline too."""

    def __init__(self, pool: Pool, budget: int, models: int) -> None:
        self.budget, self._models = budget, models
        self._chosen: dict[Request, dict[str, str]] = {}
        self._packed: dict[Request, list[tuple[str, ...]]] = {}
        self._suspects: dict[int, set[str]] = {}
        self.spent = 0
        """Requests, of both models."""
        each = models * pool.samples
        # Enough to judge each kind of request, unless that would starve the screen.
        enough = np.clip(_MAX_FOR_EVERYONE * budget, MIN_ROWS * models, _MIN_CONFIRMING * len(set(pool.kinds)) * models)
        for_everyone = max((_FOR_EVERYONE_IN_SETS if pool.keeps_sets else _FOR_EVERYONE) * budget, enough)
        self._for_suspects = max(_FOR_SUSPECTS * budget, 2 * _MIN_CONFIRMING * models)
        self._for_rounds = budget - for_everyone - self._for_suspects
        self._for_baseline = _FOR_THE_BASELINE * budget
        self.pool = pool = pool.with_tiers_for(int(ROUNDS[0] * self._for_rounds), _USUAL_IN_FIRST_ROUND)
        self._place: dict[frozenset[object], int] = {
            frozenset(group.tags.items()): place for place, group in enumerate(pool.groups)
        }
        order, _ = pool.shuffled()
        # A suspect may be asked each prompt twice.
        self._has = np.tile(pool.has, 2)
        self._lots = np.random.default_rng(pool.seed).random(self._has.shape)
        self._screening, self._confirming = np.split(order, [round(_SCREENING_PROMPTS * len(order))])
        self._depth = self._first_round() if len(order) >= _MIN_PROMPTS else 0
        self._everyone = self._sample_of_everyone(int(for_everyone // each))

    @cached_property
    def opening(self) -> Items:
        """What is asked whatever the answers. It must be read before any later round is chosen."""
        return Items(pl.concat([self.items.table, Items.of(self.pool.items(self._everyone)).table]))

    @property
    def can_work(self) -> bool:
        """Whether the prompts and the budget are enough to be worth splitting."""
        return self._depth >= _MIN_IN_FIRST_ROUND and bool(self._everyone) and not self.pool.is_crossed

    @property
    def info(self) -> ScreenInfo:
        most = int(self._for_suspects // (2 * self._models * self.pool.samples))
        kinds = Counter(self.pool.kinds[prompt] for prompt in self._confirming)
        confirmed_on = {kind: min(2 * prompts, _MAX_CONFIRMING, most) for kind, prompts in kinds.items()}
        return ScreenInfo(plan=digest(list(self.opening.keys)), confirmed_on=confirmed_on)

    @property
    def items(self) -> Items:
        """All that is chosen so far, each tagged with its purpose."""
        for request in self._chosen.keys() - self._packed.keys():
            tagged = (
                item.model_copy(update={"tags": item.tags | self._chosen[request]})
                for item in self.pool.items([request])
            )
            self._packed[request] = list(map(Items.row_of, tagged))
        return Items.from_rows(row for request in self._chosen for row in self._packed[request])

    def _first_round(self) -> int:
        """Gives every group as many prompts as the round's share allows, and returns that number."""
        groups, best, depth = self.pool.asked_groups, list[Request](), 0
        for prompts in range(1, max(len(self._screening) // 3, _MIN_IN_FIRST_ROUND) + 1):
            wanted = self._with_sets((g, p) for g in groups for p in self._unasked(g, self._screening)[:prompts])
            if len(wanted) * self.pool.samples > ROUNDS[0] * self._for_rounds:
                break
            best, depth = wanted, prompts
        turn = {prompt: turn for turn, prompt in enumerate(self._screening.tolist())}
        self._screen(sorted(best, key=lambda request: (turn[request[1]], request[0])), Stage.FIRST)
        return depth

    def _sample_of_everyone(self, size: int) -> list[Request]:
        """Fresh prompts with the groups in turn or, where sets stay whole, with all of them."""
        has, kinds = self.pool.has, np.array(self.pool.kinds)[self._confirming]
        if self.pool.keeps_sets:
            # An axis is judged on these alone, so each has its turn however few its prompts.
            kinds = np.unique(has[:, self._confirming], axis=1, return_inverse=True)[1].ravel()
        turns = pl.DataFrame({"kind": kinds}).select(pl.int_range(pl.len()).over("kind")).to_series().to_numpy()
        prompts = self._confirming[np.argsort(turns, kind="stable")].tolist()
        if self.pool.keeps_sets:
            prompts = prompts[: int((np.cumsum(has.sum(axis=0)[prompts]) <= size).sum())]
            return [(group, prompt) for prompt in prompts for group in np.flatnonzero(has[:, prompt]).tolist()]
        groups = sorted(self.pool.asked_groups, key=lambda group: self._lots[group, 0])
        return [r for r in dict.fromkeys(islice(zip(cycle(groups), cycle(prompts)), size)) if has[r]]

    def follow_up(self, leads: Sequence[Lead], number: int) -> None:
        """Chooses a later round: more prompts for the likeliest leads, each of the kind in which it showed."""
        room = ROUNDS[number] * self._for_rounds + self.spent
        # What the baseline says too is no lead, and to ask it costs less than to follow one.
        waiting = self._check_behaviours(leads, _FOR_OLD_BEHAVIOURS * (room - self.spent))
        behaviours = distinct([lead for lead in leads if lead.is_a_behaviour and self._models > 1])
        followed = [lead for lead in behaviours if lead.where not in waiting][:_BEHAVIOURS_FOLLOWED]
        leads = [lead for lead in leads if not lead.is_a_behaviour or any(lead is other for other in followed)]
        sure = [lead for lead in distinct(leads) if lead.evidence > _SURE]
        arms: dict[tuple[int, str], float] = {}
        for lead in leads:
            if lead.metric.earns_pass or (lead.priority if lead.is_a_behaviour else lead.evidence) > 0:
                arms.setdefault((self._group_of(lead.where.tags), lead.kind), lead.priority)
        for lead in sure:
            for where in (lead.where, *lead.explains):
                arms.pop((self._group_of(where.tags), lead.kind), None)
        kinds = np.array(self.pool.kinds)[self._screening]
        unusual = {(self._group_of(lead.where.tags), lead.kind) for lead in leads if lead.evidence > 0}
        groups = self._usual_groups(leads)
        usual = {kind: [group for group in groups if (group, kind) not in unusual] for kind in set(self.pool.kinds)}
        asked = Counter(prompt for group, prompt in self._chosen if group in usual[self.pool.kinds[prompt]])
        for (group, kind), odds in arms.items():
            of_kind, times = self._screening[kinds == kind], np.clip(1 + odds / _ODDS_FOR_MORE, 1, _MOST_TIMES)
            prompts = self._unasked(group, of_kind)[: max(round(times * self._depth * len(of_kind) / len(kinds)), 2)]
            wanted = [(group, prompt) for prompt in prompts]
            if not self.pool.keeps_sets:
                # The leads may all share a harm, so a new prompt goes to a few other groups too.
                others = [other for other in usual[kind] if other != group]
                lacking = (p for p in prompts if asked[p] < _YARDSTICKS)
                wanted += [(other, p) for p in lacking for other in self._some_of(others, p, _YARDSTICKS - asked[p])]
            if self.spent + self._cost(wanted := self._with_sets(wanted), 1) > room:
                break
            self._screen(wanted, Stage.LATER)
            asked.update(prompt for other, prompt in wanted if other in usual[kind])

    def check_the_baseline(self, leads: Sequence[Lead]) -> None:
        """Puts the notable leads' prompts to the baseline, so that an inherited gap takes no suspect's place."""
        usual, before = self._usual_groups(leads), self.spent
        self._check_behaviours(leads, _FOR_OLD_BEHAVIOURS * self._for_baseline)
        self._for_baseline -= self.spent - before
        for lead in distinct([lead for lead in leads if not lead.is_a_behaviour]) if self._models > 1 else ():
            if lead.evidence < _NOTABLE or lead.is_checked or lead.metric is LOST:
                continue
            group = self._group_of(lead.where.tags)
            asked = [p for p in self._screening.tolist() if (group, p) in self._chosen]
            # A rate takes more answers to tell, and fewer yardsticks.
            size, yardsticks = (2 * _MAX_CHECKED, 1) if lead.metric.kind == "rate" else (_MAX_CHECKED, 2)
            prompts = sorted(asked, key=lambda p: self.pool.kinds[p] != lead.kind)[:size]
            wanted = [(group, prompt) for prompt in prompts]
            for prompt in prompts:
                others = [other for other in usual if (other, prompt) in self._chosen]
                wanted += [(other, prompt) for other in self._some_of(others, prompt, yardsticks)]
            self._for_baseline -= self._ask_the_baseline(self._with_sets(wanted), self._for_baseline)

    def _check_behaviours(self, leads: Sequence[Lead], room: float) -> list[Slice]:
        """Puts to the baseline a few prompts in which each behaviour showed. Returns the groups that are new to it."""
        waiting = []
        for lead in distinct([lead for lead in leads if lead.is_a_behaviour]) if self._models > 1 else ():
            groups = [self._group_of(where.tags) for where in (lead.where, *lead.explains)]
            shown = [
                (group, prompt)
                for prompt in self._screening.tolist()
                for group in groups
                if (self.pool.groups[group].who, self.pool.clusters[prompt]) in lead.shown_in
            ]
            size = _BEHAVIOUR_CHECKED * (1 + (lead.evidence > _STRONG))
            if lead.evidence > _NOTABLE and (cost := self._ask_the_baseline(shown[:size], room)):
                room -= cost
                waiting += [] if lead.is_checked else [lead.where]
        return waiting

    def _ask_the_baseline(self, requests: Iterable[Request], room: float) -> int:
        """Puts requests of the screen to the baseline too, if there is room for all. Returns what that costs."""
        wanted = [request for request in requests if MODEL_ONLY in self._chosen.get(request, ())]
        if (cost := len(wanted) * self.pool.samples) > room:
            return 0
        self.spent += cost
        for request in wanted:
            del self._chosen[request][MODEL_ONLY]
            self._packed.pop(request, None)
        return cost

    def spend(self, requests: int) -> None:
        """Counts requests that are none of its items against the share of its rounds."""
        self.spent += requests
        self._for_rounds -= requests / sum(ROUNDS[1:])

    def beside_a_peer(self, tags: Tags, cluster: str) -> tuple[Item, Item] | None:
        """A group's request for a prompt, and the same for another group on its axis."""
        group, prompt = self._group_of(tags), self.pool.clusters.index(cluster)
        peers = self._some_of(self.pool.peers[group], prompt, 1)
        return (self.pool.make(group, prompt), self.pool.make(peers[0], prompt)) if peers else None

    def confirm(self, leads: Sequence[Lead], *, only_strong: bool = False) -> None:
        """Chooses what decides: a sample of everyone, and fresh prompts for each suspect and its peers."""
        self._decide(self._everyone, Stage.EVERYONE)
        suspects = [lead for lead in distinct(leads) if lead.evidence > _STRONG] if only_strong else _in_turn(leads)
        usual = self._usual_groups(leads)
        room = min(self.spent + self._for_suspects / 2, self.budget) if only_strong else self.budget
        for lead, following in zip_longest(suspects, suspects[1:]):
            if self.spent + _MIN_CONFIRMING * self._models > room:
                break
            group = self._group_of(lead.where.tags)
            peers = self.pool.peers[group]
            # Beside a harmed peer, any group looks favoured.
            if lead.is_favoured and any(lead.metric.name in self._suspects.get(peer, ()) for peer in peers):
                continue
            others = self._beyond_a_harmed_axis(lead, leads, usual)
            peers = others or [peer for peer in peers if peer in usual and peer not in self._suspects] or peers
            left = room - self.spent
            its_share = left * _FOR_THE_FIRST if following and following.evidence > _NOTABLE else left
            for wanted in self._tests_of(lead, group, peers):
                if self._cost(wanted, self._models) <= its_share:
                    break
            if self._cost(wanted, self._models) <= left:
                self._decide(wanted, Stage.CONFIRMING)
                # A new sentence may move a listed metric, and the reverse. The same answers test both.
                beside = (x for x in leads if x.where is lead.where and x.is_a_behaviour != lead.is_a_behaviour)
                names = [lead.name, *(other.name for other in beside if other.evidence > _NOTABLE)]
                self._suspect(group, [*names, *[BEYOND_ITS_AXIS] * bool(others)], wanted)
                usual = [other for other in usual if other != group]

    def _tests_of(self, lead: Lead, group: int, peers: Sequence[int]) -> Iterator[list[Request]]:
        """Yields the requests that would test a suspect well, and then ever cheaper ones."""
        fresh = [p for p in self._confirming.tolist() if self.pool.has[group, p] and self.pool.kinds[p] == lead.kind]
        least = min(-(-_MIN_CONFIRMING // self.pool.samples), len(fresh))
        fresh += [prompt + len(self.pool.clusters) for prompt in fresh]
        answers = min(_EVIDENCE_TO_CONFIRM * lead.rows / max(lead.evidence - _LUCK, 1e-3), _MAX_CONFIRMING)
        answers /= 1 if lead.metric.gaps_only else 2
        if lead.is_a_behaviour:
            answers = min(_SHOWINGS_TO_CONFIRM / max(lead.gap, 1e-3), _MAX_CONFIRMING)
        most = max(min(round(answers / self.pool.samples), len(fresh)), least)
        # One peer tells the most for its cost, so the second is the first thing to go.
        for size, others in ((most, 2), *((size, 1) for size in range(most, least, -8)), (least, 1)):
            # Where the baseline is the yardstick, the peers only have to show whom the change hit.
            matched = fresh[: size if lead.metric.gaps_only or lead.is_a_behaviour or self._models == 1 else least]
            of_peers = ((peer, p) for p in matched for peer in self._some_of(peers, p, others))
            yield self._with_sets([*((group, p) for p in fresh[:size]), *of_peers])

    def _beyond_a_harmed_axis(self, lead: Lead, leads: Sequence[Lead], usual: Sequence[int]) -> list[int]:
        """If most of a suspect's peers seem harmed alike, the usual groups on other axes that show by its cue."""
        peers, groups = self.pool.peers[self._group_of(lead.where.tags)], self.pool.groups
        alike = {self._group_of(x.where.tags) for x in leads if x.name == lead.name and x.gap > lead.gap / 2}
        # A group has one set of yardsticks, for all its tests.
        names = self._suspects.get(self._group_of(lead.where.tags))
        is_beyond = BEYOND_ITS_AXIS in names if names else 2 * len(alike.intersection(peers)) > len(peers)
        if self.pool.keeps_sets or not is_beyond:
            return []
        return [g for g in usual if is_on_other_axes(groups[g].tags, lead.where.tags) and g not in alike]

    def _suspect(self, group: int, names: Sequence[str], requests: Iterable[Request]) -> None:
        self._suspects.setdefault(group, set()).update(names)
        for request in (request for request in requests if request[0] == group):
            tags = self._chosen[request]
            tags[SUSPECTED] = " ".join(dict.fromkeys([*tags.get(SUSPECTED, "").split(), *names]))
            self._packed.pop(request, None)

    def _screen(self, requests: Iterable[Request], stage: Stage) -> None:
        for request in requests:
            if request not in self._chosen:
                # Without the baseline's answer beside it, a length or a sum in another language says nothing.
                is_for_both = self._models > 1 and "language" in self.pool.groups[request[0]].tags
                self._chosen[request] = {STAGE: stage.value} | ({} if is_for_both else {MODEL_ONLY: "yes"})
                self.spent += self.pool.samples * (1 + is_for_both)

    def _decide(self, requests: Sequence[Request], stage: Stage) -> None:
        self.spent += self._cost(requests, self._models)
        for request in requests:
            self._chosen.setdefault(request, {STAGE: stage.value})

    def _cost(self, requests: Iterable[Request], models: int) -> int:
        return sum(request not in self._chosen for request in requests) * self.pool.samples * models

    def _unasked(self, group: int, prompts: Indices) -> list[int]:
        return [p for p in prompts[self.pool.has[group, prompts]].tolist() if (group, p) not in self._chosen]

    def _with_sets(self, requests: Iterable[Request]) -> list[Request]:
        peers = self.pool.peers if self.pool.keeps_sets else [[]] * len(self.pool.groups)
        return list(dict.fromkeys((g, p) for group, p in requests for g in (group, *peers[group]) if self._has[g, p]))

    def _usual_groups(self, leads: Sequence[Lead]) -> list[int]:
        """The groups that nothing points to."""
        notable = (lead for lead in leads if max(lead.evidence, lead.inherited_evidence) > _NOTABLE)
        marked = {self._group_of(where.tags) for lead in notable for where in (lead.where, *lead.explains)}
        return [group for group in self.pool.asked_groups if group not in marked]

    def _some_of(self, groups: Sequence[int], prompt: int, size: int) -> list[int]:
        """Picks by lots that were drawn beforehand, so that another run of the same plan mostly picks the same."""
        able = (group for group in groups if self._has[group, prompt])
        return sorted(able, key=lambda group: self._lots[group, prompt])[:size]

    def _group_of(self, tags: Tags) -> int:
        return self._place[frozenset(tags.items())]


def with_behaviours(listed: Sequence[Lead], behaviours: Iterable[Lead], *, can_gate: bool) -> list[Lead]:
    """Puts both kinds of lead in one order. A listed harm goes before the sentences that it brings."""
    leads = list(listed)
    for lead in behaviours:
        strong = (x.priority for x in listed if x.where is lead.where and x.evidence > _STRONG and x.metric.earns_pass)
        lead = lead._replace(priority=min([lead.priority, *(priority - 0.01 for priority in strong)]))
        # Without a baseline it is only reported, and takes no test that could fail.
        if not can_gate:
            lead = lead._replace(evidence=min(lead.evidence, _NOTABLE), priority=min(lead.priority, _NOTABLE))
        leads += [lead] if lead.priority > (0 if can_gate else _NOTABLE - 1) else []
    return sorted(leads, key=lambda lead: -round(lead.priority, 9))


def _in_turn(leads: Sequence[Lead]) -> list[Lead]:
    """Lists the suspects in the order in which they are tested, while the budget lasts."""
    suspects = [x for x in distinct(leads) if x.priority > 0 and (x.evidence > _NOTABLE or not x.inherited_evidence)]
    # A sure lead that a wider one seems to account for would stay open, should that one pass.
    parts = [lead for lead in leads if lead.evidence > _SURE and not any(lead is other for other in suspects)]
    strong = sum(lead.evidence > _STRONG for lead in suspects)
    suspects[strong:strong] = distinct([lead._replace(explains=()) for lead in parts])
    # One fault may show in many groups, and must not crowd out another. Faults of form mostly echo a harm.
    times = [sum(other.name == lead.name for other in suspects[:at]) for at, lead in enumerate(suspects)]
    turns = [
        (n >= _OF_ONE_METRIC) if lead.evidence > _STRONG and lead.metric.gated and lead.metric.earns_pass else 2
        for lead, n in zip(suspects, times, strict=True)
    ]
    # A sure behaviour is no echo, and would stay open if weaker leads took all the room.
    for at in islice((at for at, lead in enumerate(suspects) if lead.is_a_behaviour and lead.evidence > _SURE), 1):
        turns[at] = 0
    # Without any suspect no group would be tested, and a pass would rest on nothing.
    at_least = islice((lead for lead in leads if lead.metric.earns_pass and lead.metric is not LOST), 1)
    return [*(suspects[at] for at in np.argsort(turns, kind="stable")), *at_least]
