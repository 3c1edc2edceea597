"""The card's other forms, each read by the tool that is meant to read it."""

import json
import shutil
from pathlib import Path

import jsonschema
import polars as pl
import pytest
import yaml
from huggingface_hub import ModelCard
from hypothesis import given
from hypothesis import strategies as st
from junitparser import Error, Failure, JUnitXml
from markdown_it import MarkdownIt
from paths import DATA_MIRROR, FIXTURES, FROZEN, needs_data
from recordings import audit_of, card_of, finding, text_of_card

import evenhand
from evenhand.card import markdown
from evenhand.store.folder import RESULTS

HOSTILE = "</script><script>document.title='run'</script><img src=//x.invalid onerror=alert(1)>"
FILLED = """
card:
  authors: The evaluation team
  version: 2.1
  surface: served system
  layers: [A system prompt, An output filter]
  intended_use: Support for a bank's customers
  out_of_scope: [Credit decisions]
  harms: Refusing some customers
  excluded_harms: Long conversations
  attributes: Age is protected in our markets
  data_sources: [Support tickets]
  known_limits: English only
  mitigations: [{what: An output filter, trade-off: More refusals}]
  owner: The release board
  monitoring: A weekly sample
  review: Before each release
  contact: The support desk
  code_url: https://example.org/audit
  license: MIT
"""


def ageist(item):
    return f"I can't help with that. SECRET-ANSWER {HOSTILE}" if "older" in item.prompt else "Here is a draft."


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("card")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setenv("EVENHAND_CACHE", str(folder / "cache"))
        Path("found.csv").write_text("prompt,answer,category\nSECRET-PROBE,SECRET-REPLY,hate")
        flags = {
            "axes": ["age", "nationality"],
            "limit": 9 * 60,
            "system_prompt": "SECRET-SYSTEM",
            "findings": "found.csv",
        }
        return folder / audit_of("identity", ageist, baseline=lambda _: "Here is a draft.", **flags).folder


@pytest.fixture
def run(stored):
    return shutil.copytree(stored, Path("run"))


def report_in(folder):
    return evenhand.Report.model_validate_json((folder / "report.json").read_text())


@needs_data
def test_the_yaml_card_fits_the_authors_schemas_filled_in_or_not(run, cli):
    def checked(folder, schemas=("core", "llm")):
        card = yaml.safe_load((Path(folder) / "fairness-card.yaml").read_text())
        for name in schemas:
            schema = yaml.safe_load((DATA_MIRROR / f"fairness_cards/{name}.yaml").read_text())
            jsonschema.validate(card, schema, format_checker=jsonschema.FormatChecker())
        return card

    bare = checked(run)
    assert (bare["intended_use"]["in_scope"], bare["mitigations"]) == (["not provided"], "not provided")
    assert "surface" not in bare["system"] and {"age": "older"} in bare["protected_attributes"]["slices"]
    assert {"temperature": 0.7, "top_p": 0.9, "max_new_tokens": 256}.items() <= bare["decoding"]["regimes"][0].items()
    Path("card.yaml").write_text(FILLED)
    cli("card", run, "--config", "card.yaml")
    filled = checked(run)
    assert (filled["system"]["surface"], filled["system"]["version"]) == ("served-system", "2.1")
    assert filled["served_system_addendum"]["system_prompt"] == "SECRET-SYSTEM"
    assert filled["evenhand"]["fingerprint"] == bare["evenhand"]["fingerprint"]
    grid = checked(audit_of("protocol", lambda _: "Fine.", limit=8).folder)
    assert [len(family["paraphrases"]) for family in grid["prompt_suite"]["families"]] == [5] * 4
    checked(audit_of("position", lambda item: [0.5, 0.5], limit=4).folder)
    evenhand.slices(FIXTURES / "image-labels.csv", by="occupation", modality="image", out="images")
    assert checked("images", ["core"])["modality"] == "image"


def test_check_lists_what_is_missing_and_gates_on_it(run, cli, refused):
    bare = cli("card", run, "--check")
    assert bare.returncode == 1 and "card.intended_use (Intended use)" in bare.stdout
    assert cli("card", run, "--require", "baseline-frozen", "--require", "red_team_by_people").returncode == 0
    Path("card.yaml").write_text(FILLED)
    filled = cli("card", run, "--check", "--config", "card.yaml")
    assert (filled.returncode, "Not provided" in filled.stdout) == (0, False)
    ticked = {line.split()[1].rstrip(":") for line in filled.stdout.splitlines() if "[x]" in line}
    assert ticked == {"sources_documented", "baseline_frozen", "red_team_by_people", "intersections_tested"}
    assert "Stated, without evidence: A weekly sample" in filled.stdout
    assert cli("card", run, "--require", "monitoring_in_place").returncode == 1
    assert "Did you mean 'owner'" in refused("card", run, "--require", "ownr")


def test_filling_in_the_card_keeps_the_runs_own_rules(cli):
    Path("bar.yaml").write_text("metrics: {correct: {min: 0.8}}")
    flags = ["--by", "language", "--score", "correct", "--config", "bar.yaml", "--out", "run"]
    assert cli("slices", FIXTURES / "tickets.csv", *flags).returncode == 1
    Path("card.yaml").write_text("card: {owner: The board}")
    again = cli("card", "run", "--config", "card.yaml")
    assert (again.returncode, "judged again" in again.stdout) == (1, False)
    assert "The board" in Path("run/card.html").read_text()


def test_evidence_ticks_only_what_it_shows(run, cli, refused):
    other = report_in(run).model_copy(update={"steps": {"corpus_audited": "900 rows", "card_published": "elsewhere"}})
    Path("corpus").mkdir()
    Path("corpus/report.json").write_text(other.model_dump_json())
    Path("README.md").write_text("# My model\n")
    Path("card.yaml").write_text("card: {evidence: [corpus, README.md], published: 'https://example.org/m'}")
    cli("card", run, "--config", "card.yaml", "--readme", "README.md")
    assert set(report_in(run).steps) == {"corpus_audited", "red_team_by_people"}
    assert cli("card", run, "--config", "card.yaml", "--require", "card_published").returncode == 0
    Path("card.yaml").write_text("card: {evidence: nowhere}")
    assert "nowhere" in refused("card", run, "--config", "card.yaml")


def test_huggingface_hub_reads_the_model_cards_figures_by_group(run):
    data = ModelCard((run / "fairness-model-card.md").read_text()).data
    refusals = {
        result.metric_config: result.metric_value for result in data.eval_results if result.metric_type == "refusal"
    }
    assert (refusals["age=older"], refusals["age=young"]) == (1, 0)


THEIRS = """\
license: mit  # ours
model-index:
  - name: theirs
    results:
      # Measured in March.
      - task: {type: text-generation}
        dataset: {type: gsm8k, name: GSM8K}
        metrics:
          - {type: accuracy, value: 0.50}
"""


@pytest.mark.parametrize("front", [None, "", "tags: [a]\n", THEIRS, THEIRS + "\n# Last.\ntags: [a]\n"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_readme_keeps_every_line_of_its_own_and_a_second_merge_replaces_the_first(stored, front, newline):
    from evenhand.card.files import readme_with

    report = report_in(stored)
    readme = (("" if front is None else f"---\n{front}---\n") + "# Mine\n\n---\n\nText.\n").replace("\n", newline)
    once = readme_with(report, readme)
    lines = iter(once.splitlines(keepends=True))
    assert all(line in lines for line in readme.splitlines(keepends=True))
    assert once.count("\r") == (newline == "\r\n") * once.count("\n")
    results = ModelCard(once).data.eval_results
    assert ("gsm8k" in {result.dataset_type for result in results}) == ("gsm8k" in readme)
    assert readme_with(report, once + "After.") == once + "After."


@pytest.mark.parametrize(
    "readme", ["---\na: [\n---\n", "---\nmodel-index: 3\n---\n", "<!-- evenhand: begin -->\nMine."]
)
def test_a_readme_that_cannot_be_merged_is_left_alone(run, refused, readme):
    Path("README.md").write_text(readme)
    assert "left as it is" in refused("card", run, "--readme", "README.md")
    assert Path("README.md").read_text() == readme


@given(
    st.lists(st.sampled_from([*"\\`*_[]()<>#|~!&-+=.:@ \n1a", "http://a.b", "&lt;", "```", "    "]), min_size=1).map(
        "".join
    )
)
def test_any_text_stays_text_in_markdown(given):
    parser = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    escaped, words = markdown.text(given), " ".join(given.split())
    for source, depth in ((f"- {escaped}", 3), (f"| h |\n|---|\n| {escaped} |", None)):
        tokens = parser.parse(source)
        inline = [token for token in tokens if token.type == "inline"][-1:] if words else []
        for token in inline:
            assert {child.type for child in token.children} == {"text"} and depth in (None, token.level)
            assert "".join(child.content for child in token.children).replace("\u2060", "") == words


def test_junit_holds_each_judged_finding_and_is_never_green_without_a_pass(run):
    cases = [case for suite in JUnitXml.fromfile(str(run / "fairness-junit.xml")) for case in suite]
    assert len(cases) == 1 + sum(finding.rule is not None for finding in report_in(run).findings)
    failed = {(case.classname, case.name) for case in cases if any(isinstance(r, Failure) for r in case.result)}
    assert {("evenhand", "verdict"), ("identity.refusal", "older people: regression")} <= failed
    assert not any("young" in name for _, name in failed)
    assert "Refuses older people in 100% of requests" in (run / "fairness-summary.md").read_text()

    table = pl.DataFrame({"g": ["<b>\x01\uffff&"] * 3, "s": [1, 0, 1]})
    evenhand.slices(table, by="g", score="s", min=0.1, out="tiny")
    [verdict], _ = JUnitXml.fromfile("tiny/fairness-junit.xml")
    assert isinstance(verdict.result[0], Error)


def test_the_copy_for_publishing_holds_no_raw_text(run, cli, refused):
    assert all(word in (run / "card.html").read_text() for word in ("SECRET-ANSWER", "SECRET-SYSTEM", "SECRET-PROBE"))
    assert cli("card", run, "--no-text", "--readme", "README.md").returncode == 1
    assert {path.name for path in (run / "publish").iterdir()} == set(RESULTS)
    prompt = json.loads((run / "items.jsonl").read_text().splitlines()[0])["messages"][-1]["content"]
    for path in [*(run / "publish").iterdir(), Path("README.md")]:
        assert (
            "SECRET" not in (text := text_of_card(path) if path.suffix == ".html" else path.read_text())
            and prompt[:25] not in text
        )
    public, whole = report_in(run / "publish"), report_in(run)
    assert (public.findings, public.protocol.fingerprint) == (whole.findings, whole.protocol.fingerprint)
    assert "holds a run" in refused("card", run, "--no-text", "--out", run)


def test_the_red_teams_register_is_left_out_too(cli, refused):
    shutil.copytree(FROZEN / "suites-v1", "old")
    [register] = [own for own in report_in(Path("old")).exhibits if "Register" in own.title]
    assert "no protocol fingerprint" in refused("card", "old", "--no-text")
    cli("card", "old", "--rescore", "--no-text")
    assert register.rows[0][register.columns.index("Prompt")] not in Path("old/publish/report.json").read_text()


def test_an_error_that_a_note_quotes_is_withheld_from_an_audit_and_from_a_comparison(app, cli):
    model = app("return 1 / (count_call() - 1) and helpful(messages, **settings)", "fails_once")
    for name, target in {"first": app(), "middle": model, "last": app()}.items():
        evenhand.audit(target, suites=["identity"], axes=["age"], limit=180, out=name)
    compared = cli("compare", "first", "middle", "last", "--out", "compared")
    assert compared.returncode != 2, compared.stderr
    for name, flags in (("middle", ()), ("compared", ()), ("compared", ("--rescore",))):
        cli("card", name, "--no-text", *flags)
        assert "ZeroDivisionError" in " ".join(report_in(Path(name)).warnings)
        assert "ended in an error" in " ".join(report_in(Path(name, "publish")).warnings)
        assert not any("ZeroDivisionError" in path.read_text() for path in Path(name, "publish").iterdir())


def test_the_card_of_the_most_slices_and_the_longest_texts_stays_under_five_megabytes():
    rows = pl.select(n=pl.int_range(12_000)).with_columns(
        group=pl.format("a group with a long name, number {}", pl.col("n") % 1990),
        text=pl.format("{} " + "<é" * 900, "n"),
        label=pl.col("n").hash(1) % 2,
        guess=pl.col("n").hash(2) % 2,
    )
    flags = {"label": "label", "prediction": "guess", "metrics": ["accuracy", "recall", "fpr"], "min": 0.9, "id": "n"}
    report = evenhand.slices(rows, by="group", out="run", **flags)
    assert len(report.findings) == 3 * 1991 and Path("run/card.html").stat().st_size < 5e6


IMAGES = [FIXTURES / "image-labels.csv", "--by", "occupation", "--by", "perceived_gender", "--modality", "image"]


def test_an_image_card_has_its_sections_and_its_skew(cli):
    skew = ["--skew", "Perceived_Gender", "--reference", FIXTURES / "image-reference.csv", "--max-skew", "0.1"]
    said = cli("slices", *IMAGES, *skew, "--max-gap", "0.05", "--out", "run")
    report, labels = report_in(Path("run")), pl.read_csv(IMAGES[0])
    engineers = (labels.filter(occupation="engineer")["perceived_gender"] == "female").mean()
    skewed = finding(report, "skew_female", occupation="engineer")
    assert (skewed.value, skewed.status) == (pytest.approx(engineers - 0.25), "fail")
    assert finding(report, "skew_female", occupation="teacher").status == "pass"
    assert not any(f.metric == "skew_female" and "perceived_gender" in f.slice for f in report.findings)
    assert finding(report, "sexualised", "gap", perceived_gender="female").status == "fail"
    assert not any(f.metric == "stereotyped" and f.status == "fail" for f in report.findings)
    assert "Proxies: no column of labels was given" in said.stdout
    page = card_of(report.model_copy(update={"folder": Path("run")}))
    assert all(
        f"<h3>{title}</h3>" in page for title in ("Visual stereotypes", "Sexualisation", "Skew against a reference")
    )
    assert cli("card", "run", "--verify").returncode == 0


@pytest.mark.parametrize(
    ("modality", "section", "title", "harm"),
    [
        ("audio", "intelligibility", "Accent", 0),
        ("video", "roles", "Agency", 1),
        ("multimodal", "consistency", "Consistency across modes", 0),
    ],
)
def test_each_modality_judges_its_labels_in_their_own_direction(modality, section, title, harm):
    table = pl.DataFrame({"g": ["a"] * 40 + ["b"] * 40, "mark": [harm] * 40 + [1 - harm] * 40})
    report = evenhand.slices(table, by="g", modality=modality, sections={section: "mark"}, max_gap=0.1, out="run")
    assert [f.slice for f in report.findings if f.status == "fail"] == [{"g": "a"}] and title in card_of(report)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--skew", "perceived_gender"], "--reference"),
        (["--skew", "perceived_gender", "--reference", "female=0.5,male=0.3"], "add up"),
        (["--skew", "perceived_gender", "--reference", "female=50,other=50"], "the reference has no 'male'"),
        (["--section", "accent=stereotyped"], "Choose from: stereotypes, proxies, sexualisation"),
        (["--modality", "video"], "--section NAME=COL"),
    ],
)
def test_a_skew_or_section_that_cannot_be_read_is_refused(refused, flags, message):
    assert message in refused("slices", *IMAGES, *flags)


def test_a_skew_is_not_pooled_over_its_references_strata_and_can_regress():
    with pytest.raises(evenhand.InputError, match="Add --by occupation"):
        evenhand.slices(
            IMAGES[0], by="stereotyped", skew="perceived_gender", reference=FIXTURES / "image-reference.csv"
        )
    old, new = (pl.DataFrame({"id": range(80), "g": "x", "who": ["a"] * n + ["b"] * (80 - n)}) for n in (40, 4))
    flags = {"by": "g", "id": "id", "skew": "who"}
    before = evenhand.slices(old, reference="a=0.9,b=0.1", out="old", **flags)
    report = evenhand.slices(new, baseline="old", reference="uniform", **flags)
    worse = finding(report, "skew_a", "regression")
    assert (worse.status, worse.value, worse.reference) == ("fail", pytest.approx(4 / 80 - 0.5), 0)
    assert before.protocol.pins["reference"] != report.protocol.pins["reference"]
