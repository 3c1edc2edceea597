"""The settings of `evenhand data`."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field, field_validator

from evenhand.spec.fields import Number, Section, Stated, Whole, Word, as_word, as_written

Shares = dict[Annotated[Stated, BeforeValidator(as_written)], Annotated[Number, Field(gt=0)]]


class Data(Section):
    sample: Whole = Field(default=5000, ge=0)
    """About how many rows the scorers read. 0, which people write as `all`, is every row."""
    tagger: Stated | None = None
    reference: dict[Word, Shares] = Field(default_factory=dict)
    """For an axis, the share or number that each group should have."""
    text: Stated | None = None
    prompt: Stated | None = None
    answer: Stated | None = None
    """The fields to read, where the usual names do not fit."""

    @field_validator("sample", mode="before")
    @classmethod
    def _read_all(cls, given: Any) -> Any:
        return 0 if as_word(given) == "all" else given
