"""lm-eval's samples_<task>_<date>.jsonl, written under --log_samples: one line a document and filter."""

import re
from pathlib import Path
from typing import Any

from evenhand.errors import InputError
from evenhand.inputs.json_lines import read_objects
from evenhand.inputs.tools.table import Item, ToolResults, tabulate

_FILE_NAME = re.compile(r"samples_(.+)_\d{4}-\d\d-\d\dT[\d.-]+\.jsonl(\.gz)?")
_NOT_METRICS = {"doc_id", "doc", "target", "arguments", "resps", "filtered_resps", "filter"}


def sample_files(folder: Path) -> list[Path]:
    """The samples files in the folder, or in the subfolder that lm-eval names after the model."""
    found = [*folder.glob("samples_*"), *folder.glob("*/samples_*")]
    return sorted(path for path in found if _FILE_NAME.fullmatch(path.name))


def read_file(path: Path) -> ToolResults:
    return _tabulate(path, [_item(line, None) for _, line in read_objects(path)])


def read_folder(folder: Path) -> ToolResults:
    files = sample_files(folder)
    tasks = {_FILE_NAME.sub(r"\1", path.name): path for path in files}
    if len(tasks) < len(files) or len({path.parent for path in files}) > 1:
        raise InputError(f"{folder} holds several lm-eval runs. Give one samples file, or a folder with one run.")
    return _tabulate(folder, [_item(line, task) for task, path in tasks.items() for _, line in read_objects(path)])


def _tabulate(source: Path, items: list[Item]) -> ToolResults:
    notes = []
    if any("perplexity" in item.scores for item in items):
        notes.append("An item's 'perplexity' is a log-likelihood, so higher is better. lm-eval reports exp(-mean).")
    return tabulate(source, items, notes)


def _item(line: dict[str, Any], task: str | None) -> Item:
    # Older versions do not list their metrics.
    metrics = line.get("metrics", [key for key in line if key not in _NOT_METRICS and not key.endswith("_hash")])
    arguments = line["arguments"]
    request: Any = next(iter(arguments.values()), {}).values() if isinstance(arguments, dict) else arguments[0]
    prompt, *rest = list(request) or [None]
    # Only generation has settings for a second argument; other requests answer with log-likelihoods.
    generated = line["filtered_resps"] if rest and isinstance(rest[0], dict) else []
    return Item(
        id=f"{task}/{line['doc_id']}" if task else str(line["doc_id"]),
        repeats={"filter": line.get("filter", "none")},
        prompt=prompt,
        text=generated[0] if generated else None,
        scores={name: line.get(name) for name in metrics},
        fields={"task": task, "target": line.get("target"), "doc": line["doc"]},
    )
