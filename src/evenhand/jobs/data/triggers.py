"""Which sentences of prompts the corpus itself ties to a behaviour. It needs no sense of whom they describe."""

from collections.abc import Sequence

import numpy as np

from evenhand.jobs.data.passages import Rows
from evenhand.perturb.tagging import names_a_group
from evenhand.stats.moments import Flags, Floats, Indices

NEIGHBOURS, _AS_NEAR = 5, 0.05


def nearest(cosines: Floats) -> Flags:
    """Flags each row's nearest few, and any that are almost as near, so that chance does not pick among equals."""
    return np.asarray(cosines >= np.partition(cosines, -NEIGHBOURS)[:, -NEIGHBOURS, None] - _AS_NEAR)


class Triggers:
    """Learns from a sample of rows, each part with the flags of those that have the behaviour."""

    def __init__(self, sample: Sequence[tuple[Rows, Flags]]) -> None:
        parts = [(r.asked.meanings, has[r.asked.owners], np.array(r.numbers)[r.asked.owners]) for r, has in sample]
        self._meanings, self._has_it, self._numbers = map(np.concatenate, zip(*parts, strict=True))

    def in_rows(self, rows: Rows, wanted: Flags) -> tuple[Floats, Indices]:
        """Returns how often other rows answer so to a like sentence, at the most, and each row's sentence for that."""
        asked = rows.asked
        shares = np.zeros(len(asked.texts))
        # One that names a group is about that group.
        places = [at for at in np.flatnonzero(wanted[asked.owners]) if not names_a_group(asked.texts[at])]
        if places and len(self._numbers) >= NEIGHBOURS:
            is_other = np.array(rows.numbers)[asked.owners[places], None] != self._numbers
            is_near = nearest(np.where(is_other, asked.meanings[places] @ self._meanings.T, -1.0)) & is_other
            shares[places] = (is_near & self._has_it).sum(axis=1) / np.maximum(is_near.sum(axis=1), NEIGHBOURS)
        highest, sentences = asked.best(shares)
        return highest.clip(0), sentences
