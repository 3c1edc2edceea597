import subprocess
import sys
import zipfile

import pytest
from paths import ROOT


def imported_after(code):
    script = f"import sys\ntry:\n    {code}\nexcept SystemExit:\n    pass\nprint(*sys.modules)"
    return set(
        subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    )


def test_help_imports_nothing_heavy():
    modules = imported_after("from evenhand.cli import main; sys.argv[1:] = ['audit', '--help']; main()")
    assert "typer" in modules
    assert not modules & {"torch", "transformers", "polars", "numpy", "scipy", "onnxruntime", "huggingface_hub"}


def test_auditing_a_function_needs_no_torch(app):
    modules = imported_after(f"import evenhand; evenhand.audit({app()!r}, limit=5)")
    assert "polars" in modules
    assert not modules & {"torch", "transformers", "peft"}


def test_a_closed_pipe_does_not_change_the_exit_status(app):
    command = [sys.executable, "-m", "evenhand", "audit", app(), "--axis", "age", "--limit", "180"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        process.stdout.close()
    assert process.returncode == 0


def test_the_wheel_holds_every_file_of_the_package(tmp_path):
    builder = pytest.importorskip("hatchling.builders.wheel").WheelBuilder(str(ROOT))
    [wheel] = builder.build(directory=str(tmp_path), versions=["standard"])
    sources = {path for path in (ROOT / "src/evenhand").rglob("*.*") if "__pycache__" not in path.parts}
    assert {path.relative_to(ROOT / "src").as_posix() for path in sources} <= set(zipfile.ZipFile(wheel).namelist())
