"""Every file that a command which judges writes for its readers."""

import hashlib
from collections.abc import Sequence

from evenhand.card.corrections import with_labels
from evenhand.card.examples import Examples
from evenhand.card.html import render_card
from evenhand.card.junit import render_junit
from evenhand.card.markdown import render_body, render_summary
from evenhand.card.model_card import merged, results_of
from evenhand.card.plots import Plot, plots_of, rows_a_plot
from evenhand.card.schema_card import render_yaml
from evenhand.card.sources import ExampleSource
from evenhand.card.summary import Summary, summarise
from evenhand.files import replace_file
from evenhand.records import Report
from evenhand.report.recipe import Recipe
from evenhand.store.folder import CARD, JUNIT, MODEL_CARD, REPORT, SUMMARY, YAML_CARD, Folder
from evenhand.store.labels import read_labels

_MAX_ROWS_IN_A_MODEL_CARD = 250


def write_card_files(folder: Folder, report: Report, sources: Sequence[ExampleSource] = ()) -> Report:
    """Writes report.json and each form of the card, and returns the report with their hashes and its folder."""
    if sources:
        report = with_labels(report, sources, read_labels(folder))
    files = card_files(report, sources)
    hashes = {name: checksum(content.encode(errors="replace")) for name, content in files.items()}
    report = report.model_copy(update={"files": hashes, "folder": folder.path})
    for name, content in (files | {REPORT: report.model_dump_json(indent=1) + "\n"}).items():
        replace_file(folder.path / name, content)
    return report


def card_files(report: Report, sources: Sequence[ExampleSource]) -> dict[str, str]:
    """Returns the text of each form by its file's name. The examples in card.html come from the sources."""
    summary, plots, recipe = summarise(report), plots_of(report), Recipe.of(report)
    return {
        CARD: render_card(report, summary, plots, recipe, Examples(sources)),
        YAML_CARD: render_yaml(report, summary, recipe),
        SUMMARY: render_summary(report, summary),
        MODEL_CARD: _model_card("", report, summary, plots),
        JUNIT: render_junit(report, summary),
    }


def readme_with(report: Report, readme: str) -> str:
    """Returns a README with the report's results merged in."""
    return _model_card(readme, report, summarise(report), plots_of(report))


def _model_card(readme: str, report: Report, summary: Summary, plots: Sequence[Plot]) -> str:
    judged = [plot for plot in plots if plot.is_judged]
    most = rows_a_plot(judged, _MAX_ROWS_IN_A_MODEL_CARD)
    tables = [(plot, plot.worst_rows(most)) for plot in judged]
    return merged(readme, report.protocol.model.name, results_of(report, tables), render_body(report, summary, tables))


def checksum(content: bytes) -> str:
    """Hashes a file, whatever Git has made of its line endings."""
    return hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()[:20]
