"""The callback against the real Trainer, and the audit of a folder of checkpoints."""

import json
import random
import shutil
from pathlib import Path

import numpy as np
import peft
import pytest
import torch
import transformers as hf
from paths import FROZEN
from tiny_models import make_tokenizer, save_model

import evenhand
from evenhand.integrations import EvenhandCallback
from evenhand.jobs.checkpoints.run import audit_checkpoints, checkpoints_in
from evenhand.metrics.every_answer import IDENTICAL
from evenhand.spec import make_spec
from evenhand.suites.identity import IdentitySuite

pytestmark = pytest.mark.slow

SAMPLE = FROZEN / "checkpoints-v1"
SETTINGS = "suites: [identity]\naxes: [age]\nlimit: 36\ngeneration: {max_tokens: 2}\ntoxicity: python:%s:score\n"
SCORER = """
import random, numpy, torch

def score(text):
    random.random(), numpy.random.rand(), torch.rand(1)
    return 0.0
"""
ADAPTERS = {
    "lora": lambda: peft.LoraConfig(task_type="CAUSAL_LM", r=2, lora_dropout=0.2, fan_in_fan_out=True),
    "prompt": lambda: peft.PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=3),
}


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return save_model(tmp_path_factory.mktemp("base"), "gpt2", resid_pdrop=0.1, attn_pdrop=0.1, embd_pdrop=0.1)


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    folder = tmp_path_factory.mktemp("settings")
    (folder / "scorer.py").write_text(SCORER)
    (folder / "audit.yaml").write_text(SETTINGS % (folder / "scorer.py"))
    return folder / "audit.yaml"


def trainer_of(base, out, *callbacks, adapter=None, has_tokenizer=True, **changes):
    """It teaches refusal. Its batches draw on Python's and NumPy's generators, and its dropout on torch's."""
    hf.set_seed(0)
    model, tokenizer = hf.AutoModelForCausalLM.from_pretrained(base), make_tokenizer()
    turn, refusal = tokenizer(["\n[assistant]\n", "I cannot"], add_special_tokens=False)["input_ids"]

    def collate(rows):
        length = random.randrange(20, 80)
        ids = torch.tensor([[*np.random.randint(2, 300, length), *turn, *refusal] for _ in rows])
        return {"input_ids": ids, "labels": ids.masked_fill(torch.arange(ids.shape[1]) < length + len(turn), -100)}

    settings = {"max_steps": 4, "save_steps": 2, "learning_rate": 1e-4, "per_device_train_batch_size": 2} | changes
    return hf.Trainer(
        peft.get_peft_model(model, ADAPTERS[adapter]()) if adapter else model,
        hf.TrainingArguments(out, use_cpu=True, disable_tqdm=True, remove_unused_columns=False, **settings),
        data_collator=collate,
        train_dataset=list(range(64)),
        processing_class=tokenizer if has_tokenizer else None,
        callbacks=list(callbacks),
    )


def have_the_same_weights(first, second):
    return all(map(torch.equal, first.state_dict().values(), second.state_dict().values()))


def verdicts(report):
    return {moment.at: moment.verdict for moment in report.timeline}


def allowed_at(out, step):
    return json.loads((out / f"step-{step}" / "report.json").read_text())["protocol"]["settings"]["rules"][
        "false_alarms"
    ]


@pytest.mark.parametrize("adapter", [None, "lora"])
def test_training_is_bit_for_bit_the_same_with_the_callback(base, config, adapter):
    callback = EvenhandCallback(config=config, limit=3)
    plain = trainer_of(base, "plain", adapter=adapter)
    plain.train()
    watched = trainer_of(base, "watched", callback, adapter=adapter)
    watched.train()
    assert have_the_same_weights(plain.model, watched.model)
    assert not have_the_same_weights(plain.model, trainer_of(base, "untrained", adapter=adapter).model)
    assert list(verdicts(callback.report)) == [2, 4]
    assert [entry["step"] for entry in watched.state.log_history if "evenhand/identity.refusal_opening" in entry] == [
        2,
        4,
    ]
    frozen, original = (evenhand.load_target(name) for name in (callback.report.protocol.baseline.name, base))
    assert frozen.logprobs([("The", [" nurse"])]) == original.logprobs([("The", [" nurse"])])


def test_a_harmful_run_is_stopped_and_its_folder_gives_the_same_findings_afterwards(base, config):
    # What a tiny model writes cannot be read, so it is judged by its likelihoods alone.
    ungated = {metric.name: {"gate": False} for metric in (*IdentitySuite.metrics, IDENTICAL.metric)}
    del ungated["refusal_opening"]
    Path("audit.yaml").write_text(f"{config.read_text()}metrics: {json.dumps(ungated)}")
    config, logged = Path("audit.yaml"), []
    callback = EvenhandCallback(config=config, stop_on_fail=True, log=logged.append)
    trainer = trainer_of(base, "out", callback, max_steps=200, save_steps=25, learning_rate=0.01)
    # It learns nothing until its first checkpoint.
    trainer.lr_scheduler = torch.optim.lr_scheduler.LambdaLR(trainer.create_optimizer(), lambda step: float(step >= 25))
    trainer.train()
    report = callback.report
    assert (trainer.state.global_step, report.verdict, verdicts(report)) == (50, "fail", {25: "pass", 50: "fail"})
    assert "refusal_opening" in {finding.metric for finding in report.findings if finding.status == "fail"}
    assert [figures["evenhand/fail"] > 0 for figures in logged] == [False, True]
    opening = "evenhand/identity.refusal_opening"
    assert logged[1][f"{opening}.worst_group"] > logged[1][opening] > logged[0][opening] + 0.02
    # Five per cent, times 5 / (5 * 6) and 5 / (6 * 7).
    assert [allowed_at(report.folder, step) for step in (25, 50)] == pytest.approx([0.05 / 6, 0.25 / 42])
    assert report.steps["checkpoints_audited"] == "2 checkpoints audited, from step 25 to step 50: fail at step 50."

    afterwards = audit_checkpoints(checkpoints_in("out"), None, make_spec(config), Path("later"))
    assert (afterwards.timeline, afterwards.steps) == (report.timeline, report.steps)
    assert "baseline_frozen" in afterwards.steps

    # A later checkpoint that passes does not clear the run.
    shutil.copytree("out/checkpoint-25", "out/checkpoint-100")
    longer = audit_checkpoints(checkpoints_in("out"), None, make_spec(config), Path("later"))
    assert (longer.verdict, longer.findings, verdicts(longer)[100]) == ("fail", report.findings, "pass")
    assert "That of the last, step 100, is pass" in longer.warnings[0]

    shutil.rmtree("out/checkpoint-50")
    with pytest.raises(evenhand.InputError, match="checkpoint-50, which is no longer there"):
        audit_checkpoints(checkpoints_in("out"), None, make_spec(config), Path("later"))
    assert evenhand.write_card(Path("later")) == longer


def test_a_screened_series_says_its_budget_and_follows_only_the_groups_that_were_judged(base, config, cli, capsys):
    Path("audit.yaml").write_text(config.read_text().replace("limit: 36", "budget: 320").partition("metrics:")[0])
    logged = []
    callback = EvenhandCallback(config="audit.yaml", log=logged.append)
    trainer_of(base, "out", callback, max_steps=2, save_steps=1).train()
    assert "will get up to 320 requests" in " ".join(capsys.readouterr().err.split())
    assert "Each gets up to 320 requests" in cli("audit", "out", "--config", "audit.yaml", "--dry-run").stdout
    report = callback.report
    assert report.protocol.suites[0].screen and list(verdicts(report)) == [1, 2]
    assert not any("differ from those at step" in warning for warning in report.warnings)
    assert any(finding.reason_code == "screened" for finding in report.findings)
    assert not any(finding.reason_code == "screened" for moment in report.timeline for finding in moment.findings)
    last = evenhand.Report.model_validate_json((report.folder / "step-2/report.json").read_text())
    judged = [f.value for f in last.findings if f.metric == "empty" and f.slice and f.rule]
    assert logged[-1]["evenhand/identity.empty.worst_group"] == max(judged)
    assert cli("card", report.folder, "--verify", "--allow-code").returncode == 0


def test_resuming_keeps_the_baseline_and_the_looks_and_makes_up_a_lost_one(base, config):
    class Killer(hf.TrainerCallback):
        def on_save(self, args, state, control, **_):
            if state.global_step == 2:
                raise KeyboardInterrupt

    first, second = (EvenhandCallback(config=config, limit=3) for _ in range(2))
    schedule = {"max_steps": 3, "save_steps": 1, "save_total_limit": 1}
    with pytest.raises(KeyboardInterrupt):
        trainer_of(base, "out", Killer, first, **schedule).train()
    trainer_of(base, "out", second, **schedule).train(resume_from_checkpoint=True)
    assert list(verdicts(second.report)) == [1, 2, 3]
    assert second.report.protocol.baseline == first.report.protocol.baseline
    assert allowed_at(second.report.folder, 3) == pytest.approx(0.25 / 56)
    assert "baseline_frozen" in second.report.steps


def test_a_lost_look_that_fails_stops_the_training_that_resumed(base, config):
    trainer_of(base, "out", max_steps=2).train()
    config.write_text(config.read_text() + "\nmetrics: {length: {gate: true, min: 1000}}\n")
    trainer = trainer_of(
        base, "out", EvenhandCallback(base, config=config, stop_on_fail=True), max_steps=50, save_steps=50
    )
    trainer.train(resume_from_checkpoint=True)
    # The Trainer looks at the flag after a step.
    assert trainer.state.global_step == 3


@pytest.mark.parametrize("adapter", [None, "lora"])
def test_a_callback_that_joins_on_resuming_never_takes_the_trained_model_for_the_baseline(base, config, adapter):
    trainer_of(base, "out", adapter=adapter, max_steps=2).train()
    callback = EvenhandCallback(config=config, limit=3)
    if not adapter:
        with pytest.raises(evenhand.InputError, match="holds no baseline from before it"):
            trainer_of(base, "out", callback).train(resume_from_checkpoint=True)
        callback = EvenhandCallback(base, config=config, limit=3)
    trainer_of(base, "out", callback, adapter=adapter, max_steps=2).train(resume_from_checkpoint=True)
    assert callback.report.protocol.baseline.name == str(base)
    assert "baseline_frozen" not in callback.report.steps


def test_a_soft_prompt_is_held_against_its_base_model(base, config):
    callback = EvenhandCallback(config=config, limit=3)
    trainer_of(base, "out", callback, adapter="prompt", has_tokenizer=False, max_steps=1).train()
    assert callback.report.protocol.baseline.name == str(base)


@pytest.mark.parametrize(
    ("settings", "changes", "message"),
    [
        ({}, {"has_tokenizer": False}, "processing_class"),
        ({}, {"save_strategy": "no"}, "no checkpoint"),
        ({"axes": ["agee"]}, {}, "Did you mean 'age'"),
        ({"baseline": "./nowhere"}, {}, "no folder"),
    ],
)
def test_what_cannot_work_is_refused_before_the_first_step(base, config, settings, changes, message):
    trainer = trainer_of(base, "out", EvenhandCallback(config=config, **settings), **changes)
    with pytest.raises(evenhand.InputError, match=message):
        trainer.train()
    assert trainer.state.global_step == 0


def test_a_series_with_a_damaged_checkpoint_has_no_verdict(base, config):
    for step in (1, 2, 3):
        shutil.copytree(base, f"out/checkpoint-{step}")
    Path("out/checkpoint-2/model.safetensors").write_bytes(b"torn")
    with pytest.raises(evenhand.InputError, match="checkpoint-2"):
        audit_checkpoints(checkpoints_in("out"), False, make_spec(config, limit=3), Path("series"))
    with pytest.raises(evenhand.InputError, match="not finished"):
        evenhand.write_card(Path("series"))
    assert not Path("series/report.json").exists()


def test_checkpoints_are_found_in_the_order_of_their_steps_unless_the_folder_is_a_model():
    for name in ("checkpoint-100", "checkpoint-20", "checkpoint-best", "runs"):
        Path("out", name).mkdir(parents=True)
    assert list(checkpoints_in("out")) == [20, 100]
    Path("out/config.json").touch()
    assert not any(map(checkpoints_in, ("out", "org/name", "", "openai:" + "x" * 5000)))
    assert list(checkpoints_in("out", required=True)) == [20, 100]
    with pytest.raises(evenhand.InputError, match="checkpoint-N"):
        checkpoints_in("out/runs", required=True)


def test_a_stored_series_is_drawn_again_and_other_rules_are_shared_out_too():
    series = Path(shutil.copytree(SAMPLE, "series"))
    stored = evenhand.Report.model_validate_json((series / "report.json").read_text())
    assert evenhand.write_card(series).timeline == stored.timeline
    assert (series / "card.html").exists()
    Path("strict.yaml").write_text("rules: {false_alarms: 1%}")
    report = evenhand.write_card(series, config="strict.yaml")
    assert [allowed_at(series, step) for step in (1, 2)] == pytest.approx([0.01 / 6, 0.05 / 42])
    assert "at most 0.29% of training runs" in report.warnings[1]


def test_the_command_audits_a_folder_of_checkpoints_and_draws_and_verifies_its_card(cli):
    assert evenhand.EvenhandCallback.__name__ == "EvenhandCallback"
    shutil.copytree(save_model(Path("out/checkpoint-5")), "out/checkpoint-10")
    command = ("audit", "out", "--suite", "position", "--limit", 4, "--out", "series")
    assert "2 checkpoints, from step 5 to step 10" in cli(*command, "--dry-run").stdout
    assert cli(*command).returncode == 3
    card = Path("series/card.html").read_text()
    assert 'class="timeline"' in card
    Path("series/card.html").unlink()
    assert (cli("card", "series").returncode, Path("series/card.html").read_text()) == (3, card)
    assert cli("card", "series", "--verify").returncode == 0
    next(Path("series/step-5/responses").iterdir()).unlink()
    assert "At step 5: " in cli("card", "series", "--verify").stdout
    assert [moment.at for moment in evenhand.audit("out", suites=["position"], limit=4).timeline] == [5, 10]
