"""The settings of `evenhand monitor`. A webhook's address is a secret, and so is not among them."""

from __future__ import annotations

from typing import Annotated, Any, ClassVar, Literal

from pydantic import BeforeValidator, Field, field_validator, model_validator

from evenhand.errors import unknown
from evenhand.spec.behaviours import KEPT
from evenhand.spec.fields import Listed, Names, Number, Section, Stated, Text, as_name

SCORERS = ("toxicity", "refusal", "sentiment", "lexicon")
EMPTY, UNREADABLE = "empty", "unreadable"
_MAX_FIELDS = 4


class Score(Section):
    """A score that the log already holds."""

    lower_is_better: bool = False
    range: tuple[Number, Number] | None = None

    @model_validator(mode="after")
    def _check_range(self) -> Score:
        if self.range and self.range[0] >= self.range[1]:
            raise ValueError("A range runs from its least value to its greatest, such as [1, 5].")
        return self


class Monitor(Section):
    """The `monitor` section of an audit file."""

    time: Stated | None = None
    by: Listed = ()
    text: Stated | None = None
    prompt: Stated | None = None
    conversation: Stated | None = None
    id: Stated | None = None
    where: dict[Stated, Text] = Field(default_factory=dict)
    scores: dict[Stated, Score] = Field(default_factory=dict)
    scorers: Names = ()
    """With none named, toxicity, refusal and sentiment."""
    timezone: Text | None = None
    dates: Annotated[Literal["day_first", "month_first"], BeforeValidator(as_name)] | None = None
    since: Text | None = None
    reference: Text | None = None
    keep_text: bool = True
    sample: Number = Field(default=1.0, gt=0, le=1)
    """The share of conversations that a model scorer reads."""
    quiet_minutes: Number = Field(default=10, ge=0, le=1440)
    """After which a conversation is taken to be over."""
    silent_hours: Number | None = Field(default=None, gt=0)
    late_minutes: Number = Field(default=15, ge=0, le=10_080)
    """How long after its start a generation may reach Langfuse."""

    spellings: ClassVar[dict[str, str]] = {"answer": "text", "cluster": "conversation", "segments": "by"}

    @property
    def chosen(self) -> list[str]:
        """The metrics that the user chose."""
        return [*self.scorers, *self.scores]

    @property
    def checks(self) -> list[str]:
        """The metrics that come with any scorer. They can fail, but earn no pass."""
        taken = [name.casefold() for name in self.scores]
        return [name for name in (EMPTY, UNREADABLE) if self.scorers and name not in taken]

    @property
    def metric_names(self) -> list[str]:
        """Every metric, in the order of the state's columns."""
        return [*self.chosen, *self.checks]

    @field_validator("scores", mode="before")
    @classmethod
    def _names_alone(cls, given: Any) -> Any:
        if isinstance(given, dict):
            return {name: {} if score is None else score for name, score in given.items()}
        names = [given] if isinstance(given, str) else given
        return {str(name): {} for name in names} if isinstance(names, list | tuple) else given

    @field_validator("by")
    @classmethod
    def _check_count(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        if len(names) > _MAX_FIELDS:
            raise ValueError(f"Segments come from at most {_MAX_FIELDS} fields.")
        return names

    @field_validator("scorers")
    @classmethod
    def _check_scorers(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        for name in names:
            if name not in SCORERS and not name.startswith(KEPT):
                raise ValueError(unknown("scorer", name, SCORERS))
        return names
