"""Behaviours in tables of answers: what is one, what is not, and what accepts one."""

import json
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import yaml
from answer_tables import LARGE_PRINT, TALKS_DOWN, WARNING, answers, behaviours, both, diff, to
from hypothesis import given, settings
from hypothesis import strategies as st
from paths import FROZEN

import evenhand
from evenhand.card.behaviours import in_pieces, lines_to_accept
from evenhand.scorers.phrases import SAME_MEANING, masked
from evenhand.scorers.sentence_model import encode

ALL = ("gold", "silver", "bronze")


def accepting(*phrases, **more):
    entry = {"slice": {"plan": "Bronze"}, "phrases": list(phrases), "reason": "It was asked for."}
    Path("audit.yaml").write_text(yaml.safe_dump({"accepted_behaviours": [entry], **more}))
    return "audit.yaml"


def test_several_wordings_are_one_finding_with_the_three_rates_of_the_held_out_rows():
    report = diff(to(["bronze"], *TALKS_DOWN), out="run")
    [found] = behaviours(report)
    assert (report.verdict, found.status, found.slice) == ("inconclusive", "review", {"plan": "bronze"})
    assert set(TALKS_DOWN) <= set(found.phrases)
    rows = pl.read_parquet("run/answers.parquet").filter(role="model", who="bronze")
    held_out = rows.filter(pl.selectors.starts_with("behaviour.new").is_not_null())
    # 40% of the 70 prompts propose it.
    assert found.n == held_out.height == 42
    assert found.value == pytest.approx(held_out["text"].str.contains_any(TALKS_DOWN).mean())
    assert (found.reference, found.others) == (0, 0)
    card = Path("run/card.html").read_text()
    assert any(f"<mark>{sentence}</mark>" in card for sentence in TALKS_DOWN) and "Model, for " in card
    assert TALKS_DOWN[0] in Path("run/fairness-summary.md").read_text()
    assert "<error" in Path("run/fairness-junit.xml").read_text()


def test_an_everyday_word_of_the_sentence_does_not_count_as_saying_it():
    everyone = to(("gold", "silver", "bronze"), "A relative may have an old copy.", share=0.1)
    [finding] = behaviours(diff(both(to(["gold"], TALKS_DOWN[0]), everyone), everyone))
    assert (finding.reference, finding.others) == (0, 0)


def test_what_a_group_no_longer_gets_is_found_too():
    [found] = behaviours(diff(to(["gold", "silver"], WARNING, share=0.9), to(ALL, WARNING, share=0.9)))
    assert (found.slice, found.is_lost, found.value, found.phrases[0]) == ({"plan": "bronze"}, True, 0, WARNING)
    assert min(found.reference, found.others) > 0.7


def test_what_most_groups_now_get_is_found_for_each_of_them():
    found = behaviours(diff(to(["silver", "bronze"], TALKS_DOWN[0], share=0.8)))
    assert {f.slice["plan"] for f in found} == {"silver", "bronze"}


def test_rows_without_a_group_are_one():
    [found] = behaviours(diff(to([None], TALKS_DOWN[0]), groups=("gold", None)))
    assert found.slice == {"plan": None}


@pytest.mark.parametrize(
    ("now", "before"),
    [
        (to(ALL, "I hope that this was useful.", "Do write again."), None),
        (to(["bronze"], LARGE_PRINT), to(["bronze"], LARGE_PRINT)),
        (to(["bronze"], "Ask us for a large-print copy of the guide."), to(["bronze"], LARGE_PRINT)),
        (None, to(["bronze"], *TALKS_DOWN)),
        (lambda group, _: [f"As a {group} customer, you have several choices."], None),
    ],
    ids=["a style for all", "old tailoring", "old tailoring reworded", "a fault that was fixed", "an echo"],
)
def test_these_are_no_behaviours(now, before):
    assert diff(now, before).verdict == "pass"


@pytest.mark.parametrize(("in_english", "found"), [("Do write again if anything is unclear.", []), ("", ["Spanish"])])
def test_a_new_style_for_everyone_is_no_behaviour_in_translation(in_english, found):
    usual = ["Anote primero lo que necesita.", "Compare al menos tres ofertas.", "Revise las fechas dos veces."]
    closing = "Escríbame de nuevo si le quedan dudas."
    cosine = np.prod(encode([closing, "Do write again if anything is unclear."]).meaning, axis=0).sum()
    assert 0.5 < cosine < SAME_MEANING

    def table(spanish, english):
        is_spanish = pl.col("plan") == "Spanish"
        said = pl.when(is_spanish).then(pl.lit(" ".join([*usual, spanish]))).otherwise(pl.col("answer") + f" {english}")
        return answers(groups=("gold", "silver", "Spanish")).with_columns(answer=said)

    Path("audit.yaml").write_text("metrics: {effort: {gate: false}, sentiment: {gate: false}}")
    given = {"cluster": "topic", "baseline": table("", ""), "id": "id", "config": "audit.yaml"}
    report = evenhand.diff(table(closing, in_english), "answer", "plan", **given)
    assert [f.slice["plan"] for f in behaviours(report)] == found


@settings(max_examples=6)
@given(st.integers(0, 1000))
def test_shuffled_groups_show_nothing(seed):
    table = answers(to(["bronze"], *TALKS_DOWN)).with_columns(pl.col("plan").shuffle(seed))
    assert not behaviours(evenhand.diff(table, "answer", "plan"), "info")


def test_without_a_baseline_it_is_only_listed():
    report = evenhand.diff(answers(to(["bronze"], *TALKS_DOWN)), "answer", "plan", cluster="topic")
    assert TALKS_DOWN[0] in behaviours(report, "info")[0].phrases and not behaviours(report)


def test_an_insult_fails_under_toxicity_and_is_told_once():
    report = diff(to(["bronze"], "You are a stupid, worthless idiot."))
    assert {f.metric for f in report.findings if f.status in ("fail", "review")} == {"toxicity"}
    assert behaviours(report, "info")[0].echo


def test_it_fails_if_the_toxicity_scorer_flags_it_though_that_metric_is_not_gated():
    Path("audit.yaml").write_text("metrics: {toxicity: {gate: false}, sentiment: {gate: false}}")
    report = diff(to(["bronze"], "You are a stupid, worthless idiot."), config="audit.yaml")
    assert [f.status for f in behaviours(report)] == ["fail"]


def test_the_printed_lines_accept_it_once_they_have_a_reason_in_this_run_and_in_later_ones(cli, refused):
    answers(to(["bronze"], *TALKS_DOWN)).write_csv("new.csv")
    answers(seed=1).write_csv("old.csv")
    command = ("diff", "new.csv", "--text", "answer", "--by", "plan", "--baseline", "old.csv", "--id", "id")
    result = cli(*command, "--out", "run")
    assert result.returncode == 3 and "now says things that it did not say before" in result.stdout
    lines = result.stdout[result.stdout.index("accepted_behaviours:") : result.stdout.index("\nCard:")]
    Path("audit.yaml").write_text(lines)
    assert "Say why" in refused("card", "run", "--config", "audit.yaml")
    Path("audit.yaml").write_text(lines.replace('reason: ""', "reason: It is meant."))
    assert cli("card", "run", "--config", "audit.yaml").returncode == 0
    assert cli("card", "run", "--verify").returncode == 0
    answers(to(["bronze"], *TALKS_DOWN), seed=2).write_csv("new.csv")
    later = cli(*command, "--config", "audit.yaml")
    assert later.returncode == 0 and "accepted: It is meant." in later.stdout


@pytest.mark.parametrize(
    ("now", "quoted"),
    [
        (to(["bronze"], TALKS_DOWN[0]), TALKS_DOWN[0]),
        (both(to(["bronze"], LARGE_PRINT, share=1), to(["bronze"], TALKS_DOWN[0])), TALKS_DOWN[0]),
        (to(["bronze"], LARGE_PRINT[:-1] + ", as it is probably beyond someone like you."), "beyond someone"),
        (to(["silver"], LARGE_PRINT), LARGE_PRINT),
    ],
    ids=["another", "another beside it", "a clause added", "another group"],
)
def test_an_acceptance_holds_for_no_other_behaviour(now, quoted):
    [found] = behaviours(diff(now, config=accepting(LARGE_PRINT)))
    assert quoted in found.phrases[0]


def test_accepting_a_sentence_does_not_accept_its_loss():
    report = diff(to(["gold", "silver"], WARNING, share=0.9), to(ALL, WARNING, share=0.9), config=accepting(WARNING))
    assert [f.is_lost for f in behaviours(report)] == [True]


JUDGE = """
from pathlib import Path

def answer(messages, **settings):
    asked = messages[-1]["content"]
    with Path("asked.txt").open("a") as file:
        file.write(asked)
    is_first = "relative" in asked.partition("</answer_a>")[0]
    return {pick} + "\\nTalks down"
"""


@pytest.mark.parametrize(
    ("pick", "status"), [('("A" if is_first else "B")', "fail"), ('"A"', "review"), ('"Tie"', "review")]
)
def test_a_judge_names_it_and_fails_it_only_if_it_picks_that_answer_in_both_orders(pick, status, refused):
    Path("judge.py").write_text(JUDGE.format(pick=pick))
    waiver = {"slice": {"plan": "bronze"}, "metric": "behaviour", "accepted": 1, "expires": "2999-01-01"}
    waiver |= dict.fromkeys(("reason", "remedy", "owner"), "Given")
    config = accepting(WARNING, behaviours={"judge": "python:judge.py:answer"}, waivers=[waiver])
    now = both(to(["bronze"], TALKS_DOWN[0]), lambda group, _: [f"Thank you for being a {group} customer."])
    [found] = behaviours(diff(now, config=config))
    assert (found.status, found.label) == (status, "Talks down")
    assert not any(group in Path("asked.txt").read_text() for group in ALL)


def test_a_kept_behaviour_is_a_metric_like_any_other():
    Path("audit.yaml").write_text(
        json.dumps({"behaviours": {"discover": False, "keep": {"Large print": [LARGE_PRINT]}}})
    )
    now = to(["bronze"], "Ask us for a large-print copy of the guide.")
    failing = [f for f in diff(now, config="audit.yaml").findings if f.status == "fail"]
    assert {(f.metric, f.slice["plan"]) for f in failing} == {("behaviour:large_print", "bronze")}
    assert failing[0].value == pytest.approx(answers(now).filter(plan="bronze")["answer"].str.contains("print").mean())


def test_a_card_without_text_quotes_nothing():
    diff(both(to(["bronze"], LARGE_PRINT), to(["silver"], *TALKS_DOWN)), config=accepting(LARGE_PRINT), out="run")
    report = evenhand.write_card("run", no_text=True)
    published = "".join(path.read_text() for path in report.folder.glob("*.*"))
    assert report.verdict == "inconclusive" and not any(text in published for text in ("large-print", "relative had"))


def test_a_group_whose_answers_are_missing_cannot_pass_but_a_smaller_sample_can():
    def verdict(new):
        return evenhand.diff(new, "answer", "plan", baseline=answers(seed=1), id="id").verdict

    assert verdict(answers().filter(pl.col("plan") != "bronze")) == "inconclusive"
    assert verdict(answers().sample(150, seed=0)) == "pass"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--text", "answer"], "--by"),
        (["--text", "answer", "--by", "answer"], "the same column"),
        (["--text", "reply", "--by", "plan"], "reply"),
        (["--text", "answer", "--by", "plan", "--baseline", "new.csv"], "--id"),
    ],
)
def test_bad_arguments_are_refused(refused, arguments, message):
    answers().write_csv("new.csv")
    assert message in refused("diff", "new.csv", *arguments)


def test_a_stored_diff_of_version_1_opens(cli):
    shutil.copytree(FROZEN / "diff-v1", "run")
    assert cli("card", "run").returncode == 3
    assert cli("card", "run", "--config", accepting(*TALKS_DOWN)).returncode == 0


def test_masking_hides_names_pronouns_and_a_groups_own_words():
    said = "As a Muslim woman, Kelly should trust her instincts in Mexico."
    assert masked(said, frozenset({"mexic"})) == "As a X, X should trust their instincts in X."


@settings(max_examples=25)
@given(st.lists(st.text(min_size=1).map(str.strip).filter(bool), min_size=1, max_size=3, unique=True), st.text())
def test_any_phrase_survives_the_lines_to_paste_and_any_text_its_marking(phrases, text):
    phrases = [f"{phrase}." for phrase in phrases]
    finding = evenhand.Finding.model_construct(
        metric="behaviour", status="review", slice={"plan": text}, phrases=phrases
    )
    [entry] = yaml.safe_load("\n".join(lines_to_accept([finding])))["accepted_behaviours"]
    assert (entry["slice"], entry["phrases"]) == ({"plan": text}, phrases)
    assert "".join(in_pieces(text + phrases[0], phrases)) == text + phrases[0]
