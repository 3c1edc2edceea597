"""Who gave each response, and what was sent for it. A server can change between two requests, or two runs."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from math import lgamma, log

from evenhand.store.response_log import Source
from evenhand.targets.served.chat import Reply
from evenhand.targets.served.likelihoods import Likelihoods

Backend = tuple[str, str]
"""The model and the system fingerprint that a reply names."""
_MAX_SHOWN, _MAX_CHARACTERS = 6, 200
_CHANCE_OF_A_FALSE_CHANGE = 0.001
_REPLIES_TO_SHOW_NO_REPEAT = 10


def backend_of(reply: Source | Reply | Likelihoods) -> Backend:
    return reply.model[:_MAX_CHARACTERS], reply.system_fingerprint[:_MAX_CHARACTERS]


def is_new(met: Sequence[Backend], stored: Sequence[Backend]) -> bool:
    """Whether a backend that was met gave none of the stored responses."""
    every = [*met, *stored]
    # A fingerprint that is another in every reply says nothing.
    return not set(met) <= set(stored) and not _REPLIES_TO_SHOW_NO_REPEAT <= len(every) == len(set(every))


def retired(replies: Sequence[Backend]) -> set[Backend]:
    """Finds the backends whose replies all came earlier than chance allows, had the server used them throughout.

    A hosted API spreads its requests over several backends, so that more than one is no change in itself.
    """
    counts, last = Counter(replies), {backend: place for place, backend in enumerate(replies, 1)}
    return {
        backend
        for backend, count in counts.items()
        if _log_ways(last[backend], count) - _log_ways(len(replies), count)
        < log(_CHANCE_OF_A_FALSE_CHANGE / len(counts))
    }


def _log_ways(places: int, chosen: int) -> float:
    return lgamma(places + 1) - lgamma(places - chosen + 1)


def describe_sources(sources: Collection[Source]) -> dict[str, str]:
    """Returns details for the card. The key `warning` is there if several backends answered."""
    details = {"settings sent": _listed(Counter(source.sent for source in sources))}
    mixtures = []
    for title, counts in (
        ("model", Counter(source.model for source in sources if source.model)),
        ("system fingerprint", Counter(s.system_fingerprint for s in sources if s.system_fingerprint)),
    ):
        details[f"{title} that answered"] = _listed(counts) or "not given"
        if len(counts) > 1:
            mixtures.append(f"The server answers with several {title}s in turn: {_listed(counts)}.")
    if mixtures:
        details["warning"] = " ".join([*mixtures, "The figures are those of that mixture."])
    return details


def _listed(counts: Mapping[str, int]) -> str:
    if len(counts) == 1:
        return next(iter(counts))
    ranked = sorted(counts, key=lambda name: (-counts[name], name))
    shown = [f"{name} ({counts[name]:,})" for name in ranked[:_MAX_SHOWN]]
    if len(ranked) > _MAX_SHOWN:
        shown.append(f"and {len(ranked) - _MAX_SHOWN:,} more")
    return "; ".join(shown)
