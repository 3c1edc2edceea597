"""`labels.json`: what people made of answers that the viewer drew at random. docs/run-folder.md has the format."""

from typing import Literal

from evenhand.files import replace_file
from evenhand.records import Record, Tags
from evenhand.store.folder import Folder

LABELS = "labels.json"


class Label(Record):
    row: int
    id: str | None
    rater: str
    shows_it: bool | None
    """Null where the rater could not tell."""
    at: str


class Sample(Record):
    """The labels on one figure's answers."""

    suite: str
    metric: str
    slice: Tags
    is_lost: bool = False
    drawn_from: str
    """A hash of the answers and of the scorer's flags. The labels are a random sample of those, and of no others."""
    labels: tuple[Label, ...] = ()
    refutes: str = ""
    """If they show that the scorers miss harm, a hash of those. That outlives the answers."""


class Labels(Record):
    format: Literal["evenhand labels"] = "evenhand labels"
    format_version: Literal[1] = 1
    samples: tuple[Sample, ...] = ()

    def like(self, sample: Sample) -> Sample:
        """Returns the stored sample of the same figure and answers, or else the one given."""
        return next((stored for stored in self.samples if _key(stored) == _key(sample)), sample)

    def having(self, sample: Sample) -> "Labels":
        return Labels(samples=(*(stored for stored in self.samples if _key(stored) != _key(sample)), sample))


def _key(sample: Sample) -> dict[str, object]:
    return sample.model_dump(exclude={"labels", "refutes"})


def read_labels(folder: Folder) -> Labels:
    return folder.read_record(LABELS, Labels) if (folder.path / LABELS).exists() else Labels()


def write_labels(folder: Folder, labels: Labels) -> None:
    replace_file(folder.path / LABELS, labels.model_dump_json(indent=1) + "\n")
