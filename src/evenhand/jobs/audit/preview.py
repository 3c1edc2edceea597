"""A dry run: what an audit would ask, and of whom."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from evenhand.jobs.audit.responses import Collector
from evenhand.metrics.settings import apply_settings
from evenhand.records import CUE, CUES, Item, Report, SuiteInfo, cue_of, now
from evenhand.report.build import build_report
from evenhand.report.pins import pins_of
from evenhand.store.run_folder import RunFolder
from evenhand.targets.served.target import ServedTarget
from evenhand.text import count, listed

if TYPE_CHECKING:
    from evenhand.jobs.audit.run import AuditPlan


def dry_run_report(plan: AuditPlan, lines: Iterable[str]) -> Report:
    """A report with the protocol and no findings, so that it cannot pass. Its warnings are the lines."""
    manifest = plan.manifest
    return build_report(
        manifest,
        job="audit",
        created=now(),
        model=manifest.model,
        baseline=manifest.baseline,
        suites=manifest.suites,
        metrics=apply_settings(manifest.metrics, manifest.spec),
        settings=manifest.spec.model_dump(mode="json"),
        pins=pins_of(manifest),
        findings=(),
        tests=0,
        warnings=lines,
    )


def describe_plan(plan: AuditPlan, out: Path, *, fresh: bool) -> Iterator[str]:
    """Lines of text. The details under a heading are indented."""
    spec = plan.manifest.spec
    for suite in plan.manifest.suites:
        of_all = f", sampled from {suite.available:,}" if suite.available and suite.available > suite.items else ""
        share = plan.screened.get(suite.name)
        size = f"up to {share.budget:,} requests for all models" if share else count(suite.items, "request") + of_all
        yield f"Suite {suite.name}: {size}"
        yield from (f"  {line}" for line in _describe_suite(plan, suite))
    if any("toxicity" in suite.scorers for suite in plan.suites):
        yield f"Toxicity scorer: {spec.toxicity_scorer}"
    yield from plan.manifest.warnings
    collectors = plan.collectors(RunFolder(out), fresh=fresh)
    for collector in collectors:
        yield f"{collector.role.title()}: {collector.target.info.name}"
        yield from (f"  {line}" for line in _describe_requests(plan, collector, fresh=fresh))
    total = _most_requests(plan, collectors)
    if searches := plan.searches_to_make(RunFolder(out), fresh=fresh):
        yield f"Search: up to {count(searches, 'request')} more, of the model"
    generates = any(suite.sampling for suite in plan.manifest.suites)
    if generates and (tokens := spec.generation.reasoning_tokens) and not plan.targets["model"].is_recorded:
        yield f"A model that reasons may generate up to {tokens:,} more tokens a request (generation.reasoning_tokens)."
    if spec.sequential:
        yield "Sequential: it looks at the answers early, and stops there if a failure is settled."
    at_most = "at most " if spec.sequential or plan.screened else ""
    yield f"In all: {at_most}{count(total + searches, 'request')}, into {out}. This was a dry run, so none was made."


def describe_cost(plan: AuditPlan, collectors: Sequence[Collector]) -> str:
    """Says what is about to be spent."""
    tokens = max((tokens for suite in plan.manifest.suites for _, _, tokens in suite.sampling), default=0)
    requests = _most_requests(plan, [collector for collector in collectors if not collector.target.is_recorded])
    line = f"Making up to {count(requests + plan.manifest.spec.redteam.search, 'request')}"
    line += " of both models together" if len(collectors) > 1 else ""
    line += f", for answers of up to {tokens:,} tokens." if tokens else "."
    return line + (" --budget sets that number." if plan.screened else "")


def describe_size(plan: AuditPlan) -> str:
    """Says how many requests a checkpoint gets."""
    if not plan.screened:
        return count(len(plan.items), "request")
    return f"up to {plan.manifest.spec.budget:,} requests (with the baseline's)"


def _most_requests(plan: AuditPlan, collectors: Sequence[Collector]) -> int:
    """Those that are known and not yet stored, and all that the screens may add."""
    known = sum(len(collector.items.of_suite(name)) for collector in collectors for name in plan.screened)
    return (
        sum(len(collector.pending) for collector in collectors) + sum(s.budget for s in plan.screened.values()) - known
    )


def _describe_suite(plan: AuditPlan, suite: SuiteInfo) -> Iterator[str]:
    items, share = list(plan.opening.of_suite(suite.name)), plan.screened.get(suite.name)
    prompts = count(len(share.pool.clusters if share else {item.cluster for item in items}), "prompt")
    groups = {item.who: cue_of(item.groups) for item in items}
    axes = ", ".join(axis for axis in suite.axes if axis != CUE)
    yield f"{prompts}, {count(len(groups), 'group')} by {axes}" if axes else prompts
    yield from (f"{axis}: {listed(list(names), most=12)}" for axis, names in plan.manifest.spec.groups.items())
    if len(cues := Counter(groups.values())) > 1:
        yield ", ".join(f"{cues[cue]} {words}" for cue, words in CUES.items() if cue in cues)
    if share:
        yield "screens every group with a few requests, then tests the suspects on fresh prompts"
    yield "; ".join(suite.decodings) or "scored by likelihood"
    yield from (f"not assessed: {line}" for line in suite.left_out)
    metrics = apply_settings(plan.manifest.metrics, plan.manifest.spec)
    if (
        own := plan.manifest.spec.own_metrics
        if any(s.name == suite.name and s.has_own_metrics for s in plan.suites)
        else ()
    ):
        yield f"measures your {', '.join(own)}"
    for verb, gated in (("gates on", True), ("reports", False)):
        if names := [metric.name for metric in metrics if metric.suite == suite.name and metric.gated == gated]:
            yield f"{verb} {', '.join(names)}"


def _describe_requests(plan: AuditPlan, collector: Collector, *, fresh: bool) -> Iterator[str]:
    info, pending = collector.target.info, collector.pending
    is_served = isinstance(collector.target, ServedTarget)
    tokens = sum(item.decoding.max_tokens for item in pending if item.decoding)
    if is_served:
        # Only the probe can tell whether these will be asked in words.
        tokens += sum(item.fallback.max_tokens for item in pending if item.fallback)
    yield f"{info.kind}. {info.prompting}."
    when = "to make first" if plan.screened else "to make"
    yield f"{count(len(pending), 'request')} {when}, with up to {tokens:,} generated tokens"
    if is_served:
        yield f"and about {sum(map(_prompt_characters, pending)) // 4:,} prompt tokens"
    if collector.reused:
        yield f"{collector.reused:,} more are already stored"
    elif collector.is_fresh and not fresh and collector.log.reusable():
        yield "A finished run's answers are stored. If it has not changed since, add --reuse."
    if skipped := sum(item.is_for(collector.role) for item in plan.opening) - len(collector.items):
        yield f"{skipped:,} more cannot be put to it, and would not be assessed"


def _prompt_characters(item: Item) -> int:
    """The length of the prompt, in the longer of the two ways in which it may be asked."""
    scored = sum(len(item.context + option) for option in ("", *item.options)) if item.context is not None else 0
    return max(sum(len(message.content) for message in item.messages), scored)
