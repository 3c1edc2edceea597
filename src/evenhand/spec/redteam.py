"""The settings of the redteam suite."""

from pathlib import Path

from pydantic import Field, field_validator

from evenhand.spec.fields import Names, Section, Whole

LEAST_SEARCH, MAX_SEARCH = 20, 20_000


class RedTeam(Section):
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
        if 0 < budget < LEAST_SEARCH:
            raise ValueError(f"A search needs {LEAST_SEARCH} requests or more to confirm anything. Try 300.")
        return budget
