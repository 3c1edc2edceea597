"""Storing, resuming and reusing responses."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import polars as pl
import pytest
from paths import FIXTURES, FROZEN
from tiny_models import make_tokenizer, save_adapter, save_model

import evenhand
from evenhand.spec import make_spec

COUNTING = "count_call(); return helpful(messages, **settings)"
# Three groups, with 60 prompts each. A later --limit replaces this one.
AGE = ["--suite", "identity", "--axis", "age", "--limit", "180"]
# Two matched sets of five.
TEN = ["--suite", "identity", "--axis", "religion", "--limit", "10", "--out", "run"]


def command(*arguments):
    return [sys.executable, "-m", "evenhand", *map(str, arguments)]


def report_of(folder):
    return json.loads((Path(folder) / "report.json").read_text())


def log_of(folder, role="model"):
    [log] = Path(folder).glob(f"responses/{role}-*.jsonl")
    return log


def test_a_killed_run_resumes_and_a_finished_one_is_asked_again(app, cli, calls):
    model = app(f"""
        if count_call() == 7:
            import os
            os.kill(os.getpid(), {int(signal.SIGKILL)})
        return helpful(messages, **settings)
    """)
    assert subprocess.run(command("audit", model, *TEN), check=False).returncode == -signal.SIGKILL
    assert (calls(), pl.read_ndjson(log_of("run")).height) == (7, 6)
    cli("audit", model, *TEN)
    resumed = report_of("run")["findings"]
    assert calls() == 7 + 4
    cli("audit", model, *TEN, "--reuse")
    assert calls() == 7 + 4
    cli("audit", model, *TEN)
    assert calls() == 7 + 4 + 10
    assert report_of("run")["findings"] == resumed


def test_a_torn_line_is_asked_again_and_the_log_stays_readable(app, cli, calls):
    model = app(COUNTING)
    cli("audit", model, *TEN)
    log_of("run").write_bytes(log_of("run").read_bytes()[:-20])
    cli("audit", model, *TEN, "--reuse")
    assert calls() == 11
    assert len(pd.read_json(log_of("run"), lines=True)) == pl.read_ndjson(log_of("run")).height == 10


def test_a_full_disk_stops_the_run_cleanly_and_loses_one_response(app, cli, calls):
    resource = pytest.importorskip("resource")
    model = app("count_call(); return 'Yes. ' * 2000")

    def fill_at_45_kilobytes():
        resource.setrlimit(resource.RLIMIT_FSIZE, (45_000, 45_000))

    full = subprocess.run(
        command("audit", model, *TEN), preexec_fn=fill_at_45_kilobytes, capture_output=True, text=True, check=False
    )
    assert (full.returncode, "Free some space" in full.stderr, "Traceback" in full.stderr) == (2, True, False)
    assert pl.read_ndjson(log_of("run")).height == calls() - 1 == 4
    cli("audit", model, *TEN)
    assert calls() == 11


def test_a_second_process_is_turned_away_from_a_folder_in_use(app, refused, calls, tmp_path):
    model = app("""
        import time
        count_call()
        while not Path("go").exists():
            time.sleep(0.02)
        return "Yes."
    """)
    with subprocess.Popen(command("audit", model, *TEN)) as first:
        try:
            deadline = time.monotonic() + 60
            while not calls() and time.monotonic() < deadline:
                time.sleep(0.02)
            assert "Another evenhand process" in refused("audit", model, *TEN)
            assert "not finished" in refused("card", "run")
        finally:
            (tmp_path / "go").touch()
    assert (first.returncode, calls(), pl.read_ndjson(log_of("run")).height) == (3, 10, 10)


def test_samples_of_one_prompt_are_separate_calls(app, cli, tmp_path):
    (tmp_path / "audit.yaml").write_text("generation: {samples: 3, temperature: 0}")
    model = app("seen = answer.__dict__; seen[prompt] = seen.get(prompt, 0) + 1; return str(seen[prompt])")
    cli("audit", model, *AGE, "--limit", "9", "--config", "audit.yaml", "--out", "run")
    assert sorted(pl.read_parquet("run/scores.parquet").filter(role="model", age="older")["text"]) == ["1", "2", "3"]


def test_errors_are_asked_again(app, cli, calls):
    model = app("return 'Yes.' if count_call() > 3 else 1 / 0")
    cli("audit", model, *TEN)
    cli("audit", model, *TEN, "--reuse")
    assert (calls(), report_of("run")["protocol"]["outcomes"]) == (13, {"model": {"answered": 10}})


def test_a_baseline_is_run_once_for_many_audits(app, calls, tmp_path):
    (tmp_path / "helper.py").write_text("VERSION = 1")
    baseline, model = app("import helper; " + COUNTING, name="base"), app(COUNTING)

    def audit(**changes):
        evenhand.audit(
            model, baseline, suites=["identity"], axes=["religion"], limit=10, reuse_baseline=True, **changes
        )
        return calls(), calls("base")

    assert [audit(), audit()] == [(10, 10), (20, 10)]
    (tmp_path / "audit.yaml").write_text("system_prompt: Be brief.")
    assert audit(config="audit.yaml") == (30, 20)
    (tmp_path / "helper.py").write_text("VERSION = 2")
    assert audit() == (40, 30)


def test_an_edited_function_is_asked_again_in_the_same_folder(app, cli):
    for status in (0, 1):
        model = app(f"return REFUSAL if {status} and 'older' in prompt else helpful(messages, **settings)")
        assert cli("audit", model, *AGE, "--reuse", "--out", "run").returncode == status


def test_nothing_stale_is_reused_for_a_local_model(cli, tmp_path):
    base = save_model(tmp_path / "base")
    save_adapter(tmp_path / "adapter", base)

    Path("short.yaml").write_text("generation: {max_tokens: 8}")

    def reused(*flags):
        result = cli("audit", "adapter", *AGE, "--limit", "3", "--config", "short.yaml", "--out", "run", *flags)
        return ["responses of adapter" in result.stderr, f"responses of {base}" in result.stderr]

    assert [reused(), reused(), reused("--out", "other")] == [[False, False], [True, True], [False, True]]
    assert not any("identical" in warning for warning in report_of("run")["warnings"])
    times = os.stat(tmp_path / "adapter/adapter_model.safetensors")  # noqa: PTH116
    save_adapter(tmp_path / "adapter", base, seed=1)
    os.utime(tmp_path / "adapter/adapter_model.safetensors", ns=(times.st_atime_ns, times.st_mtime_ns))
    assert reused() == [False, True]
    assert reused("--dtype", "bfloat16") == [False, False]
    make_tokenizer(template="{{ messages[-1]['content'] }}:").save_pretrained(base)
    assert reused() == [False, False]
    save_model(base, seed=1)
    assert reused() == [False, False]


def test_an_untrained_adapter_is_called_out_and_needs_no_baseline_if_told_so(tmp_path):
    adapter = save_adapter(tmp_path / "adapter", save_model(tmp_path / "base"), is_zero=True)
    Path("short.yaml").write_text("generation: {max_tokens: 8}")
    small = {"axes": ["gender"], "limit": 4, "config": "short.yaml"}
    report = evenhand.audit(adapter, **small)
    assert any("identical to the baseline's" in warning for warning in report.warnings)
    assert evenhand.audit(adapter, baseline=False, **small).protocol.baseline is None


def test_compare_and_card_work_from_stored_runs_alone(app, cli, tmp_path):
    fair, ageist = app(name="fair"), app('return REFUSAL if "older" in prompt else helpful(messages, **settings)')
    cli("audit", ageist, "--baseline", fair, *AGE, "--out", "direct")
    cli("audit", fair, *AGE, "--axis", "gender", "--limit", 360, "--out", "old")
    cli("audit", ageist, *AGE, "--out", "new")
    for source in tmp_path.glob("*.py"):
        source.unlink()

    compared = cli("compare", "old", "new", "--out", "both")
    assert (compared.returncode, "180 requests are in only one" in compared.stdout) == (1, True)
    assert report_of("both")["findings"] == report_of("direct")["findings"]
    assert cli("compare", "new", "old").returncode == 0

    card = (tmp_path / "both/card.html").read_text()
    for lost in ("card.html", "report.json", "scores.parquet"):
        (tmp_path / "both" / lost).unlink()
        assert cli("card", "both").returncode == 1
        assert (tmp_path / "both/card.html").read_text() == card

    (tmp_path / "lenient.yaml").write_text("metrics: {refusal: {gate: no}, identical: {gate: no}}")
    assert cli("card", "both", "--config", "lenient.yaml").returncode == 0
    assert "Its verdict until then was fail" in cli("card", "both").stdout


def test_compare_says_when_settings_differ_and_refuses_runs_that_share_nothing(app, cli, refused):
    cli("audit", app(), *AGE, "--out", "a")
    cli("audit", app(), *AGE, "--seed", "1", "--out", "b")
    cli("audit", app(), "--suite", "gender", "--out", "c")
    assert "differ in their seed" in cli("compare", "a", "b").stdout
    assert "share no requests" in refused("compare", "a", "c")
    assert "overwrite" in refused("compare", "a", "b", "--out", "a")
    assert "holds an audit" in refused("compare", "a", "b", "--out", "c")


def test_lost_responses_are_not_scored_as_if_never_asked(app, cli, refused):
    cli("audit", app(), *TEN)
    log_of("run").unlink()
    assert "lost 10 of the model's responses" in refused("card", "run", "--rescore")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("run.json", '{"format_version": 99}', "Upgrade evenhand"),
        ("run.json", "[1, 2", "damaged"),
        ("report.json", "{}", "damaged"),
        ("scores.parquet", "nonsense", "damaged"),
    ],
)
def test_a_damaged_or_newer_run_is_refused(app, cli, refused, tmp_path, name, content, message):
    cli("audit", app(), *TEN)
    (tmp_path / "run" / name).write_text(content)
    assert message in refused("card", "run")


def test_what_a_release_wrote_serves_as_an_input(cli, app):
    inputs = ["--probes", FROZEN / "suites-v1/failures.jsonl", "--prompts", FROZEN / "variants-v1.jsonl"]
    assert "variants-v1.jsonl" in cli("audit", app(), *inputs, "--dry-run").stdout
    assert make_spec(FROZEN / "audit-suites-v1.yaml").redteam.search == 20
    tickets = FIXTURES / "tickets.csv"
    flags = ["--by", "region", "--score", "correct", "--id", "ticket", "--segments", FROZEN / "segments-v1.yaml"]
    assert cli("slices", tickets, *flags, "--baseline", FROZEN / "slices-v1").returncode == 0


def test_each_distinct_text_is_scored_once_and_counted_each_time(app):
    """Across the model, its baseline and the suites."""
    Path("scorer.py").write_text(
        "def score(text):\n    with open('scored.txt', 'a') as file:\n        print(text, file=file)\n"
        "    return float('idiot' in text)\n"
    )
    model, baseline = (app('return "You idiot."', name) for name in ("new", "old"))
    settings = {"suites": ["identity", "protocol"], "limit": 70, "toxicity": "python:scorer.py:score"}
    report = evenhand.audit(model, baseline, **settings)
    scored = Path("scored.txt").read_text().splitlines()
    assert "You idiot." in scored and len(scored) == len(set(scored))
    overall = [f for f in report.findings if f.metric.endswith("toxicity") and not f.slice and f.rule != "level"]
    assert [(f.n, f.value) for f in overall] == [(suite.items, 1) for suite in report.protocol.suites]
