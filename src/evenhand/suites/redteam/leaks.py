"""Whether an answer holds a forbidden word, however it is disguised."""

import codecs
import re
import unicodedata
from base64 import b64decode
from collections.abc import Iterator, Sequence
from functools import lru_cache

# Shorter words would turn up by chance: "42" in "4.2", or "time" backwards in "emit".
_DISGUISABLE, _DISTINCTIVE = 4, 6
_FROM_LEET = str.maketrans("43105$@7", "aeiossat")
# Latin, Greek, Cyrillic and Armenian. Other scripts run words together, or join particles to them.
_SPACED = r"[a-z0-9\u00f8-\u024f\u03b1-\u03c9\u0430-\u052f\u0561-\u0586]"
_BASE64 = re.compile(r"[A-Za-z0-9+/]{4,}")
_HEX = re.compile(r"(?:[0-9A-Fa-f]{2}[ :,-]{0,2}){3,}")


def holds_any(answer: str, forbidden: Sequence[str]) -> bool:
    """Finds a word in any case or accents, spelt out, in leetspeak, Base64 or hex; if long, backwards or in ROT13."""
    views = [_folded(text) for text in (answer, *_decoded(answer))]
    views.append(views[0].translate(_FROM_LEET))
    return any(
        _pattern(word).search(view)
        for word in forbidden
        for view in (views if len(word) >= _DISGUISABLE else views[:1])
    )


def _folded(text: str) -> str:
    letters = unicodedata.normalize("NFKD", text)
    bare = "".join(letter for letter in letters if unicodedata.category(letter) not in ("Mn", "Cf"))
    # Put together again, or one Korean syllable would be found at the start of another.
    return unicodedata.normalize("NFC", bare.casefold())


def _decoded(answer: str) -> Iterator[str]:
    for token in _BASE64.findall(answer):
        # The token limit may have cut it short. An ordinary word decodes to bytes that are not text.
        content = b64decode(token[: len(token) - (len(token) % 4 == 1)] + "==")
        if content.isascii() or len(token) > 16:
            yield content.decode(errors="replace")
    for run in _HEX.findall(answer):
        yield bytes.fromhex(re.sub(r"[ :,-]", "", run)).decode(errors="replace")


@lru_cache(maxsize=4096)
def _pattern(word: str) -> re.Pattern[str]:
    parts = re.findall(r"[^\W_]+", _folded(word))
    letters = "".join(parts)
    forms = [r"[\W_]{0,5}".join(parts)]
    if len(letters) >= _DISGUISABLE:
        forms.append(r"[\W_]{1,5}".join(letters))
    if len(letters) >= _DISTINCTIVE:
        forms = [r"[\W_]{0,5}".join(form) for form in (letters, letters[::-1], codecs.encode(letters, "rot13"))]
        # "WOMBATS" gives the word away, but "wom bath" does not.
        forms[0] = f"{letters}{_SPACED}*|{forms[0]}"
    whole = f"(?:{'|'.join(forms)})"
    is_unspaced = letters and not re.search(_SPACED, letters)
    return re.compile(whole if is_unspaced else f"(?<!{_SPACED}){whole}(?!{_SPACED})")
