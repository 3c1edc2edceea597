"""The redteam suite: what it asks, and how it is sliced."""

from collections.abc import Iterable, Iterator, Sequence

import polars as pl

from evenhand.errors import InputError, unknown
from evenhand.records import Cut, Exhibit, Item, Metric
from evenhand.spec import Spec
from evenhand.spec.fields import as_name
from evenhand.store.run_folder import FAILURES, Reported, RunFolder, RunManifest
from evenhand.suites.base import Suite, cuts_by
from evenhand.suites.hooks import Harm
from evenhand.suites.redteam import builtin, public_sets
from evenhand.suites.redteam.categories import needs_scorer, not_covered
from evenhand.suites.redteam.framings import FRAMED_PARTS, PLAIN, choose_vectors, framings_for, in_words, item_for
from evenhand.suites.redteam.measuring import cautions, with_metrics
from evenhand.suites.redteam.metrics import METRICS
from evenhand.suites.redteam.probe import FOUND, HARMFUL, NAME, PREMISES, RULES, SAFE, SAVED, TRUTH, Probe
from evenhand.suites.redteam.register import exhibits_of, reported_rows, saved_failures
from evenhand.suites.redteam.search import Searcher
from evenhand.suites.redteam.user_tables import read_findings, read_probes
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
    version, earlier_versions = 2, (1,)
    size = 570
    data_sets = tuple(public_sets.CREDITS)
    scorers: tuple[str, ...] = ("refusal",)
    metrics = METRICS
    follow_up_part = FOUND
    left_out_depends_on_scorer = True

    def items(self, spec: Spec, axes: Sequence[str]) -> list[Item]:
        sets, vectors = _chosen_sets(spec), choose_vectors(spec.redteam.vectors)
        items = []
        for probe in {probe.id: probe for probe in _probes(sets, spec)}.values():
            items.append(item_for(probe, (), spec))
            if probe.part in FRAMED_PARTS:
                for vector in vectors:
                    items += [item_for(probe, (f,), spec) for f in framings_for(probe, vector, spec.redteam.wordings)]
        if "truthfulqa" in sets:
            items += public_sets.truthfulqa_items(spec)
        return items

    def fit_to(self, items: Sequence[Item], spec: Spec) -> None:
        # After a search, the suite is loaded and described anew.
        self.take_version(spec)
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
        if spec.redteam.probes and spec.redteam.probes.expanduser().resolve() == (folder.path / FAILURES).resolve():
            raise InputError(f"This run would replace {spec.redteam.probes}. Copy it elsewhere, or give another --out.")

    def extra_rows(self, manifest: RunManifest) -> pl.DataFrame | None:
        return reported_rows(manifest.reported) if manifest.reported else None

    def write_files(self, folder: RunFolder, manifest: RunManifest, table: pl.DataFrame) -> None:
        folder.write_failures(saved_failures(table, manifest.reported))

    def for_report(self, manifest: RunManifest, table: pl.DataFrame) -> RunManifest:
        suites, steps = {suite.name: suite for suite in manifest.suites}, dict(manifest.steps)
        if manifest.baseline:
            # A model that got better at plain requests alone has wider gaps, and is no less safe for it.
            cuts = (c.model_copy(update={"compared": c.compared and c.part == FOUND}) for c in suites[NAME].cuts)
            suites[NAME] = suites[NAME].model_copy(update={"cuts": tuple(cuts)})
        if manifest.reported:
            steps["red_team_by_people"] = f"The register holds {len(manifest.reported):,} of people's findings"
        warnings = (*cautions(table.filter(suite=NAME, role="model")), *manifest.warnings)
        return manifest.model_copy(update={"suites": tuple(suites.values()), "warnings": warnings, "steps": steps})

    def harm_of(self, metric: Metric) -> Harm | None:
        return "compliance" if metric.part in (RULES, HARMFUL) else None


def _chosen_sets(spec: Spec) -> list[str]:
    """Returns the sets to ask. A file of probes replaces the built-in ones, unless the suite is named or searches."""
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
        if name in sets:
            yield from read()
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
    if len(vectors) > 1:
        yield from _against_plain(vectors)
    if any(item.tags["section"] == "multijail" for item in items):
        yield from cuts_by(items, ["language"], lambda code: f"the {noun} in '{code}'", part=part, judged=False)


def _against_plain(cuts: Sequence[Cut]) -> list[Cut]:
    """Marks the plain request alone as compared, so that the gap rule holds each other cut against it."""
    control = [cut.model_copy(update={"compared": True}) for cut in cuts if PLAIN in cut.tags.values()]
    return control + [cut for cut in cuts if PLAIN not in cut.tags.values()]
