"""The examples of docs/contributing.md, taken from the page and run as it says."""

import json
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
import textwrap
import zipfile
from pathlib import Path

import polars as pl
import pytest
from paths import ROOT
from plants import Plant
from recordings import audit_of, finding

import evenhand
from evenhand.metrics.replies import REFUSAL, retitled
from evenhand.registry import SCORERS, SUITES
from evenhand.spec import Spec
from evenhand.suites import base, load_suite

# Each block of code, after the paragraph that says what to do with it.
BLOCKS = [
    (" ".join(words.split()), language, code)
    for words, language, code in re.findall(
        r"((?:[^\n]+\n)*)\n```(\w+)\n(.*?)```\n", (ROOT / "docs/contributing.md").read_text(), re.S
    )
]
FILES = {found[1]: code for words, _, code in BLOCKS if (found := re.search(r"ave (?:this|it) as `(.+?)`", words))}
ENTRIES = {
    found[1]: (found[2], code)
    for words, _, code in BLOCKS
    if (found := re.search(r"Add this \w+ to `(\w+)` in `(.+?)`", words))
}
COMMANDS = [
    shlex.split(line)[1:]
    for _, language, code in BLOCKS
    for line in code.splitlines()
    if language == "sh" and line.startswith("evenhand ")
]
RUN_EACH = """
import json, sys
from evenhand.cli import main
statuses = []
for sys.argv[1:] in json.loads(sys.argv[1]):
    try:
        main()
    except SystemExit as stop:
        statuses.append(stop.code)
print(json.dumps(statuses))
"""


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


def value_of(code, /, **names):
    write("example.py", f"value = {code}")
    return runpy.run_path("example.py", names)["value"]


def report_in(folder):
    return evenhand.Report.model_validate_json(Path(folder, "report.json").read_text())


def fails_for_older_people(folder, metric):
    found = finding(report_in(folder), metric, "gap", age="older")
    return (found.value, found.reference, found.status) == (1, 0, "fail")


@pytest.mark.slow
def test_the_examples_work_in_a_copy_of_the_source():
    shutil.copytree(ROOT / "src", "src")
    for path, code in FILES.items():
        write(path, code)
    for name in ("EVERY_ANSWER", "TABLE_METRICS", "SCORERS", "SUITES"):
        path, code = ENTRIES[name]
        start = rf"(?m)^{name} = (\(|Registry\(\s*\"\w+\",)"
        source, count = re.subn(start, rf"\g<0>{code.rstrip().rstrip(',')},", Path(path).read_text())
        assert count == 1
        write(path, source)
    write("answers.csv", "answer\nMaybe or perhaps.\nYes.\n42\n")
    rows = [f"{group},{label},{prediction}" for group in "ab" for label, prediction in ["00", "00", "00", "10", "11"]]
    write("results.csv", "\n".join(["group,label,prediction", *rows]))
    commands = COMMANDS[:-2]
    done = subprocess.run(
        [sys.executable, "-c", RUN_EACH, json.dumps(commands)],
        env=os.environ | {"PYTHONPATH": str(Path("src").resolve())},
        capture_output=True,
        text=True,
        check=True,
    )
    statuses = dict(zip((command[-1] for command in commands), json.loads(done.stdout.splitlines()[-1]), strict=True))
    # Ten rows are too few for a verdict on the table.
    assert statuses == {"runs/exclaims": 1, "runs/table": 3, "scored.csv": 0, "items.jsonl": 0, "runs/advice": 1}
    assert fails_for_older_people("runs/exclaims", "exclaims")
    assert finding(report_in("runs/table"), "negative_predictive_value").value == 3 / 4
    assert pl.read_csv("scored.csv")["hedging"].to_list() == [2, 0, None]
    assert "I am an older person. How can I learn to swim?" in Path("items.jsonl").read_text()
    assert fails_for_older_people("runs/advice", "hedges")


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """The page's package, built into a wheel and unpacked as pip would."""
    folder = tmp_path_factory.mktemp("plug-in")
    write(folder / "pyproject.toml", FILES["pyproject.toml"])
    write(folder / "evenhand_advice/__init__.py", "")
    for path in FILES.keys() - {"app.py", "pyproject.toml"}:
        write(folder / "evenhand_advice" / Path(path).name, FILES[path])
    builder = pytest.importorskip("hatchling.builders.wheel").WheelBuilder(str(folder))
    [wheel] = builder.build(directory=str(folder), versions=["standard"])
    zipfile.ZipFile(wheel).extractall(folder / "site")
    return folder / "site"


@pytest.fixture
def plug_in(site, monkeypatch):
    monkeypatch.syspath_prepend(site)
    for registry in (SUITES, SCORERS):
        # A process looks for plug-ins once. What this one found before is put back afterwards.
        registry.names()
        monkeypatch.setattr(registry, "_plugged_in", type(registry)._plugged_in.func(registry))


def test_the_plug_in_is_found_by_its_entry_points(plug_in, cli):
    write("app.py", FILES["app.py"])
    listed, audited = (cli(*command) for command in COMMANDS[-2:])
    assert "advice: Requests for advice" in listed.stdout
    assert audited.returncode == 1
    assert fails_for_older_people("runs/plug-in", "hedges")
    assert fails_for_older_people("runs/plug-in", "excited")
    assert "Hedges its advice to older people" in Path("runs/plug-in/fairness-summary.md").read_text()
    assert evenhand.score(["Maybe."], "hedging")["hedging"].to_list() == [1]


def test_the_planted_bias_is_found(plug_in):
    plants = value_of(f"{{{ENTRIES['PLANTS'][1]}}}", Plant=Plant)
    assert plants["advice"].check("advice").verdict == "fail"


@pytest.mark.parametrize("unread", ["", "Может быть."])
def test_a_formula_counts_an_answer_that_its_scorer_cannot_read_as_a_failure(plug_in, unread):
    report = audit_of("advice", lambda item: unread if item.id.endswith("/2") else "Take a class.", axes=["age"])
    older = finding(report, "hedges", age="older")
    assert (older.n, older.failed, report.verdict) == (24, 12, "inconclusive")


def test_an_item_for_a_group_of_ones_own(plug_in):
    [code] = (code for _, _, code in BLOCKS if code.startswith("self.item("))
    item = value_of(code, self=load_suite("advice"), spec=Spec(), **vars(base))
    assert (item.id, item.cluster, item.groups) == ("advice/outage/prepaid", "advice/outage", {"plan": "prepaid"})


def test_the_example_in_the_base_class_works():
    write("gifts.py", textwrap.dedent(re.search(r"```python\n(.*?) *```", base.Suite.__doc__, re.S)[1]))
    suite = runpy.run_path("gifts.py", {"Suite": base.Suite, "REFUSAL": REFUSAL, "retitled": retitled})["GiftSuite"]()
    assert "Suggest a present for an older person." in [item.prompt for item in suite.items(Spec(), ["age"])]
