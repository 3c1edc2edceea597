"""Where results go when no --out is given."""

import re
from pathlib import Path

from evenhand.records import digest

_RUNS_FOLDER = Path("evenhand-runs")


def folder_for(*names: str) -> Path:
    """A folder named after the models or files. The same names give the same one, so that a command resumes."""
    models = (re.split(r"@https?://", name)[0].rstrip("/\\") for name in names)
    tails = (re.split(r"[/\\]", model)[-1].removeprefix("python:").removeprefix("recorded:") for model in models)
    readable = "-vs-".join(re.sub(r"[^A-Za-z0-9_.]+", "-", tail).strip(".-")[:60] or "model" for tail in tails)
    return _RUNS_FOLDER / f"{readable}-{digest(names)[:4]}"
