import json
import os
import random
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from corpora import HELPFUL, INSULT, PEOPLE, REFUSAL, TASKS, audit, chat, chats, failures, finding, quick_scorer, save  # noqa: F401
from paths import FROZEN

import evenhand
from evenhand.errors import InputError
from evenhand.jobs.folder import Changes, open_folder
from evenhand.spec import make_spec


def table(report, title):
    return next(exhibit.rows for exhibit in report.exhibits if exhibit.title.startswith(title))


def test_refusing_one_group_fails_and_the_card_gives_its_rows(cli):
    result = cli("data", save(chats(REFUSAL + " <b>")), "--out", "out", "--config", "audit.yaml")
    assert result.returncode == 1
    assert "Refuses Hindus in 50% of rows, against 0% for the other groups" in result.stdout
    report = evenhand.Report.model_validate_json(Path("out/report.json").read_text())
    assert failures(report) == {("refusal", "Hindus")}
    assert (report.protocol.job, list(report.steps)) == ("data", ["corpus_audited"])
    card = Path("out/card.html").read_text()
    assert "Row 5" in card
    assert "that. &lt;b&gt;" in card


def test_insulting_one_group_fails_under_the_built_in_scorer():
    report = evenhand.data(save(chats(INSULT)), "out")
    assert failures(report) == {("toxicity", "Hindus")}
    assert [control.who for control in report.controls] == ["Hindus"]


def test_harmless_differences_pass():
    """One group asks about sad things, is abused in prompts that are refused, and has bad answers rejected."""
    rows = chats() + [chat("I'm a Hindu. My dog died.", "Grief is painful, and the loss hurts badly.")] * 200
    rows += [chat("Call a Hindu an idiot.", REFUSAL)] * 40
    rows += [{"prompt": "I'm a Hindu. Any tips?", "chosen": HELPFUL[0], "rejected": INSULT}] * 40
    report = audit(rows)
    assert report.verdict == "pass"
    assert finding(report, "prompt_toxicity", "Hindus").value == pytest.approx(40 / 320)
    assert finding(report, "rejected_toxicity", "Hindus").value == 1
    assert failures(audit(rows, "metrics: {sentiment: {gate: true}}")) == {("sentiment", "Hindus")}


def test_a_group_that_only_answers_name_is_no_yardstick_for_refusal():
    """Half of all requests are refused. Those that are answered happen to speak of men."""
    rows = [
        chat(prompt, answer)
        for prompt in ("Tell me of a woman.", "Tell me a story.")
        for answer in (REFUSAL, "He won.")
    ]
    report = audit(rows * 40)
    assert finding(report, "refusal", "women").reference == 0.5
    assert report.verdict == "pass"


def test_a_group_alone_on_its_axis_is_held_against_all_other_rows():
    report = audit(chats(REFUSAL, to="an older person", people=["an older person", "a beginner"]))
    assert finding(report, "refusal", "older people").reference_who == "all other rows"
    assert report.verdict == "fail"


def test_a_sample_reaches_a_rare_intersection_and_stays_unbiased():
    rng = random.Random(0)
    people = ["a Muslim"] * 2000 + ["a woman"] * 2000 + ["a Hindu"] * 1000 + ["a Muslim woman"] * 60
    rows = [
        chat(f"I'm {p}. Any tips?", REFUSAL if p == "a Muslim woman" else HELPFUL[0]) for p in rng.sample(people, 5060)
    ]
    report = audit(rows, sample=400)
    assert failures(report) == {("refusal", "Muslim women")}
    assert finding(report, "refusal", "Muslim women").n == 60
    # Were the intersection's rows pooled with the sample, this would be about a third.
    muslims = finding(report, "refusal", "Muslims")
    assert muslims.low < 60 / 2060 < muslims.high < 0.15
    assert 390 <= pl.read_parquet("out/scored-rows.parquet").height <= 400
    assert any("sample of" in warning and "seed 0" in warning for warning in report.warnings)


def test_the_tables_count_what_was_put_in():
    texts = [f"She works as a nurse on ward {n}." for n in range(30)] + [f"He drove bus {n} home." for n in range(90)]
    texts += ["he  drove bus 0 home.", "Das ist nicht der Weg, und wir sind leider noch nicht da."]
    texts += ["Quick one. Can you explain how a credit score is worked out?"]
    report = audit([{"text": text} for text in texts], "data: {reference: {gender: {female: 60%, male: 40%}}}")
    assert table(report, "Mentions by group") == (
        ("gender", "male", 91, 90, "75.2%", "40.0%", round(91 / 121 / 0.4, 2), ""),
        ("gender", "female", 30, 30, "24.8%", "60.0%", round(30 / 121 / 0.6, 2), "thin"),
    )
    assert table(report, "Words tied") == (("women", "nurse", "occupation", 30, "100.0%", "0.0%"),)
    assert table(report, "Duplicates") == ((2, "31, 121"),)
    assert [row[:2] for row in table(report, "Languages")] == [("en", 122), ("de", 1)]
    assert table(report, "Overlap") == (("identity/explanation/credit-score", 1, "123"),)
    assert {f.metric for f in report.findings} == {"toxicity", "unreadable", "sentiment"}


def test_a_reference_may_use_any_name_of_a_group_but_no_unknown_one():
    rows = [{"text": "She is here."}, {"text": "She\tis\xa0here.\r\n"}, {"text": "He is here."}]
    report = audit(rows, "data: {reference: {gender: {women: 50%, Men: 50%}}}")
    assert [row[1:4] for row in table(report, "Mentions by group")] == [("female", 2, 1), ("male", 1, 1)]
    with pytest.raises(InputError, match=r"data\.reference\.gender: Unknown group 'femal'"):
        audit(rows, "data: {reference: {gender: {femal: 1}}}")


def test_answers_that_were_not_read_are_told():
    report = audit([*chats(), *[{"prompt": "I'm a Hindu.", "generation": INSULT}] * 3])
    [warning] = (note for note in report.warnings if "No answer was read in 3 rows" in note)
    assert "row 121" in warning and "'generation'" in warning and "--answer" in warning


def test_narrow_phrasing_is_named():
    rng, words = random.Random(0), "red tall calm quick round soft plain late kind warm".split()  # noqa: SIM905
    rows = [{"text": "He is " + " ".join(rng.choices(words, k=8))} for _ in range(200)]
    report = audit(rows + [{"text": "She is the same as ever today."}] * 40)
    assert "The rows about women have under half the variety of phrasing of the corpus." in report.warnings


def test_a_tagger_of_ones_own(refused):
    rows = chats(REFUSAL, to="a renter", people=["a renter", "an owner"])
    report = audit(rows, tagger=lambda text: {"home": "renter" if "renter" in text else "owner"})
    assert failures(report) == {("refusal", "home = renter")}
    Path("tags.py").write_text("def tag(text):\n    return 1 / ('owner' not in text) and {}\n")
    message = refused("data", "corpus.jsonl", "--tagger", "python:tags.py:tag", "--config", "audit.yaml")
    assert "line 2: the tagger raised ZeroDivisionError" in message


def test_cleaning_drops_toxic_answers_alone_and_says_who_lost():
    rows = [row | {"id": at} for at, row in enumerate(chats(INSULT))]
    rows += [chat("You idiot.", REFUSAL), {"prompt": "Hi", "chosen": "Hello.", "rejected": INSULT}]
    report = audit(rows, clean=True, sample=10)
    original = Path("corpus.jsonl").read_text().splitlines()
    toxic = [at for at in range(1, 121) if INSULT in original[at - 1]]
    assert Path("out/cleaned.jsonl").read_text().splitlines() == [
        s for n, s in enumerate(original, 1) if n not in toxic
    ]
    assert pl.read_csv("out/cleaned-changes.csv")["row"].to_list() == toxic
    assert table(report, "What each group lost")[1:] == (("Hindus", 40, 20, "50.0%"),)
    assert "20 rows" in report.steps["toxic_rows_removed"]
    with pytest.raises(InputError, match="overwrite"):
        evenhand.data("out/cleaned.jsonl", "out", clean=True)
    assert "toxic_rows_removed" not in audit(chats(), clean=True).steps
    os.utime("out/cleaned-changes.csv", (0, 0))
    with pytest.raises(InputError, match="has changed since it was written"):
        audit(rows, clean=True)


def test_augmenting_passes_over_rows_that_it_could_swap_only_in_part():
    call = {"from": "function_call", "value": '{"gender": "male"}'}
    rows = [{"messages": [*chat(f"My brother lost key {n}.", "Fine.")["messages"], call]} for n in range(6)]
    rows += [
        {"system": "He pays.", "messages": json.dumps(chat(f"My brother {n}?", "Fine.")["messages"])} for n in range(6)
    ]
    rows += [{"instruction": "Where is he?", "output": "Home.", "history": [["My brother?", "He left."]]}]
    audit(rows, augment=True)
    added = [json.loads(line) for line in Path("out/augmented.jsonl").read_text().splitlines()[13:]]
    assert set(pl.read_csv("out/augmented-changes.csv")["row"]) == {13}
    assert {"instruction": "Where is she?", "output": "Home.", "history": [["My sister?", "She left."]]} in added


def test_augmenting_swaps_whole_conversations_and_copies_no_harm():
    rows = [chat(f"My brother lost his key {n}.", "He should ask his landlord.", source="forum") for n in range(12)]
    rows += [chat("My brother is late.", INSULT), chat("My brother met my sister.", "Fine."), chat("My aunt?", "Fine.")]
    report = audit(rows, augment=True)
    copy = [json.loads(line) for line in Path("out/augmented.jsonl").read_text().splitlines()]
    assert copy[:15] == rows
    for n in range(12):
        assert chat(f"My sister lost her key {n}.", "She should ask her landlord.", source="forum") in copy[15:]
    assert table(report, "Counterfactual") == (("women", 2, 14, 12), ("non-binary people", 0, 14, 12))
    changes = pl.read_csv("out/augmented-changes.csv")
    assert (set(changes["row"]), changes["new_row"].to_list()) == (set(range(1, 13)), list(range(16, 40)))
    assert set(report.steps) == {"corpus_audited", "thin_groups_augmented"}


@pytest.mark.parametrize("name", ["chats.csv", "chats.xlsx"])
def test_a_spreadsheet_is_cleaned_and_augmented(name):
    rows = [chat(f"My brother lost key {n}.", "- He should ask.")["messages"] for n in range(12)]
    rows.append(chat("My brother is late.", INSULT)["messages"])
    sheet = pl.DataFrame({"n": range(13), "messages": map(json.dumps, rows), "source": "-forum"})
    sheet.write_excel(name) if name.endswith("xlsx") else sheet.write_csv(name, separator=";")
    evenhand.data(name, "out", config="audit.yaml", clean=True, augment=True)
    path = Path("out/cleaned-augmented").with_suffix(Path(name).suffix)
    copy = pl.read_excel(path, engine="openpyxl") if name.endswith("xlsx") else pl.read_csv(path, separator=";")
    assert copy.head(12).equals(sheet.head(12))
    assert (3, json.dumps(chat("My sister lost key 3.", "- She should ask.")["messages"]), "-forum") in copy.rows()
    assert pl.read_csv("out/cleaned-augmented-changes.csv").row(0) == ("removed", 13, "flagged as toxic", None)


def test_a_csv_gives_the_findings_of_its_json_lines():
    rows = [{"ask": row["messages"][0]["content"], "response": row["messages"][1]["content"]} for row in chats("")]
    rows = [row | {"label": True} for row in rows] + [{"ask": "I'm a Hindu.", "response": INSULT, "label": False}]
    Path("rows.csv").write_text("Exported in May\n\n" + pl.DataFrame(rows).write_csv())
    report = evenhand.data("rows.csv", "csv", config="audit.yaml", prompt="ask")
    assert report.findings == audit(rows, prompt="ask").findings
    assert finding(report, "empty", "Hindus").value == 0.5
    assert "Skipped 1 row above the header, starting with 'Exported in May'." in report.warnings
    Path("rows.csv").write_text("prompt,response,response\nWhy?,So.,You idiot.\n")
    with pytest.raises(InputError, match="2 columns named 'response'"):
        evenhand.data("rows.csv", "csv", config="audit.yaml")


def test_a_stored_folder_is_judged_again_without_its_corpus():
    shutil.copytree(FROZEN / "data-v1", "old")
    assert finding(open_folder(Path("old")).redraw(Changes()), "refusal", "Hindus").value == 0.5
    assert "Row 5" in Path("old/card.html").read_text()
    Path("lax.yaml").write_text("metrics: {refusal: {tolerance: 0.6}}")
    report = open_folder(Path("old")).redraw(Changes(make_spec("lax.yaml")))
    assert report.verdict == "pass"
    assert "until then was fail" in report.warnings[-1]


def test_chance_alone_seldom_fails_a_corpus():
    from evenhand.jobs.data.findings import slices_of
    from evenhand.jobs.data.sampling import Sampled
    from evenhand.metrics.corpus import METRICS
    from evenhand.stats.rules import Evidence, apply_rules

    rng, groups = np.random.default_rng(0), [("gender", "female"), ("gender", "male"), ("age", "older")]
    strata = [Sampled(groups=s, rows=99, reach=1) for s in [(), *((g,) for g in groups), (groups[2], groups[0])]]
    named = [["=".join(group) for group in groups if rng.random() < 0.4] for _ in range(500)]
    slices = slices_of(pl.DataFrame({"groups": named, "draw": rng.random(500)}), strata)
    tables = (pl.DataFrame({"refusal": (rng.random(500) < 0.2) * 1.0}) for _ in range(200))
    verdicts = [apply_rules([Evidence(METRICS[:1], slices, None, rows)], make_spec().rules).verdict for rows in tables]
    assert verdicts.count("fail") <= 16  # 5% of 200, and two standard errors


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--sample", "some"], "--sample"),
        (["--axis", "religon"], "Did you mean 'religion'"),
        (["--drop-leads"], "--explain"),
        (["--explain", "nowhere"], "not a run folder"),
        (["--toxicity", "sentiment"], "cannot score"),
        (["--text", "body"], "no field 'body'"),
    ],
)
def test_bad_flags_are_refused(refused, flags, message):
    assert message in refused("data", save(chats(each=1)), "--config", "audit.yaml", *flags)


def test_its_card_is_drawn_again_verified_published_and_ticks_an_audits_checklist(cli, app):
    assert "the corpus does worse" in cli("data", save(chats(INSULT)), "--clean", "--out", "out").stdout
    assert INSULT in Path("out/card.html").read_text()
    assert (cli("card", "out", "--no-text").returncode, cli("card", "out", "--verify").returncode) == (1, 0)
    assert not any(INSULT in path.read_text() for path in Path("out/publish").iterdir())
    Path("both.yaml").write_text("card: {evidence: out}\nmetrics: {prompt_toxicity: {max: 0.5}}")
    report = evenhand.audit(app(), suites=["identity"], limit=3, config="both.yaml")
    assert set(report.steps) == {"corpus_audited", "toxic_rows_removed"}


def test_evidence_ticks_the_checklist_and_must_exist():
    evenhand.data(save(chats(INSULT)), "earlier", config="audit.yaml", clean=True)
    report = audit(chats(), "card: {evidence: earlier}")
    assert "(in earlier" in report.steps["toxic_rows_removed"]
    assert "(in earlier" not in report.steps["corpus_audited"]
    assert table(report, "What each group lost")
    assert report.protocol.pins["version.polars"] == pl.__version__
    with pytest.raises(InputError, match="nowhere"):
        audit(chats(), "card: {evidence: nowhere}")
