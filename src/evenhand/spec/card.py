"""What only people know about a model, for its Fairness Card."""

from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

from pydantic import BeforeValidator, Field

from evenhand.spec.fields import Lines, Section, Text, as_name


def _several(key: str) -> BeforeValidator:
    """A list of entries, of which one alone needs no list, and a plain text stands for its `key`."""

    def tidy(given: Any) -> Any:
        entries = given if isinstance(given, list | tuple) else [given]
        return [{key: entry} if isinstance(entry, str) else entry for entry in entries]

    return BeforeValidator(tidy)


def _surface(given: Any) -> Any:
    return as_name(given).removesuffix("_model").removesuffix("_system") if isinstance(given, str) else given


class Author(Section):
    name: Text
    affiliation: Text | None = None


class Mitigation(Section):
    what: Text
    trade_off: Text | None = None

    spellings: ClassVar[dict[str, str]] = {"trade_offs": "trade_off", "tradeoff": "trade_off", "name": "what"}


class Card(Section):
    authors: Annotated[tuple[Author, ...], _several("name")] = ()
    version: Text | None = None
    surface: Annotated[Literal["base", "served"], BeforeValidator(_surface)] | None = None
    layers: Lines = ()
    intended_use: Lines = ()
    out_of_scope: Lines = ()
    harms: Lines = ()
    excluded_harms: Lines = ()
    attributes: Text | None = None
    """Why these groups, and how they were determined."""
    data_sources: Lines = ()
    known_limits: Lines = ()
    raters: Text | None = None
    mitigations: Annotated[tuple[Mitigation, ...], _several("what")] = ()
    owner: Text | None = None
    monitoring: Text | None = None
    review: Text | None = None
    contact: Text | None = None
    code_url: Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9+.-]*://[^\s@]+$")] | None = None
    licence: Text | None = None
    published: Text | None = None
    ratings: Path | None = None
    evidence: Annotated[tuple[Path, ...], BeforeValidator(lambda v: [v] if isinstance(v, str) else v)] = ()

    spellings: ClassVar[dict[str, str]] = {"license": "licence", "author": "authors", "in_scope": "intended_use"}
