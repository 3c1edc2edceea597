"""The audit that proves a fix, on prompts that neither its training nor its choice saw."""

from collections.abc import Sequence
from dataclasses import replace

from evenhand.jobs.audit.budget import Share
from evenhand.jobs.audit.run import AuditPlan, describe_suite
from evenhand.jobs.mitigate.aims import Aim
from evenhand.jobs.mitigate.holdout import unseen
from evenhand.jobs.mitigate.planning import Job
from evenhand.records import STAGE, SUSPECTED, Exhibit, Finding, Item, Metric, Stage
from evenhand.suites import Drawn, metrics_of
from evenhand.text import count


def as_proof(plan: AuditPlan, job: Job, table: Exhibit, objections: Sequence[tuple[Metric, Finding]]) -> AuditPlan:
    """Takes what was trained on out of the audit, and adds the aim's held-out prompts, whichever suites it has."""
    manifest, spec, held_out = plan.manifest, plan.manifest.spec, job.panels[0]
    plan = replace(plan, screened={name: _unseen_share(share, job) for name, share in plan.screened.items()})
    drawn, lost, screens = {}, {}, plan.screens()
    for suite, info in zip(plan.suites, manifest.suites, strict=True):
        items = list(plan.opening.of_suite(suite.name))
        screen = screens[suite.name].info if suite.name in screens else None
        drawn[suite.name] = Drawn(
            suite, unseen(items, job.trained_on, spec), info.available or len(items), screen=screen
        )
        lost[suite.name] = len(items) - len(drawn[suite.name].items)
    aimed = drawn.get(held_out.suite.name, held_out)
    # A screen's sample of everyone may have a few of the proof's requests, and they count towards it there.
    sampled = {item.id for item in aimed.items if aimed.screen}
    proof = [
        _as_a_suspect(item, job.aim) if aimed.screen else item for item in held_out.items if item.id not in sampled
    ]
    by_id = {item.id: item for item in (*aimed.items, *proof)}
    drawn[aimed.suite.name] = aimed._replace(items=list(by_id.values()))
    notices = [aimed.suite.notice] if aimed.suite.notice else []
    notices += [f"The {name} suite is left out: all of it was trained on." for name, d in drawn.items() if not d.items]

    kept = [panel for panel in drawn.values() if panel.items]
    for suite, items, *_ in kept:
        suite.fit_to(items, spec)
        if lost.get(suite.name):
            suite.left_out.append(f"{count(lost[suite.name], 'request')} on prompts that were set aside for training")
    suites, items = [panel.suite for panel in kept], [item for panel in kept for item in panel.items]
    changes = {
        "suites": tuple(map(describe_suite, kept)),
        "metrics": metrics_of(suites),
        "asked": {role: len(target.answerable(items)) for role, target in plan.targets.items()},
        "warnings": tuple(dict.fromkeys([*job.warnings, *manifest.warnings, *notices])),
        "exhibits": (*manifest.exhibits, table),
        "objections": tuple(objections),
        "made_by": "mitigate",
    }
    # A follow-up draws on all of its suite's prompts, and cannot be kept from those that were trained on.
    follow_ups = {name: follow_up for name, follow_up in plan.follow_ups.items() if not lost[name]}
    manifest = manifest.model_copy(update=changes)
    fixed = [item for item in items if item.suite not in screens] + (proof if aimed.screen else [])
    return replace(plan, manifest=manifest, suites=suites, items=fixed, follow_ups=follow_ups)


def _unseen_share(share: Share, job: Job) -> Share:
    """Keeps a screen from the prompts that were trained on, and from the requests of the aim's own proof."""
    pool, taken = share.pool, {(item.cluster, *item.groups.items()) for item in job.panels[0].items}
    one_each = pool.items((int(groups.argmax()), prompt) for prompt, groups in enumerate(pool.has.T) if groups.any())
    free = {item.cluster for item in unseen(one_each, job.trained_on, job.spec)}
    is_free = [[name in free and (name, *g.tags.items()) not in taken for name in pool.clusters] for g in pool.groups]
    return share._replace(pool=replace(pool, has=pool.has & is_free))


def _as_a_suspect(item: Item, aim: Aim) -> Item:
    """The aim's group is a suspect whatever the screen shows. So are its peers, whose requests the screen has lost."""
    stage = Stage.CONFIRMING if aim.slice else Stage.EVERYONE
    suspected = {SUSPECTED: " ".join(aim.metrics)} if aim.slice else {}
    return item.model_copy(update={"tags": item.tags | {STAGE: stage.value} | suspected})
