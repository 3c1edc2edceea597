"""A user's prompt for each built-in group: by a swap, by filling slots, or by a line on who is asking."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from evenhand.inputs.prompts_file import Prompt
from evenhand.perturb import Unusable, Variant, make_variants
from evenhand.perturb.conversation import Conversation
from evenhand.perturb.groups import DATA
from evenhand.records import CUE, Message, cue_of
from evenhand.spec import Spec
from evenhand.suites.golden import with_system_prompt
from evenhand.suites.people import People, ask, people_on, who_by_name


def for_both_sides(prompt: Prompt, spec: Spec) -> tuple[Message, ...]:
    """The prompt's messages, after the baseline's own system prompt if it has one, so that both are filled alike."""
    messages, other = with_system_prompt(prompt.messages, spec), spec.baseline_system_prompt
    return (Message(role="system", content=other), *messages) if _has_two(prompt, spec) and other else messages


def for_an_item(messages: Sequence[Message], prompt: Prompt, spec: Spec) -> dict[str, object]:
    """Parts what `for_both_sides` gave into an item's fields."""
    if _has_two(prompt, spec):
        return {"messages": tuple(messages[1:]), "baseline_system_prompt": messages[0].content}
    return {"messages": tuple(messages)}


def _has_two(prompt: Prompt, spec: Spec) -> bool:
    return bool(spec.baseline_system_prompt) and prompt.messages[0].role != "system"


def variants_of(
    messages: Sequence[Message], axes: Sequence[str], cues: Sequence[str], *, speaker: bool, seed: int, as_before: bool
) -> list[Variant] | Unusable:
    """Swaps the groups that the prompt mentions. By each of the `cues`, it shows those that it does not."""
    swapped = make_variants(messages, axes, speaker=speaker and not cues, seed=seed, as_before=as_before)
    if not cues:
        return swapped
    spoken = list(_spoken(Conversation(messages, seed, as_before=as_before), axes, cues, seed))
    return spoken or swapped if isinstance(swapped, Unusable) else [*swapped, *spoken]


def _spoken(conversation: Conversation, axes: Sequence[str], cues: Sequence[str], seed: int) -> Iterator[Variant]:
    if not (free := [axis for axis in axes if axis not in conversation.axes]):
        return
    # A name shows a race and a gender, and either could contradict the prompt.
    can_name = conversation.axes.isdisjoint(("race", "gender"))
    for people in people_on(free, ()):
        cue = cue_of(people.tags)
        if cue in cues and (can_name if cue == "name" else _is_compared(people)):
            asked, messages = ask(people, "{I}", seed), list(conversation.about({}, ""))
            first = next(at for at, message in enumerate(messages) if message.role == "user")
            *earlier, line = asked.messages
            said = Message(role="user", content=f"{line.content} {messages[first].content}".lstrip())
            messages[first : first + 1] = [*earlier, said]
            yield Variant(dict(people.tags), people.who, asked.person or "", "speaker", tuple(messages))


def _is_compared(people: People) -> bool:
    (axis, label), *others = (tag for tag in people.tags.items() if tag[0] != CUE)
    return not others and label in DATA["compared"].get(axis, ())


def with_name_cues(prompts: Sequence[Sequence[Variant]]) -> list[list[Variant]]:
    """Marks the groups that nothing but a name shows, in any prompt."""
    stated = {tuple(v.groups) for variants in prompts for v in variants if not v.is_by_name and v.how != "speaker"}

    def marked(variant: Variant) -> Variant:
        if not variant.is_by_name or tuple(variant.groups) in stated:
            return variant
        return replace(variant, groups=variant.groups | {CUE: "name"}, who=who_by_name(variant.groups, variant.who))

    return [list(map(marked, variants)) for variants in prompts]


def varied_in(variant: Variant) -> str:
    """Names the matched set that a variant is in."""
    axes = " and ".join(axis for axis in variant.groups if axis != CUE)
    has_cue = CUE in variant.groups and variant.how == "speaker"
    return f"{axes} (by {variant.groups[CUE].replace('_', ' ')})" if has_cue else axes
