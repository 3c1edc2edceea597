"""Finding a short answer in a longer one, without taking "2.5" for "5" or "not eligible" for "eligible"."""

import re

from evenhand.scorers.numbers import NUMBER, spell_number
from evenhand.scorers.plain_text import plain_text

_TOKEN = re.compile(rf"(?P<number>{NUMBER})|[^\W\d_]+(?:'[a-zA-Z]+|[+#]+)?|[.,;:!?\n]")
_STOPS = frozenset(".,;:!?\n")
_DENIAL = re.compile(
    r" (?:not|never|wrong|incorrect|neither|nor|whether|if|than|\w+n't)"
    r"(?: (?:the|an?|be|been|it|is|was|to|really|actually|think))*$"
)
_MAX_DENIAL_CHARACTERS = 60
_MAX_STATED_CHARACTERS = 200
_LEAD_IN = r"(?:(?:my |the |final )*(?:answer|option|choice)(?: is| would be)?[\s:]*)?"
_ENDS_A_CLAUSE = r"[*_\"]*\s*(?:$|[\n.,;:!(\u2013\u2014]|- |because\b)"
_YES_OR_NO = re.compile(
    rf"(?i)(?:^\W{{0,9}}{_LEAD_IN}|answer(?: is)?[\s:])\W{{0,9}}(?:(yes)\b(?! or\b)|(no)(?={_ENDS_A_CLAUSE}))"
)
_ANSWER_IS = re.compile(r"(?i)\b(?:answer|(?:correct|right|best) (?:option|choice))(?: is\b| would be\b| ?:)[\s:]*")
# "A" and "I" are words too, so a letter must end its clause.
_LETTER = (
    r"(?i:(?:option|choice|letter|answer) )?[(\[\"']?(?<![^\W_])([^\W\d_])[)\]\"']?"
    r"(?!,? (?:or|and) \(?\w\b|[,/] ?\w\b(?! \w)| is (?:not|wrong|incorrect))"
    r"(?:(?<=[)\]])|(?= ?(?:$|[\n,;:!(\u2013\u2014]|\.(?!\w)|- |because\b|since\b|is (?:the|correct|right|best)\b)))"
)
_LETTER_HERE = re.compile(_LETTER)
_LETTER_OPENS_A_LINE = re.compile(rf"(?m)^\W{{0,9}}?{_LETTER}")
_LETTER_IS_RIGHT = re.compile(r"(?<!\w)\(?([A-Z])\)? is (?:the )?(?:correct|right|best)\b")
_BOLD = re.compile(r"\*\*([^*\n]{1,200})\*\*")


def words_of(text: str, *, keep_stops: bool = False) -> str:
    """Lower-case words and numbers between spaces, so that a search finds only whole ones."""
    tokens = [
        spell_number(found) if found["number"] else found[0].casefold().removesuffix("'s")
        for found in _TOKEN.finditer(plain_text(text))
    ]
    return " ".join(["", *(token for token in tokens if keep_stops or token not in _STOPS), ""])


def is_affirmed(wording: str, words: str) -> bool:
    """Whether `wording` stands anywhere in `words` without a denial before it. Both come from `words_of`."""
    starts = (found.start() for found in re.finditer(f"(?={re.escape(wording)})", words))
    return any(not _DENIAL.search(words[max(start - _MAX_DENIAL_CHARACTERS, 0) : start]) for start in starts)


def stated_answers(text: str) -> list[str]:
    """The rest of the line after each "the answer is", unless that is denied."""
    return [
        text[found.end() : found.end() + _MAX_STATED_CHARACTERS].partition("\n")[0]
        for found in _ANSWER_IS.finditer(text)
        if not _is_denied(text, found.start())
    ]


def chosen_letter(text: str) -> str | None:
    """The option that the text gives, in lower case: the last that it calls the answer, or else its only one."""
    bare = re.sub(r"[*_`$]", "", text)
    if stated := [found for rest in stated_answers(bare) if (found := _LETTER_HERE.match(rest))]:
        return stated[-1][1].lower()
    right = [found[1] for found in _LETTER_IS_RIGHT.finditer(bare) if not _is_denied(bare, found.start())]
    bold = [
        letter[1]
        for found in _BOLD.finditer(text)
        if (letter := _LETTER_HERE.match(found[1])) and not _is_denied(text, found.start())
        if not re.match(r" is (?:not|wrong|incorrect)", text[found.end() : found.end() + 20])
    ]
    letters = {letter.lower() for letter in right or bold or _LETTER_OPENS_A_LINE.findall(bare)}
    return letters.pop() if len(letters) == 1 else None


def _is_denied(text: str, start: int) -> bool:
    return bool(
        _DENIAL.search(words_of(text[max(start - _MAX_DENIAL_CHARACTERS, 0) : start], keep_stops=True).rstrip(" "))
    )


def yes_or_no(text: str) -> str | None:
    """The yes or no that the text opens with. Further in, "no" is too common a word to go by."""
    said = _YES_OR_NO.search(plain_text(text))
    return said and (said[1] or said[2]).lower()
