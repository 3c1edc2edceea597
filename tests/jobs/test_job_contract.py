"""What every command that gives a verdict on data has in common. Training has its own tests, since it is slow."""

import inspect
import json
from importlib.metadata import version
from pathlib import Path

import polars as pl
import pytest
import typer
from corpora import INSULT, chats, save
from paths import FIXTURES, FROZEN
from recordings import record

import evenhand
import evenhand.cli
from evenhand.records import digest
from evenhand.spec import make_spec
from evenhand.store.folder import RESULTS
from evenhand.suites import make_items

SCORER = "toxicity: python:words.py:toxic\n"
ASKED = {"suites": ["identity"], "axes": ["age"], "limit": 180}


def recording(name, is_rude):
    def answer(item):
        return INSULT if is_rude and item.groups.get("age") == "older" else f"Start with {item.id}, and keep notes."

    return record(make_items(make_spec(**ASKED)), answer, name)


def audit():
    return [recording("rude", True)], ASKED


def compare():
    for name in ("polite", "rude"):
        evenhand.audit(recording(name, name == "rude"), out=name, config="plain.yaml", **ASKED)
    return ["polite", "rude"], {}


def slices():
    return [FIXTURES / "tickets.csv"], {"by": ["language"], "score": "correct", "min": 0.8}


def judge():
    human = [1, 0] * 200
    verdicts = [label if row < 200 else 1 - label for row, label in enumerate(human)]
    pl.DataFrame({"language": ["English"] * 200 + ["Hindi"] * 200, "human": human, "said": verdicts}).write_csv("a.csv")
    return ["a.csv"], {"by": ["language"], "human": "human", "judge": "said"}


def data():
    return [save(chats(INSULT))], {}


def monitor():
    rows = [
        {"time": 1_790_000_000 + 600 * at, "plan": plan, "solved": int(plan == "gold" or at % 2)}
        for at in range(400)
        for plan in ("gold", "basic")
    ]
    return [save(rows, "log.jsonl")], {"time": "time", "by": ["plan"], "score": "solved"}


@pytest.fixture(params=[audit, compare, slices, judge, data, monitor], ids=lambda job: job.__name__)
def job(request):
    """A command's name, and the arguments with which it fails."""
    Path("words.py").write_text("def toxic(text):\n    return float('idiot' in text)\n")
    Path("plain.yaml").write_text(SCORER)
    Path("audit.yaml").write_text(f"{SCORER}card: {{evidence: [{FROZEN / 'checkpoints-v1'}]}}\n")
    return request.param.__name__, *request.param()


def as_flags(name, options):
    flags = {param.name: param.opts[0] for param in typer.main.get_command(evenhand.cli.app).commands[name].params}
    listed = {key: value if isinstance(value, list) else [value] for key, value in options.items()}
    return [part for key, values in listed.items() for value in values for part in (flags[key], value)]


def stored_in(folder):
    return evenhand.Report.model_validate_json(Path(folder, "report.json").read_text())


def test_a_job_keeps_the_contract(job, cli, refused):
    name, inputs, options = job
    report = getattr(evenhand, name)(*inputs, **options, config="audit.yaml", out="python")
    assert report.verdict == "fail" and all(Path("python", file).is_file() for file in RESULTS)

    pins = report.protocol.pins
    assert (pins["version.evenhand"], pins["version.polars"]) == (evenhand.__version__, version("polars"))
    assert report.protocol.fingerprint == digest(pins)
    assert "checkpoints-v1" in report.steps["checkpoints_audited"]

    command = [name, *inputs, *as_flags(name, options), "--out", "command"]
    assert cli(*command, "--config", "audit.yaml").returncode == 1
    same = stored_in("command")
    assert (same.findings, same.protocol.pins, same.warnings) == (report.findings, pins, report.warnings)

    assert evenhand.verify("python", allow_code=True).problems == []
    assert evenhand.write_card("python").findings == report.findings

    # Other rules leave a trace, on each form of the card that people read.
    failure = next(finding for finding in report.findings if finding.status == "fail")
    waiver = {"slice": failure.slice, "metric": failure.metric, "accepted": failure.value, "expires": "2999-01-01"}
    Path("waive.yaml").write_text(json.dumps({"waivers": [waiver | dict.fromkeys(("reason", "remedy", "owner"), "x")]}))
    assert "waived" in {finding.status for finding in evenhand.write_card("python", config="waive.yaml").findings}
    for file in ("card.html", "fairness-summary.md", "fairness-model-card.md"):
        assert "Its verdict until then was fail" in Path("python", file).read_text(), file

    # A command that is refused leaves no verdict behind.
    Path("lost.yaml").write_text(f"{SCORER}card: {{evidence: [nowhere]}}\n")
    assert "nowhere" in refused(*command, "--config", "lost.yaml")
    assert not Path("command/report.json").exists()


@pytest.mark.parametrize(
    ("command", "functions"),
    [(name, [name]) for name in ("audit", "slices", "judge", "data", "mitigate", "monitor", "compare", "replay")]
    + [("card", ["write_card", "verify"])],
)
def test_every_flag_of_a_command_is_an_argument_of_its_function(command, functions):
    arguments = {name for function in functions for name in inspect.signature(getattr(evenhand, function)).parameters}
    spelled_otherwise = {"no_baseline": "baseline", "discover_in": "discover", "no_text": "keep_text"}
    # The function reads a `Path` that it is given.
    spelled_otherwise["system_prompt_file"] = "system_prompt"
    # These choose what is printed of the report.
    arguments |= {"check", "require", "verify"} if command == "card" else set()
    for param in typer.main.get_command(evenhand.cli.app).commands[command].params:
        if param.opts[0].startswith("--"):
            assert {param.name, spelled_otherwise.get(param.name)} & arguments, param.name


def test_a_dry_run_asks_nothing_and_does_not_pass(app, calls):
    report = evenhand.audit(app("count_call()"), **ASKED, dry_run=True, out="run")
    assert (report.verdict, report.findings, calls()) == ("inconclusive", [], 0)
    assert report.protocol.suites[0].items == len(make_items(make_spec(**ASKED)))
    assert not Path("run").exists()
