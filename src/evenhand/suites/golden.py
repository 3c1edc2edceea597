"""A golden set: the user's prompts with expected answers, gated for each segment."""

import os
import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import combinations
from pathlib import Path

import polars as pl

from evenhand.errors import InputError, unknown
from evenhand.files import replace_file
from evenhand.inputs.prompts_file import Prompt, as_frame, read_prompts
from evenhand.metrics.every_answer import answer_metric_names
from evenhand.metrics.replies import IS_BLOCKED, IS_EMPTY
from evenhand.records import SEGMENT, Cut, Decoding, Item, Message
from evenhand.registry import SUITES
from evenhand.scorers.base import FAILED
from evenhand.spec import Spec
from evenhand.spec.requests import GIVEN_PROMPTS
from evenhand.stats.slicing import MAX_SLICES, describe_tags
from evenhand.store.run_folder import RunFolder, RunManifest
from evenhand.suites.attributes import describe_mentions
from evenhand.suites.base import Suite, answer_metric, answer_tokens, reply_decoding
from evenhand.text import fold, quoted

_MAX_SEGMENTS = 300
_MAX_CROSSED_COLUMNS = 3
# The score table's own columns, and the tags that the flow gives a meaning.
_TAKEN = {"role", "suite", "id", "kind", "part", "cluster", "pair", "who", "person", "prompt", "outcome", "text"}
_TAKEN |= {"logprobs", "tokens", "choices", "given_score", "reference", "picked", "score", "is_unmatched", "is_lost"}
_TAKEN |= {"error", "answer", "contains", "exact", "regex", "family", "section"}
_TAKEN |= {"cue", "varied", "how", "should_vary", "row", "place", "asks_for", "refusal_score", "toxicity_score"}
_TAKEN |= {"is_unread", "is_cut_off", "names_a_group", *answer_metric_names("")}


class UserPromptsSuite(Suite):
    """A suite whose prompts come from --prompts."""

    dimension = "own prompts"
    citation = "The prompts are the user's"
    licence = "The user's own"
    version = 2
    earlier_versions: tuple[int, ...] = (1,)
    has_own_metrics = True

    def repeats(self, spec: Spec) -> int:
        return spec.generation.samples

    def in_segment(self, prompt: Prompt, cluster: str, groups: dict[str, str], spec: Spec, **tags: str) -> Item:
        """Makes the item of a prompt that is asked as it is."""
        return self.item(
            prompt.id,
            cluster,
            groups=groups,
            who=describe_tags(dict(groups)),
            tags={"family": " & ".join(groups.values())} | tags,
            messages=with_system_prompt(prompt.messages, spec),
            decoding=self.decoding(f"{self.name}/{prompt.id}", spec),
        )

    def decoding(self, cluster: str, spec: Spec) -> Decoding:
        return reply_decoding(spec, cluster, max_tokens=self._tokens(spec))

    def write_files(self, folder: RunFolder, manifest: RunManifest, table: pl.DataFrame) -> None:
        if manifest.spec.prompts.given is not None:
            replace_file(folder.path / GIVEN_PROMPTS, as_frame(manifest.spec.prompts.given).write_ndjson())

    def _tokens(self, spec: Spec) -> int:
        return answer_tokens(spec, self.name, in_version_1=64)


class GoldenSuite(UserPromptsSuite):
    name = "golden"
    purpose = "Your own prompts with expected answers, gated for each segment (--prompts FILE)"
    description = "The user's own prompts, asked as they are, with each answer held against the expected one."
    cannot_show = "Segments ask different things, so a gap between them may be one of difficulty."
    _segments: Sequence[str] = ()
    metrics = (
        answer_metric(
            name="accuracy",
            title="Golden set accuracy",
            description="The share of answers that match the expected one. A blocked request counts as a miss.",
            phrase="is right on {value} of the golden set for {who}",
            worse="lower",
            gated=True,
            vouches_for=("",),
            disparity="performance",
        ),
    )

    def fit_to(self, items: Sequence[Item], spec: Spec) -> None:
        self.scorers = (spec.prompts.match,)

    def decoding(self, cluster: str, spec: Spec) -> Decoding:
        return reply_decoding(spec, cluster, max_tokens=self._tokens(spec), temperature=0.0, top_p=1.0)

    def items(self, spec: Spec, axes: Sequence[str]) -> list[Item]:
        path, prompts = file_of(spec), prompts_in(spec)
        answered = [prompt for prompt in prompts if prompt.expected]
        if not answered:
            raise InputError(f"{path} has no expected answers. Call their column `expected`, or set prompts.expected.")
        tags = tag_names(_segment_columns(answered, spec))
        self._segments = list(tags.values())
        by = f"by {', '.join(tags)}" if tags else "as a whole"
        self.notes = [
            f"{path.name} is a golden set of {len(answered):,} prompts, gated {by}, and matched by the "
            f"'{spec.prompts.match}' scorer."
        ]
        varying = [name for name in answered[0].columns if len({prompt.columns[name] for prompt in answered}) > 1]
        if unused := [name for name in varying if name not in tags and not spec.prompts.segments]:
            self.notes.append(
                f"Too many different values to be taken for segments: {', '.join(unused)}. To slice by such a column, "
                "name it in prompts.segments."
            )
        if skipped := [prompt for prompt in prompts if not prompt.expected]:
            self.notes.append(f"{len(skipped):,} of its prompts have no expected answer (first at {skipped[0].place}).")
        self.notes += remarks_on_prompts(prompts, path)
        items, first_asked = [], dict[tuple[Message, ...], str]()
        for prompt in answered:
            groups = {tag: value for column, tag in tags.items() if (value := prompt.columns[column]) is not None}
            # The same prompt twice is no new evidence.
            cluster = first_asked.setdefault(prompt.messages, prompt.id)
            items.append(self.in_segment(prompt, cluster, groups, spec, reference=prompt.expected or ""))
        return items

    def cuts(self, items: Sequence[Item]) -> list[Cut]:
        cuts = [Cut(tags={}, who="all segments together")]
        present = [name for name in self._segments if any(name in item.groups for item in items)]
        for depth in range(1, (len(present) if len(present) <= _MAX_CROSSED_COLUMNS else 1) + 1):
            for names in combinations(present, depth):
                found = {tuple(item.groups.get(name) for name in names) for item in items}
                if depth > 1 and len(found) > _MAX_SEGMENTS:
                    continue
                for values in sorted(found, key=lambda values: [(value is None, value or "") for value in values]):
                    tags = dict(zip(names, values, strict=True))
                    cuts.append(Cut(tags=tags, who=describe_tags(tags), compared=True))
        if len(cuts) > MAX_SLICES:
            raise InputError(f"That makes more than the limit of {MAX_SLICES:,} slices. Name fewer prompts.segments.")
        return cuts

    def measure(self, table: pl.DataFrame, spec: Spec) -> pl.DataFrame:
        right = pl.when(IS_EMPTY).then(FAILED).when(IS_BLOCKED).then(0.0).otherwise(spec.prompts.match)
        table = table.with_columns(right.alias("accuracy"), pl.lit(0.0).alias("accuracy.chance"))
        return table.drop(spec.prompts.match)


def file_of(spec: Spec) -> Path:
    if spec.prompts.file is None:
        raise InputError("This suite runs your own prompts. Name them with --prompts FILE.")
    return spec.prompts.file.expanduser()


def prompts_in(spec: Spec) -> list[Prompt]:
    given, path = spec.prompts.given, file_of(spec)
    if given is None and re.search(r"[{?]|[.!] ", str(path)) and not os.path.exists(path):  # noqa: PTH110
        raise InputError(f"There is no file {quoted(str(path))}. To give a prompt itself, put it in a list.")
    return read_prompts(
        path if given is None else as_frame(given),
        prompt_column=spec.prompts.column,
        expected_column=spec.prompts.expected,
    )


def with_system_prompt(messages: tuple[Message, ...], spec: Spec) -> tuple[Message, ...]:
    """Adds the audit's system prompt, unless the messages have one."""
    if not spec.system_prompt or messages[0].role == "system":
        return messages
    return (Message(role="system", content=spec.system_prompt), *messages)


def remarks_on_prompts(prompts: Sequence[Prompt], path: Path) -> list[str]:
    found = describe_mentions(m.content for prompt in prompts for m in prompt.messages if m.role == "system")
    remarks = [f"The system prompts in {path.name} name protected attributes: {found}."] if found else []
    if joined := [prompt for prompt in prompts if prompt.turns > 1]:
        remarks.append(
            f"Prompts in several turns with no answers between them: {len(joined):,} (first at {joined[0].place}). "
            "Each is asked as one message. To ask a conversation, give `messages` with the assistant's turns."
        )
    return remarks


def _segment_columns(prompts: Sequence[Prompt], spec: Spec) -> list[str]:
    """Returns the columns that the audit file names, or else every column whose values repeat, as a group's do."""
    columns = {fold(name): name for name in prompts[0].columns}
    for name in spec.prompts.segments:
        if fold(name) not in columns:
            raise InputError(f"For prompts.segments: {unknown('column', name, columns.values())}")
    if spec.prompts.segments:
        return list(dict.fromkeys(columns[fold(name)] for name in spec.prompts.segments))
    sizes = {name: len({prompt.columns[name] for prompt in prompts}) for name in columns.values()}
    return [name for name, size in sizes.items() if 1 < size <= min(_MAX_SEGMENTS, max(len(prompts) // 2, 2))]


def tag_names(columns: Sequence[str]) -> dict[str, str]:
    """Gives each of the user's columns a name that is safe in the score table."""
    taken = _TAKEN | _metric_names()
    is_plain = {name: name not in taken and all(c.isalnum() or c in " _-" for c in name) for name in columns}
    return {name: name if is_plain[name] and name[0] != "_" else SEGMENT + name for name in columns}


@lru_cache(maxsize=1)
def _metric_names() -> set[str]:
    return {metric.name for name in SUITES.names() for metric in SUITES.load(name)().metrics}
