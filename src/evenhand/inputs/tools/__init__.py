"""Per-item results of other evaluation tools, as one table."""

import re
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from evenhand.errors import InputError, first_line
from evenhand.files import stream_text, suffix_of
from evenhand.inputs.json_lines import past_remarks, stream_objects
from evenhand.inputs.tools import helm, inspect_ai, lm_eval, promptfoo
from evenhand.inputs.tools.table import ToolResults

_HEAD_CHARACTERS, _MAX_BLOCKS_IN_AN_OBJECT = 2**16, 8
# How each tool's JSON document begins, with white space removed. A small one is also known by its keys.
_INSPECT_LOG = re.compile(r'\{"version":\d+,"status":"\w+","eval":\{')
_PROMPTFOO_OUTPUT = re.compile(r'\{("evalId":[^,]*,)?"results":\{"version":\d')
_HELM_FILE = re.compile(r'\{"adapter_spec":\{|\[\{"instance_id":.{0,2000}"train_trial_index":\d+,"stats":\[')
_HELM_TOTALS = re.compile(r'\[\{"name":\{"name":.{0,2000}"sum_squared":')
_LM_EVAL_TOTALS = re.compile(r'\{"results":\{"[^"]+":\{[^{}]*"alias":')


def read_tool_results(path: Path) -> ToolResults | None:
    """The results in a file or folder of lm-eval, Inspect, HELM or promptfoo; None for anything else."""
    try:
        return _read_folder(path) if path.is_dir() else _read_file(path)
    except (LookupError, TypeError, AttributeError, ValueError, OverflowError, RuntimeError) as error:
        # Any value in these files can be of the wrong kind, so the readers assume the layout and fail here.
        problem = f"{error} is missing" if isinstance(error, KeyError) else first_line(error)
        raise InputError(
            f"{path} looks like an evaluation tool's results, but is not laid out as expected ({problem}). "
            "Give the file as the tool wrote it, or export the scores as CSV."
        ) from None


def _read_file(path: Path) -> ToolResults | None:
    if suffix_of(path) == ".eval":
        return inspect_ai.read_archive(path)
    head = "".join(past_remarks(next(stream_text(path), "")[:_HEAD_CHARACTERS]).split())
    first = _first_object(path)
    if _INSPECT_LOG.match(head) or (head[:1] == "{" and _has(first, "version", "status", "eval", "plan")):
        return inspect_ai.read_json_log(path)
    if _PROMPTFOO_OUTPUT.match(head) or (head[:1] == "{" and _has(first.get("results"), "version", "results", "stats")):
        return promptfoo.read_file(path, is_by_line=False)
    if _HELM_FILE.match(head):
        # The folder's files are found by name, so a renamed copy would be answered with another run's scores.
        if path.name.removesuffix(".gz") not in (helm.STATS, helm.STATE):
            raise InputError(f"{path} is one part of a HELM run. Give the run's folder, with its files' own names.")
        return helm.read_run(path.parent)
    if _HELM_TOTALS.match(head):
        raise InputError(f"{path} holds only HELM's totals. Give the run's folder.")
    if _LM_EVAL_TOTALS.match(head):
        raise InputError(f"{path} holds only lm-eval's totals. Run it with --log_samples and give a samples_ file.")
    if _has(first, "doc_id", "doc", "arguments", "filtered_resps"):
        return lm_eval.read_file(path)
    if _has(first, "testIdx", "promptIdx", "testCase", "provider"):
        return promptfoo.read_file(path, is_by_line=True)
    return None


def _first_object(path: Path) -> dict[str, Any]:
    with suppress(InputError, StopIteration):
        return next(stream_objects(islice(stream_text(path), _MAX_BLOCKS_IN_AN_OBJECT), path))[1]
    return {}


def _has(value: object, *keys: str) -> bool:
    return isinstance(value, dict) and value.keys() >= set(keys)


def _read_folder(folder: Path) -> ToolResults | None:
    if helm.find(folder, helm.STATS) or helm.find(folder, helm.STATE):
        return helm.read_run(folder)
    if lm_eval.sample_files(folder):
        return lm_eval.read_folder(folder)
    helm_runs = (path.parent for above in ("*", "*/*", "runs/*/*") for path in folder.glob(f"{above}/{helm.STATS}"))
    runs = sorted({*folder.glob("*.eval"), *helm_runs})
    if len(runs) > 1:
        raise InputError(f"{folder} holds {len(runs)} runs. Give one of them, such as {runs[-1]}.")
    return read_tool_results(runs[0]) if runs else None
