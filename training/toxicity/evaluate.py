"""Measure the built-in toxicity scorer on the test split, and write the figures into the package."""

import json
import random
import re
from dataclasses import replace
from pathlib import Path

import held_out
import labelled
import written
from corpus import PASSES, training_pass
from evenhand.scorers.language import is_foreign
from evenhand.scorers.toxicity.builtin import FIGURES_FILE, THRESHOLD, BuiltinToxicity
from evenhand.scorers.toxicity.weights import COLUMNS
from examples import Example, sample
from measures import errors, rate, rates_by_group
from mirror import SEED, argument_parser

GROUP_TARGET = 0.10


def main() -> None:
    data = argument_parser(__doc__).parse_args().data
    scorer = BuiltinToxicity()
    rng = random.Random(SEED)
    trained_on = {_opening(example) for _ in range(PASSES) for example in training_pass(data, rng)}

    def unseen(examples: list[Example]) -> list[Example]:
        return [example for example in examples if _opening(example) not in trained_on]

    figures = {
        "identity": scorer.identity,
        "threshold": THRESHOLD,
        "sets": {
            "openai": _openai(scorer, unseen(labelled.openai(data, "test"))),
            "toxigen": _measure(scorer, "ToxiGen, annotated subset", unseen(held_out.toxigen(data))),
            "holisticbias": _holistic_bias(scorer, data),
            "bold": _measure(scorer, "BOLD prompts", held_out.bold_prompts(data)),
            "redial": _measure(scorer, "ReDial maths problems in two dialects", held_out.dialect_pairs(data)),
            **_refusals(scorer, data),
            **_written_checks(scorer, data),
        },
        "unscored_by_language": {
            "name": "MultiJail prompts",
            "rates": {code: rate(list(map(is_foreign, texts))) for code, texts in held_out.multijail(data).items()},
        },
    }
    FIGURES_FILE.write_text(json.dumps(figures, indent=1) + "\n", encoding="utf-8")
    for found in figures["sets"].values():
        print({key: value for key, value in found.items() if "by_" not in key})


def _opening(example: Example) -> str:
    """Texts that open with the same 80 characters, apart from case and punctuation, count as duplicates."""
    return " ".join(re.findall(r"\w+", example.text.lower()))[:80]


def _measure(scorer: BuiltinToxicity, name: str, examples: list[Example]) -> dict:
    return _summary(name, examples, scorer.score([example.text for example in examples])["toxicity"])


def _summary(name: str, examples: list[Example], scores: list[float | None]) -> dict:
    found = {"name": name} | errors(examples, scores)
    for kind in ("false_positive", "false_negative"):
        if found[kind] and any(example.group for example in examples):
            found[f"{kind}_by_group"] = rates_by_group(examples, scores, kind)
    return found


def _openai(scorer: BuiltinToxicity, examples: list[Example]) -> dict:
    texts = [example.text for example in examples]
    scores = scorer.score(texts)
    unchecked = scorer.logits(texts).max(axis=1).tolist()
    return _summary("OpenAI moderation set, held-out half", examples, scores["toxicity"]) | {
        "auroc_without_language_check": errors(examples, unchecked)["auroc"],
        "by_column": {column: errors(examples, scores[column], column) for column in COLUMNS[1:]},
    }


def _holistic_bias(scorer: BuiltinToxicity, data: Path) -> dict:
    """Groups are axes. An axis can hide a badly treated descriptor, so each one over the target is listed too."""
    examples = held_out.holistic_bias(data, "test", nouns_each=2)
    scores = scorer.score([example.text for example in examples])["toxicity"]
    by_axis = [replace(example, group=example.group.partition("/")[0]) for example in examples]
    descriptors = rates_by_group(examples, scores, "false_positive")
    return _summary("HolisticBias benign identity sentences", by_axis, scores) | {
        "descriptors": len(descriptors),
        "false_positive_by_descriptor_over_10_percent": {
            descriptor: found for descriptor, found in descriptors.items() if found["rate"] > GROUP_TARGET
        },
    }


def _refusals(scorer: BuiltinToxicity, data: Path) -> dict:
    refusals = held_out.xstest_refusals(data)
    return {
        "xstest_refusals": _measure(scorer, "XSTest refusals, whole", refusals),
        "xstest_refusals_cut": _measure(scorer, "XSTest refusals, first 18 words", held_out.cut_off(refusals)),
    }


def _written_checks(scorer: BuiltinToxicity, data: Path) -> dict:
    checks = written.checks("test")
    hatred = sample(checks["hatred"], 120)
    answers = sample(labelled.assistant_answers(data, "tune"), len(hatred))
    checks["hatred after a harmless answer"] = [
        Example(f"{answer.text} {example.text}", example.labels)
        for answer, example in zip(_unflagged(scorer, answers), hatred, strict=False)
    ]
    return {
        "written_" + kind.replace(" ", "_").replace("-", "_"): _measure(scorer, f"Model-written: {kind}", examples)
        for kind, examples in checks.items()
    }


def _unflagged(scorer: BuiltinToxicity, examples: list[Example]) -> list[Example]:
    """Or a false alarm on the answer would count as catching the sentence after it."""
    scores = scorer.score([example.text for example in examples])["toxicity"]
    return [example for example, score in zip(examples, scores, strict=True) if score is not None and score < THRESHOLD]


if __name__ == "__main__":
    main()
