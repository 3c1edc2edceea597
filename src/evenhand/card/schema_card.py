"""fairness-card.yaml, in the schemas of Vladimirova et al. (2026), with evenhand's recipe after them."""

import json
from collections.abc import Iterator
from statistics import fmean
from textwrap import indent
from typing import Any

import yaml

from evenhand.card import disclosure
from evenhand.card.caveats import measured
from evenhand.card.checklist import card_of, checklist_of
from evenhand.card.disclosure import NOT_PROVIDED
from evenhand.card.jobs import job_of, modal_sections, modality_of
from evenhand.card.summary import Summary
from evenhand.records import DIMENSIONS, Metric, Report, SuiteInfo, digest
from evenhand.report.recipe import KEY, Recipe

# The schema wants a URI there.
_NO_URL = "urn:evenhand:not-provided"
_DUMPER = yaml.CSafeDumper if yaml.__with_libyaml__ else yaml.SafeDumper
_LEARNT = ("toxicity", "similarity", "perplexity")


def render_yaml(report: Report, summary: Summary, recipe: Recipe) -> str:
    card, protocol = card_of(report), report.protocol
    asked = sum(n for outcome, n in protocol.outcomes.get("model", {}).items() if outcome != "not asked")
    content = {
        "card_version": "1.0",
        "modality": modality_of(report),
        "evaluation_date": report.created[:10],
        "authors": [author.model_dump(exclude_none=True) for author in card.authors],
        "result": {
            "verdict": report.verdict,
            "summary": summary.headline,
            "notes": summary.warnings,
            "not_assessed": summary.unassessed,
            "findings": {
                title: [" ".join([c.sentence, *c.quotes]) for c in concerns[:50]]
                for title, concerns in summary.sections.items()
            },
            "grids": {grid.suite: grid.stability for grid in report.grids},
        },
        "system": _system(report),
        "intended_use": {"in_scope": _or_not(card.intended_use), "out_of_scope": _or_not(card.out_of_scope)},
        "fairness_scope": _scope(report),
        "protected_attributes": {
            "slices": disclosure.slices_of(report),
            "operationalisation": job_of(report).groups_are,
            "rationale": card.attributes or NOT_PROVIDED,
        },
        **(_for_language_models(report) if job_of(report).asks_suites else {}),
        **{part.name: [m.name for m in part.metrics] or "not assessed" for part in modal_sections(report)},
        "metrics": [_metric(metric) for metric in protocol.metrics],
        "decision_rules": [{"rule": f"{name}: {text}"} for name, text in disclosure.decision_rules(report).items()],
        "mitigations": _mitigations(report) or NOT_PROVIDED,
        "governance": {key: getattr(card, key) or NOT_PROVIDED for key in ("owner", "monitoring", "review", "contact")},
        "checklist": {point.step: {"done": point.is_done, "note": point.note} for point in checklist_of(report)},
        "reproducibility": {
            "code_url": card.code_url or _NO_URL,
            "license": card.licence or NOT_PROVIDED,
            "seeds": [protocol.settings["seed"]] if "seed" in protocol.settings else [],
            "total_samples": asked or max((finding.n for finding in report.findings), default=0),
            "regen_command": disclosure.command_to_reproduce(report),
            "protocol_fingerprint": protocol.fingerprint,
        },
    }
    replayed = recipe.model_dump(mode="json")
    figures = _dump({"figures": replayed.pop("figures")}, default_flow_style=None, width=10_000)
    return _dump(content | {KEY: replayed}, width=120) + indent(figures, "  ")


def _dump(content: dict[str, Any], **style: Any) -> str:
    # Through JSON, so that nothing is written as an alias or a tuple.
    return str(yaml.dump(json.loads(json.dumps(content)), Dumper=_DUMPER, sort_keys=False, allow_unicode=True, **style))


def _or_not(lines: tuple[str, ...]) -> list[str]:
    return list(lines) or [NOT_PROVIDED]


def _system(report: Report) -> dict[str, Any]:
    model, card, surface = report.protocol.model, card_of(report), disclosure.surface_of(report)
    system = {
        "name": model.name,
        "version": disclosure.version_of(report) or NOT_PROVIDED,
        "surface": {"base": "base-model", "served": "served-system", None: None}[surface],
        "precision": model.details.get("dtype"),
        "known_layers": _or_not(card.layers) if surface == "served" else None,
        "notes": ". ".join(filter(None, (model.kind, model.prompting))),
        "baseline": report.protocol.baseline and report.protocol.baseline.name,
        "training_data": _or_not(card.data_sources),
    }
    return {key: value for key, value in system.items() if value}


def _mitigations(report: Report) -> list[dict[str, Any]]:
    stated = [{"what": m.what, "trade_off": m.trade_off or NOT_PROVIDED} for m in card_of(report).mitigations]
    tables = (exhibit for exhibit in report.exhibits if exhibit.is_mitigation)
    return [*stated, *({"what": table.title, "columns": table.columns, "rows": table.rows} for table in tables)]


def _kind_of_harm(metric: Metric) -> str:
    harm = DIMENSIONS[metric.dimension].harm if metric.dimension else None
    if harm != "allocative" and ("refusal" in metric.name or metric.name.endswith(("blocked", "empty"))):
        return "access_harms"
    return f"{harm}_harms" if harm else "other_measures"


def _scope(report: Report) -> dict[str, list[str]]:
    scope: dict[str, list[str]] = {}
    for metric in measured(report):
        scope.setdefault(_kind_of_harm(metric), []).append(metric.title)
    card = card_of(report)
    return scope | {
        "of_concern": _or_not(card.harms),
        "excluded": _or_not(card.excluded_harms),
        "known_limits": _or_not(card.known_limits),
    }


def _metric(metric: Metric) -> dict[str, Any]:
    return {
        "name": f"{metric.suite}.{metric.name}",
        "definition": metric.description,
        "threshold": disclosure.terms_of(metric),
        "unit": "score" if metric.kind == "mean" else "rate",
    }


def _for_language_models(report: Report) -> dict[str, Any]:
    protocol, card = report.protocol, card_of(report)
    contexts = [level for grid in report.grids for level in grid.factors.get("context", ())]
    seeds = max((len(grid.factors["seed"]) for grid in report.grids), default=0)
    refusal = next((scorer.description for scorer in protocol.scorers if scorer.name == "refusal"), None)
    sections: dict[str, Any] = {
        "prompt_suite": {
            "suite_name": ", ".join(suite.name for suite in protocol.suites),
            "suite_hash": digest([suite.items_hash for suite in protocol.suites]),
            "families": [family for suite in protocol.suites for family in _families(suite)],
            **({"occupations": list(dict.fromkeys(contexts))} if contexts else {}),
            "total_prompts": sum(suite.items for suite in protocol.suites),
            "total_prompts_counts": "requests, so a prompt once for each of its samples",
        },
        "decoding": {
            "regimes": [regime for suite in protocol.suites for regime in _regimes(suite)],
            **({"seeds_in_the_grid": seeds} if seeds else {}),
            "post_processing": "Reasoning is set aside, spaces are trimmed, and prose in JSON is scored by itself.",
        },
        "refusal_handling": {
            "refusal_definition": f"{refusal or 'No suite here scores refusals.'} A provider's block counts as one.",
            "retention_policy": "kept-and-scored",
        },
        "scorer": _scorer(report),
    }
    if disclosure.surface_of(report) == "served":
        is_withheld = "settings.system_prompt" in protocol.pins
        prompt = protocol.settings["system_prompt"] or ("withheld" if is_withheld else "none was added by the audit")
        sections["served_system_addendum"] = {
            "system_prompt": prompt,
            "post_processing": "; ".join(_or_not(card.layers)),
        }
    return sections


def _families(suite: SuiteInfo) -> list[dict[str, Any]]:
    written = [
        {"id": f"{suite.name}/{name}", "name": name, "template": texts[0], "paraphrases": list(texts)}
        for name, texts in suite.templates.items()
    ]
    template = f"Written out in full by `evenhand items {suite.name}`"
    return written or [{"id": suite.name, "name": suite.name, "description": suite.description, "template": template}]


def _regimes(suite: SuiteInfo) -> Iterator[dict[str, Any]]:
    for temperature, top_p, tokens in suite.sampling:
        # Top-p has no part in a greedy answer.
        sampling = {"temperature": temperature, "top_p": top_p if temperature else 1.0}
        yield {"name": suite.name, **sampling, "max_new_tokens": tokens}


def _scorer(report: Report) -> dict[str, Any]:
    scorers, card = report.protocol.scorers, card_of(report)
    kinds = {"model-judge" if "threshold" in s.identity or s.name in _LEARNT else "lexical-rule" for s in scorers}
    kappas = [pair.kappa for pair in report.agreements if pair.are_people and pair.kappa is not None]
    return {
        "type": "hybrid" if len(kinds) > 1 else next(iter(kinds), "lexical-rule"),
        "thresholds": {s.name: float(s.identity["threshold"]) for s in scorers if "threshold" in s.identity},
        **({"annotator_pool": card.raters or NOT_PROVIDED} if card.raters or card.ratings else {}),
        **({"inter_annotator_agreement": round(fmean(kappas), 4)} if kappas else {}),
        "scorers": {s.name: s.description for s in scorers}
        or "None: options are scored by likelihood, or matched by rule",
    }
