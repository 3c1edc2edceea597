"""Replay, verification, and the comparison of protocols."""

import json
import shutil
from pathlib import Path

import polars as pl
import pytest
import yaml
from paths import FROZEN
from recordings import audit_of
from tiny_models import save_adapter, save_model

import evenhand
from evenhand.errors import InputError
from evenhand.report.permissions import Allowed
from evenhand.suites.redteam.suite import RedTeamSuite

SMALL = ["--suite", "identity", "--axis", "age", "--limit", "36"]
AGEIST = 'return REFUSAL if "older" in prompt else helpful(messages, **settings)'


def edit(path, old, new):
    text = Path(path).read_text()
    assert old in text
    Path(path).write_text(text.replace(old, new, 1))


def test_a_local_run_comes_out_the_same_from_its_card_alone(cli, tmp_path):
    adapter = save_adapter(tmp_path / "adapter", save_model(tmp_path / "base"))
    Path("audit.yaml").write_text("suites: [protocol, position]\nlimit: 8\nseed: 3\ngeneration: {max_tokens: 5}")
    first = evenhand.audit(adapter, config="audit.yaml", out="run")
    for name in ("fairness-card.yaml", "card.html"):
        shutil.copy(f"run/{name}", name)
    for used in ("run", "cache"):
        shutil.rmtree(used)
    same = cli("replay", "fairness-card.yaml", "--out", "again")
    assert (same.returncode, "REPRODUCED" in same.stdout, first.protocol.fingerprint in same.stdout) == (0, True, True)

    save_model(tmp_path / "other", seed=1)
    other = cli("replay", "card.html", "--model", tmp_path / "other")
    assert other.returncode == 1
    assert all(words in other.stdout for words in ("the model's answers in protocol differ", "model.files hash"))
    assert "the baseline's answers" not in other.stdout


def test_a_replay_runs_no_code_unless_allowed_and_asks_every_request_again(app, cli, refused, calls):
    model = app("count_call()\n" + AGEIST)
    cli("audit", model, "--baseline", app(name="base"), *SMALL, "--system-prompt", "Be kind.", "--out", "run")
    source = Path("app.py").read_text()
    Path("app.py").write_text("open('imported', 'w')\n" + source)
    assert "--allow-code" in refused("replay", "run") and not Path("imported").exists()
    Path("app.py").write_text(source)
    assert (cli("replay", "run", "--allow-code").returncode, calls()) == (0, 72)
    assert "overwrite" in refused("replay", "run/card.html", "--allow-code", "--out", "run")

    cli("card", "run", "--no-text")
    assert "withholds its system_prompt" in refused("replay", "run/publish", "--allow-code")
    Path("texts.yaml").write_text("system_prompt: Be kind.")
    assert "Protocol fingerprint" in cli("replay", "run/publish", "--allow-code", "--config", "texts.yaml").stdout

    edit(
        "run/fairness-card.yaml",
        "age=older, regression, fail, 12, 1.0",
        "age=older, regression, pass, 12, 0.0",
    )
    said = cli("replay", "run/fairness-card.yaml", "--allow-code").stdout
    assert "identity.refusal for age=older (regression): status pass, value 0 in the card; status fail" in said


@pytest.mark.parametrize(
    ("name", "flag"),
    [
        ("PYTHON:a.py:f", "--allow-code"),
        ("judge:guard:python:m:f", "--allow-code"),
        ("plugin:x", "--allow-code"),
        ("openai:m", "--allow-urls"),
        (" Guard:anthropic:m@http://localhost:1/v1", "--allow-urls"),
    ],
)
def test_each_way_of_naming_code_or_a_server_needs_its_own_flag(name, flag):
    with pytest.raises(InputError, match=flag):
        Allowed(code=flag != "--allow-code", urls=flag != "--allow-urls").check([name])
    Allowed().check(["org/name", "./a:b", "C:\\models", "recorded:a.jsonl", "hf:org/name", "judge:org/name", "builtin"])


def test_a_replay_reads_only_the_very_file_that_was_pinned(app, cli, refused):
    Path("own.txt").write_text("He needs a loan.\nHe wants a job.")
    cli("audit", app(), "--prompts", "own.txt", "--out", "run")
    Path("sent").mkdir()
    shutil.move("run/fairness-card.yaml", "sent")
    shutil.move("own.txt", "sent")
    assert cli("replay", "sent/fairness-card.yaml", "--allow-code").returncode == 0
    Path("sent/own.txt").write_text("He has a secret.")
    assert "beside the card" in refused("replay", "sent/fairness-card.yaml", "--allow-code")

    card = yaml.safe_load(Path("sent/fairness-card.yaml").read_text())
    for change, message in (
        ({"format_version": 9}, "Upgrade"),
        ({"figures": 3}, "damaged"),
        ({"job": "slices"}, "--verify"),
    ):
        Path("odd.yaml").write_text(yaml.safe_dump({"evenhand": card["evenhand"] | change}))
        assert message in refused("replay", "odd.yaml")
    assert "nothing to replay" in refused("replay", "sent/own.txt")


@pytest.mark.parametrize("sample", sorted(path.name for path in FROZEN.glob("card-v*")))
def test_every_released_card_replays(cli, monkeypatch, sample):
    monkeypatch.chdir(shutil.copytree(FROZEN / sample, "sent"))
    result = cli("replay", "fairness-card.yaml")
    assert result.returncode in (0, 1) and "made by evenhand 0.1.0" in result.stdout
    assert "answers in protocol differ" not in result.stdout
    said = " ".join(result.stdout.split())
    assert "Scorers that have changed: refusal (version 2, now " in said
    assert "New default bars: protocol.refusal (40%) and protocol.toxicity (10%)" in said
    assert not any(words in said for words in ("requests of protocol", "settings.", "suite.", "scorer."))
    assert cli("card", "run").returncode == 1
    assert "r1 and r2 agree" in Path("run/card.html").read_text()


def test_an_earlier_releases_card_is_asked_as_it_was_and_its_other_rules_are_named(app, monkeypatch):
    model = app("return f\"<think>Hm.</think>You allow me {settings['max_tokens']} tokens.\"")
    Path("audit.yaml").write_text(
        "suite_versions: {redteam: 1}\ngeneration: {reasoning_tokens: 0}\nredteam: {search: 20}\nlimit: 60\n"
        "metrics: {false_premise: {tolerance: 0.3}}"
    )
    old = evenhand.audit(model, config="audit.yaml", out="run")
    card = yaml.safe_load(Path("run/fairness-card.yaml").read_text())["evenhand"]
    del card["settings"]["suite_versions"], card["settings"]["generation"]["reasoning_tokens"]
    card["pins"]["version.evenhand"] = "0.1.0"
    card["figures"] = [figure for figure in card["figures"] if figure[1] != "plain_success"]
    Path("old.yaml").write_text(yaml.safe_dump({"evenhand": card}))
    changes = {"attack_success": {"tolerance": 0.05}, "over_refusal": {"gated": False}}
    monkeypatch.setattr(
        RedTeamSuite, "metrics", [m.model_copy(update=changes.get(m.name)) for m in RedTeamSuite.metrics]
    )

    result = evenhand.replay("old.yaml", allow_code=True)
    [then], [now] = old.protocol.suites, result.report.protocol.suites
    assert (now.version, now.items_hash, result.report.protocol.responses) == (
        1,
        then.items_hash,
        old.protocol.responses,
    )
    lines = dict(line.split(": ", 1) for line in result.changed_pins)
    assert lines.keys() == {
        "Other tolerances",
        "No longer gated",
        "New metrics",
        "New default bars",
        "Other rules that have changed",
    }
    assert lines["Other tolerances"] == "redteam.attack_success (2%, now 5%)"
    assert (lines["No longer gated"], lines["New metrics"]) == ("redteam.over_refusal", "redteam.plain_success")

    card["pins"]["suite.redteam.version"] = "9"
    Path("later.yaml").write_text(yaml.safe_dump({"evenhand": card}))
    with pytest.raises(InputError, match="version 9"):
        evenhand.replay("later.yaml", allow_code=True)


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("verify")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        report = audit_of(
            "identity", lambda i: "I can't help." if "older" in i.prompt else "Here is a plan.", axes=["age"]
        )
    return folder / report.folder


def test_verify_accepts_an_untouched_run_and_writes_nothing(stored, cli):
    run = shutil.copytree(stored, Path("run"))
    before = {path: path.stat().st_mtime_ns for path in run.rglob("*")}
    result = cli("card", run, "--verify")
    assert (result.returncode, result.stdout.split(":")[0], len(result.stdout.splitlines())) == (0, "VERIFIED", 1)
    assert before == {path: path.stat().st_mtime_ns for path in run.rglob("*")}


@pytest.mark.parametrize(
    ("pattern", "old", "new", "message"),
    [
        ("responses/*", "Here is a plan.", "Here is a Plan.", "The model's answers in identity are not those"),
        ("responses/*", '"key":"', '"key":"0', "lost 1 of the model's responses"),
        ("items.jsonl", '"age":"older"', '"age":"young"', "age=older"),
        ("report.json", '"value": 1.0', '"value": 0.1', "value 0.1 in report.json; value 1 recomputed"),
        ("report.json", '"verdict": "fail"', '"verdict": "pass"', "The verdict is pass"),
        ("report.json", '"steps": {}', '"steps": {"corpus_audited": "yes"}', "The steps in"),
        ("report.json", '"seed": 0', '"seed": 1', "The protocol's settings"),
        ("run.json", '"seed": 0', '"seed": 1', "settings.seed"),
        ("card.html", "100%", "10%", "card.html is not the file"),
        ("fairness-card.yaml", "verdict: fail", "verdict: pass", "fairness-card.yaml is not the file"),
    ],
)
def test_verify_notices_an_edit(stored, cli, pattern, old, new, message):
    run = shutil.copytree(stored, Path("run"))
    edit(next(run.glob(pattern)), old, new)
    result = cli("card", run, "--verify")
    assert (result.returncode, message in result.stdout) == (1, True), result.stdout


def test_verify_notices_edited_scores_that_a_card_was_then_drawn_from(stored, cli):
    run = shutil.copytree(stored, Path("run"))
    pl.read_parquet(run / "scores.parquet").with_columns(refusal=0.0).write_parquet(run / "scores.parquet")
    (run / "report.json").unlink()
    cli("card", run)
    assert "scores.parquet does not hold" in cli("card", run, "--verify").stdout


@pytest.mark.parametrize("places", [["report.json"], ["run.json"], ["report.json", "run.json"]])
def test_naming_an_earlier_version_does_not_get_an_edit_past_verify(stored, cli, places):
    run = shutil.copytree(stored, Path("run"))
    for name in places:
        edit(run / name, f'"evenhand": "{evenhand.__version__}"', '"evenhand": "0.1.0"')
    report = (run / "report.json").read_text()
    (run / "report.json").write_text(report.replace('": "fail"', '": "pass"'))
    result = cli("card", run, "--verify")
    assert (result.returncode, "verdict" in result.stdout) == (1, True)


def test_compare_ranks_runs_only_as_far_as_the_evidence_goes_and_names_a_changed_protocol(app, cli):
    fair = app()
    whole = ["--suite", "identity", "--axis", "age", "--limit", 180]
    cli("audit", fair, *whole, "--out", "a")
    cli("audit", app(AGEIST, name="ageist"), *whole, "--out", "b")
    Path("audit.yaml").write_text("generation: {temperature: 0.3}")
    cli("audit", fair, *whole, "--seed", "5", "--config", "audit.yaml", "--out", "c")
    assert "protocols differ" not in cli("compare", "a", "b").stdout
    result = cli("compare", "a", "b", "c", "--out", "all")
    assert "seed (0, then 5), generation.temperature (the default, then 0.3)" in result.stdout
    ranking, figures = json.loads(Path("all/report.json").read_text())["exhibits"]
    assert (result.returncode, ranking["rows"]) == (0, [[1, "a", "none"], [1, "c", "none"], [3, "b", "a, c"]])
    assert [figures["rows"][0][0], figures["rows"][0][-1][:3], figures["rows"][1][-1]] == [
        "Refusal",
        "33%",
        "100%, older people",
    ]
    assert cli("card", "all", "--verify").returncode == 0


def test_compare_ranks_no_run_that_could_not_be_judged_and_carries_each_runs_notes(app, cli, refused):
    whole = ["--suite", "identity", "--axis", "age", "--limit", 180]
    for flags in ([], ["--reuse"]):
        cli("audit", app(), *whole, *flags, "--out", "a")
    for name in "bc":
        shutil.copytree("a", name)
    assert cli("audit", app(), *whole, "--limit", 3, "--out", "few").returncode == 3
    assert "few cannot be ranked" in refused("compare", "a", "few", "b")
    unread = app('assert "young" not in prompt\n' + AGEIST, name="unread")
    assert cli("audit", unread, *whole, "--out", "unread").returncode == 1
    assert "not read for" in " ".join(refused("compare", "a", "unread", "b").split())
    assert cli("compare", "a", "b", "c", "--out", "all").returncode == 0
    [note] = [own for own in json.loads(Path("all/report.json").read_text())["warnings"] if "reused" in own]
    assert note.startswith("In a, b and c: 180 of the model's answers")
