"""A Hugging Face model card, alone or merged into a README."""

import re
from collections.abc import Sequence
from textwrap import indent
from typing import Any

import yaml

from evenhand.card.jobs import job_of
from evenhand.card.plots import Plot, Row
from evenhand.errors import InputError, first_line
from evenhand.records import Report

_BEGIN, _END = "<!-- evenhand: begin -->", "<!-- evenhand: end -->"
_INDEX, _OURS = "model-index", "evenhand/"
_FRONT_MATTER = re.compile(r"(\s*---\r?\n)(.*?\n)??(---[ \t]*(?:\r?\n|\Z))", re.DOTALL)


def results_of(report: Report, tables: Sequence[tuple[Plot, list[Row]]]) -> list[dict[str, Any]]:
    """Returns the `model-index` results. It has no field for a group, which goes in a metric's `config`."""
    by_suite: dict[str, list[dict[str, Any]]] = {}
    for plot, rows in tables:
        by_suite.setdefault(plot.metric.suite, []).extend(
            {
                "type": plot.metric.name,
                "name": f"{plot.metric.title}: {row.finding.who}",
                "config": ",".join(f"{name}={group}" for name, group in row.finding.slice.items()) or "all",
                "value": round(row.finding.value, 4),
            }
            for row in rows
            if row.finding.value is not None
        )
    task = job_of(report).hub_task
    return [
        {"task": {"type": task}, "dataset": {"type": _OURS + suite, "name": f"evenhand {suite}"}, "metrics": metrics}
        for suite, metrics in by_suite.items()
        if metrics
    ]


def merged(readme: str, name: str, results: list[dict[str, Any]], body: str) -> str:
    """Returns the README with our results and section put in, or replaced. Every other line stays as it is."""
    newline = "\r\n" if "\r\n" in readme else "\n"
    mark, readme = ("\ufeff", readme[1:]) if readme.startswith("\ufeff") else ("", readme)
    found = _FRONT_MATTER.match(readme)
    opening, front, closing = found.groups("") if found else (f"---{newline}", "", f"---{newline}")
    rest = readme[found.end() :] if found else readme
    front = _with_results(front, name, results, newline) if front else _index(name, results, newline)
    section = f"{_BEGIN}\n{body}{_END}".replace("\n", newline)
    before, begins, inside = rest.partition(_BEGIN)
    _, ends, after = inside.partition(_END)
    if rest.count(_BEGIN) > 1 or rest.count(_END) != rest.count(_BEGIN) or (begins and not ends):
        raise InputError(f"The README needs one {_BEGIN} and then one {_END}, or neither. It was left as it is.")
    if not begins:
        before, after = rest + (newline if not rest or rest.endswith("\n") else newline * 2), newline
    head = opening + front + closing + ("" if closing.endswith("\n") else newline) if found or front else ""
    return mark + head + before + section + after


def _dump(content: Any, column: int, newline: str) -> str:
    text = yaml.safe_dump(content, sort_keys=False, allow_unicode=True, width=10_000)
    return indent(text, " " * column).replace("\n", newline)


def _index(name: str, results: list[dict[str, Any]], newline: str) -> str:
    return _dump({_INDEX: [{"name": name, "results": results}]}, 0, newline) if results else ""


def _is_ours(result: Any) -> bool:
    return str(result["dataset"]["type"]).startswith(_OURS)


def _with_results(front: str, name: str, results: list[dict[str, Any]], newline: str) -> str:
    """Splices the results into the text, which keeps its comments and layout, and checks by reading it back."""
    try:
        expected, root = yaml.safe_load(front) or {}, yaml.compose(front, yaml.SafeLoader)
        if _INDEX not in expected:
            expected |= {_INDEX: [{"name": name, "results": results}]} if results else {}
            spliced = front + _index(name, results, newline)
        else:
            old, node = expected[_INDEX][0]["results"], _child(_child(root, _INDEX).value[0], "results")
            expected[_INDEX][0]["results"] = [*(result for result in old if not _is_ours(result)), *results]
            spliced = _splice(front, node, [_is_ours(result) for result in old], results, newline)
        if (yaml.safe_load(spliced) or {}) == expected:
            return spliced
        problem = "write its model-index as an indented list, one key a line"
    except (yaml.YAMLError, RecursionError) as error:
        problem = first_line(error)
    except (KeyError, IndexError, TypeError, StopIteration, ValueError):
        problem = "it should be `key: value` lines, and a model-index should list results that each have a dataset"
    raise InputError(f"Cannot merge into the README's front matter: {problem}. It was left as it is.")


def _child(node: Any, key: str) -> Any:
    return next(value for name, value in node.value if name.value == key)


def _splice(front: str, node: Any, are_ours: Sequence[bool], results: list[dict[str, Any]], newline: str) -> str:
    lines = front.splitlines(keepends=True)
    if node.flow_style:
        return front
    starts = [*(entry.start_mark.line for entry in node.value), node.end_mark.line]
    kept = (lines[start:end] for start, end, is_ours in zip(starts, starts[1:], are_ours, strict=False) if not is_ours)
    new = _dump(results, lines[starts[0]].index("-"), newline) if results else ""
    return "".join([*lines[: starts[0]], *(line for entry in kept for line in entry), new, *lines[starts[-1] :]])
