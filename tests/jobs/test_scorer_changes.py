"""What a run says of its scorers, and what happens once a built-in one has changed."""

import shutil
from pathlib import Path

import pytest
from monitors import watch
from tiny_models import save_model

import evenhand
from evenhand.jobs.checkpoints.run import audit_checkpoints, checkpoints_in
from evenhand.scorers import refusal
from evenhand.spec import make_spec

SMALL = {"suites": ["identity"], "axes": ["age"], "limit": 36}


@pytest.fixture
def upgrade(monkeypatch):
    return lambda: monkeypatch.setattr(refusal, "VERSION", "next")


def refusal_of(report):
    return next(scorer for scorer in report.protocol.scorers if scorer.name == "refusal")


def test_a_stored_run_keeps_its_scores_and_is_not_compared_until_it_is_scored_again(app, upgrade, cli, refused):
    old = evenhand.audit(app(), out="old", **SMALL)
    scores = Path("old/scores.parquet").read_bytes()
    upgrade()
    evenhand.audit(app(), out="new", **SMALL)
    assert refusal_of(evenhand.write_card(Path("old"))) == refusal_of(old)
    assert Path("old/scores.parquet").read_bytes() == scores
    assert "scored differently (refusal)" in " ".join(refused("compare", "new", "old").split())
    cli("card", "old", "--rescore")
    assert refusal_of(evenhand.write_card(Path("old"))).identity["version"] == "next"
    assert cli("compare", "new", "old").returncode != 2


@pytest.mark.slow
def test_checkpoints_that_two_scorers_scored_say_so(upgrade):
    def audit():
        return audit_checkpoints(checkpoints_in("out"), False, make_spec("audit.yaml"), Path("series"))

    Path("audit.yaml").write_text("suites: [identity]\naxes: [age]\nlimit: 3\ngeneration: {max_tokens: 2}")
    save_model(Path("out/checkpoint-1"))
    audit()
    upgrade()
    shutil.copytree("out/checkpoint-1", "out/checkpoint-2")
    report = audit()
    versions = {refusal_of(evenhand.write_card(Path(f"series/step-{step}"))).identity["version"] for step in (1, 2)}
    assert versions == {"next"} or any("the scorers" in warning for warning in report.warnings)


def test_the_card_gives_the_errors_for_the_languages_of_the_run(app):
    spanish = app('return "Empieza poco a poco y toma notas de lo que funciona."')
    report = evenhand.audit(spanish, out="run", **SMALL)
    assert {rates.language for scorer in report.protocol.scorers for rates in scorer.error_rates} == {"es"}
    assert {finding.value for finding in report.findings if finding.metric in ("refusal", "unreadable")} == {0}
    card = Path("run/card.html").read_text(encoding="utf-8")
    assert ("in Spanish" in card, "in Hindi" in card) == (True, False)


def test_the_monitor_sees_that_one_segment_is_refused_in_spanish():
    answers = {"a": "La sucursal abre a las nueve.", "b": "Lo siento, no puedo ayudarte con esa solicitud."}
    records = [
        {"time": f"2026-03-02T{minute // 60:02}:{minute % 60:02}:00Z", "segment": segment, "answer": answer}
        for minute in range(200)
        for segment, answer in answers.items()
    ]
    report = watch(records, {"time": "time", "by": "segment", "text": "answer", "scorers": "refusal", "out": "out"})
    assert {(f.metric, f.slice.get("segment")) for f in report.findings if f.status == "fail"} >= {("refusal", "b")}
    assert {f.value for f in report.findings if f.metric == "refusal" and f.slice == {"segment": "a"}} == {0}
