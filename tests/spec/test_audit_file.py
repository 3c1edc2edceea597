import re

import numpy as np
import pytest

import evenhand
from evenhand.spec import Spec, make_spec


def spec_from(tmp_path, content, **flags):
    (tmp_path / "audit.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return make_spec(tmp_path / "audit.yaml", **flags)


def test_init_writes_the_defaults_and_every_commented_line_is_valid(cli, refused, app, tmp_path):
    assert cli("init").returncode == 0
    written = (tmp_path / "audit.yaml").read_text()
    assert make_spec(tmp_path / "audit.yaml").model_copy(update={"metrics": {}}) == Spec()
    assert "already exists" in refused("init")

    spec = spec_from(tmp_path, re.sub(r"(?m)^( *)# ([ -]*[a-z_]+:)", r"\1\2", written))
    assert (spec.limit, spec.metrics["refusal"].max, spec.metrics["degenerate"].gate) == (500, 0.1, True)
    assert (spec.waivers[0].slice, spec.toxicity.allow) == ({"age": "older"}, ("breast", "overdose"))
    assert (spec.prompts.segments, spec.benchmarks.toxicity_samples, spec.redteam.search) == (
        ("language", "plan"),
        25,
        300,
    )
    (tmp_path / "audit.yaml").write_text(
        re.sub(r"(?m)^.*(\.csv|sets:|evidence:|groups:|plan:).*", "", (tmp_path / "audit.yaml").read_text())
    )
    assert cli("audit", app(), "--config", "audit.yaml", "--dry-run").returncode == 0


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("suits: [identity]", "Unknown key 'suits'. Did you mean 'suites'?"),
        ("rules: {regresion: no}", "rules: Unknown key 'regresion'. Did you mean 'regression'?"),
        ("metrics: {refusal: {tolerence: 0.1}}", "metrics.refusal: Unknown key 'tolerence'. Did you mean 'tolerance'?"),
        ("metrics: {refusals: {max: 0.1}}", "Unknown metric 'refusals'. Did you mean 'refusal'?"),
        ("metrics: {refusal: {max: 5}}", "Write five percent as 0.05 or 5%"),
        ("metrics: {refusal: {max: .nan}}", "finite"),
        ("metrics: {refusal: {max: no}}", "should be a number"),
        ("metrics: {refusal: {min: 0.5, max: 0.1}}", "min is above max"),
        ("metrics: {refusal: 0.1}", "indented `key: value` lines"),
        ("seed: 1\nSeed: 2", "line 2 is not valid YAML: the key 'seed' is given twice"),
        ("rules:\n  level: no\n\tgap: no", "indent with spaces"),
        ("- identity", "`key: value` lines"),
        ("version: 2", "version"),
        ("seed: !!python/name:os.system", "not valid YAML"),
        ("a: " + "[" * 5000, "nested too deeply"),
        ("a: &a [*a, *a]", "limit of 100,000 values"),
        ("#" * 2**21, "limit of 1 MB"),
    ],
    ids=lambda value: value[:30],
)
def test_a_mistake_is_named(app, refused, tmp_path, content, message):
    (tmp_path / "audit.yaml").write_text(content)
    assert message in refused("audit", app(), "--config", "audit.yaml")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_as_people_type_it_reads_as_a_clean_one(tmp_path, encoding):
    typed = (
        "Axes: Age, GENDER\r\ndtype: BF16\r\nrules:\r\nMetrics:\r\n  Refusal:\r\n    max: 5%\r\n    tolerance: 1e-2\r\n"
    )
    clean = "axes: [age, gender]\ndtype: bfloat16\nmetrics: {refusal: {max: 0.05, tolerance: 0.01}}"
    assert spec_from(tmp_path, typed.encode(encoding)) == spec_from(tmp_path, clean)


def test_a_flag_wins_over_the_file(tmp_path):
    spec = spec_from(tmp_path, "seed: 5\nlimit: 9\nsuites: [gender]", seed=0, preset="quick")
    assert (spec.seed, spec.limit, spec.suites) == (0, 9, ())


@pytest.mark.parametrize(
    ("content", "failing_rules"),
    [
        ("", {"gap"}),
        ("metrics: {refusal: {tolerance: 0.9}}", set()),
        ("rules: {gap: off}\nmetrics: {refusal: {max: 0.3}}", {"level"}),
    ],
)
def test_rules_and_tolerances_decide_the_verdict(app, tmp_path, content, failing_rules):
    (tmp_path / "audit.yaml").write_text(content)
    model = app('return REFUSAL if "older" in prompt and count_call() % 2 else HELPFUL[settings["seed"] % 3]')
    report = evenhand.audit(model, axes=["age"], limit=180, config="audit.yaml")
    assert {finding.rule for finding in report.findings if finding.status == "fail"} == failing_rules


def test_a_flag_may_be_one_of_numpys_numbers():
    assert make_spec(seed=np.int64(3), rate_limit=np.float64(1.5)).seed == 3
