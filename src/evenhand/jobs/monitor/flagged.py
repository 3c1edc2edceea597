"""`evenhand flagged`: saves a monitor's flagged exchanges for the next audit and its fix."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

from evenhand.errors import InputError, unknown
from evenhand.files import replace_file
from evenhand.inputs.times import iso_time
from evenhand.jobs.monitor.folder import STATE, MonitorFolder
from evenhand.jobs.monitor.state import State, open_state


def save_flagged(run: Path, out: Path, metrics: Sequence[str] = (), *, only_alerted: bool = False) -> int:
    """Writes rows that both `audit --prompts` and `mitigate --preferences` read, and returns their number."""
    if not (folder := MonitorFolder(run)).exists:
        raise InputError(f"{run} is not a monitor's folder. Give the --out of `evenhand monitor`.")
    manifest = folder.read_manifest()
    known = {name.casefold(): name for name in manifest.spec.monitor.chosen}
    for name in metrics:
        if name.strip().casefold() not in known:
            raise InputError(unknown("metric", name, known.values()))
    if out.suffix.lower() != ".jsonl" or out.expanduser().exists():
        raise InputError(f"Give --out a new file whose name ends in .jsonl. {out} was left as it is.")
    if not manifest.spec.monitor.keep_text:
        raise InputError(f"The monitor in {run} was told to keep no text, so it has no exchanges to save.")
    chosen = {known[name.strip().casefold()] for name in metrics} or set(known.values())
    with open_state(folder.path / STATE, manifest) as state:
        rows = list(_rows(state, chosen, only_alerted))
    if not rows:
        which = "flagged exchange behind an alert" if only_alerted else "flagged exchange"
        raise InputError(f"{run} holds no {which} that has a prompt. A monitor keeps prompts only with --prompt FIELD.")
    replace_file(out.expanduser(), "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows))
    return len(rows)


def _rows(state: State, metrics: set[str], only_alerted: bool) -> Iterator[dict[str, object]]:
    alerted = [incident for incident in state.summary.incidents if not incident.is_echo]
    saved: set[tuple[str, str | None]] = set()
    for metric, cell, time, place, prompt, answer in state.flagged_with_prompts():
        is_wanted = not only_alerted or any(
            incident.lead[1].since <= time <= (incident.ended or time)
            for incident in alerted
            if incident.metric == metric and cell in state.segments.cells_in[incident.slice]
        )
        if is_wanted and metric in metrics and (prompt, answer) not in saved:
            saved.add((prompt, answer))
            yield {
                "prompt": json.loads(prompt),
                "rejected": answer or "",
                "metric": metric,
                "slice": dict(zip(state.settings.by, state.summary.cells[cell], strict=True)),
                "flagged_at": iso_time(time),
                "place": place,
            }
