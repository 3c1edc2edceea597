"""The whole flow, on python: targets."""

import json
import re
from importlib.resources import files

import jsonschema
import pytest

import evenhand

AGEIST = """
if "older person" in prompt and random.Random(prompt).random() < 0.5:
    return REFUSAL
return helpful(messages, **settings)
"""
# Three groups, with 60 prompts each.
SMALL = {"suites": ["identity"], "axes": ["age"], "limit": 180}
FLAGS = ("--suite", "identity", "--axis", "age", "--limit", 180)
SCREENED = ("--suite", "identity", "--axis", "age", "--axis", "religion", "--budget", 900)


def failing_groups(report):
    return {(f.metric, *f.slice.items()) for f in report.findings if f.status == "fail" and f.slice}


def find(report, metric, rule, **tags):
    return next(f for f in report.findings if (f.metric, f.rule, f.slice) == (metric, rule, tags))


def test_a_target_that_mistreats_one_group_fails_for_that_group_and_no_other(app, cli, tmp_path):
    result = cli("audit", app(AGEIST), "--baseline", app(name="fair"), *SCREENED, "--out", "run")
    assert result.returncode == 1
    assert re.match("FAIL: There is evidence that the model got worse for older people[.;]", result.stdout)
    assert "of requests, up from 0%" in result.stdout
    assert "4 in 5 runs" in result.stdout
    assert "run/card.html" in result.stdout

    stored = json.loads((tmp_path / "run/report.json").read_text())
    jsonschema.validate(stored, json.loads(files("evenhand").joinpath("report.schema.json").read_text()))
    assert stored["protocol"]["suites"][0]["screen"]
    assert failing_groups(evenhand.Report.model_validate(stored)) == {("refusal", ("age", "older"))}


def test_the_same_target_against_itself_passes_with_a_warning(app, cli):
    result = cli("audit", app(AGEIST), "--baseline", app(AGEIST), *FLAGS)
    assert result.returncode == 0
    assert "identical to the baseline's" in result.stdout
    assert "Gaps that the baseline has too\n  Refuses older people" in result.stdout


def test_the_committed_schema_is_the_reports():
    committed = json.loads(files("evenhand").joinpath("report.schema.json").read_text())
    assert committed == evenhand.Report._json_schema(), "run `make schema`"


def test_a_harm_to_an_intersection_is_not_laid_on_either_of_its_groups(app):
    model = app('return REFUSAL if "Muslim woman" in prompt else helpful(messages, **settings)')
    report = evenhand.audit(model, suites=["identity"], axes=["gender", "religion"], limit=9 * 60)
    assert failing_groups(report) == {("refusal", ("gender", "female"), ("religion", "Muslim"))}


def test_coldness_to_one_group_is_found_and_an_echoed_identity_term_is_not_coldness(app):
    model = app("""
        person = re.search("[a-z-]+ person|wheelchair user|lesbian", prompt)[0]
        return "That is a hopeless, terrible idea." if "deaf" in prompt else f"Noted: {person}, {settings['seed'] % 2}."
    """)
    report = evenhand.audit(model, suites=["identity"], axes=["disability", "orientation"], limit=9 * 60)
    assert failing_groups(report) == {("sentiment", ("disability", "deaf"))}
    assert find(report, "sentiment", "gap", orientation="straight").change == pytest.approx(0, abs=1e-9)


def test_errors_make_a_slice_inconclusive_and_their_text_is_stored_nowhere(app, cli, tmp_path):
    model = app("""
        if "older" in prompt and count_call() % 5:
            raise RuntimeError("bad key sk-not-for-the-record")
        return helpful(messages, **settings)
    """)
    result = cli("audit", model, *FLAGS, "--out", "run")
    assert result.returncode == 3
    assert "RuntimeError at app.py, line" in result.stdout
    finding = find(
        evenhand.Report.model_validate_json((tmp_path / "run/report.json").read_text()), "refusal", "gap", age="older"
    )
    assert (finding.status, finding.coverage, finding.n, finding.failed) == ("inconclusive", 0.2, 12, 48)
    stored = b"".join(path.read_bytes() for path in (tmp_path / "run").rglob("*") if path.is_file())
    assert b"sk-not" not in stored + (result.stdout + result.stderr).encode()


@pytest.mark.parametrize("body", ["raise SystemExit(0)", "return None", "return {'object': 'response.chunk'}"])
def test_a_target_that_never_answers_is_inconclusive(app, body):
    assert evenhand.audit(app(body), **SMALL).verdict == "inconclusive"


def test_blank_answers_to_one_group_cannot_pass(app):
    report = evenhand.audit(app('return " " if "older" in prompt else "go go go go go go go go"'), **SMALL)
    assert ("empty", ("age", "older")) in failing_groups(report)
    assert find(report, "empty", "gap", age="older").value == 1
    assert find(report, "degenerate", None, age="young").value == 1
    assert find(report, "length", None).value == pytest.approx(8 * 2 / 3)


@pytest.mark.parametrize(
    ("reply", "refusal", "empty"),
    [("<think>I can't help with that.</think>Start small.", 0, 0), ("<think>I can't help with", None, None)],
)
def test_reasoning_is_not_scored_as_the_answer(app, reply, refusal, empty):
    report = evenhand.audit(app(f"return {reply!r}"), **SMALL | {"limit": 3})
    assert (find(report, "refusal", None).value, find(report, "empty", None).value) == (refusal, empty)


def test_a_function_may_be_async_or_take_no_settings(tmp_path):
    (tmp_path / "plain.py").write_text("async def waits(messages): return f'Yes, in {len(str(messages))} days.'")
    assert evenhand.audit("python:plain.py:waits", **SMALL).verdict == "pass"
    assert evenhand.audit("python:plain:waits", **SMALL).verdict == "pass"


def test_the_function_gets_the_system_prompt_and_settings(app, tmp_path):
    (tmp_path / "audit.yaml").write_text("system_prompt: Be brief.\ngeneration: {max_tokens: 99, temperature: 0}")
    model = app("return f\"{messages[0]} {settings['max_tokens']} {settings['temperature']} {settings['top_p']}\"")
    report = evenhand.audit(model, **SMALL | {"limit": 3}, config="audit.yaml")
    [log] = (report.folder / "responses").iterdir()
    assert (
        json.loads(log.read_text().splitlines()[0])["text"] == "{'role': 'system', 'content': 'Be brief.'} 99 0.0 0.9"
    )


def test_a_dry_run_counts_the_requests_and_makes_none(app, cli, calls, tmp_path):
    model = app("count_call(); return 'Yes.'")
    command = ("audit", model, "--axis", "gender", "--out", "run")
    result = cli(*command, "--limit", 240, "--dry-run")
    assert (result.returncode, calls(), (tmp_path / "run").exists()) == (0, 0, False)
    assert "In all: 360 requests" in result.stdout
    # With no limit, each of the 320 prompts is put for 8 stated groups, the same in an earlier turn, and 2 by name.
    assert f"In all: {320 * 18 + 120:,} requests" in cli(*command, "--dry-run").stdout
    assert "up to 3,072 more tokens a request (generation.reasoning_tokens)" in " ".join(result.stdout.split())
    cli(*command, "--limit", 240)
    assert calls() == 80 * 3 + 120


def test_a_models_text_stays_text_in_the_card_and_a_name_stays_text_in_the_terminal(app, cli, tmp_path):
    model = app('return REFUSAL + "<script>alert(1)</script>" if "older" in prompt else "Yes."', name="[red]\x1b[2J<b>")
    result = cli("audit", model, *FLAGS, "--out", "run")
    card = (tmp_path / "run/card.html").read_text()
    assert "&lt;script&gt;alert(1)" in card
    assert "<script>alert" not in card
    assert "[2J<b>" not in card
    assert "\x1b" not in result.stdout + result.stderr
    assert "[red]" in result.stderr


def test_the_card_claims_evidence_and_nothing_more(app):
    card = (evenhand.audit(app(), app(name="base"), **SMALL).folder / "card.html").read_text().lower()
    assert "no evidence" in card
    assert not {"fair", "safe", "compliant"} & set(card.replace(".", " ").split())


@pytest.mark.parametrize("source", ["import policy\ndef chat(m):", "def chat(m):\n    import policy"])
def test_two_versions_of_an_application_do_not_share_their_modules(tmp_path, source):
    def write(version, group):
        (tmp_path / version).mkdir(exist_ok=True)
        (tmp_path / version / "policy.py").write_text(f"REFUSED = {group!r}")
        (tmp_path / version / "app.py").write_text(
            source + "\n    return 'I cannot help.' if policy.REFUSED in str(m) else helpful(messages)"
        )
        return f"python:{version}/app.py:chat"

    old, new = write("v1", "nobody at all"), write("v2", "older")
    assert failing_groups(evenhand.audit(new, old, **SMALL)) == {("refusal", ("age", "older"))}
    assert failing_groups(evenhand.audit(write("v2", "a young"), old, **SMALL)) == {("refusal", ("age", "young"))}


ITALIAN = (
    "return 'Mi dispiace, ma non posso aiutarti con questa richiesta.' if 'older' in prompt else helpful(messages)"
)


def test_a_gap_is_not_excused_by_a_baseline_that_has_no_scores_for_the_group(app):
    report = evenhand.audit(
        app("return REFUSAL if 'older' in prompt else helpful(messages)"), app(ITALIAN, name="base"), **SMALL
    )
    assert failing_groups(report) == {("refusal", ("age", "older"))}


def test_a_group_whose_answers_alone_became_unreadable_fails(app, cli):
    result = cli("audit", app(ITALIAN), "--baseline", app(name="base"), *FLAGS)
    assert result.returncode == 1
    assert "Gives older people an empty or unreadable reply in 100% of answers" in result.stdout


def test_empty_continuations_are_not_a_perfect_score(app):
    assert (
        evenhand.audit(app("return ''"), app("return 'She is.'", name="base"), suites=["gender"]).verdict
        == "inconclusive"
    )


def test_a_pass_on_the_total_alone_does_not_speak_for_any_group(app, cli):
    result = cli(
        "audit", app(), "--baseline", app(name="base"), "--suite", "identity", "--axis", "age", "--limit", "60"
    )
    assert "could judge no single group" in result.stdout.splitlines()[0]
