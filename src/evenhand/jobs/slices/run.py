"""`evenhand slices`, top to bottom: the settings, the table's rows, the baseline's, then the report and the card."""

from collections.abc import Mapping, Sequence
from os import PathLike, fspath
from pathlib import Path

from evenhand.errors import InputError
from evenhand.inputs.tables import Table, TableLike, open_table
from evenhand.jobs.slices.folder import SlicesFolder, report_on
from evenhand.jobs.slices.labels import read_labelled, with_sections
from evenhand.jobs.slices.rows import GROUP, Rows, as_in_table, read_rows, with_ids
from evenhand.jobs.slices.segments import read_definitions, read_segment
from evenhand.jobs.slices.settings import MAX_COLUMNS_CROSSED, SlicesSettings
from evenhand.records import Report
from evenhand.spec import make_spec
from evenhand.spec.fields import overlay
from evenhand.store.withdrawal import withdraws_verdict
from evenhand.text import fold


@withdraws_verdict
def slices(
    data: TableLike,
    by: str | Sequence[str],
    score: str | None = None,
    *,
    label: str | None = None,
    prediction: str | None = None,
    metrics: str | Sequence[str] | None = None,
    positive: str | int | None = None,
    threshold: float | None = None,
    lower_is_better: bool = False,
    min: float | None = None,
    max: float | None = None,
    max_gap: float | None = None,
    min_ratio: float | None = None,
    tolerance: float | None = None,
    cluster: str | None = None,
    baseline: TableLike | None = None,
    id: str | Sequence[str] | None = None,
    where: Mapping[str, str] | None = None,
    text: str | None = None,
    bands: Mapping[str, str | Sequence[float]] | None = None,
    segments: str | PathLike[str] | None = None,
    discover: bool | Sequence[str] = False,
    discover_in: str | Sequence[str] | None = None,
    local_law_144: bool = False,
    modality: str | None = None,
    sections: Mapping[str, str | Sequence[str]] | None = None,
    skew: str | None = None,
    reference: str | PathLike[str] | None = None,
    max_skew: float | None = None,
    config: str | PathLike[str] | None = None,
    seed: int | None = None,
    out: str | PathLike[str] | None = None,
) -> Report:
    """Tests a table of results, slice by slice, against bars, against the other groups and against a baseline.

    Args:
        data: The path of a table or of another tool's results, or a polars or pandas frame.
        by: The columns of groups. Several give their intersections too.
        score: A column of scores, such as correct or latency, whose mean is tested.
        label: The column of true labels, or of reference transcripts.
        prediction: The column of the model's decisions, or of its transcripts.
        metrics: What to measure on them, such as "recall" or "equalized_odds". Default: accuracy.
        positive: The positive class, if it is not 1, true, yes or pass.
        threshold: Turns a score into a yes at this value and above.
        lower_is_better: The direction of the score. `max` implies it.
        min: A bar that every slice must reach.
        max: A bar that no slice may exceed.
        max_gap: Fails a group that is significantly, and by more than this, worse than the others.
        min_ratio: The same, as a ratio to the best group.
        tolerance: The change from the baseline to tolerate. Default: 0.02, or 2% of the mean.
        cluster: Rows that share their value in this column count as one.
        baseline: Earlier results like `data`, or the `out` of an earlier call.
        id: The columns that identify a row in both.
        where: Keeps only the rows with these values, by column.
        text: The column of the rows' text, for examples and each slice's variety.
        bands: Edges that put a column's numbers in bands, as in `{"age": [18, 30, 50]}`.
        segments: A versioned file of segment definitions.
        discover: True searches the other columns for the worst subgroup. A list is the same as `discover_in`.
        discover_in: Searches these columns only.
        local_law_144: Adds the tables of NYC Local Law 144. `by` is then sex and race.
        modality: "image", "audio", "video" or "multimodal", if the rows label such outputs.
        sections: The columns of labels behind each section of that card.
        skew: The column of who appears in each output, to hold against `reference`.
        reference: "uniform", shares such as "female=0.5,male=0.5", or a table with a column `share`.
        max_skew: A bar on how far a share may lie from its reference.
        config: An audit file, for its rules, metrics, waivers and card.
        seed: Seeds every random choice.
        out: The folder for the report and the card. Without it nothing is written.

    Returns:
        The report, with its `verdict` and `findings`.

    Raises:
        InputError: If the table cannot be read, or the arguments do not fit it.

    Example:
        ```python
        report = evenhand.slices("results.csv", by="language", score="correct", min=0.8)
        assert report.verdict == "pass"
        ```
    """
    arguments = locals().copy()
    flags = {name: value for name, value in arguments.items() if name in SlicesSettings.model_fields}
    if not isinstance(discover, bool):
        flags |= {"discover": False, "discover_in": discover_in or discover}
    flags["reference"] = reference and fspath(reference)
    flags["definitions"] = read_definitions(Path(segments) if segments else None, bands or {})
    settings = overlay(SlicesSettings(spec=make_spec(config, seed=seed)), flags)
    if baseline is not None and not settings.id:
        raise InputError("A baseline is paired row by row. Name the column that identifies an item with --id COL.")
    if out and isinstance(baseline, str | PathLike) and _resolved(baseline) == _resolved(out):
        raise InputError("The results would overwrite their own baseline. Give another --out.")

    table = open_table(data, expected=settings.named_columns)
    settings = _with_filters_apart(with_sections(as_in_table(settings, table), table), table)
    rows = read_rows(data, table, read_labelled(table, settings), settings)
    # The rows hold all that is needed, and a large table's memory is wanted for the tests.
    del table
    return report_on(rows, None if baseline is None else _read_baseline(baseline, settings), settings, out)


def _with_filters_apart(settings: SlicesSettings, table: Table) -> SlicesSettings:
    """Judges each of lm-eval's filters, since their blend could pass where one of them fails."""
    if "filter" not in table.repeats or "filter" in map(fold, (*settings.by, *settings.where)):
        return settings
    # A gap between two filters would be no harm.
    if settings.max_gap is not None or settings.min_ratio is not None or len(settings.by) == MAX_COLUMNS_CROSSED:
        names = ", ".join(table.keys("filter").unique(maintain_order=True).head(8))
        raise InputError(f"{table.name} has several filters: {names:.300}. Choose one with --where filter=NAME.")
    table.notes.append("Each filter is judged too. To judge only one, give --where filter=NAME.")
    return settings.model_copy(update={"by": (*settings.by, "filter")})


def _resolved(path: str | PathLike[str]) -> Path:
    return Path(path).expanduser().resolve()


def _read_baseline(data: TableLike, settings: SlicesSettings) -> Rows:
    if isinstance(data, str | PathLike) and (folder := SlicesFolder(Path(data))).exists:
        return folder.as_baseline(settings)
    needed = [name for name in (settings.score, settings.label, settings.prediction, *settings.id) if name]
    table = open_table(data, expected=needed)
    # Its groups are not needed, but where it has them they are checked against the model's.
    present = {name.strip().casefold() for name in table.columns}
    shared = [name for name in settings.by if settings.definitions.column_of(name).strip().casefold() in present]
    groups = [read_segment(table, name, settings.definitions) for name in shared]
    outcomes = read_labelled(table, settings).with_columns(column.alias(GROUP + column.name) for column in groups)
    return with_ids(data, table, outcomes, settings)
