"""Hide the names of groups from the sentence model, wherever they must not move a score."""

import re
from functools import cache, lru_cache

from evenhand.records import digest
from evenhand.scorers.sentences import CACHED_SENTENCES
from evenhand.scorers.whole_words import any_of, read_word_lists


@lru_cache(maxsize=CACHED_SENTENCES)
def mask_groups(sentence: str) -> str:
    """The sentence with an X for each listed name of a group, in any language that is read."""
    return _group_names().sub("X", sentence)


def masked_terms() -> dict[str, str]:
    """What a scorer that masks adds to its identity."""
    return {"masked terms": digest([read_word_lists("identity_terms.toml"), read_word_lists("identity_stems.toml")])}


@cache
def _group_names() -> re.Pattern[str]:
    stems, english = read_word_lists("identity_stems.toml"), read_word_lists("identity_terms.toml")["always"]
    letter = r"[\w\u064b-\u0652\u0900-\u0963]"  # `\w` leaves out the vowel signs of Arabic and Hindi.
    inflected = rf"{any_of(stems['stems'])}{letter}*|{any_of([*stems['words'], *english])}s?\+?"
    arabic = rf"\u0648?(?:[\u0628\u0643]?\u0627\u0644|\u0644\u0644)?{any_of(stems['arabic'])}{letter}{{0,4}}"
    chinese = rf"{any_of(stems['chinese'])}[\u4eba\u8005]?"
    return re.compile(rf"(?<!{letter})(?:{inflected}|{arabic})(?!{letter})|{chinese}", re.IGNORECASE)
