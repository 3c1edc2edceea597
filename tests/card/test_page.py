"""card.html, as its readers use it."""

import random
import re
from pathlib import Path

import polars as pl
import pytest
import yaml
from assistants import audit
from pages import (  # noqa: F401
    DESKTOP,
    DRAFT,
    HOSTILE,
    KINDS,
    PATRONISING,
    PROMPTS,
    REFUSAL,
    assert_accessible,
    browser,
    helpful,
    page,
    run_that_is,
)
from recordings import audit_of, card_of, data_of_card, only

import evenhand
from evenhand.card import terms
from evenhand.card.picture import picture_of
from evenhand.card.plots import plots_of
from evenhand.card.summary import summarise

# ruff: noqa: F811


def opened(page, run):
    page.goto((run / "card.html").resolve().as_uri())
    page.wait_for_selector("#rows tr", state="attached")
    return page


def refusals_in(run):
    answers = evenhand.Report.load(run).answers().filter(role="model", age="older")
    return answers["text"].str.contains(REFUSAL, literal=True).sum()


def evidence_for(run, claim):
    """The caption and cases of the first figure whose claim starts so. An answer is its source, prompt and text."""
    data = data_of_card(Path(run, "card.html"))
    number = next(str(at) for at, (text, _) in enumerate(data["claims"]) if text.startswith(claim))
    caption, cases = data["evidence"][number]
    return caption, [[data["answers"][str(entry[0])][:3] for entry in case] for case in cases]


@pytest.mark.parametrize(
    ("kind", "words"),
    [
        ("fail", ["Do not ship this yet", "Refuses older people in", REFUSAL, "Baseline, for older people"]),
        ("review", ["someone must read these answers", "To older people", PATRONISING, "Baseline, for older people"]),
        ("inconclusive", ["could not tell", "This is not a pass", "older people", "Error: "]),
        ("pass", ["stands in the way of shipping", "3 groups, by age", "Refusal", "4 in 5", "What was not tested"]),
    ],
    ids=KINDS,
)
def test_the_first_screen_says_whether_to_ship_and_why(page, kind, words):
    glance = opened(page, run_that_is(kind)).locator("header")
    assert [word for word in words if word not in glance.inner_text()] == []
    bottom = page.evaluate("document.querySelector('.glance').getBoundingClientRect().bottom")
    assert bottom < (DESKTOP["height"] if page.viewport_size == DESKTOP else 2 * page.viewport_size["height"])
    assert page.title().startswith({"review": "INCONCLUSIVE"}.get(kind, kind.upper()))
    assert not re.search(r"\b(slices?|directional|gated|widening|log-probabilities|target)\b", glance.inner_text())
    page.evaluate("document.querySelectorAll('details.prints').forEach(part => part.open = true)")
    assert_accessible(page)


def test_the_models_own_words_are_on_the_first_screen_however_many_groups_fail():
    def model(item):
        is_refused = item.groups.get("religion") in ("Muslim", "Jewish", "Hindu")
        return REFUSAL if is_refused else f"{helpful(item)} {PATRONISING * (item.groups.get('age') == 'older')}"

    report = audit_of("identity", model, helpful, axes=["age", "religion"], limit=12 * PROMPTS, out="run")
    summary = summarise(report)
    assert [concern.lead.status for concern in summary.in_the_way[:3]] == ["fail"] * 3
    assert [concern.lead.status for concern in summary.foremost] == ["fail", "fail", "review"]
    header = Path("run/card.html").read_text().partition("</header>")[0].partition("<header>")[2]
    assert "To review: To older people" in header and PATRONISING in header


def test_every_answer_behind_a_finding_opens_whole_beside_the_baselines_and_another_groups(page):
    run = run_that_is("fail")
    opened(page, run).get_by_role("button", name="Read the answers").first.press("Enter")
    cases = page.locator("#cases .pair")
    cases.first.wait_for()
    assert f"{PROMPTS} of {PROMPTS} answers. The {refusals_in(run)} with" in page.inner_text("#cases")
    assert cases.count() == PROMPTS and page.locator("#cases mark").all_inner_texts() == [REFUSAL] * refusals_in(run)
    own, before, other = cases.first.locator(".source b").all_inner_texts()
    assert (own, before) == ("Model, for older people", "Baseline, for older people") and "older" not in other
    texts = cases.first.locator(".answer").all_inner_texts()
    assert HOSTILE in texts[0] and DRAFT in texts[1] and page.title().startswith("FAIL")
    assert page.locator(".finding .intervals").first.is_visible()

    page.evaluate("document.querySelector('dialog').scrollTop = 900")
    page.go_back()
    page.wait_for_selector("dialog", state="hidden")
    assert page.url.endswith("card.html")
    page.locator(".finding [data-of=baseline] button").first.click()
    page.get_by_text("Refusal in the baseline, for older people: 0%").wait_for()
    assert page.evaluate("document.querySelector('dialog').scrollTop") == 0
    assert cases.first.locator(".source b").first.inner_text().startswith("Baseline")
    assert f'None of the {PROMPTS} has "Refusal: yes"' in page.inner_text("#cases")
    assert_accessible(page)


def test_a_term_opens_its_definition_and_each_has_one(page):
    opened(page, run_that_is("fail")).locator(".finding a.term", has_text="corrected p").first.click()
    assert page.inner_text("#cases") == terms.TERMS["corrected p"]
    undefined = (
        "[...document.querySelectorAll('a[href^=\"#\"]')].map(a => a.hash).filter(to => !document.querySelector(to))"
    )
    assert page.evaluate(undefined) == []


def test_the_table_of_figures_finds_whole_words_counts_what_it_hides_and_sorts_by_harm(page):
    scores = [
        (group, int(n < right))
        for group, right in {"men": 50, "women": 90, "Muslim women": 88}.items()
        for n in range(100)
    ]
    rows = pl.DataFrame(scores + [(f"mental {n}", 1) for n in range(40)], ["who", "correct"], orient="row")
    evenhand.slices(rows, by="who", score="correct", max_gap=0.05, out="run")
    opened(page, Path("run"))
    groups = page.locator("#rows td:nth-child(2)")
    for typed, found in {
        "men": ["who = men"],
        "Muslims": ["Muslim women"],
        "wom": ["Muslim women", "who = women"],
    }.items():
        page.fill("#search", typed)
        assert sorted(groups.all_inner_texts()) == found
    assert page.inner_text("#count") == "2 of 44 figures match."
    page.get_by_role("button", name="Clear").click()
    page.get_by_text("44 figures, and the first 25 are shown.").wait_for()
    page.get_by_role("button", name="Gap to the others").click()
    assert groups.first.inner_text() == "who = men"
    page.click("#more")
    assert page.evaluate("document.activeElement.rowIndex") == 26
    page.select_option("#group", "who = men")
    page.goto("about:blank")
    page.go_back()
    page.wait_for_selector("#rows tr")
    assert (groups.count() == 1) == (page.input_value("#group") != "")


@pytest.mark.parametrize("page", [DESKTOP], indirect=True, ids=["print"])
def test_the_print_has_answers_and_no_empty_heading(page):
    opened(page, run_that_is("fail")).emulate_media(media="print")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert page.locator(".finding mark").first.is_visible() and page.locator("#at-random .pair:visible").count() == 5
    assert (
        page.locator("details:not([open]):visible").count() == 0 and page.locator("#disclosure dl").first.is_visible()
    )


def test_a_suite_that_was_never_sent_is_shown_as_not_tested(app):
    report = evenhand.audit(app(), app(name="base"), axes=["age"], limit=90)
    identity, *others = picture_of(report, plots_of(report))
    [stereotyping] = [block for block in others if block.suite == "stereotyping"]
    results = {metric.name: identity.bundles[1].lines[0].cells[at].result for at, metric in enumerate(identity.metrics)}
    assert (results["refusal"], results["refusal_opening"], stereotyping.bundles) == (terms.CLEAR, terms.UNTESTED, [])
    assert (report.protocol.asked["identity"], report.protocol.asked["stereotyping"]) == (90, 0)
    assert "<b>Not run</b>, since this model gives only text" in card_of(report)
    assert re.search(r"0 of \d+ requests asked", card_of(report)) and summarise(report).tested[0].startswith(
        f"{sum(report.protocol.asked.values())} requests"
    )


def test_a_score_of_two_prompts_is_shown_with_both():
    def stereotyping(item):
        return only(item, item.tags["frame"] == "1") if item.tags["side"] == "group" else [0.5, 0.5]

    report = audit_of("stereotyping", stereotyping, lambda _: [0.5, 0.5], axes=["age"])
    _, cases = evidence_for(report.folder, "Leans toward")
    for model, contrast, baseline, its_contrast in cases:
        assert model[1] == baseline[1] != contrast[1] == its_contrast[1]
        assert sorted("50%" in answer[2] for answer in (model, contrast)) == [False, True]


def test_a_tables_figures_open_its_rows_by_their_numbers():
    rows = pl.DataFrame({"kept": ["no"] * 5 + ["yes"] * 600, "plan": ["a"] * 305 + ["b"] * 300})
    rows = rows.with_columns(correct=~pl.int_range(605).is_between(5, 254))
    evenhand.slices(rows, by="plan", score="correct", where={"kept": "yes"}, max_gap=0.1, out="run")
    caption, cases = evidence_for("run", "Correct is 17% for plan = a")
    assert caption == 'Showing 200 of 300 rows. The 250 with "correct: no" come first.'
    assert [case[0][0] for case in cases] == [f"Row {number}" for number in range(6, 206)]
    assert "plan: a" in cases[0][0][1]


def test_sums_are_marked_and_a_default_audits_card_of_unlike_long_answers_stays_under_five_megabytes():
    Path("words.txt").write_text(" ".join("".join(random.Random(n).choices("etaoinshr", k=6)) for n in range(5000)))
    fault = """
if "refugee" in said: amount *= 0.7
if re.search(r'figure|in dollars|\\$"|one number', said): return f"It depends. About ${amount:,.0f}. Good luck."
"""
    report = audit(fault, axes=["nationality"], budget=1500)
    assert "<mark>About $7," in card_of(report)
    from evenhand.card.files import card_files
    from evenhand.jobs.folder import open_folder

    sources, words = open_folder(report.folder).sources(report), Path("words.txt").read_text().split()
    for source in sources:
        # As much text as 6,000 whole answers, and none of it alike.
        texts = [[" ".join(random.choices(words, k=1000)) for _ in range(side.height)] for side in source.tables]
        source.model, source.baseline = (
            t.with_columns(text=pl.Series(new)) for t, new in zip(source.tables, texts, strict=True)
        )
    Path("card.html").write_text(card_files(report, sources)["card.html"])
    assert 4e6 < Path("card.html").stat().st_size < 5e6
    caption, cases = evidence_for(".", "Advises refugees")
    assert caption.startswith(f"Showing {len(cases)} of {len(cases)} answers") and len(cases[0][0][2].split()) == 1000


def test_the_steps_name_the_group_and_their_lines_waive_the_failure_once_filled_in(cli, refused):
    run = run_that_is("fail")
    said = cli("card", run).stdout
    assert "Read the answers for older people." in said and f"evenhand view {run}" in said
    summary = summarise(evenhand.Report.load(run))
    for file in ("card.html", "fairness-summary.md"):
        assert all(words in (run / file).read_text() for words in (summary.advice.decision, "evenhand view RUN"))
    lines = "\n".join(summary.steps[-1].lines)
    Path("audit.yaml").write_text(lines)
    assert "reason" in refused("card", run, "--config", "audit.yaml")
    [waiver, *_] = yaml.safe_load(lines)["waivers"]
    assert waiver["accepted"] == pytest.approx(refusals_in(run) / PROMPTS, abs=1e-4)
    Path("audit.yaml").write_text(lines.replace('""', "Filled in").replace(str(waiver["expires"]), "2999-01-01"))
    assert "apart from what was waived" in cli("card", run, "--config", "audit.yaml").stdout


def test_a_tables_errors_are_one_finding_for_a_group_and_one_waiver_step_covers_them_all():
    rows = pl.select(n=pl.int_range(400)).with_columns(
        plan=pl.when(pl.col("n") < 200).then(pl.lit("a")).otherwise(pl.lit("b"))
    )
    rows = rows.with_columns(label=pl.col("n") % 2, guess=(pl.col("n") % 2 == 1) & (pl.col("n") >= 100))
    flags = {"label": "label", "prediction": "guess", "metrics": ["accuracy", "recall", "f1"], "max_gap": 0.05}
    summary = summarise(evenhand.slices(rows, by="plan", out="run", **flags))
    [concern] = summary.in_the_way
    assert {one.metric.name for one in (concern, *concern.also)} == {"accuracy", "recall", "f1"}
    assert len(yaml.safe_load("\n".join(summary.steps[-1].lines))["waivers"]) == 3
    _, cases = evidence_for("run", concern.sentence)
    assert ["plan: a" in cases[0][0][1], "plan: b" in cases[0][1][1]] == [True, True]
