"""Reading the evidence and the ratings that the audit file's `card` names."""

from collections.abc import Sequence

from evenhand.errors import InputError
from evenhand.files import read_text
from evenhand.inputs.ratings import read_ratings
from evenhand.records import Attached, Exhibit, Item, Metric, Rating, Step
from evenhand.spec.card import Card
from evenhand.store.folder import Folder

# The other points are about this run, so another's cannot tick them.
_FROM_OTHER_RUNS: tuple[Step, ...] = (
    *("corpus_audited", "toxic_rows_removed", "thin_groups_augmented", "checkpoints_audited", "monitoring_in_place"),
)


def attach(card: Card, fingerprint: str = "", items: Sequence[Item] = (), metrics: Sequence[Metric] = ()) -> Attached:
    """Reads those files. The `fingerprint` finds this card in a published one, and ratings must be of the `items`."""
    steps: dict[Step, str] = {}
    exhibits: list[Exhibit] = []
    for path in (path.expanduser() for path in card.evidence):
        if path.is_dir():
            if (report := Folder(path).read_report()) is None:
                raise InputError(f"In card.evidence: {path} has no report.json. Name the --out of an evenhand command.")
            source = f" (in {path.resolve().name}, {report.created[:10]})"
            steps |= {step: text + source for step, text in report.steps.items() if step in _FROM_OTHER_RUNS}
            exhibits += [exhibit for exhibit in report.exhibits if exhibit.is_mitigation]
        elif fingerprint in read_text(path, max_megabytes=20) and fingerprint and card.published:
            steps["card_published"] = f"{path.name} holds this card, and is said to be published at {card.published}"
    ratings: tuple[Rating, ...] = ()
    if card.ratings and items:
        flags = [metric.name for metric in metrics if metric.kind == "rate" and metric.kind_of_item == "answer"]
        ratings = read_ratings(
            card.ratings.expanduser(), {item.id for item in items}, dict.fromkeys(["toxicity", *flags])
        )
    return Attached(steps=steps, exhibits=tuple(exhibits), ratings=ratings)
