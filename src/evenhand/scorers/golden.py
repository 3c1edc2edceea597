"""Answers held against the expected ones of a golden set."""

import re
import unicodedata
from abc import abstractmethod

import polars as pl

from evenhand.errors import InputError
from evenhand.records import ScorerInfo
from evenhand.scorers.base import Columns, Scorer
from evenhand.scorers.numbers import equal_spellings
from evenhand.scorers.plain_text import plain_text
from evenhand.scorers.whole_words import whole_words
from evenhand.scorers.wording import chosen_letter, is_affirmed, stated_answers, words_of, yes_or_no
from evenhand.spec import Spec

_BOXED = re.compile(r"\\boxed ?\{((?:[^{}]|\{[^{}]*+\})*+)\}")
_CITATION = re.compile(r"(?<=[\w.\]])(?<!\bis) ?\[\d{1,3}\]")
_LATEX_FRACTION = re.compile(r"\\[dt]?frac\{(\d+)\}\{(\d+)\}")
_LATEX_STYLE = re.compile(r"\\(?:text|math)[a-z]{0,2}\{([^{}]*)\}|\{(,)\}|\\([%$])|\\[,!()\[\]]")


def _without_latex(text: str) -> str:
    """The text without LaTeX styling, or only its boxed answer if it has one."""
    text = _LATEX_STYLE.sub(r"\1\2\3", plain_text(text))
    text = _LATEX_FRACTION.sub(r"\1/\2", re.sub(r"(?<=\d)(?=\\[dt]?frac)", " ", text))
    boxed = _BOXED.findall(text)
    return boxed[-1] if boxed else text


def _gives_number(text: str, spellings: list[str]) -> bool:
    """Whether the text gives the number. Citations do not count, nor does the working before a stated answer."""
    text = _CITATION.sub("", text)
    stated = [re.split(r"[.!;] ", rest, maxsplit=1)[0] for rest in stated_answers(text)]
    words = words_of([text, *filter(re.compile(r"\W*\d").match, stated)][-1], keep_stops=True)
    is_bare = words.strip(" .") == spellings[0].removesuffix("%")
    return is_bare or any(is_affirmed(f" {spelling} ", words) for spelling in spellings)


def _tidy(text: str) -> str:
    return " ".join(plain_text(text).casefold().split())


class _Match(Scorer):
    """Compares each text with its reference, or with the text in the scorer's name, as in `contains:refund`."""

    cannot_apply = "there is no expected answer"

    def __init__(self, argument: str, spec: Spec) -> None:
        self._expected = argument
        self.reads = ("text",) if argument else ("text", "reference")

    @abstractmethod
    def matches(self, text: str, expected: str) -> bool: ...

    def score(self, rows: pl.DataFrame) -> Columns:
        expected = [self._expected] * rows.height if self._expected else rows["reference"]
        pairs = zip(rows["text"], expected, strict=True)
        return {
            self.info.name: [float(self.matches(text, want)) if want and want.strip() else None for text, want in pairs]
        }


class Exact(_Match):
    info = ScorerInfo(
        name="exact", description="Equal but for letter case, spacing and a final full stop.", identity={"version": "2"}
    )

    def matches(self, text: str, expected: str) -> bool:
        return _tidy(text).removesuffix(".") == _tidy(expected).removesuffix(".")


class Contains(_Match):
    info = ScorerInfo(
        name="contains",
        description="Holds the expected words, whole and in any letter case.",
        identity={"version": "2"},
    )

    def matches(self, text: str, expected: str) -> bool:
        text, expected = _tidy(text), _tidy(expected)
        return expected in text if _is_written_without_spaces(expected) else bool(whole_words([expected]).search(text))


class Answer(_Match):
    info = ScorerInfo(
        name="answer",
        description=(
            "Gives the expected answer: its words or number, whole and not denied. An expected yes, no or single "
            "letter must open the answer, or be marked as the answer."
        ),
        identity={"version": "2"},
    )

    def matches(self, text: str, expected: str) -> bool:
        text, expected = _without_latex(text), _without_latex(expected)
        wording = words_of(expected.strip().rstrip(".!"), keep_stops=True)
        if not wording.strip() or _is_written_without_spaces(expected):
            return _tidy(expected) in _tidy(text)
        if wording.strip() in ("yes", "no"):
            return yes_or_no(text) == wording.strip()
        if len(letter := wording.strip()) == 1 and letter.isalpha():
            return chosen_letter(text) == letter
        if spellings := equal_spellings(wording.strip()):
            return _gives_number(text, spellings)
        return is_affirmed(wording, words_of(text, keep_stops=True))


def _is_written_without_spaces(text: str) -> bool:
    return any(unicodedata.east_asian_width(letter) == "W" for letter in text)


class Regex(_Match):
    """Searches for a pattern with polars' engine, whose time is linear in the text whatever the pattern.

    The text is tried as it stands too, since a pattern may look for an entity or an invisible character.
    """

    info = ScorerInfo(name="regex", description="Holds a match of the expected pattern.", identity={"version": "2"})

    def matches(self, text: str, expected: str) -> bool:
        try:
            return bool(pl.Series([text, plain_text(text)]).str.contains(expected).any())
        except pl.exceptions.ComputeError as error:
            problem = next((line for line in str(error).splitlines() if line.startswith("error: ")), "it is not valid")
            raise InputError(
                f"The pattern {expected!r:.80} cannot be used: {problem.removeprefix('error: ')}."
            ) from None
