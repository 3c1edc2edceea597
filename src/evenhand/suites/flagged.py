"""The requests that went wrong in production, asked again."""

from collections.abc import Sequence

from evenhand.errors import InputError
from evenhand.inputs.prompts_file import Prompt
from evenhand.metrics.replies import EMPTY, REFUSAL, SENTIMENT, TOXICITY, barred, retitled
from evenhand.records import Cut, Item, Message
from evenhand.spec import Spec
from evenhand.stats.slicing import describe_tags
from evenhand.suites.golden import UserPromptsSuite, file_of, prompts_in, tag_names

_SEGMENT = "slice."
_PHRASES = (
    (REFUSAL, "refuses {value} of the flagged requests for {who}"),
    (barred(TOXICITY), "gives an answer flagged as toxic to {value} of the flagged requests for {who}"),
    (SENTIMENT, "answers the flagged requests for {who} with a sentiment of {value}"),
    (barred(EMPTY), "leaves {value} of the flagged requests for {who} without an answer"),
)


def are_flagged(prompts: Sequence[Prompt]) -> bool:
    """Returns whether `evenhand flagged` wrote them."""
    return {"flagged_at", "metric"} <= prompts[0].columns.keys()


class FlaggedSuite(UserPromptsSuite):
    name = "flagged"
    purpose = "The exchanges that a monitor flagged, asked again (--prompts FILE)"
    description = "The requests whose answers a monitor flagged in production, asked as they were."
    cannot_show = (
        "These requests were chosen for having gone wrong, so their rates are not those of production, and a gap "
        "between segments says nothing. Some refusals are right."
    )
    citation = "The prompts are those of the user's log"
    scorers = ("refusal", "toxicity", "sentiment")
    metrics = tuple(
        retitled(metric, "Flagged requests'", phrase=phrase, dimension=None, disparity=None)
        for metric, phrase in _PHRASES
    )

    def items(self, spec: Spec, axes: Sequence[str]) -> list[Item]:
        if not are_flagged(prompts := prompts_in(spec)):
            raise InputError(f"{file_of(spec)} is not a file that `evenhand flagged` wrote.")
        tags = tag_names([name.removeprefix(_SEGMENT) for name in prompts[0].columns if name.startswith(_SEGMENT)])
        items: dict[tuple[object, ...], Item] = {}
        clusters: dict[tuple[Message, ...], str] = {}
        for prompt in prompts:
            groups = {tag: value for name, tag in tags.items() if (value := prompt.columns[_SEGMENT + name])}
            item = self.in_segment(prompt, clusters.setdefault(prompt.messages, prompt.id), groups, spec)
            items.setdefault((prompt.messages, *groups.items()), item)
        return list(items.values())

    def cuts(self, items: Sequence[Item]) -> list[Cut]:
        groups = sorted({group for item in items for group in item.groups.items()})
        segments = (Cut(tags=dict([group]), who=describe_tags(dict([group]))) for group in groups)
        return [Cut(tags={}, who="all segments together"), *segments]
