"""`evenhand data` as a function: its arguments, and the checks that come before the corpus is read."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

from evenhand.errors import InputError, unknown
from evenhand.inputs.corpus_turns import TurnReader
from evenhand.jobs.data.coverage import in_built_in_labels
from evenhand.jobs.data.explaining import read_questions
from evenhand.jobs.data.folder import CorpusFolder
from evenhand.jobs.data.groups import UsersTagger, open_tagger
from evenhand.jobs.data.judging import check_settings
from evenhand.jobs.data.overlap import AuditPrompts
from evenhand.jobs.data.run import CorpusAudit, CorpusPlan
from evenhand.perturb.groups import AXES
from evenhand.progress import Progress
from evenhand.records import Report
from evenhand.report.evidence import attach
from evenhand.spec import make_spec
from evenhand.spec.data import Data
from evenhand.spec.fields import validate
from evenhand.store.naming import folder_for
from evenhand.store.withdrawal import verdict_withdrawn
from evenhand.suites import make_items


def data(
    file: str | PathLike[str],
    out: str | PathLike[str] | None = None,
    *,
    clean: bool = False,
    augment: bool = False,
    explain: str | PathLike[str] | None = None,
    drop_leads: bool = False,
    axes: Sequence[str] | None = None,
    tagger: str | UsersTagger | None = None,
    sample: int | str | None = None,
    text: str | None = None,
    prompt: str | None = None,
    answer: str | None = None,
    toxicity: str | None = None,
    config: str | PathLike[str] | None = None,
    seed: int | None = None,
    progress: Progress | None = None,
) -> Report:
    """Audit a training corpus, and write the report, the card and any copy into `out`.

    The arguments are those of `evenhand data`; `tagger` may be the function itself. Without `out`, the folder is one
    under `evenhand-runs`, and `report.folder` names it. Bad input raises `InputError`.
    """
    spec = make_spec(Path(config) if config else None, toxicity=toxicity, seed=seed)
    tagger_name = tagger if isinstance(tagger, str | None) else getattr(tagger, "__name__", "a function")
    flags = {"tagger": tagger_name, "sample": sample, "text": text, "prompt": prompt, "answer": answer}
    settings = validate(Data, spec.data.model_dump() | {k: v for k, v in flags.items() if v is not None}, "--")
    if not settings.tagger:
        settings = settings.model_copy(update={"reference": in_built_in_labels(settings.reference)})
    chosen_axes = make_spec(axes=axes).axes
    for axis in chosen_axes:
        if axis not in AXES and not settings.tagger:
            raise InputError(unknown("axis", axis, AXES))
    if drop_leads and not explain:
        raise InputError("--drop-leads removes the rows that --explain RUN points to. Name the run.")
    check_settings(spec)

    reader = TurnReader(Path(file), settings)
    corpus = reader.file
    questions, asked = read_questions(Path(explain).expanduser()) if explain else (None, make_items(spec))
    plan = CorpusPlan(
        spec.model_copy(update={"data": settings, "axes": chosen_axes}),
        reader,
        open_tagger(tagger or settings.tagger),
        AuditPrompts(asked),
        questions,
        clean,
        drop_leads,
        augment,
        attach(spec.card),
    )
    folder = CorpusFolder(Path(out) if out else folder_for(str(corpus.path)))
    folder.data_names += plan.copy_names
    written = (folder.path / name for name in (*folder.data_names, folder.manifest_name, "report.json"))
    if any(path.exists() and path.samefile(corpus.path) for path in written):
        raise InputError(f"The results would overwrite {corpus.path} itself. Give another --out.")
    if plan.copy_names:
        _refuse_to_overwrite_edits(*(folder.path / name for name in plan.copy_names))
    with verdict_withdrawn("data", folder.path, [file, explain]), folder.claimed():
        return CorpusAudit(plan, folder, progress or Progress()).run()


def _refuse_to_overwrite_edits(copy: Path, changes: Path) -> None:
    """Users put rows back into a copy. Its list of changes is written after it, so a later time means an edit."""
    if copy.is_file() and changes.is_file() and copy.stat().st_mtime > changes.stat().st_mtime:
        raise InputError(f"{copy} has changed since it was written, and would be lost. Move it, or give another --out.")
