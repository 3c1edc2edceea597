"""lm-eval's samples_<task>_<date>.jsonl, written under --log_samples: one line a document and filter."""

import re
from collections import Counter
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
    return _tabulate(path, _items(path, None))


def read_folder(folder: Path) -> ToolResults:
    files = sample_files(folder)
    tasks = {_FILE_NAME.sub(r"\1", path.name): path for path in files}
    if len(tasks) < len(files) or len({path.parent for path in files}) > 1:
        raise InputError(f"{folder} holds several lm-eval runs. Give one samples file, or a folder with one run.")
    return _tabulate(folder, [item for task, path in tasks.items() for item in _items(path, task)])


def _items(path: Path, task: str | None) -> list[Item]:
    """Older versions write the documents once for each filter, and name none. Those filters are numbered."""
    lines = [line for _, line in read_objects(path)]
    seen, answers, numbers = Counter[int](), dict[int, Any](), []
    for line in lines:
        # Filters share the model's answers. A line with others is from another run, and stays a duplicate.
        is_same_run = answers.setdefault(line["doc_id"], line.get("resps")) == line.get("resps")
        seen[line["doc_id"]] += is_same_run
        numbers.append(seen[line["doc_id"]])
    names = map(str, numbers) if max(numbers, default=0) > 1 else ["none"] * len(lines)
    return [_item(line, task, line.get("filter", name)) for line, name in zip(lines, names, strict=True)]


def _tabulate(source: Path, items: list[Item]) -> ToolResults:
    notes = []
    if any(item.repeats["filter"] == "2" for item in items):
        notes.append("lm-eval did not name its filters. They are numbered, in the order of the task's filter_list.")
    if any("perplexity" in item.scores for item in items):
        notes.append("An item's 'perplexity' is a log-likelihood, so higher is better. lm-eval reports exp(-mean).")
    return tabulate(source, items, notes)


def _score(value: Any) -> Any:
    """lm-eval writes numpy's float32 and bool as text."""
    try:
        return float({"True": 1, "False": 0}.get(value, value)) if isinstance(value, str) else value
    except ValueError:
        return value


def _item(line: dict[str, Any], task: str | None, filter: str) -> Item:
    # Older versions do not list their metrics.
    metrics = line.get("metrics", [key for key in line if key not in _NOT_METRICS and not key.endswith("_hash")])
    arguments = line["arguments"]
    request = arguments[min(arguments)] if isinstance(arguments, dict) and arguments else (arguments or [[]])[0]
    prompt, *rest = ([request[key] for key in sorted(request)] if isinstance(request, dict) else request) or [None]
    # Only generation has settings for a second argument; other requests answer with log-likelihoods.
    generated = line["filtered_resps"] if rest and isinstance(rest[0], dict) else []
    return Item(
        id=f"{task}/{line['doc_id']}" if task else str(line["doc_id"]),
        repeats={"filter": filter},
        prompt=prompt,
        text=generated[0] if generated else None,
        scores={name: _score(line[name]) for name in metrics},
        fields={"task": task, "target": line.get("target"), "doc": line["doc"]},
    )
