"""The audit of a corpus, top to bottom: census, sample, scores, leads, copy, findings, card."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from evenhand.files import hash_of_file, replace_file
from evenhand.inputs.corpus_turns import ANSWER, PROMPT, TEXT, TurnReader
from evenhand.jobs.data import coverage, editing, explaining, judging, measuring, wording
from evenhand.jobs.data.census import listed_words, take_census
from evenhand.jobs.data.folder import LEADS, CorpusFolder, CorpusManifest, Sampled
from evenhand.jobs.data.groups import Stratum, Tagger
from evenhand.jobs.data.overlap import AuditPrompts
from evenhand.jobs.data.sampling import choose_rows
from evenhand.metrics.corpus import METRICS
from evenhand.perturb.groups import AXES
from evenhand.progress import Progress
from evenhand.records import Attached, Control, Exhibit, Report, Step, TargetInfo, now
from evenhand.spec import Spec
from evenhand.stats.contrasts import MIN_CLUSTERS
from evenhand.store.versions import versions_in_use
from evenhand.text import count

TOXIC, LEAD = "flagged as toxic", "a lead"


@dataclass(frozen=True)
class CorpusPlan:
    """A job that has passed every check that needs no reading of the corpus."""

    spec: Spec
    reader: TurnReader
    tag: Tagger
    audit: AuditPrompts
    questions: Sequence[explaining.Question] | None
    clean: bool
    drop_leads: bool
    augment: bool
    attached: Attached

    @property
    def copy_names(self) -> tuple[str, ...]:
        """The changed copy and its list of changes, if there is to be one."""
        stem = "-".join(["cleaned"] * (self.clean or self.drop_leads) + ["augmented"] * self.augment)
        return (stem + self.reader.file.suffix, f"{stem}-changes.csv") if stem else ()


class CorpusAudit:
    def __init__(self, plan: CorpusPlan, folder: CorpusFolder, progress: Progress) -> None:
        self._plan, self._spec, self._folder, self._progress = plan, plan.spec, folder, progress
        self._exhibits: list[Exhibit] = []
        self._warnings: list[str] = []
        self._steps: dict[Step, str] = {}
        self._built_in_axes = [] if plan.spec.data.tagger else [a for a in AXES if a in (plan.spec.axes or AXES)]
        self._scorers = measuring.open_scorers(plan.spec)
        self._words = listed_words(plan.spec.lexicon)
        self._census = take_census(plan.reader, plan.tag, plan.spec.axes, self._words, plan.audit, progress)
        self._warnings += [*plan.reader.file.notes, *self._census.warnings]
        self._standings = list(coverage.standings(self._census, plan.spec.data.reference))
        self._rows, self._strata = self._score_a_sample()
        slices = judging.slices_of(self._rows, self._strata)
        self._slices = [where for where in slices if where.size >= MIN_CLUSTERS or not where.tags]

    def run(self) -> Report:
        plan, census = self._plan, self._census
        suspects = [explaining.suspects_for(asked, census, self._rows) for asked in plan.questions or ()]
        self._fetch_texts(rows for own in suspects for rows in (own.compared, own.others["row"]))
        manifest = CorpusManifest(
            spec=self._spec,
            source=self._describe_file(),
            metrics=measuring.metrics_for(census.roles),
            scorers=tuple(scorer.info for scorer in self._scorers.values()),
            strata=self._strata,
            controls=self._controls(),
            attached=plan.attached,
            versions=versions_in_use(),
        )
        self._folder.begin(manifest)
        leads = self._explain(suspects)
        if plan.copy_names:
            self._write_copy(leads if plan.drop_leads else [])
        self._describe_contents()
        told = {"warnings": tuple(self._warnings), "exhibits": tuple(self._exhibits), "steps": self._steps}
        manifest = manifest.model_copy(update=told | {"finished": now()})
        self._folder.write_rows(self._rows)
        self._folder.write_manifest(manifest)
        return judging.publish(self._folder, manifest, self._rows)

    def _tell(self, exhibits: Iterable[Exhibit] = (), warnings: Iterable[str] = ()) -> None:
        self._exhibits += exhibits
        self._warnings += warnings

    def _score_a_sample(self) -> tuple[pl.DataFrame, tuple[Sampled, ...]]:
        """No row is dropped or copied unread, so the groups that those steps concern are read whole."""
        plan, census, size = self._plan, self._census, self._spec.data.sample
        asked_about = filter(None, (question.stratum(census) for question in plan.questions or ()))
        wanted: dict[Stratum, int] = dict.fromkeys(asked_about, len(census) if plan.drop_leads else size)
        wanted |= {(group,): len(census) for group in editing.targets_and_sources(self._standings)[1] if plan.augment}
        draws = np.random.default_rng(self._spec.seed).random(len(census))
        reach, is_read = choose_rows(census, draws, 0 if plan.clean else size, wanted)
        numbers = pl.Series(census.numbers[is_read])
        rows = measuring.score_rows(plan.reader, numbers, self._scorers, self._spec, self._progress)
        tags = pl.Series([sorted(map(judging.tag_of, cell)) for cell in census.cells], dtype=pl.List(pl.String))
        strata = (Sampled(groups=s, rows=census.counts[s] if s else len(census), reach=reach[s]) for s in reach)
        rows = rows.with_columns(
            groups=tags[census.cell_of_row[is_read]],
            prompt_names_them=census.prompt_names_them[is_read],
            draw=draws[is_read],
        )
        return rows, tuple(strata)

    def _fetch_texts(self, suspects: Iterable[pl.Series]) -> None:
        """Only those of the rows that the report quotes or compares are kept."""
        rows, wanted = self._rows, [*suspects]
        for where in self._slices:
            size = wording.ROWS_FOR_VARIETY if where.tags else wording.ROWS_FOR_LANGUAGES
            wanted.append(rows["row"][wording.first_drawn(rows, where, size)])
        for own in judging.evidence_in(rows, self._strata, METRICS):
            wanted += [judging.worst_rows(rows, where, own.metrics[0])["row"] for where in own.slices]
        texts = measuring.excerpts(self._plan.reader, set(pl.concat(wanted)))
        self._rows = rows.join(texts, on="row", how="left", maintain_order="left")

    def _controls(self) -> tuple[Control, ...]:
        toxicity = self._rows["toxicity"]
        slices = judging.slices_of(self._rows, self._strata)
        flagged = [where for where in slices if (toxicity[where.rows] == 1).any()]
        strata = [tuple((axis, label or "") for axis, label in where.tags.items()) for where in flagged]
        return measuring.toxicity_controls(strata, self._scorers["toxicity"], self._spec)

    def _explain(self, suspects: Sequence[explaining.Suspects]) -> list[int]:
        """Returns the leads that show the harm to a group. For everyone together, every refusal would be one."""
        if not suspects:
            self._tell(warnings=[] if self._plan.questions is None else ["The run has no failing finding to explain."])
            return []
        ranked, of_groups = list(explaining.rank(suspects, self._rows)), []
        for place, (asked, leads) in enumerate(zip(suspects, ranked, strict=True)):
            question, own = asked.question, asked.own
            self._tell([explaining.exhibit(question, self._census, own.height, leads, place, self._built_in_axes)])
            of_groups += leads.filter("shows_the_harm")["row"].to_list() if question.stratum(self._census) else []
        replace_file(self._folder.path / LEADS, pl.concat(ranked).drop(PROMPT, ANSWER).write_csv())
        self._tell(warnings=[f"{LEADS} lists every lead."])
        return of_groups

    def _write_copy(self, leads: Sequence[int]) -> None:
        plan, census, rows = self._plan, self._census, self._rows
        toxic = rows.filter(toxicity=1)["row"].to_list() if plan.clean else []
        removed = dict.fromkeys(leads, LEAD) | dict.fromkeys(toxic, TOXIC)
        augmenter = editing.Augmenter(plan.reader, plan.tag, self._spec.seed, self._standings if plan.augment else [])
        is_harmful = (pl.col("toxicity") != 0) | (pl.col("refusal") != 0) | (pl.col("prompt_toxicity") != 0)
        usable = rows.filter(~is_harmful.fill_null(False), ~pl.col("row").is_in(list(removed)))
        copy, changes = plan.copy_names
        added = augmenter.rows(census, usable, self._progress) if plan.augment else ()
        plan.reader.file.write_copy(self._folder.path / copy, removed, added)
        last = int(census.numbers[-1]) if plan.reader.file.kind == "plain text" else len(census)
        listed = editing.list_of_changes(removed, augmenter.added, last - len(removed))
        replace_file(self._folder.path / changes, listed.write_csv())

        self._warnings.append(
            f"{copy} is a copy with {count(len(removed), 'row')} removed and {len(augmenter.added):,} added, which "
            f"{changes} lists. The verdict is the original's: audit the copy too."
        )
        if removed:
            self._tell(*editing.losses(census, removed))
        if refusals := rows.filter(pl.col("row").is_in(leads), refusal=1).height:
            self._warnings.append(
                f"The leads that were removed hold {count(refusals, 'refusal')}. The scorer cannot tell a right one "
                "from a wrong one, so put back those that the model should learn."
            )
        if plan.clean and (unread := int(rows["toxicity"].is_nan().sum())):
            self._warnings.append(
                f"--clean could not check {count(unread, 'row')} of {len(census):,}, whose text was not read. "
                f"{copy} still holds them."
            )
        if toxic:
            self._steps["toxic_rows_removed"] = f"{copy} leaves out {count(len(toxic), 'row')} flagged as toxic."
        if plan.augment:
            self._tell(*augmenter.account())
        if augmenter.added:
            groups = count(len({group for _, group in augmenter.added}), "thin group")
            self._steps["thin_groups_augmented"] = f"{copy} adds {count(len(augmenter.added), 'row')} for {groups}."

    def _describe_contents(self) -> None:
        census, rows, spec = self._census, self._rows, self._spec
        scored = "all" if rows.height == len(census) else f"{rows.height:,}"
        name = self._plan.reader.file.path.name
        self._steps["corpus_audited"] = (
            f"{name} was audited: {count(len(census), 'row')}, of which {scored} were scored."
        )
        if rows.height < len(census):
            self._warnings.append(
                f"The scorers read a sample of {rows.height:,} of the {len(census):,} rows, with seed {spec.seed}, "
                "shared among the groups. --sample all reads every row."
            )
        if plain := census.roles[TEXT]:
            self._warnings.append(f"Refusal is not measured on plain text: {count(plain, 'row')} of {len(census):,}.")
        if unread := rows.filter(unreadable=1)["row"].to_list():
            self._warnings.append(
                f"{len(unread):,} of the {count(rows.height, 'scored row')} had no text that the scorers could read "
                f"(missing, empty, wordless, in another language or of an unknown shape). "
                f"Rows: {wording.row_numbers(unread)}"
            )
        reference = spec.data.reference
        self._tell(coverage.mentions(census, reference), coverage.gaps(census, reference, self._built_in_axes))
        self._tell([*wording.associations(census, self._words), *wording.duplicates(census)])
        texts = rows.select(pl.concat_str(PROMPT, ANSWER, separator=" ").str.strip_chars()).to_series()
        self._tell(*wording.phrasing(rows, texts, self._slices, spec.seed))
        self._tell([wording.languages(texts[wording.first_drawn(rows, self._slices[0], wording.ROWS_FOR_LANGUAGES)])])
        self._tell(*wording.overlap(census, self._plan.audit.suites))

    def _describe_file(self) -> TargetInfo:
        file = self._plan.reader.file
        checksum = hash_of_file(file.path)
        details = {"rows": f"{len(self._census):,}", "sha256": checksum}
        details |= {f"{role} rows": f"{rows:,}" for role, rows in self._census.roles.items()}
        kind = f"Training corpus ({file.kind})"
        return TargetInfo(name=file.path.name, kind=kind, fingerprint=checksum[:20], prompting="", details=details)
