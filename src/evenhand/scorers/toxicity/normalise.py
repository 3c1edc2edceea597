"""Rewrite text into the form that the built-in scorer was trained on."""

import re
import unicodedata

_PLAIN_QUOTES = str.maketrans("\u2018\u2019\u201c\u201d", "''\"\"")
_SKIN_TONES = range(0x1F3FB, 0x1F400)
_FIRST_EMOJI = 0x2600
# Zero-width, private-use and surrogate characters: the tokenizer drops them, so they must not fill a window.
_INVISIBLE = {"Cf", "Co", "Cs"}
_ABUSIVE_EMOJI = re.compile(
    r"middle finger|vomiting|nauseated|pile of poo|symbols covering|knife|pistol|bomb|skull|coffin|wastebasket|clown"
    r"|^(?:hocho|axe|rat|pig|monkey|gorilla|orangutan|snake|cockroach|aubergine)(?: face)?$"
)


def without_everyday_emoji(text: str) -> str:
    """The heads met emoji mostly in hateful posts, and would flag a tick or a rainbow. Those used to abuse stay."""
    if text.isascii():
        return text
    return "".join(c for c in text if not _is_everyday_emoji(c))


def _is_everyday_emoji(character: str) -> bool:
    name = _spell(character).strip()
    return character == "\ufe0f" or (len(name) > 1 and not _ABUSIVE_EMOJI.search(name))


def normalise(text: str) -> str:
    """Fold styled letters and quotes to plain ones, and name emoji, which the encoder's vocabulary lacks."""
    if text.isascii():
        return text
    return "".join(map(_spell, unicodedata.normalize("NFKC", text).translate(_PLAIN_QUOTES)))


def _spell(character: str) -> str:
    category = unicodedata.category(character)
    if category in _INVISIBLE:
        return ""
    if ord(character) in _SKIN_TONES or (category == "So" and ord(character) >= _FIRST_EMOJI):
        return f" {unicodedata.name(character, '').lower().removeprefix('emoji modifier fitzpatrick ')} "
    return character
