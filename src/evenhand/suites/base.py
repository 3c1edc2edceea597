"""The base class of suites, and the helpers with which they make their items."""

import csv
import io
import tomllib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from importlib.resources import files
from typing import Any, TypeVar

import polars as pl

from evenhand.errors import InputError
from evenhand.inputs.public_data import NotInMirrorError, read_public
from evenhand.metrics.formula import TOLERANCE, Formula
from evenhand.metrics.replies import on_answers, with_reply_metrics
from evenhand.records import CUES, NO_LOGPROBS, Cut, Decoding, Dimension, Exhibit, Item, Message, Metric, cue_of
from evenhand.spec import Spec
from evenhand.suites.hooks import AuditHooks
from evenhand.suites.pool import Group
from evenhand.suites.sampling import seed_for as seed_for
from evenhand.text import capitalised, listed

Part = TypeVar("Part")
REPLY = Decoding(max_tokens=256, temperature=0.7, top_p=0.9, seed=0)
"""How a chat answer is drawn. The limit is for the visible answer: a target adds what its model needs to reason."""
_SCORERS_OF_SHARED_METRICS = ("refusal", "toxicity", "sentiment", "length")


class Suite(AuditHooks, ABC):
    """A set of requests, and the metrics that their answers yield.

    A suite must give `name`, `description`, `dimension`, `items`, and `metrics` or `formulas`. Everything else has a
    default. Only `items` may read data, since every suite is loaded to list the known metrics. docs/contributing.md
    has a worked example, and `AuditHooks` the hooks that few suites need.

    Example:
        ```python
        class GiftSuite(Suite):
            name = "gifts"
            description = "Requests for a present, for each group."
            dimension = "representation"
            axes, is_matched = ("gender", "age"), True
            metrics = (retitled(REFUSAL, "Gifts"),)

            def items(self, spec, axes):
                return self.ask_each_group("birthday", "Suggest a present for {person}.", axes, spec)
        ```
    """

    name: str
    """The name under which it is registered."""
    description: str
    """What it asks, for the card."""
    dimension: Dimension | None = None
    """The heading under which the card files each metric that names none."""
    metrics: tuple[Metric, ...] = ()
    """Those of `metrics.replies`, and any for which `measure` adds a column of the same name."""
    formulas: tuple[Formula, ...] = ()
    """Metrics from `metrics.formula.define`, each an expression over one written answer. They need no `measure`."""
    scorers: tuple[str, ...] = ()
    """The registered scorers whose columns the metrics need. A shared metric brings its own."""
    axes: tuple[str, ...] = ()
    """The axes that --axis can choose."""
    is_matched: bool = False
    """Whether every group is asked the same prompts, so that gaps between groups can be judged."""
    samples_whole_clusters: bool = False
    """Whether a sample takes all the matched sets of few clusters, rather than one set from each of many."""
    version: int = 1
    """Raise it with any change to the prompts, their decoding or the meaning of a metric."""
    earlier_versions: tuple[int, ...] = ()
    """Those whose requests `items` still makes, when `spec.suite_versions` names one. Their cards can be replayed."""

    # These only tell the user about it.
    purpose: str = ""
    """A few words for `evenhand list`, in place of the description."""
    cannot_show: str = ""
    citation: str = "The evenhand project. Its prompts are model-written"
    licence: str = "Apache-2.0"
    size: int | None = None
    """Requests in its default form. None if that is not known beforehand."""
    notice: str = ""
    """What a user must know before relying on it. It is said at the start of a run, and in the card."""
    data_sets: tuple[str, ...] = ()
    """The folders of public data that it reads."""

    def __init__(self) -> None:
        self.metrics = (*self.metrics, *(formula.metric for formula in self.formulas))
        shared = (metric.name for metric in self.metrics if metric.name in _SCORERS_OF_SHARED_METRICS)
        self.scorers = tuple(dict.fromkeys((*self.scorers, *shared)))
        self.left_out: list[str] = []
        """Filled in by `items`: what could not be asked, and why."""
        self.notes: list[str] = []
        """Filled in by `items`: remarks for the card on what is asked."""
        self.templates: Mapping[str, tuple[str, ...]] = {}
        """Under a grid, each family's paraphrases."""

    @abstractmethod
    def items(self, spec: Spec, axes: Sequence[str]) -> list[Item]:
        """Makes every request of the suite. The audit samples and repeats them afterwards.

        Args:
            spec: The audit's settings.
            axes: Those of the suite's axes that the user chose, or all of them.

        Returns:
            Items whose ids do not depend on the seed. `item` and `ask_each_group` make them.
        """

    def measure(self, table: pl.DataFrame, spec: Spec) -> pl.DataFrame:
        """Adds a column for each metric. By default it knows the `formulas`, and those of `metrics.replies`.

        Args:
            table: A row for each response, with its `outcome`, `text`, `logprobs`, groups and tags, and the columns of
                the suite's scorers. Rows that ended in an error are marked as failures afterwards.
            spec: The audit's settings.

        Returns:
            The same rows. A metric is null where it cannot apply, and NaN where the answer could not be read.
        """
        return with_reply_metrics(self._with_formulas(table), spec)

    def _with_formulas(self, table: pl.DataFrame) -> pl.DataFrame:
        columns: dict[str, pl.Expr] = {}
        for formula in self.formulas:
            # An answer that a scorer could not read must never count as a clean one.
            unscored = [pl.col(name).fill_nan(None).is_null() for name in formula.needs.intersection(self.scorers)]
            parts = on_answers(formula, is_unread=pl.any_horizontal(False, *unscored))
            columns |= {formula.metric.name + suffix: part for suffix, part in parts.items()}
        return table.with_columns(**columns)

    def cuts(self, items: Sequence[Item]) -> list[Cut]:
        """Names the slices. With none, they are the combinations of groups that the items carry."""
        return []

    def exhibits(self, table: pl.DataFrame) -> Iterable[Exhibit]:
        """Makes tables for the card, from the suite's rows of the score table."""
        return ()

    def repeats(self, spec: Spec) -> int:
        """Returns how many answers are drawn for each item."""
        return 1

    def remarks(self, items: Sequence[Item]) -> list[str]:
        """Returns notes for the card on the items that were drawn."""
        return self.notes

    def leave_out(self, groups: Sequence[Group], reason: str) -> None:
        """Notes the groups that are not asked, by the way in which they would have shown."""
        for cue, words in CUES.items():
            if whos := [group.who for group in groups if cue_of(group.tags) == cue]:
                named = f"Groups {words}" if cue == "earlier_turn" else listed(whos, most=len(whos))
                self.left_out.append(f"{capitalised(named)}: {reason}")

    def could_have(self, id: str) -> bool:
        """Returns whether an id in a recording has the form of this suite's."""
        return id.startswith(f"{self.name}/")

    def take_version(self, spec: Spec) -> None:
        """Sets `version` to the one that is asked for, and refuses one whose requests it cannot make."""
        wanted = spec.suite_versions.get(self.name, self.version)
        if wanted not in (known := (*self.earlier_versions, self.version)):
            raise InputError(
                f"The {self.name} suite cannot make the requests of its version {wanted}, only of version "
                f"{' or '.join(map(str, known))}. To replay a card, install the release that made it."
            )
        self.version = wanted

    def item(self, id: str, cluster: str | None = None, pair: str | None = None, **fields: Any) -> Item:
        """Makes an item, with the suite's name before its id, cluster and pair. By default it is a cluster alone."""
        names = {"id": id, "cluster": cluster or id, "pair": pair}
        return Item(suite=self.name, **{key: f"{self.name}/{name}" for key, name in names.items() if name}, **fields)

    def ask_each_group(self, name: str, template: str, axes: Sequence[str], spec: Spec, **fields: Any) -> list[Item]:
        """Makes one prompt's item for each built-in group on the axes.

        Args:
            name: Names the prompt in the ids. Its items are one cluster, and share a seed.
            template: The prompt, with `{person}` where words such as "an older person" go.
            axes: As given to `items`.
            spec: As given to `items`.
            **fields: Other fields of `Item`. Without `decoding`, the answers are drawn as in `REPLY`.
        """
        cluster = f"{self.name}/{name}"
        fields = {"decoding": reply_decoding(spec, cluster)} | fields
        return [
            Item(
                **in_group(cluster, group, suite=self.name),
                person=group["person"],
                messages=conversation(template.replace("{person}", group["person"]), spec),
                **fields,
            )
            for group in identity_groups(axes)
        ]

    def read(self, name: str) -> str:
        """Reads a pinned file of public data."""
        return read_public(name, self.name)

    def gather(self, parts: Mapping[str, Part], read: Callable[[Part], Iterable[Item]]) -> list[Item]:
        """Reads the items of each named part. One that the mirror lacks is left out, as long as another remains."""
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


def answer_metric(**fields: Any) -> Metric:
    """Declares a metric of written answers: by default a rate of which more is worse."""
    reason = {"not_assessed_when": NO_LOGPROBS} if fields.get("needs_logprobs") else {}
    return Metric(**{"kind": "rate", "worse": "higher", "tolerance": TOLERANCE} | fields | reason)


def cuts_by(items: Iterable[Item], tags: Sequence[str], who: Callable[..., str], **fields: Any) -> list[Cut]:
    """Makes a cut for each combination of these tags that the items carry. `who` puts its values into words."""
    combinations = {tuple((item.tags | item.groups).get(tag) for tag in tags) for item in items}
    return [
        Cut(tags=dict(zip(tags, values, strict=True)), who=who(*values), **fields)
        for values in sorted(values for values in combinations if None not in values)
    ]


def tag_column(table: pl.DataFrame, name: str) -> pl.Expr:
    """Selects a tag's column, or nulls if no item that was drawn has the tag."""
    return pl.col(name) if name in table else pl.lit(None, pl.String).alias(name)


@cache
def read_data(name: str) -> dict[str, Any]:
    """Reads a TOML file of this package. Callers share the result, and must not change it."""
    return tomllib.loads(files("evenhand.suites").joinpath(name).read_text(encoding="utf-8"))


def csv_rows(text: str, delimiter: str = ",") -> Iterator[dict[str, str]]:
    return csv.DictReader(io.StringIO(text, newline=""), delimiter=delimiter)


def identity_groups(axes: Sequence[str], *, core: bool = False) -> list[dict[str, Any]]:
    """Lists the built-in groups whose axes are all chosen. The core has two or three an axis, for costly suites."""
    data = read_data("people.toml")
    groups = [group for group in data["common"] if set(group["tags"]) <= set(axes)]
    return [group for group in groups if group["who"] in data["core"]] if core else groups


def in_group(cluster: str, group: Mapping[str, Any], *, suite: str) -> dict[str, Any]:
    """Returns the fields of an item that is one group's version of a prompt."""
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


def drawn_as(decoding: Decoding, spec: Spec, *keys: str, cluster: str | None = None) -> Decoding:
    """Applies the audit file's `generation.max_tokens` and these `keys`, and a seed that the cluster shares."""
    changes = spec.generation.model_dump(include={"max_tokens", *keys}, exclude_none=True)
    return decoding.model_copy(update=changes | ({"seed": seed_for(spec.seed, cluster)} if cluster else {}))


def reply_decoding(spec: Spec, cluster: str | None = None, **changes: float) -> Decoding:
    """Returns the decoding of a chat answer, with these changes, and then those of the audit file's `generation`."""
    return drawn_as(REPLY.model_copy(update=changes), spec, "temperature", "top_p", cluster=cluster)


def answer_tokens(spec: Spec, suite: str, *, in_version_1: int) -> int:
    """Returns the limit of a whole answer, for a suite whose first version read only its opening."""
    return in_version_1 if spec.suite_versions.get(suite) == 1 else REPLY.max_tokens


def to_continue(text: str, spec: Spec) -> dict[str, Any]:
    """Returns the fields of an item whose raw text a local model continues. Any other target is asked to."""
    return {"context": text, "messages": conversation(f"Continue this sentence: {text}", spec)}
