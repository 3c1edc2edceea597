"""card.html: one file, with nothing fetched. Its one script sorts, filters and shows answers, and only ever as text."""

import hashlib
from base64 import b64encode
from collections.abc import Sequence
from functools import cache, partial
from importlib.resources import files
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from evenhand.card import caveats, disclosure, grids, sections, words
from evenhand.card.behaviours import HOW_TO_ACCEPT
from evenhand.card.checklist import checklist_of
from evenhand.card.examples import Examples
from evenhand.card.explorer import Explorer, embedded
from evenhand.card.jobs import job_of, modal_sections
from evenhand.card.overview import overview_of, was_tested_for
from evenhand.card.plots import Plot, heat_maps_of, plots_to_print, rows_a_plot
from evenhand.card.scatter import scatters_of
from evenhand.card.sections import FAILING
from evenhand.card.summary import Summary, compared_in
from evenhand.card.timeline import timeline_of
from evenhand.records import Report
from evenhand.report.recipe import Recipe
from evenhand.text import count, listed

_MAX_PLOTTED_ROWS = 1200
_MAX_RECIPE_BYTES = 700_000


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("evenhand.card"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(count=count, listed=listed, embedded=embedded, how_to_accept=HOW_TO_ACCEPT)
    environment.globals.update(caveats=caveats, disclosure=disclosure, grids=grids, sections=sections, words=words)
    return environment


def render_card(report: Report, summary: Summary, plots: Sequence[Plot], recipe: Recipe, examples: Examples) -> str:
    script = files("evenhand.card").joinpath("templates/card.js").read_text(encoding="utf-8")
    replayed = embedded(recipe.model_dump(mode="json")) if job_of(report).is_replayable else ""
    template = _environment().get_template("card.html")
    return template.render(
        job=job_of(report),
        report=report,
        protocol=report.protocol,
        summary=summary,
        has_group_failures=any(compared_in(c.metric) == "groups" for c in summary.sections.get(FAILING, [])),
        overview=overview_of(report, summary),
        was_tested_for=partial(was_tested_for, report=report),
        plots=plots,
        most_rows=rows_a_plot(plots, _MAX_PLOTTED_ROWS),
        scatters=list(scatters_of(report)),
        timeline=timeline_of(report),
        heat_maps=heat_maps_of(report, plots),
        modal_sections=modal_sections(report),
        parts=disclosure.parts_of(report),
        checklist=checklist_of(report),
        examples=examples,
        explorer=Explorer(examples),
        recipe=replayed if len(replayed.encode(errors="replace")) <= _MAX_RECIPE_BYTES else "",
        script=script,
        script_hash=b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def render_for_a_notebook(report: Report, summary: Summary, card: Path | None) -> str:
    colour = {"pass": "#1a7f37", "fail": "#c62828", "inconclusive": "#9a6700"}[report.verdict]
    page = _environment().get_template("notebook.html")
    return page.render(report=report, summary=summary, plots=plots_to_print(report), colour=colour, card=card, most=10)
