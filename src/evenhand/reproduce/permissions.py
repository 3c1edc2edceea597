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

    def check(self, names: Iterable[str]) -> None:
        """Of models and scorers. A kind that another package registers counts as code."""
        kinds = {name: _kind(name) for name in names}
        urls = [name for name, kind in kinds.items() if kind in _SERVERS and not self.urls]
        code = [name for name, kind in kinds.items() if kind not in (*_SERVERS, *_HARMLESS) and not self.code]
        needs = [f"run the code of {' and '.join(code)} (--allow-code)"] * bool(code)
        needs += [
            f"send requests, and any key that you have set for them, to {' and '.join(urls)} (--allow-urls)"
        ] * bool(urls)
        if needs:
            raise InputError(f"This would {', and '.join(needs)}. If you trust that, add the flag. Nothing was run.")


NOTHING = Allowed()


def _kind(name: str) -> str | None:
    while (match := _KIND.match(name)) and match[1].lower() in _WRAPPERS:
        name = name[match.end() :]
    return match and match[1].lower()
