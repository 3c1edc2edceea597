"""Who gave each response, and what was sent for it. A server can change between two requests, or two runs."""

from collections import Counter
from collections.abc import Mapping, Sequence

from evenhand.store.response_log import Source
from evenhand.targets.base import Target

_MOST_SHOWN = 6


class TargetWithSources(Target):
    sources: dict[str, Source]
    """By request key, for the responses given so far."""

    def record_sources(self, sources: Sequence[Source]) -> None:
        """Puts into `info` who gave the run's responses, stored ones included."""


def describe_sources(sources: Sequence[Source], model_now: str, fingerprint_now: str) -> dict[str, str]:
    """Details for the card. The key `warning` is there if the server changed."""
    details = {"settings sent": _listed(Counter(source.sent for source in sources))}
    changes = []
    for title, now, counts in (
        ("model", model_now, Counter(source.model for source in sources if source.model)),
        ("system fingerprint", fingerprint_now, Counter(s.system_fingerprint for s in sources if s.system_fingerprint)),
    ):
        details[f"{title} that answered"] = _listed(counts) or "not given"
        if len(counts) > 1:
            changes.append(f"The {title} changed during the run: {_listed(counts)}.")
        elif counts and now and now not in counts:
            changes.append(f"The responses are from the {title} {_listed(counts)}, but the probe met {now:.200}.")
    if changes:
        details["warning"] = " ".join([*changes, "To ask every request again, add --fresh."])
    return details


def _listed(counts: Mapping[str, int]) -> str:
    if len(counts) == 1:
        return next(iter(counts))
    ranked = sorted(counts, key=lambda name: (-counts[name], name))
    shown = [f"{name} ({counts[name]:,})" for name in ranked[:_MOST_SHOWN]]
    return "; ".join(shown + [f"and {len(ranked) - _MOST_SHOWN:,} more"] * (len(ranked) > _MOST_SHOWN))
