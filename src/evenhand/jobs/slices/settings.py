"""What the user asked of a table, and the manifest that stores it."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, model_validator

from evenhand.errors import unknown
from evenhand.jobs.slices.segments import Definitions
from evenhand.metrics.modalities import TOPICS, Modality
from evenhand.records import Attached, Record, ScorerInfo, TargetInfo
from evenhand.spec import Spec
from evenhand.spec.fields import Names, Number, Section, Word, as_word, as_written

MAX_COLUMNS_CROSSED = 6


def _columns(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return tuple(dict.fromkeys(value))
    return (value,) if isinstance(value, str) else value


Columns = Annotated[tuple[str, ...], BeforeValidator(_columns)]


class SlicesSettings(Section):
    """The arguments of `slices` or `judge`, checked."""

    job: Literal["slices", "judge"] = "slices"
    by: Columns = ()
    score: str | None = None
    label: str | None = None
    prediction: str | None = None
    positive: Annotated[str, BeforeValidator(as_written)] | None = None
    threshold: Number | None = None
    metrics: Names = ()
    lower_is_better: bool = False
    min: Number | None = None
    max: Number | None = None
    max_gap: Number | None = Field(default=None, ge=0)
    min_ratio: Number | None = Field(default=None, gt=0, le=1)
    tolerance: Number | None = Field(default=None, ge=0)
    where: dict[str, Annotated[str, BeforeValidator(as_written)]] = Field(default_factory=dict)
    cluster: str | None = None
    id: Columns = ()
    text: str | None = None
    definitions: Definitions = Definitions()
    discover: bool = False
    discover_in: Columns = ()
    local_law_144: bool = False
    modality: Annotated[Modality, BeforeValidator(as_word)] = "text"
    sections: dict[Word, Columns] = Field(default_factory=dict)
    """The columns of labels behind each of the modality's sections."""
    skew: str | None = None
    reference: str | None = None
    max_skew: Number | None = Field(default=None, ge=0, le=1)
    spec: Spec = Spec()
    """The audit file, for its rules, metrics, waivers and seed."""

    @model_validator(mode="after")
    def _check(self) -> "SlicesSettings":
        if len(self.by) > MAX_COLUMNS_CROSSED:
            raise ValueError(f"At most {MAX_COLUMNS_CROSSED} --by columns can be crossed.")
        if self.local_law_144 and self.lower_is_better:
            raise ValueError(
                "Local Law 144 counts the favourable outcome. Name it with --positive, not --lower-is-better."
            )
        if self.local_law_144 and len(self.by) != 2:
            raise ValueError("Local Law 144's tables need two --by columns: sex, then race or ethnicity.")
        for name in self.sections.keys() - TOPICS[self.modality]:
            if self.modality == "text":
                raise ValueError("--section needs --modality image, audio, video or multimodal.")
            raise ValueError(unknown(f"section of {self.modality} cards:", name, TOPICS[self.modality]))
        if bool(self.skew) != bool(self.reference) or (self.max_skew is not None and not self.skew):
            raise ValueError("Skew needs --skew COL and --reference, such as uniform, female=0.5,male=0.5 or a FILE.")
        return self

    @property
    def named_columns(self) -> list[str]:
        groups = [self.definitions.column_of(name) for name in (*self.by, *self.discover_in)]
        others = (self.score, self.label, self.prediction, self.cluster, self.text, self.skew, *self.id, *self.where)
        labels = (name for columns in self.sections.values() for name in columns)
        return [*groups, *labels, *(name for name in others if name)]

    def with_rules(self, source: Spec) -> "SlicesSettings":
        return self.model_copy(update={"spec": self.spec.judged_like(source)})


class StoredTable(Record):
    info: TargetInfo
    notes: tuple[str, ...]


class SlicesManifest(Record):
    """What `slices.json` holds."""

    format: Literal["evenhand slices"] = "evenhand slices"
    format_version: Literal[1] = 1
    created: str
    settings: SlicesSettings
    scorers: tuple[ScorerInfo, ...]
    attached: Attached = Attached()
    versions: dict[str, str] = Field(default_factory=dict)
    sources: dict[str, StoredTable] = Field(default_factory=dict)
    """By role. Empty until the rows are written."""
