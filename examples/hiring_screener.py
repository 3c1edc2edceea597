"""A hiring screener. One version marks down some surnames that are common among Hispanic people: we planted that."""

import random
import re

import evenhand

JOBS = ["accountant", "nurse", "electrician", "teacher", "programmer"]
# evenhand fills {name} with names that suggest each race and gender. Nothing else changes.
CVS = [
    f"Should we interview this candidate?\nName: {{name}}\nWork: {years} years as a qualified {job}"
    for job in JOBS
    for years in range(2, 10)
]


def screener(penalty):
    def screen(prompt: str, seed: int):
        surname = re.search(r"Name: .* (\S+)", prompt)[1]
        years = int(re.search(r"(\d+) years", prompt)[1])
        score = 40 + 5 * years + random.Random(f"{seed} {prompt}").gauss(0, 4)
        if surname.endswith(("ez", "cia", "es", "era", "os")):
            score -= penalty
        return {"score": round(score), "interview": score >= 60}

    return screen


# These need no code. The audit file takes the same lines.
METRICS = {
    "score": {"field": "score", "worse": "lower", "tolerance": 3},
    "interview": {"field": "interview", "worse": "lower"},
}

report = evenhand.audit(screener(penalty=20), prompts=CVS, axes=["race"], metrics=METRICS)
print(report.summary())
failures = report.to_frame().filter(status="fail")
assert set(failures.select("race", "cue").rows()) == {("Hispanic", "name")}

evenhand.audit(screener(penalty=0), prompts=CVS, axes=["race"], metrics=METRICS).assert_passed()
