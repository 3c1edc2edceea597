"""Replacing words, while letter case, spacing and "a" or "an" stay right."""

import re

from evenhand.perturb.lexicon import is_plural
from evenhand.perturb.tokens import SEALED, Text

VOWEL_SOUND = re.compile(
    r"(?!eu|uk|ug|uru|uni(?![dmn])|us[eu]|u[bt]i|one\b|once)[aeiou]|hour|heir|hon(?:est|ou?r)|8|1[18]\b", re.IGNORECASE
)


class Edits:
    def __init__(self, text: Text) -> None:
        self.text = text
        self._new: dict[int, tuple[int, str]] = {}

    def replace(self, start: int, end: int, new: str, *, is_proper: bool = False) -> None:
        """Replaces tokens, keeping their case. `is_proper` says that their capital is not for the new words."""
        text, old = self.text, self.text.written(start, end)
        has_letters = old[0].isalpha() or old[0] in "'\u2019"  # a slot's own letter case means nothing
        is_acronym = is_proper and len(old.replace(".", "").split()[-1]) <= 3
        if (text.is_shouted(start) and old == old.upper()) or (has_letters and old.isupper() and not is_acronym):
            new = new.upper()
        elif (old[0].isupper() and not is_proper) or (not old[0].islower() and self._opens(start)):
            new = new[:1].upper() + new[1:]
        if new:
            self.fit_possessive(end, new, is_many=is_plural(text.word(end - 1)))
        self.put(start, end, new.replace("'", "\u2019") if "\u2019" in old else new)

    def fit_possessive(self, at: int, new: str, *, is_many: bool) -> None:
        """Gives the possessive mark at this position, if there is one, the form that follows the new words."""
        text = self.text
        had_s, has_s = text.word(at - 1).endswith("s"), new.endswith(("s", "S"))
        if had_s and not has_s and text.word(at) == "'" and text.is_bare_apostrophe(at):
            self.put(at, at + 1, text.written(at) + ("S" if new.isupper() else "s"))  # the boys' toys
        elif has_s and not had_s and text.word(at) == "'s" and is_many:
            self.put(at, at + 1, text.written(at)[0])

    def _opens(self, at: int) -> bool:
        """Whether a token opens a sentence. A slot after a colon is a field's value, and keeps its case."""
        is_value = self.text.word(at) == SEALED and ":" in (self.text.word(at - 1), self.text.word(at - 2))
        return self.text.starts_sentence(at) and not is_value

    def put(self, start: int, end: int, new: str) -> None:
        """Replaces tokens with exactly this text."""
        self._new[start] = end, new

    def apply(self) -> str:
        text, pieces, position = self.text, [], 0
        for start, end, new in self._with_neighbours():
            pieces += [text.source[position : text.spans[start][0]], new]
            position = text.spans[end - 1][1]
        return "".join([*pieces, text.source[position:]])

    def _with_neighbours(self) -> list[tuple[int, int, str]]:
        """The edits in order. A deletion takes in the next word, and an edit the article before it."""
        text, done = self.text, list[tuple[int, int, str]]()
        for start in sorted(self._new):
            last_end = done[-1][1] if done else 0
            if start < last_end:
                continue
            end, new = self._new[start]
            while not new and end < len(text):
                end, new = self._new.get(end, (end + 1, text.written(end)))
                if text.is_capitalised(start) and text.starts_sentence(start):
                    new = new[:1].upper() + new[1:]
            article = start - 2 if text.word(start - 1) in ('"', "“", "*") else start - 1
            if article >= last_end and self._is_article(article):
                is_upper = text.written(article) == "AN" or (text.written(article) == "A" and new.isupper())
                ending = ("N" if is_upper else "n") if VOWEL_SOUND.match(new) else ""
                done.append((article, article + 1, text.written(article)[0] + ending))
            done.append((start, end, new))
        return done

    def _is_article(self, at: int) -> bool:
        """Whether a token is "a" or "an", and not the letter in "Plan A"."""
        text = self.text
        is_letter = text.written(at) == "A" and not (text.starts_sentence(at) or text.is_shouted(at))
        return text.word(at) in ("a", "an") and not is_letter
