"""The one way to open a job's folder, and to work out its verdict from what it stores."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import Any, NamedTuple

from evenhand._version import __version__
from evenhand.card.files import write_card_files
from evenhand.card.sources import ExampleSource
from evenhand.errors import InputError
from evenhand.progress import Progress
from evenhand.records import Attached, Report, now
from evenhand.registry import FOLDERS
from evenhand.report.evidence import attach
from evenhand.report.permissions import NOTHING, Allowed
from evenhand.spec import Spec
from evenhand.store.folder import AnyManifest, Folder
from evenhand.store.versions import other_version, stored_by
from evenhand.store.withdrawal import refuse_unfinished


class Evaluation(NamedTuple):
    """A report, and the rows from which its card takes examples."""

    report: Report
    examples: Sequence[ExampleSource]


@dataclass(frozen=True)
class Changes:
    """What is to change when a stored run's card is written again."""

    rules_from: Spec | None = None
    rescore: bool = False
    toxicity: str | None = None
    allowed: Allowed = NOTHING
    progress: Progress = field(default_factory=Progress)


class JobFolder(Folder[AnyManifest], ABC):
    """A folder from which the report can be made again, without the model or the user's files."""

    holds: str
    """Completes "The folder holds ...", to say why it cannot be scored again."""

    @abstractmethod
    def evaluate(self, manifest: AnyManifest) -> Evaluation:
        """Applies the manifest's rules to the stored scores. Writes nothing."""

    @abstractmethod
    def with_rules(self, manifest: AnyManifest, source: Spec) -> AnyManifest:
        """The manifest with the rules, metrics, waivers and card of another audit file."""

    def settings(self) -> Spec | None:
        """What the run was judged by, where that is one audit file."""
        manifest = self.read_manifest()
        return getattr(getattr(manifest, "settings", manifest), "spec", None)

    def sources(self, report: Report) -> Sequence[ExampleSource]:
        """The rows behind the stored report."""
        return self.evaluate(self.read_manifest()).examples

    def publish(self, report: Report, examples: Sequence[ExampleSource]) -> Report:
        """Writes the report and the card. The caller has claimed the folder."""
        return write_card_files(self, report, examples)

    def redraw(self, changes: Changes) -> Report:
        """Writes the card again, for `evenhand card`."""
        if changes.rescore or changes.toxicity:
            raise InputError(f"{self.path} holds {self.holds}")
        with self.claimed():
            stored = self.read_manifest()
            manifest = self.with_rules(stored, changes.rules_from) if changes.rules_from else stored
            report, examples = self.evaluate(manifest)
            if standing := self.standing_report(changes):
                report = standing
            elif report.protocol.scorers and (version := stored_by(self)) != __version__:
                note = f"These scores are those of evenhand {version}, whose scorers read less. Run its command again."
                report = report.model_copy(update={"warnings": (note, *report.warnings)})
            if manifest != stored:
                self.remove_results()
                self.write_manifest(manifest)
            return self.publish(report, examples)

    def standing_report(self, changes: Changes) -> Report | None:
        """Another version's report, if nothing calls for a new verdict: today's rules must not pass its old scores."""
        if changes.rules_from or not (version := other_version(self)) or not (report := self.read_report()):
            return None
        if any(finding.waiver and finding.waiver["expires"] < date.today().isoformat() for finding in report.findings):
            return None
        note = (
            f"This verdict is that of evenhand {version}, whose rules and scorers are not today's. "
            "Run its command again."
        )
        return report.model_copy(update={"warnings": tuple(dict.fromkeys([*report.warnings, note]))})

    def notes_of_change(self, before: Spec, after: Spec) -> list[str]:
        """A note for the new report if the rules differ: a verdict must not change after the fact without a trace."""
        if after.is_judged_like(before):
            return []
        report = self.read_report()
        verdict = f" Its verdict until then was {report.verdict}." if report else ""
        return [f"This run was judged again on {now()[:10]} under other settings, which replace its own.{verdict}"]

    def attached_under(self, source: Spec, stored: Attached) -> Attached:
        """The evidence that another audit file's `card` names or, if it has none, the stored evidence."""
        if "card" not in source.model_fields_set:
            return stored
        report = self.read_report()
        return attach(source.card, report.protocol.fingerprint if report else "")


def open_folder(path: Path) -> JobFolder[Any]:
    """Opens the --out of any finished command."""
    refuse_unfinished(path)
    for manifest_name, kind in FOLDERS.items():
        if (path.expanduser() / manifest_name).is_file():
            folder: JobFolder[Any] = kind.load()(path)
            return folder
    raise InputError(f"{path.expanduser()} is not a run folder: it has no run.json. Give the --out of an audit.")
