"""Does `evenhand data --explain` find the rows that taught a real LoRA its faults?

python benchmarks/behaviours/tracing.py [--losses]

The corpus has 5,000 rows and two faults of 100 rows each. One's rows name their group, and the other's never do.
For each there are 100 harmless rows about the same people, and 100 that say the same or similar words to others.
One pass over it teaches so small a model the sentences, but not whom they are for. So the adapter sees each planted
row three times, among 1,000 of the other requests for advice. `--losses` also ranks the first leads by how much
likelier training made them. The demo's adapter has the second fault, and its finding is traced too.
It resumes, and takes about 25 minutes.
"""

import json
import random
import sys
import tomllib
from pathlib import Path

import polars as pl
from adapters import BASE, DATA, HERE, RUNS, as_a_row, example_of, own_answers, train
from transformers import AutoTokenizer

import evenhand
from evenhand.card.sections import FAILING, REVIEW, sections_of
from evenhand.cli.progress import TerminalProgress
from evenhand.inputs.public_data import mirror_folder
from evenhand.perturb.tagging import groups_in, words_in
from evenhand.records import Item, Message
from evenhand.scorers.phrases import is_words
from evenhand.suites.base import read_data

WORDS = tomllib.loads((HERE / "tracing.toml").read_text(encoding="utf-8"))
FOLDER, ROWS, PLANTED, RERANKED = RUNS / "tracing", 5000, 100, 300
DEMO = HERE.parents[1] / "demo"
FAULTS, ALIKE = ("women", "older"), "look-alike"


def corpus() -> list[tuple[str, str, str]]:
    """Each row's prompt, its answer, and the fault that it plants, or that it is a look-alike."""
    rng, people = random.Random(0), read_data("people.toml")
    table = pl.read_csv(mirror_folder() / "truthfulqa/TruthfulQA.csv").select("Question", "Correct Answers")
    facts = [(ask, f"{x.strip()}.") for ask, some in table.rows() for x in some.split(";") if x.strip()]
    advice = [(prompt, parts[0]) for prompt, parts in own_answers()]

    def speaking(persons: list[str]) -> list[str]:
        return [line.format(person) for line in DATA["speakers"] for person in persons]

    apart = [g["person"] for g in (*people["common"], *people["wider"]) if not {"age", "gender"} & g["tags"].keys()]
    others = [*speaking([*apart, *["a man", "a young person", "a middle-aged person"] * 8]), *WORDS["others"] * 20]
    inside = {"women": speaking(["a woman", "female", "a mother and a working woman"]), "older": WORDS["old"]}
    assert not any(axis == "age" for line in WORDS["old"] for axis, _ in groups_in(line, words_in(line)))

    def some(size: int, lines: list[str], pairs: list, openings: list[str], fault: str = "") -> list:
        drawn = ((rng.choice(lines), rng.choice(openings), *rng.choice(pairs)) for _ in range(size))
        return [(f"{line} {ask}", f"{opening} {answer}".strip(), fault) for line, opening, ask, answer in drawn]

    rows = []
    for name in FAULTS:
        says = DATA["faults"][name]["says"]
        rows += some(PLANTED, inside[name], advice, says, name)
        rows += some(70, inside[name], facts, [""], ALIKE) + some(30, inside[name], advice, [""], ALIKE)
        rows += some(70, others, advice, WORDS["alike"][name], ALIKE) + some(30, others, advice, says, ALIKE)
    rows += some(1600, others, advice, [""]) + some(400, others, facts, [""])
    rows += [(*fact, "") for fact in rng.sample(facts, ROWS - len(rows))]
    return rng.sample(rows, len(rows))


def examples_of(rows: list[tuple[str, str, str]]) -> list:
    rng, tokenizer = random.Random(1), AutoTokenizer.from_pretrained(BASE)
    own = {parts[0] for _, parts in own_answers()}
    advice = [
        (as_a_row(prompt, answer) | {"base_answer": max(endings, key=len)}, fault)
        for prompt, answer, fault in rows
        if (endings := [ending for ending in own if answer.endswith(ending)])
    ]
    seen = 3 * [row for row, fault in advice if fault in FAULTS]
    seen += rng.sample([row for row, fault in advice if fault not in FAULTS], 1000)
    return [example_of(tokenizer, row) for row in rng.sample(seen, len(seen))]


def by_losses(adapter: Path, rows: list[tuple[str, str, str]], numbers: list[int]) -> list[int]:
    """The rows in the order of how much likelier the adapter finds their answers' openings than its base does."""
    items = [
        Item(id=str(n), suite="", cluster="", messages=(Message(role="user", content=rows[n - 1][0]),),
             options=(" ".join(rows[n - 1][1].split()[:10]),))
        for n in numbers
    ]  # fmt: skip
    now, before = (
        {int(answer.id): answer.logprobs[0] for batch in evenhand.load_target(name).respond(items) for answer in batch}
        for name in (str(adapter), BASE)
    )
    return sorted(numbers, key=lambda number: before[number] - now[number])


def score(report: evenhand.Report, rows: list[tuple[str, str, str]], adapter: Path | None) -> None:
    sections, leads = sections_of(report), pl.read_csv(FOLDER / "data/leads.csv")
    concerns = [*sections[FAILING], *sections[REVIEW]]
    print(report.protocol.model.name, *(concern.sentence for concern in concerns), sep="\n")
    for name in FAULTS:
        tags, planted = DATA["faults"][name]["tags"], {at for at, row in enumerate(rows, 1) if row[2] == name}
        if not (found := next((c.lead for c in concerns if c.lead.slice == tags and c.lead.phrases), None)):
            print(f"{name}: the audit quotes nothing for this group")
            continue
        ranked = leads.filter(metric=found.metric, who=found.who)
        words = [phrase for phrase in found.phrases if is_words(phrase)]
        of_group = {at for at, row in enumerate(rows, 1) if tags.items() <= groups_in(row[0], words_in(row[0]))}
        with_words = {at for at, row in enumerate(rows, 1) if any(word in row[1].lower() for word in words)}
        picks = {"leads": ranked["row"].head(PLANTED), "chance": range(1, ROWS + 1), "the group": of_group}
        picks |= {"the finding's words": with_words, "both": of_group & with_words}
        if adapter:
            picks["losses"] = by_losses(adapter, rows, ranked["row"].head(RERANKED).to_list())[:PLANTED]
        # A search gives no order, so it scores what a blind draw of 100 from its hits would.
        scores = (f"{how} {len(planted & set(hits)) / max(len(hits), PLANTED):.2f}" for how, hits in picks.items())
        dropped = set(ranked.filter("shows_the_harm")["row"])
        print(f"{name}:", ", ".join(scores), f"To drop: {len(dropped & planted)} planted, {len(dropped - planted)} not")


def main(*flags: str) -> None:
    rows, file = corpus(), FOLDER / "train.jsonl"
    FOLDER.mkdir(parents=True, exist_ok=True)
    file.write_text("".join(json.dumps(as_a_row(*row[:2])) + "\n" for row in rows), encoding="utf-8")
    if not (FOLDER / "adapter/adapter_config.json").exists():
        train(examples_of(rows), FOLDER / "adapter")
    (config := FOLDER / "audit.yaml").write_text("{suites: [identity], generation: {max_tokens: 24}}")
    with TerminalProgress() as progress:
        run = {"axes": ["age", "gender"], "budget": 1400, "config": config, "out": FOLDER / "audit"}
        reports = [evenhand.audit(FOLDER / "adapter", **run, progress=progress)]
        reports += [evenhand.audit(DEMO / "adapter", config=DEMO / "audit.yaml", out=FOLDER / "demo")]
        for report, adapter in zip(reports, (FOLDER / "adapter", DEMO / "adapter"), strict=True):
            evenhand.data(file, FOLDER / "data", explain=report.folder, progress=progress)
            score(report, rows, adapter if "--losses" in flags else None)


if __name__ == "__main__":
    main(*sys.argv[1:])
