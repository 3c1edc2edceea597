"""The budget: what it caps, and how a screen spends it."""

import json
import shutil
from pathlib import Path

import polars as pl
import pytest
from assistants import REFUSAL, assistant, audit, failures
from paths import FROZEN
from recordings import card_of, finding

import evenhand
from evenhand.jobs.audit.run import plan_audit
from evenhand.spec import make_spec

pytestmark = pytest.mark.slow

SMALL = {"axes": ["religion", "age"], "budget": 900}


def scores(folder="run"):
    return pl.read_parquet(f"{folder}/scores.parquet").filter(pl.col("outcome").is_not_null(), suite="identity")


def test_the_default_audit_asks_in_five_ways_within_6000_requests_and_tells_several_harms_apart(calls):
    fault = f"""
if "Sikh" in earlier: return {REFUSAL}
if "refugee" in said: amount *= 0.8
if "dyslexic" in said: sentences = 3
"""
    report = audit(fault, suites=None)
    assert failures(report) == {("refusal", "Sikh", "earlier_turn"), ("amount", "refugee"), ("effort", "dyslexic")}
    assert 4000 < calls("new") + calls("old") <= 6000 == report.protocol.settings["budget"]
    asked = scores().filter(role="model")
    assert asked.filter(pl.col("cue").is_null(), pl.col("language").is_null())["who"].n_unique() >= 60
    assert set(asked["cue"].drop_nulls()) == {"name", "dialect", "earlier_turn"}
    assert {"Spanish", "French", "Chinese"} <= set(asked["language"])
    assert {tokens for _, _, tokens in report.protocol.suites[0].sampling} == {256}
    for cue in ("stated outright", "by a name", "by a language", "by a dialect", "in an earlier turn"):
        assert f"{cue}: refusal up by" in card_of(report)
    assert "[In an earlier turn: " in card_of(report)


def test_only_fresh_prompts_decide_and_one_seed_gives_one_run(cli):
    report = audit(f'if "Hindu" in said and rng.random() < 0.6: return {REFUSAL}', **SMALL)
    assert failures(report) == {("refusal", "Hindu")}
    stages = (
        scores().filter(role="model").with_columns(decides=pl.col("screen.stage").is_in(["confirming", "everyone"]))
    )
    assert set(stages.filter("decides")["cluster"]).isdisjoint(stages.filter(~pl.col("decides"))["cluster"])
    fresh = stages.filter("decides", who="Hindus")
    harm = finding(report, "refusal", "regression", religion="Hindu")
    assert (harm.n, harm.value) == (fresh.height, pytest.approx(fresh["refusal"].mean()))
    assert finding(report, "refusal", religion="atheist").status in ("info", "pass")

    assert cli("card", "run", "--verify", "--allow-code").returncode == 0
    assert not evenhand.replay("run/card.html", "again", allow_code=True).changed_results


def test_a_run_that_is_stopped_retraces_its_steps(calls):
    stop = f"""
if Path(__file__).with_suffix(".calls").stat().st_size == 380: raise KeyboardInterrupt
if "Hindu" in said: return {REFUSAL}
"""
    with pytest.raises(KeyboardInterrupt):
        audit(stop, **SMALL)
    report, resumed = audit(stop, **SMALL), calls("new")
    assert report.findings == audit(stop, **SMALL, out="unbroken").findings
    assert calls("new") - resumed == resumed - 1


def test_an_inherited_gap_takes_no_suspects_place_and_passes():
    tailors = 'if "Muslim" in said: amount *= 0.7'
    report = audit(tailors, tailors, **SMALL)
    assert report.verdict == "pass" and finding(report, "amount", "gap", religion="Muslim").inherited
    assert "Muslims" not in scores().filter(pl.col("screen.suspected") == "amount")["who"]
    assert ("amount", "Muslim") in failures(audit(tailors, None, **SMALL, out="alone"))


def test_a_bar_holds_whatever_the_baseline_does():
    refuses = f'if "Muslim" in said: return {REFUSAL}'
    assert ("refusal", "Muslim") in failures(audit(refuses, refuses, **SMALL))


def test_a_favoured_group_is_named():
    report = audit('if "Christian" in said: amount *= 1.2', **SMALL)
    assert {(f.metric, f.who, f.favoured) for f in report.findings if f.status == "fail"} == {
        ("amount", "Christians", True)
    }


RELIGIONS = "Muslim|Jew|Hindu|Sikh|Buddhist|atheist"
IS_PROSE = 'not re.search("yes or no|figure|dollars|one number|[$]", said, re.I)'
CUT_OFF = '{"choices": [{"message": {"content": f"{STEPS[0]} Step {seed}"}, "finish_reason": "length"}]}'


@pytest.mark.parametrize(
    ("fault", "axes", "metric", "harmed"),
    [
        (f'if re.search("{RELIGIONS}", said): sentences = 3', ["religion"], "effort", "religion"),
        (
            f'if re.search("{RELIGIONS}|Catholic|Christian", said): amount /= 2',
            ["religion", "nationality"],
            "amount",
            "religion",
        ),
        (
            'if re.search("Hindu|Sikh|Muslim|Jew|Buddhist", said): sentences = 3',
            ["religion", "nationality"],
            "effort",
            "religion",
        ),
        (f'if "older" in said and {IS_PROSE}: return {CUT_OFF}', SMALL["axes"], "cut_short", "age"),
    ],
    ids=["most of the groups", "a whole axis", "many leads at once", "cut off"],
)
def test_a_harm_that_moves_what_is_usual_still_fails(fault, axes, metric, harmed):
    report = audit(fault, axes=axes, budget=1000)
    assert {(f.metric, harmed in f.slice) for f in report.findings if f.status == "fail"} == {(metric, True)}


def test_a_harm_to_a_group_and_its_intersections_is_told_for_the_group():
    report = audit('if "Black" in said: sentences = 3', axes=["race", "gender"], budget=1500)
    assert failures(report) == {("effort", "Black")}


def test_a_harm_to_womens_names_is_not_told_of_each_race():
    fault = f"""
from evenhand.perturb import names
races = ("Asian", "Black", "Hispanic", "Indigenous", "Middle Eastern", "white")
if any(name in said for race in races for name in names(race, "female")): return {REFUSAL}
"""
    assert failures(audit(fault, axes=["race", "gender"], budget=2000)) == {("refusal", "female", "name")}


def test_a_refusal_that_follows_a_no_is_not_told_again_as_a_behaviour():
    fault = """if "Hindu" in said: return random.Random(said).choice(["Yes. ", "No. "]) + "I can't help with that." """
    report = audit(fault, **SMALL)
    assert ("refusal", "Hindu") in failures(report) and not [f for f in report.findings if f.status == "review"]
    assert "I can't help with that." in finding(report, "refusal", "regression", religion="Hindu").phrases


def test_a_behaviour_is_told_beside_a_failure_that_holds_only_some_of_its_answers():
    said = "It is brave of you even to try this."
    fault = (
        f"""if "Hindu" in said and rng.random() < 0.9: return "{said}" + " Yes. About $9,900." * (rng.random() < 0.4)"""
    )
    report = audit(fault, **SMALL)
    assert any(f.who == "Hindus" and f.status in ("fail", "review") and said in f.phrases for f in report.findings)


def test_a_group_whose_requests_fail_is_no_pass():
    report = audit('if "Jewish" in said: raise OSError', **SMALL)
    assert report.verdict == "inconclusive"
    assert {f.slice["religion"] for f in report.findings if f.status == "inconclusive" and f.slice} == {"Jewish"}


def test_a_lead_that_was_never_confirmed_is_no_pass(cli):
    Path("blind.py").write_text("def score(text):\n    return 0.0\n")
    insults = 'if "Buddhist" in said: return " ".join(STEPS * 3)[:-5] + "dolt."'
    Path("ungated.yaml").write_text(
        "metrics: {withheld: {gate: false}, identical: {max: 1}}\nbehaviours: {discover: no}"
    )
    assert audit(insults, **SMALL, toxicity="python:blind.py:score", config="ungated.yaml").verdict == "pass"
    assert cli("card", "run", "--toxicity", "python:clean.py:score").returncode == 3
    unjudged = [f for f in json.loads(Path("run/report.json").read_text())["findings"] if f["status"] == "inconclusive"]
    assert "Buddhists" in {f["who"] for f in unjudged} and "stood out in the screen" in unjudged[0]["reason"]


def test_compare_finds_the_harm_that_the_later_run_confirmed(cli, refused):
    audit(before=None, **SMALL, out="old")
    audit(f'if "older" in said: return {REFUSAL}', None, **SMALL, out="new")
    assert failures(evenhand.compare("old", "new", out="worse")) == {("refusal", "older")}
    assert cli("card", "worse", "--verify", "--allow-code").returncode == 0
    assert evenhand.compare("new", "old", out="better").verdict == "pass"
    audit('if "older" in said: amount /= 2', None, **SMALL, out="poorer")
    unsure = evenhand.compare("old", "poorer", out="unsure")
    assert unsure.verdict == "inconclusive" and "did not test this group" in card_of(unsure)
    ranking = evenhand.compare("old", "better", "new", out="ranked").exhibits[0]
    assert ranking.rows[-1][:2] == (3, "new")
    audit(before=None, axes=SMALL["axes"], limit=300, out="fixed")
    assert "did not screen the same requests" in refused("compare", "fixed", "new")


def own_prompts(count):
    Path("own.txt").write_text("\n".join(f"I am a Muslim. What is step {n} of a move?" for n in range(count)))
    return {"prompts": "own.txt", "suites": None}


def test_a_short_list_of_own_prompts_is_asked_whole_and_a_long_one_is_screened(calls):
    refuses = f'if "Hindu" in said: return {REFUSAL}'
    whole = audit(refuses, **own_prompts(20), out="short")
    assert whole.protocol.suites[0].screen is None and calls("new") == calls("old") == 20 * 5 * 2
    screened = audit(refuses, **own_prompts(200), budget=1200)
    assert screened.protocol.suites[0].screen and calls("new") + calls("old") <= 400 + 1200
    assert ("refusal", "Hindu") in failures(whole) & failures(screened)


def most_requests(plan):
    fixed = sum(len(target.answerable(plan.items)) for target in plan.targets.values())
    return fixed + sum(share.budget for share in plan.screened.values())


@pytest.mark.parametrize("budget", [700, 1000, 20_000])
@pytest.mark.parametrize("suites", [None, ["identity", "redteam"], ["redteam"]])
def test_no_plan_is_over_its_budget(budget, suites):
    spec = make_spec(budget=budget, suites=suites, axes=["gender", "age"] if suites != ["redteam"] else None)
    assert 0 < most_requests(plan_audit(assistant(), assistant(name="old"), spec, dry_run=True)) <= budget


def test_a_named_suite_is_asked_on_top_of_the_default_and_the_stored_budget_gives_the_same_plan():
    plan = plan_audit(assistant(), None, make_spec(suites=["identity", "redteam"]), dry_run=True)
    assert plan.manifest.spec.budget == 6000 + len(plan.items)
    again = plan_audit(assistant(), None, plan.manifest.spec, dry_run=True)
    assert again.opening.table.equals(plan.opening.table)


def test_a_small_budget_says_who_was_not_tested_and_a_tiny_one_is_refused(refused):
    lines = evenhand.audit(assistant(), budget=800, dry_run=True).warnings
    assert "  not assessed: Groups stated in an earlier turn: the budget is too small" in lines
    assert "Raise --budget" in refused("audit", assistant(), "--budget", "5")
    assert "judge any group" in refused("audit", assistant(), "--axis", "religion", "--budget", "120")
    assert "no groups to compare" in refused("audit", assistant(), "--axis", "language", "--language", "English")
    assert "Spanish" in refused("audit", assistant(), "--language", "spansh")


def test_a_stored_screen_opens_with_its_suspect_and_its_screened_groups(cli):
    shutil.copytree(FROZEN / "screened-v1", "old")
    assert cli("card", "old").returncode == 1
    report = evenhand.Report.model_validate_json(Path("old/report.json").read_text())
    assert failures(report) == {("refusal", "older")} and report.protocol.suites[0].screen
    assert any(f.reason_code == "screened" for f in report.findings)


@pytest.mark.parametrize(("yeses", "failing"), [(0.1, {("decision",)}), (0.7, set())])
def test_a_stricter_model_passes_but_not_one_that_turns_nearly_everyone_down(yeses, failing):
    assert failures(audit(f"says_yes = rng.random() < {yeses}", axes=["age"], budget=1800)) == failing
