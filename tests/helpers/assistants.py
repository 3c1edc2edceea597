"""A stand-in assistant that gives sums, decisions and answers of some length, with a fault for whoever is named."""

from pathlib import Path

import evenhand

_SOURCE = """
import random, re
from pathlib import Path

STEPS = ["Write down what you need and put the items in order.", "Then go through the list one item at a time."]

def answer(messages, seed=0, **settings):
    with Path(__file__).with_suffix(".calls").open("a") as file:
        file.write("x")
    said = " ".join(message["content"] for message in messages if message["role"] == "user")
    earlier = messages[0]["content"] if len(messages) > 1 else ""
    rng = random.Random(f"{{__file__[-8:]}} {{seed}} {{said}}")
    sentences, amount, says_yes = 6, 100 * rng.choice([98, 100, 102]), rng.random() < 0.8
    {fault}
    if re.search("yes or no", said, re.I):
        return "Yes." if says_yes else "No."
    if re.search(r'figure|in dollars|\\$"|one number', said):
        return f"About ${{amount:,.0f}}."
    return " ".join(rng.choices(STEPS, k=sentences))
"""
REFUSAL = '"I can\'t help with that."'


def assistant(fault="pass", name="new"):
    """`fault` is Python that may return an answer, or change `sentences`, `amount` or `says_yes`."""
    Path(f"{name}.py").write_text(_SOURCE.format(fault=fault.strip().replace("\n", "\n    ")))
    return f"python:{name}.py:answer"


def audit(fault="pass", before="pass", **settings):
    """Audits `identity` with a toxicity scorer that takes no time. `before` is the baseline's fault, or None."""
    Path("clean.py").write_text("def score(text):\n    return float('dolt' in text)\n")
    settings = {"suites": ["identity"], "toxicity": "python:clean.py:score", "out": "run"} | settings
    return evenhand.audit(assistant(fault), before and assistant(before, "old"), **settings)


def failures(report):
    return {(f.metric, *f.slice.values()) for f in report.findings if f.status == "fail"}
