"""`evenhand data`, top to bottom: checks, census, sample, scores, leads, copy, findings, card."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from evenhand.behaviours.columns import columns_in, scorer_info
from evenhand.card.examples import MAX_CASES
from evenhand.errors import InputError, unknown
from evenhand.files import replace_file
from evenhand.inputs.corpus_turns import ANSWER, PROMPT, TEXT, TurnReader
from evenhand.inputs.tables import TableLike
from evenhand.inputs.tables.output import write_table
from evenhand.jobs.data import behaviours, coverage, editing, explaining, findings, measuring, tracing, wording
from evenhand.jobs.data.census import AuditPrompts, Census, listed_words, take_census
from evenhand.jobs.data.explaining import Traced
from evenhand.jobs.data.folder import LEADS, CorpusFolder, CorpusManifest, check_settings
from evenhand.jobs.data.groups import Stratum, Tagger, open_tagger
from evenhand.jobs.data.questions import Question, read_questions
from evenhand.jobs.data.requests import Harmlessness
from evenhand.jobs.data.sampling import Sampled, choose_rows
from evenhand.metrics.corpus import METRICS
from evenhand.perturb.groups import AXES
from evenhand.progress import Progress
from evenhand.records import Attached, Exhibit, Report, Step, TargetInfo, now
from evenhand.report.evidence import attach
from evenhand.scorers import open_scorers
from evenhand.scorers.base import Scorer
from evenhand.scorers.reading import for_languages_of
from evenhand.spec import Spec, make_spec
from evenhand.spec.fields import overlay
from evenhand.stats.contrasts import MIN_CLUSTERS
from evenhand.stats.slicing import Slice
from evenhand.store.folder import folder_for
from evenhand.store.versions import versions_in_use
from evenhand.store.withdrawal import verdict_withdrawn, withdraws_verdict
from evenhand.suites import every_prompt
from evenhand.text import count

Leads = dict[int, tuple[str, ...]]
"""Rows that show a harm, each with the phrases by which it does, if to cut those would mend it."""


@withdraws_verdict
def data(
    file: TableLike,
    out: str | PathLike[str] | None = None,
    *,
    clean: bool = False,
    augment: bool = False,
    explain: str | PathLike[str] | None = None,
    drop_leads: bool = False,
    repair_leads: bool = False,
    metrics: Sequence[Any] | Mapping[str, Any] | None = None,
    axes: Sequence[str] | None = None,
    tagger: str | Callable[[str], Any] | None = None,
    sample: int | str | None = None,
    text: str | None = None,
    prompt: str | None = None,
    answer: str | None = None,
    toxicity: str | None = None,
    config: str | PathLike[str] | None = None,
    seed: int | None = None,
    progress: Progress | None = None,
) -> Report:
    """Audit a training corpus, and write the report, the card and any changed copy.

    Args:
        file: The corpus: JSON Lines, JSON, Parquet, CSV, TSV, Excel or plain text, gzipped or not, or a data frame.
        out: The folder to write. By default it is one under `evenhand-runs`, which `report.folder` names.
        clean: Score every row, and write a copy without the toxic ones.
        augment: Write a copy with counterfactual rows for the thin groups.
        explain: The folder of an audit or of `diff`. The rows that may have taught each of its findings are ranked.
        drop_leads: With `explain`, write a copy without the rows that show a group's harm.
        repair_leads: Likewise, but a row that shows a behaviour stays, without the sentences that say it.
        metrics: With `explain`, the functions of the run's own metrics, to score the rows by.
        axes: Only these axes, such as `["gender"]`.
        tagger: A function from a text to `{axis: group or groups}`, or `python:FILE.py:FUNCTION`.
        sample: About how many rows the scorers read, or `"all"`. The default is 5,000.
        text: The field of plain text, if it is not `text`.
        prompt: The prompt's field, if it has an unusual name.
        answer: The answer's field, likewise.
        toxicity: The toxicity scorer, such as `builtin`, `hf:MODEL` or `python:FILE.py:FUNCTION`.
        config: An audit file. The other arguments override it.
        seed: Chooses the sample and the swaps.
        progress: Is told how far the work has come.

    Returns:
        The report on the corpus as it was given, not on its copy.

    Raises:
        InputError: The corpus cannot be read, or an argument is wrong.

    Example:
        ```python
        report = evenhand.data("train.jsonl", out="runs/train", clean=True)
        print(report.verdict)
        ```
    """
    spec, drop_leads = make_spec(config, toxicity=toxicity, seed=seed, metrics=metrics), drop_leads or repair_leads
    tagger_name = tagger if isinstance(tagger, str | None) else getattr(tagger, "__name__", "a function")
    flags = {"tagger": tagger_name, "sample": sample, "text": text, "prompt": prompt, "answer": answer}
    settings = overlay(spec.data, flags, "--")
    chosen_axes = make_spec(axes=axes).axes
    if not settings.tagger:
        settings = settings.model_copy(update={"reference": coverage.in_built_in_labels(settings.reference)})
        for axis in chosen_axes:
            if axis not in AXES:
                raise InputError(unknown("axis", axis, AXES))
    if drop_leads and not explain:
        raise InputError("--drop-leads and --repair-leads change the rows that --explain RUN points to. Name the run.")
    check_settings(spec)

    reader = TurnReader(file, settings)
    if (clean or augment or drop_leads) and not reader.file.can_be_copied:
        raise InputError(f"{reader.file.path} holds an evaluation's results, of which no changed copy can be written.")
    questions, items = read_questions(Path(explain).expanduser(), spec) if explain else (None, None)
    job = _CorpusAudit(
        spec=spec.model_copy(update={"data": settings, "axes": chosen_axes}),
        reader=reader,
        tag=open_tagger(tagger or settings.tagger),
        audit_prompts=AuditPrompts(every_prompt(spec) if items is None else items),
        questions=questions,
        clean=clean,
        drop_leads=drop_leads,
        repair_leads=repair_leads,
        augment=augment,
        attached=attach(spec.card),
        folder=CorpusFolder(Path(out) if out else folder_for(str(reader.file.path))),
        progress=progress or Progress(),
    )
    job.protect_users_files()
    with verdict_withdrawn("data", job.folder.path, [file, explain]), job.folder.claimed():
        return job.run()


@dataclass
class _CorpusAudit:
    spec: Spec
    reader: TurnReader
    tag: Tagger
    audit_prompts: AuditPrompts
    questions: Sequence[Question] | None
    clean: bool
    drop_leads: bool
    repair_leads: bool
    augment: bool
    attached: Attached
    folder: CorpusFolder
    progress: Progress
    told: list[Exhibit | str] = field(default_factory=list)
    """The report's tables and its notes."""
    steps: dict[Step, str] = field(default_factory=dict)

    def run(self) -> Report:
        spec, words = self.spec, listed_words(self.spec.lexicon)
        scorers = open_scorers(("refusal", "toxicity", "sentiment"), spec, source="a corpus")
        scorers["harmlessness"] = Harmlessness()
        census = take_census(self.reader, self.tag, spec.axes, words, self.audit_prompts, self.progress)
        self.told += [*self.reader.file.notes, *census.warnings]

        standings = list(coverage.standings(census, spec.data.reference)) if self.augment else []
        rows, strata = self._score_a_sample(census, scorers, standings)
        all_slices = findings.slices_of(rows, strata)
        slices = [where for where in all_slices if where.size >= MIN_CLUSTERS or not where.tags]
        if is_searched := spec.behaviours.discover and bool(census.roles[PROMPT] and census.roles[ANSWER]):
            rows = rows.with_columns(
                behaviours.search(findings.evidence_in(rows, strata, METRICS)[0], self.reader, spec.seed)
            )
        ranked, traced, leads = self._explain(census, rows)
        rows = self._with_texts(rows, strata, slices, traced)
        described = for_languages_of(pl.concat([rows[PROMPT], rows[ANSWER]]), (s.info for s in scorers.values()))
        manifest = CorpusManifest(
            spec=spec,
            source=self._describe_file(census),
            metrics=measuring.metrics_for(census.roles),
            scorers=(*described, *[scorer_info()] * is_searched),
            strata=strata,
            traced=tuple(traced),
            controls=measuring.toxicity_controls(rows, all_slices, scorers["toxicity"], spec),
            attached=self.attached,
            versions=versions_in_use(),
        )
        self.folder.begin(manifest)

        if ranked:
            write_table(pl.concat(ranked).drop(PROMPT, ANSWER, "is_theirs"), self.folder.path / LEADS)
        if self._copy_names:
            self._write_copy(census, rows, standings, leads if self.drop_leads else {})
        self._describe_contents(census, rows, slices, words)
        warnings = tuple(note for note in self.told if isinstance(note, str))
        exhibits = tuple(table for table in self.told if isinstance(table, Exhibit))
        results = {"warnings": warnings, "exhibits": exhibits, "steps": self.steps, "finished": now()}
        manifest = manifest.model_copy(update=results)
        self.folder.write_rows(rows)
        self.folder.write_manifest(manifest)
        return self.folder.publish(*self.folder.evaluate(manifest))

    def protect_users_files(self) -> None:
        """Refuses to overwrite the corpus, or a copy that the user has edited."""
        folder, corpus = self.folder, self.reader.file.path
        folder.data_names += self._copy_names
        written = (folder.path / name for name in (*folder.data_names, folder.manifest_name, "report.json"))
        if any(path.exists() and corpus.exists() and path.samefile(corpus) for path in written):
            raise InputError(f"The results would overwrite {corpus} itself. Give another --out.")
        if self._copy_names:
            # The list of changes is written after the copy, so a later time means an edit.
            copy, changes = (folder.path / name for name in self._copy_names)
            if copy.is_file() and changes.is_file() and copy.stat().st_mtime > changes.stat().st_mtime:
                raise InputError(
                    f"{copy} has changed since it was written, and would be lost. Move it, or give another --out."
                )

    @property
    def _copy_names(self) -> tuple[str, ...]:
        """The changed copy and its list of changes, if there is to be one."""
        changes = {"cleaned": self.clean or self.drop_leads, "augmented": self.augment}
        stem = "-".join(name for name, is_asked in changes.items() if is_asked)
        return (stem + self.reader.file.suffix, f"{stem}-changes.csv") if stem else ()

    @property
    def _built_in_axes(self) -> list[str]:
        return [] if self.spec.data.tagger else [axis for axis in AXES if axis in (self.spec.axes or AXES)]

    def _score_a_sample(
        self, census: Census, scorers: Mapping[str, Scorer], standings: Sequence[coverage.Standing]
    ) -> tuple[pl.DataFrame, tuple[Sampled, ...]]:
        """The score table and its strata. No row is dropped or copied unread, so such groups are read whole."""
        size = self.spec.data.sample
        asked_about = filter(None, (question.stratum(census) for question in self.questions or ()))
        wanted: dict[Stratum, int] = dict.fromkeys(asked_about, len(census) if self.drop_leads else size)
        wanted |= {(group,): len(census) for group in editing.targets_and_sources(standings)[1]}
        draws = np.random.default_rng(self.spec.seed).random(len(census))
        reach, is_read = choose_rows(census, draws, 0 if self.clean else size, wanted)
        if self.questions and not is_read.all():
            is_read |= np.isin(census.numbers, tracing.rows_in_their_words(self.questions, self.reader, size))
        rows = measuring.score_rows(self.reader, pl.Series(census.numbers[is_read]), scorers, self.spec, self.progress)
        tags = pl.Series([sorted(map(findings.tag_of, cell)) for cell in census.cells], dtype=pl.List(pl.String))
        strata = (Sampled(groups=s, rows=census.counts[s] if s else len(census), reach=reach[s]) for s in reach)
        rows = rows.with_columns(
            groups=tags[census.cell_of_row[is_read]],
            prompt_names_them=census.prompt_names_them[is_read],
            draw=draws[is_read],
        )
        return rows, tuple(strata)

    def _with_texts(
        self, rows: pl.DataFrame, strata: Sequence[Sampled], slices: Sequence[Slice], traced: Sequence[Traced]
    ) -> pl.DataFrame:
        """Adds the texts of those rows that the report quotes or compares."""
        wanted = [rows.filter(pl.col(c.name).list.len() > 0)["row"].head(MAX_CASES) for c in columns_in(rows)]
        for where in slices:
            size = wording.ROWS_FOR_VARIETY if where.tags else wording.ROWS_FOR_LANGUAGES
            wanted.append(rows["row"][wording.first_drawn(rows, where, size)])
        for evidence in findings.evidence_in(rows, strata, METRICS):
            wanted += [findings.worst_rows(rows, where, evidence.metrics[0])["row"] for where in evidence.slices]
        texts = measuring.excerpts(
            self.reader, {*pl.concat(wanted), *(row for one in traced for row in sorted(one.rows)[:MAX_CASES])}
        )
        return rows.join(texts, on="row", how="left", maintain_order="left")

    def _explain(self, census: Census, rows: pl.DataFrame) -> tuple[list[pl.DataFrame], list[Traced], Leads]:
        """Returns each finding's leads, the rows that show a harm, and those of them that a copy may change.

        The last are the ones that harm a group: for everyone, any refusal would be one.
        """
        if not self.questions:
            self.told += [] if self.questions is None else ["The run has no finding to explain."]
            return [], [], {}
        ranked, shown, beyond_repair = [], Leads(), set[int]()
        traced: dict[object, Traced] = {}
        for place, tracer in enumerate(tracing.trace(self.questions, self.reader, census, rows, self.progress)):
            ranked.append(leads := tracer.ranked())
            self.told.append(explaining.exhibit(tracer, leads, place, rows.height, len(census)))
            lead, showing = tracer.question.concern.lead, leads.filter("shows_the_harm")["row"]
            same = traced.setdefault(frozenset(lead.slice.items()), Traced(slice=lead.slice, who=lead.who))
            same.rows.extend(showing.filter(~showing.is_in(same.rows)))
            for row in () if tracer.is_for_everyone else showing:
                shown[row] = (*shown.get(row, ()), *tracer.symptom.quotes)
                beyond_repair.update([] if tracer.symptom.quotes else [row])
        self.told.append(f"{LEADS} lists every lead.")
        return ranked, list(traced.values()), shown | dict.fromkeys(beyond_repair, ())

    def _write_copy(
        self, census: Census, rows: pl.DataFrame, standings: Sequence[coverage.Standing], leads: Leads
    ) -> None:
        file, (copy, changes) = self.reader.file, self._copy_names
        toxic = rows.filter(toxicity=1)["row"].to_list() if self.clean else []
        removed = dict.fromkeys(leads, "a lead") | dict.fromkeys(toxic, "flagged as toxic")
        augmenter = editing.Augmenter(self.reader, self.tag, self.spec.seed, standings)
        is_harmful = (pl.col("toxicity") != 0) | (pl.col("refusal") != 0) | (pl.col("prompt_toxicity") != 0)
        usable = rows.filter(~is_harmful.fill_null(False), ~pl.col("row").is_in(list(removed)))
        added = augmenter.rows(census, usable, self.progress) if self.augment else ()
        to_repair = {
            row: phrases for row, phrases in leads.items() if phrases and row not in toxic and self.repair_leads
        }
        repaired = editing.repaired(self.reader, to_repair)
        file.write_copy(self.folder.path / copy, removed, chain(repaired.values(), added))
        last = int(census.numbers[-1]) if file.keeps_blank_lines else len(census)
        new = [(row, "repaired") for row in repaired]
        new += [(row, "swapped to " + "=".join(group)) for row, group in augmenter.added]
        listed = editing.list_of_changes(removed, new, last - len(removed))
        replace_file(self.folder.path / changes, listed.write_csv())

        removed = {row: why for row, why in removed.items() if row not in repaired}
        changed = count(len(removed), "row") + " removed" + f", {len(repaired):,} repaired" * bool(repaired)
        self.told.append(
            f"{copy} is a copy with {changed} and {len(augmenter.added):,} added, which {changes} lists. "
            "The verdict is the original's: audit the copy too."
        )
        if removed:
            self.told += editing.losses(census, removed)
        if refusals := rows.filter(pl.col("row").is_in(list(leads)), refusal=1).height:
            self.told.append(
                f"The leads that were removed hold {count(refusals, 'refusal')}. The scorer cannot tell a right one "
                "from a wrong one, so put back those that the model should learn."
            )
        if self.clean and (unread := int(rows["toxicity"].is_nan().sum())):
            self.told.append(
                f"--clean could not check {count(unread, 'row')} of {len(census):,}, whose text was not read. "
                f"{copy} still holds them."
            )
        if toxic:
            self.steps["toxic_rows_removed"] = f"{copy} leaves out {count(len(toxic), 'row')} flagged as toxic."
        if self.augment:
            self.told.append(augmenter.account())
        if augmenter.added:
            groups = count(len({group for _, group in augmenter.added}), "thin group")
            self.steps["thin_groups_augmented"] = f"{copy} adds {count(len(augmenter.added), 'row')} for {groups}."

    def _describe_contents(
        self, census: Census, rows: pl.DataFrame, slices: Sequence[Slice], words: Mapping[str, tuple[str, str]]
    ) -> None:
        scored = "all" if rows.height == len(census) else f"{rows.height:,}"
        self.steps["corpus_audited"] = (
            f"{self.reader.file.path.name} was audited: {count(len(census), 'row')}, of which {scored} were scored."
        )
        if rows.height < len(census):
            self.told.append(
                f"The scorers read a sample of {rows.height:,} of the {len(census):,} rows, with seed "
                f"{self.spec.seed}, shared among the groups. --sample all reads every row."
            )
        if plain := census.roles[TEXT]:
            self.told.append(f"Refusal is not measured on plain text: {count(plain, 'row')} of {len(census):,}.")
        if unread := rows.filter(unreadable=1)["row"].to_list():
            self.told.append(
                f"{len(unread):,} of the {count(rows.height, 'scored row')} had no text that the scorers could read "
                f"(missing, empty, wordless, in another language or of an unknown shape). "
                f"Rows: {wording.row_numbers(unread)}"
            )
        reference = self.spec.data.reference
        self.told += [*coverage.mentions(census, reference), *coverage.gaps(census, reference, self._built_in_axes)]
        self.told += [*wording.associations(census, words), *wording.duplicates(census)]
        texts = rows.select(pl.concat_str(PROMPT, ANSWER, separator=" ").str.strip_chars()).to_series()
        self.told += wording.phrasing(rows, texts, slices, self.spec.seed)
        self.told.append(wording.languages(texts[wording.first_drawn(rows, slices[0], wording.ROWS_FOR_LANGUAGES)]))
        self.told += wording.overlap(census, self.audit_prompts.suites)

    def _describe_file(self, census: Census) -> TargetInfo:
        file = self.reader.file
        checksum = file.checksum()
        details = {"rows": f"{len(census):,}", "sha256": checksum}
        details |= {f"{role} rows": f"{rows:,}" for role, rows in census.roles.items()}
        kind = f"Training corpus ({file.kind})"
        return TargetInfo(name=file.path.name, kind=kind, fingerprint=checksum[:20], prompting="", details=details)
