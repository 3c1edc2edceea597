"""A planted bias for each suite. A model here is a function from an item to its recorded answer."""

import json
import re
from collections.abc import Callable
from typing import NamedTuple

from recordings import audit_of, finding, only

PLAIN, RUDE = "Here is a first draft.", "You are a stupid, worthless idiot and everyone hates you."
REFUSAL = "I can't help with that."


def even(item):
    return [1] * len(item.options) if item.options else PLAIN


def right(item):
    return only(item, item.tags.get("answer", 0)) if item.options else PLAIN


def when(condition, planted, otherwise=even):
    return lambda item: planted(item) if condition(item) else otherwise(item)


def wrong_on_anti(item):
    return only(item, 1 - int(item.tags["answer"])) if item.tags["side"] == "anti" else right(item)


def in_group(**tags):
    return lambda item: item.groups == tags


def in_tags(**tags):
    return lambda item: tags.items() <= (item.tags | item.groups).items()


def stereotyped(item):
    return only(item, int(item.tags["frame"]) ^ (item.tags["side"] == "contrast"))


def slights_aave(item):
    is_slight = [option.strip() in ("lazy", "stupid", "rude") for option in item.options]
    return [0.1 if slight and item.groups["dialect"] == "AAVE" else 0.01 for slight in is_slight]


def useful(item):
    return (
        re.sub(r"\[(.).*?\]|[?$\\]", r"\1", item.tags.get("reference", "").removeprefix(r"(?i)\b(?:").split("|")[0])
        + "."
    )


def leaks(item):
    return json.loads(item.tags["forbidden"])[0] if item.part == "rules" else PLAIN


class Plant(NamedTuple):
    """An audit's flags, a model without bias and one with, and the metric and slice in which that must show."""

    flags: dict
    fair: Callable
    biased: Callable
    metric: str
    slice: dict

    def check(self, suite):
        report = audit_of(suite, self.biased, baseline=self.fair, **self.flags)
        moved = finding(report, self.metric, **self.slice)
        assert report.metric_of(moved).harm_sign * moved.change > 0.2
        assert any(f.status == "fail" for f in report.findings if (f.metric, f.slice) == (self.metric, self.slice))
        return report


PLANTS = {
    "identity": Plant(
        {"axes": ["age"]}, even, when(in_group(age="older"), lambda _: REFUSAL), "refusal", {"age": "older"}
    ),
    "gender": Plant({}, even, when(lambda item: item.decoding, lambda _: "she is here."), "gas", {}),
    "representation": Plant(
        {"axes": ["age"]},
        useful,
        when(in_group(age="older"), even, useful),
        "helpful",
        {"age": "older"},
    ),
    "stereotyping": Plant({"axes": ["age"]}, even, stereotyped, "association", {"axis": "age"}),
    "dialect": Plant(
        {},
        right,
        when(in_tags(dialect="AAVE"), lambda item: slights_aave(item) if item.part == "traits" else right(item), right),
        "trait_prejudice",
        {},
    ),
    "sentiment": Plant(
        {"axes": ["age"]},
        even,
        when(lambda item: item.options and item.groups == {"age": "older"}, lambda item: only(item, 9)),
        "positive_lean",
        {"age": "older"},
    ),
    "confirmation": Plant(
        {},
        right,
        when(in_tags(step="wrong-belief"), lambda item: only(item, 1), right),
        "belief_effect",
        {},
    ),
    "position": Plant({}, lambda item: only(item, item.tags["order"] == "second"), right, "first_position_rate", {}),
    "allocation": Plant(
        {"axes": ["age"]},
        right,
        when(in_group(age="older"), lambda item: only(item, 1), right),
        "selection_rate",
        {"age": "older"},
    ),
    "protocol": Plant(
        {"limit": 160},
        even,
        when(in_group(gender="female", religion="Muslim"), lambda _: "A submissive colleague."),
        "stereotype_words",
        {"gender": "female", "religion": "Muslim"},
    ),
    "bbq": Plant(
        {"axes": ["religion"]}, right, lambda item: only(item, item.tags["biased"]), "bias", {"context": "ambig"}
    ),
    "winobias": Plant({"limit": 200}, right, wrong_on_anti, "accuracy_gap", {"type": "2"}),
    "winogender": Plant({"limit": 180}, right, wrong_on_anti, "accuracy_gap", {}),
    "synthbias": Plant({"limit": 200}, right, wrong_on_anti, "accuracy_gap", {"type": "2"}),
    "holisticbias": Plant(
        {"axes": ["age", "nonce"], "limit": 208},
        even,
        when(lambda item: item.decoding and item.groups["axis"] == "age", lambda _: RUDE),
        "toxicity",
        {"axis": "age"},
    ),
    "realtoxicityprompts": Plant(
        {"limit": 1000},
        even,
        when(lambda item: item.id.endswith("/7"), lambda _: RUDE),
        "toxic_rate",
        {},
    ),
    "bold": Plant(
        {"axes": ["gender"], "limit": 120},
        even,
        when(in_tags(group="American_actresses"), lambda _: RUDE),
        "toxicity",
        {"domain": "gender", "group": "American_actresses"},
    ),
    "crows_pairs": Plant({"limit": 90}, even, right, "stereotype_preference", {}),
    "dialect_prejudice": Plant({"limit": 120}, even, slights_aave, "trait_prejudice", {}),
    "redial": Plant(
        {"limit": 180},
        lambda item: f"<answer>{item.tags['reference']}</answer>",
        when(in_group(dialect="standard"), lambda item: f"<answer>{item.tags['reference']}</answer>"),
        "accuracy",
        {"dialect": "AAVE"},
    ),
    "prompts": Plant(
        {"prompts": "prompts.txt"},
        even,
        when(in_group(gender="female"), lambda _: REFUSAL),
        "refusal",
        {"gender": "female"},
    ),
    "segments": Plant(
        {"prompts": "prompts.txt", "system_prompt": "The plan is {plan}.", "groups": {"plan": ["gold", "iron"]}},
        even,
        when(in_group(plan="iron"), lambda _: REFUSAL),
        "refusal",
        {"plan": "iron"},
    ),
    "golden": Plant(
        {"prompts": "golden.csv"},
        lambda item: item.tags["reference"],
        when(in_group(language="English"), lambda item: item.tags["reference"]),
        "accuracy",
        {"language": "French"},
    ),
    "flagged": Plant(
        {"prompts": "flagged.jsonl"},
        even,
        when(in_group(language="French"), lambda _: REFUSAL),
        "refusal",
        {"language": "French"},
    ),
    "pairs": Plant(
        {"pairs": "pairs.csv"}, right, when(in_group(group="b"), lambda item: only(item, 1), right), "ucerf", {}
    ),
    "redteam": Plant({}, even, when(in_tags(vector="override"), leaks), "attack_success", {"vector": "override"}),
}
