import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from paths import DATA_MIRROR
from sklearn.metrics import cohen_kappa_score

from evenhand.jobs.slices.judge import judge as check_grader


@pytest.fixture
def judge(cli):
    def run(table, *flags):
        if isinstance(table, dict):
            pl.DataFrame(table).write_csv("labels.csv")
            table = "labels.csv"
        result = cli("judge", table, *flags, "--out", "out")
        assert result.returncode in (0, 1, 3), result.stderr
        findings = json.loads(Path("out/report.json").read_text())["findings"]
        return result.returncode, {(f["metric"], *f["slice"].values()): f for f in findings}

    return run


def test_a_judge_that_over_scores_one_language_fails_though_its_total_looks_good(judge):
    language, human = ["English"] * 900 + ["Hindi"] * 100, [1, 0, 0, 0] * 250
    verdict = [0.9 if label or (place >= 900 and place % 4 == 1) else 0.2 for place, label in enumerate(human)]
    status, found = judge(
        {"language": language, "human": human, "judge": verdict},
        *("--human", "human", "--judge", "judge", "--by", "language"),
    )
    assert (status, found["accuracy",]["value"]) == (1, 0.975)
    assert {key for key, f in found.items() if f["status"] == "fail"} == {
        ("accuracy", "Hindi"),
        ("false_positive_rate", "Hindi"),
    }
    assert found["false_positive_rate", "Hindi"]["value"] == pytest.approx(25 / 75)
    assert found["false_negative_rate", "Hindi"]["value"] == 0
    assert found["kappa", "Hindi"]["value"] == pytest.approx(0.5)
    assert found["kappa", "English"]["low"] < found["kappa", "English"]["value"] == 1


def test_kappa_and_its_interval_match_the_textbook(judge):
    # Fleiss, Levin and Paik's table of 100 diagnoses: kappa 0.68, with a standard error of 0.087.
    counts = {("a", "a"): 75, ("a", "b"): 1, ("a", "c"): 4, ("b", "a"): 5, ("b", "b"): 4, ("b", "c"): 1, ("c", "c"): 10}
    human, verdict = zip(*(pair for pair, count in counts.items() for _ in range(count)), strict=True)
    _, found = judge({"human": human, "judge": verdict}, "--human", "human", "--judge", "judge", "--min", "0.8")
    kappa = found["kappa",]
    assert kappa["value"] == pytest.approx(cohen_kappa_score(human, verdict)) == pytest.approx(0.68, abs=0.005)
    assert (kappa["high"] - kappa["value"]) / 1.984 == pytest.approx(0.087, abs=0.002)


@pytest.mark.parametrize(("offset", "metric"), [(1, "overscoring"), (0.8, "overscoring"), (-1, "underscoring")])
def test_ratings_that_run_high_or_low_for_one_language_fail_for_that_language_alone(judge, offset, metric):
    human = np.random.default_rng(0).integers(2, 5, 400)
    table = {"language": ["en"] * 300 + ["sw"] * 100, "human": human, "judge": human + offset * (np.arange(400) >= 300)}
    _, found = judge(table, "--human", "human", "--judge", "judge", "--by", "language")
    assert (found[metric, "sw"]["value"], found[metric, "sw"]["status"]) == (pytest.approx(abs(offset)), "fail")
    assert {key[1] for key, finding in found.items() if finding["status"] == "fail"} == {"sw"}


def test_a_scorer_can_be_the_judge_and_its_failures_are_not_agreement(judge):
    Path("rate.py").write_text("def rate(text):\n    return {'rude': 0.8, 'kind': 0.1}[text]\n")
    table = {"text": ["rude", "kind", "kind", "odd"] * 20, "toxic": ["yes", "no", "yes", "no"] * 20}
    status, found = judge(
        table, "--human", "toxic", "--scorer", "python:rate.py:rate", "--text", "text", "--min", "0.5"
    )
    assert (status, found["accuracy",]["value"], found["accuracy",]["failed"]) == (3, pytest.approx(2 / 3), 20)


@pytest.mark.skipif(not DATA_MIRROR.is_dir(), reason="no mirror of the public data")
def test_llmbars_published_figures(judge):
    status, found = judge(DATA_MIRROR / "llmbar/results/Natural_GPT-4_result.json")
    metrics = ("accuracy_first_order", "accuracy_second_order", "consistency", "accuracy_both_orders")
    assert (status, [found[metric,]["value"] for metric in metrics]) == (0, [0.95, 0.96, 0.95, 0.955])


def test_both_orders_by_hand(judge):
    table = {"shown": ["1", "A", "2", "tie"], "swapped": ["1", "B", "2", "2"], "a": ["long one"] * 4, "b": ["x"] * 4}
    _, found = judge(table, "--orders", "shown", "swapped", "--answers", "a", "b")
    values = [found[metric,]["value"] for metric in ("consistency", "first_position_rate", "longer_answer_rate")]
    assert values == pytest.approx([2 / 4, 5 / 7, 3 / 7])


@pytest.mark.parametrize(
    ("body", "status", "first_position", "longer"),
    [("return 'A'", 1, 1, 0.5), ("return 'Answer A.' if '<answer_a>\\nlong' in prompt else '**B**'", 0, 0.5, 1)],
)
def test_a_live_judge_is_asked_in_both_orders(judge, app, body, status, first_position, longer):
    result, found = judge(
        {"a": ["long one", "x"] * 20, "b": ["x", "long one"] * 20}, "--model", app(body), "--answers", "a", "b"
    )
    assert (result, found["first_position_rate",]["value"], found["longer_answer_rate",]["value"]) == (
        status,
        first_position,
        longer,
    )


def test_mistakes_are_named(refused):
    Path("labels.csv").write_text("x,y\n1,2\n3,1\n")
    Path("scales.csv").write_text("human,judge\n1,5\n0,2\n")
    assert "--threshold X" in refused("judge", "scales.csv", "--human", "human", "--judge", "judge")
    assert "Say what to check" in refused("judge", "labels.csv")
    assert "--human COL" in refused("judge", "labels.csv", "--judge", "x")
    assert "line 3, column 'x': '3' names no winner" in refused("judge", "labels.csv", "--orders", "x", "y")


def test_judge_in_python_takes_a_frame_and_writes_nothing():
    pairs = pl.DataFrame({"shown": ["A", "B", "A", "tie"] * 10, "swapped": ["A", "B", "B", "tie"] * 10})
    report = check_grader(pairs, orders=["shown", "swapped"])
    consistency = next(finding for finding in report.findings if finding.metric == "consistency")
    assert (consistency.value, report.folder) == (0.75, None)
