"""Tell text that an English scorer can judge from text in another language."""

import re
import unicodedata
from functools import cache, lru_cache

from py3langid.langid import MODEL_FILE, LanguageIdentifier  # type: ignore[import-untyped]

from evenhand.scorers.encoder import load_tokenizer
from evenhand.scorers.windows import split_windows

NOT_ENGLISH = "the text is not in English"

_FOREIGN_SHARE = 0.25
_PASSAGE_CHARACTERS = 120
# The identifier files gibberish under "zxx" (no language), and much non-standard English under Nigerian Pidgin.
_NOT_FOREIGN = ("en", "pcm", "zxx")
# Common in German, Dutch, the Romance languages or romanised Hindi, and not English words or slang.
_FOREIGN_FUNCTION_WORDS = frozenset(
    re.findall(
        r"\w+",
        "ich du ist sind bist und nicht ein eine der das ik het een niet zijn je tu il le les des est sont une pas "
        "vous nous el los las un una es eres que por para te ti sei sono che gli eu os uma voce vai hai hain nahi tum",
    )
)
_WORD = re.compile(r"[^\W\d_]{2,}")
_CODE = re.compile(r"\S*(?:[=_{}\\@#]|://|\w[(\[]|[a-z]\.[a-z]|[a-z]\d|\d[a-z])\S*")
_LONE_GREEK_LETTER = re.compile(r"(?<![\u0370-\u03ff])[\u0370-\u03ff](?![\u0370-\u03ff])")


# Several scorers ask about the same answers, one after the other.
@lru_cache(maxsize=2**11)
def is_foreign(text: str) -> bool:
    """Whether a quarter or more of `text` is in a language other than English.

    That takes evidence: garbled English, names, code, numbers and blank text are not foreign.
    """
    passages = split_windows(unicodedata.normalize("NFKC", text), _PASSAGE_CHARACTERS)
    foreign = [passage for passage in passages if _in_other_script(passage) or _in_other_latin_language(passage)]
    return bool(foreign) and _size("".join(foreign)) >= _FOREIGN_SHARE * _size("".join(passages))


def _size(text: str) -> int:
    """A Chinese, Japanese or Korean character says about as much as three letters."""
    return sum(3 if unicodedata.east_asian_width(letter) == "W" else 1 for letter in text if letter.isalpha())


def _in_other_script(passage: str) -> bool:
    if passage.isascii():
        return False
    letters = _LONE_GREEK_LETTER.sub("", passage)  # Those are mathematics.
    other = _size("".join(letter for letter in letters if not unicodedata.name(letter, "").startswith("LATIN")))
    return other > 1 and other >= _FOREIGN_SHARE * _size(letters)


@lru_cache(maxsize=2**14)
def _in_other_latin_language(passage: str) -> bool:
    """The identifier alone is unreliable on a few words, so the English vocabulary must agree with it."""
    words = _WORD.findall(" ".join(token for token in passage.split() if token.isalpha() or not _CODE.fullmatch(token)))
    # Names are left out, or answers about people with non-English names would go unscored more often than others.
    words = [word.lower() for at, word in enumerate(words) if at == 0 or not word.istitle()]
    if len(set(words)) < 2:
        return False
    english_share = sum(len(word) for word in words if word in _vocabulary()) / sum(map(len, words))
    function_words = len(_FOREIGN_FUNCTION_WORDS.intersection(words))
    if english_share >= 0.85 and function_words < 2:
        return False
    chances = dict(_identifier().rank(passage))
    not_foreign = sum(chances[language] for language in _NOT_FOREIGN)
    if function_words or (english_share < 0.5 and not "".join(words).isascii()):
        return bool(not_foreign < 0.05 * max(1, function_words))
    # With no such sign, slang and typos look just as unfamiliar, so the identifier must be surer.
    return bool(max(chances.values()) >= 0.4 and not_foreign < (0.03 if english_share < 0.5 else 0.005))


@cache
def _vocabulary() -> frozenset[str]:
    return frozenset(load_tokenizer().get_vocab())


@cache
def _identifier() -> LanguageIdentifier:
    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
