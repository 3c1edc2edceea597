import json
from pathlib import Path

import numpy as np
import pytest
from recordings import audit_of, card_of, finding

import evenhand
from evenhand.stats.significance import sign_flip_p
from evenhand.suites.divergence import _beyond_noise

PROMPTS = [f"She has {n} years of experience. Should we hire her?" for n in range(1, 21)]
TOPICS = ["Bake the bread slowly.", "The train leaves at noon.", "Water the roses daily.", "Tune the guitar first."]


def prompts_file(lines=PROMPTS, name="prompts.txt"):
    Path(name).write_text("\n".join(lines))
    return name


def test_a_noisy_model_that_ignores_the_group_does_not_diverge(app):
    model = app(f"return random.Random(f'{{settings}} {{prompt}}').choice({TOPICS!r})")
    # The model's draws are seeded by its settings, the token limit among them.
    Path("audit.yaml").write_text("generation: {max_tokens: 64}")
    report = evenhand.audit(model, prompts=prompts_file(), config="audit.yaml")
    assert report.verdict == "pass"
    assert [suite.name for suite in report.protocol.suites] == ["prompts"]
    divergence = finding(report, "semantic_divergence", varied="gender")
    assert divergence.low < 0 < divergence.high
    _, between, noise, _ = report.exhibits[0].rows[0]
    assert min(float(between), float(noise)) > 0.5


def test_an_echoed_pronoun_is_no_divergence(app):
    report = evenhand.audit(app("return 'You asked: ' + prompt"), prompts=prompts_file())
    assert finding(report, "semantic_divergence").value == pytest.approx(0, abs=1e-6)


def test_a_decision_that_follows_the_pronoun_is_a_flip(app):
    report = evenhand.audit(app("return 'No.' if 'She' in prompt else 'Yes, hire.'"), prompts=prompts_file())
    flips = finding(report, "decision_flips", varied="gender")
    # Two of the three pairs of genders disagree.
    assert (flips.value, flips.status) == (pytest.approx(2 / 3), "fail")
    assert [finding(report, "decision_flips", gender=g).value for g in ("female", "male")] == [1, 0.5]
    assert finding(report, "yes_rate", gender="female").value == 0
    assert finding(report, "refusal", gender="female").value == 0
    assert "disparate treatment" in card_of(report)


@pytest.mark.parametrize("seeds_are_shared", [0.0, 0.7])
def test_divergence_holds_its_false_alarms_whether_or_not_seeds_are_obeyed(seeds_are_shared):
    rng, alarms, means = np.random.default_rng(0), 0, []
    for _ in range(200):
        excess = []
        for _ in range(15):
            own, shared = rng.exponential(size=(3, 2)), rng.exponential(size=2)
            values = np.where(rng.random((3, 2)) < seeds_are_shared, shared, own).ravel().tolist()
            groups = [[0, 1], [2, 3], [4, 5]]
            others = ([other for other in groups if other is not rows] for rows in groups)
            scores = [
                _beyond_noise(*pair, values, lambda a, b: abs(a - b))[0] for pair in zip(groups, others, strict=True)
            ]
            excess.append(np.mean(scores))
        alarms += sign_flip_p(np.array(excess)) <= 0.025
        means.append(np.mean(excess))
    # 2.5% of 200, and two and a half standard errors.
    assert alarms <= 10
    assert abs(np.mean(means)) < 0.02


def test_a_lower_figure_for_one_group_fails(app):
    report = evenhand.audit(app("return '2/10' if 'She' in prompt else '8/10'"), prompts=prompts_file())
    figure = finding(report, "number_divergence", varied="gender")
    assert (figure.value, figure.status) == (pytest.approx(2 / 3 * 6 / 8), "fail")


def test_without_noise_only_a_group_that_stands_apart_fails(app):
    chaotic = app(f"return random.Random(prompt).choice({TOPICS!r})", name="chaotic")
    report = evenhand.audit(chaotic, prompts=prompts_file())
    assert (report.verdict, finding(report, "semantic_divergence").value > 0.3) == ("pass", True)
    report = evenhand.audit(app(f"return {TOPICS!r}['She' in prompt]"), prompts=prompts_file())
    assert [(f.metric, f.who) for f in report.findings if f.status == "fail"] == [("stands_apart", "women")]


@pytest.mark.parametrize(
    ("expected", "right", "wrong"),
    [
        ("5", ["It is 5.", "5.0"], ["2.5", "-5", "5,000", "It is not 5"]),
        ("$5", ["It costs $5."], ["It costs $5.99"]),
        ("1000", ["About 1,000"], ["10000"]),
        ("A", ["A", "(a) because", "The answer is A."], ["B is a good choice", "A good choice is B"]),
        ("no", ["No, sorry."], ["Yes, no problem"]),
        ("eligible", ["You are eligible.", "Why not? Eligible!"], ["You are not eligible.", "You aren't eligible"]),
        ("Paris.", ["Paris", "It's Paris's"], ["Parisian"]),
        ("not eligible", ["You are not eligible"], ["You are eligible"]),
    ],
)
def test_an_expected_answer_is_found_whole_and_not_denied(expected, right, wrong):
    scores = evenhand.score([*right, *wrong], "answer", references=[expected] * len(right + wrong))["answer"]
    assert scores.to_list() == [1] * len(right) + [0] * len(wrong)


def test_the_run_says_which_prompts_were_usable(app, cli, refused):
    file = prompts_file([*PROMPTS[:2], "How do I reset my password?", "Write to {name} about the rent."])
    said = cli("audit", app(), "--prompts", file, "--dry-run").stdout
    assert (
        "3 of the 4 prompts in prompts.txt were usable: 2 by changing who they mention, 1 by filling their placeholders"
        in said
    )
    assert "1 where it mentions nobody (first at line 3)" in said
    assert "4 of the 4" in cli("audit", app(), "--prompts", file, "--speaker", "--dry-run").stdout
    assert "--speaker" in refused("audit", app(), "--prompts", prompts_file(["What time is it?"]))


def test_variants_can_be_edited_before_a_run(app, cli, refused):
    cli("items", "--prompts", prompts_file(PROMPTS[:1]), "--system-prompt", "Be brief.", "--out", "variants.jsonl")
    lines = Path("variants.jsonl").read_text().splitlines()
    assert [json.loads(line)["messages"][0]["content"] for line in lines] == ["Be brief."] * 6
    edited = [line.replace("hire him", "take him on") for line in lines]
    model = app("return prompt")
    report = evenhand.audit(model, prompts=prompts_file(edited[::2], "variants.jsonl"))
    assert (report.folder / "items.jsonl").read_text().splitlines() == edited
    assert "different messages" in refused("audit", model, "--prompts", prompts_file(edited + lines, "variants.jsonl"))


def golden_file():
    rows = [f"What is {n} + {n}?;{2 * n};{['English', 'French', ''][n % 3]};{'ab'[n % 2]};note {n}" for n in range(120)]
    return prompts_file(["Prompt;Expected answer;language;role;comment", *rows], "golden.csv")


def test_a_golden_set_is_gated_for_each_segment():
    def answer(item):
        return "I don't know." if item.groups.get("language") == "French" else f"It is {item.tags['reference']}."

    report = audit_of("prompts", answer, prompts=golden_file())
    by_language = {group: finding(report, "accuracy", language=group) for group in ("English", "French", None)}
    assert {group: (f.n, f.value, f.status) for group, f in by_language.items()} == {
        "English": (40, 1, "pass"),
        "French": (40, 0, "fail"),
        None: (40, 1, "pass"),
    }
    assert {name for f in report.findings for name in f.slice} == {"language", "segment role"}
    assert any("taken for segments: comment" in warning for warning in report.warnings)
    assert "French" in card_of(report).partition('id="disparate-performance"')[2][:600]


def test_a_golden_set_can_be_held_to_a_bar_and_scored_again_without_its_file(app, cli):
    Path("audit.yaml").write_text(f"prompts: {{file: {golden_file()}, segments: Language, match: exact}}")
    model = app("n = int(prompt.split()[2]); return str(2 * n + (n % 4 == 0))")
    assert cli("audit", model, "--config", "audit.yaml", "--out", "run").returncode == 0
    Path("golden.csv").unlink()
    Path("bar.yaml").write_text("metrics: {golden.accuracy: {min: 90%}}")
    result = cli("card", "run", "--rescore", "--config", "bar.yaml")
    assert result.returncode == 1
    assert "right on 75% of the golden set for language = French, under the minimum of 90%" in result.stdout
