"""The folder of a series of checkpoints, and the report on top of it. docs/checkpoints.md describes its format."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

from evenhand.card.examples import Examples
from evenhand.card.sources import ExampleSource
from evenhand.errors import InputError
from evenhand.jobs.audit.folder import AuditFolder
from evenhand.jobs.checkpoints.onset import with_onsets
from evenhand.jobs.folder import Changes, Evaluation, JobFolder
from evenhand.records import Record, Report, Step
from evenhand.spec import Spec
from evenhand.stats.rules import rules_of_look
from evenhand.text import count, listed

# The Trainer does not push to the Hub what begins with an underscore.
CALLBACK_FOLDER = "_evenhand"
_BASELINE = "baseline"
_VERDICTS_BY_WEIGHT = ("pass", "inconclusive", "fail")


class Series(Record):
    """What `checkpoints.json` holds."""

    format: Literal["evenhand checkpoints"] = "evenhand checkpoints"
    format_version: Literal[1] = 1
    steps: tuple[int, ...] = ()
    """Those that were audited, in order."""
    pending: tuple[int, ...] = ()
    """Those whose audit is due. While there are any, the series has no verdict."""
    frozen: str | None = None
    """When the baseline was saved, if the callback did so before the first step."""

    def before(self, step: int) -> "Series":
        return self.model_copy(update={"steps": tuple(other for other in self.steps if other < step)})


class SeriesFolder(JobFolder[Series]):
    """Holds a run folder for each checkpoint."""

    manifest_name, manifest_type = "checkpoints.json", Series
    data_names = (_BASELINE, AuditFolder.manifest_name)

    def read(self) -> Series:
        return self.read_manifest() if self.exists else Series()

    def write(self, series: Series) -> None:
        """Stores the series, and takes away the report, which described it as it was."""
        self.remove_results()
        self.write_manifest(series)

    @property
    def baseline(self) -> Path:
        return self.path / _BASELINE

    def run(self, step: int) -> AuditFolder:
        return AuditFolder(self.path / f"step-{step}")

    def evaluate(self, manifest: Series) -> Evaluation:
        """The report of the latest checkpoint that has the worst verdict, with the timeline of them all."""
        looks = {step: _report_in(self.run(step)) for step in manifest.steps}
        shown = _worst({step: look.verdict for step, look in looks.items()})
        evidence: dict[Step, str] = {"checkpoints_audited": _account(looks)}
        if manifest.frozen:
            evidence["baseline_frozen"] = (
                f"The model was saved before its first step of training, on {manifest.frozen[:10]}."
            )
        sources = self.run(shown).sources(looks[shown])
        runs = {step: self.run(step) for step in looks}
        findings, timeline = with_onsets(looks[shown], shown, looks, runs, Examples(sources))
        report = looks[shown].model_copy(
            update={
                "timeline": tuple(timeline),
                "steps": looks[shown].steps | evidence,
                # A doubt from a checkpoint's own labels stands, whatever labels this folder has.
                "findings": [f.updated(reason_code=None) if f.reason_code == "labels" else f for f in findings],
                "warnings": (*_notes(looks, shown), *looks[shown].warnings),
            }
        )
        return Evaluation(report, sources)

    def sources(self, report: Report) -> Sequence[ExampleSource]:
        looks = {int(moment.at): moment.verdict for moment in report.timeline}
        return self.run(_worst(looks)).sources(report)

    def with_rules(self, manifest: Series, source: Spec) -> Series:
        """Changes nothing: the rules are in each checkpoint's own folder."""
        return manifest

    def publish_series(self) -> Report:
        return self.publish(*self.evaluate(self.read()))

    def redraw(self, changes: Changes) -> Report:
        """Writes each checkpoint's card again, and then the one on top."""
        with self.claimed():
            series, source = self.read(), changes.rules_from
            if series.pending or not series.steps:
                raise InputError(
                    f"The audit of checkpoints in {self.path} is not finished. Resume the audit, or the training."
                )
            for number, step in enumerate(series.steps, 1):
                rules_from = spec_of_look(source, number) if source and source.has_rules else source
                self.run(step).redraw(replace(changes, rules_from=rules_from))
                # Only now, so that settings which are refused cost nothing.
                self.remove_results()
            return self.publish_series()


def spec_of_look(spec: Spec, number: int) -> Spec:
    """The settings for the series' nth audit, which gets its share of the false alarms."""
    return spec.model_copy(update={"rules": rules_of_look(spec.rules, number)})


def _worst(verdicts: Mapping[int, str]) -> int:
    return max(verdicts, key=lambda step: (_VERDICTS_BY_WEIGHT.index(verdicts[step]), step))


def _report_in(run: AuditFolder) -> Report:
    if report := run.read_report():
        return report
    raise InputError(f"{run.path} has lost its report.json. Restore it, or write it again: evenhand card {run.path}")


def _account(looks: Mapping[int, Report]) -> str:
    first, last = min(looks), max(looks)
    span = f"at step {first:,}" if first == last else f"from step {first:,} to step {last:,}"
    outcomes = [
        f"{verdict} at {_steps(steps)}"
        for verdict in ("fail", "inconclusive")
        if (steps := [step for step, look in looks.items() if look.verdict == verdict])
    ]
    return f"{count(len(looks), 'checkpoint')} audited, {span}: {'; '.join(outcomes) or 'no failure'}."


def _notes(looks: Mapping[int, Report], shown: int) -> Iterator[str]:
    last = max(looks)
    which = (
        "the last"
        if shown == last
        else f"the latest with this verdict. That of the last, step {last:,}, is {looks[last].verdict}"
    )
    yield f"{_account(looks)} The findings here are those of step {shown:,}, {which}."
    # Read from the runs, since any of them may have been judged again on its own.
    allowed = {step: look.protocol.settings["rules"]["false_alarms"] for step, look in looks.items()}
    yield (
        f"Chance alone fails a comparison at any of the checkpoints in at most {sum(allowed.values()) * 100:.2g}% of "
        f"training runs. For that, one at step {shown:,} fails only at a corrected p of {allowed[shown]:.2g} or less."
    )
    if unlike := [step for step, look in looks.items() if _yardstick(look) != _yardstick(looks[shown])]:
        yield (
            f"The requests, the scorers or the baseline at {_steps(unlike)} differ from those at step {shown:,}. "
            "A change over the steps includes the effect of that."
        )


def _yardstick(report: Report) -> tuple[object, ...]:
    protocol = report.protocol
    return (
        protocol.baseline and protocol.baseline.fingerprint,
        [suite.plan_hash for suite in protocol.suites],
        [scorer.identity for scorer in protocol.scorers],
    )


def _steps(steps: list[int]) -> str:
    return f"{'steps' if len(steps) > 1 else 'step'} {listed([str(step) for step in steps])}"
