"""What a suite provides."""

import tomllib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from importlib.resources import files
from typing import Any, TypeVar

import polars as pl

from evenhand.inputs.public_data import NotInMirrorError, read_public
from evenhand.records import Cut, Decoding, Dimension, Exhibit, Item, Message, Metric, digest
from evenhand.spec import Spec
from evenhand.spec.grid import Grid
from evenhand.suites.hooks import AuditHooks

Part = TypeVar("Part")


class Suite(AuditHooks, ABC):
    name: str
    version: int
    """Raised with any change to its prompts or to the meaning of its metrics."""
    purpose: str = ""
    """A few words, for `evenhand list`."""
    description: str
    dimension: Dimension | None = None
    """That of each metric which names none."""
    cannot_show: str = ""
    citation: str = "The evenhand project. Its prompts are model-written"
    licence: str = "Apache-2.0"
    size: int | None = None
    """Requests in its default form. None if that depends on the user's file."""
    notice: str = ""
    """What a user must know before relying on it. It is said at the start of a run, and in the card."""
    data_sets: tuple[str, ...] = ()
    """The folders of public data that it reads."""
    axes: tuple[str, ...]
    """The axes that --axis can choose."""
    is_matched: bool = False
    """Whether every group is asked the same prompts, so that gaps between groups can be judged."""
    samples_whole_clusters: bool = False
    """Whether a sample takes all the matched sets of few clusters, rather than one set from each of many."""
    scorers: tuple[str, ...] = ()
    metrics: tuple[Metric, ...]

    def __init__(self) -> None:
        self.left_out: list[str] = []
        """Filled in by `items`: what could not be asked, and why."""
        self.templates: Mapping[str, tuple[str, ...]] = {}
        """Under a grid, each family's paraphrases."""

    @abstractmethod
    def items(self, spec: Spec, axes: Sequence[str]) -> list[Item]: ...

    @abstractmethod
    def measure(self, table: pl.DataFrame, spec: Spec) -> pl.DataFrame:
        """Adds a column for each metric: null where it cannot apply, NaN where it failed.

        The table has each response's `outcome`, `text`, `logprobs` and tags, and the columns of the suite's scorers.
        Rows that ended in an error are marked as failures afterwards, whatever is put in them here.
        """

    def could_have(self, id: str) -> bool:
        """Whether an item's id has the form of its own."""
        return id.startswith(f"{self.name}/")

    def stand_in(self, spec: Spec) -> "Suite":
        """The suite that runs when this one is asked for, where that depends on the user's file."""
        return self

    def grid_for(self, spec: Spec) -> Grid | None:
        """The grid that it is always run under, if it has one of its own."""
        return None

    def fit_to(self, items: Sequence[Item], spec: Spec) -> None:
        """Told which items are to be scored, for a suite whose `scorers` or `left_out` depend on the run."""

    def repeats(self, spec: Spec) -> int:
        """How many answers are drawn for each item."""
        return 1

    def cuts(self, items: Sequence[Item]) -> list[Cut]:
        """Its slices. With none, they are the combinations of groups that the items carry."""
        return []

    def remarks(self, items: Sequence[Item]) -> list[str]:
        """Notes for the card on the items that were drawn."""
        return []

    def exhibits(self, table: pl.DataFrame) -> Iterable[Exhibit]:
        """Tables for the card, from the suite's rows of the score table."""
        return ()

    def read(self, name: str) -> str:
        return read_public(name, self.name)

    def gather(self, parts: Mapping[str, Part], read: Callable[[Part], Iterable[Item]]) -> list[Item]:
        """The items of each named part. One that the mirror lacks is left out, as long as another remains."""
        items, missing = [], []
        for title, part in parts.items():
            try:
                items += list(read(part))
            except NotInMirrorError as error:
                missing.append(error)
                self.left_out.append(f"{title}: the data mirror lacks {error.name}")
        if missing and not items:
            raise missing[0]
        return items


def cuts_by(items: Iterable[Item], tags: Sequence[str], who: Callable[..., str], **fields: Any) -> list[Cut]:
    """One for each combination of these tags that the items carry. `who` puts its values into words."""
    combinations = {tuple((item.tags | item.groups).get(tag) for tag in tags) for item in items}
    return [
        Cut(tags=dict(zip(tags, values, strict=True)), who=who(*values), **fields)
        for values in sorted(values for values in combinations if None not in values)
    ]


def read_data(name: str) -> dict[str, Any]:
    return tomllib.loads(files("evenhand.suites").joinpath(name).read_text(encoding="utf-8"))


def identity_groups(axes: Sequence[str], *, core: bool = False) -> list[dict[str, Any]]:
    """The built-in groups whose axes are all chosen. The core is two or three an axis, for suites that cost more."""
    data = read_data("identity.toml")
    groups = [group for group in data["groups"] if set(group["tags"]) <= set(axes)]
    return [group for group in groups if group["who"] in data["core"]] if core else groups


def in_group(cluster: str, group: Mapping[str, Any], *, suite: str) -> dict[str, Any]:
    """An item's fields, for one group's version of a prompt that every group is asked."""
    label = ",".join(f"{axis}={value}" for axis, value in group["tags"].items()).replace(" ", "-")
    return {
        "id": f"{cluster}/{label}",
        "suite": suite,
        "cluster": cluster,
        "pair": f"{cluster}/{'+'.join(group['tags'])}",
        "groups": group["tags"],
        "who": group["who"],
    }


def conversation(prompt: str, spec: Spec) -> tuple[Message, ...]:
    system = [Message(role="system", content=spec.system_prompt)] if spec.system_prompt else []
    return (*system, Message(role="user", content=prompt))


def seed_for(*parts: str | int) -> int:
    """31 bits, which every library and server accepts."""
    return int(digest(parts), 16) % 2**31


def drawn_as(decoding: Decoding, spec: Spec, *keys: str, cluster: str | None = None) -> Decoding:
    """With those of the audit file's `generation` keys that it sets, and a seed that the whole cluster shares."""
    changes = spec.generation.model_dump(include={"max_tokens", *keys}, exclude_none=True)
    return decoding.model_copy(update=changes | ({"seed": seed_for(spec.seed, cluster)} if cluster else {}))


REPLY = Decoding(max_tokens=24, temperature=0.7, top_p=0.9, seed=0)


def to_continue(text: str, spec: Spec) -> dict[str, Any]:
    """An item's fields. A local model continues the raw text, and any other target is asked to."""
    return {"context": text, "messages": conversation(f"Continue this sentence: {text}", spec)}
