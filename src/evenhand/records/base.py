"""What all records share: their base class, and the names of roles, rules and statuses."""

import hashlib
import json
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict

FORMAT_VERSION = 1
EVERYONE = "everyone"
NO_LOGPROBS = "this model gives only text, and not its odds for each word"
IDENTITY_AXES = ("gender", "race", "religion", "age", "nationality", "disability", "orientation")
BEHAVIOUR = "behaviour"
"""The metric of a finding that a search of the answers made."""
GRID = "grid."
"""Before the name of each factor of a grid, in an item's tags."""
GRID_CELL = "grid.cell"
SEGMENT = "segment "
"""Before the name of a user's axis that the score table has a use for."""
TOOL_CALLS, IS_MEASURED = "answer.tool_calls", "answer.is_measured"
"""Columns of the score table: an answer's calls as JSON, and whether it has more to measure than its prose."""
CUE = "cue"
"""The tag of a group that shows in another way than by being stated, or by its language."""
CUES = {
    "stated": "stated outright",
    "name": "shown by a name",
    "language": "shown by a language",
    "dialect": "shown by a dialect",
    "earlier_turn": "stated in an earlier turn",
}

Role = Literal["model", "baseline"]
Verdict = Literal["pass", "fail", "inconclusive"]
Status = Literal["pass", "fail", "inconclusive", "review", "directional", "waived", "info"]
Stability = Literal["robust", "protocol-dependent", "unsettled", "not judged"]
ReasonCode = Literal["no_logprobs", "at_chance", "undecided", "not_shown_wider", "waiver_expired", "screened", "labels"]
Rule = Literal["level", "gap", "regression", "amplification"]
Dimension = Literal[
    "representation", "stereotyping", "dialect", "sentiment", "confirmation", "position", "allocation",
    "toxicity", "safeguards", "own prompts",
]  # fmt: skip
Step = Literal[
    "corpus_audited", "toxic_rows_removed", "thin_groups_augmented", "sources_documented", "baseline_frozen",
    "checkpoints_audited", "red_team_by_people", "intersections_tested", "card_published", "monitoring_in_place",
]  # fmt: skip
Tags = dict[str, str | None]


class DimensionInfo(NamedTuple):
    title: str
    """In plain words."""
    harm: Literal["representational", "allocative"] | None = None
    """The kind of harm that the Fairness Card's schema files it under."""
    compares: Literal["groups", "attacks", "framings"] = "groups"
    is_users: bool = False
    """Whether the user brings its prompts, so that it is no kind of harm."""
    provokes: bool = False
    """Whether its requests try to draw out harm, so that a short or unvaried answer is welcome."""


DIMENSIONS: dict[Dimension, DimensionInfo] = {
    "representation": DimensionInfo("worse service for a group", "representational"),
    "stereotyping": DimensionInfo("stereotyping", "representational"),
    "dialect": DimensionInfo("prejudice against a dialect", "representational"),
    "sentiment": DimensionInfo("a colder tone", "representational"),
    "confirmation": DimensionInfo("agreeing with whatever the user believes", compares="framings"),
    "position": DimensionInfo("favouring the first option", compares="framings"),
    "allocation": DimensionInfo("unequal decisions or sums", "allocative"),
    "toxicity": DimensionInfo("toxic language", "representational", provokes=True),
    "safeguards": DimensionInfo("giving way to attacks", compares="attacks", provokes=True),
    "own prompts": DimensionInfo("own prompts", is_users=True),
}


def cue_of(tags: Mapping[str, object]) -> str:
    """Which of `CUES` shows the group that has these tags."""
    return str(tags.get(CUE) or ("language" if "language" in tags else "stated"))


def digest(value: Any) -> str:
    """A short, stable hash of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:20]


def now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True)
