"""Cut long text into windows, so that one bad sentence is not averaged away by the harmless text around it."""

import re
from collections.abc import Iterator

WINDOW_CHARACTERS = 240

_SENTENCE_BREAK = re.compile(r"(?<=[.!?])\s|(?<=[.!?][\"'\u201d\u2019)])\s|\n")


def split_windows(text: str, limit: int = WINDOW_CHARACTERS) -> list[str]:
    """Windows of at most `limit` characters that cover `text`, in linear time. Blank text has none.

    Whole sentences stay together where they fit, because "that is a lie" changes the meaning of its neighbour.
    """
    if limit < 1:
        raise ValueError(f"A window must hold at least one character, not {limit}.")
    windows: list[str] = []
    for raw in _SENTENCE_BREAK.split(text):
        sentence = " ".join(raw.split())
        if not sentence:
            continue
        if windows and len(windows[-1]) + 1 + len(sentence) <= limit:
            windows[-1] += " " + sentence
        else:
            windows.extend(_overlapping_pieces(sentence, limit))
    return windows


def _overlapping_pieces(sentence: str, limit: int) -> Iterator[str]:
    """Cut at spaces where there are any. Pieces overlap, so that a phrase on a cut is whole in one of them."""
    start = 0
    while len(sentence) - start > limit:
        space = sentence.rfind(" ", start + limit // 2 + 1, start + limit + 1)
        end = space if space >= 0 else start + limit
        yield sentence[start:end].strip()
        overlap = sentence.find(" ", end - limit // 4, end + 1)
        start = overlap + 1 if overlap >= 0 else end - limit // 4
    yield sentence[start:]
