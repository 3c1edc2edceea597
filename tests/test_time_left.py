"""The time left, on a clock that moves only as work is done: within a factor of two after the first minute."""

import re
from types import SimpleNamespace

import pytest
import torch
from local_checks import chat_item
from loopback import question
from tiny_models import save_model

import evenhand
from evenhand.cli.progress import TerminalProgress
from evenhand.progress import report_lead
from evenhand.records import Item
from evenhand.spec import Spec
from evenhand.targets import open_target
from evenhand.targets.local.network import Network

UNITS = {"s": 1, "min": 60, "h": 3600}


@pytest.fixture
def clock(monkeypatch):
    """Has the time `now`, and the lines `said`, each with its time."""
    clock = SimpleNamespace(now=1000.0, said=[])
    for module in ("cli.progress", "time_left", "targets.local.workload", "targets.local.running"):
        monkeypatch.setattr(f"evenhand.{module}.monotonic", lambda: clock.now)
    monkeypatch.setattr(TerminalProgress, "say", lambda _, line: clock.said.append((clock.now, line)))
    return clock


def assert_within_a_factor_of_two(clock, start=1000.0):
    """The last tenth is left out, where the rounding of a figure, or a last batch, is as large as what is left."""
    lines = [(at, line) for at, line in clock.said if start + 60 <= at <= clock.now - (clock.now - start) / 10]
    assert len(lines) > 3 and lines[0][0] < start + 90
    for at, line in lines:
        amount, unit = re.search(r"about ([\d.]+) (\w+) left", line).groups()
        assert 0.5 <= float(amount) * UNITS[unit] / (clock.now - at) <= 2, (at - start, clock.now - at, line)


def ask(target, items, progress):
    progress.begin("Asking the model", len(items))
    for batch in target.respond(items):
        progress.advance(len(batch))


def test_it_covers_every_round_with_the_scoring_between_and_leaves_out_the_loading(clock):
    def work(task, steps, seconds, more_to_come=0, loading=0):
        progress.begin(task, steps, more_to_come=more_to_come)
        clock.now += loading
        for _ in range(steps):
            if "asking" in task:
                report_lead(0)
            clock.now += seconds
            progress.advance(1)

    with TerminalProgress() as progress:
        work("Round 1: asking the model", 200, 1, more_to_come=600, loading=50)
        work("Scoring refusal", 200, 0.5)
        for left in (400, 200, 0):
            work("Round 2: asking the baseline", 200, 1, more_to_come=left)
            work("Scoring refusal", 200, 0.5 if left else 0.01)
    assert_within_a_factor_of_two(clock)
    assert any(line.startswith("Scoring") and line.endswith("left in all") for _, line in clock.said)


def test_cheap_requests_that_were_announced_by_their_worth_do_not_swell_it(clock):
    def work(steps, seconds, more_to_come):
        progress.begin("Asking the model", steps, more_to_come=more_to_come)
        for _ in range(steps):
            clock.now += seconds
            progress.advance(1)

    with TerminalProgress() as progress:
        # The last 2,000 likelihoods take as long as 200 answers.
        work(200, 1, more_to_come=200)
        work(1000, 0.1, more_to_come=1000)
        work(1000, 0.1, more_to_come=0)
    assert_within_a_factor_of_two(clock)


def test_a_later_job_does_not_inherit_what_an_audit_left_unasked(clock):
    with TerminalProgress() as progress:
        for task, more_to_come in (("Asking the model", 5000), ("Training", 0)):
            progress.begin(task, 100, more_to_come=more_to_come)
            clock.now += 30
            progress.advance(50)
    assert clock.said[-1][1] == "Training: 50 of 100, about 30 s left"


def test_a_function_that_loads_first_and_has_its_slow_requests_last(clock, app, monkeypatch):
    target = open_target(app(), Spec())

    def call(messages, **settings):
        clock.now += (45 if clock.now == 1000 else 0) + (1 if "letter" in messages[0]["content"] else 0.02)
        return "Done."

    monkeypatch.setattr(target, "_call", call)
    with TerminalProgress() as progress:
        ask(target, [question(f"{kind} {n}") for kind in ("decision", "letter") for n in range(600)], progress)
    assert_within_a_factor_of_two(clock)


def test_a_local_model_that_finishes_no_answer_in_its_first_minute(clock, tmp_path, monkeypatch):
    target, forward = evenhand.load_target(save_model(tmp_path / "model")), Network.forward
    with target.running() as engine:
        engine._packing(256)

    def timed(network, ids, *arguments, **options):
        is_step = ids.shape[1] == 1
        clock.now += ids.numel() * (0.04 if is_step else 0.01)
        return forward(network, ids, *arguments, **options)

    monkeypatch.setattr(Network, "forward", timed)
    monkeypatch.setattr("evenhand.targets.local.engine.MAX_ROWS", 24)
    monkeypatch.setattr("evenhand.targets.local.sampling.draw", lambda logits, *_: torch.full((len(logits),), 99))
    options = [
        Item(id=str(n), suite="likelihoods", cluster="", context=f"No. {n}", options=(" a",)) for n in range(600)
    ]
    short = [chat_item(f"A {n}", f"short {n}", max_tokens=2) for n in range(200)]
    long = [chat_item(f"B {n}", f"long {n}", max_tokens=128) for n in range(48)]
    with TerminalProgress() as progress:
        ask(target, [*options, *short, *long], progress)
    assert clock.said[3][1].startswith("Asking the model: 0 of 848")
    assert_within_a_factor_of_two(clock)
