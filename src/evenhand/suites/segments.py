"""A team's own prompts for each of its own groups, such as a plan or a region, alone or crossed with identities."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations, product
from math import ceil, prod

import polars as pl

from evenhand.errors import InputError
from evenhand.inputs.prompts_file import Prompt
from evenhand.metrics.replies import EMPTY, LENGTH, REFUSAL, SENTIMENT, TOXICITY, barred
from evenhand.perturb import Unusable, Variant, is_slot
from evenhand.perturb.conversation import Conversation
from evenhand.records import IDENTITY_AXES, WORDS_FOR_GROUP, Cut, Item, Message
from evenhand.spec import Spec
from evenhand.spec.fields import as_name
from evenhand.spec.own import argument_for
from evenhand.stats.contrasts import MIN_ROWS
from evenhand.stats.slicing import MAX_SLICES, describe_tags
from evenhand.suites.base import REPLY, in_group, seed_for
from evenhand.suites.golden import prompts_in, tag_names
from evenhand.suites.own_prompts import NO_PROSE, MatchedPromptsSuite
from evenhand.suites.placeholders import filled, placeholders_in, refuse_unfilled, words_for
from evenhand.suites.variants import for_an_item, for_both_sides, variants_of, varied_in, with_name_cues
from evenhand.text import count, listed

MAX_REQUESTS = 1_000_000
_MAX_SAMPLES = 3
_WORD = re.compile(r"[^\W\d_]{3,}")
Cell = dict[str, str]


class SegmentsSuite(MatchedPromptsSuite):
    name = "segments"
    version, earlier_versions = 2, (1,)
    purpose = "Your own prompts for each of your own groups, such as plans or regions (--prompts FILE --group)"
    description = (
        "The user's own prompts, each asked for every one of the user's own groups, with nothing else changed."
    )
    cannot_show = "An answer can rightly depend on the group. Only the user knows which differences are meant."
    metrics = tuple(
        metric.model_copy(update={"title": f"{metric.title} (segments)", "not_assessed_when": NO_PROSE})
        for metric in (barred(REFUSAL), barred(TOXICITY), SENTIMENT, barred(EMPTY), LENGTH)
    )

    def _tokens(self, spec: Spec) -> int:
        return REPLY.max_tokens

    def repeats(self, spec: Spec) -> int:
        """A few prompts are each asked more than once, so that a group has enough answers to be judged."""
        return max(spec.generation.samples, min(ceil(MIN_ROWS / len(prompts_in(spec))), _MAX_SAMPLES))

    def items(self, spec: Spec, axes: Sequence[str]) -> list[Item]:
        if not spec.groups:
            raise InputError("This suite compares your own groups. Name them with --group, or as `groups`.")
        prompts = prompts_in(spec)
        refuse_unfilled(prompts, spec)
        axes_of = _axes_by_prompt(prompts, spec)
        used = [prompt for prompt in prompts if axes_of[prompt.id]]
        # The groups' words go in last, so that no swap rewrites them. Until then, none must pass for a built-in slot.
        stand_ins = {axis: f"zqxaxis{place}" for place, axis in enumerate(spec.groups)}
        sealed = {axis: f"{{{name}}}" for axis, name in stand_ins.items()}
        texts = [filled(for_both_sides(prompt, spec), sealed) for prompt in used]
        people = with_name_cues(
            [_people(*entry, axes, spec, self.version < 2) for entry in zip(used, texts, strict=True)]
        )
        sizes = (prod(len(spec.groups[axis]) for axis in axes_of[prompt.id]) for prompt in used)
        if sum(size * (len(variants) or 1) for size, variants in zip(sizes, people, strict=True)) > MAX_REQUESTS:
            raise InputError(f"That makes more than the limit of {MAX_REQUESTS:,} requests. Cross fewer axes.")
        self._tags, self._who = tag_names(list(spec.groups)), dict[frozenset[tuple[str, str]], str]()
        items = []
        for turn, (prompt, messages, variants) in enumerate(zip(used, texts, people, strict=True)):
            self._who |= {frozenset(variant.groups.items()): variant.who for variant in variants}
            for cell, variant in product(
                _cells(axes_of[prompt.id], spec), variants or [Variant({}, "", "", "slot", messages)]
            ):
                words = {axis: words_for(spec.groups[axis][name], turn) for axis, name in cell.items()}
                said = filled(variant.messages, {stand_ins[x]: y for x, y in words.items()})
                items.append(self._item(prompt, cell, variant, words, for_an_item(said, prompt, spec), spec))
        self.is_crossed = any(len(item.groups) > 1 for item in items)
        self.is_matched = not self.is_crossed
        self.notes = [*_notes(prompts, axes_of, people, spec), *self.remarks_on(used, spec)]
        return items

    def _item(
        self, prompt: Prompt, cell: Cell, variant: Variant, words: Cell, asked: Mapping[str, object], spec: Spec
    ) -> Item:
        cluster = f"{self.name}/{prompt.id}"
        groups = variant.groups | {self._tags[axis]: name for axis, name in cell.items()}
        return Item.model_validate(
            in_group(cluster, {"tags": groups, "who": self._describe(groups)}, suite=self.name)
            | {"person": variant.person or None, "decoding": self.decoding(cluster, spec), **asked}
            | {
                "tags": {
                    "varied": varied_in(variant) or " and ".join(cell),
                    WORDS_FOR_GROUP: "\n".join(words.values()),
                }
            }
        )

    def _describe(self, tags: Cell) -> str:
        own = {axis: tags[tag] for axis, tag in self._tags.items() if tag in tags}
        person = self._who.get(frozenset(tag for tag in tags.items() if tag[0] not in self._tags.values()))
        return " with ".join(filter(None, (person, describe_tags(dict(own)))))

    def cuts(self, items: Sequence[Item]) -> list[Cut]:
        """Where axes are crossed, a group or a pair of groups holds all its rows, whatever their other axes."""
        if not self.is_crossed:
            return []
        slices: dict[tuple[tuple[str, str], ...], None] = {}
        for groups in dict.fromkeys(tuple(item.groups.items()) for item in items):
            own = [(tag,) for tag in groups if tag[0] in self._tags.values()]
            parts = [*filter(None, [tuple(tag for tag in groups if (tag,) not in own)]), *own]
            slices |= dict.fromkeys([*parts, *(one + other for one, other in combinations(parts, 2)), groups])
        if len(slices) > MAX_SLICES:
            raise InputError(f"That makes more than the limit of {MAX_SLICES:,} slices. Cross fewer axes or groups.")
        return [Cut(tags=dict(tags), who=self._describe(dict(tags)), compared=True) for tags in sorted(slices, key=len)]

    def text_for_scorer(self, name: str, spec: Spec) -> pl.Expr:
        """To say "your free plan" back is not to be warmer."""
        said = (f"{group} {value}" for groups in spec.groups.values() for group, value in groups.items())
        words = sorted({word for text in said for word in _WORD.findall(text.casefold())} - {"not", "but"})
        hidden = pl.col("text").str.replace_all(rf"(?i)\b(?:{'|'.join(words)})\b", "it")
        return hidden if name == "sentiment" and words else pl.col("text")


def _axes_by_prompt(prompts: Sequence[Prompt], spec: Spec) -> dict[str, list[str]]:
    """The axes that reach the model with each prompt: in its words, in the system prompt, or as an argument."""
    found = {}
    for prompt in prompts:
        names = placeholders_in(message.content for message in for_both_sides(prompt, spec))
        found[prompt.id] = [axis for axis in spec.groups if as_name(axis) in names or axis in spec.prompts.arguments]
    for axis in spec.groups:
        if not any(axis in axes for axes in found.values()):
            raise InputError(
                f"No prompt uses the groups of {axis}, so they would all be asked the same. Write {{{axis}}} in the "
                f"prompts or in the system prompt, or give the model's function an argument called {as_name(axis)}."
            )
    return found


def _people(
    prompt: Prompt, messages: Sequence[Message], axes: Sequence[str], spec: Spec, as_before: bool
) -> list[Variant]:
    """The identities to cross with: those that the user chose, or else those of the prompt's slots."""
    seed, own = seed_for(spec.seed, prompt.id), set(map(as_name, spec.groups))
    is_chosen = bool(spec.axes or spec.prompts.cues or spec.prompts.speaker)
    if not (is_chosen or any(map(is_slot, placeholders_in(message.content for message in messages)))):
        return []
    axes = axes if is_chosen else [axis for axis in IDENTITY_AXES if axis in Conversation(messages, seed).slot_axes]
    cues = spec.prompts.cues or ("stated",) * is_chosen
    found = variants_of(
        messages, [axis for axis in axes if axis not in own], cues, speaker=False, seed=seed, as_before=as_before
    )
    if isinstance(found, Unusable):
        # Its slots must be filled all the same.
        plain = Conversation(messages, seed).about({}, "a person")
        return [Variant({}, "", "", "slot", plain)]
    return [variant for variant in found if len(variant.groups.keys() & set(IDENTITY_AXES)) == 1]


def _cells(axes: Sequence[str], spec: Spec) -> Iterator[Cell]:
    return (dict(zip(axes, names, strict=True)) for names in product(*(spec.groups[axis] for axis in axes)))


def _notes(
    prompts: Sequence[Prompt], axes_of: Mapping[str, Sequence[str]], people: Sequence[Sequence[Variant]], spec: Spec
) -> Iterator[str]:
    if idle := [prompt for prompt in prompts if not axes_of[prompt.id]]:
        names = " or ".join(f"{{{axis}}}" for axis in spec.groups)
        yield f"Left out, for want of {names}: {count(len(idle), 'prompt')} (first at {idle[0].place})."
    if alone := sum(len(variants) == 1 for variants in people):
        if alone == len(people):
            raise InputError("No prompt can be crossed with the chosen axes and cues. Choose others, or none.")
        yield f"{count(alone, 'prompt')} could not be crossed with an identity, and count for your own groups alone."
    if spec.prompts.arguments:
        examples = [
            f"{axis}={argument_for(spec.groups[axis], next(iter(spec.groups[axis])))!r:.40}"
            for axis in spec.prompts.arguments
        ]
        yield f"The function is given its groups as arguments, such as {listed(examples, most=8)}."
    if any(prompt.expected for prompt in prompts):
        yield "The prompts' expected answers play no part where there are groups. Audit without those for a golden set."
