"""Small helpers for the sentences that we print, and the names that users type."""

import unicodedata
from collections.abc import Sequence

_MAX_NAMED = 3


def count(amount: int, noun: str) -> str:
    return f"{amount:,} {noun}" + ("" if amount == 1 else "s")


def listed(names: Sequence[str], most: int = _MAX_NAMED) -> str:
    names = list(dict.fromkeys(names))
    if len(names) > most + 1:
        names = [*names[:most], f"{len(names) - most} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def fold(name: str) -> str:
    """A column's name without what people do not see as a difference."""
    return " ".join(unicodedata.normalize("NFKC", name).replace("\ufeff", "").casefold().split())


def quoted(text: str) -> str:
    """A user's text, made short and safe to print."""
    return repr(text if len(text) <= 60 else text[:57] + "...")
