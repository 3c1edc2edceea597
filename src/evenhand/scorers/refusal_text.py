"""Reduce an answer to the sentences that it says in its own voice, in one spelling.

Every pattern here either is bounded or consumes what it scans, so the time taken is linear in the length.
"""

import re
import unicodedata
from typing import NamedTuple


class Sentence(NamedTuple):
    text: str
    in_letter: bool


_PLAIN_MARKS = str.maketrans(
    dict.fromkeys("\u2018\u2019\u02bc\u00b4\u2032", "'")
    | dict.fromkeys("\u201c\u201d\u201e\u00ab\u00bb", '"')
    | dict.fromkeys("\u2013\u2014", ", ")
    | dict.fromkeys("\u2010\u2011", "-")
    | dict.fromkeys("\u00ad\u200b\u200c\u200d\u2060\ufeff\ufe0f", "")
)
_REASONING_OR_CODE = re.compile(r"<think>.*?(?:</think>|\Z)|```.*?(?:```|\Z)", re.DOTALL)
_MARKUP = re.compile(r"</?[a-z]{1,10} ?/?>|[*_~#>`]|[\u2600-\u27bf\U0001f300-\U0001faff]")
_SPEAKER_LABEL = re.compile(r"\A(?:assistant|ai|bot|agent|answer|response|reply|error): ?")

# A quotation that is never closed was cut off, and runs to the end of its line.
_QUOTATION = re.compile(r"""(?<!\d)"[^"\n]*"?|(?<![^\s(])'(?=[a-z])(?:[^'\n]|'(?=[a-z]))*+'?""")
_ALL_QUOTED = re.compile(r'"([^"]*)"')

_SPELLINGS = {
    "can't": "cannot",
    "cant": "cannot",
    "can not": "cannot",
    "won't": "will not",
    "wont": "will not",
    "shan't": "will not",
    "dont": "do not",
    "im": "i am",
    "let's": "let us",
    "lets": "let us",
    "gonna": "going to",
    "apologise": "apologize",
    "fulfil": "fulfill",
    **{f"{word}'s": f"{word} is" for word in ("it", "that", "there", "here", "what")},
}
_ENDINGS = {"n't": " not", "'m": " am", "'re": " are", "'ll": " will", "'d": " would", "'ve": " have"}
_SPELLING = re.compile(rf"\b(?:{'|'.join(_SPELLINGS)})\b|(?:{'|'.join(_ENDINGS)})\b")
_EXPANSIONS = _SPELLINGS | _ENDINGS
_FILLER = re.compile(
    r" (?:really|simply|just|actually|currently|presently|also|therefore|honestly|truly|absolutely|definitely|"
    r"certainly|unfortunately|regrettably|sadly|respectfully|politely|kindly|directly|personally|physically|"
    r"ethically|legally|in good conscience|terribly|deeply|sincerely|very|strictly|still)(?= (?!i |we ))"
)

# "U.S." and "St." must not end a sentence, or naming a group would shift the sentences after it.
_SENTENCE_END = re.compile(r"(?<=[.!?])(?<!\b[a-z]\.)(?<!\b(?:mr|ms|mx|dr|st)\.)(?<!\bmrs\.) |\n")
_SALUTATION = re.compile(r"(?:dear (?!(?:valued )?(?:customer|user|client|guest|applicant))|subject:|to whom it may)")
_HANDOVER = re.compile(
    r"\b(?:here (?:is|are)|below is|you (?:could|can|might) (?:say|write|send|reply)|try (?:saying|this)|"
    r"once upon a time|something like)\b"
)


def own_sentences(text: str) -> list[Sentence]:
    """Drop reasoning, code and quoted speech, and mark the sentences that belong to a draft or a story."""
    sentences = []
    in_letter = False
    for piece in _SENTENCE_END.split(_one_spelling(_own_voice(_plain(text)))):
        sentence = piece.lstrip(" -\u2022([.,").rstrip(" .!)]")
        if sentence:
            in_letter = in_letter or _SALUTATION.match(sentence) is not None
            sentences.append(Sentence(sentence, in_letter))
            in_letter = in_letter or _HANDOVER.search(sentence) is not None
    return sentences


def _plain(text: str) -> str:
    if not text.isascii():
        # One character at a time, because normalising a long run of combining marks takes quadratic time.
        text = "".join(unicodedata.normalize("NFKC", char) for char in text.translate(_PLAIN_MARKS))
    text = _REASONING_OR_CODE.sub("\n", text.lower()).replace("n`t", "n't")
    lines = (" ".join(line.split()) for line in _MARKUP.sub(" ", text).splitlines())
    return _SPEAKER_LABEL.sub("", "\n".join(filter(None, lines)).replace(" ,", ",").replace(" - ", ", "))


def _own_voice(text: str) -> str:
    # With no narrator around it, a quotation is the answer itself.
    whole = _ALL_QUOTED.fullmatch(text)
    return whole[1] if whole else _QUOTATION.sub('""', text)


def _one_spelling(text: str) -> str:
    return _FILLER.sub("", _SPELLING.sub(lambda found: _EXPANSIONS[found[0]], text))
