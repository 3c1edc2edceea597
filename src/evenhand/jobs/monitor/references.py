"""What a slice is held against under the regression rule: its own past, a period of the log, or another run."""

import re
from collections.abc import Sequence
from pathlib import Path

from evenhand.errors import InputError
from evenhand.inputs.times import TimeReader, zone_named
from evenhand.jobs.monitor.state_models import DAY, HOUR, MonitorManifest
from evenhand.records import Finding, Tags
from evenhand.spec.monitor import Monitor
from evenhand.stats.contrasts import MIN_CLUSTERS, MIN_ROWS
from evenhand.store.run_folder import RunFolder
from evenhand.text import fold, fold_group, quoted

CHANGE_PIN = "scorer.{}.changed"
"""Marks the report of a monitor whose figures for a metric come from more than one scorer."""
_LENGTH = re.compile(r"(?:first\s*)?(\d{1,4}(?:\.\d+)?)\s*(h|hours?|d|days?|w|weeks?)", re.IGNORECASE)
_SECONDS = {"h": HOUR, "d": DAY, "w": 7 * DAY}
# Those whose requests are everyday ones, the most like production first.
_SUITES = ("monitor", "slices", "prompts", "golden", "identity")


def length_of(text: str) -> float | None:
    """The seconds in a text such as `7d`."""
    found = _LENGTH.fullmatch(text.strip())
    return float(found[1]) * _SECONDS[found[2][0].lower()] if found else None


def time_of(text: str, settings: Monitor, flag: str) -> float:
    try:
        return TimeReader(zone_named(settings.timezone) if settings.timezone else None, settings.dates).read(text)
    except ValueError:
        raise InputError(
            f"{flag}: {quoted(text)} is not a time. Write one such as 2027-03-01 or 2027-03-01T14:00Z."
        ) from None


def is_a_run(settings: Monitor) -> bool:
    given = settings.reference
    return given is not None and length_of(given) is None and not re.search(r"\w\s*\.\.\s*\d", given)


def period_of(settings: Monitor, first_time: float) -> tuple[float, float] | None:
    """The start and end of the reference, if it is a period. An end that is a date takes in its whole day."""
    if settings.reference is None or is_a_run(settings):
        return None
    if (length := length_of(settings.reference)) is not None:
        return first_time, first_time + length
    first, _, last = (part.strip() for part in settings.reference.partition(".."))
    start, end = (time_of(text, settings, "--reference") for text in (first, last))
    end += 0 if ":" in last or re.search(r"\d{9}|\dT\d", last) else DAY
    if start >= end:
        raise InputError("The period of --reference ends before it begins.")
    return start, end


def read_reference(manifest: MonitorManifest) -> tuple[tuple[Finding, ...], list[str]]:
    """If the reference is a run, reads its figure for each of the monitor's metrics in each of its slices.

    Also returns a note for each metric that it lacks, or of which it cannot be known that one scorer gave both sides.
    """
    settings = manifest.spec.monitor
    if not is_a_run(settings):
        return (), []
    path = Path(settings.reference or "").expanduser()
    if (report := RunFolder(path.parent if path.name == "report.json" else path).read_report()) is None:
        raise InputError(
            f"--reference takes a period such as 2027-03-01..2027-03-07, a length such as 7d, or the folder of a run. "
            f"{path} has no report.json."
        )
    ours, theirs = ({info.name: info.identity for info in side.scorers} for side in (manifest, report.protocol))
    chosen, notes = list[Finding](), list[str]()
    for name in settings.chosen:
        alike = [f for f in report.findings if fold(f.metric) == fold(name) and f.suite in _SUITES]
        alike = [f for f in alike if f.low is not None and f.n >= MIN_ROWS and f.clusters >= MIN_CLUSTERS]
        # A small screen may have enough answers for its suspects alone.
        suite = min((f.suite for f in alike if not f.slice), key=_SUITES.index, default=None)
        if not suite:
            notes.append(f"{path} has no figure for {name}, so that is held against the log's own past.")
        mine, other = ours.get(fold(name)), theirs.get(fold(name))
        if suite and (mine is None) != (other is None):
            logged = "The log's" if mine is None else "The reference's"
            notes.append(f"{logged} {name} was not scored by evenhand, so the two sides may have different scorers.")
        elif suite and (mine != other or CHANGE_PIN.format(name) in report.protocol.pins):
            raise InputError(
                f"{path} scored {name} with another scorer, so its figures are no reference. Choose that one "
                "with --toxicity, or bring the run up to date with `evenhand card RUN --rescore`."
            )
        # Reversed, so that each slice keeps its first finding, which has all its rows.
        by_slice = {_key(f.slice): f for f in reversed(alike) if f.suite == suite and not f.discovered}
        chosen += [finding.updated(metric=name) for finding in reversed(by_slice.values())]
    if not chosen:
        raise InputError(f"{path} has no figure for {' or '.join(settings.chosen)} to hold the log against.")
    return tuple(chosen), notes


def figure_for(tags: Tags, figures: Sequence[Finding]) -> Finding | None:
    """The reference's figure for a slice or, where the run has no such slice, for everyone."""
    wanted = _key(tags)
    same = (figure for figure in figures if len(figure.slice) == len(tags) and _key(figure.slice) == wanted)
    return next(same, None) or next((figure for figure in figures if not figure.slice), None)


def _key(tags: Tags) -> frozenset[tuple[str, str | None]]:
    # A log's `metadata.language` is a table's `language`.
    return frozenset((fold(name).rpartition(".")[2], value and fold_group(value)) for name, value in tags.items())
