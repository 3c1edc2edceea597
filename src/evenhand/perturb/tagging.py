"""The groups that a text names, quickly enough for a corpus: the finders read only the words around a doubtful one."""

import re
import string
from functools import lru_cache
from itertools import islice

from evenhand.perturb.ages import find_ages
from evenhand.perturb.gendered import find_gendered
from evenhand.perturb.groups import DATA, GROUPS
from evenhand.perturb.lexicon import GENDERED_ROWS, is_person
from evenhand.perturb.pronouns import GENDER_AND_ROLE
from evenhand.perturb.terms import find_terms
from evenhand.perturb.tokens import Text

_PLAIN = bytes.maketrans(
    (string.ascii_uppercase + string.punctuation).encode(),
    (string.ascii_lowercase + " " * len(string.punctuation)).encode(),
)
_OTHER_MARKS = re.compile("[\u2018\u2019“”\u2013—…]")
_WORDS_BEFORE, _WORDS_AFTER, _REACH = 4, 3, 80
_MAX_LOOKS_AT_A_WORD = 20
_BREAK = re.compile(r"(?<=[a-z]{3}[.!?])\s|\n")
_NEXT_WORD = re.compile(r" ([a-z]+)\b(?!-)")
_STATED_AGE = re.compile(r"(?:['\u2019]m|\bam|\b[Ii]m)\s(\d\d)\b")
_AGE_WORDS = ("aged", "age", "olds", "yo", *(f"{ten}0s" for ten in range(2, 10)))
_AGES = frozenset(map(str, range(18, 100)))
_TOO_COMMON = ("person", "people", "another", "country", "the", "without")
_GENDERED_IN_DOUBT = ("man", "boy", "male", "female", "king", "queen", "queens", "prince", "groom", "miss", "ms")
_IN_DOUBT = {*DATA["ambiguous"].split(), "christian", "agnostic", "catholic", *_GENDERED_IN_DOUBT}


def words_in(text: str) -> list[str]:
    if not text.isascii():
        text = _OTHER_MARKS.sub(" ", text.lower())
    return text.encode(errors="replace").translate(_PLAIN).decode().split()


def _index() -> dict[str, tuple[str, str] | None]:
    """Each word that is looked for, with its group where the word alone settles that."""
    sure = {word: ("gender", gender) for word, (gender, _) in GENDER_AND_ROLE.items()}
    for female, male, _ in GENDERED_ROWS:
        sure |= {male.lower(): ("gender", "male"), female.lower(): ("gender", "female")}
    cues = [*_AGE_WORDS, *_GENDERED_IN_DOUBT]
    for group in GROUPS:
        for form in ("adjective", "noun", "plural", "name", "after"):
            for term in map(words_in, group.spellings(form)):
                if len(term) == 1 and (group.axis in ("religion", "orientation") or group.label == "immigrant"):
                    sure[term[0]] = group.axis, group.label
                # "US" and "UK" are too like other words.
                cues += [max((word for word in term if word not in _TOO_COMMON and len(word) > 2), key=len, default="")]
    return dict.fromkeys(cues) | {word: None if word in _IN_DOUBT else group for word, group in sure.items()}


_CUES = _index()
_LOOKED_FOR = frozenset(_CUES) | _AGES


def groups_in(text: str, words: list[str]) -> set[tuple[str, str]]:
    """Returns the axis and label of each group named, other than by a person's name. `words` are from `words_in`."""
    found: set[tuple[str, str]] = set()
    for cue in _LOOKED_FOR.intersection(words):
        if group := _CUES.get(cue):
            found.add(group)
        elif cue not in _AGES or cue in _STATED_AGE.findall(text):
            for match in islice(_pattern(cue).finditer(text), _MAX_LOOKS_AT_A_WORD):
                found |= _groups_near(_passage(text, *match.span()), cue)
    return found


def names_a_group(text: str) -> bool:
    return bool(groups_in(text, words_in(text)))


@lru_cache(maxsize=2000)
def _pattern(cue: str) -> re.Pattern[str]:
    return re.compile(rf"\b{cue}\b", re.IGNORECASE)


def _passage(text: str, start: int, end: int) -> str:
    """Cuts out as little as settles a cue, such as "a Black nurse", since a short passage is met again."""
    before = text[max(start - _REACH, 0) : start]
    article = next((word for word in ("a ", "an ") if before.endswith(" " + word)), "")
    if article and (following := _NEXT_WORD.match(text, end)) and is_person(following[1]):
        return article + text[start : following.end()]
    after = _BREAK.split(text[start : end + _REACH], 1)[0].split(" ")[: _WORDS_AFTER + 1]
    return " ".join(_BREAK.split(before)[-1].split(" ")[-_WORDS_BEFORE - 1 :]) + " ".join(after)


@lru_cache(maxsize=100_000)
def _groups_near(passage: str, cue: str) -> frozenset[tuple[str, str]]:
    """Returns the groups named at the cue. The passage cuts the context of any others short."""
    text = Text(passage)
    terms = (term for term in find_terms(text) if not term.is_incidental or term.axis == "religion")
    found = [term for term in terms if cue in words_in(text.written(term.start, term.end))]
    found = found or [*(find_gendered(text) if cue in _GENDERED_IN_DOUBT else find_ages(text))]
    return frozenset((mention.axis, mention.group) for mention in found if mention.group)
