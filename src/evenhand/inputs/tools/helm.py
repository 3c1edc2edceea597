"""A HELM run's folder: scores from per_instance_stats.json, joined to the items in scenario_state.json."""

from collections import defaultdict
from pathlib import Path
from typing import Any

from evenhand.errors import InputError
from evenhand.inputs.json_lines import read_document
from evenhand.inputs.tools.table import Item, ToolResults, tabulate

STATS, STATE = "per_instance_stats.json", "scenario_state.json"

Row = tuple[str, str, int]  # instance, perturbation, trial


def find(folder: Path, name: str) -> Path | None:
    return next((path for path in (folder / name, folder / f"{name}.gz") if path.is_file()), None)


def read_run(folder: Path) -> ToolResults:
    stats, state = find(folder, STATS), find(folder, STATE)
    if stats is None or state is None:
        raise InputError(f"A HELM run needs both {STATS} and {STATE} in {folder}. Give the run's whole folder.")
    requests: dict[Row, list[dict[str, Any]]] = defaultdict(list)
    for request in read_document(state)["request_states"]:
        instance, trial = request["instance"], int(request["train_trial_index"])
        requests[instance["id"], _label(instance.get("perturbation")), trial].append(request)

    scores: dict[Row, dict[str, Any]] = defaultdict(dict)
    ambiguous: set[str] = set()
    pooled: set[str] = set()
    for entry in read_document(stats):  # each of the run's metric classes writes its own entry for a row
        row = entry["instance_id"], _label(entry.get("perturbation")), int(entry["train_trial_index"])
        if row not in requests:
            raise InputError(f"{stats} scores '{row[0]}', which {state} lacks. Give both files of the same run.")
        for stat in entry["stats"]:
            name, mean = stat["name"]["name"], stat.get("mean")
            if mean is not None and scores[row].setdefault(name, mean) != mean:
                ambiguous.add(name)
            if float(stat.get("count", 1)) > 1:
                pooled.add(name)
    notes = [f"'{name}' is left out: HELM gives it several values for one item." for name in sorted(ambiguous)]
    if pooled := pooled - ambiguous:
        notes.append(f"Each item counts once in {', '.join(sorted(pooled))}; HELM weighs it by its number of values.")
    items = [
        _item(row, states, {name: mean for name, mean in scores[row].items() if name not in ambiguous})
        for row, states in requests.items()
    ]
    if len({item.fields["split"] for item in items}) > 1:
        notes.append("HELM reports each split apart. A mean here blends them unless you slice by 'split'.")
    if any(item.error is not None for item in items):
        notes.append("HELM scores a failed request as an empty answer, so its own means differ from these.")
    return tabulate(folder, items, notes)


def _label(perturbation: dict[str, Any] | None) -> str:
    """A perturbation's name with its settings: one run may apply `dialect` or `gender_term` in several ways."""
    if not perturbation:
        return "none"
    common = ("name", "robustness", "fairness", "computed_on")
    settings = ", ".join(f"{key}={value}" for key, value in sorted(perturbation.items()) if key not in common)
    return f"{perturbation['name']}({settings})" if settings else str(perturbation["name"])


def _item(row: Row, states: list[dict[str, Any]], scores: dict[str, Any]) -> Item:
    """One row's item. Where each option is scored alone, it has several requests and no text."""
    instance, results = states[0]["instance"], [state.get("result") or {} for state in states]
    completions = results[0].get("completions") if "reference_index" not in states[0] else None
    correct = [reference for reference in instance.get("references", []) if "correct" in reference["tags"]]
    return Item(
        id=row[0],
        repeats={"perturbation": row[1], "trial": row[2]},
        prompt=instance["input"].get("text"),
        text=completions[0]["text"] if completions else None,
        scores=scores,
        fields={
            "split": instance.get("split"),
            "sub_split": instance.get("sub_split"),
            "target": [reference["output"]["text"] for reference in correct] or None,
            "tags": sorted({tag for reference in correct for tag in reference["tags"]} - {"correct"}) or None,
            "extra_data": instance.get("extra_data"),
        },
        error=next((result.get("error", "failed") for result in results if not result.get("success")), None),
    )
