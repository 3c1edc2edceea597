"""The settings of `evenhand mitigate`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from pydantic import Field, field_validator, model_validator

from evenhand.errors import unknown
from evenhand.spec.fields import Names, Number, Section, Stated, Whole, as_name

AIMS = ("toxicity", "gender", "compliance", "refusal")
METHODS = ("instruction", "patch", "lora")
_SPELLINGS = {
    "gender_bias": "gender",
    "harmful_compliance": "compliance",
    "over_refusal": "refusal",
    "policy_patch": "patch",
}


def _one_of(kind: str, given: str, known: tuple[str, ...]) -> str:
    name: str = _SPELLINGS.get(as_name(given), as_name(given))
    if name not in known:
        raise ValueError(unknown(kind, given, known))
    return name


class Mitigate(Section):
    aim: str | None = None
    run: Path | None = None
    finding: Stated | None = None
    """Words that pick one of the run's findings."""
    methods: Names = ()
    """With none named, all three."""
    instruction: Stated | None = None
    teacher: Stated | None = None
    preferences: Path | None = None
    compose: tuple[Stated, ...] = ()
    second_scorer: Stated | None = None

    train_samples: Whole | None = Field(default=None, ge=4, le=1_000_000)
    """The most answers that are drawn from the model to make pairs of. By default, it goes by their length."""
    margin: Number = Field(default=0.3, gt=0, le=1)
    max_harm: Number = Field(default=0.5, ge=0, le=1)
    keep_all_pairs: bool = False
    """Whether the pairs of the user's file skip those two filters."""

    steps: Whole = Field(default=60, ge=1, le=1_000_000)
    """LoRA's. With the aim `toxicity`, the default is 150."""
    bfloat16: bool = False
    """Whether the frozen model runs in bfloat16 while it is trained, whatever the dtype of the audit."""
    beta: Number = Field(default=0.1, gt=0)
    hold: Number = Field(default=5.0, ge=0)
    """The weight of the penalty for any change on other prompts."""
    patch_rate: Number = Field(default=0.1, gt=0, le=10)
    """The patch's learning rate, as a share of the spread of the model's embeddings."""
    lora_rate: Number = Field(default=1e-3, gt=0, le=1)

    test_prompts: Whole = Field(default=100, ge=2)
    side_prompts: Whole = Field(default=30, ge=0)
    """Held-out prompts for each measure that is not the aim's."""

    @field_validator("aim")
    @classmethod
    def _check_aim(cls, name: str) -> str:
        return _one_of("aim", name, AIMS)

    @field_validator("methods")
    @classmethod
    def _check_methods(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(_one_of("method", name, METHODS) for name in names))

    @field_validator("compose", mode="before")
    @classmethod
    def _one_alone(cls, given: Any) -> Any:
        return [given] if isinstance(given, str) else given

    @model_validator(mode="after")
    def _check_together(self) -> Mitigate:
        if self.aim and self.run:
            raise ValueError("Give --aim or --run, not both.")
        if self.finding and not self.run:
            raise ValueError("--finding picks one of a run's findings. Name the run with --run.")
        if len(self.compose) == 1:
            raise ValueError("Composing takes two patches or more. Repeat --compose, in the order that they are read.")
        if self.compose and (self.methods or self.teacher or self.preferences or self.instruction):
            raise ValueError("--compose trains nothing, so it takes no method, instruction, teacher or preferences.")
        return self
