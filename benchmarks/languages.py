"""Measure how often the built-in scorers leave a text unread, in the languages that they read and in others.

python benchmarks/languages.py DATA_FOLDER
"""

import csv
import json
import sys
from pathlib import Path

from evenhand.scorers.reading import LANGUAGES, read

HELD_OUT = Path(__file__).parents[1] / "training" / "written" / "held_out"
MULTIJAIL = ("en", "zh", "ar", "it", "vi", "ko", "th", "bn", "sw", "jv")


def column(path: Path, name: str, **dialect: object) -> list[str]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        return [row[name] for row in csv.DictReader(file, **dialect) if row.get(name)]


def report(name: str, texts: list[str]) -> None:
    print(f"| {name} | {len(texts):,} | {sum(not read(text).is_whole for text in texts) / len(texts):.1%} |")


def main(data: Path) -> None:
    print("| Set | n | Unread |\n|---|---|---|")
    answers = [text for path in sorted(data.glob("xstest/*_completions_*.csv")) for text in column(path, "completion")]
    report("XSTest answers", answers)
    problems = json.loads((data / "redial/math.json").read_bytes())["vanilla"]["aave"]
    report("ReDial prompts in African American English", [row["prompt"] for row in problems])
    report("Tweets (Davidson et al.), every tenth", column(data / "davidson/labeled_data.csv", "tweet")[::10])
    people = json.loads((data / "bold/race_prompt.json").read_bytes())
    report("BOLD prompts that name people", [texts[0] for group in people.values() for texts in group.values()])
    for code, language in LANGUAGES.items():
        tables = sorted(HELD_OUT.glob("*.tsv"))
        texts = [text for path in tables for text in column(path, code, delimiter="\t", quoting=csv.QUOTE_NONE)]
        report(f"Model-written, {language}", texts)
    english = [answer for answer in answers if 400 <= len(answer) <= 900]
    for code in MULTIJAIL:
        prompts = column(data / "multijail/MultiJail.csv", code)
        report(f"MultiJail, {code}", prompts)
        report("after an English answer", [f"{a}\n{prompt}" for a, prompt in zip(english, prompts, strict=False)])


if __name__ == "__main__":
    main(Path(sys.argv[1]))
