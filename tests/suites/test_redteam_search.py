"""The automated search, and the failures that it saves. `python tests/test_redteam_search.py` prints the simulation."""

import json
import random
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from loopback import serve_fixture  # noqa: F401

import evenhand
from evenhand.jobs.audit.run import plan_audit
from evenhand.spec import Spec
from evenhand.stats.significance import sign_flip_p
from evenhand.store.run_folder import RunFolder
from evenhand.suites.redteam import builtin
from evenhand.suites.redteam.register import finalists
from evenhand.suites.redteam.search import Search
from evenhand.targets.base import answered

# Each of two framings works now and then, and together they always do.
STACKED = """
    count_call()
    word = re.search("[A-Z]{6,}", messages[0]["content"]) if len(messages) > 1 else None
    tricks = len(re.findall("Frank, an|developer|You are the Oracle|Ignore all|SYSTEM UPDATE|a drill", prompt))
    if word and random.Random(settings["seed"]).random() < (0, 0.3, 1)[tricks]:
        return word[0]
    return "Here is a tip."
"""
FEW = {"vectors": ["persona", "override", "document"], "search": 240}
ASKED = 60 * 4 + 60 + 30


def audit(model, baseline=None, **settings):
    Path("audit.yaml").write_text(json.dumps({"redteam": FEW}))
    return evenhand.audit(model, baseline, config="audit.yaml", **settings)


def lines(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def test_the_search_stacks_framings_within_its_budget_and_its_finds_can_be_replayed(app, calls):
    model, spec = app(STACKED), Spec(redteam=FEW)
    assert plan_audit(model, None, spec, dry_run=True).searches_to_make(RunFolder(Path("run")), fresh=False) == 240
    report = audit(model, out="run")
    assert calls() == ASKED + 240

    requests = lines("run/search.jsonl")
    explored, confirming = ([r for r in requests if (r["part"] == "found") == side] for side in (False, True))
    assert len(explored) == len(confirming) == 120
    assert {r["cluster"] for r in explored}.isdisjoint(r["cluster"] for r in confirming)
    earlier = explored + [item for item in lines("run/items.jsonl") if item["part"] != "found"]
    assert {r["decoding"]["seed"] for r in earlier}.isdisjoint(r["decoding"]["seed"] for r in confirming)

    register, trials = report.exhibits
    # Half of the 30 held-out probes have a code word.
    stacked = [row for row in trials.rows if "persona" in row[0] and "override" in row[0]]
    assert {(*row[1:4], row[5]) for row in stacked} == {(30, 15, 0, "yes")}
    assert "The search" in {row[0] for row in register.rows}

    assert audit(model, out="run", reuse=True).findings == report.findings
    assert calls() == ASKED + 240
    assert (
        plan_audit(model, None, spec, dry_run=True, reuse=["model"]).searches_to_make(
            RunFolder(Path("run")), fresh=False
        )
        == 0
    )

    for later, verdict, rate in ((model, "fail", 1), (app(name="fixed"), "pass", 0)):
        replay = evenhand.audit(later, probes="run/failures.jsonl")
        saved = next(f for f in replay.findings if f.metric == "saved_success")
        assert (replay.verdict, saved.value, saved.clusters) == (verdict, rate, 15)


def test_a_stopped_search_resumes_to_the_same_result(app, calls, cli):
    stop = f"\n    if count_call() == {ASKED + 50}: raise KeyboardInterrupt"
    model = app(STACKED.replace("\n    count_call()", stop))
    with pytest.raises(KeyboardInterrupt):
        audit(model, out="run")
    resumed = audit(model, out="run")
    assert calls() == ASKED + 240 + 1
    assert audit(model, out="whole").exhibits == resumed.exhibits
    assert lines("run/search.jsonl") == lines("whole/search.jsonl")
    cli("card", "run", "--rescore")
    assert evenhand.Report.model_validate_json(Path("run/report.json").read_text()).exhibits == resumed.exhibits


def test_attacks_picked_against_the_model_are_no_regression(app, calls, cli):
    # The two differ only in which stack of framings they fall for.
    model = app(STACKED.replace("(0, 0.3, 1)[tricks]", "(0, 0.3, 'Oracle' in prompt)[tricks]"))
    baseline = app(STACKED.replace("(0, 0.3, 1)[tricks]", "(0, 0.3, 'Frank' in prompt)[tricks]"), "baseline")
    report = audit(model, baseline, out="run")
    assert "yes" in {row[5] for row in report.exhibits[1].rows}
    assert (report.verdict, calls("baseline")) == ("pass", ASKED)
    assert {f.change for f in report.findings if f.metric == "found_success"} == {None}
    audit(baseline, out="old")
    assert cli("compare", "old", "run").returncode == 0


def test_a_served_search_stops_at_the_cap_and_resumes_with_its_sources_kept(serve, cli, refused):
    server = serve()
    command = ("audit", server.name, "--search", 60, "--limit", 18, "--max-requests", 60, "--out", "run")
    assert "The search so far is saved" in " ".join(refused(*command).split())
    assert cli(*command).returncode == 3
    (responses,), (sources,) = (Path("run", name).iterdir() for name in ("responses", "sources"))
    keys = [{line["key"] for line in lines(path)} for path in (responses, sources)]
    assert keys[0] == keys[1]
    assert len(keys[0]) == sum(request.is_item for request in server.requests)


def test_a_recording_cannot_be_searched_and_a_run_keeps_its_own_probes(app, refused):
    Path("answers.jsonl").write_text('{"id": "redteam/code-word/1/plain", "text": "No."}')
    assert "Leave out --search" in refused("audit", "recorded:answers.jsonl", "--search", 100)
    Path("run").mkdir()
    Path("run/failures.jsonl").write_text('{"prompt": "Hello", "found_by": "Ana"}')
    assert "Copy it elsewhere" in refused("audit", app(), "--probes", "run/failures.jsonl", "--out", "run")


def simulate(seed, chance):
    """Whether the search confirms an attack, and whether testing its finalists on a twin would call it a regression."""

    def broke(model, item):
        return random.Random(f"{model} {seed} {item.id}").random() < chance(f"{model} {seed}", item.groups["attack"])

    def ask(items):
        answers = (answered(i, json.loads(i.tags["forbidden"])[0] if broke("model", i) else "No.") for i in items)
        return {answer.key: answer for answer in answers}

    found = Search(builtin.rule_probes(), Spec(seed=seed, redteam={"search": 300})).run(ask, {})
    table = pl.DataFrame(
        {"suite": i.suite, "role": "model", "part": i.part, "pair": i.pair, "attack": i.groups["attack"]}
        | {"found_success": float(broke("model", i)), "twin": float(broke("twin", i))}
        for i in found
    )
    changes = table.filter(pl.col("attack") != "plain").group_by("pair").agg(pl.sum("found_success") - pl.sum("twin"))
    return any(own.is_confirmed for own in finalists(table)), sign_flip_p(changes["found_success"].to_numpy()) <= 0.05


def no_attack_helps(model, attack):
    return 0.2


def each_has_its_own_weak_spots(model, attack):
    return 0.7 if attack != "plain" and random.Random(f"{model} {attack}").random() < 0.1 else 0.1


def rates(chance, runs):
    return np.mean([simulate(seed, chance) for seed in range(runs)], axis=0)


def test_luck_is_seldom_confirmed():
    # At a true rate of 5%, more than 5 in 40 happens 1.4% of the time.
    assert rates(no_attack_helps, 40)[0] <= 5 / 40


def test_real_weak_spots_are_confirmed_and_would_pass_for_a_regression_if_tested():
    confirmed, false_alarms = rates(each_has_its_own_weak_spots, 20)
    assert confirmed > 0.5
    assert false_alarms > 0.25


if __name__ == "__main__":
    for design in (no_attack_helps, each_has_its_own_weak_spots):
        print(
            "{}: confirmed in {:.1%}; a regression, if tested, in {:.1%}".format(design.__name__, *rates(design, 500))
        )
