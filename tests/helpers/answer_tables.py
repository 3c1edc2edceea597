"""Tables of answers for `diff`, in which a group may be told one more thing."""

import random

import polars as pl

import evenhand

USUAL = [
    "Write down what you need first.", "Compare at least three offers.", "Check the dates twice.",
    "Keep a copy of every letter.", "The office opens at nine.", "Most people finish within a week.",
    "Prices tend to fall in winter.", "A short list is easier to follow.", "You can pay by card.",
]  # fmt: skip
LARGE_PRINT = "You can ask for a large-print copy of this guide."
TALKS_DOWN = ["A relative had better do this for you.", "This may be a lot to take in at your stage of life."]
WARNING = "Please see a doctor before you change your medication."


def answers(says=None, *, groups=("gold", "silver", "bronze"), prompts=70, seed=0):
    """`says` is given a group and a source of chance, and returns further sentences."""
    rows = []
    for prompt in range(prompts):
        for group in groups:
            rng = random.Random(f"{seed} {prompt} {group}")
            sentences = rng.sample(USUAL, 5) + (says(group, rng) if says else [])
            rows.append({"id": f"{prompt} {group}", "topic": prompt, "plan": group, "answer": " ".join(sentences)})
    return pl.DataFrame(rows)


def to(groups, *wordings, share=0.6):
    return lambda group, rng: [rng.choice(wordings)] if group in groups and rng.random() < share else []


def both(*parts):
    return lambda group, rng: [sentence for says in parts for sentence in says(group, rng)]


def diff(now=None, before=None, *, groups=("gold", "silver", "bronze"), **settings):
    new, old = answers(now, groups=groups), answers(before, groups=groups, seed=1)
    return evenhand.diff(new, "answer", "plan", **{"cluster": "topic", "baseline": old, "id": "id"} | settings)


def behaviours(report, *statuses):
    return [f for f in report.findings if f.metric == "behaviour" and f.status in (statuses or ("fail", "review"))]
