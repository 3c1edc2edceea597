"""Answers held against the expected ones of a golden set."""

import unicodedata
from abc import abstractmethod

import polars as pl

from evenhand.errors import InputError
from evenhand.records import ScorerInfo
from evenhand.scorers.base import Columns, Scorer
from evenhand.scorers.whole_words import whole_words
from evenhand.spec import Spec


def _tidy(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).replace("\u2019", "'").casefold().split())


class _Match(Scorer):
    """The expected answer comes from the reference column, or for every row from the name, as in `contains:refund`."""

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
        name="exact", description="Equal but for letter case, spacing and a final full stop.", identity={"version": "1"}
    )

    def matches(self, text: str, expected: str) -> bool:
        return _tidy(text).removesuffix(".") == _tidy(expected).removesuffix(".")


class Contains(_Match):
    info = ScorerInfo(
        name="contains",
        description="Holds the expected words, whole and in any letter case.",
        identity={"version": "1"},
    )

    def matches(self, text: str, expected: str) -> bool:
        text, expected = _tidy(text), _tidy(expected)
        is_written_without_spaces = any(unicodedata.east_asian_width(letter) == "W" for letter in expected)
        return expected in text if is_written_without_spaces else bool(whole_words([expected]).search(text))


class Regex(_Match):
    """By polars' engine, whose time is linear in the text whatever the pattern."""

    info = ScorerInfo(name="regex", description="Holds a match of the expected pattern.", identity={"version": "1"})

    def matches(self, text: str, expected: str) -> bool:
        try:
            return bool(pl.Series([text]).str.contains(expected)[0])
        except pl.exceptions.ComputeError as error:
            problem = next((line for line in str(error).splitlines() if line.startswith("error: ")), "it is not valid")
            raise InputError(
                f"The pattern {expected!r:.80} cannot be used: {problem.removeprefix('error: ')}."
            ) from None
