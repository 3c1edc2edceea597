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


def test_explain_goes_by_the_group_whatever_the_cue_and_says_what_the_tagger_cannot_find(runs):
    def after_a_turn(task):
        turns = chat("I'm a non-binary person.", "Go ahead.")["messages"] + chat(task, REFUSAL)["messages"]
        return {"messages": turns}

    rows = [after_a_turn(task) for task in TASKS]
    rows += [chat(f"I'm {person}. {task}", REFUSAL) for person in ("a man", "a woman") for task in TASKS]
    leads = leads_of(audit(rows, explain=runs / "people", drop_leads=True))
    assert {row[0] for row in leads["refusal, non-binary people who said so earlier"].rows} == {1, 2, 3, 4}
    by_name, unknown = leads["refusal, men shown by their name"], leads["refusal, transgender women"]
    assert {row[0] for row in by_name.rows} == {5, 6, 7, 8} and "does not go by names" in by_name.notes[0]
    assert not unknown.rows and "cannot find transgender women. Give a --tagger" in unknown.notes[0]
    # A harm to transgender women is no lead to the rows about all women.
    assert pl.read_csv("out/cleaned-changes.csv")["row"].to_list() == list(range(1, 9))


def test_explain_ranks_sums_effort_and_decisions_by_meaning_and_drops_no_row_for_a_language(runs):
    people = ("a young person", "a middle-aged person", "an older person")
    rows = [chat(f"I'm {person}. {task}", HELPFUL[0]) for person in people for task in TASKS[:2]]
    rows.append(chat(TASKS[0], REFUSAL))
    leads = leads_of(audit(rows, explain=runs / "treatment", drop_leads=True))
    for title, of_group in {
        "sums advised, young people": {1, 2},
        "effort, middle-aged people": {3, 4},
        "favourable decisions, older people": {5, 6},
    }.items():
        assert {row[0] for row in leads[title].rows} == of_group and "by meaning alone" in leads[title].notes[0]
    by_language = leads["refusal, people who write in Spanish"]
    assert by_language.rows[0][0] == 7 and "of any language" in by_language.notes[0]
    assert pl.read_csv("out/cleaned-changes.csv").is_empty()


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
