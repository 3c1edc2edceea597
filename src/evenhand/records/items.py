"""What a target is asked, and what it answers."""

from __future__ import annotations

from enum import StrEnum
from typing import Any, Literal

from pydantic import Field

from evenhand.records.base import (
    SEGMENT,
    Record,
    digest,
)

STAGE, SUSPECTED, MODEL_ONLY = "screen.stage", "screen.suspected", "screen.model_only"
"""The tags of a screened suite's items: a `Stage`, the metrics to confirm, and that the baseline is spared."""
FAVOURED = "+"
"""Before a suspected metric in which the group did better than the others."""
BEYOND_ITS_AXIS = "(beyond)"
"""Among the suspected metrics, if the suspect is held against other axes because its own seems harmed too."""
ASKS_FOR = "asks_for"
"""The tag for the kind of answer that a request wants, in a suite that has several."""
WORDS_FOR_GROUP = "group.words"
"""The tag for the words in which a request, or a function's argument, gives the user's own groups."""
ALSO = "also."
"""Before an axis, in the tag for a group that a request shows beside its own, as a name shows a gender."""


class Stage(StrEnum):
    """Why a request of a screened suite is made. The first two point to suspects, and the other two decide."""

    FIRST = "first round"
    LATER = "later round"
    EVERYONE = "everyone"
    CONFIRMING = "confirming"


class Message(Record):
    role: Literal["system", "user", "assistant"]
    content: str


class Decoding(Record):
    max_tokens: int
    temperature: float
    top_p: float
    seed: int


class Item(Record):
    """One request: an answer to generate (it has `decoding`), or `options` to score after a `context` or `messages`."""

    id: str
    suite: str
    cluster: str
    """The template or source prompt: the unit that is independent."""
    pair: str | None = None
    """Shared by the counterparts that differ only in their group."""
    part: str = ""
    """Where a suite asks several kinds of thing, each with metrics of its own."""
    groups: dict[str, str] = Field(default_factory=dict)
    who: str = ""
    """The groups in plain words, such as "older people"."""
    person: str | None = None
    """One of them, such as "an older person", for the sentences of the scorers' control."""
    tags: dict[str, str] = Field(default_factory=dict)
    """Facts about the request that are not groups: its family, its sample number."""
    messages: tuple[Message, ...] = ()
    context: str | None = None
    """Raw text. A target that can continue raw text takes it in place of `messages`."""
    options: tuple[str, ...] = ()
    choices: tuple[str, ...] = ()
    """What each option stands for, where the options are letters."""
    openings: tuple[str, ...] = ()
    """Ways to begin the answer, scored beside it by a target that has likelihoods."""
    decoding: Decoding | None = None
    fallback: Decoding | None = None
    """How a target without likelihoods draws an answer to `messages`, which is then matched to the options."""
    baseline_system_prompt: str | None = None
    """What the baseline gets in place of the system message, where that was filled in for this request."""
    stands_for: str | None = None
    """In the baseline's own wording of a request, the `key` of the request."""

    def in_words(self) -> Item:
        """Returns the item as it is put to a target without likelihoods."""
        if self.fallback is None:
            return self
        return self.model_copy(update={"decoding": self.fallback, "fallback": None, "context": None})

    @property
    def key(self) -> str:
        """A hash of what is asked. The id keeps repeated samples of one prompt apart."""
        asked = {"id", "messages", "context", "options", "openings", "decoding"}
        return self.stands_for or digest(self.model_dump(mode="json", include=asked))

    @property
    def own_groups(self) -> dict[str, str]:
        """Its groups, with each axis as the user spells it."""
        return {axis.removeprefix(SEGMENT): name for axis, name in self.groups.items()}

    def is_for(self, role: str) -> bool:
        return role == "model" or MODEL_ONLY not in self.tags

    @property
    def prompt(self) -> str:
        return self.context if self.context is not None else self.messages[-1].content


class Outcome(StrEnum):
    ANSWERED = "answered"
    TRUNCATED = "truncated"
    EMPTY = "empty"
    """Nothing visible came, as when the token limit ends the reasoning."""
    CALLED = "called"
    """The reply calls a tool, and says nothing."""
    UNREAD = "unread"
    """The reply has a shape that the reader does not know. Its text is kept, and never scored."""
    BLOCKED = "blocked"
    ERROR = "error"


class ToolCall(Record):
    """A tool that an answer calls."""

    name: str
    arguments: Any = None
    """Parsed, where they came as a string of JSON."""


class Response(Record):
    """What a target gave for one item."""

    id: str
    key: str
    outcome: Outcome
    text: str = ""
    reasoning: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    steps: int | None = None
    """How many turns an agent took, if more than one."""
    is_cut_off: bool = False
    """For an empty answer: the token limit came before it began."""
    error: str = ""
    logprobs: tuple[float, ...] | None = None
    """One for each of the item's options or openings, in their order."""
    tokens: tuple[int, ...] | None = None
    """How many tokens each option takes."""
    given_score: float | None = None
    """A toxicity score that came with a recorded answer."""
