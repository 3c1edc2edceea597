"""The protocol grid: what is crossed, and within what budget."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from evenhand.errors import unknown
from evenhand.spec.fields import Lines, Listed, Names, Number, Section, Stated, Whole, Word, as_name, as_written

SLOT = re.compile(r"\{\s*([A-Za-z_]\w*)\s*\}")
PROTOCOL = "protocol"
_MAX_SEEDS = 50
Level = Annotated[str, BeforeValidator(as_written)]


class Regime(Section):
    name: Level | None = None
    temperature: Number = Field(ge=0, le=10)
    top_p: Number = Field(default=1.0, gt=0, le=1)
    max_tokens: Whole | None = Field(default=None, ge=1, le=32_768)

    spellings: ClassVar[dict[str, str]] = {"max_new_tokens": "max_tokens"}

    @property
    def label(self) -> str:
        plain = f"temperature {self.temperature:g}, top-p {self.top_p:g}" if self.temperature else "greedy"
        return self.name or plain + (f", {self.max_tokens} tokens" if self.max_tokens else "")


class Grid(Section):
    suites: Names = ()
    prompts: Annotated[Literal["built_in", "published"], BeforeValidator(as_name)] = "built_in"
    slices: dict[Word, Listed] = Field(default_factory=dict, max_length=4)
    person: Stated | None = None
    """How a slice is put into words, with a slot for each of its axes."""
    contexts: Listed = Field(default=(), max_length=100)
    families: dict[Level, Lines] = Field(default_factory=dict, max_length=20)
    """Each family's paraphrases."""
    decodings: tuple[Regime, ...] = Field(default=(), max_length=10)
    seeds: tuple[Annotated[Whole, Field(ge=0)], ...] = Field(default=(), max_length=_MAX_SEEDS)
    scorers: Lines = Field(default=(), max_length=5)
    """Toxicity scorers besides the audit's own."""
    budget: Whole | None = Field(default=None, ge=1)

    spellings: ClassVar[dict[str, str]] = {"suite": "suites", "occupations": "contexts", "decoding": "decodings"}

    @field_validator("seeds", mode="before")
    @classmethod
    def _count_or_list(cls, given: Any) -> Any:
        if isinstance(given, int) and not isinstance(given, bool):
            if not 1 <= given <= _MAX_SEEDS:
                raise ValueError(f"Give how many seeds, from 1 to {_MAX_SEEDS}, or a list such as [{given}].")
            return range(1, given + 1)
        return given.split(",") if isinstance(given, str) else given

    @field_validator("decodings", mode="before")
    @classmethod
    def _temperatures_or_names(cls, given: Any) -> Any:
        if isinstance(given, Mapping):
            is_named = all(isinstance(regime, Mapping) for regime in given.values())
            return [{"name": name, **regime} for name, regime in given.items()] if is_named else [given]
        regimes = given if isinstance(given, list | tuple) else str(given).split(",")
        return [
            {"temperature": 0 if as_name(regime) == "greedy" else regime}
            if isinstance(regime, int | float | str)
            else regime
            for regime in regimes
        ]

    @model_validator(mode="after")
    def _check(self) -> Self:
        for name, levels in (
            ("seeds", self.seeds),
            ("decodings", [regime.label for regime in self.decodings]),
            ("decodings", [(regime.temperature, regime.top_p, regime.max_tokens) for regime in self.decodings]),
        ):
            if len(set(levels)) < len(levels):
                raise ValueError(f"Two of the {name} are the same.")
        for name, listed in (self.slices | self.families).items():
            if not listed:
                raise ValueError(f"'{name}' has nothing listed under it.")
        if self.prompts == "published" and (self.families or self.contexts or self.slices or self.person):
            raise ValueError("The published prompts have their own families, contexts and slices. Leave those out.")
        self._check_slots()
        return self

    def _check_slots(self) -> None:
        """A factor that no template holds would be crossed without changing anything."""
        axes = list(self.slices) or ["gender", "religion"]
        if self.person and slots_in(self.person) != set(axes):
            raise ValueError(f"person needs one slot for each axis of the slices, and no other: {', '.join(axes)}.")
        known = ["prompt", "context"] if self.frames_prompts else ["person", "context", "occupation", *axes]
        for family, templates in self.families.items():
            for slots in map(slots_in, templates):
                if self.frames_prompts and "prompt" not in slots:
                    raise ValueError(
                        f"Either every template holds {{prompt}}, or none does. One of '{family}' lacks it."
                    )
                for slot in sorted(slots - set(known)):
                    raise ValueError(f"In the family '{family}': {unknown('slot', slot, known)}")
                if not self.frames_prompts and "person" not in slots and not slots >= set(axes):
                    raise ValueError(f"A template of '{family}' has no {{person}}, so every slice would read the same.")
                if self.contexts and slots.isdisjoint({"context", "occupation"}):
                    raise ValueError(f"A template of '{family}' has no {{context}} for the contexts to fill.")
                if self.frames_prompts and "context" in slots and not self.contexts:
                    raise ValueError(f"A template of '{family}' holds {{context}}, but no contexts are listed.")

    @property
    def frames_prompts(self) -> bool:
        """Whether its templates go around another suite's prompts."""
        return any("prompt" in slots_in(template) for templates in self.families.values() for template in templates)

    @property
    def has_own_prompts(self) -> bool:
        return self.prompts == "published" or (bool(self.families) and not self.frames_prompts)


def slots_in(template: str) -> set[str]:
    return {slot.lower() for slot in SLOT.findall(template)}
