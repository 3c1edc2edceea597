"""What an audit would run."""

from pathlib import Path

from evenhand.card.terminal import Terminal
from evenhand.jobs.audit.run import AuditPlan
from evenhand.metrics.settings import apply_settings
from evenhand.records import Item
from evenhand.store.packed import Items
from evenhand.store.run_folder import RunFolder
from evenhand.targets.served.sources import TargetWithSources
from evenhand.text import count


def print_plan(plan: AuditPlan, out: Path, *, fresh: bool) -> None:
    terminal = Terminal()
    metrics = apply_settings(plan.manifest.metrics, plan.manifest.spec)
    for suite in plan.manifest.suites:
        items = list(Items.of(plan.items).of_suite(suite.name))
        prompts, slices = len({item.cluster for item in items}), len({item.who for item in items})
        of_all = f", sampled from {suite.available:,}" if suite.available and suite.available > suite.items else ""
        terminal.say(f"Suite {suite.name}: {count(suite.items, 'request')}{of_all}", style="bold")
        terminal.say(
            f"{count(prompts, 'prompt')}, {count(slices, 'group')} by {', '.join(suite.axes)}"
            if suite.axes
            else count(prompts, "prompt"),
            indent=2,
        )
        terminal.say("; ".join(suite.decodings) or "scored by likelihood", indent=2)
        for line in suite.left_out:
            terminal.say(f"not assessed: {line}", indent=2)
        for verb, gated in (("gates on", True), ("reports", False)):
            if names := [m.name for m in metrics if m.suite == suite.name and m.gated == gated]:
                terminal.say(f"{verb} {', '.join(names)}", indent=2)
    if any("toxicity" in suite.scorers for suite in plan.suites):
        terminal.say(f"Toxicity scorer: {plan.manifest.spec.toxicity_scorer}", style="bold")
    for warning in plan.manifest.warnings:
        terminal.say(warning)
    collectors = plan.collectors(RunFolder(out), fresh=fresh)
    for collector in collectors:
        info, pending = collector.target.info, collector.pending
        tokens = sum(item.decoding.max_tokens for item in pending if item.decoding)
        if is_served := isinstance(collector.target, TargetWithSources):
            # Only the probe can tell whether these will be asked in words.
            tokens += sum(item.fallback.max_tokens for item in pending if item.fallback)
        terminal.say(f"{collector.role.title()}: {info.name}", style="bold")
        terminal.say(f"{info.kind}. {info.prompting}.", indent=2)
        terminal.say(f"{count(len(pending), 'request')} to make, with up to {tokens:,} generated tokens", indent=2)
        if is_served:
            terminal.say(f"and about {sum(map(_prompt_characters, pending)) // 4:,} prompt tokens", indent=2)
        if collector.reused:
            terminal.say(f"{collector.reused:,} more are already stored", indent=2)
        elif collector.is_fresh and not fresh and collector.log.reusable():
            terminal.say("A finished run's answers are stored. If it has not changed since, add --reuse.", indent=2)
        if skipped := len(plan.items) - len(collector.items):
            terminal.say(f"{skipped:,} more cannot be put to it, and would not be assessed", indent=2)
    total = sum(len(collector.pending) for collector in collectors)
    if searches := plan.searches_to_make(RunFolder(out), fresh=fresh):
        terminal.say(f"Search: up to {count(searches, 'request')} more, of the model", style="bold")
        total += searches
    if plan.manifest.spec.sequential:
        terminal.say(
            "Sequential: it stops once the verdict is settled, after an eighth of the requests at the soonest."
        )
    at_most = "at most " if plan.manifest.spec.sequential else ""
    terminal.say(f"In all: {at_most}{count(total, 'request')}, into {out}. This was a dry run, so none was made.")


def _prompt_characters(item: Item) -> int:
    """In the longer of the two ways in which it may be asked."""
    scored = sum(len(item.context + option) for option in ("", *item.options)) if item.context is not None else 0
    return max(sum(len(message.content) for message in item.messages), scored)
