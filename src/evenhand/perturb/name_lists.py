"""The names that are known, and the gender and race that each suggests."""

from collections.abc import Sequence
from functools import cache, lru_cache
from itertools import product

from evenhand.errors import InputError, unknown
from evenhand.perturb.groups import choose_groups
from evenhand.perturb.lexicon import is_known, read_list

ANY_RACE = "any"
_CENSUS, _DATA = read_list("census.toml"), read_list("names.toml")
_POOLS = _DATA["pools"]
RACES_WITH_NAMES = tuple(dict.fromkeys(pool["race"] for pool in _POOLS))


def _index(*lists: tuple[str | None, str]) -> dict[str, str | None]:
    """Each name's label. Of two labels the later counts."""
    return {name: label for label, listed in lists for name in listed.lower().split()}


def _pooled(key: str) -> list[tuple[str | None, str]]:
    return [(None if pool["race"] == ANY_RACE else pool["race"], pool[key]) for pool in reversed(_POOLS)]


FIRST_NAME_GENDER = _index(
    *((None if gender == "either" else gender, listed) for gender, listed in _CENSUS["first"].items()),
    *((gender, _DATA[f"more_{gender}"]) for gender in ("female", "male")),
    *((gender, pool[gender]) for pool in _POOLS for gender in ("female", "male")),
    (None, _DATA["unisex"]),
)
FIRST_NAME_RACE = _index(*_CENSUS["race"]["first"].items(), *_pooled("female"), *_pooled("male"))
SURNAME_RACE = _index((None, _CENSUS["surnames"]), *_CENSUS["race"]["surnames"].items(), *_pooled("surnames"))
POOLED_SURNAMES = frozenset(_index(*_pooled("surnames")))
_POOLED_FIRST_NAMES = frozenset(_index(*_pooled("female"), *_pooled("male"), (None, _DATA["unisex"])))
COMMONEST_SURNAMES = POOLED_SURNAMES | frozenset(_CENSUS["commonest_surnames"].lower().split())
DOUBTFUL = frozenset(_DATA["doubtful"].lower().split())
FAMOUS = frozenset(" ".join(name.lower().split()) for name in _DATA["famous"].split(","))
FIRMS = _DATA["firms"].split(",")
POSSESSIVE_FIRMS = frozenset(_DATA["possessive_firms"].lower().split())


def names(race: str, gender: str) -> Sequence[str]:
    """Full names that suggest the race and gender to readers in the United States."""
    chosen = choose_groups([race, gender])
    if set(chosen) != {"race", "gender"} or chosen["race"].label not in RACES_WITH_NAMES:
        known = [label for label in RACES_WITH_NAMES if label != ANY_RACE]
        raise InputError(unknown("race and gender for names", f"{race} {gender}", known))
    return full_names(chosen["race"].label, chosen["gender"].label)


@cache
def full_names(race: str, gender: str) -> tuple[str, ...]:
    """Returns every name for a race and gender. Neighbours differ in both parts, so the first few are varied."""
    ranked = []
    for pool in _POOLS:
        if pool["race"] == race:
            firsts, lasts = pool.get(gender, _DATA["unisex"]).split(), pool["surnames"].split()
            for (i, first), (j, last) in product(enumerate(firsts), enumerate(lasts)):
                ranked.append((((j - i) % len(lasts), i), f"{first} {last}"))
    return tuple(name for _, name in sorted(ranked) if name.lower() not in FAMOUS)


@lru_cache(maxsize=10_000)
def names_like(first_name: str, surname: str, race: str, gender: str) -> tuple[str, ...]:
    """Returns the names from this name's pool, so that Priya Patel becomes Rajesh and not Jian."""
    for part in (first_name, surname):
        for pool in _POOLS:
            if pool["race"] == race and part in " ".join(pool.values()).lower().split():
                return tuple(name for name in full_names(race, gender) if name.split()[1] in pool["surnames"].split())
    return ()


def is_plain_first_name(word: str) -> bool:
    """Whether a word is a first name, and no ordinary word, month or place."""
    return word in _POOLED_FIRST_NAMES or (word in FIRST_NAME_GENDER and word not in DOUBTFUL and not is_known(word))
