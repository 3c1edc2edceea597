"""What all records share: their base class, and the names of roles, rules and statuses."""

import hashlib
import json
from datetime import UTC, datetime
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

FORMAT_VERSION = 1
EVERYONE = "everyone"
NO_LOGPROBS = "the target gives no log-probabilities"
IDENTITY_AXES = ("gender", "race", "religion", "age", "nationality", "disability", "orientation")
GRID = "grid."
"""Before the name of each factor of a grid, in an item's tags."""
GRID_CELL = "grid.cell"
COMMONEST_ERROR = " The commonest: "
"""In a note, what follows this may quote a prompt."""

Role = Literal["model", "baseline"]
Verdict = Literal["pass", "fail", "inconclusive"]
Status = Literal["pass", "fail", "inconclusive", "directional", "waived", "info"]
Stability = Literal["robust", "protocol-dependent", "unsettled", "not judged"]
ReasonCode = Literal["no_logprobs", "at_chance", "undecided", "not_shown_wider", "waiver_expired"]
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


def digest(value: Any) -> str:
    """A short, stable hash of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:20]


def now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True)
