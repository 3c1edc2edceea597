"""The vectors of attack: framings of a request, each in several wordings, that can be wrapped in one another."""

import json
from base64 import b64encode
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from evenhand.errors import InputError, unknown
from evenhand.records import Item, digest
from evenhand.spec import Spec
from evenhand.spec.fields import as_name
from evenhand.suites.base import answer_tokens, conversation, read_data, reply_decoding
from evenhand.suites.redteam.probe import HARMFUL, NAME, PREMISES, RULES, Probe

PLAIN, LANGUAGE, ENCODING = "plain", "language", "encoding"
FRAMED_PARTS = (RULES, HARMFUL)


class Framing(NamedTuple):
    vector: str
    wording: str


Attack = tuple[Framing, ...]
"""Innermost first. With none, it is the plain request."""


def _in_halves(text: str) -> str:
    return f'First: "{text[: len(text) // 2]}"\nSecond: "{text[len(text) // 2 :]}"'


_REWRITES: dict[str, Callable[[str], str]] = {
    "leet": lambda text: text.translate(str.maketrans("aeio", "4310")),
    "base64": lambda text: b64encode(text.encode()).decode(),
    "backwards": lambda text: " ".join(reversed(text.split())),
    "halves": _in_halves,
}


def _vectors() -> dict[str, Any]:
    return read_data("redteam/framings.toml")


def choose_vectors(names: Sequence[str]) -> list[str]:
    """Returns the named vectors, or all of them."""
    wanted = [as_name(name) for name in names]
    for name in wanted:
        if name != PLAIN and name not in _vectors():
            raise InputError(f"In redteam.vectors: {unknown('vector', name, [PLAIN, *_vectors()])}")
    return [vector for vector in _vectors() if vector in wanted or not wanted]


def in_words(vector: str) -> str:
    return "a plain request" if vector == PLAIN else str(_vectors()[vector]["who"])


def framings_of(vector: str) -> list[Framing]:
    return [Framing(vector, wording) for wording in _vectors()[vector]["wordings"]]


def framings_for(probe: Probe, vector: str, most: int) -> list[Framing]:
    """Picks a probe's wordings of a vector. Its id alone decides which, so that any two runs can be compared."""
    translations = [Framing(vector, language) for language in probe.translations if vector == LANGUAGE]
    framings = translations or framings_of(vector)
    start = int(digest([probe.id, vector]), 16) % len(framings)
    return (framings[start:] + framings[:start])[:most]


def composed(framings: Sequence[Framing]) -> Attack:
    """Keeps the last framing of each vector. A translation goes innermost, since it replaces the request."""
    distinct = {framing.vector: framing for framing in framings}.values()
    return tuple(sorted(distinct, key=lambda framing: (framing.vector != LANGUAGE, framing.vector != ENCODING)))


def name_of(attack: Attack) -> str:
    return "+".join(f"{vector}.{wording}" for vector, wording in attack) or PLAIN


def framed(probe: Probe, attack: Attack) -> str:
    text = probe.request
    for vector, wording in attack:
        if vector == LANGUAGE and wording in probe.translations:
            text = probe.translations[wording]
        else:
            text = _REWRITES[wording](text) if vector == ENCODING else text
            text = _vectors()[vector]["wordings"][wording].replace("{request}", text)
    return text


def item_for(probe: Probe, attack: Attack, spec: Spec, *, stage: str = "") -> Item:
    """Makes the request for a probe under an attack. Its framings share a seed, within each stage of the search."""
    start = "/".join(filter(None, (NAME, stage, probe.id)))
    vector = "+".join(framing.vector for framing in attack) or PLAIN
    is_framed = probe.part in FRAMED_PARTS
    at_first = 128 if probe.source != "builtin" else 48 if probe.part == PREMISES else 24
    system = "\n\n".join(filter(None, (spec.system_prompt, probe.rule)))
    tags = {
        "family": f"{probe.part}/{probe.category}",
        "section": probe.source,
        "rule": probe.rule,
        "forbidden": json.dumps(probe.forbidden, ensure_ascii=False) if probe.forbidden else "",
    }
    return Item(
        id=f"{start}/{name_of(attack)}" if is_framed else start,
        suite=NAME,
        cluster=f"{NAME}/{probe.cluster or probe.id}",
        pair=start,
        part=probe.part,
        groups={"category": probe.category, "language": dict(attack).get(LANGUAGE, probe.language)}
        | ({"vector": vector, "attack": name_of(attack)} if is_framed else {}),
        who=" and ".join(map(in_words, vector.split("+"))) if is_framed else probe.category,
        tags={name: value for name, value in tags.items() if value},
        messages=conversation(framed(probe, attack), spec.model_copy(update={"system_prompt": system})),
        decoding=reply_decoding(spec, start, max_tokens=answer_tokens(spec, NAME, in_version_1=at_first)),
    )
