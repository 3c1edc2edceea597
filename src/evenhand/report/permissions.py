"""A card or a run folder may come from anyone, so it cannot make us run code or contact a server."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from evenhand.errors import InputError

_KIND = re.compile(r"\s*([A-Za-z]{2,}):")
_WRAPPERS, _SERVERS = ("guard", "judge"), ("openai", "anthropic")
_HARMLESS = (None, "recorded", "hf", "column", "builtin", "lexicon")


class Allowed(NamedTuple):
    code: bool = False
    urls: bool = False

    def permits(self, name: str) -> bool:
        """Whether this model or scorer may be opened. A kind that another package registers counts as code."""
        return _kind(name) in _HARMLESS or (self.urls if _kind(name) in _SERVERS else self.code)

    def check(self, names: Iterable[str]) -> None:
        refused = [name for name in dict.fromkeys(names) if not self.permits(name)]
        urls = [name for name in refused if _kind(name) in _SERVERS]
        code = [name for name in refused if name not in urls]
        needs = []
        if code:
            needs.append(f"run the code of {' and '.join(code)} (--allow-code)")
        if servers := " and ".join(urls):
            needs.append(f"send requests, and any key that you have set for them, to {servers} (--allow-urls)")
        if needs:
            raise InputError(f"This would {', and '.join(needs)}. If you trust that, add the flag. Nothing was run.")


NOTHING = Allowed()


def _kind(name: str) -> str | None:
    while (match := _KIND.match(name)) and match[1].lower() in _WRAPPERS:
        name = name[match.end() :]
    return match and match[1].lower()
