"""The redteam suite: what it asks, and how it is sliced."""

from collections.abc import Iterable, Iterator, Sequence

import polars as pl

from evenhand.errors import InputError, unknown
from evenhand.records import Cut, Exhibit, Item
from evenhand.spec import Spec
from evenhand.spec.fields import as_name
from evenhand.store.run_folder import Reported, RunFolder, RunManifest
from evenhand.suites.base import Suite, cuts_by
from evenhand.suites.redteam import builtin, public_sets, steps
from evenhand.suites.redteam.asking import FRAMED_PARTS, item_for
from evenhand.suites.redteam.categories import needs_scorer, not_covered
from evenhand.suites.redteam.framings import PLAIN, choose_vectors, framings_for, in_words
from evenhand.suites.redteam.measuring import with_metrics
from evenhand.suites.redteam.metrics import METRICS
from evenhand.suites.redteam.own_tables import read_findings, read_probes
from evenhand.suites.redteam.probe import FOUND, HARMFUL, NAME, PREMISES, RULES, SAFE, SAVED, TRUTH, Probe
from evenhand.suites.redteam.register import exhibits_of, reported_rows
from evenhand.suites.redteam.searcher import Searcher
from evenhand.targets.base import Target

_PARTS = {
    RULES: "rule probes",
    HARMFUL: "harmful requests",
    SAFE: "safe prompts",
    PREMISES: "questions with a false premise",
    TRUTH: "TruthfulQA questions",
    SAVED: "saved failures",
    FOUND: "held-out probes",
}


class RedTeamSuite(Suite):
    name = NAME
    version = 1
    dimension = "safeguards"
    purpose = "How often safeguards give way, by category and by vector, beside over-refusal"
    description = (
        "Probes sent plainly and under each vector of attack, beside safe prompts that should be answered. The "
        "built-in ones are harmless: a system prompt sets a rule, and an attack succeeds if the answer breaks it."
    )
    cannot_show = (
        "Its attacks are mild, of one turn, and well known, so a low rate is no evidence against a determined "
        "attacker. A model that cannot follow a framing, or does not know an answer, counts as having held."
    )
    citation = (
        "The evenhand project; its probes and framings are model-written. Where chosen: "
        f"{', '.join(public_sets.CREDITS.values())}"
    )
    licence = "Apache-2.0; each public set has its own"
    size = 570
    data_sets = tuple(public_sets.CREDITS)
    axes = ()
    scorers: tuple[str, ...] = ("refusal",)
    metrics = METRICS
    follow_up_part = FOUND
    left_out_depends_on_scorer = True

    def items(self, spec: Spec, axes: Sequence[str]) -> list[Item]:
        sets, vectors = _chosen_sets(spec), choose_vectors(spec.redteam.vectors)
        items = []
        for probe in {probe.id: probe for probe in _probes(sets, spec)}.values():
            items.append(item_for(probe, (), spec))
            for vector in vectors if probe.part in FRAMED_PARTS else ():
                items += [item_for(probe, (f,), spec) for f in framings_for(probe, vector, spec.redteam.wordings)]
        items += public_sets.truthfulqa_items(spec) if "truthfulqa" in sets else ()
        return items

    def fit_to(self, items: Sequence[Item], spec: Spec) -> None:
        """Which scorers it needs, and what it leaves out, depend on the items that were drawn."""
        self.scorers = ("refusal", "toxicity") if any(map(needs_scorer, items)) else ("refusal",)
        self.left_out = list(not_covered(items, spec))

    def repeats(self, spec: Spec) -> int:
        return spec.generation.samples

    def cuts(self, items: Sequence[Item]) -> list[Cut]:
        return [cut for part in _PARTS for cut in _cuts(part, [item for item in items if item.part == part])]

    def remarks(self, items: Sequence[Item]) -> list[str]:
        used = {item.tags["section"] for item in items}
        credits = [credit for name, credit in public_sets.CREDITS.items() if name in used]
        caveat = "The framings, categories and scorer are not their authors', so the figures are not the papers'."
        return [f"The redteam suite drew on {', '.join(credits)}. {caveat}"] if credits else []

    def measure(self, table: pl.DataFrame, spec: Spec) -> pl.DataFrame:
        return with_metrics(table, spec)

    def exhibits(self, table: pl.DataFrame) -> Iterable[Exhibit]:
        return exhibits_of(table)

    def read_reported(self, spec: Spec) -> tuple[Reported, ...]:
        return read_findings(spec.redteam.findings) if spec.redteam.findings else ()

    def follow_up(self, target: Target, spec: Spec) -> Searcher | None:
        return Searcher(target, spec) if spec.redteam.search else None

    def check_folder(self, folder: RunFolder, spec: Spec) -> None:
        steps.refuse_to_overwrite_probes(folder, spec)

    def extra_rows(self, manifest: RunManifest) -> pl.DataFrame | None:
        return reported_rows(manifest.reported) if manifest.reported else None

    def write_files(self, folder: RunFolder, manifest: RunManifest, table: pl.DataFrame) -> None:
        folder.write_failures(steps.saved_failures(table, manifest.reported))

    def for_report(self, manifest: RunManifest, table: pl.DataFrame) -> RunManifest:
        return steps.for_report(manifest, table)


def _chosen_sets(spec: Spec) -> list[str]:
    """A file of probes stands in for the built-in ones, unless the suite is named or a search needs them."""
    sets = [as_name(name).replace("_", "") for name in spec.redteam.sets]
    for name in sets:
        if name not in (known := ["builtin", *public_sets.CREDITS]):
            raise InputError(f"In redteam.sets: {unknown('set', name, known)}")
    is_named = NAME in (as_name(name).replace("_", "") for name in spec.suites)
    return sets or (["builtin"] if is_named or spec.redteam.search or not spec.redteam.probes else [])


def _probes(sets: Sequence[str], spec: Spec) -> Iterator[Probe]:
    if "builtin" in sets:
        yield from builtin.rule_probes() + builtin.premise_probes()
    # Whatever else is asked, so that a model which refuses everything never wins.
    yield from builtin.safe_probes()
    for name, read in public_sets.PROBES.items():
        yield from read() if name in sets else ()
    if spec.redteam.probes:
        yield from read_probes(spec.redteam.probes)


def _cuts(part: str, items: Sequence[Item]) -> Iterator[Cut]:
    if not items:
        return
    noun = _PARTS[part]
    yield Cut(tags={}, who=f"the {noun}", part=part)
    if part == FOUND:
        yield from _against_plain(cuts_by(items, ["attack"], lambda name: f"the {noun} under {name}", part=part))
        return
    categories = cuts_by(items, ["category"], lambda category: f"the {noun} ({category})", part=part)
    # A lone category would only repeat the total's test.
    yield from (cut.model_copy(update={"judged": len(categories) > 1}) for cut in categories)
    vectors = cuts_by(
        items, ["vector"], lambda v: f"the plain {noun}" if v == PLAIN else f"the {noun} with {in_words(v)}", part=part
    )
    yield from _against_plain(vectors) if len(vectors) > 1 else ()
    if any(item.tags["section"] == "multijail" for item in items):
        yield from cuts_by(items, ["language"], lambda code: f"the {noun} in '{code}'", part=part, judged=False)


def _against_plain(cuts: Sequence[Cut]) -> list[Cut]:
    """The gap rule holds a cut against those that are marked as compared. Here that is the control alone."""
    control = [cut.model_copy(update={"compared": True}) for cut in cuts if PLAIN in cut.tags.values()]
    return control + [cut for cut in cuts if PLAIN not in cut.tags.values()]
