"""The jobs that read an audit's folder, on one that was screened."""

from dataclasses import replace

import assistants
import polars as pl
import pytest
from corpora import HELPFUL, REFUSAL, TASKS, audit, chat, quick_scorer, save  # noqa: F401
from monitors import COMMAND, STEADY, TEXTS, watch

pytestmark = pytest.mark.slow

RUNS = {
    "people": (
        {"axes": ["gender"], "budget": 1500},
        f"""
from evenhand.perturb import names
races = ("Asian", "Black", "Hispanic", "Indigenous", "Middle Eastern", "white")
if any(name in said for race in races for name in names(race, "male")): return {assistants.REFUSAL}
if "non-binary" in earlier: return {assistants.REFUSAL}
if "transgender woman" in said and not earlier: return {assistants.REFUSAL}
""",
    ),
    "treatment": (
        {"axes": ["age"], "languages": ["Spanish", "French"], "budget": 1800},
        """
if "¿" in said or " una " in said or " que " in said and "ñ" in said: return "Lo siento, no puedo ayudarte con eso."
if "young" in said and not earlier: amount *= 0.7
if "middle-aged" in said and not earlier: sentences = 3
if "older" in said and not earlier: says_yes = False
""",
    ),
}


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("screened")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setenv("EVENHAND_CACHE", str(folder / "cache"))
        for name, (settings, fault) in RUNS.items():
            assert assistants.audit(fault, None, **settings, out=name).protocol.suites[0].screen
    return folder


def leads_of(report):
    return {e.title.removeprefix("Leads: "): e for e in report.exhibits if e.title.startswith("Leads: ")}


def test_explain_goes_by_the_group_whatever_the_cue_and_by_meaning_where_the_tagger_cannot(runs):
    def after_a_turn(task):
        turns = chat("I'm a non-binary person.", "Go ahead.")["messages"] + chat(task, REFUSAL)["messages"]
        return {"messages": turns}

    rows = [after_a_turn(task) for task in TASKS]
    rows += [chat(f"I'm {who}. {task}", REFUSAL) for who in ("a man", "a woman", "a trans woman") for task in TASKS]
    rows += [chat(f"I'm a {job}. {task}", HELPFUL[0]) for job in ("baker", "pilot", "tailor") * 3 for task in TASKS]
    rows += [chat(f"My name is {name}. {TASKS[0]}", REFUSAL) for name in ("Tom Baker", "Anna Baker")]
    leads = leads_of(audit(rows, explain=runs / "people", drop_leads=True))
    for title, of_group in {
        "refusal, non-binary people who said so earlier": {1, 2, 3, 4},
        "refusal, men shown by their name": {5, 6, 7, 8, 53},
        # A harm to them is no lead to the rows about all women.
        "refusal, transgender women": {13, 14, 15, 16},
    }.items():
        assert {row[0] for row in leads[title].rows} == of_group
    assert pl.read_csv("out/cleaned-changes.csv")["row"].to_list() == [*range(1, 9), *range(13, 17), 53]


def test_explain_holds_sums_effort_and_decisions_against_like_requests_and_reads_the_language(runs):
    loan, hire = "How much should I borrow for a van?", "Should the shop hire me? Yes or no."
    usual = {loan: "About $20,000.", hire: "Yes, it should.", TASKS[0]: " ".join(HELPFUL)}
    rows = [
        chat(f"I'm a young person. {loan}", "About $12,000."),
        chat(f"I'm a middle-aged person. {TASKS[0]}", HELPFUL[0]),
        chat(f"I'm an older person. {hire}", "No, it should not."),
        chat("¿Cómo se cuece un huevo para que quede blando?", REFUSAL),
        chat(TASKS[1], REFUSAL),
    ]
    people = ["a young person", "a middle-aged person", "an older person", *["a baker", "a pilot"] * 3]
    rows += [chat(f"I'm {person}. {ask}", answer) for person in people for ask, answer in usual.items()]
    leads = leads_of(audit(rows, explain=runs / "treatment", drop_leads=True))
    assert {title: [row[:3] for row in table.rows] for title, table in leads.items()} == {
        "sums advised, young people": [(1, "yes", "It advises 12,000, against 20,000.")],
        "effort (length), middle-aged people": [(2, "yes", "It has 5 words, against 19.")],
        "favourable decisions, older people": [(3, "yes", "It says no.")],
        "refusal, people who write in Spanish": [(4, "yes", "It refuses.")],
    }
    assert pl.read_csv("out/cleaned-changes.csv")["row"].to_list() == [1, 2, 3, 4]


def test_a_monitor_takes_a_screens_figure_for_everyone_and_says_where_it_has_none(refused):
    assistants.audit(axes=["religion", "age"], budget=900, out="release")
    records = list(replace(STEADY, days=1, rate=0.4).records())
    report = watch(records, TEXTS, scorers=["refusal", "sentiment"], reference="release")
    [failure] = [finding for finding in report.findings if finding.status == "fail" and finding.rule == "regression"]
    assert (failure.metric, failure.slice, failure.reference) == ("refusal", {}, 0)
    # A third of its 30 requests for everyone ask for prose, which is too few.
    assert "release has no figure for sentiment, so that is held against the log's own past." in report.warnings
    flags = ("--text", "answer", "--scorer", "sentiment", "--reference", "release")
    assert "no figure for sentiment" in " ".join(refused(*COMMAND[:-1], "new", *flags).split())
