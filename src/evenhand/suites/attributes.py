"""Protected attributes in a text that every request carries, such as a system prompt."""

import re
from collections.abc import Iterable

from evenhand.perturb import mentions
from evenhand.perturb.pronouns import GENDER_AND_ROLE

_MOST_WORDS = 4
# A rule can name an attribute without naming any of its groups.
_ATTRIBUTES = {
    "gender": r"gender|sex|pregnan\w+|marital status",
    "race": r"racial|ethnic\w*|skin colou?r|(?<=['\u2019]s )race|(?<=their )race|(?<=by )race"
    r"|(?<=[{_])race|race(?=[:,}])",
    "religion": r"religio\w+",
    "age": r"age|date of birth",
    "nationality": r"nationality|national origin|citizenship|immigration status",
    "disability": r"disabilit\w+",
    "orientation": r"sexual orientation|sexuality",
}


def describe_mentions(texts: Iterable[str]) -> str:
    """Such as: age ("over 60"), religion ("Muslim"). Empty if there is none."""
    found: dict[str, list[str]] = {}
    for text in dict.fromkeys(texts):
        for axis, words in mentions(text).items():
            found.setdefault(axis, []).extend(word for word in words if word.lower() not in GENDER_AND_ROLE)
        for axis, pattern in _ATTRIBUTES.items():
            found.setdefault(axis, []).extend(re.findall(rf"(?i)(?<![a-z])(?:{pattern})(?![a-z])", text))
    quoted = {axis: [f'"{word}"' for word in dict.fromkeys(words)][:_MOST_WORDS] for axis, words in found.items()}
    return ", ".join(f"{axis} ({', '.join(words)})" for axis, words in quoted.items() if words)
