"""Stand-ins, in the driver, for a model and a scorer that run on the workers."""

import re
from collections.abc import Generator, Sequence
from contextlib import closing, suppress
from functools import partial
from math import ceil
from pathlib import Path
from uuid import uuid4

import polars as pl

from evenhand.cluster import worker
from evenhand.cluster.connection import Connection
from evenhand.errors import InputError
from evenhand.records import Item, Response, TargetInfo
from evenhand.scorers import open_scorer
from evenhand.scorers.base import Columns, Scorer
from evenhand.spec import Spec
from evenhand.spec.requests import Prompts
from evenhand.targets import Model, open_target
from evenhand.targets.base import MAX_UNSAVED_RESPONSES, Target, by_kind
from evenhand.targets.served.target import ServedTarget

# A server's key and rate limit stay with the driver, and existing scores need no work.
_SCORED_HERE = re.compile(r"\s*(?:column:|(?:guard|judge):\s*(?:openai|anthropic):)", re.IGNORECASE)
_OF_THE_FILES = ("revision", "files hash", "base identity", "prompt format")
_SCORING_TASKS_A_WORKER = 8


class Cluster:
    """Opens an audit's targets and scorers on the workers, or in the driver if they cannot or need not move."""

    def __init__(self, connection: Connection) -> None:
        self._connection, self._audit = connection, uuid4().hex

    def open_target(self, name: Model, spec: Spec) -> Target:
        if not isinstance(name, str):
            raise InputError("Workers open a model by its name. Give a folder, or python:FILE.py:FUNCTION.")
        # The driver needs no GPU, since it never loads the weights.
        here = open_target(name, spec.model_copy(update={"device": "cpu"}))
        if here.is_recorded or isinstance(here, ServedTarget):
            return here
        return ClusterTarget(self._connection, self._part(name, spec, is_scorer=False), here)

    def open_judge(self, model: Model, spec: Spec) -> Target:
        return self.open_target(model, spec) if isinstance(model, str) else open_target(model, spec)

    def open_scorer(self, name: str, spec: Spec) -> Scorer:
        full_name = spec.toxicity_scorer if name.strip().lower() == "toxicity" else name
        if _SCORED_HERE.match(full_name):
            return open_scorer(name, spec)
        here = open_scorer(name, spec) if full_name.strip().lower().startswith("python:") else None
        return ClusterScorer(self._connection, self._part(full_name, spec, is_scorer=True), here)

    def next_audit(self) -> "Cluster":
        """Returns the cluster for a new audit, for which the workers drop what they hold of an earlier one."""
        return Cluster(self._connection)

    def _part(self, name: str, spec: Spec, *, is_scorer: bool) -> worker.Part:
        # What was handed over in Python stays with the driver.
        spec = spec.model_copy(update={"own_metrics": {}, "prompts": Prompts()})
        return worker.Part(self._audit, uuid4().hex, is_scorer, name, spec, str(Path.cwd()))


class ClusterTarget(Target):
    """A model that answers on the workers, each of which loads it for its first batch. The driver's copy checks."""

    def __init__(self, connection: Connection, part: worker.Part, here: Target) -> None:
        self._connection, self._part, self._here = connection, part, here
        found = connection.on_each(worker.describe_target, part)
        first, self.info = next(iter(found.items()))
        for place, info in found.items():
            worker.refuse_difference(part.name, _files(here.info), _files(info), ("this machine", place))
            worker.refuse_difference(part.name, worker.identity_of(self.info), worker.identity_of(info), (first, place))
        self._respond = partial(worker.respond, part, worker.installation() | worker.identity_of(self.info))
        self._max_task_size = min(here.batch_size, MAX_UNSAVED_RESPONSES)
        self.batch_size = self._max_task_size * len(found)
        self.can_generate, self.has_logprobs = here.can_generate, here.has_logprobs
        self.identity_is_certain, self.is_worth_caching = here.identity_is_certain, here.is_worth_caching
        self.default_baseline, self.takes = here.default_baseline, here.takes

    def answerable(self, items: Sequence[Item]) -> list[Item]:
        return self._here.answerable(items)

    def check(self, items: Sequence[Item]) -> list[str]:
        return self._here.check(items)

    def unload(self) -> None:
        # A cluster that is lost holds nothing, and the error that says so is on its way.
        with suppress(InputError):
            self._connection.on_each(worker.unload, self._part)

    def generate(self, items: Sequence[Item]) -> list[Response]:
        responses = {response.key: response for batch in self.respond(items) for response in batch}
        return [responses[item.key] for item in items]

    def respond(self, items: Sequence[Item]) -> Generator[list[Response], None, None]:
        size = min(self._max_task_size, max(ceil(len(items) / self._connection.workers), 1))
        with closing(self._connection.each_as_finished(self._respond, by_prefix(items, size))) as results:
            yield from (responses for _, responses in results)


class ClusterScorer(Scorer):
    def __init__(self, connection: Connection, part: worker.Part, here: Scorer | None) -> None:
        self._connection = connection
        found = connection.on_each(worker.describe_scorer, part)
        first, (self.info, self.reads, self.extra_columns, self._max_task_size) = next(iter(found.items()))
        first, expected = ("this machine", here.info.identity) if here else (first, self.info.identity)
        for place, (info, *_) in found.items():
            worker.refuse_difference(f"The scorer {part.name}", expected, info.identity, (first, place))
        self._score = partial(worker.score, part, worker.installation() | expected)
        self.batch_size = self._max_task_size * _SCORING_TASKS_A_WORKER * len(found)

    def score(self, rows: pl.DataFrame) -> Columns:
        size = min(self._max_task_size, ceil(rows.height / self._connection.workers))
        results = dict(self._connection.each_as_finished(self._score, list(rows.iter_slices(size))))
        return {name: [value for place in sorted(results) for value in results[place][name]] for name in self.columns}


def by_prefix(items: Sequence[Item], size: int) -> list[list[Item]]:
    """Makes batches of one kind of request, in the order of their text, so that a worker reads a shared prefix once."""

    def text(item: Item) -> list[str]:
        return [message.content for message in item.messages] if item.context is None else [item.context]

    kinds = (sorted(similar, key=text) for similar in by_kind(items))
    return [similar[start : start + size] for similar in kinds for start in range(0, len(similar), size)]


def _files(info: TargetInfo) -> worker.Identity:
    """Identifies a model by its files, since a local model's fingerprint covers a device that the driver lacks."""
    return {key: info.details[key] for key in _OF_THE_FILES if key in info.details} or {"fingerprint": info.fingerprint}
