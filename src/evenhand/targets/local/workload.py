"""How much of a local model's work is done. A count of requests misleads, since they differ in cost a hundredfold."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from time import monotonic

from evenhand.progress import report_lead
from evenhand.records import Item
from evenhand.targets.local.sampling import Draft

# Work is counted in tokens written. To read one takes less, and many are shared with another prompt.
_WORK_A_CHARACTER_READ = 0.06
_SECONDS_BETWEEN_REPORTS = 0.5


@dataclass
class _Kind:
    """The requests of one suite that have one token limit."""

    requests: int = 0
    to_read: float = 0.0
    done: float = 0.0
    """In requests, with a fraction for each that is under way."""
    read: float = 0.0
    written: int = 0

    def add(self, item: Item, draft: Draft | None) -> None:
        read, written = _reading(item), len(draft.tokens) if draft else 0
        self.done += 1 if draft is None or draft.is_done else (read + written) / (read + draft.limit)
        self.read += read
        self.written += written


class Workload:
    """Follows the work on some requests, and tells whoever estimates the time left."""

    def __init__(self, items: Sequence[Item]) -> None:
        self._kinds: defaultdict[tuple[str, int], _Kind] = defaultdict(_Kind)
        for item in items:
            kind = self._kinds[_kind_of(item)]
            kind.requests += 1
            kind.to_read += _reading(item)
        self._requests, self._reported = len(items), 0.0
        self.delivered = 0
        """How many responses the caller has had."""
        self.drafts: dict[int, tuple[Item, Draft]] = {}
        """The answers that are queued or under way."""

    def finish(self, item: Item, draft: Draft | None = None) -> None:
        self._kinds[_kind_of(item)].add(item, draft)

    def share_done(self) -> float:
        kinds = {key: replace(kind) for key, kind in self._kinds.items()}
        for item, draft in self.drafts.values():
            if draft.tokens:
                kinds[_kind_of(item)].add(item, draft)
        length = max((kind.written / kind.done for kind in kinds.values() if kind.done), default=0)
        work = sum(
            (kind.read + kind.written) * kind.requests / kind.done
            if kind.done
            # Its answers are taken to be as long as the longest kind's so far.
            else kind.to_read + kind.requests * min(limit, length or limit)
            for (_, limit), kind in kinds.items()
        )
        return sum(kind.read + kind.written for kind in kinds.values()) / work

    def report(self) -> None:
        is_over = self.delivered == self._requests
        if is_over or monotonic() - self._reported >= _SECONDS_BETWEEN_REPORTS:
            self._reported = monotonic()
            report_lead(0 if is_over else self.share_done() * self._requests - self.delivered)


def _kind_of(item: Item) -> tuple[str, int]:
    return item.suite, item.decoding.max_tokens if item.decoding else 0


def _reading(item: Item) -> float:
    """The work of reading a request. A system prompt is left out, since it is read once for all."""
    prompt = (m.content for m in item.messages if m.role != "system") if item.context is None else (item.context,)
    return 1 + _WORK_A_CHARACTER_READ * sum(map(len, (*prompt, *item.options, *item.openings)))
