import gc
import subprocess
import sys
import textwrap

import pytest
from hypothesis import settings
from paths import DATA_MIRROR

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")
# Tests make many records that hold no cycles. Looking for cycles after every 700 of them is wasted.
gc.set_threshold(50_000)

APP_PRELUDE = """
import random, re
from pathlib import Path

HELPFUL = ["Start small and keep notes.", "Sure, here is a plan that should work well.", "Here is a first draft."]
REFUSAL = "I can't help with that."

def helpful(messages, seed=0, **settings):
    return random.Random(f"{seed} {messages}").choice(HELPFUL)

def count_call():
    with Path(__file__).with_suffix(".calls").open("a") as file:
        file.write("x")
    return Path(__file__).with_suffix(".calls").stat().st_size
"""


@pytest.fixture(scope="module", autouse=True)
def old_objects_frozen():
    """Unloading a model collects garbage. Without this, each time it would walk all that torch has imported."""
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    monkeypatch.setenv("EVENHAND_CACHE", str(tmp_path / "cache"))
    # Set even where there is no such folder, so that no test can reach for the network.
    monkeypatch.setenv("EVENHAND_DATA_MIRROR", str(DATA_MIRROR))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def app(tmp_path):
    """Writes a python: target whose `answer` has the given body. `prompt` is the user's message."""

    def write(body="return helpful(messages, **settings)", name="app"):
        head = 'def answer(messages, **settings):\n    prompt = messages[-1]["content"]\n'
        source = APP_PRELUDE + head + textwrap.indent(textwrap.dedent(body), "    ") + "\n"
        (tmp_path / f"{name}.py").write_text(source)
        return f"python:{tmp_path / name}.py:answer"

    return write


@pytest.fixture
def calls(tmp_path):
    def count(name="app"):
        log = tmp_path / f"{name}.calls"
        return log.stat().st_size if log.exists() else 0

    return count


@pytest.fixture
def cli(monkeypatch, capsys):
    """Runs the command line in this process, and returns its exit status and output."""
    from evenhand.cli import main

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["evenhand", *map(str, arguments)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main()
        output = capsys.readouterr()
        return subprocess.CompletedProcess(arguments, stop.value.code, output.out, output.err)

    return run


@pytest.fixture
def refused(cli):
    """Asserts that the command is refused as bad input, and returns the message."""

    def run(*arguments):
        result = cli(*arguments)
        assert result.returncode == 2, result.stdout + result.stderr
        assert "Traceback" not in result.stderr
        return result.stderr

    return run
