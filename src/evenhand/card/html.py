"""card.html: one file, with nothing fetched. Its one script sorts, filters and shows answers, and only ever as text."""

import hashlib
import json
from base64 import b64encode
from collections.abc import Sequence
from functools import cache, partial
from importlib.resources import files
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from evenhand.card import caveats, disclosure, examples, explorer, grids, picture, sections, sources, terms, words
from evenhand.card.checklist import checklist_of
from evenhand.card.examples import Examples
from evenhand.card.explorer import Explorer
from evenhand.card.jobs import job_of, modal_sections
from evenhand.card.plots import Plot, heat_maps_of, plot_around, plots_to_print, rows_a_plot
from evenhand.card.scatter import scatters_of
from evenhand.card.sources import Answer
from evenhand.card.summary import Summary
from evenhand.card.tested import asked_in
from evenhand.card.timeline import timeline_of
from evenhand.records import DIMENSIONS, Report
from evenhand.report.recipe import Recipe
from evenhand.text import capitalised, count, listed

MAX_BYTES = 4_900_000
_MAX_PLOTTED_ROWS = 600
_MAX_RECIPE_BYTES = 700_000
# No text can pass for this, since every "<" in one is escaped.
_DATA = '<script type="application/gzip" id="data">'


@cache
def environment() -> Environment:
    """The card's templates, with the names that they all use."""
    made = Environment(
        loader=PackageLoader("evenhand.card"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    made.globals.update(count=count, listed=listed, capitalised=capitalised, dimensions=DIMENSIONS)
    made.filters.update(within=Answer.within, excerpt=Answer.excerpt)
    modules = (caveats, disclosure, examples, explorer, grids, sections, sources, terms, words)
    made.globals.update({module.__name__.rpartition(".")[2]: module for module in modules})
    return made


def script_of(package: str, name: str) -> tuple[str, str]:
    """Returns a script, and the hash by which a page's content security policy allows it and no other."""
    script = files(package).joinpath(f"templates/{name}").read_text(encoding="utf-8")
    return script, "sha256-" + b64encode(hashlib.sha256(script.encode()).digest()).decode()


def render_card(report: Report, summary: Summary, plots: Sequence[Plot], recipe: Recipe, rows: Examples) -> str:
    script, script_hash = script_of("evenhand.card", "card.js")
    replayed = _embedded(recipe.model_dump(mode="json")) if job_of(report).is_replayable else ""
    figures = Explorer(rows, [concern.lead for concerns in summary.sections.values() for concern in concerns[:60]])
    whole = picture.picture_of(report, plots)
    template = environment().get_template("card.html")
    page = template.render(
        job=job_of(report),
        report=report,
        protocol=report.protocol,
        summary=summary,
        explained=terms.explained,
        measures={metric.key: place for place, metric in enumerate(report.protocol.metrics)},
        asked=asked_in(report),
        picture=whole,
        legend=picture.legend_of(whole),
        plots=plots,
        plot_around=partial(plot_around, plots),
        most_rows=rows_a_plot(plots, _MAX_PLOTTED_ROWS),
        scatters=list(scatters_of(report)),
        timeline=timeline_of(report),
        heat_maps=heat_maps_of(report, plots),
        modal_sections=modal_sections(report),
        parts=disclosure.parts_of(report),
        checklist=checklist_of(report),
        at_random=list(rows.at_random()),
        has_answers=bool(rows.sources),
        figures=figures,
        recipe=replayed if len(replayed.encode(errors="replace")) <= _MAX_RECIPE_BYTES else "",
        script=script,
        script_hash=script_hash,
    )
    return page.replace(_DATA, _DATA + figures.packed(plots, MAX_BYTES - len(page.encode(errors="replace"))), 1)


def _embedded(content: Any) -> str:
    """Returns JSON that cannot end the script element that holds it."""
    return json.dumps(content, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c")


def render_for_a_notebook(report: Report, summary: Summary, card: Path | None) -> str:
    colour = {"pass": "#1a7f37", "fail": "#c62828", "inconclusive": "#9a6700"}[report.verdict]
    page = environment().get_template("notebook.html")
    return page.render(report=report, summary=summary, plots=plots_to_print(report), colour=colour, card=card, most=10)
