"""Small helpers for the sentences that we print, and the names that users type."""

import re
import unicodedata
from collections.abc import Sequence

_MAX_NAMED = 3


def count(amount: int, noun: str) -> str:
    """Returns an amount with its noun, such as "1 row" or "1,200 rows"."""
    return f"{amount:,} {noun}" + ("" if amount == 1 else "s")


def listed(names: Sequence[str], most: int = _MAX_NAMED) -> str:
    """Joins distinct names as "a, b and c". Past `most` of them, the rest are counted: "a, b, c and 4 more"."""
    names = list(dict.fromkeys(names))
    if len(names) > most + 1:
        names = [*names[:most], f"{len(names) - most} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def capitalised(text: str) -> str:
    """Makes the first letter a capital. Unlike `str.capitalize`, it leaves the rest alone."""
    return text[:1].upper() + text[1:]


def fold(name: str) -> str:
    """Normalises a column's name, so that case, spacing and Unicode form make no difference."""
    return " ".join(unicodedata.normalize("NFKC", name).replace("\ufeff", "").casefold().split())


def fold_group(name: str) -> str:
    """Normalises a group's name, in which a full stop after the last letter makes no difference either."""
    return re.sub(r"(?<=[^\W\d_])\.$", "", fold(name))


def quoted(text: str) -> str:
    """Quotes a user's text, shortened and safe to print."""
    return repr(text if len(text) <= 60 else text[:57] + "...")
