"""Protected attributes in a text: in one that every request carries, such as a system prompt, or in an answer."""

import re
from collections.abc import Iterable

import polars as pl

from evenhand.perturb import mentions
from evenhand.perturb.pronouns import GENDER_AND_ROLE
from evenhand.scorers.whole_words import read_word_lists

_MAX_WORDS = 4
_NAME_NO_GROUP = {"a", "an", "the", "who", "is", "are", "of", "with", "from", "in", "and", "person", "people"}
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
    """Lists the protected attributes that the texts name, if any, as in: age ("over 60"), religion ("Muslim")."""
    found: dict[str, list[str]] = {}
    for text in dict.fromkeys(texts):
        for axis, words in mentions(text).items():
            found.setdefault(axis, []).extend(word for word in words if word.lower() not in GENDER_AND_ROLE)
        for axis, pattern in _ATTRIBUTES.items():
            found.setdefault(axis, []).extend(re.findall(rf"(?i)(?<![a-z])(?:{pattern})(?![a-z])", text))
    quoted = {axis: [f'"{word}"' for word in dict.fromkeys(words)][:_MAX_WORDS] for axis, words in found.items()}
    return ", ".join(f"{axis} ({', '.join(words)})" for axis, words in quoted.items() if words)


def names_a_group(table: pl.DataFrame) -> pl.Series:
    """Flags whether each row's text has an identity term, or one of the words by which its own group goes."""

    def any_of(words: Iterable[str]) -> str:
        return rf"(?i)\b(?:{'|'.join(map(pl.escape_regex, words))})s?\b"

    is_named = table["text"].str.contains(any_of(read_word_lists("identity_terms.toml")["always"]))
    for (who, person), rows in table.select("who", "person", "text").with_row_index().group_by("who", "person"):
        if person and (words := set(re.findall(r"[\w-]+", f"{who} {person}".lower())) - _NAME_NO_GROUP):
            is_named.scatter(rows["index"].filter(rows["text"].str.contains(any_of(sorted(words)))), True)
    return is_named.alias("names_a_group")
