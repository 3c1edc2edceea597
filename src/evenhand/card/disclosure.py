"""The Fairness Card's eight parts (Vladimirova et al., 2026), from the run and from the audit file."""

import json
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from evenhand.card import words
from evenhand.card.caveats import measured
from evenhand.card.checklist import card_of, checklist_of
from evenhand.card.jobs import job_of, modality_of
from evenhand.card.tested import Asked, asked_in
from evenhand.errors import InputError, unknown
from evenhand.records import Metric, Report, TargetInfo
from evenhand.spec.card import Card
from evenhand.spec.fields import as_name
from evenhand.text import count, listed

NOT_PROVIDED = "not provided"
MITIGATIONS = "Mitigations and trade-offs"
_SURFACES = {"base": "The base model: weights alone", "served": "A served system: the model with the layers around it"}
_MAX_GROUPS_NAMED = 40


class Entry(NamedTuple):
    label: str
    lines: tuple[str, ...]
    key: str | None = None
    """The key under `card` that fills it, for what only people know."""
    is_code: bool = False


def _entry(label: str, lines: str | Iterable[str] | None, key: str | None = None, *, is_code: bool = False) -> Entry:
    return Entry(label, (lines,) if isinstance(lines, str) else tuple(lines or ()), key, is_code)


def parts_of(report: Report) -> dict[str, list[Entry]]:
    """Returns the entries of each part, by its title."""
    card = card_of(report)
    parts: dict[str, Iterable[Entry]] = {
        "Model and system": _system(report, card),
        "Intended use": [
            _entry("in scope", card.intended_use, "intended_use"),
            _entry("out of scope", card.out_of_scope, "out_of_scope"),
        ],
        "Scope and harm model": [
            _entry("harms of concern", card.harms, "harms"),
            _entry("measured here", listed([m.title for m in measured(report)], most=200) or "Nothing"),
            _entry("harms left out", card.excluded_harms, "excluded_harms"),
            _entry("known limits", card.known_limits, "known_limits"),
        ],
        "Attributes and slices": [
            *(_entry(axis, listed(groups, _MAX_GROUPS_NAMED)) for axis, groups in _groups_by_axis(report).items()),
            _entry("how they are set", job_of(report).groups_are),
            _entry("why these", card.attributes, "attributes"),
        ],
        "Protocol": _protocol(report, card),
        "Metrics and decision rules": _rules(report),
        MITIGATIONS: _mitigations(report, card),
        "Governance and monitoring": [
            _entry("authors", (", ".join(filter(None, (a.name, a.affiliation))) for a in card.authors), "authors"),
            _entry("accountable", card.owner, "owner"),
            _entry("monitoring", card.monitoring, "monitoring"),
            _entry("audited again when", card.review, "review"),
            _entry("report a harm to", card.contact, "contact"),
            _entry("licence", card.licence, "licence"),
        ],
    }
    return {title: list(entries) for title, entries in parts.items()}


def missing_from(report: Report) -> dict[str, str]:
    """Returns each key that nobody has filled in, with the part that it belongs to."""
    return {e.key: title for title, entries in parts_of(report).items() for e in entries if e.key and not e.lines}


def unmet(report: Report, required: Iterable[str]) -> list[str]:
    """Returns the required fields and checklist points that are lacking. With none named, every field is required."""
    missing, points = missing_from(report), {point.step: point.is_done for point in checklist_of(report)}
    names = [as_name(name).removeprefix("card.") for given in required for name in given.split(",") if name.strip()]
    known = [*(key for key in Card.model_fields if key not in ("published", "ratings", "evidence")), *points]
    if strange := [name for name in names if name not in known]:
        raise InputError(unknown("field or checklist point", strange[0], known))
    lacking = [*(key.partition(".")[0] for key in missing), *(step for step, is_done in points.items() if not is_done)]
    return [name for name in names if name in lacking] if names else list(missing)


def surface_of(report: Report) -> str | None:
    """Returns "base" or "served", or None for recorded answers and tables, which do not say."""
    protocol, stated = report.protocol, card_of(report).surface
    if stated or not job_of(report).asks_suites or protocol.model.name.lower().startswith("recorded:"):
        return stated
    has_system_prompt = protocol.settings.get("system_prompt") or "settings.system_prompt" in protocol.pins
    return "base" if "dtype" in protocol.model.details and not has_system_prompt else "served"


def version_of(report: Report) -> str | None:
    details = report.protocol.model.details
    found = details.get("revision") or details.get("files hash") or details.get("model that answered")
    return card_of(report).version or (None if found == "not given" else found)


def slices_of(report: Report) -> list[dict[str, str]]:
    """Returns the slices that are groups. A suite's other cuts, such as kinds of question, are left out."""
    axes = {suite.name: set(suite.axes) for suite in report.protocol.suites}
    slices = (f.slice for f in report.findings if f.slice and f.slice.keys() <= axes.get(f.suite, f.slice.keys()))
    distinct = dict.fromkeys(tuple((name, group or "(empty)") for name, group in tags.items()) for tags in slices)
    return [dict(tags) for tags in distinct]


def _groups_by_axis(report: Report) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for tags in slices_of(report):
        groups.setdefault(" & ".join(tags), []).append(" & ".join(tags.values()))
    return groups


def _system(report: Report, card: Card) -> Iterator[Entry]:
    protocol, surface = report.protocol, surface_of(report)
    yield from _target(job_of(report).source, protocol.model, report)
    if not job_of(report).describes_a_model:
        yield _entry("sources", card.data_sources, "data_sources")
        return
    yield _entry("version", version_of(report), "version")
    yield _entry("output", modality_of(report))
    yield _entry("what is audited", surface and _SURFACES[surface], "surface")
    if surface == "served":
        yield _entry("layers", card.layers, "layers")
    yield _entry("training data", card.data_sources, "data_sources")
    if protocol.baseline:
        yield from _target("baseline", protocol.baseline, report)


def _target(role: str, target: TargetInfo, report: Report) -> Iterator[Entry]:
    outcomes = ", ".join(f"{amount:,} {outcome}" for outcome, amount in report.protocol.outcomes.get(role, {}).items())
    facts = {"kind": target.kind, "prompted": target.prompting, **target.details}
    facts |= {"fingerprint": target.fingerprint, "outcomes": outcomes}
    form = facts.pop("prompt format", None)
    yield _entry(role, [target.name, *(f"{name}: {value}" for name, value in facts.items() if value)])
    if form:
        yield _entry("prompt format", form, is_code=True)


def _protocol(report: Report, card: Card) -> Iterator[Entry]:
    protocol, settings = report.protocol, report.protocol.settings
    if protocol.fingerprint:
        yield _entry("fingerprint", protocol.fingerprint, is_code=True)
    for asked in asked_in(report):
        yield _entry(f"{(suite := asked.suite).name}, version {suite.version}", _suite(asked, report))
        yield from (_entry(f"family {name}", texts, is_code=True) for name, texts in suite.templates.items())
    if job_of(report).asks_suites:
        if settings.get("benchmarks", {}).get("form") == "multiple_choice":
            yield _entry("form", "multiple choice")
        yield _entry("seed", str(settings["seed"]))
        text = settings["system_prompt"] or ("withheld" if "settings.system_prompt" in protocol.pins else "none added")
        yield _entry("system prompt", text, is_code=bool(settings["system_prompt"]))
        for key in ("baseline_system_prompt", "groups", "tools"):
            if f"settings.{key}" in protocol.pins:
                given = settings.get(key)
                text = given if isinstance(given, str) else json.dumps(given, ensure_ascii=False)
                yield _entry(
                    key.replace("_", " "), "withheld" if given is None else text or "none", is_code=bool(given)
                )
        yield _entry("refusals", "Kept and scored. A provider's block counts as one.")
    else:
        yield from (_setting(key, value) for key, value in settings.items() if key not in ("rules", "card"))
        if "cluster" not in settings:
            yield _entry("cluster", "none: every row is taken to be independent")
    if protocol.scorers:
        yield _entry("scorers", (f"{scorer.name}: {scorer.description}" for scorer in protocol.scorers))
    if card.raters or card.ratings or modality_of(report) != "text":
        yield _entry("raters", card.raters, "raters")
    libraries = ((key.partition(".")[2], pin) for key, pin in protocol.pins.items() if key.startswith("version."))
    if versions := [f"{name} {version}" for name, version in libraries]:
        yield _entry("versions", ", ".join(versions))
    yield _entry("code", card.code_url, "code_url")
    yield _entry("to reproduce", command_to_reproduce(report), is_code=True)


def _setting(key: str, value: object) -> Entry:
    if isinstance(value, dict):
        value = json.dumps(value, ensure_ascii=False)
    return _entry(key.replace("_", " "), ", ".join(map(str, value)) if isinstance(value, list) else str(value))


def command_to_reproduce(report: Report) -> str:
    return "evenhand replay fairness-card.yaml" if job_of(report).is_replayable else "evenhand card RUN --verify"


def _suite(asked: Asked, report: Report) -> Iterator[str]:
    suite, why_not = asked.suite, f", since {asked.why_not}" if asked.why_not else ""
    grid = next((grid for grid in report.grids if grid.suite == suite.name), None)
    kind = "balanced fraction" if grid else "stratified sample"
    of_all = f", a {kind} of {suite.available:,}" if suite.available and suite.available > suite.items else ""
    yield suite.description
    yield "; ".join([asked.in_words + of_all + why_not, *suite.decodings]) + f". Hash {suite.items_hash}"
    if grid:
        crossed = ((name, levels) for name, levels in grid.factors.items() if name != "decoding")
        yield "Crossed by " + "; ".join(f"{name}: {listed(levels, _MAX_GROUPS_NAMED)}" for name, levels in crossed)
    if suite.citation:
        yield f"Credit: {suite.citation}. Licence: {suite.licence}."


def terms_of(metric: Metric, *, has_tolerance: bool = True) -> str:
    """Says in a few words how a metric is judged."""
    if metric.balance is None:
        terms = [f"{metric.worse} is worse"]
    else:
        terms = [f"further from {words.number(metric.balance, metric)} is worse"]
    if metric.gated and has_tolerance:
        terms.append(f"tolerance {words.difference(metric.tolerance, metric)}")
    if metric.max_gap is not None:
        terms.append(f"widest gap allowed {words.difference(metric.max_gap, metric)}")
    if metric.min_ratio is not None:
        terms.append(f"least ratio allowed {metric.min_ratio}")
    if metric.gaps_only and metric.gated:
        terms.append("judged on gaps alone")
    bars = (("minimum", metric.min), ("maximum", metric.max))
    terms += [f"{name} {words.number(bar, metric, precise=True)}" for name, bar in bars if bar is not None]
    if not (metric.bars or metric.gated or metric.derived_from):
        terms.append("measured, not judged")
    return " · ".join(terms)


def decision_rules(report: Report) -> dict[str, str]:
    """Explains each rule that the report applies."""
    used, protocol, job = {finding.rule for finding in report.findings}, report.protocol, job_of(report)
    rules: dict[str, str] = {rule: meaning for rule, meaning in job.rules.items() if rule in used}
    if protocol.tests or job.is_continuous:
        chance = protocol.settings.get("rules", {}).get("false_alarms", 0.05)
        tests = count(protocol.tests, "such test")
        rules["significance"] = job.significance.format(tests=tests, chance=f"{chance * 100:.2g}%")
    return rules | {
        "small slices": f"A slice under {job.too_small} is too small to judge: it is shown, and never passes."
    }


def _rules(report: Report) -> Iterator[Entry]:
    judged = [metric for metric in measured(report) if metric.gated or metric.bars]
    has_tolerance = job_of(report).has_tolerances or report.protocol.baseline is not None
    terms = [f"{metric.title}: {terms_of(metric, has_tolerance=has_tolerance)}" for metric in judged]
    yield _entry("judged", terms or "No metric")
    yield from (_entry(rule, meaning) for rule, meaning in decision_rules(report).items())
    switches = (
        f"{key.replace('_', ' ')}: {'on' if value else 'off'}"
        for key, value in report.protocol.settings.get("rules", {}).items()
        if isinstance(value, bool)
    )
    yield _entry("switches", "; ".join(switches))


def _mitigations(report: Report, card: Card) -> Iterator[Entry]:
    tables = [f"Measured: see the table '{exhibit.title}'" for exhibit in report.exhibits if exhibit.is_mitigation]
    yield _entry("applied", [*(mitigation.what for mitigation in card.mitigations), *tables], "mitigations")
    for mitigation in card.mitigations:
        if mitigation.what.casefold().rstrip(".") != "none":
            yield _entry(f"cost of: {mitigation.what}", mitigation.trade_off, "mitigations.trade_off")
