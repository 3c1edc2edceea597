"""A run as the viewer holds it, and the labels and decisions that the viewer writes."""

import re
from collections.abc import Mapping
from datetime import date
from functools import cached_property
from pathlib import Path
from textwrap import indent

import yaml

from evenhand.card.behaviours import lines_to_accept
from evenhand.card.corrections import Population, population_of, scorers_in, shows_missed_harm, with_labels
from evenhand.card.examples import Examples
from evenhand.card.next_steps import lines_to_waive
from evenhand.card.plots import lead_among
from evenhand.card.results import load
from evenhand.card.sections import Concern
from evenhand.card.summary import summarise
from evenhand.errors import InputError
from evenhand.files import read_text, replace_file
from evenhand.jobs.folder import Changes, open_folder
from evenhand.records import by_slice, digest, now
from evenhand.spec import DECIDED, DECISIONS, Spec, read_decisions, with_decisions
from evenhand.spec.fields import validate
from evenhand.store.folder import REPORT
from evenhand.store.labels import Label, Labels, Sample, read_labels, write_labels

_MAX_NAME = 80
_HEADING = "# Decisions recorded by `evenhand view`. Every new run that is started in this folder reads them.\n"


class Run:
    """A finished run, as it stood when it was opened."""

    def __init__(self, path: Path) -> None:
        self.folder = open_folder(path)
        self._stamp = self._stamp_now()
        self.report = load(self.folder.path)
        self.summary = summarise(self.report)
        self.examples = Examples(self.folder.sources(self.report))
        self._labels_in_card = Labels()

    def _stamp_now(self) -> int | None:
        report = self.folder.path / REPORT
        return report.stat().st_mtime_ns if report.exists() else None

    @property
    def is_stale(self) -> bool:
        return self._stamp != self._stamp_now()

    def key_of(self, concern: Concern) -> str:
        """Names a finding with its figures, so that a form from an older page decides nothing."""
        return digest(concern.lead.model_dump(mode="json"))

    @cached_property
    def populations(self) -> dict[str, Population]:
        """The rates that can be labelled: the findings' first, and then everyone's."""
        told = [concern.lead for concerns in self.summary.sections.values() for concern in concerns[:20]]
        overall = (by_slice(f for f in self.report.findings_of(m) if not f.slice) for m in self.report.protocol.metrics)
        leads = [*told, *(lead_among(same) for slices in overall for same in slices.values())]
        found = {digest([f.suite, f.metric, f.slice, f.is_lost]): f for f in leads if not f.discovered}
        populations = {key: population_of(f, self.report.metric_of(f), self.examples) for key, f in found.items()}
        return {key: population for key, population in populations.items() if population}

    def population(self, key: str, who: str) -> Population | None:
        """Finds a rate by its key or, given a group, the same measure's rate for that group."""
        if not (population := self.populations.get(key)) or not who:
            return population
        same = [f for f in self.report.findings_of(population.metric) if f.who == who and not f.discovered]
        return population_of(lead_among(same), population.metric, self.examples) if same else None

    def sample_of(self, population: Population) -> Sample:
        return read_labels(self.folder).like(population.empty_sample)

    def labels_on(self, population: Population) -> tuple[Label, ...]:
        """Returns a rate's labels. To match a sample reads all its answers, so that is left out where none could."""
        place = (population.finding.metric, population.finding.slice)
        is_begun = any((sample.metric, sample.slice) == place for sample in read_labels(self.folder).samples)
        return self.sample_of(population).labels if is_begun else ()

    def next_to_label(self, population: Population, rater: str) -> int | None:
        done = {label.row for label in self.sample_of(population).labels if label.rater == rater}
        return next((row for row in population.order if row not in done), None)

    def label(self, population: Population, rater: str, row: int, choice: str) -> None:
        """Records a label on the answer whose turn it is, since any other would not be drawn at random."""
        if not rater or len(rater) > _MAX_NAME:
            raise InputError(f"Give your name, in at most {_MAX_NAME} characters. The card says who labelled.")
        with self.folder.claimed():
            labels = list(self.sample_of(population).labels)
            if choice == "undo" and (own := [label for label in labels if label.rater == rater]):
                labels.remove(own[-1])
            elif choice in ("yes", "no", "unsure") and row == self.next_to_label(population, rater):
                shows_it = None if choice == "unsure" else choice == "yes"
                name = population.source.said[0].row(row, named=True).get("id")
                labels.append(Label(row=row, id=name, rater=rater, shows_it=shows_it, at=now()))
            sample = population.empty_sample.model_copy(update={"labels": tuple(labels)})
            if (rate := population.corrected(sample)) and shows_missed_harm(population, rate):
                sample = sample.model_copy(update={"refutes": scorers_in(self.report)})
            write_labels(self.folder, read_labels(self.folder).having(sample))

    def update_card(self) -> None:
        """Writes the card again if there are labels that it does not hold."""
        if self.is_stale or (labels := read_labels(self.folder)) == self._labels_in_card:
            return
        if with_labels(self.report, self.examples.sources, labels) != self.report:
            with self.folder.claimed():
                self.report = self.folder.publish(self.report, self.examples.sources)
            self.summary, self._stamp = summarise(self.report), self._stamp_now()
        self._labels_in_card = labels

    def decide(self, concern: Concern, given: Mapping[str, str]) -> None:
        """Records a waiver or an acceptance for the next audit, and judges this run by it."""
        is_failure = concern.lead.status == "fail"
        lines = lines_to_waive([concern], date.today()) if is_failure else lines_to_accept([concern.lead])
        entries = yaml.safe_load("\n".join(lines)) or {}
        for entry in (entry for some in entries.values() for entry in some):
            entry |= {key: given.get(key, "") for key in ("owner", "reason", "remedy", "expires") if key in entry}
        for waiver in entries.get("waivers", ()):
            waiver["may_match_nothing"] = True
        decided = validate(Spec, entries, "")
        if not entries or any(waiver.expires < date.today() for waiver in decided.waivers):
            raise InputError("That date has passed." if entries else "This finding can be settled only by another run.")
        recorded = _with_entries(decided)
        # Last, so that nothing is in force if this run cannot be judged by it.
        if settings := self.folder.settings():
            self.folder.redraw(Changes(rules_from=with_decisions(settings.only_rules, decided)))
        replace_file(DECISIONS, recorded)


def _with_entries(decided: Spec) -> str:
    """Returns the file of decisions with these added. Every line of it stays as it is."""
    before = read_decisions()
    text = (read_text(DECISIONS) if DECISIONS.exists() else _HEADING).rstrip("\n") + "\n"
    for key, entries in decided.model_dump(mode="json", include=set(DECIDED), exclude_defaults=True).items():
        lines = yaml.safe_dump(entries, allow_unicode=True, sort_keys=False)
        if found := re.search(rf"^{key}: *(?:#.*)?\r?\n(?=(?:\s*#.*\n|\s*\n)*( *)-)", text, re.MULTILINE):
            text = text[: found.end()] + indent(lines, found[1]) + text[found.end() :]
        elif getattr(before, key) or re.search(f"^{key}:", text, re.MULTILINE):
            raise InputError(
                f"In {DECISIONS}, write each of the {key} as a line that starts with a dash, or remove that key."
            )
        else:
            text += f"{key}:\n{lines}"
    return text
