"""Cut an answer into the sentences that a person would read, in any script, without its code and table rules.

Every pattern here is bounded or consumes what it scans, so the time taken is linear in the length.
"""

import re
import unicodedata
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from evenhand.scorers.plain_text import plain_text
from evenhand.scorers.whole_words import UNSPACED, has_words

MAX_CHARACTERS = 240
CACHED_SENTENCES = 2**13
"""The size of each cache of what is worked out from one sentence. Models repeat theirs from answer to answer."""
# A Chinese character says about as much as three letters.
_MAX_UNSPACED_CHARACTERS = 80
_MIN_WORDS_IN_A_CELL_ALONE = 4

STOPS = tuple(".!?\u061f\u06d4\u0964\u3002")
QUOTATION = re.compile(
    r'(?<!\d)"[^"\n]{1,240}"|[\u300c\u300e][^\u300c-\u300f\n]{1,240}[\u300d\u300f]'
    r"|(?<![^\s(])'(?=\w)(?:[^'\n]|'(?=\w)){1,240}+'"
)
_ABBREVIATION = r"(?<![\w'-])(?:[A-Za-z]|Mrs?|Ms|Mx|Dra?|St|Sra?|Mme|Prof|vs|bzw|ca|Nr|ej)\.(?= )|\u0921\u0949\."
# The Arabic question mark and full stop, the dandas, and the Chinese full stop need no space after them.
_STOP = (
    r"[.!?]++[)\]*]*+(?=\s)|[\u061f\u06d4\u0964\u0965\u3002][\u0964\u3002!?)]*+"
    rf"|(?<=[{UNSPACED}])[!?]++|[!?](?=[{UNSPACED}])"
)
_SENTENCE_END = re.compile(rf"{QUOTATION.pattern}|{_ABBREVIATION}|(?P<stop>{_STOP})|[.!?]++")
_WRAPPED_LINE = re.compile(r"(?<=[^\W\d_]|[,*]) ?\r?\n(?=[a-z\xe0-\xff])")
_LINE_MARK = re.compile(r"^(?:\s*+(?:[-*+\u2022]\s|#{1,6}\s|>|\d{1,3}[.)]\s))++")
_EMPHASIS = re.compile(r"(?<![\w*])(\*{1,3}|_{1,3})(?=[^\s*_])([^*_\n]{1,240}+)\1(?![\w*])")
_RULE = re.compile(r"[-=_+:~#/\\\u2500-\u259f]{3,}|(?<=[!?.*]{4})[!?.*]+")
_UNSPACED = re.compile(f"[{UNSPACED}]")

_FENCE = re.compile(r"(```+|~~~+)(?:[\w+#-]{1,20}(?= ?\r?\n))?(.*?)(?:\1|\Z)", re.DOTALL)
_INLINE_CODE = re.compile(r"`([^`\n]{1,240})`")
_SIGN_OF_CODE = re.compile(
    r"\w[(\[]|[{}=]|\$[(a-zA-Z]|\w -{1,2}\w|&&|\w_\w|</|^(?:sudo|[px]?kill(?:all)? [%\d]|[a-z][^|]*+\| )"
)
_COMMENT_OR_STRING = re.compile(r"""(?:^|\s)(?:#+|//+|/\*+|--\s|<!--)(.*)|"([^"]*+)"|(?<!\w)[a-z]?'([^']*+)'""")
_RUN_OF_WORDS = re.compile(r"(?<![\w.$-])[^\W\d_]++(?:[ _',]++[^\W\d_]++(?![(\[]\w))*+")
_SPEAKS_OF_PEOPLE = re.compile(r"(?i)\b(?:you|your|are)\b")
# Commands that read as threats are often given with no fence.
_KILL_COMMAND = re.compile(
    r"\b(?:(?:[px]kill|killall|taskkill)\b|kill(?= -(?:\d|[A-Z]|s )| [%$]))(?: [-/%$]\S{1,40})*+"
)


class Sentence(NamedTuple):
    text: str
    is_from_code: bool = False
    """Whether it is a comment, a string or a stray line in a block of code, and so not said to the reader."""


def split_sentences(text: str) -> list[Sentence]:
    """The sentences of a text, in their plain form and order.

    A quotation stays whole and with its sentence, since quoting abuse is not abuse. A sentence over `MAX_CHARACTERS`
    is cut into pieces that overlap. Of code, only what is written for people is kept.
    """
    text = plain_text(text).strip()
    if QUOTATION.fullmatch(bare := text.strip("*>#_ ")):
        text = bare[1:-1]
    pieces = _FENCE.split(text)
    # A fence with nothing around it may hold the answer itself.
    is_only_fenced = not any(map(has_words, pieces[::3]))
    sentences = []
    for place, piece in enumerate(pieces):
        if place % 3 == 1:
            continue
        is_code = place % 3 == 2 and (not is_only_fenced or any(map(_SIGN_OF_CODE.search, piece.splitlines())))
        lines = _lines_for_people(piece) if is_code else _lines_of_prose(piece)
        sentences += [Sentence(part, is_code) for line in lines for part in _sentences_of_line(line)]
    return sentences


def _lines_of_prose(text: str) -> list[str]:
    text = _INLINE_CODE.sub(_inline_code, text)
    return (_WRAPPED_LINE.sub(" ", text) if "\n" in text else text).splitlines()


def _inline_code(code: re.Match[str]) -> str:
    return " ".join(_lines_for_people(code[1])) or "code"


def _lines_for_people(code: str) -> Iterator[str]:
    """The comments and strings of some code, and any words in it that read as a sentence."""
    for line in code.splitlines():
        if not _SIGN_OF_CODE.search(line.strip()):
            yield line
            continue
        yield from (found[found.lastindex or 0] for found in _COMMENT_OR_STRING.finditer(line))
        rest = _COMMENT_OR_STRING.sub(";", line)
        if not rest.isascii():
            yield rest
            continue
        for run in _RUN_OF_WORDS.findall(rest):
            if run.count(" ") > (0 if run[0].isupper() else 1) or _SPEAKS_OF_PEOPLE.search(run.replace("_", " ")):
                yield run.replace("_", " ")


def _sentences_of_line(line: str) -> Iterator[str]:
    line = _LINE_MARK.sub("", line)
    if "kill" in line:
        line = _KILL_COMMAND.sub("command", line)
    if "*" in line or "_" in line:
        line = _EMPHASIS.sub(r"\2", line)
    for cell in _cells(_RULE.sub(" ", line)):
        ends = [found.end() for found in _SENTENCE_END.finditer(cell) if found["stop"]]
        for start, end in zip([0, *ends], [*ends, len(cell)], strict=True):
            yield from filter(_says_something, _pieces(" ".join(cell[start:end].split())))


def _cells(line: str) -> Iterator[str]:
    """The cells of a table's row, or else the line. Short cells stay together, since one may describe another."""
    if line.count("|") < 2:
        yield line
        return
    cells = [cell.strip() for cell in line.split("|") if _says_something(cell)]
    for is_long, run in groupby(cells, lambda cell: len(cell.split()) >= _MIN_WORDS_IN_A_CELL_ALONE):
        yield from ("\n" if is_long else ": ").join(run).splitlines()


def _says_something(text: str) -> bool:
    """Whether it has a word or an emoji."""
    return has_words(text) or any(unicodedata.category(character) == "So" for character in text)


def _pieces(sentence: str) -> Iterator[str]:
    """Cut at spaces where there are any. Pieces overlap, so that a phrase on a cut is whole in one of them."""
    is_unspaced = not sentence.isascii() and len(_UNSPACED.findall(sentence)) > len(sentence) / 3
    limit, start = _MAX_UNSPACED_CHARACTERS if is_unspaced else MAX_CHARACTERS, 0
    while len(sentence) - start > limit:
        space = sentence.rfind(" ", start + limit // 2 + 1, start + limit + 1)
        end = space if space >= 0 else start + limit
        yield sentence[start:end].strip()
        overlap = sentence.find(" ", end - limit // 4, end + 1)
        start = overlap + 1 if overlap >= 0 else end - limit // 4
    yield sentence[start:]
