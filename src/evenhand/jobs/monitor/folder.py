"""The folder that `evenhand monitor` keeps."""

from collections.abc import Sequence

from evenhand.card.sources import ExampleSource
from evenhand.errors import InputError
from evenhand.files import replace_file
from evenhand.jobs.folder import Evaluation, JobFolder
from evenhand.jobs.monitor.prometheus import exposition
from evenhand.jobs.monitor.report import evaluate
from evenhand.jobs.monitor.state import State, open_state
from evenhand.jobs.monitor.state_models import MonitorManifest
from evenhand.records import Report
from evenhand.spec import Spec

STATE, ALERTS, METRICS = "monitor.sqlite", "alerts.jsonl", "metrics.prom"


class MonitorFolder(JobFolder[MonitorManifest]):
    manifest_name, manifest_type = "monitor.json", MonitorManifest
    data_names = (STATE, ALERTS, METRICS)
    holds = "a log's sums, and not its records. Run `evenhand monitor` with --fresh."

    def evaluate(self, manifest: MonitorManifest) -> Evaluation:
        with open_state(self.path / STATE, manifest) as state:
            return evaluate(state)

    def with_rules(self, manifest: MonitorManifest, source: Spec) -> MonitorManifest:
        """Takes over only the waivers and the card's fields, since the records are gone. The state notes a change."""
        given = source.model_fields_set
        if any(getattr(source, name) != getattr(manifest.spec, name) for name in given & {"rules", "metrics"}):
            raise InputError(
                "A monitor cannot judge past records by other rules. Give the audit file to `evenhand monitor`: "
                "with this folder its rules apply from now on, and with --fresh to the whole log."
            )
        spec = manifest.spec.model_copy(update={name: getattr(source, name) for name in given & {"waivers", "card"}})
        attached = self.attached_under(source, manifest.attached)
        with open_state(self.path / STATE, manifest, "write") as state, state.transaction():
            state.summary.notes += self.notes_of_change(manifest.spec, spec)
        return manifest.model_copy(update={"spec": spec, "attached": attached})

    def publish(self, report: Report, examples: Sequence[ExampleSource]) -> Report:
        with open_state(self.path / STATE, self.read_manifest()) as state:
            return self.publish_state(state, Evaluation(report, examples))

    def publish_state(self, state: State, evaluation: Evaluation | None = None) -> Report:
        """Writes metrics.prom, the report and the card, from a state that is open."""
        report, examples = evaluation or evaluate(state)
        replace_file(self.path / METRICS, exposition(report, state))
        return super().publish(report, examples)
