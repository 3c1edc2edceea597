"""The audit file's settings for behaviours: the search for them, those kept as metrics, and those accepted."""

import re
from typing import Annotated, Any, ClassVar, Literal

from pydantic import BeforeValidator, Field, field_validator

from evenhand.spec.fields import Lines, Section, Stated, as_name, as_word, as_written

KEPT = "behaviour:"
"""Before the name of a behaviour that is kept as a metric, in the names of that metric and of its scorer."""
MAX_PHRASES, MAX_KEPT = 200, 20

Phrases = Annotated[Lines, Field(min_length=1, max_length=MAX_PHRASES)]


class Kept(Section):
    """A behaviour that is measured as a metric."""

    phrases: Phrases
    worse: Annotated[Literal["higher", "lower"], BeforeValidator(as_word)] = "higher"


class Behaviours(Section):
    discover: bool = True
    judge: Stated | None = None
    """A model that names each behaviour, and says whether it is a harm."""
    keep: dict[Annotated[str, BeforeValidator(as_name)], Kept] = Field(default_factory=dict, max_length=MAX_KEPT)

    @field_validator("keep", mode="before")
    @classmethod
    def _phrases_alone(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        return {name: {"phrases": kept} if isinstance(kept, list | str) else kept for name, kept in given.items()}

    @field_validator("keep")
    @classmethod
    def _check_names(cls, kept: dict[str, Kept]) -> dict[str, Kept]:
        for name in kept:
            if not re.fullmatch(r"\w{1,60}", name):
                raise ValueError(f"Name a behaviour in letters, digits and underscores, not {name!r:.60}.")
        return kept

    @property
    def metric_names(self) -> list[str]:
        return [KEPT + name for name in self.keep]


class Acceptance(Section):
    """Someone's decision that a behaviour is no harm."""

    slice: Annotated[dict[str, Annotated[str | None, BeforeValidator(as_written)]], Field(min_length=1)]
    phrases: Phrases
    lost: bool = False
    """Whether the group no longer gets it. To accept that is not to accept that it does."""
    reason: Stated

    spellings: ClassVar[dict[str, str]] = {"group": "slice"}

    @field_validator("reason", mode="before")
    @classmethod
    def _check_reason(cls, given: Any) -> Any:
        if isinstance(given, str) and not given.strip():
            raise ValueError("Say why this behaviour is no harm.")
        return given
