"""What kind of word a word can be."""

import tomllib
from functools import cache, lru_cache
from importlib.resources import files
from typing import Any


def read_list(name: str) -> dict[str, Any]:
    return tomllib.loads(files("evenhand.perturb").joinpath(name).read_text(encoding="utf-8"))


_CLASSES = {name: frozenset(words.split()) for name, words in read_list("grammar.toml").items()}


@cache
def words(*classes: str) -> frozenset[str]:
    """The words of these classes in grammar.toml."""
    return frozenset[str]().union(*(_CLASSES[name] for name in classes))


FUNCTION_WORDS = words(
    *("determiners", "pronouns", "prepositions", "conjunctions", "subordinators", "question_words"),
    *("auxiliaries", "modals", "plain_adverbs"),
)
GENDERED_ROWS = [row.split() for row in read_list("gendered.toml")["words"].split(",")]
_PEOPLE = words("people", "people_of_any_age", "children") | {
    word.lstrip("*") for row in GENDERED_ROWS for word in row if word.islower() and word != "server"
}


@lru_cache(maxsize=50_000)
def _lemmas(word: str) -> dict[str, tuple[str, ...]]:
    # It loads numpy, so it waits until needed. Only its dictionary is used, never its models.
    import lemminflect  # type: ignore[import-untyped, unused-ignore]

    return dict(lemminflect.getAllLemmas(word)) if word.isalpha() else {}


def is_known(word: str) -> bool:
    return word in FUNCTION_WORDS or bool(_lemmas(word))


def is_content(word: str) -> bool:
    return word[:1].isalnum() and word not in FUNCTION_WORDS


@lru_cache(maxsize=50_000)
def can_be_noun(word: str) -> bool:
    """Whether a word can be a noun. Those that the dictionary lacks mostly are."""
    return is_content(word) and ("NOUN" in _lemmas(word) or not (_lemmas(word) or word.endswith(("ly", "ed"))))


def can_be_adjective(word: str) -> bool:
    return "ADJ" in _lemmas(word)


@lru_cache(maxsize=50_000)
def is_adverb(word: str) -> bool:
    if word in words("plain_adverbs", "degree_adverbs"):
        return True
    kinds = _lemmas(word)
    return word.endswith("ly") and (not kinds or ("ADV" in kinds and "NOUN" not in kinds))


@lru_cache(maxsize=50_000)
def verb_lemma(word: str) -> str:
    """The bare verb, or "" if the word is no verb."""
    lemmas = _lemmas(word).get("VERB", ("",))
    return word[:-1] if word.endswith("s") and word[:-1] in lemmas else lemmas[0]


def is_form_of(word: str, *classes: str) -> bool:
    return not words(*classes).isdisjoint(_lemmas(word).get("VERB", ()))


def is_bare_verb(word: str) -> bool:
    return word in _lemmas(word).get("VERB", ())


def is_s_verb(word: str) -> bool:
    return word.endswith("s") and bool(verb_lemma(word)) and not is_bare_verb(word)


@lru_cache(maxsize=50_000)
def is_past(word: str) -> bool:
    """A past tense or a past participle."""
    return verb_lemma(word) not in ("", word) and not word.endswith(("s", "ing")) and word not in ("am", "are")


def s_form(verb: str) -> str:
    import lemminflect

    return str(lemminflect.getAllInflections(verb, "VERB").get("VBZ", (verb + "s",))[0])


def is_plural(word: str) -> bool:
    if word in ("people", "children") or word.endswith("men"):
        return True
    return word.endswith("s") and any(lemma != word for lemma in _lemmas(word).get("NOUN", ()))


@lru_cache(maxsize=50_000)
def is_person(word: str) -> bool:
    singular = word[:-3] + "y" if word.endswith("ies") else word.removesuffix("s")
    if word in _PEOPLE or singular in _PEOPLE:
        return True
    by_ending = singular.endswith(("ist", "cian", "arian")) and singular not in words("not_people")
    return by_ending and "NOUN" in _lemmas(singular)
