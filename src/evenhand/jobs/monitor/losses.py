"""Whether the latest records of a stream are being lost, however long the stream is and however the hours fall."""

import numpy as np

from evenhand.stats.moments import Flags, Floats, Indices
from evenhand.stats.rules import MAX_FAILED_SHARE

_LOST_IN_A_ROW = 5
_EXCESS_THAT_BLINDS, _MAX_EXCESS = 9, 10
_SEEN_TO_KNOW_THE_USUAL = 100
_NEARLY_ALWAYS, _MOSTLY = 0.95, 0.9
_LONGEST_ABSENCES = 3
_EXCESS, _STREAK, _SINCE, _ROSE, _IS_LOSING, _ABSENT, _ABSENT_SINCE, _LONGEST, _TRIED, _SEEN, _LAST_READ = range(11)


class Losses:
    """Counts losses, with a row for each stream. A record is read, lost, or absent (with nothing to read).

    The excess is a cumulative sum chart: the most by which any run of the latest records lost more than is allowed.
    """

    def __init__(self, stored: Floats | None, streams: int, expected: float = 20) -> None:
        """`expected` is how many records must be overdue before their absence is a loss."""
        self.sums, self._expected = np.zeros((streams, _LAST_READ + 1)), expected
        if stored is not None:
            self.sums[: len(stored)] = stored

    @property
    def _usual_share(self) -> Floats:
        """Of the records before the present absence, those that had something to read."""
        seen = self.sums[:, _SEEN] - self.sums[:, _ABSENT]
        return np.asarray(self.sums[:, _TRIED] / np.maximum(seen, 1) * (seen >= _SEEN_TO_KNOW_THE_USUAL))

    @property
    def is_gone(self) -> Flags:
        absent = self.sums[:, _ABSENT]
        return (absent * self._usual_share >= self._expected) & (absent >= _LONGEST_ABSENCES * self.sums[:, _LONGEST])

    @property
    def is_acute(self) -> Flags:
        """Whether records are being lost right now."""
        return (self.sums[:, _EXCESS] >= _EXCESS_THAT_BLINDS) | (self.sums[:, _STREAK] >= _LOST_IN_A_ROW) | self.is_gone

    @property
    def is_blind(self) -> Flags:
        """Whether a loss has been acute, and too little has been read since to make up for it."""
        return np.asarray((self.sums[:, _IS_LOSING] > 0) | self.is_gone)

    def since(self, stream: int) -> float:
        return float(self.sums[stream, _SINCE if self.sums[stream, _IS_LOSING] else _ABSENT_SINCE])

    def is_reading(self, since: float) -> Flags:
        """Whether each has had a record read after that time, and has lost next to none of late."""
        return (self.sums[:, _LAST_READ] > since) & (self.sums[:, _EXCESS] < 2) & ~self.is_blind

    def add(
        self, streams: Indices, lost: Floats, tried: Floats, absent: Floats, times: Floats, *, needed: bool = False
    ) -> list[int]:
        """Counts more records, and returns the streams that recover.

        Each amount has a row for each of `streams`, and a column for each of `times`.
        If `needed`, what is nearly always there is lost when it is absent.
        """
        sums = self.sums[streams]
        if not (lost.any() or absent.any() or sums[:, [_EXCESS, _STREAK, _ABSENT]].any()):
            # The usual case, made quick.
            sums[:, [_TRIED, _SEEN]] += tried.sum(axis=1)[:, None]
            sums[:, _LAST_READ] = np.maximum(sums[:, _LAST_READ], np.where(tried > 0, times, 0).max(axis=1))
            self.sums[streams] = sums
            return []
        was_gone, usual = self.is_gone[streams], self._usual_share[streams]
        absences = runs(absent, tried > 0, sums[:, _ABSENT])
        ended = np.where(tried > 0, absences[:, :-1], 0).max(axis=1)
        # An outage must not teach it that outages are usual.
        sums[:, _LONGEST] = np.maximum(sums[:, _LONGEST], ended * ~(was_gone & (usual >= _MOSTLY)))
        sums[:, _ABSENT_SINCE] = _start(absences, times, sums[:, _ABSENT_SINCE])
        sums[:, _ABSENT] = absences[:, -1]
        sums[:, _TRIED] += tried.sum(axis=1)
        sums[:, _SEEN] += (tried + absent).sum(axis=1)
        if needed:
            missed = absent * (usual >= _NEARLY_ALWAYS)[:, None]
            lost, tried = lost + missed, tried + missed

        walk = np.cumsum(np.column_stack([sums[:, _EXCESS], lost - MAX_FAILED_SHARE * tried]), axis=1)
        excess = walk - np.minimum(np.minimum.accumulate(walk, axis=1), 0)
        is_read = lost < tried / 2
        sums[:, _SINCE] = _start(excess, times, sums[:, _SINCE])
        sums[excess[:, -1] > np.maximum(sums[:, _EXCESS], 1), _ROSE] = times[-1]
        sums[:, _EXCESS] = np.minimum(excess[:, -1], _MAX_EXCESS)
        sums[:, _STREAK] = runs(lost, is_read, sums[:, _STREAK])[:, -1]
        sums[:, _LAST_READ] = np.maximum(sums[:, _LAST_READ], np.where(is_read, times, 0).max(axis=1))
        is_acute = (sums[:, _EXCESS] >= _EXCESS_THAT_BLINDS) | (sums[:, _STREAK] >= _LOST_IN_A_ROW)
        recovers = (sums[:, _IS_LOSING] > 0) & (sums[:, _EXCESS] <= 0)
        sums[:, _IS_LOSING] = is_acute | ((sums[:, _IS_LOSING] > 0) & ~recovers)
        self.sums[streams] = sums
        return [int(stream) for stream in streams[recovers]]

    def recover_with(self, wide: int, within: Indices) -> None:
        """Ends the loss of the streams within a wide one that has recovered. Alone, small ones would take long."""
        sums = self.sums[within]
        is_mending = (sums[:, _STREAK] == 0) & (sums[:, _EXCESS] < _MAX_EXCESS)
        is_over = is_mending | (sums[:, _ROSE] <= self.sums[wide, _ROSE])
        shared = within[is_over & (sums[:, _SINCE] >= self.sums[wide, _SINCE])]
        self.sums[shared[:, None], [_EXCESS, _STREAK, _IS_LOSING]] = 0


def runs(amounts: Floats, resets: Flags, before: Floats) -> Floats:
    """The sum since the last reset: as it was before, and then after each column."""
    totals = np.cumsum(np.column_stack([before, amounts]), axis=1)
    at_resets = np.where(np.column_stack([np.zeros(len(before), bool), resets]), totals, 0)
    return np.asarray(totals - np.maximum.accumulate(at_resets, axis=1))


def _start(totals: Floats, times: Floats, before: Floats) -> Floats:
    """When each of the runs that are under way began."""
    last_zero = np.where(totals <= 0, np.arange(totals.shape[1]), -1).max(axis=1)
    return np.where((last_zero >= 0) & (last_zero < len(times)), times[np.clip(last_zero, 0, len(times) - 1)], before)
