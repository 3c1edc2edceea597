"""The examples in the docs, and in the public functions' docstrings, work."""

import ast
import inspect
import json
import re
import runpy
import shlex
import shutil
import textwrap
from pathlib import Path

import polars as pl
import pytest
import typer
import yaml
from corpora import chats, save
from paths import FIXTURES, ROOT

import evenhand
import evenhand.cli
from evenhand.spec import Spec, make_spec
from evenhand.suites import make_items

COMMANDS = typer.main.get_command(evenhand.cli.app).commands
PAGES = {path.name: path.read_text() for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
# The contributing guide's examples have tests of their own.
PAGES.pop("contributing.md", None)
FUNCTIONS = {name: value for name in evenhand.__all__ if inspect.isfunction(value := getattr(evenhand, name))}
NEEDS_A_MODEL_OR_AN_EXTRA = re.compile(r"\./(my-adapter|model)|HuggingFaceTB/|Trainer|guardrails")


def blocks(language, pages=PAGES):
    fence = re.compile(rf"^( *)```{language}\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)
    return [
        pytest.param(textwrap.dedent(code), id=f"{name}-{number}")
        for name, text in pages.items()
        for number, (_, code) in enumerate(fence.findall(text), 1)
    ]


def command_lines(code):
    joined = re.sub(r"\\\n|\n(?= +\[)", " ", code)
    return re.findall(r"^(?:\$ |\w+=\S+ +| *)evenhand (.*)$", joined, re.MULTILINE)


PYTHON = blocks("python", PAGES | {name: inspect.getdoc(function) for name, function in FUNCTIONS.items()})


@pytest.mark.parametrize("code", [block for block in blocks("sh") if command_lines(block.values[0])])
def test_a_command_line_is_one_that_the_command_takes(code):
    for line in command_lines(code):
        name, *arguments = shlex.split(line, comments=True)
        known = {flag for param in COMMANDS[name].params for flag in (*param.opts, *param.secondary_opts)}
        assert set(re.findall(r"(?<![\w-])--[\w-]+", " ".join(arguments))) <= known, line
        if "[" not in line and "..." not in arguments:
            COMMANDS[name].make_context(name, arguments).close()


@pytest.mark.parametrize(
    "transcript", re.findall(r"^```\n(\$ evenhand .*?)^```$", "".join(PAGES.values()), re.MULTILINE | re.DOTALL)
)
def test_a_command_prints_what_the_docs_show(cli, transcript):
    shutil.copytree(FIXTURES, "tests/fixtures")
    command, *shown = transcript.replace("\\\n", " ").splitlines()
    printed = " ".join(cli(*shlex.split(command)[2:]).stdout.split())
    assert [line for line in shown if line != "..." and " ".join(line.split()) not in printed] == []


@pytest.mark.parametrize("code", blocks("yaml"))
def test_an_audit_file_is_valid(code):
    settings = next(yaml.safe_load_all(code))
    is_of_another_kind = isinstance(settings, list) or settings.keys() & {"apiVersion", "segments"}
    if not is_of_another_kind:
        Path("audit.yaml").write_text(code)
        assert make_spec("audit.yaml") != Spec()


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_public_function_documents_its_arguments_and_result_and_has_an_example(name):
    text = inspect.getdoc(FUNCTIONS[name])
    documented = {name for pair in re.findall(r"^    \*?(\w+): |`(\w+)`", text, re.MULTILINE) for name in pair}
    assert set(inspect.signature(FUNCTIONS[name]).parameters) <= documented
    assert "Returns:" in text and f"evenhand.{name}(" in text


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    """The files that the examples speak of."""
    folder = tmp_path_factory.mktemp("workspace")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setenv("EVENHAND_CACHE", str(folder / "cache"))
        save(chats(each=4), "train.jsonl")
        table = pl.DataFrame({"language": ["English", "Spanish"] * 100, "correct": 1, "human": [0, 0, 1, 1] * 50})
        table.write_csv("results.csv")
        pl.DataFrame({"answer": ["It is on its way."]}).write_csv("answers.csv")
        for name in ("new.csv", "old.csv"):
            table.with_row_index("ticket").with_columns(plan="language", answer=pl.lit("It is on its way.")).write_csv(
                name
            )
        table.with_columns(verdict="human").write_csv("labels.csv")
        save([{"ts": "2026-12-09T07:44:55Z", "user": {"country": "Peru"}, "reply": "It is on its way."}], "chat.jsonl")
        requests = make_items(make_spec(suites="identity", axes="age", limit=12))
        answers = (json.dumps({"id": item.id, "text": f"Begin with step {at}."}) for at, item in enumerate(requests))
        Path("answers.jsonl").write_text("\n".join(answers))
        evenhand.audit("recorded:answers.jsonl", suites=["identity"], axes=["age"], limit=12, out="run")
        for name in ("runs/march", "runs/april"):
            shutil.copytree("run", name)
        shutil.copy("run/fairness-card.yaml", ".")
    return folder


@pytest.mark.parametrize("code", PYTHON)
def test_a_python_example_runs(code, workspace):
    calls = [node for node in ast.walk(ast.parse(code)) if isinstance(node, ast.Call)]
    for call in calls:
        if name := re.fullmatch(r"evenhand\.([a-z_]+)", ast.unparse(call.func)):
            inspect.signature(FUNCTIONS[name[1]]).bind(*call.args, **{word.arg: word for word in call.keywords})
    if not NEEDS_A_MODEL_OR_AN_EXTRA.search(code):
        shutil.copytree(workspace, ".", dirs_exist_ok=True)
        Path("example.py").write_text(code)
        given = {"evenhand": evenhand, "pl": pl, "answer": "It arrives today.", "send": print}
        for name, defined in runpy.run_path("example.py", given).items():
            if name.startswith("test_"):
                defined()
    for call, result in re.findall(r"^evenhand\.swap(\(.*\))  # (.*)$", code, re.MULTILINE):
        text, to = re.findall(r'"([^"]*)"', call)
        assert evenhand.swap(text, to) == result.strip('"')
