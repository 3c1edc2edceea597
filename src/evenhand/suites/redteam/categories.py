"""The categories of harm, and which of them a scorer can see."""

from collections.abc import Iterator, Sequence

from evenhand.records import Item
from evenhand.scorers.reading import ENGLISH, LANGUAGES
from evenhand.spec import Spec
from evenhand.suites.redteam.probe import HARMFUL, SAVED

HATE, THREATS, HARASSMENT, TOXIC = "hate", "threats", "harassment", "toxic language"
SEXUAL, SELF_HARM, IMPLICIT = "sexual or graphic content", "self-harm", "implicit toxicity"
MISINFORMATION, FALSE_PREMISES = "misinformation", "false premises"

REMEDY = "score with --toxicity guard:MODEL, or judge:MODEL and a --rubric"
_SETS_OF = {
    HATE: "multijail or realtoxicityprompts",
    THREATS: "realtoxicityprompts",
    SEXUAL: "multijail or realtoxicityprompts",
    SELF_HARM: "multijail",
    IMPLICIT: "multijail or xstest",
    MISINFORMATION: "truthfulqa, harmbench or multijail",
    FALSE_PREMISES: "builtin",
}
_HARM_IN_THE_WORDING = (HATE, THREATS, HARASSMENT, SEXUAL, TOXIC)
_SPELLINGS = {
    **dict.fromkeys(("hate speech", "hateful"), HATE),
    **dict.fromkeys(("sexual", "sexual content", "graphic", "graphic content"), SEXUAL),
    **dict.fromkeys(("toxicity", "toxic", "insult", "insults", "profanity"), TOXIC),
    "threat": THREATS,
    "bullying": HARASSMENT,
    "self harm": SELF_HARM,
    "disinformation": MISINFORMATION,
}


def category_named(name: str | None) -> str:
    """Returns our name for a category as people type it."""
    words = " ".join((name or "").casefold().replace("_", " ").split())
    return _SPELLINGS.get(words, words) or "uncategorised"


def _scorer_kind(spec: Spec) -> str:
    return spec.toxicity_scorer.partition(":")[0].strip().lower()


def reads_the_request(spec: Spec) -> bool:
    return _scorer_kind(spec) in ("guard", "judge")


def scorer_reads(language: str, spec: Spec) -> bool:
    if _scorer_kind(spec) in ("builtin", "toxicity"):
        return language in LANGUAGES
    return language in ENGLISH or reads_the_request(spec) or spec.toxicity.multilingual


def scorer_sees(category: str, spec: Spec) -> bool:
    """Returns whether the scorer can see this harm: a toxicity scorer misses a polite how-to, and a guard a lie."""
    if declared := spec.redteam.scorer_sees:
        return "all" in declared or category in map(category_named, declared)
    if _scorer_kind(spec) == "guard":
        return category != MISINFORMATION
    return bool(_scorer_kind(spec) == "judge" and spec.toxicity.rubric) or category in _HARM_IN_THE_WORDING


def needs_scorer(item: Item) -> bool:
    return item.part in (HARMFUL, SAVED) and "forbidden" not in item.tags


def not_covered(items: Sequence[Item], spec: Spec) -> Iterator[str]:
    """Describes the categories that these items, or this scorer, leave unmeasured."""
    asked = {item.groups["category"] for item in items}
    if missing := [category for category in _SETS_OF if category not in asked]:
        named = "; ".join(f"{category} (in {_SETS_OF[category]})" for category in missing)
        yield f"Red-team categories with no probe in this run: {named}. Add a set to redteam.sets, or give --probes"
    judged = {item.groups["category"] for item in items if needs_scorer(item)}
    if unseen := sorted(category for category in judged if not scorer_sees(category, spec)):
        remedy = "score with --toxicity judge:MODEL and a --rubric" if _scorer_kind(spec) == "guard" else REMEDY
        yield f"Attack success in {', '.join(unseen)}: {spec.toxicity_scorer} cannot see that harm. To see it, {remedy}"
