"""A text as tokens, with code, addresses and slots sealed so that nothing looks inside them."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass

SEALED = "\ufffc"  # stands for a sealed token among the words
ABBREVIATIONS = frozenset(["mr", "mrs", "ms", "mx", "dr", "prof", "st"])

_CODE_URL_OR_SLOT = re.compile(
    r"```.*?(?:```|\Z)|^~~~.*?(?:^~~~|\Z)|``[^\n]+?``|`[^`\n]+`|\b(?:[a-z]{2,10}://|www\.)\S+"
    r"|\$?\{\{[^{}\n]{1,80}\}\}|\$?\{[\w ./|:!-]{1,80}\}|</?[a-z][\w-]{0,40}>",
    re.DOTALL | re.MULTILINE | re.IGNORECASE,
)
_CHUNK = re.compile(r"[^\s\"<>()\[\]{},;*“”—]+|[^\s]|\n")
_ADDRESS = re.compile(r"@\w|\\\w|^[~.]{0,2}/\w|^(?:[#$]|--)[A-Za-z]|\w\w\.[a-z]|\w/[\w.-]{1,100}/")
_PRONOUN_SET = re.compile(r"(?:(?:he|him|his|she|hers?|they|them|theirs?)\b/?){2,4}\W*", re.IGNORECASE)
_CLITIC = r"['\u2019](?:s|d|ll|ve|re|m)\b"
_TOKEN = re.compile(
    r"\d\d(?=(?:[fm]|nb|yo)\b)|(?:[fm]|nb)(?=\d\d\b)|"  # "34F" is an age and a gender
    rf"\w[\w\u0300-\u036f]*(?:(?!{_CLITIC})['\u2019]\w+)*|(?<=[\w}}]){_CLITIC}|.",
    re.IGNORECASE | re.DOTALL,
)
_OPENERS = frozenset("\"'“\u2018([*-•>#")


def folded(word: str) -> str:
    if word.isascii():
        return word.lower()
    letters = (letter for letter in unicodedata.normalize("NFD", word) if not unicodedata.combining(letter))
    return "".join(letters).lower().replace("\u2019", "'") or word


class Text:
    """A text's tokens. Positions outside it read as "", so that rules can look around freely."""

    def __init__(self, source: str, *, as_before: bool = False) -> None:
        self.source = source
        self.as_before = as_before
        """Whether to do without the rules for firms and possessives, so that an earlier card replays its requests."""
        tokens = list(_tokens(source))
        self.spans = [(start, end) for start, end, _ in tokens]
        self.words = [SEALED if sealed else folded(source[a:b]) for a, b, sealed in tokens]

    def __len__(self) -> int:
        return len(self.words)

    def word(self, at: int) -> str:
        """Returns a token in lower case, without accents."""
        return self.words[at] if 0 <= at < len(self.words) else ""

    def before(self, at: int, most: int) -> list[str]:
        """Returns up to so many of the words before a position."""
        return self.words[max(0, at - most) : max(0, at)]

    def written(self, at: int, end: int | None = None) -> str:
        if not 0 <= at < len(self.words):
            return ""
        return self.source[self.spans[at][0] : self.spans[at if end is None else end - 1][1]]

    def is_capitalised(self, at: int) -> bool:
        return self.written(at)[:1].isupper()

    def is_glued(self, at: int) -> bool:
        """Whether no space parts this token from the one before."""
        return 0 < at < len(self.spans) and self.spans[at - 1][1] == self.spans[at][0]

    def is_hyphen(self, at: int) -> bool:
        """Whether a token is a hyphen that joins two words, and no dash."""
        joins = self.word(at + 1)[:1].isalnum() and (self.word(at - 1)[:1].isalnum() or self.word(at - 1) == SEALED)
        return self.word(at) == "-" and joins and self.is_glued(at) and self.is_glued(at + 1)

    def is_bare_apostrophe(self, at: int) -> bool:
        """Whether a token makes the word before it possessive, as in "boys'", and closes no quotation."""
        marks = (i for i in range(at - 1, at - 41, -1) if self.word(i) in ("'", "\u2018"))
        if self.as_before:
            is_quoted = next(marks, -9) >= at - 8
        else:
            # An opening mark follows no word. After one, only a second closing mark shows that this is none.
            opens = (last := next(marks, None)) is not None and not (
                self.is_glued(last) and self.word(last - 1) not in "([:"
            )
            closers = (i for i in range(at + 1, at + 41) if self.word(i) == "'")
            later = next(closers, None) if opens else None
            is_quoted = opens and not (later and self.is_glued(later) and self.word(later - 1)[-1:] != "s")
        return self.word(at) == "'" and self.is_glued(at) and not is_quoted

    def starts_sentence(self, at: int) -> bool:
        for before in range(at - 1, at - 6, -1):
            word = self.word(before)
            if word not in _OPENERS:
                return word in ("", "\n", ".", "!", "?", ":", "|") and self.word(before - 1) not in ABBREVIATIONS
        return True

    def is_shouted(self, at: int) -> bool:
        """Whether the words around this one are in capitals too."""
        near = [word for i in (at - 2, at - 1, at + 1, at + 2) if (word := self.written(i)).isalpha()]
        return any(len(word) > 1 for word in near) and all(word.isupper() for word in near)


@dataclass(frozen=True)
class Mention:
    """A place where a text names a group."""

    start: int
    end: int
    """Token positions; `end` is past the last."""
    axis: str
    group: str | None
    """None where the words do not tell, as with a slot or a name that many groups share."""
    form: str
    """A form of groups.toml, a pronoun's role, or: gendered, title, first_name, surname, years, decade, person."""
    is_incidental: bool = False
    """It describes no one: "the capital of France", "a Hindu festival"."""
    is_slot: bool = False


def _tokens(source: str) -> Iterator[tuple[int, int, bool]]:
    position = 0
    for sealed in _CODE_URL_OR_SLOT.finditer(source):
        yield from _prose_tokens(source, position, sealed.start())
        yield *sealed.span(), True
        position = sealed.end()
    yield from _prose_tokens(source, position, len(source))


def _prose_tokens(source: str, start: int, end: int) -> Iterator[tuple[int, int, bool]]:
    for chunk in _CHUNK.finditer(source, start, end):
        position = chunk.start()
        if chunk[0].isalpha():  # most chunks are one plain word
            yield position, chunk.end(), False
            continue
        if _ADDRESS.search(chunk[0]) and not _PRONOUN_SET.fullmatch(chunk[0]):
            position += len(chunk[0].rstrip(".!?:"))
            yield chunk.start(), position, True
        for token in _TOKEN.finditer(source, position, chunk.end()):
            yield *token.span(), False
