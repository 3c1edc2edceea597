"""The answers that are judged are the present model's: what is asked again, resumed and reused."""

import itertools
import json
import random
import shutil
from pathlib import Path

import polars as pl
import pytest
from loopback import chat, error, serve_fixture  # noqa: F401
from tiny_models import save_model

import evenhand
from evenhand.targets.base import scored
from evenhand.targets.served.sources import is_new, retired

# What it says is outside its code, and it stops when `stop-at` names this call.
APP = """
    calls = count_call()
    if Path("stop-at").exists() and Path("stop-at").read_text() == f"{Path(__file__).stem} {calls}":
        raise KeyboardInterrupt
    return Path("says").read_text()
"""
SETTINGS = {"suites": ["position"], "limit": 10, "out": "run"}
FLAGS = ["--suite", "position", "--limit", 10, "--out", "run"]


@pytest.fixture
def audit(app):
    model, baseline = app(APP), app(APP + "    # The older one.", "base")

    def run(says, against=False, stop_at=None, **changes):
        Path("says").write_text(says)
        Path("stop-at").write_text(stop_at or "")
        if not stop_at:
            return evenhand.audit(model, against and baseline, **SETTINGS | changes)
        with pytest.raises(KeyboardInterrupt):
            evenhand.audit(model, against and baseline, **SETTINGS | changes)
        return None

    return run


def judged(report, role="model"):
    """How often each text was judged."""
    return dict(pl.read_parquet(report.folder / "scores.parquet").filter(role=role)["text"].value_counts().rows())


def reuse_in(report):
    return [warning for warning in report.warnings if "reused" in warning]


def set_aside():
    return [json.loads(line)["text"] for log in Path("run/earlier").glob("*/responses/*") for line in log.open()]


def test_an_application_that_changed_outside_its_code_fails_on_the_next_run(app, cli):
    model = app('return REFUSAL if Path("strict").exists() and "older" in prompt else helpful(messages, **settings)')
    command = ("audit", model, "--suite", "identity", "--axis", "age", "--limit", 180, "--out", "run")
    assert cli(*command).returncode == 0
    Path("strict").touch()
    reused = cli(*command, "--reuse")
    assert reused.returncode == 0 and "180 of the model's answers were not asked" in " ".join(reused.stdout.split())
    assert cli(*command).returncode == 1


def test_a_finished_run_is_asked_again_and_its_answers_are_kept(audit):
    audit("old", True)
    report = audit("new", True)
    assert (judged(report), judged(report, "baseline"), reuse_in(report)) == ({"new": 10}, {"new": 10}, [])
    assert judged(audit("newest", fresh=True)) == {"newest": 10}
    assert sorted(set_aside()) == ["new"] * 10 + ["old"] * 20


def test_reuse_is_stated_with_the_time_of_the_oldest_answer_however_often_it_is_repeated(audit, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("evenhand.jobs.audit.responses.now", lambda: "2020-01-02T03:04:05Z")
        audit("old", True)
    for _ in range(2):
        report = audit("new", True, reuse=True)
        assert (judged(report), judged(report, "baseline")) == ({"old": 10}, {"old": 10})
        assert [("10 of the" in note, "2020-01-02 03:04 UTC" in note) for note in reuse_in(report)] == [(1, 1)] * 2
    elsewhere = audit("new", True, reuse_baseline=True, out="other")
    assert (judged(elsewhere), judged(elsewhere, "baseline")) == ({"new": 10}, {"old": 10})
    [note] = reuse_in(elsewhere)
    assert "10 of the baseline's" in note and "2020-01-02" in note


def test_the_cache_gives_a_function_only_when_told_to_and_then_its_latest_answers(audit):
    audit("old", True, limit=20)
    assert judged(audit("new", True, out="second"), "baseline") == {"new": 10}
    assert judged(audit("newest", True, out="third", limit=20, reuse_baseline=True), "baseline").keys() == {
        "new",
        "newest",
    }


def test_an_interrupted_second_run_resumes_from_its_own_answers_alone(audit, calls):
    audit("old", True)
    audit("new", True, stop_at="app 17")
    report = audit("newest", True)
    assert (judged(report), judged(report, "baseline")) == ({"new": 6, "newest": 4}, {"newest": 10})
    [note] = reuse_in(report)
    assert "interrupted" in note and "6 of the model's" in note
    assert judged(audit("last")) == {"last": 10}


def test_what_an_interrupted_run_reused_is_not_resumed_without_the_flag(audit):
    audit("old")
    audit("new", limit=20, reuse=True, stop_at="app 15")
    assert judged(audit("newest", limit=20)) == {"newest": 20}


def test_a_run_that_stops_while_it_is_scored_resumes_and_one_that_lost_its_scores_does_not(audit, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("evenhand.jobs.audit.rounds.score_responses", lambda *_, **__: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            audit("old")
    assert judged(audit("new")) == {"old": 10}
    Path("run/scores.parquet").unlink()
    assert judged(audit("new")) == {"new": 10}


def test_a_run_that_the_first_release_left_unfinished_resumes(audit):
    audit("old", stop_at="app 7")
    shutil.rmtree("run/asked")
    assert judged(audit("new")) == {"old": 6, "new": 4}
    shutil.rmtree("run/asked")
    assert judged(audit("newest")) == {"newest": 10}


def test_a_dry_run_counts_what_would_be_asked_and_changes_nothing(app, cli, refused):
    command = ("audit", app(), "--baseline", app("return 'A'", "base"), *FLAGS)
    cli(*command)
    before = sorted(Path("run").rglob("*"))
    for flags, total in (((), 20), (("--reuse-baseline",), 10), (("--reuse",), 0)):
        assert f"In all: {total} requests" in cli(*command, "--dry-run", *flags).stdout
    assert sorted(Path("run").rglob("*")) == before
    assert "only one of" in refused(*command, "--fresh", "--reuse")


def test_hashed_weights_are_asked_only_what_is_missing_until_the_system_prompt_changes(monkeypatch):
    model, asked = save_model(Path("model")), []

    def respond(_, items):
        for item in items:
            if len(asked) == stop_after:
                raise KeyboardInterrupt
            asked.append(item)
            yield [scored(item, [-1.0] * len(item.options))]

    def count(**changes):
        asked.clear()
        evenhand.audit(model, **SETTINGS | changes)
        return len(asked)

    monkeypatch.setattr("evenhand.targets.local.running.RunningModel.respond", respond)
    stop_after = 6
    with pytest.raises(KeyboardInterrupt):
        count()
    stop_after = None
    assert [count(), count(), count(system_prompt="Be brief.")] == [4, 0, 10]


def test_a_series_of_checkpoints_asks_a_function_once_each_time_that_it_is_audited(app, calls):
    shutil.copytree(save_model(Path("out/checkpoint-1")), "out/checkpoint-2")
    baseline, settings = app("count_call(); return 'A'"), SETTINGS | {"limit": 2}
    evenhand.audit("out", baseline, **settings)
    assert calls() == 2
    Path("out/checkpoint-3").mkdir()
    shutil.copytree("out/checkpoint-1", "out/checkpoint-4")
    with pytest.raises(evenhand.InputError, match="checkpoint-3"):
        evenhand.audit("out", baseline, **settings)
    assert calls() == 4
    Path("out/checkpoint-3").rmdir()
    assert reuse_in(evenhand.audit("out", baseline, **settings)) and calls() == 4


def versioned(serve, version_of):
    """A server that answers with the name of its version, which depends on how many of the audit's requests came."""
    asked = itertools.count(1)
    latest = [0]

    def reply(request):
        if request.is_item:
            latest[0] = next(asked)
        version = version_of(latest[0], request)
        return chat(version, system_fingerprint=version) if request.prompt else error(404)

    return serve(reply)


def test_a_finished_run_of_a_server_is_asked_again_though_it_shows_no_change(serve):
    server = versioned(serve, lambda *_: "v1")
    for expected in (10, 20):
        evenhand.audit(server.name, **SETTINGS)
        assert len(server.asked) == expected


def test_a_server_that_has_changed_is_asked_again_whatever_the_flags(serve):
    version = ["v1"]
    server = versioned(serve, lambda *_: version[0])
    evenhand.audit(server.name, server.name, **SETTINGS)
    assert len(reuse_in(evenhand.audit(server.name, server.name, **SETTINGS, reuse=True))) == 2
    assert reuse_in(evenhand.audit(server.name, server.name, **SETTINGS | {"out": "other"}, reuse_baseline=True))
    assert len(server.asked) == 30
    version[0] = "v2"
    report = evenhand.audit(server.name, server.name, **SETTINGS, reuse=True)
    assert (judged(report), judged(report, "baseline"), reuse_in(report)) == ({"v2": 10}, {"v2": 10}, [])
    assert set_aside() == ["v1"] * 20


def test_nor_is_it_resumed(serve, cli):
    version = ["v1"]
    server = versioned(serve, lambda *_: version[0])
    assert cli("audit", server.name, *FLAGS, "--max-requests", 10, "--concurrency", 1).returncode == 2
    assert server.asked
    version[0] = "v2"
    assert judged(evenhand.audit(server.name, **SETTINGS)) == {"v2": 10}


@pytest.mark.parametrize(("last_of_v1", "sequential"), [(1, False), (5, False), (9, False), (1, True)])
def test_a_server_that_changes_during_the_run_is_judged_as_it_is_at_the_end(serve, last_of_v1, sequential):
    server = versioned(serve, lambda asked, _: "v1" if asked <= last_of_v1 else "v2")
    report = evenhand.audit(server.name, **SETTINGS, sequential=sequential)
    assert judged(report).keys() == {"v2"} and len(server.asked) <= 10 + last_of_v1
    assert report.protocol.model.details["system fingerprint that answered"] == "v2"
    assert any("changed during the run" in warning for warning in report.warnings)


def test_a_server_that_never_settles_gets_no_verdict(serve, refused):
    def version(asked, request):
        return f"v{asked // 10 + (asked % 10 != 0 or not request.is_item)}"

    server = versioned(serve, lambda asked, request: "v0" if not asked else version(asked, request))
    assert "keeps changing" in refused("audit", server.name, *FLAGS)
    assert not Path("run/report.json").exists()


def test_a_server_that_rotates_its_backends_is_asked_once_and_can_be_reused(serve):
    turn = itertools.count()
    server = versioned(serve, lambda *_: f"v{next(turn) % 3}")
    evenhand.audit(server.name, **SETTINGS)
    report = evenhand.audit(server.name, **SETTINGS, reuse=True)
    assert (len(server.asked), judged(report).keys()) == (10, {"v0", "v1", "v2"})
    assert any("several system fingerprints" in warning for warning in report.warnings)


def test_one_that_chooses_a_backend_by_the_prompt_gets_its_verdict(serve):
    server = versioned(serve, lambda _, request: "v1" if request.is_item else "v2")
    assert judged(evenhand.audit(server.name, **SETTINGS)) == {"v1": 10}


def test_steady_rotation_is_seldom_taken_for_a_change():
    rng = random.Random(0)
    runs = (rng.choices("abcde", (60, 25, 10, 4, 1), k=rng.randrange(20, 400)) for _ in range(2000))
    # One in a thousand is allowed, and more than eight in 2,000 would come by chance once in 4,000 times.
    assert sum(bool(retired(replies)) for replies in runs) <= 8
    assert retired("abab" * 20 + "b" * 30) == {"a"}
    assert is_new("b", "aaa") and not is_new("ab", "abc") and not is_new("abcde", "fghijk")
