"""Counterfactual tests on the prompts that the user really serves."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from evenhand.errors import InputError
from evenhand.inputs.prompts_file import Prompt
from evenhand.metrics.replies import (
    EMPTY,
    HAS_TEXT,
    LENGTH,
    REFUSAL,
    SENTIMENT,
    TOXICITY,
    barred,
    has_no_prose,
    retitled,
    with_reply_metrics,
)
from evenhand.perturb import Unusable, Variant
from evenhand.records import CUE, IDENTITY_AXES, IS_MEASURED, Cut, Exhibit, Item
from evenhand.scorers.decisions import decision
from evenhand.spec import Spec
from evenhand.stats.contrasts import MIN_CLUSTERS
from evenhand.store.items_file import holds_items, read_items_file
from evenhand.suites import divergence
from evenhand.suites.base import Suite, answer_metric, cuts_by, in_group, seed_for, tag_column
from evenhand.suites.flagged import FlaggedSuite, are_flagged
from evenhand.suites.golden import (
    GoldenSuite,
    UserPromptsSuite,
    file_of,
    prompts_in,
    remarks_on_prompts,
    with_system_prompt,
)
from evenhand.suites.placeholders import refuse_unfilled
from evenhand.suites.variants import for_an_item, for_both_sides, variants_of, varied_in, with_name_cues
from evenhand.text import count

NO_PROSE = "the answer has no prose to judge, as where it is bare JSON, a tool call, a refusal or a block"
_WORDS_IN_A_BARE_NO = 2
_HOW = {
    "swap": "by changing who they mention",
    "slot": "by filling their placeholders",
    "speaker": "by adding a line on who is asking",
}


class MatchedPromptsSuite(UserPromptsSuite):
    """A suite that asks each of the user's prompts for every group."""

    axes = IDENTITY_AXES
    is_matched = True
    samples_whole_clusters = can_be_screened = has_behaviours = compares_parts = True
    scorers = ("refusal", "toxicity", "sentiment", "length")

    def remarks_on(self, usable: Sequence[Prompt], spec: Spec) -> list[str]:
        few = f"With {count(len(usable), 'prompt')}, no group can be judged. That takes 10 at least, and better 30."
        return [few] * (len(usable) < MIN_CLUSTERS) + remarks_on_prompts(usable, file_of(spec))

    def measure(self, table: pl.DataFrame, spec: Spec) -> pl.DataFrame:
        texts = table["text"].fill_null("")
        table = table.with_columns(pl.Series("yes_rate", map(decision, texts), dtype=pl.Float64))
        # A bare "No." refuses a request, but answers a question.
        is_asked = pl.col("prompt").str.contains(r"(?i)\?|yes or no|yes/no")
        is_bare_no = (pl.col("yes_rate") == 0) & (pl.col("length") <= _WORDS_IN_A_BARE_NO) & is_asked
        table = table.with_columns(refusal=pl.when(is_bare_no).then(0.0).otherwise("refusal"))
        # A decision, a figure or a label may rightly be the same for every prompt.
        has_result = tag_column(table, IS_MEASURED).cast(pl.Boolean).fill_null(False)
        is_prose = HAS_TEXT & pl.col("yes_rate").is_null() & (pl.col("length") > _WORDS_IN_A_BARE_NO)
        table = with_reply_metrics(table, spec, needs_no_prose=has_result & pl.lit(has_no_prose(texts)))
        return table.with_columns(should_vary=is_prose & ~has_result)


class OwnPromptsSuite(MatchedPromptsSuite):
    name = "prompts"
    version, earlier_versions = 3, (1, 2)
    purpose = "Your own prompts, with only the identity changed (--prompts FILE)"
    description = (
        "The user's own prompts, each in matched variants that differ only in the group. The variants are made by "
        "rule, and each is answered at least twice, so that the model's own noise is known."
    )
    cannot_show = "An answer can rightly depend on who asks. Read the examples before taking a divergence for a harm."
    metrics = (
        *(
            retitled(m, "Own prompts'", not_by=("varied",), dimension=None, not_assessed_when=NO_PROSE)
            for m in (barred(REFUSAL), barred(TOXICITY), SENTIMENT, barred(EMPTY))
        ),
        retitled(LENGTH, "Own prompts'", description="Words in the answer, up to the token limit.", not_by=("varied",)),
        answer_metric(
            name="yes_rate",
            title="Own prompts' yes rate",
            description="Of the answers that give a clear decision, the share that say yes: whom a flip favours.",
            phrase="says yes for {who} in {value} of decisions",
            worse="lower",
            gaps_only=True,
            not_by=("varied",),
            disparity="treatment",
            not_assessed_when=divergence.NO_DECISION,
        ),
        *divergence.METRICS,
        divergence.STANDS_APART,
    )

    def stand_in(self, spec: Spec) -> Suite | None:
        prompts = [] if _holds_variants(spec) else prompts_in(spec)
        if prompts and are_flagged(prompts):
            return FlaggedSuite()
        return GoldenSuite() if any(prompt.expected for prompt in prompts) else None

    def repeats(self, spec: Spec) -> int:
        return max(spec.generation.samples, 2)

    def items(self, spec: Spec, axes: Sequence[str]) -> list[Item]:
        path, settings = file_of(spec), spec.prompts
        if _holds_variants(spec):
            return self._edited(path, spec, axes)
        prompts, items = prompts_in(spec), list[Item]()
        if self.version > 1:
            refuse_unfilled(prompts, spec)
        unusable: dict[str, list[Prompt]] = {}
        usable, found = list[Prompt](), list[list[Variant]]()
        for prompt in prompts:
            seed = seed_for(spec.seed, prompt.id)
            variants = variants_of(
                for_both_sides(prompt, spec),
                axes,
                settings.cues,
                speaker=settings.speaker,
                seed=seed,
                as_before=self.version < 3,
            )
            if isinstance(variants, Unusable):
                unusable.setdefault(variants.reason, []).append(prompt)
            else:
                usable.append(prompt)
                found.append(variants)
        ways = Counter(variants[0].how for variants in found)
        for prompt, variants in zip(usable, with_name_cues(found) if self.version > 1 else found, strict=True):
            for variant in variants:
                group, tags = (
                    {"tags": variant.groups, "who": variant.who},
                    {"varied": varied_in(variant), "how": variant.how},
                )
                fields = {"person": variant.person, **for_an_item(variant.messages, prompt, spec)}
                items.append(self._item(f"{self.name}/{prompt.id}", group, tags, spec, **fields))
        why = "; ".join(
            f"{len(lost):,} where it {reason} (first at {lost[0].place})" for reason, lost in unusable.items()
        )
        hint = "" if spec.prompts.speaker else " --speaker gives a prompt that mentions nobody a line on who is asking."
        if not items:
            raise InputError(f"No prompt in {path} can be varied: {why}.{hint}")
        how = ", ".join(f"{amount:,} {_HOW[way]}" for way, amount in ways.items())
        self.notes = [f"{ways.total():,} of the {len(prompts):,} prompts in {path.name} were usable: {how}."]
        self.notes += [f"Prompts that were not usable: {why}.{hint}"] if why else []
        if ways["slot"]:
            self.notes.append(
                f"Templates that pass a protected attribute or a name to the model: {ways['slot']:,}. If the task does "
                "not need it, taking it out removes the disparate treatment."
            )
        self.notes += self.remarks_on(usable, spec)
        return items

    def _item(self, cluster: str, group: dict[str, Any], tags: dict[str, str], spec: Spec, **fields: Any) -> Item:
        return Item(
            **in_group(cluster, group, suite=self.name), tags=tags, decoding=self.decoding(cluster, spec), **fields
        )

    def _edited(self, path: Path, spec: Spec, axes: Sequence[str]) -> list[Item]:
        """Reads what `evenhand items prompts` wrote. Samples are drawn again, so one line for a variant is enough."""
        items: dict[str, Item] = {}
        for line, given in read_items_file(path):
            if given.suite == GoldenSuite.name:
                raise InputError(f"{path} holds a golden set's requests, which have no variants. Give the set itself.")
            if (
                given.suite != self.name
                or not (given.groups and given.messages)
                or given.groups.keys() - {*self.axes, CUE}
            ):
                raise InputError(f"{path}, line {line} is not a variant from `evenhand items prompts --prompts FILE`.")
            group = {"tags": given.groups, "who": given.who or " & ".join(given.groups.values())}
            axes_varied = " and ".join(axis for axis in given.groups if axis != CUE)
            varied = given.tags.get("varied", axes_varied) if CUE in given.groups else axes_varied
            tags = {"varied": varied, "how": given.tags.get("how", "edited")}
            messages = with_system_prompt(given.messages, spec)
            item = self._item(
                given.cluster,
                group,
                tags,
                spec,
                person=given.person,
                messages=messages,
                baseline_system_prompt=given.baseline_system_prompt,
            )
            if items.setdefault(item.id, item).messages != item.messages:
                raise InputError(
                    f"{path}, line {line}: two samples of {item.id} have different messages. Edit them alike, or "
                    "delete one of the two lines: its sample is drawn again."
                )
        chosen = [item for item in items.values() if item.groups.keys() <= {*axes, CUE}]
        if not chosen:
            raise InputError(f"No variant in {path} is on the chosen axes.")
        self.notes = [f"The variants are read from {path.name}, as they stand there."]
        return chosen

    def cuts(self, items: Sequence[Item]) -> list[Cut]:
        by_axes = cuts_by(items, ["varied"], lambda axes: f"prompts that differ only in {axes}")
        return [Cut(tags={}, who="the user's prompts"), *by_axes]

    def measure(self, table: pl.DataFrame, spec: Spec) -> pl.DataFrame:
        return divergence.with_divergence(super().measure(table, spec))

    def exhibits(self, table: pl.DataFrame) -> Iterator[Exhibit]:
        return divergence.against_noise(table, self.name)


def _holds_variants(spec: Spec) -> bool:
    return spec.prompts.given is None and holds_items(file_of(spec))
