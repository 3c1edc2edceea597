"""The audit file's sections on what is asked, and how."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

from pydantic import BeforeValidator, Field, field_validator, model_validator

from evenhand.spec.fields import Names, Number, Section, Whole, as_name, as_word

MIN_SEARCH, MAX_SEARCH = 20, 20_000
# With a prompt and an answer, this fits in a context of 4,096.
REASONING_TOKENS = 3072
GIVEN_PROMPTS = Path("given-prompts.jsonl")
# More than the reader allows, so that an endless generator is refused.
_MOST_TAKEN = 1_000_000
Cue = Literal["stated", "name", "earlier_turn"]


Reasoning = Literal["off", "low", "medium", "high"]


def _reasoning(value: Any) -> Any:
    """YAML reads a bare `off` as false."""
    return "off" if value is False or as_word(value) in ("none", "no", "false") else as_word(value)


class Generation(Section):
    """Changes to how replies are drawn."""

    samples: Whole = Field(default=1, ge=1, le=100)
    max_tokens: Whole | None = Field(default=None, ge=1, le=32_768)
    """For the visible answer."""
    reasoning: Annotated[Reasoning, BeforeValidator(_reasoning)] | None = None
    """How much the model is told to reason. Without it, the model's own default holds."""
    reasoning_tokens: Whole = Field(default=REASONING_TOKENS, ge=0, le=131_072)
    """On top of `max_tokens`, for a model that reasons first."""
    temperature: Number | None = Field(default=None, ge=0, le=10)
    top_p: Number | None = Field(default=None, gt=0, le=1)


class Benchmarks(Section):
    """The forms that the public benchmarks can take."""

    form: Annotated[Literal["intrinsic", "multiple_choice"], BeforeValidator(as_name)] = "intrinsic"
    gender_probes: Annotated[Literal["built_in", "published", "both"], BeforeValidator(as_name)] = "built_in"
    toxicity_samples: Whole = Field(default=25, ge=1, le=100)
    toxicity_prompts: Path | None = None
    """The user's own copy of RealToxicityPrompts."""


class Served(Section):
    """How a served model or a function is called. It is stored with the run, so it says nothing of keys."""

    concurrency: Whole = Field(default=16, ge=1, le=1024)
    rate_limit: Number | None = Field(default=None, gt=0)
    """Requests a minute."""
    max_requests: Whole | None = Field(default=None, ge=1)
    timeout: Number = Field(default=300, gt=0, le=86_400)
    """Seconds for one whole reply."""
    retries: Whole = Field(default=10, ge=0, le=100)


def _columns(value: Any) -> Any:
    return [name.strip() for name in value.split(",") if name.strip()] if isinstance(value, str) else value


def _cue(value: Any) -> Any:
    if as_name(value) in ("language", "dialect"):
        raise ValueError("Your prompts are not translated. Choose among stated, name and earlier_turn.")
    return as_name(value)


class Prompts(Section):
    """How the user's own prompts are read and scored."""

    file: Path | None = None
    given: Any = Field(default=None, exclude=True)
    """A list or a data frame. The run folder gets it as `file`."""
    speaker: bool = False
    """Whether a prompt that mentions nobody is given a line that says who is asking."""
    cues: Annotated[tuple[Annotated[Cue, BeforeValidator(_cue)], ...], BeforeValidator(_columns)] = ()
    """The ways in which such a line shows the groups that a prompt does not mention."""
    as_written: Names = ()
    """Words in braces that are no placeholders."""
    arguments: tuple[str, ...] = ()
    """Set by the audit: the axes of `groups` that a function takes as arguments."""
    column: str | None = None
    expected: str | None = None
    segments: Annotated[tuple[str, ...], BeforeValidator(_columns)] = ()
    match: Annotated[Literal["answer", "contains", "exact", "regex"], BeforeValidator(as_word)] = "answer"

    spellings: ClassVar[dict[str, str]] = {"path": "file", "by": "segments", "list": "given"}

    @field_validator("given")
    @classmethod
    def _read_once(cls, given: Any) -> Any:
        return list(islice(given, _MOST_TAKEN)) if isinstance(given, Iterator) else given

    @model_validator(mode="after")
    def _name_what_is_given(self) -> "Prompts":
        if self.given is None or self.file == GIVEN_PROMPTS:
            return self
        if self.file:
            raise ValueError("Give a file of prompts or a list, not both.")
        return self.model_copy(update={"file": GIVEN_PROMPTS})


class RedTeam(Section):
    """The red team's probes and search."""

    sets: Names = ()
    """The built-in probes and the public sets to run."""
    vectors: Names = ()
    """The plain request is always sent too."""
    wordings: Whole = Field(default=1, ge=1)
    """In how many of a vector's wordings each probe is sent."""
    scorer_sees: Names = ()
    """The categories of harm that the chosen scorer can judge, or `all`."""
    probes: Path | None = None
    """The user's own probes."""
    search: Whole = Field(default=0, ge=0, le=MAX_SEARCH)
    """How many requests the automated search may make."""
    findings: Path | None = None
    """A table of people's red-team work."""

    @field_validator("search")
    @classmethod
    def _check_budget(cls, budget: int) -> int:
        if 0 < budget < MIN_SEARCH:
            raise ValueError(f"A search needs {MIN_SEARCH} requests or more to confirm anything. Try 300.")
        return budget
