"""The part of a card that `evenhand replay` reads: what to run, and the figures to expect."""

import json
import re
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pydantic import ValidationError

from evenhand.errors import InputError
from evenhand.files import read_text
from evenhand.records import FORMAT_VERSION, Finding, Record, Report, Verdict
from evenhand.registry import PRESETS
from evenhand.spec.settings_file import read_settings
from evenhand.store.folder import REPORT, YAML_CARD
from evenhand.store.withdrawal import refuse_unfinished

KEY = "evenhand"
_IN_HTML = re.compile(r'<script type="application/json" id="recipe">([^<]*)</script>')
_MAX_MEGABYTES = 20


class Figure(NamedTuple):
    suite: str
    metric: str
    slice: str
    rule: str | None
    status: str
    n: int
    value: float | None
    low: float | None
    high: float | None
    change: float | None
    p_adjusted: float | None

    @classmethod
    def of(cls, finding: Finding) -> "Figure":
        numbers = (finding.value, finding.low, finding.high, finding.change, finding.p_adjusted)
        value, low, high, change, p_adjusted = (None if x is None else float(f"{x:.6g}") for x in numbers)
        tags = ", ".join(f"{name}={group}" for name, group in finding.slice.items()) or "everyone"
        place = (finding.suite, finding.metric, tags, finding.rule)
        return cls(*place, finding.status, finding.n, value, low, high, change, p_adjusted)


class Recipe(Record):
    format_version: Literal[1] = 1
    job: str
    verdict: Verdict
    fingerprint: str
    model: str
    baseline: str | None
    settings: dict[str, Any]
    pins: dict[str, str]
    responses: dict[str, str]
    columns: tuple[str, ...] = Figure._fields
    figures: tuple[Figure, ...]

    @classmethod
    def of(cls, report: Report) -> "Recipe":
        protocol, settings = report.protocol, dict(report.protocol.settings)
        if protocol.job == "audit":
            # A preset that was not named gives way to the user's own files.
            ran = {suite.name for suite in protocol.suites}
            if settings["preset"] == "quick" and ran.isdisjoint(PRESETS["quick"].suites):
                del settings["preset"]
        return cls(
            job=protocol.made_by or protocol.job,
            verdict=report.verdict,
            fingerprint=protocol.fingerprint,
            model=protocol.model.name,
            baseline=protocol.baseline and protocol.baseline.name,
            settings=settings,
            pins=protocol.pins,
            responses=protocol.responses,
            figures=tuple(map(Figure.of, report.findings)),
        )


def read_recipe(path: Path) -> Recipe:
    """Reads the recipe from a run folder, report.json, fairness-card.yaml or card.html."""
    if path.is_dir():
        refuse_unfinished(path)
        path = path / (REPORT if (path / REPORT).exists() or not (path / YAML_CARD).exists() else YAML_CARD)
    suffix, kind = path.suffix.lower(), Report if path.suffix.lower() == ".json" else Recipe
    try:
        if suffix in (".yaml", ".yml"):
            content = read_settings(path, max_megabytes=_MAX_MEGABYTES).get(KEY)
        elif suffix in (".html", ".htm"):
            found = _IN_HTML.search(read_text(path, max_megabytes=_MAX_MEGABYTES))
            content = found and json.loads(found[1])
        else:
            content = json.loads(read_text(path, max_megabytes=10 * _MAX_MEGABYTES)) if kind is Report else None
        if not isinstance(content, dict):
            raise InputError(
                f"{path} holds nothing to replay. Give an audit's folder, or its {YAML_CARD} or card.html."
            )
        if content.get("format_version", FORMAT_VERSION) > FORMAT_VERSION:
            raise InputError(f"{path} was written by a later evenhand. Upgrade evenhand.")
        read = kind.model_validate(content)
        return Recipe.of(read) if isinstance(read, Report) else read
    except (ValueError, TypeError, KeyError, RecursionError) as error:
        place = f" at {'.'.join(map(str, error.errors()[0]['loc']))}" if isinstance(error, ValidationError) else ""
        raise InputError(f"{path} is damaged{place}, or is not evenhand's.") from None
