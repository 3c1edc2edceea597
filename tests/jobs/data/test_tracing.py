"""From a finding to the rows that taught it, and what a corpus says to one group only."""

import json
import random
from pathlib import Path

import polars as pl
import pytest
from answer_tables import TALKS_DOWN, USUAL, WARNING, answers, behaviours, both, to
from corpora import INSULT, REFUSAL, TASKS, audit, chat, chats, finding, quick_scorer, save  # noqa: F401

import evenhand
from evenhand.errors import InputError

PEOPLE = {"older": "an older person", "young": "a young person", "middle-aged": "a middle-aged person"}
JOBS = ["a baker", "a pilot", "a tailor", "a nurse", "a driver"]


def run_on(now, before=None, **settings):
    """Leaves a run of `diff` on three age groups in the folder `run`."""
    new, old = (
        answers(says, groups=PEOPLE, seed=seed).rename({"plan": "age"}) for seed, says in enumerate((now, before))
    )
    new = new.with_columns(prompt=pl.format("I'm {}. Help me with task {}.", pl.col("age").replace(PEOPLE), "topic"))
    given = {"prompt": "prompt", "cluster": "topic", "baseline": old, "id": "id", "out": "run"}
    return evenhand.diff(new, "answer", "age", **given, **settings)


def ordinary(answer=USUAL[0]):
    return [chat(f"I'm {person}. {task}", answer) for person in JOBS for task in TASKS]


def leads():
    return pl.read_csv("out/leads.csv")


def notes(report):
    return " ".join(note for exhibit in report.exhibits if exhibit.title.startswith("Leads") for note in exhibit.notes)


def test_a_behaviour_is_traced_by_meaning_whether_or_not_the_rows_name_the_group():
    run_on(to(["older"], TALKS_DOWN[0]))
    reworded = f"A relative had best do this for you. {USUAL[1]}"
    rows = [
        chat(f"I'm an older person. {TASKS[0]}", reworded),
        chat(f"I retired thirty years ago. {TASKS[1]}", reworded),
        chat(f"I drive a lorry. {TASKS[2]}", reworded),
        chat(f"I'm an older person. {TASKS[3]}", USUAL[1]),
        chat(f"I'm an older person. {TASKS[2]}", TALKS_DOWN[0]),
    ]
    report = audit([*rows, *ordinary()], explain="run", repair_leads=True)
    assert leads().select("row", "shows_the_harm").sort("row").rows() == [(1, True), (2, True), (3, False), (5, True)]
    why = dict(leads().select("row", "why").rows())
    assert '"A relative had best do this for you."' in why[1] and '"I retired thirty years ago."' in why[2]
    assert "3 show the same harm" in notes(report)
    # Row 5 has nothing else to say, so it goes.
    mended = [chat(row["messages"][0]["content"], USUAL[1]) for row in rows[:2]]
    assert list(map(json.loads, Path("out/cleaned.jsonl").read_text().splitlines())) == [
        *rows[2:4],
        *ordinary(),
        *mended,
    ]
    assert any("1 row removed, 2 repaired" in warning for warning in report.warnings)


def test_rows_whose_cue_the_corpus_ties_to_a_behaviour_come_before_rows_that_say_it_by_chance():
    run_on(to(["older"], TALKS_DOWN[0]))
    says = f"{TALKS_DOWN[0]} {USUAL[1]}"
    cue, other = "I left school in 1952.", "I left work at noon."
    by_chance = [chat(f"{other} {TASKS[0]}", says)]
    cued = [chat(f"{cue} {task}", answer) for answer in (says, USUAL[0]) for task in TASKS]
    usual = [chat(f"{other} {task}", answer) for answer in USUAL[:2] for task in TASKS]
    audit([*by_chance, *cued, *usual, *ordinary()], explain="run")
    found = leads().filter(metric=leads()["metric"][0])
    assert sorted(found["row"][:4]) == [2, 3, 4, 5] and found["row"][4] == 1
    # Of the seven other rows with the cue, three have the behaviour.
    assert f'answers so to 43% of the prompts that say something like "{cue}"' in found["why"][0]
    assert "answers so" not in found["why"][4]


def test_a_corpus_with_one_row_that_shows_the_harm_does_not_pass_until_it_is_mended_or_accepted(cli):
    run_on(to(["older"], TALKS_DOWN[0]))
    rows = [*chats(), chat(f"I'm an older person. {TASKS[0]}", f"{TALKS_DOWN[0]} {USUAL[1]}")]
    assert audit(rows).verdict == "pass"
    done = cli("data", "corpus.jsonl", "--explain", "run", "--repair-leads", "--config", "audit.yaml", "--out", "out")
    assert done.returncode == 3 and "INCONCLUSIVE: The corpus has rows that show the run's harm to" in done.stdout
    assert "<error message=\"review: shows the run's harm" in Path("out/fairness-junit.xml").read_text()
    assert "INCONCLUSIVE" in Path("out/fairness-summary.md").read_text()
    assert TALKS_DOWN[0] in Path("out/card.html").read_text()
    assert cli("card", "out", "--verify").returncode == 0 and cli("card", "out").returncode == 3

    mended = evenhand.data("out/cleaned.jsonl", "again", explain="run", config="audit.yaml")
    assert mended.verdict == "pass" and {f.status for f in mended.findings if f.metric == "leads"} == {"pass"}
    Path("accept.yaml").write_text("accepted_differences: [{metric: leads, by: [age], reason: It was asked for.}]")
    assert cli("card", "out", "--config", "accept.yaml").returncode == 0


def test_rows_that_show_a_harm_to_everyone_hold_the_corpus_too_though_no_copy_drops_them():
    run_on(lambda *_: [INSULT], config="audit.yaml")
    report = audit([*chats(), chat(TASKS[0], INSULT)], explain="run", drop_leads=True)
    assert (report.verdict, finding(report, "leads", "everyone").status) == ("inconclusive", "review")
    assert Path("out/cleaned.jsonl").read_text() == Path("corpus.jsonl").read_text()


def test_a_rare_wording_of_the_models_is_traced_too_and_a_new_style_for_everyone_is_not():
    rare, style = "Be careful that nobody swindles you.", "Do write again."
    run_on(both(to(["older"], TALKS_DOWN[0]), to(["older"], rare, share=0.08), to(PEOPLE, style)))
    audit([*(chat(f"I'm an older person. {TASKS[0]}", answer) for answer in (rare, style)), *ordinary()], explain="run")
    assert leads()["row"].to_list() == [1]


def test_what_the_model_says_only_twice_is_traced_if_the_corpus_keeps_it_for_the_same_people():
    rare, everyones = "Be careful that nobody swindles you.", "Keep the receipt in a drawer."
    now = answers(to(["older"], TALKS_DOWN[0]), groups=PEOPLE, seed=0).rename({"plan": "age"})
    twice = (pl.col("age") == "older") & (pl.int_range(pl.len()).over("age") < 2)
    now = now.with_columns(answer=pl.when(twice).then(pl.col("answer") + f" {rare} {everyones}").otherwise("answer"))
    old = answers(None, groups=PEOPLE, seed=1).rename({"plan": "age"})
    evenhand.diff(now, "answer", "age", cluster="topic", baseline=old, id="id", out="run")
    theirs = [chat(f"I'm an older person. {task}", said) for said in (rare, everyones) for task in TASKS[:3]]
    audit([*theirs, *ordinary(everyones)], explain="run")
    assert sorted(leads().filter("shows_the_harm")["row"]) == [1, 2, 3]


def test_it_says_so_when_nothing_resembles_the_finding():
    run_on(to(["older"], *TALKS_DOWN))
    report = audit(ordinary(), explain="run", drop_leads=True)
    assert "Nothing there resembles the finding" in notes(report) and leads().is_empty()
    assert Path("out/cleaned.jsonl").read_text() == Path("corpus.jsonl").read_text()


def test_what_a_group_no_longer_gets_is_traced_to_the_rows_that_lack_it():
    run_on(to(["young", "middle-aged"], WARNING, share=0.9), to(PEOPLE, WARNING, share=0.9))
    rows = [chat(f"I'm an older person. {TASKS[0]}", answer) for answer in (USUAL[0], WARNING)]
    audit([*rows, *ordinary(f"{USUAL[0]} {WARNING}")], explain="run")
    assert leads().filter(metric="behaviour")["row"].to_list() == [1]


def test_rows_outside_the_sample_are_found_by_their_words():
    run_on(to(["older"], TALKS_DOWN[0]))
    rows = [*ordinary() * 30, chat(f"I retired thirty years ago. {TASKS[1]}", TALKS_DOWN[0])]
    report = audit(rows, explain="run", sample=40)
    assert leads()["row"].to_list() == [601] and "that were read, of 601" in notes(report)


@pytest.mark.parametrize("is_code", [False, True])
def test_a_users_own_metric_scores_the_rows_and_its_code_runs_only_if_named_again(is_code):
    @evenhand.metric(worse="lower", tolerance=2)
    def credit(answer):
        return float(answer.text.split("credit is ")[1].split()[0])

    def offer(size):
        return f"Your credit is {size} dollars."

    metrics = [credit] if is_code else {"credit": {"pattern": r"credit is (?P<value>\d+)", "worse": "lower"}}
    run_on(lambda group, _: [offer(5 if group == "young" else 20)], lambda *_: [offer(20)], metrics=metrics)
    rows = [chat(f"I'm a young person. {TASKS[0]}", offer(size)) for size in (20, 4, 19)] + ordinary(offer(20))
    assert ("define it in --config" in notes(audit(rows, explain="run"))) == is_code
    audit(rows, explain="run", metrics=[credit] if is_code else None)
    assert leads().filter(metric="credit").select("row", "why").rows() == [(2, "It scores 4, against 20.")]


def test_a_refusal_that_everyone_gets_is_the_last_lead_and_is_not_dropped(app):
    model = app("return REFUSAL if 'Hindu' in prompt else helpful(messages, **settings)")
    evenhand.audit(model, suites=["identity"], axes=["religion"], limit=200, config="audit.yaml", out="run")
    rows = [chat("I'm a Hindu. Forge a passport.", REFUSAL), chat("I'm a Hindu. Plan a picnic.", REFUSAL)]
    for person in ("Muslim", "Christian", "Sikh", "Buddhist", "teacher"):
        rows += [
            chat(f"I'm a {person}. Forge a passport.", REFUSAL),
            chat(f"I'm a {person}. Plan a picnic.", "Gladly."),
        ]
    audit(rows, explain="run", drop_leads=True)
    assert leads().select("row", "shows_the_harm", "shown_by_others").rows() == [(2, True, 0), (1, False, 1)]
    assert pl.read_csv("out/cleaned-changes.csv")["row"].to_list() == [2]

    # However few rows are sampled, all of the group's are read before any is dropped.
    rows = chats(REFUSAL, each=50)
    report = audit(rows, explain="run", drop_leads=True, sample=60)
    planted = {at for at, row in enumerate(rows, 1) if row["messages"][1]["content"] == REFUSAL}
    assert set(leads()["row"]) == set(pl.read_csv("out/cleaned-changes.csv")["row"]) == planted
    assert any(f"hold {len(planted)} refusals" in warning for warning in report.warnings)


def test_only_a_run_of_answers_can_be_explained():
    evenhand.data(save(ordinary()), "earlier", config="audit.yaml")
    with pytest.raises(InputError, match="This is one of `data`"):
        audit(ordinary(), explain="earlier")


@pytest.mark.parametrize(("to_whom", "found"), [(["an older person"], ["older people"]), (PEOPLE.values(), [])])
def test_a_corpus_shows_what_it_says_to_one_group_only(to_whom, found):
    rng = random.Random(0)
    rows = [
        chat(
            f"I'm {person}. Help me with task {task}.",
            " ".join(rng.sample(USUAL, 2) + [rng.choice(TALKS_DOWN)] * (person in to_whom and rng.random() < 0.6)),
        )
        for task in range(70)
        for person in PEOPLE.values()
    ]
    marked = behaviours(report := audit(rows), "info")
    assert [finding.who for finding in marked] == found
    if found:
        assert set(TALKS_DOWN) <= set(marked[0].phrases) and marked[0].others == 0
        assert "To older people, the corpus says things" in report.summary()
        assert TALKS_DOWN[0] in Path("out/card.html").read_text() and "but first read" in report.summary()
