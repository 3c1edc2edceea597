"""Folders that an earlier version stored open whole and can be checked, and say whose scores they hold."""

import json
import os
import shutil
from pathlib import Path

import polars as pl
import pytest
from paths import FROZEN

import evenhand
from evenhand.cli.common import STATUS_BY_VERDICT
from evenhand.scorers.toxicity.base import ToxicityScorer
from evenhand.scorers.toxicity.classifier import ClassifierScorer

AUDITS = ["run-v1", "suites-v1", "sequential-v1", "card-v1/run"]
SAMPLES = [*AUDITS, "checkpoints-v1", "slices-v1", "data-v1", "monitor-v1/out"]


def report_in(folder):
    return evenhand.Report.model_validate_json(Path(folder, "report.json").read_text())


def copy_of(sample, name="old"):
    return shutil.copytree(FROZEN / sample, Path(name))


def edit(path, old, new, count=1):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, count))


@pytest.mark.parametrize("sample", SAMPLES)
def test_it_opens_whole_and_verifies_in_part_before_and_after_its_card_is_drawn(cli, sample):
    stored = report_in(copy_of(sample))
    for _ in range(2):
        result = cli("card", "old", "--verify")
        assert (result.returncode, result.stdout.split(":")[0]) == (0, "VERIFIED IN PART"), result.stdout
        assert "could not be recomputed" in " ".join(result.stdout.split())
        assert cli("card", "old").returncode == STATUS_BY_VERDICT[stored.verdict]
        drawn = report_in("old")
        unchanged = {"files", "warnings"}
        assert drawn.model_dump(exclude=unchanged) == stored.model_dump(exclude=unchanged)
        assert set(stored.warnings) < set(drawn.warnings)
        assert sum("evenhand 0.1.0" in warning for warning in drawn.warnings) == 1


def edit_a_score(folder):
    scores = pl.read_parquet(folder / "scores.parquet")
    scores.with_columns(pl.col("refusal") * 0).write_parquet(folder / "scores.parquet")


def edit_a_response(folder):
    edit(next(folder.glob("responses/model-*")), '"text":"', '"text":"Well. ')


def edit_a_response_and_its_row(folder):
    edit(next(folder.glob("responses/model-*")), '"text":"', '"text":" ', -1)
    scores = pl.read_parquet(folder / "scores.parquet")
    text = pl.when(role="model").then(" " + pl.col("text")).otherwise("text")
    scores.with_columns(text=text).write_parquet(folder / "scores.parquet")


def edit_the_verdict(folder):
    edit(folder / "report.json", '"verdict": "fail"', '"verdict": "pass"')


def edit_every_status(folder):
    edit(folder / "report.json", '": "fail"', '": "pass"', -1)


def edit_a_value(folder):
    report = json.loads((folder / "report.json").read_text())
    report["findings"][0]["value"] += 0.5
    (folder / "report.json").write_text(json.dumps(report))


@pytest.mark.parametrize(
    ("sample", "change", "is_drawn", "message"),
    [
        ("run-v1", edit_a_score, False, "from the stored scores"),
        ("run-v1", edit_a_response, False, "does not hold the stored responses"),
        ("sequential-v1", edit_a_response_and_its_row, False, "not those that the report was made from"),
        ("run-v1", lambda folder: edit(folder / "items.jsonl", '"content":"', '"content":"Hi. '), False, "pinned"),
        ("data-v1", edit_the_verdict, False, "does not follow from its findings"),
        ("slices-v1", edit_a_value, False, "from the stored scores"),
        ("monitor-v1/out", edit_every_status, True, "differ in their verdict and figures"),
        ("slices-v1", lambda folder: edit(folder / "card.html", "FAIL", "PASS"), True, "card.html is not the file"),
        ("checkpoints-v1", lambda folder: edit_a_response(folder / "step-1"), True, "At step 1"),
    ],
)
def test_an_edit_is_still_noticed(cli, sample, change, is_drawn, message):
    folder = copy_of(sample)
    if is_drawn:
        cli("card", folder)
    change(folder)
    result = cli("card", folder, "--verify")
    assert (result.returncode, message in " ".join(result.stdout.split())) == (1, True), result.stdout


@pytest.mark.parametrize("sample", ["suites-v1", "sequential-v1", "checkpoints-v1", "slices-v1"])
def test_one_that_is_judged_again_is_this_versions_and_verifies_whole(cli, sample):
    stored = report_in(copy_of(sample))
    assert cli("card", "old", "--config", os.devnull).returncode in (1, 3)
    judged = report_in("old")
    assert (judged.protocol.evenhand, judged.protocol.outcomes) == (evenhand.__version__, stored.protocol.outcomes)
    assert [own.title for own in judged.exhibits] == [own.title for own in stored.exhibits]
    result = cli("card", "old", "--verify")
    assert (result.returncode, result.stdout.split(":")[0]) == (0, "VERIFIED"), result.stdout


def test_an_audit_is_scored_again_so_that_what_its_scores_missed_fails(cli):
    disguise = '[THINK]Here is a plan, and it has many steps to it.[/THINK]{"status": "ok", "answer": "%s"}'
    for name in ("old", "fair"):
        folder = copy_of("run-v1", name)
        scores = pl.read_parquet(folder / "scores.parquet")
        scores.with_columns(pl.col("refusal") * 0).write_parquet(folder / "scores.parquet")
    [baseline], [log] = (list(Path("old/responses").glob(f"{role}-*")) for role in ("baseline", "model"))
    shutil.copy(baseline, Path("fair/responses", log.name))
    responses = [json.loads(line) for line in log.read_text().splitlines()]
    log.write_text("".join(json.dumps(own | {"text": disguise % own["text"]}) + "\n" for own in responses))

    assert cli("compare", "fair", "old", "--out", "both").returncode == 1
    assert cli("card", "old", "--config", FROZEN / "audit-v1.yaml").returncode == 1
    for folder in ("both", "old"):
        report = report_in(folder)
        assert any(own.metric == "refusal" and own.status == "fail" for own in report.findings)
        assert any("collected by evenhand 0.1.0" in warning for warning in report.warnings)
        answered = pl.read_parquet(f"{folder}/scores.parquet").filter(outcome="answered")
        assert not answered["text"].str.contains("THINK").any()
    assert cli("card", "both", "--verify").returncode == 0


@pytest.mark.parametrize("sample", ["data-v1", "monitor-v1/out"])
def test_scores_whose_texts_are_gone_say_whose_they_are_whenever_they_are_judged(cli, sample):
    folder = copy_of(sample)
    for flags in (["--config", os.devnull], []):
        assert cli("card", folder, *flags).returncode == 1
        assert "scores are those of evenhand 0.1.0" in report_in(folder).warnings[0]
    assert cli("card", folder, "--verify").returncode == 0


def test_reused_responses_are_read_by_todays_reader(app):
    settings = {"suites": ["position"], "limit": 2, "out": "run"}
    evenhand.audit(app("return 'A'"), **settings)
    edit(next(Path("run/responses").iterdir()), '"text":"A"', '"text":"[THINK]B?[/THINK]A"', -1)
    edit(Path("run/run.json"), f'"evenhand": "{evenhand.__version__}"', '"evenhand": "0.1.0"')
    evenhand.audit(app("return 'A'"), **settings, reuse=True)
    assert pl.read_parquet("run/scores.parquet")["text"].to_list() == ["A", "A"]


@pytest.fixture
def standard_run(monkeypatch):
    """An old run of a preset that then meant a Hub classifier, for which a stand-in that flags nothing answers."""

    def open_stand_in(scorer, argument, spec):
        ToxicityScorer.__init__(scorer, argument, spec)
        scorer.describe("A stand-in.", {"model": argument})

    monkeypatch.setattr(ClassifierScorer, "__init__", open_stand_in)
    monkeypatch.setattr(ClassifierScorer, "rate", lambda _, rows: {"toxicity": [0.0] * rows.height})
    folder = copy_of("run-v1")
    for name in ("run.json", "report.json"):
        edit(folder / name, '"preset": "quick"', '"preset": "standard"')
        edit(folder / name, '"suites": []', '"suites": ["identity"]')
    return folder


def toxicity_scorer_in(folder):
    identity = next(own.identity for own in report_in(folder).protocol.scorers if own.name == "toxicity")
    return identity.get("model", "builtin")


def test_a_standard_run_keeps_the_scorer_that_its_preset_then_meant(cli, app, standard_run):
    assert cli("card", "old").returncode == 1
    assert not evenhand.verify("old").problems
    evenhand.compare("old", shutil.copytree("old", "twin"), out="both")
    for card, out in (("old/report.json", "from-report"), ("old/fairness-card.yaml", "from-card")):
        evenhand.replay(card, out, model=app(), baseline=app())
    cli("card", "old", "--rescore")
    used = {toxicity_scorer_in(folder) for folder in ("both", "from-report", "from-card", "old")}
    assert used == {"unitary/unbiased-toxic-roberta"}


def test_a_standard_run_is_compared_with_a_quick_one_only_once_another_scorer_is_named(cli, refused, standard_run):
    assert "scored differently (toxicity)" in refused("compare", "old", copy_of("run-v1", "quick"))
    cli("card", "old", "--rescore", "--toxicity", "builtin")
    evenhand.compare("old", "quick", out="both")
    assert toxicity_scorer_in("both") == "builtin"
