"""A stored audit, scored or judged again. It loads no model."""

from collections.abc import Sequence

import polars as pl

from evenhand._version import __version__
from evenhand.card.sources import ExampleSource
from evenhand.errors import InputError
from evenhand.jobs.audit.behaviours import BehaviourSearch
from evenhand.jobs.audit.report import evaluate_scores, examples_of, publish
from evenhand.jobs.audit.run import check_metric_settings
from evenhand.jobs.audit.scores import describe_scorers, load_scorers, score_responses
from evenhand.jobs.folder import Changes, Evaluation, JobFolder
from evenhand.metrics.own import SCORE, WHY, OwnScores
from evenhand.progress import Progress
from evenhand.records import Report, Response, Role, digest
from evenhand.report.evidence import attach
from evenhand.report.pins import pins_of
from evenhand.scorers.own import OWN
from evenhand.spec import Spec
from evenhand.store.packed import ByKey
from evenhand.store.run_folder import RunFolder, RunManifest
from evenhand.store.versions import other_version, read_again, versions_in_use
from evenhand.suites import load_suite, metrics_of, with_extra_rows
from evenhand.text import listed


class LostResponses(InputError):
    """The folder no longer holds a response to each request."""


class AuditFolder(RunFolder, JobFolder[RunManifest]):
    def evaluate(self, manifest: RunManifest) -> Evaluation:
        return evaluate_scores(manifest, self.read_scores())

    def sources(self, report: Report) -> Sequence[ExampleSource]:
        return examples_of(report, self.read_finished_manifest(), self.read_scores())

    def with_rules(self, manifest: RunManifest, source: Spec) -> RunManifest:
        check_metric_settings(source, manifest.spec)
        manifest = manifest.model_copy(update={"spec": manifest.spec.judged_like(source)})
        if "card" not in source.model_fields_set:
            return manifest
        attached = attach(source.card, digest(pins_of(manifest)), self.read_items(), manifest.metrics)
        return manifest.model_copy(update={"attached": attached})

    def redraw(self, changes: Changes) -> Report:
        """Draws the stored report again or, given other rules or told to score again, makes a new one."""
        self.read_finished_manifest()
        with self.claimed():
            stored, rules_from = self.read_finished_manifest(), changes.rules_from
            is_scored = self.has_scores and not (changes.rescore or changes.toxicity)
            if is_scored and (report := self._report_that_stands(stored, changes)):
                return self.publish(report, self.sources(report))
            if not is_scored or other_version(self):
                manifest = _with_scorers(self.in_this_version(stored), changes)
                manifest, table = self.score_again(manifest, changes.progress, rules_from)
            else:
                _refuse_other_scoring(stored.spec, rules_from)
                manifest, table = stored, self.read_scores()
            manifest = self.with_rules(manifest, rules_from) if rules_from else manifest
            notes = dict.fromkeys([*manifest.warnings, *self.notes_of_change(stored.spec, manifest.spec)])
            return publish(self, manifest.model_copy(update={"warnings": tuple(notes)}), table)

    def _report_that_stands(self, manifest: RunManifest, changes: Changes) -> Report | None:
        if other_version(self):
            return self.standing_report(changes)
        # A waiver may have expired since.
        return None if changes.rules_from or manifest.spec.waivers else self.read_report()

    def in_this_version(self, manifest: RunManifest) -> RunManifest:
        """The manifest under which today's scorers and rules take up the run's responses."""
        if not (version := other_version(self)):
            return manifest
        note = f"These responses were collected by evenhand {version}, and scored again by {__version__}."
        if report := self.read_report():
            note += f" Their verdict until then was {report.verdict}."
        changes = {"versions": versions_in_use(), "collected_by": version, "warnings": (*manifest.warnings, note)}
        return manifest.model_copy(update=changes)

    def read_responses(self, manifest: RunManifest, role: Role) -> ByKey[Response]:
        """One side's stored responses, as today's reader reads them."""
        responses = self.responses(role, manifest.targets[role]).read()
        if manifest.collected_by:
            responses.update((response.key, response) for response in read_again(responses))
        return responses

    def score_again(
        self, manifest: RunManifest, progress: Progress, named: Spec | None = None
    ) -> tuple[RunManifest, pl.DataFrame]:
        """Scores the stored responses with the manifest's scorers. Writes nothing.

        Of the user's own metrics, only those that are `named` now are run. The others keep their stored scores.
        """
        own = OwnScores(manifest.spec.model_copy(update={"own_metrics": (named or Spec()).own_metrics}))
        kept = [name for name in manifest.spec.own_metrics if name not in (named or Spec()).own_metrics]
        suites = [load_suite(suite.name) for suite in manifest.suites]
        items, described = self.read_items(), list(manifest.suites)
        for place, suite in enumerate(suites):
            suite.fit_to([item for item in items if item.suite == suite.name], manifest.spec)
            if suite.left_out_depends_on_scorer:
                described[place] = described[place].model_copy(update={"left_out": tuple(suite.left_out)})
        # This may be another machine than the audit's.
        spec = manifest.spec.model_copy(update={"device": "auto"})
        scorers, search = load_scorers(suites, spec), BehaviourSearch(suites, spec)
        responses = {role: self.read_responses(manifest, role) for role in manifest.targets}
        asked = self.only_asked(items)
        for role, stored in responses.items():
            missing = manifest.asked[role] - sum(item.key in stored and item.is_for(role) for item in asked)
            if missing > 0:
                raise LostResponses(f"{self.path} has lost {missing:,} of the {role}'s responses. Run its audit again.")
        begun = [suite for suite in suites if any(item.suite == suite.name for item in asked)]
        table = self._with_stored(score_responses(begun, scorers, spec, asked, responses, progress, own=own), kept)
        table = with_extra_rows(search.with_columns(table, manifest.suites, progress), manifest)
        scoring = {
            "scorers": describe_scorers(scorers, table)
            + search.scorers
            + tuple(s for s in manifest.scorers if s.name.removeprefix(OWN) in kept and s.name.startswith(OWN))
            + own.scorers,
            "metrics": metrics_of(suites),
            "suites": tuple(described),
            "unasked": len(items) - len(asked) or manifest.unasked,
        }
        return manifest.model_copy(update=scoring), table

    def _with_stored(self, table: pl.DataFrame, names: Sequence[str]) -> pl.DataFrame:
        if not names:
            return table
        columns, keys = [prefix + name for name in names for prefix in (SCORE, WHY)], ["role", "suite", "id"]
        if not (self.has_scores and set(columns) <= set((stored := self.read_scores()).columns)):
            raise InputError(f"{self.path} has lost the scores of {listed(names)}. Define them in a --config file.")
        stored = stored.filter(pl.col("role").is_in(["model", "baseline"])).select(*keys, *columns)
        return table.join(stored, on=keys, how="left", maintain_order="left")


def _with_scorers(manifest: RunManifest, changes: Changes) -> RunManifest:
    source = changes.rules_from
    spec = manifest.spec.scored_like(source or Spec(), changes.toxicity)
    spec = spec.model_copy(update={"own_metrics": spec.own_metrics | (source or Spec()).own_metrics})
    name, is_named_now = spec.toxicity_scorer, changes.toxicity or (source and source.toxicity.scorer)
    try:
        is_named = {name: is_named_now, spec.behaviours.judge: source and source.behaviours.judge}
        changes.allowed.check(model for model in spec.scoring_models if not is_named.get(model))
    except InputError as error:
        raise InputError(f"{error} For the run's own scorer, you can also name it again with --toxicity.") from None
    if name.lower().startswith("column:") and name != manifest.spec.toxicity_scorer:
        raise InputError(
            f"This run does not hold the scores of {name}. Audit the recording again with that --toxicity."
        )
    return manifest.model_copy(update={"spec": spec})


def _refuse_other_scoring(stored: Spec, source: Spec | None) -> None:
    wanted = stored.scored_like(source or Spec())
    if wanted.toxicity != stored.toxicity:
        raise InputError("The audit file changes how toxicity is scored. Add --rescore; that calls no model.")
    if wanted.behaviours != stored.behaviours:
        raise InputError("The audit file changes `behaviours`. Add --rescore; that calls no model but a judge.")
    if wanted.redteam != stored.redteam:
        raise InputError("The audit file changes redteam.scorer_sees. Add --rescore; that calls no model.")
