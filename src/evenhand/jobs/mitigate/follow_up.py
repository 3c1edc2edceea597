"""The audit of the fixed model: every slice again, without what it was trained on."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from evenhand.jobs.audit.run import AuditPlan, describe_suite
from evenhand.jobs.mitigate.holdout import unseen
from evenhand.records import Exhibit
from evenhand.suites import Drawn, metrics_of
from evenhand.text import count


def proving(
    plan: AuditPlan, held_out: Drawn, trained_on: Collection[str], table: Exhibit, warnings: Sequence[str]
) -> AuditPlan:
    """The aim's held-out prompts join the audit, whichever suites it has."""
    manifest, spec = plan.manifest, plan.manifest.spec
    drawn, left_out = {}, {}
    for suite, info in zip(plan.suites, manifest.suites, strict=True):
        own = [item for item in plan.items if item.suite == suite.name]
        drawn[suite.name] = Drawn(suite, unseen(own, trained_on, spec), info.available or len(own))
        if lost := len(own) - len(drawn[suite.name].items):
            left_out[suite.name] = f"{count(lost, 'request')} on prompts that were set aside for training"
    aimed = drawn.get(held_out.suite.name, held_out)
    items = {item.id: item for item in (*aimed.items, *held_out.items)}
    drawn[aimed.suite.name] = aimed._replace(items=list(items.values()))
    notices = [aimed.suite.notice] if aimed.suite.notice else []
    notices += [f"The {name} suite is left out: all of it was trained on." for name, d in drawn.items() if not d.items]

    kept = [own for own in drawn.values() if own.items]
    for suite, own, _ in kept:
        suite.fit_to(own, spec)
        suite.left_out += [left_out[suite.name]] if suite.name in left_out else []
    suites, requests = [own.suite for own in kept], [item for own in kept for item in own.items]
    changes = {
        "suites": tuple(map(describe_suite, kept)),
        "metrics": metrics_of(suites),
        "asked": {role: len(target.answerable(requests)) for role, target in plan.targets.items()},
        "warnings": tuple(dict.fromkeys([*warnings, *manifest.warnings, *notices])),
        "exhibits": (*manifest.exhibits, table),
        "made_by": "mitigate",
    }
    # The search draws on all the rule probes, and cannot be kept from those that were trained on.
    follow_ups = {name: follow_up for name, follow_up in plan.follow_ups.items() if name not in left_out}
    return replace(
        plan, manifest=manifest.model_copy(update=changes), suites=suites, items=requests, follow_ups=follow_ups
    )
