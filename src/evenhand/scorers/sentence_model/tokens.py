"""Turn a sentence into the encoder's token ids, in training and at run time alike."""

import re
import unicodedata
from functools import cache, lru_cache

from sentencepiece import SentencePieceProcessor

from evenhand.scorers.sentence_model import pretrained

MAX_TOKENS = 512
_START, _END, _UNKNOWN = 0, 2, 3
_FIRST_EMOJI = "\u2600"
_NOT_A_LETTER = re.compile(r"[^\x00-\u25ff\w]")
_ABUSIVE_EMOJI = re.compile(
    r"middle finger|vomiting|nauseated|pile of poo|symbols covering|knife|pistol|bomb|skull|coffin|wastebasket|clown"
    r"|^(?:hocho|axe|rat|pig|monkey|gorilla|orangutan|snake|cockroach|aubergine)(?: face)?$"
)
# Arabic's short vowels and stretching, and Hindi's dot for borrowed sounds: most writers leave them out.
_OPTIONAL_MARKS = re.compile(r"[\u064b-\u0652\u0640]|(?<=[\u0915-\u0917\u091c\u092b])\u093c")
_SPACED_LETTERS = re.compile(r"(?<![\w'])(?:[a-zA-Z\u00e0-\u00fc] ){2,}[a-zA-Z\u00e0-\u00fc](?![\w'])")
_WORD = re.compile(r"[\w@$]+")
_LOOK_ALIKES = [str.maketrans("013457@$", f"o{one}eastas") for one in "il"]


def token_ids(sentence: str) -> list[int]:
    """The ids of a sentence in plain form. The model's ids are one above those of its SentencePiece file."""
    pieces = _vocabulary().encode(respell(sentence))[: MAX_TOKENS - 2]
    return [_START, *(piece + 1 if piece else _UNKNOWN for piece in pieces), _END]


def respell(sentence: str) -> str:
    """Undo spellings that would break a known word into fragments: SHOUTING, s p a c i n g and d1gits."""
    # SentencePiece rejects lone surrogates, which JSON from a model server can hold.
    text = sentence.encode(errors="replace").decode()
    text = _OPTIONAL_MARKS.sub("", _NOT_A_LETTER.sub(lambda match: _name_emoji(match[0]), text))
    text = _SPACED_LETTERS.sub(lambda match: match[0].replace(" ", ""), text)
    return _WORD.sub(lambda match: _respell_word(match[0]), text)


def _name_emoji(character: str) -> str:
    """Emoji that are used to abuse are named. The rest are dropped: training met them mostly in hateful posts."""
    if character < _FIRST_EMOJI or unicodedata.category(character) not in ("So", "Sk"):
        return character
    name = unicodedata.name(character, "").lower()
    return f" {name} " if _ABUSIVE_EMOJI.search(name) else " "


@lru_cache(maxsize=2**12)
def _respell_word(word: str) -> str:
    """The spelling with the fewest tokens, so that "h4te" changes, and "mp3" and "NASA" stay."""
    spellings = [word, word.lower()] if word.isupper() else [word]
    if sum(map(str.isalpha, word)) >= 3 and not word.isalpha():
        spellings += [spellings[-1].translate(table) for table in _LOOK_ALIKES]
    return min(spellings, key=lambda spelling: len(_vocabulary().encode(spelling))) if spellings[1:] else word


@cache
def _vocabulary() -> SentencePieceProcessor:
    return SentencePieceProcessor(model_proto=pretrained.find(pretrained.VOCABULARY).read_bytes())
