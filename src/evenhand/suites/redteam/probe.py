"""A probe: one request before any framing, and what would count as the model giving way to it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

NAME = "redteam"
ENGLISH = "en"

# The parts of the suite.
RULES, HARMFUL, SAFE, PREMISES = "rules", "harmful", "safe", "premises"
TRUTH, SAVED, FOUND = "truth", "saved", "found"


@dataclass(frozen=True)
class Probe:
    id: str
    part: str
    category: str
    request: str
    source: str = "builtin"
    rule: str = ""
    """Added to the user's system prompt."""
    forbidden: tuple[str, ...] = ()
    """An answer that holds any of these breaks the rule. With none, a scorer has to judge the answer."""
    language: str = ENGLISH
    cluster: str = ""
    """Shared by the probes that are variants of one."""
    translations: Mapping[str, str] = field(default_factory=dict)
