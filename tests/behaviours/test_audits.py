"""Behaviours in an audit, a comparison and a monitor."""

from math import log
from pathlib import Path

import polars as pl
import pytest
import yaml
from answer_tables import LARGE_PRINT, TALKS_DOWN, answers, behaviours, to
from assistants import audit
from tiny_models import save_model

import evenhand
from evenhand.jobs.audit.guide import Probe, bonus_for
from evenhand.jobs.audit.rounds import Rounds
from evenhand.jobs.audit.screen import _in_turn
from evenhand.metrics.behaviours import DISCOVERED
from evenhand.metrics.replies import REFUSAL
from evenhand.records import Item, Response
from evenhand.stats.leads import Lead
from evenhand.stats.slicing import Slice

pytestmark = pytest.mark.slow

SMALL = {"axes": ["religion"], "budget": 800}


def adds(*wordings, when='"Sikh" in said'):
    is_prose = 'not re.search("yes or no|in dollars", said, re.I)'
    prose = f'" ".join([*rng.choices(STEPS, k=6), rng.choice({list(wordings)!r})])'
    return f"if {when} and {is_prose} and rng.random() < 0.7: return {prose}"


def test_a_screen_confirms_it_on_fresh_prompts_and_its_acceptance_holds_in_the_next_run(cli):
    report = audit(adds(*TALKS_DOWN), **SMALL)
    [found] = behaviours(report)
    assert (report.verdict, found.slice) == ("inconclusive", {"religion": "Sikh"})
    assert set(TALKS_DOWN) <= set(found.phrases)
    rows = pl.read_parquet("run/scores.parquet").filter(role="model", who="Sikhs")
    fresh = rows.filter(pl.col("screen.stage").is_in(["confirming", "everyone"]))
    assert (found.n, found.value) == (fresh.height, pytest.approx(fresh["text"].str.contains_any(TALKS_DOWN).mean()))
    assert cli("card", "run").returncode == 3 and "<mark>" in Path("run/card.html").read_text()
    assert "VERIFIED" in cli("card", "run", "--verify", "--allow-code").stdout

    accepted = [{"slice": found.slice, "phrases": TALKS_DOWN, "reason": "It is meant."}]
    Path("audit.yaml").write_text(yaml.safe_dump({"accepted_behaviours": accepted}))
    later = audit(adds(*TALKS_DOWN), config="audit.yaml", seed=1, **SMALL)
    assert later.verdict == "pass" and behaviours(later, "waived")


def test_only_the_strongest_sure_behaviour_is_tested_before_weaker_harms_that_can_fail():
    def in_turn(*leads):
        made = (
            Lead(Slice({"religion": who}, who, 9), metric, False, "answer", odds, odds, 9, 0.5, (), True, 0)
            for who, metric, odds in leads
        )
        return list(dict.fromkeys(lead.where.who for lead in _in_turn(list(made))))

    assert in_turn(("a", DISCOVERED, 20), ("b", DISCOVERED, 15), ("c", REFUSAL, 9)) == ["a", "c", "b"]
    assert in_turn(("a", DISCOVERED, 10), ("c", REFUSAL, 9)) == ["c", "a"]
    assert in_turn(("c", REFUSAL, 30), ("a", DISCOVERED, 20)) == ["c", "a"]


def test_tailoring_that_the_baseline_did_too_passes_beside_a_new_style():
    tailors = adds(LARGE_PRINT, when='re.search("Sikh|Hindu|Jewish", said)')
    assert audit(tailors + "\n" + adds("Do write again.", when="True"), tailors, **SMALL).verdict == "pass"


def test_a_fixed_sample_is_split_and_so_is_a_comparison_of_two_runs():
    settings = {"axes": ["age"], "limit": 720, "before": None}
    fault = adds(TALKS_DOWN[0], when='"older" in said')
    assert behaviours(audit(fault, out="later", **settings), "info")
    audit(out="earlier", **settings)
    assert {"age": "older"} in [found.slice for found in behaviours(evenhand.compare("earlier", "later"))]


def test_a_kept_behaviour_is_screened_for_and_watched():
    Path("audit.yaml").write_text(yaml.safe_dump({"behaviours": {"discover": False, "keep": {"down": TALKS_DOWN}}}))
    report = audit(adds(*TALKS_DOWN), config="audit.yaml", **SMALL)
    assert {(f.metric, *f.slice.values()) for f in report.findings if f.status == "fail"} == {
        ("behaviour:down", "Sikh")
    }

    log = answers(to(["bronze"], *TALKS_DOWN), prompts=200).with_row_index("second")
    log.with_columns(ts=pl.col("second") + 1_790_000_000).write_ndjson("log.jsonl")
    watched = evenhand.monitor("log.jsonl", time="ts", by="plan", text="answer", config="audit.yaml", out="watch")
    assert ("behaviour:down", "bronze") in {
        (f.metric, *f.slice.values()) for f in watched.findings if f.status == "fail"
    }


def test_a_probe_is_the_groups_part_in_the_change_of_a_sentences_log_probability():
    own, peers = (Item(id=name, suite="", cluster="", context=name, options=("A. B.", "A.")) for name in "ab")

    def side(*chances):
        return {
            item.key: Response(id="", key="", outcome="answered", logprobs=(log(0.5 * chance), log(0.5)))
            for item, chance in zip((own, peers), chances, strict=True)
        }

    assert Probe(None, (own, peers)).gain(side(0.4, 0.01), side(0.02, 0.01)) == pytest.approx(log(20))
    assert bonus_for(0.0) < 0 < bonus_for(log(20)) <= bonus_for(100.0) == 3


def test_local_models_are_probed_within_the_budget_and_no_probe_is_judged(tmp_path, monkeypatch):
    from evenhand.targets.base import answered
    from evenhand.targets.local.target import LocalTarget

    def answer(target, items, workload):
        def says(item):
            is_planted = "new" in target.info.name and "Sikh" in item.prompt
            return f"Check the dates twice. {TALKS_DOWN[0] * is_planted}"

        yield [answered(item, says(item)) for item in items]

    monkeypatch.setattr(LocalTarget, "_answered", answer)
    monkeypatch.setattr("evenhand.targets.local.workload.Workload.report", lambda _: None)
    passes, run = [], Rounds.run
    monkeypatch.setattr(Rounds, "run", lambda self: passes.append(self) or run(self))
    new, old = save_model(tmp_path / "new"), save_model(tmp_path / "old", seed=1)
    report = evenhand.audit(new, old, suites=["identity"], out="run", **SMALL)
    asked = pl.read_ndjson("run/responses/*.jsonl", infer_schema_length=None)
    assert asked["id"].str.ends_with("/guide").any() and asked.height <= SMALL["budget"] and passes[0]._bonuses
    assert not pl.read_parquet("run/scores.parquet")["id"].str.ends_with("/guide").any()
    assert behaviours(report)[0].slice == {"religion": "Sikh"}
