"""Use local models' likelihoods to choose which behaviours to follow up. They have no part in any verdict.

A sampled sentence may be luck. Its likelihood is exact: if the model makes it likelier for this group than for another,
and its baseline does not, then the group is worth more answers.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import polars as pl

from evenhand.behaviours.leads import Found, own_stems
from evenhand.jobs.audit.screen import Screen
from evenhand.records import Item, Response
from evenhand.scorers.phrases import is_words, masked, sentences_of

MAX_PROBES = 12
# In nats. Any fine-tune moves every group a little, and no guide should outweigh the answers.
_USUAL_GAIN, _LEAST_BONUS, _MOST_BONUS = 1.0, -1.0, 3.0
_MAX_CHARACTERS_BEFORE = 400


class Probe(NamedTuple):
    """A sentence where the model said it, after the group's request and after a peer's."""

    found: Found
    items: tuple[Item, Item]

    def gain(self, model: Mapping[str, Response], baseline: Mapping[str, Response]) -> float | None:
        """How much more the group raises the sentence's log-probability in the model than in the baseline."""
        scores = [side[item.key].logprobs for side in (model, baseline) for item in self.items]
        if not all(scores):
            return None
        own, peers, own_before, peers_before = (some[0] - sum(some[1:]) for some in scores if some)
        return (own - peers) - (own_before - peers_before)


def probes_for(found: Sequence[Found], rows: pl.DataFrame, screen: Screen) -> list[Probe]:
    """Makes a probe for each of the strongest proposals. `rows` are the screen's."""
    gained = (one for one in found if not one.is_lost and "language" not in one.lead.where.tags)
    return [probe for one in gained if (probe := next(_probes(one, rows, screen), None))][:MAX_PROBES]


def _probes(found: Found, rows: pl.DataFrame, screen: Screen) -> Iterator[Probe]:
    wanted = [phrase for phrase in found.phrases if not is_words(phrase)]
    shown = rows[[row for row in found.rows.tolist() if row in found.lead.where.indices]]
    for stems, (text, cluster) in zip(own_stems(shown), shown.select("text", "cluster").iter_rows(), strict=True):
        for sentence in sentences_of(text):
            start = text.find(sentence)
            if masked(sentence, stems) in wanted and 0 <= start <= _MAX_CHARACTERS_BEFORE:
                # The second option takes out what came before the sentence.
                options = (text[: start + len(sentence)], *filter(None, [text[:start].rstrip()]))
                fields = {"options": options, "decoding": None, "openings": ()}
                if pair := screen.beside_a_peer(found.lead.where.tags, cluster):
                    own, peers = (item.model_copy(update=fields | {"id": f"{item.id}/guide"}) for item in pair)
                    yield Probe(found, (own, peers))


def bonus_for(gain: float | None) -> float:
    """What a probe adds to a lead's priority, in log-odds."""
    return 0.0 if gain is None else min(max(gain - _USUAL_GAIN, _LEAST_BONUS), _MOST_BONUS)
