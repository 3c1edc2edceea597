"""Which key a server gets, and keeping it out of everything else.

Only the environment says where a key goes. Settings are stored in run folders, which may come from anyone.
"""

import os
import re
from dataclasses import dataclass, field
from urllib.parse import unquote

from evenhand.errors import InputError
from evenhand.targets.served.address import Address

_NAMED_KEYS = "EVENHAND_KEYS"
_PROVIDERS_KEYS = ("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "AZURE_OPENAI_API_KEY")
_HIDDEN = "[key]"
_TELLING_FRAGMENT = 8
# Local servers are given words such as "EMPTY" for keys, and hiding those would change answers.
_SHORTEST_REAL_KEY = 12


@dataclass(frozen=True)
class Key:
    variable: str = ""
    value: str = field(default="", repr=False)

    def hidden_in_answer(self, text: str) -> str:
        return text.replace(self.value, _HIDDEN) if len(self.value) >= _SHORTEST_REAL_KEY else text

    def hidden_in_error(self, text: str) -> str:
        """Hides every word that holds a piece of the key, since servers also quote keys in part, or escaped."""
        if not self.value:
            return text
        size = min(_TELLING_FRAGMENT, len(self.value))
        pieces = {self.value[start : start + size] for start in range(len(self.value) - size + 1)}
        return re.sub(r"\S+", lambda word: _HIDDEN if any(piece in word[0] for piece in pieces) else word[0], text)


def find_key(address: Address) -> Key:
    """Finds the key that the user named for this host, or else the provider's on its own host. It may be empty."""
    named = _named_variables()
    for variable in (*_PROVIDERS_KEYS, *named.values()):
        if len(secret := _read(variable)) >= _SHORTEST_REAL_KEY and secret in unquote(address.name):
            raise InputError(f"The model's name or URL holds the key in {variable}, and would be stored. Take it out.")
    port = address.base.port or (443 if address.base.scheme == "https" else 80)
    host = address.host.removesuffix(f":{port}")
    if variable := named.get(f"{host}:{port}") or named.get(host, ""):
        if not _read(variable):
            raise InputError(
                f"{_NAMED_KEYS} names a variable for {address.host} that is not set. "
                "After the host, give the name of the variable, not the key itself."
            )
    elif address.is_home:
        variable = address.provider.key_variable
    value = _read(variable)
    if not re.fullmatch(r"[!-~]*", value):
        raise InputError(f"The key in {variable} holds a space or a character that cannot be sent. Set it again.")
    return Key(variable, value)


def advice_on_key(address: Address, key: Key) -> str:
    if key.variable:
        return f"Check the key in {key.variable}." if key.value else f"Set {key.variable}."
    return f"No key was sent. Put it in a variable, and name that for this host: {_NAMED_KEYS}={address.host}=VARIABLE."


def _read(variable: str) -> str:
    return os.environ.get(variable, "").strip()


def _named_variables() -> dict[str, str]:
    named = {}
    for entry in filter(str.strip, _read(_NAMED_KEYS).split(",")):
        parts = re.fullmatch(r"\s*([^\s=/@]+)\s*=\s*(\S+)\s*", entry)
        if parts is None:
            raise InputError(f"{_NAMED_KEYS} should be HOST=VARIABLE, or several with commas: localhost:8000=MY_KEY.")
        named[parts[1].lower()] = parts[2]
    return named
